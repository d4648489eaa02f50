"""The inner loops of the ufuncs of `scipy.special`, for real operands."""

import math
import sys
from typing import Any

import numpy as np

from frit import _ops
from frit._numpy.loops.numpy_loops import LOOPS, Loop
from frit._numpy.stand_ins.dtypes import FLOAT64, Untraceable, cast, dtype_of
from frit._tensor import Tensor

_ROOT_OF_HALF = math.sqrt(0.5)


def _logit(p: Tensor) -> Any:
    # Near a half, the ratio would lose the digits that matter.
    centred = 2 * (p - 0.5)
    return _ops.where(
        (p < 0.3) | (p > 0.65), (p / (1 - p)).log(), centred.log1p() - (-centred).log1p()
    )


def _log_ndtr(x: Tensor) -> Any:
    scaled = x * _ROOT_OF_HALF
    tail = ((-scaled).erfcx() / 2).log() - scaled * scaled
    return _ops.where(x < -1, tail, (-scaled.erfc() / 2).log1p())


def _gammaln(x: Tensor) -> Any:
    return _ops.where(x.isinf(), x, x.lgamma())


def _gammasgn(x: Tensor) -> Any:
    sign = _ops.where((x > 0) | (x.floor() % 2 == 0), x.new_ones(()), -1)
    is_undefined = x.isnan() | ((x < 0) & (x == x.floor()))
    return _ops.where(is_undefined, math.nan, _ops.where(x == 0, x.new_ones(()).copysign(x), sign))


def _gamma(x: Tensor) -> Any:
    value = _gammasgn(x) * x.lgamma().exp()
    return _ops.where(x == x.floor(), value.round(), value)


def _times(log: Loop) -> Loop:
    return lambda x, y: _ops.where((x == 0) & ~y.isnan(), 0, x * log(y))


def _entr(x: Tensor) -> Any:
    return _ops.where(x < 0, -math.inf, _ops.where(x == 0, 0, -x * x.log()))


def _divergence(inside: Tensor, at_zero: Any, x: Tensor, y: Tensor) -> Any:
    edge = _ops.where((x == 0) & (y >= 0), at_zero, x.new_full((), math.inf))
    return _ops.where(((x > 0) & (y > 0)) | x.isnan() | y.isnan(), inside, edge)


def _rel_entr(x: Tensor, y: Tensor) -> Any:
    ratio = x / y
    is_normal = (ratio > sys.float_info.min) & (ratio < math.inf)
    log = _ops.where(is_normal, ratio.log(), x.log() - y.log())
    log = _ops.where((ratio > 0.5) & (ratio < 2), ((x - y) / y).log1p(), log)
    return _divergence(x * log, 0, x, y)


def _huber(delta: Tensor, r: Tensor) -> Any:
    loss = _ops.where(r.abs() <= delta, 0.5 * r * r, delta * (r.abs() - 0.5 * delta))
    return _ops.where(delta < 0, math.inf, loss)


def _pseudo_huber(delta: Tensor, r: Tensor) -> Any:
    loss = delta * delta * (0.5 * (r / delta).square().log1p()).expm1()
    return _ops.where(delta < 0, math.inf, _ops.where((delta == 0) | (r == 0), 0, loss))


def _exprel(x: Tensor) -> Any:
    ratio = _ops.where(x == math.inf, x, x.expm1() / x)
    return _ops.where(x.abs() < sys.float_info.epsilon, 1, ratio)


def _box_cox(log: Loop) -> Loop:
    return lambda x, power: _ops.where(
        power.abs() < 1e-19, log(x), (power * log(x)).expm1() / power
    )


def _inverse_box_cox(exp: Loop) -> Loop:
    return lambda y, power: exp(_ops.where(power == 0, y, (power * y).log1p() / power))


def _growing(op: Loop) -> Loop:
    """SciPy's Bessel functions of the infinities are NaN."""
    return lambda x: _ops.where(x.isinf(), math.nan, op(x))


