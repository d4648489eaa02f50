"""RNN, GRU and LSTM, as a scan over time. All steps' inputs go through one matmul before it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from frit._onnx.ops import elementwise
from frit._onnx.ops.table import Tensor, lowers, ops

Activation = Callable[[Tensor], Tensor]
State = tuple[Tensor, ...]
# Takes the direction's number, the state, and the step's input times its weights.
Cell = Callable[[int, State, Tensor], State]


def affine(x: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * ops.tanh(beta * x)


# For each activation, its function, and the attributes that it takes in turn from their lists.
ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "affine": (affine, ("alpha", "beta")),
    "elu": (elementwise.elu, ("alpha",)),
    "hardsigmoid": (elementwise.hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (elementwise.leaky_relu, ("alpha",)),
    "relu": (ops.relu, ()),
    "scaledtanh": (scaled_tanh, ("alpha", "beta")),
    "sigmoid": (ops.sigmoid, ()),
    "softplus": (elementwise.softplus, ()),
    "softsign": (elementwise.softsign, ()),
    "tanh": (ops.tanh, ()),
    "thresholdedrelu": (elementwise.thresholded_relu, ("alpha",)),
}


@dataclasses.dataclass
class Layer:
    """The attributes that the three ops have in common."""

    activations: Sequence[str]
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()
    clip: float | None = None
    direction: str = "forward"
    hidden_size: int = 0
    layout: int = 0

    def functions(self, count: int) -> list[list[Activation]]:
        """For each direction, its `count` activations."""
        left = {"alpha": list(self.activation_alpha), "beta": list(self.activation_beta)}
        functions: list[Activation] = []
        for name in self.activations:
            function, taken = ACTIVATIONS[name.lower()]
            settings = {key: left[key].pop(0) for key in taken if left[key]}
            functions.append(functools.partial(function, **settings))
        return [functions[:count], functions[-count:]]

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else ops.clamp(x, -self.clip, self.clip)

    def run(
        self, cell: Cell, inputs: Tensor, lengths: Tensor, states: Sequence[Tensor], width: int
    ) -> tuple[Tensor, ...]:
        """The inputs are [directions, time, batch, gates], whatever the layout."""
        directions, steps, batch, _ = inputs.shape
        zeros = ops.zeros([directions, batch, width], dtype=inputs.dtype)
        states = [zeros if each is None else self.time_first(each) for each in states]
        times = ops.arange(steps)
        runs = []
        for at in range(directions):

            def step(state: State, given: State, at: int = at) -> tuple[State, Tensor]:
                new = cell(at, state, given[0])
                if lengths is None:
                    return new, new[0]
                is_active = (given[1] < lengths)[:, None]
                kept = tuple(ops.where(is_active, *pair) for pair in zip(new, state, strict=True))
                return kept, ops.where(is_active, new[0], 0)

            is_reversed = at == 1 or self.direction == "reverse"
            start = tuple(each[at] for each in states)
            last, hidden = ops.scan(step, start, (inputs[at], times), reverse=is_reversed)
            if lengths is not None:
                last = tuple(ops.where(lengths[:, None] > 0, each, 0) for each in last)
            runs.append((hidden, *last))
        hidden, *last = (ops.stack(list(each)) for each in zip(*runs, strict=True))
        order = [2, 1, 0, 3] if self.layout else [1, 0, 2, 3]
        return hidden.permute(order), *map(self.time_first, last)

    def time_first(self, x: Tensor) -> Tensor:
        return ops.transpose(x, 0, 1) if self.layout else x

    def project(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x = self.time_first(x)
        biases = [None] * len(weight) if bias is None else ops.unbind(bias)
        return ops.stack(list(map(functools.partial(ops.linear, x), ops.unbind(weight), biases)))


def summed(bias: Tensor) -> Tensor:
    """The bias of the input plus that of the state."""
    return None if bias is None else ops.add(*ops.chunk(bias, 2, -1))


@lowers("RNN")
def rnn(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    hidden: Tensor = None,
    **attributes: Any,
) -> Tensor:
    layer = Layer(**{"activations": ["Tanh"], **attributes})

    def cell(at: int, state: State, given: Tensor) -> State:
        (activate,) = layer.functions(1)[at]
        return (activate(layer.clipped(given + ops.linear(state[0], recurrence[at]))),)

    inputs = layer.project(x, weight, summed(bias))
    return layer.run(cell, inputs, lengths, [hidden], recurrence.shape[-1])


@lowers("GRU")
def gru(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    hidden: Tensor = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> Tensor:
    layer = Layer(**{"activations": ["Sigmoid", "Tanh"], **attributes})
    width = recurrence.shape[-1]
    if bias is None:
        bias = ops.zeros([len(weight), 6 * width], dtype=x.dtype)
    input_bias, state_bias = ops.chunk(bias, 2, -1)

    def cell(at: int, state: State, given: Tensor) -> State:
        (old,), (gate, activate) = state, layer.functions(2)[at]

        def recurrent(x: Tensor, rows: slice) -> Tensor:
            return ops.linear(x, recurrence[at, rows], state_bias[at, rows])

        gates, last = slice(2 * width), slice(2 * width, None)
        update, reset = ops.chunk(
            gate(layer.clipped(given[:, gates] + recurrent(old, gates))), 2, -1
        )
        memory = (
            reset * recurrent(old, last) if linear_before_reset else recurrent(reset * old, last)
        )
        return ((1 - update) * activate(layer.clipped(given[:, last] + memory)) + update * old,)

    return layer.run(cell, layer.project(x, weight, input_bias), lengths, [hidden], width)


@lowers("LSTM")
def lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    hidden: Tensor = None,
    memory: Tensor = None,
    peepholes: Tensor = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> Tensor:
    layer = Layer(**{"activations": ["Sigmoid", "Tanh", "Tanh"], **attributes})

    def cell(at: int, state: State, given: Tensor) -> State:
        (old, memory), (gate, activate, finish) = state, layer.functions(3)[at]
        # The input, output and forget gates, and then the candidate.
        sums = ops.chunk(given + ops.linear(old, recurrence[at]), 4, -1)

        def opening(number: int, memory: Tensor) -> Tensor:
            if peepholes is None:
                return gate(layer.clipped(sums[number]))
            return gate(layer.clipped(sums[number] + ops.chunk(peepholes[at], 3)[number] * memory))

        admitted = opening(0, memory)
        kept = 1 - admitted if input_forget else opening(2, memory)
        memory = kept * memory + admitted * activate(layer.clipped(sums[3]))
        return opening(1, memory) * finish(memory), memory

    inputs = layer.project(x, weight, summed(bias))
    return layer.run(cell, inputs, lengths, [hidden, memory], recurrence.shape[-1])
