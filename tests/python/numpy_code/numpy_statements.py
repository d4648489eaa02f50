"""The statements of random NumPy programs.

A form is text with holes, such as "np.roll({a}, {int}, {axis})". The holes are the methods of
`Holes`, and `{a}` stays the same array throughout one form.

Later statements use only results that have one right answer. The rest are returned, and judged
against a scale.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy_values import random_dtype

NUMBERS = "0 1 2 2 3 7 -1 -2 100 200 300 -129 70000 2**31 2**40 2**63 True False 0.5 2.0 -1.5 0.1"
NUMBERS += " -0.0 1e10 np.inf np.nan 1j"


class Unfit(Exception):
    """No value at hand fits a hole."""


class Holes:
    def __init__(self, random, values):
        self.random, self.values = random, values
        self.chosen = {}

    def fill(self, form):
        return re.sub(r"\{([^{}]+)\}", lambda match: self.text_for(match[1]), form)

    def text_for(self, hole):
        if "|" in hole:
            return self.random.choice(hole.split("|"))
        return str(getattr(self, hole)())

    def one_of(self, *forms):
        return self.fill(self.random.choice(forms))

    def pick(self, suits):
        """The newest values come up most, so that statements build on each other."""
        names = [name for name, value in self.values.items() if suits(value)]
        if not names:
            raise Unfit
        return self.random.choice(names + names[-2:])

    def kept(self, hole, choose):
        if hole not in self.chosen:
            self.chosen[hole] = choose()
        return self.chosen[hole]

    def of_kind(self, kinds):
        return self.pick(lambda value: hasattr(value, "dtype") and value.dtype.kind in kinds)

    def a(self):
        return self.kept("a", lambda: self.of_kind("biufc"))

    def b(self):
        return self.kept("b", lambda: self.of_kind("biufc"))

    def target(self):
        return self.kept("a", lambda: self.pick(lambda value: isinstance(value, np.ndarray)))

    def real(self):
        return self.kept("a", lambda: self.of_kind("biuf"))

    def whole(self):
        return self.kept("a", lambda: self.of_kind("biu"))

    def x(self):
        return self.kept("x", self.operand)

    def y(self):
        return self.kept("y", self.operand)

    def operand(self):
        if self.random.random() < 0.6:
            return self.pick(lambda value: True)
        return self.one_of(*["{number}"] * 4, "{made}", "np.dtype({dtype}).type({small})", "{size}")

    def real_operand(self):
        return self.one_of(self.of_kind("biuf"), "{python}", "{int}", "({0.5|-0.5|2.0|200|-2.0})")

    def made(self):
        return self.one_of("np.arange({a}.shape[-1])", "np.ones({a}.shape, {dtype})", "[[2]]")

    def number(self):
        return f"({self.random.choice(NUMBERS.split())})"

    def python(self):
        return self.pick(lambda value: not hasattr(value, "dtype"))

    def dtype(self):
        return repr(random_dtype(self.random))

    def small(self):
        return self.random.randint(0, 3)

    def size(self):
        return self.one_of("{a}.size", "{a}.shape[-1]", "len({a})", "{a}.ndim")

    def int(self):
        if self.random.random() < 0.2:
            is_index = lambda value: isinstance(value, int | np.integer) and -9 < value < 9  # noqa: E731
            return self.pick(is_index)
        return self.random.randint(-3, 3)

    def count(self):
        return self.one_of("{small}", "{small}", "{a}.shape[-1] % 4")

    def axis(self):
        rank = max(np.ndim(self.values[self.a()]), 1)
        return self.random.randint(-rank, rank if self.random.random() < 0.1 else rank - 1)

    def axes(self):
        return self.one_of("None", "None", "{axis}", "{axis}", "{axis}", "({axis}, {axis})", "()")

    def over(self):
        return self.one_of("", "{axes}", "axis={axes}", "axis={axes}, keepdims=True")

    def fraction(self):
        return self.one_of("0", "1", "0.5", "0.25", "0.3", "[0.75, 0.0, 1.0]", "np.float32(0.5)")

    def method(self):
        return self.one_of(
            "{'linear'|'linear'|'lower'|'higher'|'nearest'|'midpoint'|'hazen'|'weibull'}",
            "{'inverted_cdf'|'averaged_inverted_cdf'|'closest_observation'|'median_unbiased'}",
        )

    def maker(self):
        return self.one_of(
            "np.{zeros|ones}({a}.shape, {dtype}, order={'C'|'F'})",
            "np.zeros({a}.shape, {a}.dtype)",
            "np.arange({a}.size, dtype={dtype}).reshape({a}.shape)",
            "np.full({a}.shape, {small}) * 2",
            "np.eye({a}.shape[-1], k={int})",
        )

    def finite(self):
        """Where `dot` multiplies by a lone 0, the BLAS may skip a NaN."""
        return "posinf=3, neginf=-3"

    def mask(self):
        return self.one_of("({a} != {small})", "({b}.real > 0)", "(~np.isnan({a}))")

    def slice(self):
        return self.one_of(":", "{int}:", ":{int}", "{int}:{int}", "::-1", "{int}::{2|-1|-2}",
                           ":{int}:{-1|-2|3}", "{int}:{int}:{-1|2}")  # fmt: skip

    def basic(self):
        return self.one_of(*["{slice}"] * 5, "{int}", "{int}", "{0|-1}", "None", "...")

    def advanced(self):
        return self.one_of(
            *["[{int}, {int}]", "[0, 0, -1]", "[[0], [-1]]", "[]", "{True|False}", "np.array(0)"],
            *["{positions}", "{positions}", "{b}.real.argmax() % 2"],
            "np.arange({a}.shape[-1]) % 2 == 0",
        )

    def positions(self):
        return f"{self.of_kind('iu')} % 2"

    def items(self, *forms):
        rank = np.ndim(self.values[self.a()])
        count = self.random.randint(min(rank, 1), rank + (self.random.random() < 0.3))
        return ", ".join(self.one_of(*forms) for _ in range(count)) or "()"

    def view_key(self):
        return self.items("{basic}")

    def key(self):
        return self.items("{basic}", "{advanced}")


@dataclass(frozen=True)
class Family:
    weight: int
    # One to a line.
    forms: str
    # A result is inexact if it, or one of its operands, has one of these kinds of dtype.
    inexact: str = ""
    # What the error of an inexact result is relative to, beside the result itself.
    scale: str = "0"
    gives_value: bool = True


SUM = "magnitude({a}).sum() * np.size({a}) ** 0.5"

# Adding 0 hides which zero has won a tie, which NumPy leaves to the processor.
FAMILIES = [
    Family(12, """
        {x} {+|-|+|-|//|%|&|^|<<|>>} {y}
        {x} {<|<=|==|!=|>|>=} {y}
        np.{add|subtract|floor_divide|fmod|bitwise_or|heaviside|logical_and|logical_xor}({x}, {y})
        np.{add|subtract}({x}, {y}, dtype={dtype})
        np.{maximum|minimum|fmax|fmin}({x}, {y}) + False
        np.clip({real}, {x}, {y}) + False
        {real}.clip({min|max}={x}) + False
        np.where({mask}, {x}, {y})
        divmod({real}, {x})[{0|1}]
        np.{subtract|less}.outer({a}, {b}.ravel()[:3])
        np.isclose({real}, {real} + {small})
        np.copysign({x}, np.nan_to_num({real}))
        {python} {+|-|*} {python}
    """),
    Family(5, """
        {x} {*|/} {y}
        {a} ** 2
        np.gradient({a}, {2|0.5|np.float64(3)}, axis={axis})
        np.cross({a}[..., [0, 1, -1]], {b}[..., [1, 0, 0]])
        {abs|np.sqrt|np.square|np.sign|np.reciprocal}({x})
    """, inexact="c"),
    Family(5, """
        {-|+|~}{a}
        np.{floor|ceil|trunc|rint|fabs|isnan|isinf|isfinite|logical_not|conj|nan_to_num}({x})
        np.round({a}, {0|1|2|-1})
        np.modf({a})[{0|1}]
        {a}.astype({dtype})
        {a}.astype({dtype}, copy=False)
        np.{asarray|array}({x}, {dtype})
        np.array([{x}, {y}])
        np.{zeros_like|ones_like}({a}, {dtype})
        np.full_like({a}, {x})
        np.full(({count}, 2), {x})
        {a}.{real|imag|copy()|conj()}
        {whole}.view({whole}.dtype.str.replace("i", "u"))
    """),
    Family(3, """
        {real} ** {real_operand}
        {real_operand} ** {real}
        {a} ** {3|-1|-2|5|0.5}
        np.{power|hypot|arctan2|float_power}({real}, {real_operand})
        np.{exp|expm1|log|log1p|log2|sin|cos|tanh|arctan|arcsinh|cbrt|deg2rad}({x})
    """, inexact="fc"),
    Family(1, "np.logaddexp({x}, {y})", inexact="fc", scale="1"),
    Family(10, """
        {a}[{view_key}]
        {a}[{view_key}]
        {a}[{key}]
        {a}[{key}]
    """),
    Family(9, """
        {a}.{T|mT|ravel()|flatten()|squeeze()|diagonal()|reshape(-1)|reshape(-1)|view()}
        {a}.reshape({a}.shape[::-1], order={'C'|'C'|'F'})
        {a}.reshape({-1, 2|2, -1|1, -1})
        {a}.transpose({axis}, {axis})
        {a}.copy({'C'|'F'|'K'})
        np.{swapaxes|moveaxis}({a}, {axis}, {axis})
        np.{flip|expand_dims|squeeze}({a}, {axes})
        np.{asarray|array|ascontiguousarray|asfortranarray|atleast_1d|atleast_2d|copy}({a})
        np.broadcast_to({a}, ({count}, *{a}.shape))
        np.{array_split|split}({a}, {2|3|[1]|[1, -1]}, {axis})[{0|1}]
        np.lib.stride_tricks.sliding_window_view({a}, 2, {axis})
        np.{hsplit|vsplit}({a}, [1])[1]
        np.einsum('ii->i', {a}[:min({a}.shape), :min({a}.shape)])
        np.rot90({a}, {int})
        np.einsum({'ij->ji'|'...j->j...'}, {a})
    """),
    Family(5, """
        np.{concatenate|stack}([{a}, {b}], {axis})
        np.{hstack|vstack|column_stack}(({a}, {b}))
        np.append({a}, {x})
        np.roll({a}, {int}, {axes})
        {a}.repeat({count}, {axis})
        {a}.repeat({count})
        np.tile({a}, ({count}, 2))
        np.{tril|triu|diag}({a}, {int})
        np.pad({a}, ({small}, {count}), {'constant'|'edge'|'wrap'|'reflect'|'symmetric'})
        np.dstack(({a}, {b}))
        np.meshgrid({a}, {b}.ravel()[:2], [1], indexing={'xy'|'ij'}, sparse={True|False})[{0|1}]
        np.select([{mask}, {mask}], [{x}, {y}], {small})
        np.diff({a}, {small}, {axis})
        np.take({a}, {positions}, {axis}, mode={'raise'|'clip'})
        np.take(np.append({a}, True), {positions} + 7, mode='wrap')
        np.take_along_axis({real}, {a}.argsort({axis}, kind='stable') % 2, {axis})
    """),
    Family(6, """
        {real}.{max|min}({over}) + False
        np.{nanmax|nanmin|ptp|median}({real}, {over}) + False
        {real}.max({axes}, initial={small}, where={mask}) + False
        {a}.{any|all|argmax|argmin}({over})
        np.count_nonzero({a}, {over})
        np.sort({real}, {axis}) + False
        {real}.argsort({axis}, kind='stable')
        np.maximum.{reduce|accumulate}({real}, {axis}) + False
    """),
    Family(5, """
        {a}.{sum|sum|mean}({over})
        np.{nansum|nanmean}({a}, {over})
        {whole}.sum({axes}, dtype={dtype})
        {a}.sum({axes}, where={mask})
        {a}.cumsum({axis})
        np.{cumsum|trace}({a})
    """, inexact="fc", scale=SUM),
    Family(1, "{whole}.{prod|cumprod}({axis})"),
    Family(6, "{maker}"),
    Family(5, """
        np.{atleast_3d|diagflat|ediff1d|fix|isposinf|isreal}({a})
        np.rollaxis({a}, {axis})
        np.block([[{a}, {b}], [{b}, {a}]])
        np.resize({a}, ({count}, 3))
        np.broadcast_arrays({x}, {a})[{0|1}] + False
        np.delete({a}, {int}, {axis})
        np.delete({a}, {[0, -1]|np.s_[::2]})
        np.insert({a}, {0|-1|[0, 1]|[1]}, {small}, {axis})
        np.diff({a}, axis={axis}, {prepend|append}={x})
        np.pad({whole}, ({small}, 1), {'maximum'|'minimum'|'median'})
        np.r_[{a}, {x}]
        np.c_[{a}, {b}]
        np.choose({positions}, [{x}, {y}], mode={'raise'|'wrap'|'clip'})
        np.unravel_index({positions} + {small}, (2, 2), {'C'|'F'})[{0|1}]
        np.ravel_multi_index(({positions}, {small}), (2, 3), {'raise'|'wrap'}, {'C'|'F'})
        np.packbits({whole}, {axis}, bitorder={'big'|'little'})
        (lambda w={whole}.astype('u1'): np.unpackbits(w, {axis}, count={int} * (w.size > 0)))()
        {a}.flat[{slice}]
        np.{nextafter|ldexp}({real}, {small})
        np.frexp({real})[{0|1}]
        np.bitwise_count({whole})
        {a}.dtype.type(1) * {float|int}({real}.ravel()[0])
        {max|min}({real}.ravel()[0], {real}.ravel()[-1]) + False
    """),
    Family(5, """
        np.searchsorted(np.sort({real}, None), {real_operand}, {'left'|'right'})
        np.digitize({real}, {[0, 1, 3]|[2.5, 0.5]|[1]}, {True|False})
        np.partition({real}, 0, {axis}).min() + False
        np.lexsort([{real}, {real} > 1], {axis})
        np.{union1d|intersect1d|setdiff1d|setxor1d}({whole}, {[0, 2]|[3, 1, 1, 7]})
        np.{gcd|lcm}({whole}, {small})
        np.isin({a}, np.ravel({b})[:9], invert={True|False})
        np.isin(np.minimum({a}, 99), {b}, invert={True|False})
        np.isin(np.minimum({real}, 99), np.arange(-3, 60, dtype={'i8'|'f4'}))
        np.histogram({real}, {1|3|7|[0, 1, 2.5]}, {None|(-1, 2)|(0.1, 300)})[{0|0|1}] + False
        np.histogram2d({real}.ravel(), {real}.ravel() > 1, {2|(3, [0, 1])})[0]
        np.{nanargmax|nanargmin}({real}, {axis})
        np.nanmedian({real}.astype(float), {over}) + False
        np.{bitwise_and|bitwise_or|bitwise_xor|logical_xor}.reduce({whole}, {axes})
        np.{bitwise_or|bitwise_xor|subtract|logical_and}.{reduce|accumulate}({whole}, {axis})
        np.{add|maximum|multiply}.reduceat({whole}, {[0]|[0, 0, 1]|[1, 2]}, {axis})
        np.{convolve|correlate}({whole}.ravel(), {[1, 2]|[3, 0, -1, 1]}, {'full'|'same'|'valid'})
        np.{vecdot|polyval}({whole}, {whole})
        np.apply_along_axis(lambda row: row[::-1] > 1, {axis}, {real})
    """),
    Family(3, """
        np.{quantile|nanquantile}({real}.clip(0, 9), {fraction}, {axes}, method={method})
        np.percentile({real}.clip(0, 5), {25|50.0|[10, 100]}, {over})
        np.interp({real}, [-1, 0.5, 3], {[2, 0, 4]|[1, np.inf, np.inf]})
        np.interp([0.25, 1, 9], np.arange({real}.size), {real}.ravel())
        np.{nancumsum|trapezoid|cumulative_sum}({a}, axis={axis})
        np.linspace({real}, {small}, {count}, {True|False})
        np.convolve({real}.ravel(), [0.5, -1, 2], {'full'|'same'})
        np.gradient({real}.clip(0, 5), axis={axis}, edge_order=2)
        {a}.mean({axes}, where={mask})
    """, inexact="biufc", scale=f"1 + {SUM}"),
    Family(2, """
        {a}.{var|std}({over})
        np.linalg.norm({a}, axis={axes})
        np.{nanvar|nanstd}({real}, {axes}, ddof={0|1})
        np.{var|std}({a}, {axes}, ddof={0|1|2})
        np.cov({real}, rowvar={True|False})
    """, inexact="fc", scale=f"(1 + {SUM}) ** 2"),
    # A positive scale marks a sum, even one whose every term is infinite.
    Family(2, """
        {a} @ {b}.T
        np.{matmul|outer|vdot}({a}.T, {b})
        np.{dot|inner}(np.nan_to_num({a}, {finite}), np.nan_to_num({b}.T, {finite}))
        np.tensordot(np.nan_to_num({a}, {finite}), np.nan_to_num({b}, {finite}), ({axis}, -1))
        np.einsum({'...i,...i'|'ij,kj->ki'|'...j,j->...j'}, {a}, {b})
    """, inexact="fc", scale=f"{SUM} * magnitude({{b}}).sum() + 1e-300"),
    # `add.at` writes even to read-only arrays, so an assignment goes first.
    Family(16, """
        {target}[{view_key}] = {x}
        {target}[{view_key}] = {target}[{view_key}].copy()
        {target}[::-1] = {target}
        {target}[1:] = {target}[:-1]
        {target}[{key}] = {x}
        {target}[{key}] = {x}
        {target}[{mask}] = {x}
        {target}[{mask}] -= {small}
        {target}[{key}] {+=|-=} {x}
        {target} {+=|+=|-=|//=|%=|&=|>>=} {x}
        {target} {+=|-=} {target}[{::-1|0|...}]
        {real} {*=|/=} {small}
        np.{add|subtract|less}({x}, {y}, out={target})
        np.{negative|floor}({x}, out={target}, where={mask}, casting={'same_kind'|'unsafe'})
        np.copyto({target}, +{x}, where={mask})
        {whole}[...] = {whole}; np.add.at({whole}, {positions}, {small})
        np.fill_diagonal({target}[..., :3], {number})
        np.put_along_axis({target}, ({target} == 1).astype(int), {x}, {axis})
        {target}.fill({x})
        {target}.flat[{slice}] = {small}
        np.put({target}, {positions}, {[1, 2]|0}, {'raise'|'wrap'|'clip'})
        np.{putmask|place}({target}, {mask}, {[1, 2, 3]|0})
        {whole}[...] = {whole}; np.{maximum|multiply}.at({whole}, {positions}, {a}.dtype.type(2))
        {whole}.sort({axis})
        {whole}.max({axis}, out={b})
    """, gives_value=False),
]  # fmt: skip
