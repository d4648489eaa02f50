"""The ATen ops that the backend never meets, because PyTorch's capture removes or rewrites them."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import torch

from frit import UnsupportedError, _ops
from frit._devices import as_device
from frit._torch import gradients, indexing, layouts
from frit._torch.calls import Call, factory_dtype, frit_value, lower, plain_number, wrapped
from frit._torch.context import untraced
from frit._torch.stand_in import StandIn, real_values
from frit._torch.writes import write
from frit._tracing import mirrors
from frit.backend import bridge, releases
from frit.backend.aten import mapping
from frit.backend.lowering.halves import before_cast
from frit.backend.lowering.lowerings import LOWERINGS, REDUCTIONS, require

aten = torch.ops.aten

Handler = Callable[[Call], Any]
HANDLERS: dict[Any, Handler] = {}

IS_DECOMPOSING = contextvars.ContextVar("is_decomposing", default=False)

# PyTorch would break these up. frit's op of the same name keeps sizes symbolic, or is one kernel.
WHOLE_OPS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d chunk flatten.using_ints group_norm
    layer_norm linear log_softmax.int matmul max_pool1d max_pool2d max_pool3d narrow reshape
    imag real rms_norm softmax.int unflatten.int unsafe_chunk stft istft linalg_tensorinv
"""

LOSSES = {
    aten.cross_entropy_loss: _ops.cross_entropy,
    aten.ctc_loss: _ops.ctc_loss,
    aten.nll_loss_nd: _ops.nll_loss,
}

# Each of frit's modes of `interpolate`, by the ATen ops that it stands for.
RESIZINGS = {
    "nearest": ("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"),
    "linear": ("upsample_linear1d",),
    "bilinear": ("upsample_bilinear2d",),
}


def handles(*ops: Any) -> Callable[[Handler], Handler]:
    """A handler that returns NotImplemented leaves the op to PyTorch's definition."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register


def op_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


# Copies.


@handles(aten.copy_.default)
def copy(call: Call) -> Any:
    destination, source = call.args[:2]
    device = destination._frit_tensor.device
    value = frit_value(device, source)
    write(destination, value.to(device=device) if isinstance(source, StandIn) else value)
    return destination


@handles(aten.zero_.default)
def zero(call: Call) -> Any:
    write(call.args[0], 0)
    return call.args[0]


@handles(aten.fill_diagonal_.default)
def fill_diagonal(call: Call) -> Any:
    input, value, wraps = call.arguments.values()
    require(input.dim() == 2 and not wraps, "this kind of diagonal")
    input.diagonal().fill_(value)
    return input


@handles(aten._to_copy.default)
def to_copy(call: Call) -> Any:
    require(call.arguments["layout"] in (None, torch.strided), "sparse tensors")
    dtype, device = bridge.dtype_for(factory_dtype(call)), as_device(call.device)
    source = before_cast(dtype, call.args[0]._frit_tensor)
    return wrapped(call, source.to(dtype=dtype, device=device, copy=True))


@handles(aten.contiguous.default)
def contiguous(call: Call) -> Any:
    input, memory_format = call.args[0], call.kwargs.get("memory_format", torch.contiguous_format)
    if layouts.is_contiguous(input._frit_tensor, memory_format):
        return input
    return input.clone(memory_format=memory_format)


@handles(aten.view.default)
def view(call: Call) -> Any:
    """The backend's lowering would copy where no view exists, and a write would then be lost."""
    return lower(call, _ops.view)


@handles(aten._conj.default, aten._neg_view.default)
def lazy_flip(call: Call) -> Any:
    op: mirrors.Flip = "conj" if call.op is aten._conj.default else "neg"
    return wrapped(call, mirrors.flip(call.args[0]._frit_tensor, op))


@handles(aten.resolve_conj.default, aten.resolve_neg.default)
def resolve_flip(call: Call) -> Any:
    input = call.args[0]
    op = "conj" if call.op is aten.resolve_conj.default else "neg"
    return input.clone() if op in mirrors.flips_of(input._traced) else input


@handles(aten.view.dtype)
def view_as_dtype(call: Call) -> Any:
    input, dtype = call.args
    if dtype == input.dtype:
        return input.detach()
    require(dtype.itemsize == input.itemsize, "a view as a dtype of another width")
    return wrapped(call, mirrors.reinterpret(input._frit_tensor, bridge.dtype_for(dtype)))


@handles(aten.detach.default)
def detach(call: Call) -> Any:
    return call.args[0]._detached()


