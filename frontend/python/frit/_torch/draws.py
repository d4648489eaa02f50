"""Random ops. PyTorch itself draws on every call, so a seed gives the plain function's numbers."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from frit import TraceError, UnsupportedError, _core, _tracing
from frit._torch.calls import Call, plain_number
from frit._torch.context import calling_frames, is_users, untraced
from frit._torch.stand_in import StandIn
from frit._torch.writes import has_out, write
from frit.backend.bridge import raise_unless

aten = torch.ops.aten

# The random ops that read the layout of their first operand, and none of its elements.
FILLS = """
    bernoulli.p bernoulli_.float cauchy cauchy_ exponential exponential_ geometric geometric_
    log_normal log_normal_ normal_ normal_functional rand_like randint_like randn_like random
    random_ uniform uniform_
"""

SEEDING_NAMES = {"Generator", "manual_seed"}
RESTORING_NAMES = {"default_generator", "fork_rng", "set_rng_state", "set_state"}


def is_just_seeded(generator: torch.Generator) -> bool:
    seeded = torch.Generator(generator.device).manual_seed(generator.initial_seed())
    return bool(torch.equal(seeded.get_state(), generator.get_state()))


def refuse_seeding(call: Call) -> None:
    """No mode sees a generator's own methods, which would run once and not on every call.

    So a draw is refused if the code that leads to it names one. `torch.manual_seed` is traced.
    """
    names = {name for frame in filter(is_users, calling_frames()) for name in frame.f_code.co_names}
    generator = call.arguments.get("generator")
    with untraced():
        is_seeded = generator and names & SEEDING_NAMES and is_just_seeded(generator)
    if is_seeded or names & RESTORING_NAMES:
        raise TraceError(
            f"{call.op} cannot be traced in a function that makes, seeds or restores its "
            "generator; do that outside the compiled function"
        )


def draw(call: Call) -> StandIn:
    """Runs the op on every call. Each tensor among its operands gives only a layout."""

    def recipe(value: Any) -> Any:
        if not isinstance(value, StandIn):
            return plain_number(value)
        sizes, strides = [*map(plain_number, value.shape)], [*map(plain_number, value.stride())]
        options = {"dtype": value.dtype, "device": value.device}
        return functools.partial(torch.empty_strided, sizes, strides, **options)

    recipes = call.converted(recipe)

    def make() -> Any:
        with untraced():
            real = recipes.converted(lambda each: each() if callable(each) else each)
            return real.apply(real.op)

    if not _core.sees_stand_ins():
        return StandIn(_core.as_tensor(make()), is_local=True)
    refuse_seeding(call)
    return StandIn(_core.as_tensor(_tracing.draw(make)).clone(), is_local=True)


def check(condition: Any, message: str) -> None:
    raise_unless(condition._frit_tensor, message)


# Where the distribution depends on tensors, these make the draws that PyTorch's CPU kernels make.


def bernoulli(p: Any, like: Any, generator: Any) -> Any:
    check((p >= 0) & (p <= 1), "bernoulli: a probability is outside [0, 1]")
    dtype = torch.float64 if p.dtype == torch.float64 else torch.float32
    uniform = torch.empty_like(like, dtype=dtype).uniform_(generator=generator)
    return (uniform < p).to(like.dtype)


def normal(mean: Any, std: Any, generator: Any = None) -> Any:
    tensors = [each for each in (mean, std) if isinstance(each, StandIn)]
    like = torch.broadcast_tensors(*tensors)[0]
    result = torch.empty_like(like, memory_format=torch.contiguous_format)
    if not isinstance(std, StandIn):
        return result.normal_(0, std, generator=generator).add_(mean)
    check(std >= 0, "normal: a deviation is negative")
    return result.normal_(generator=generator).mul_(std).add_(mean)


def multinomial(weights: Any, count: Any, replacement: bool = False, generator: Any = None) -> Any:
    if weights.dim() not in (1, 2) or not weights.is_floating_point() or count < 1:
        raise UnsupportedError("it takes one or two axes of floats, and draws at least once")
    is_valid = (weights.isfinite() & (weights >= 0)).all(-1) & (weights > 0).any(-1)
    check(is_valid, "multinomial: weights must be finite, not negative and not all 0")
    if replacement and count > 1:
        totals = weights.cumsum(-1)
        shape = (*weights.shape[:-1], count)
        marks = weights.new_empty(shape, dtype=torch.float64).uniform_(generator=generator)
        return torch.searchsorted((totals / totals[..., -1:]).double(), marks)
    rates = weights / torch.empty_like(weights).exponential_(generator=generator)
    return rates.argmax(-1, keepdim=True) if count == 1 else rates.topk(count).indices


def dropout(input: Any, p: float, train: bool | None) -> Any:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    kept = torch.empty_like(input, dtype=torch.bool).bernoulli_(1 - p)
    return input * kept * (0.0 if p == 1 else 1 / (1 - p)), kept


FROM_SIMPLER_DRAWS: dict[Any, Callable[..., Any]] = {
    aten.bernoulli.default: lambda p, generator=None: bernoulli(p, p.contiguous(), generator),
    aten.bernoulli.Tensor: lambda input, p, generator=None: bernoulli(p, input, generator),
    aten.multinomial.default: multinomial,
    aten.native_dropout.default: dropout,
    aten.normal.Tensor_Tensor: normal,
    aten.normal.Tensor_float: lambda mean, std=1.0, generator=None: normal(mean, std, generator),
    aten.normal.float_Tensor: normal,
}


def is_drawn_whole(call: Call) -> bool:
    """Whether the op reads no elements, so that PyTorch can run it ahead of the compiled code."""
    name = str(call.op).removeprefix("aten.")
    is_fill = not {name, name.partition(".")[0]}.isdisjoint(FILLS.split())
    return not has_out(call.op) and len(call.tensors) == int(is_fill)


def run_random(call: Call) -> Any:
    result = draw(call)
    if not call.op._schema.is_mutable:
        return result
    write(call.tensors[0], result._frit_tensor)
    return call.tensors[0]