def _keeping_nan(op: Loop) -> Loop:
    return lambda x, y: _ops.where(x.isnan() | y.isnan(), math.nan, op(x, y))


_lower_gamma, _upper_gamma = _keeping_nan(_ops.igamma), _keeping_nan(_ops.igammac)

_OF_THE_SAME_NAME = "erf erfc erfcx erfinv exp2 expm1 i0e i1e log1p ndtri"

LOOPS_BY_NAME: dict[str, Loop] = {
    **{name: _ops.FUNCTIONS[name] for name in _OF_THE_SAME_NAME.split()},
    "boxcox": _box_cox(_ops.log),
    "boxcox1p": _box_cox(_ops.log1p),
    "cbrt": LOOPS[np.cbrt],
    "chdtr": lambda freedom, x: _lower_gamma(freedom / 2, x / 2),
    "chdtrc": lambda freedom, x: _upper_gamma(freedom / 2, x / 2),
    "cosm1": lambda x: -2 * (x / 2).sin().square(),
    "entr": _entr,
    "erfcinv": lambda x: -(x / 2).ndtri() * _ROOT_OF_HALF,
    "exp10": lambda x: _ops.pow(10.0, x),
    "expit": _ops.sigmoid,
    "exprel": _exprel,
    "gamma": _gamma,
    "gammainc": _lower_gamma,
    "gammaincc": _upper_gamma,
    "gammaln": _gammaln,
    "gammasgn": _gammasgn,
    "huber": _huber,
    "i0": _growing(_ops.i0),
    "i1": _growing(_ops.i1),
    "inv_boxcox": _inverse_box_cox(_ops.exp),
    "inv_boxcox1p": _inverse_box_cox(_ops.expm1),
    "j0": _ops.bessel_j0,
    "j1": _ops.bessel_j1,
    "k0": _ops.modified_bessel_k0,
    "k0e": _ops.scaled_modified_bessel_k0,
    "k1": _ops.modified_bessel_k1,
    "k1e": _ops.scaled_modified_bessel_k1,
    "kl_div": lambda x, y: _divergence(x * (x / y).log() - x + y, y, x, y),
    "log_expit": lambda x: x.clamp(max=0) - (-x.abs()).exp().log1p(),
    "log_ndtr": _log_ndtr,
    "logit": _logit,
    "ndtr": lambda x: (-x * _ROOT_OF_HALF).erfc() / 2,
    "pseudo_huber": _pseudo_huber,
    "psi": _ops.digamma,
    "rel_entr": _rel_entr,
    "xlog1py": _times(_ops.log1p),
    "xlogy": _times(_ops.log),
    "y0": _ops.bessel_y0,
    "y1": _ops.bessel_y1,
}
# These are accurate in float32. The rest are computed in float64, as SciPy computes them.
_NARROW = ("erf", "erfc", "exp2", "expit", "expm1", "log1p", "log_expit", "xlog1py", "xlogy")


def ufunc_named(name: str) -> Any:
    """Under SCIPY_ARRAY_API, the public names of `scipy.special` are wrappers of these."""
    return getattr(sys.modules.get("scipy.special._ufuncs"), name, None)


def is_of_scipy(ufunc: np.ufunc) -> bool:
    return ufunc_named(ufunc.__name__) is ufunc


def loop_for(ufunc: np.ufunc) -> Loop | None:
    if (formula := LOOPS_BY_NAME.get(ufunc.__name__)) is None:
        return None

    def loop(*operands: Tensor) -> Any:
        dtype = dtype_of(operands[0])
        if not all(each.is_floating_point() for each in operands):
            raise Untraceable("an operand is complex")
        if ufunc.__name__ in _NARROW:
            return formula(*operands)
        return cast(formula(*(cast(each, FLOAT64) for each in operands)), dtype)

    return loop