@handles(aten.detach_.default)
def detach_in_place(call: Call) -> Any:
    if not (input := call.args[0])._is_local:
        return NotImplemented
    input._traced = gradients.detached(input._traced)
    return input


@handles(aten.embedding.default)
def embedding(call: Call) -> Any:
    """Its options change only the gradient."""
    weight, indices, padding, scales_by_frequency, _ = call.arguments.values()
    if not gradients.is_differentiating():
        return NotImplemented
    require(not scales_by_frequency, "scale_grad_by_freq")
    if padding < 0:
        return NotImplemented
    rows = aten.embedding(weight, indices)
    return torch.where(indices.unsqueeze(-1) == padding, rows.detach(), rows)


@handles(*gradients.FORMS)
def in_differentiable_form(call: Call) -> Any:
    if not gradients.is_differentiating():
        return NotImplemented
    return gradients.FORMS[call.op](*call.args, **call.kwargs)


@handles(aten.clamp.default, aten.clamp_min.default, aten.clamp_max.default)
@handles(aten.clamp.Tensor, aten.clamp_min.Tensor, aten.clamp_max.Tensor)
def clamp(call: Call) -> Any:
    is_differentiable = gradients.is_differentiating() and call.args[0].is_floating_point()
    function = mapping.implementation(call.op)
    # An op that frit decomposes has a gradient of its own in PyTorch, which is not that of clamp.
    if IS_DECOMPOSING.get():
        return NotImplemented
    if not (is_differentiable and function and releases.clamp_passes_gradient_at_bound()):
        return NotImplemented
    result = lower(call, function).detach()
    bounds = (call.arguments.get(name) for name in ("min", "max"))
    return gradients.clamp_closed_at_bounds(result, call.args[0], *bounds)


@handles(aten.as_strided_copy.default, aten.as_strided_scatter.default, aten.resize.default)
@handles(aten.resize_.default, aten.resize_as_.default, aten.set_.source_Tensor)
def see_storage(_call: Call) -> Any:
    raise UnsupportedError("it depends on the memory that lies around a tensor's elements")


# Values.


@handles(aten._local_scalar_dense.default)
def item(call: Call) -> Any:
    if not isinstance(call.args[0], StandIn):
        return call.args[0]  # PyTorch had wrapped a number.
    real = real_values(call.args[0]._frit_tensor)
    with untraced():
        return real.item()


handles(aten.index.Tensor)(indexing.index)
handles(aten.index_put.default)(indexing.index_put)


@handles(aten.one_hot.default)
def one_hot(call: Call) -> Any:
    """PyTorch's definition leaves out this check for a tensor that it cannot read."""
    classes, count = call.arguments.values()
    is_valid = (classes >= 0) & (classes < count) if count != -1 else classes >= 0
    bridge.raise_unless(is_valid._frit_tensor, "one_hot: a class is out of range")
    return NotImplemented


@handles(aten.tensor_split.tensor_indices_or_sections)
def tensor_split(call: Call) -> Any:
    input, cuts, dim = call.arguments.values()
    real = real_values(cuts._frit_tensor)
    with untraced():
        numbers = real.tolist()
    return list(input.tensor_split(numbers, dim))


def check_numbers(call: Call) -> None:
    """Refuses the integers that PyTorch's kernels round or promote in ways of their own."""
    if call.op.__name__.startswith("upsample") and "nearest" not in call.op.__name__:
        require(call.tensors[0].is_floating_point(), "integers here")
    if call.op is aten.ldexp.Tensor and torch.get_default_dtype() != torch.float32:
        require(call.tensors[0].is_floating_point(), "integers here, under this default dtype")
    if call.op is aten.ldexp.Tensor and gradients.is_differentiating() and not releases.IS_RECENT:
        require(call.tensors[1].is_floating_point(), "integers here, under this PyTorch")
    if call.op.overloadpacket is aten.arange:
        is_float = factory_dtype(call).is_floating_point
        kinds = (int, torch.SymInt, *((float, torch.SymFloat) if is_float else ()))
        require(all(type(each) in kinds for each in call.args), "these bounds for this dtype")


@handles(aten._assert_async.default, aten._assert_async.msg)
def assertion(call: Call) -> None:
    condition, *message = call.args
    bridge.raise_unless(condition._frit_tensor != 0, "".join(message) or "an assertion failed")


