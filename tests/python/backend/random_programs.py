"""Random PyTorch programs, as source text, with calls whose sizes, strides and aliasing change.

Each line is tried in eager mode on the arguments of every call, and is dropped if it raises. The
data are small whole numbers, so that most results are exact in any order of summation.
"""

import dataclasses
import math
import random
import re

import torch

DTYPES = [torch.float32] * 6 + [torch.float64, torch.float16, torch.bfloat16, torch.complex64]
DTYPES += [torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
MOST_ELEMENTS = 4000

# In a line, x and y are tensors, a and b are axes of x, k is 1 to 3, and d is a dtype. The
# program's scalar arguments are n, an integer, and s, a float.
VIEWS = """
{x}.transpose({a}, {b}); {x}.movedim({a}, {b}); {x}.mT; {x}.flatten({a}, {b}); {x}.view(-1)
{x}.reshape({x}.shape[::-1]); {x}.reshape({x}.size({a}), -1); {x}.unflatten({a}, (-1, {k}))
{x}.unsqueeze({a}); {x}.squeeze({a}); {x}.expand({k}, *{x}.shape); {x}.expand_as({y})
{x}[{k}:]; {x}[..., :-{k}]; {x}[..., {k} - 1 :: {k}]; {x}[:, n:]; {x}[..., :n]; {x}[None, ..., -1]
{x}.select({a}, {k} - 2); {x}.narrow({a}, {x}.size({a}) // 3, {x}.size({a}) // 2)
{x}.diagonal({k} - 2, {a}, {b}); {x}.unfold({a}, {k}, 2); {x}.contiguous(); {x}.detach()
{x}.chunk({k}, {a})[-1]; {x}.unsafe_chunk(2, {a})[-1]; {x}.tensor_split(3, {a})[{k} - 1]
{x}.split([1, {x}.size({a}) - 1], {a})[1]; {x}.real; {x}.imag; {x}.conj(); torch.view_as_real({x})
{x}.as_strided(({x}.size(-1),), ({x}.stride(-1),)); {x}.unbind({a})[-1]; {x}.ravel(); {x}.data
{x}.view({d}); {x}.type_as({y}); torch.atleast_2d({x}); torch.einsum('...ij->...ji', {x}); +{x}
F.dropout({x}, training=False); torch.broadcast_tensors({x}, {y})[0]; {x}.reshape_as({y}); {x}.mH
"""
VALUES = """
{x} + {y}; {x} - {y}; {x} * {y}; {x} + {y}; {x} * {y}; {x}.add({y}, alpha={k}); {x} * s; {x} + n
{x} + {x}.size({a}); {x} * ({x}.numel() % 5); {k} - {x}; {x} / 4; {x} // {k}; {x} % {k}; -{x}
{x} * (n / 2); {x} // ({y}.abs() + 1); {x}.abs(); {x}.relu(); {x}.sign(); {x}.clamp(-1, n); {x} ** 2
{x} > {y}; {x} == {k}; {x} & {y}; ~{x}; {x}.to({d}); {x}.clone(); torch.maximum({x}, {y})
torch.where({x} > 0, {x}, {y}); {x}.masked_fill({y} > 0, {k}); torch.addcmul({x}, {y}, {y}, value=2)
torch.cat([{x}, {y}], {a}); torch.cat([{y}, {x}, {y}], {a}); torch.stack([{x}, {y}], {a})
{x}.flip({a}); {x}.roll({k}, {a}); {x}.roll(n); {x}.tile({k}); {x}.repeat_interleave({k}, {a})
{x}.tril({k} - 2); {x}.triu(n); F.pad({x}, ({k}, -1), value=1); F.pad({x}, (1, {k}), 'reflect')
F.pad({x}, (1, {k}, 0, 1), 'replicate'); F.pad({x}, ({k}, 1), 'circular'); {x}.diag_embed()
{x}.sum({a}); {x}.sum(({a}, {b}), keepdim=True); {x}.sum(); {x}.amax({a}); {x}.min({a})[1]
{x}.max({a}, keepdim=True)[0]; {x}.argmax({a}); {x}.any({a}); {x}.all(); {x}.cumsum({a})
{x}.cummax({a})[1]; {x}.sort(dim={a}, stable=True)[1]; {x}.detach().topk(1, {a})[0]
{x}.diff(dim={a})
{x} - {x}.amax({a}, keepdim=True); {x}.count_nonzero({a}); {x}.clone().median({a})[0]
{x} @ {y}.mT; {x} @ {y}; F.linear({x}, {y}); torch.einsum('...i,...j->...ij', {x}, {y})
F.conv1d({x}, {y}[..., :{k}], padding=1); F.max_pool1d({x}, {k}, 2); F.max_pool2d({x}, {k}, 1)
F.interpolate({x}, scale_factor=2.0); F.unfold({x}, {k}, padding=1)
{x}[{y}.long() % {x}.size(0)]; {x}[..., {y}.long() % {x}.size(-1) - 1]
{x}.gather({a}, {y}.long() % {x}.size({a})); F.embedding({y}.long() % {x}.size(0), {x})
{x}.scatter_add({a}, {y}.long() % {x}.size({a}), {x}); F.one_hot({x}.long() % 3, 3)
{x}.slice_scatter({x}.narrow({a}, 1, 1) * 2, {a}, 0, 1); {x}.new_ones({y}.shape)
torch.zeros_like({x}); torch.full_like({x}, n); {x} + torch.arange({x}.size(-1))
{x} * torch.eye({x}.size(-2), {x}.size(-1), dtype={x}.dtype); {x} + torch.tensor([{k}])
F.pad({x}, (0, 0)); {x}.roll(0); {x}.tile(1); {x}.floor(); {x}**1; torch.cat([{x}]); {x} * 1
{x}.rot90({k}, ({a}, {b})); {x}.nan_to_num()
{x}.index_select({a}, torch.tensor([1, 0]) % {x}.size({a}))
{x}.select_scatter({x}.sum({a}, dtype={x}.dtype), {a}, 0); {x}.conj_physical(); {x}.round()
"""
# Nothing is computed from these, nor from any other result that is not coarse.
ROUNDED = """
{x}.softmax({a}); {x}.log_softmax({a}); {x}.mean({a}); {x}.var({a}, correction=0); {x}.tanh()
{x}.logsumexp({a}); F.gelu({x}); F.silu({x}); {x} / ({y}.abs() + 1); {x} / {x}.size({a}) ** 0.5
F.layer_norm({x}, {x}.shape[-1:]); F.rms_norm({x}, {x}.shape[-1:]); F.avg_pool1d({x}, {k})
F.scaled_dot_product_attention({x}, {y}, {y}, is_causal={k} == 1)
"""
# In these, y is copied first if it shares memory with x, as PyTorch leaves that undefined.
WRITES = """
{x}.add_({y}); {x}.mul_({y}); {x}.copy_({y}); {x}.sub_({k}); {x}.mul_(s); {x}.fill_(n); {x}.zero_()
{x}.neg_(); {x}.relu_(); {x}.clamp_(0, {k}); {x}.masked_fill_({y} > 0, {k}); {x}.tril_()
{x}.copy_({x}.flip({a})); {x}.copy_({x}.roll(1, {a})); {x}[..., ::2].add_(1); {x}[{k}:].mul_(2)
{x}[1:].copy_({x}[:-1].clone()); {x}.select({a}, -1).fill_({k}); {x}.diagonal(0, {a}, {b}).zero_()
{x}.addcmul_({y}, {y}, value=2); {x}.cumsum_({a}); torch.add({x}, {y}, out={x})
{x}.index_put_(({x} > 0,), {x}.new_ones(())); {x}.scatter_({a}, {y}.long() % {x}.size({a}), {k})
{x}.index_put_(({y}.long() % {x}.size(0),), {x}.new_ones(()), accumulate=True)
{x}.index_fill_({a}, {y}.flatten().long() % {x}.size({a}), {k})
{x}.index_add_({a}, torch.tensor([1, 0, 1]), {x}.narrow({a}, 0, 3).clone()); {x}.triu_({k} - 2)
{x}.index_copy_({a}, torch.tensor([1]), {x}.narrow({a}, 1, 1) * 2); {x}.copysign_({y})
{x}.div_({y}.abs() + 1, rounding_mode='floor'); {x}.fill_diagonal_({k}); {x}.lerp_({y}, 0.5)
(torch._foreach_add_([{x}], {k}), {x})[1]; ({x}.__setitem__({x} < 0, {k}), {x})[1]
({x}.__setitem__((..., [1, 0]), {k}), {x})[1]; F.hardtanh({x}, inplace=True)
{x}.transpose_({a}, {b}); {x}.unsqueeze_({a}); {x}.squeeze_()
"""
KINDS = [VIEWS] * 7 + [VALUES] * 8 + [WRITES] * 5 + [ROUNDED]


@dataclasses.dataclass
class Input:
    dtype: torch.dtype
    sizes: list[int]
    strides: list[int]
    offset: int
    storage: int

    def reach(self):
        steps = zip(self.sizes, self.strides, strict=True)
        return self.offset + 1 + sum(max(size - 1, 0) * stride for size, stride in steps)


@dataclasses.dataclass
class Call:
    inputs: list[Input]
    n: int
    s: float
    data_seed: int
    needs_gradients: bool

    def arguments(self):
        """Fresh tensors that hold the same values each time, and the storages that they view."""
        generator = torch.Generator().manual_seed(self.data_seed)
        storages = {}
        for number, dtype in {each.storage: each.dtype for each in self.inputs}.items():
            length = max(each.reach() for each in self.inputs if each.storage == number)
            low = -3 if dtype.is_signed else 0
            parts = torch.randint(low, 4, (2, length), generator=generator)
            storages[number] = (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(
                dtype, copy=True
            )
        tensors = []
        for each in self.inputs:
            tensor = storages[each.storage].as_strided(each.sizes, each.strides, each.offset)
            if self.needs_gradients and tensor.is_floating_point():
                tensor = tensor.detach().requires_grad_()
            tensors.append(tensor)
        return tensors, list(storages.values())


@dataclasses.dataclass
class Program:
    calls: list[Call]
    dynamic: bool | None
    lines: list[str] = dataclasses.field(default_factory=list)
    outputs: list[int] = dataclasses.field(default_factory=list)
    rounded: set[int] = dataclasses.field(default_factory=set)

    def source(self):
        count = len(self.calls[0].inputs)
        body = [f"t{slot} = {line}" for slot, line in enumerate(self.lines, count)]
        body.append(f"return [{', '.join(f't{slot}' for slot in self.outputs)}]")
        parameters = "".join(f"t{slot}, " for slot in range(count))
        return "\n    ".join([f"def program({parameters}n, s):", *body])

    def __str__(self):
        return "\n".join([f"dynamic={self.dynamic}", *map(str, self.calls), self.source()])


def function_of(source):
    scope = {"torch": torch, "F": torch.nn.functional}
    exec(source, scope)
    return scope["program"]


def strides_for(sizes, order, spaced):
    strides, step = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis] = step * (2 if axis == spaced else 1)
        step = strides[axis] * max(sizes[axis], 1)
    return strides


def draw_calls(rng, dynamic):
    first_axes = rng.sample(range(3), rng.choice([1, 2, 2, 2, 3, 3]))
    first_dtype = rng.choice(DTYPES)
    needs_gradients = rng.randrange(6) == 0
    kinds = []
    for position in range(rng.randint(1, 3)):
        axes = first_axes[rng.choice([0, 0, 0, 1, 2]) if position else 0 :]
        order = rng.sample(range(len(axes)), len(axes))
        is_aliased = position > 0 and not needs_gradients and rng.randrange(4) == 0
        dtype = (
            first_dtype if is_aliased or not position or rng.randrange(3) else rng.choice(DTYPES)
        )
        layout = order if rng.randrange(3) == 0 else sorted(order), rng.randrange(12)
        kinds.append((dtype, axes, layout, rng.choice([0, 0, 1, 5]), 0 if is_aliased else position))

    calls = []
    sizes, n = rng.sample([2, 3, 4, 5, 6, 8, 9, 17, 33], 3), rng.randint(2, 3)
    for _ in range(1 if dynamic is False else 3):
        inputs = []
        # PyTorch compiles again for each size of 0 or 1, so those are rare.
        if rng.randrange(10) == 0:
            sizes[rng.randrange(3)] = rng.randrange(2)
        for position, (dtype, axes, layout, offset, storage) in enumerate(kinds):
            own = [sizes[axis] for axis in axes]
            storage = position if rng.randrange(10) == 0 else storage
            inputs.append(Input(dtype, own, strides_for(own, *layout), offset, storage))
        s = rng.choice([-1.0, 0.5, 2.0])
        calls.append(Call(inputs, n, s, rng.getrandbits(32), needs_gradients))
        sizes, n = rng.sample([2, 3, 4, 5, 6, 7, 12, 16, 20], 3), rng.randint(2, 4)
    return calls


def is_coarse(tensor):
    """Whether sums of many such numbers, and of their products, are exact."""
    if not tensor.is_floating_point() and not tensor.is_complex():
        return True
    values = tensor.detach().resolve_conj()
    values = torch.view_as_real(values) if values.is_complex() else values
    return bool(((values.abs() <= 60) & (values * 4 == (values * 4).round())).all())


def overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes() // tensor.itemsize)
    return places.as_strided(tensor.shape, tensor.stride()).unique().numel() < tensor.numel()


def shares_storage(left, right):
    return left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr()


class Draft:
    def __init__(self, rng, program):
        self.rng, self.program = rng, program
        self.replay()

    def replay(self):
        self.scopes = []
        for call in self.program.calls:
            scope = {"torch": torch, "F": torch.nn.functional, "n": call.n, "s": call.s}
            scope |= {f"t{slot}": tensor for slot, tensor in enumerate(call.arguments()[0])}
            for slot, line in enumerate(self.program.lines, len(call.inputs)):
                scope[f"t{slot}"] = eval(line, scope)
            self.scopes.append(scope)

    def slot_count(self):
        return len(self.program.calls[0].inputs) + len(self.program.lines)

    def pick(self):
        slots = [slot for slot in range(self.slot_count()) if slot not in self.program.rounded]
        return f"t{slots[-1] if self.rng.randrange(2) else self.rng.choice(slots)}"

    def draw_line(self, kind):
        rng, x, y = self.rng, self.pick(), self.pick()
        if kind is WRITES:
            if any(overlaps_itself(scope[x]) for scope in self.scopes):
                return None
            if any(shares_storage(scope[x], scope[y]) for scope in self.scopes):
                y += ".clone()"
        rank = max(self.scopes[0][x].dim(), 1)
        a, b = rng.randrange(-rank, rank), rng.randrange(-rank, rank)
        template = rng.choice(re.split("; |\n", kind.strip()))
        # PyTorch's own gradient is wrong if both such a piece and its base are written.
        if "unsafe_" in template and self.program.calls[0].needs_gradients:
            return None
        return template.format(x=x, y=y, a=a, b=b, k=rng.randint(1, 3), d=rng.choice(DTYPES))

    def results_of(self, line):
        try:
            results = [eval(line, scope) for scope in self.scopes]
        except (RuntimeError, IndexError, TypeError, ValueError, AssertionError, ArithmeticError):
            return None
        is_small = all(math.prod(result.shape) <= MOST_ELEMENTS for result in results)
        return results if is_small else None

    def add_line(self, kind):
        if (line := self.draw_line(kind)) is None:
            return False
        results = self.results_of(line)
        is_exact = results is not None and kind is not ROUNDED and all(map(is_coarse, results))
        if kind is WRITES and not is_exact:
            self.replay()
            return False
        if results is None:
            return False
        slot = self.slot_count()
        self.program.lines.append(line)
        if not is_exact:
            self.program.rounded.add(slot)
        for scope, result in zip(self.scopes, results, strict=True):
            scope[f"t{slot}"] = result
        return True


def generate(seed):
    rng = random.Random(seed)
    dynamic = rng.choice([False, False, False, True, True, None])
    program = Program(draw_calls(rng, dynamic), dynamic)
    draft = Draft(rng, program)
    for _ in range(rng.randint(2, 9)):
        kind = rng.choice(KINDS)
        any(draft.add_line(kind) for _ in range(6))
    used = set(re.findall(r"\bt(\d+)", " ".join(program.lines)))
    slots = range(draft.slot_count())
    program.outputs = [slot for slot in slots if str(slot) not in used or rng.randrange(6) == 0]
    return program