@handles(aten._nested_tensor_from_mask_left_aligned.default)
def nested_tensor(_call: Call) -> Any:
    raise UnsupportedError(
        "frit has no nested tensors; make the TransformerEncoder with enable_nested_tensor=False"
    )


# Composite ops that stay whole.


def whole(call: Call, function: Callable[..., Any]) -> Any:
    """What frit's op does not take is left to PyTorch's definition, which also words the errors."""
    try:
        return lower(call, function)
    except (UnsupportedError, TypeError):
        return NotImplemented


def returns_its_input(call: Call) -> bool:
    """PyTorch then gives the same object and no view of it, which `unsqueeze_` would show."""
    input = call.args[0]
    if call.op is aten.flatten.using_ints and input.dim() > 0:
        ends = call.arguments["start_dim"], call.arguments["end_dim"]
        first, last = (axis + input.dim() if axis < 0 else axis for axis in ends)
        return bool(0 <= first == last < input.dim())
    return call.op is aten.real.default and not input.is_complex()


@handles(*map(op_named, WHOLE_OPS.split()))
def of_the_same_name(call: Call) -> Any:
    if returns_its_input(call):
        return call.args[0]
    function = mapping.implementation(call.op)
    return whole(call, function) if function else NotImplemented


@handles(aten.scaled_dot_product_attention.default)
def attention(call: Call) -> Any:
    if call.arguments["dropout_p"] == 0:
        return of_the_same_name(call)
    # PyTorch's decomposition draws the dropout as the plain function does.
    query, key, value, mask, *rest = list(call.arguments.values())[:6]
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf).to(query.dtype)
    return aten._scaled_dot_product_attention_math(query, key, value, mask, *rest, **call.kwargs)[0]


@handles(aten.cross_entropy_loss.default, aten.nll_loss_nd.default)
@handles(aten.ctc_loss.Tensor, aten.ctc_loss.IntList)
def loss(call: Call) -> Any:
    function = LOSSES[call.op.overloadpacket]

    def renamed(reduction: int, **arguments: Any) -> Any:
        return function(reduction=REDUCTIONS[reduction], **arguments)

    return whole(call, renamed)


@handles(aten.native_layer_norm.default)
def layer_norm_with_statistics(call: Call) -> Any:
    """On the CPU, the statistics have the dtype of the weights, which meta tensors do not show."""
    result, *statistics = lower(call, LOWERINGS["native_layer_norm"])
    return result, *(
        each.to(call.tensors[-1].dtype) if each.is_cpu else each for each in statistics
    )


@handles(aten._fft_c2c.default, aten._fft_r2c.default, aten._fft_c2r.default)
def fourier_transform(call: Call) -> Any:
    """The result's layout depends on the library that PyTorch was built with, so that is asked."""
    result = lower(call, LOWERINGS[call.op.overloadpacket.__name__])._frit_tensor
    input, axes, normalization, last = call.args
    traced, dtype, axes = input._frit_tensor, input.dtype, [*map(plain_number, axes)]
    with untraced():
        small = layouts.miniature(traced, dtype)
        last = small.shape[axes[-1]] if call.op is aten._fft_c2r.default else last
        strides = call.op(small, axes, normalization, last).stride() if small.numel() else None
    order = layouts.order_of(strides) if strides else [*range(result.ndim)]
    return StandIn(layouts.in_order(result, order), is_local=True)


@handles(aten.mkldnn_rnn_layer.default)
def lstm_layer(call: Call) -> Any:
    """PyTorch gives each layer of an LSTM to oneDNN, where it has that."""
    steps, input_weight, hidden_weight, *biases, hidden, cell, is_reversed = call.args[:8]
    weights = input_weight, hidden_weight, *(biases if call.arguments["has_biases"] else ())
    outputs = []
    for step in steps.unbind()[:: -1 if is_reversed else 1]:
        hidden, cell = torch.lstm_cell(step, (hidden, cell), *weights)
        outputs.append(hidden)
    return torch.stack(outputs[::-1] if is_reversed else outputs), hidden, cell, None


def resize(mode: str, call: Call) -> Any:
    def renamed(input: Any, output_size: Any, scale_factors: Any, **options: Any) -> Any:
        return _ops.interpolate(
            input, output_size, scale_factor=scale_factors, mode=mode, **options
        )

    return whole(call, renamed) if call.args[0].is_floating_point() else NotImplemented


for _mode, _names in RESIZINGS.items():
    handles(*(getattr(aten, name).vec for name in _names))(functools.partial(resize, _mode))
