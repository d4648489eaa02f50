"""Binds a node to the function that lowers it, by that function's signature.

Positional parameters are the node's inputs, and keywords are its attributes. What an old opset
gives as an attribute and a new one as an input, such as `axes`, is one parameter. The annotation
says how an input arrives: `Numbers` as a flat list, `Item` as it is, and any other as a tensor.
The keywords `opset`, `outputs` and `scope` get the version, the number of outputs and the scope.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import frit
from frit._onnx.graph import Node
from frit._onnx.values import Item, Value, item_of, tensors_of

# The ops are given ONNX's arguments, which no stub can check.
ops: Any = frit
Tensor = Any
# Integers may be symbolic.
Numbers = list[Any]
# A tensor that is subtracted. It is None if it is known to hold only zeros, which would cost work.
Offset = Annotated[Any, "offset"]

Function = TypeVar("Function", bound=Callable[..., Any])


class Lowering:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.parameters = inspect.signature(function).parameters
        self.inputs = [each for each in self.parameters.values() if each.kind < each.KEYWORD_ONLY]

    def apply(self, scope: Any, node: Node, operands: Sequence[Item]) -> list[Item]:
        """The function returns a tuple if the op has several outputs."""
        operands = list(operands)
        while operands and operands[-1] is None:
            operands.pop()
        is_variadic = any(each.kind is each.VAR_POSITIONAL for each in self.inputs)
        if len(operands) > len(self.inputs) and not is_variadic:
            raise frit.UnsupportedError(f"frit takes only its first {len(self.inputs)} inputs")
        unknown = node.attributes.keys() - self.parameters.keys()
        if unknown and "attributes" not in self.parameters:
            raise frit.UnsupportedError(f"frit does not take its attribute '{min(unknown)}'")
        last = len(self.inputs) - 1
        given = [bound(self.inputs[min(at, last)], each) for at, each in enumerate(operands)]
        outputs = max((at + 1 for at, name in enumerate(node.proto.output) if name), default=0)
        context = {"opset": node.opset, "outputs": outputs, "scope": scope}
        wanted = {name: value for name, value in context.items() if name in self.parameters}
        returned = self.function(*given, **node.attributes, **wanted)
        results = list(map(item_of, returned if isinstance(returned, tuple) else [returned]))
        if len(results) < outputs:
            raise frit.UnsupportedError(f"frit gives only its first {len(results)} outputs")
        return results


def bound(parameter: inspect.Parameter, operand: Item) -> Any:
    if parameter.annotation in (Item, Value, Value | None):
        return operand
    if parameter.annotation in (Numbers, Numbers | None) and isinstance(operand, Value):
        return operand.numbers()
    if parameter.annotation == Offset and isinstance(operand, Value) and operand.is_constant:
        return operand.tensor() if operand.array.any() else None
    return tensors_of(operand)


LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function)))
        return function

    return register


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= axis < rank:
        raise frit.OutOfRangeError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """Lines a vector up with one axis of a tensor."""
    return vector.reshape([-1] + [1] * (rank - 1 - axis))


def widened(x: Tensor) -> Tensor:
    """In at least f32, for a formula whose steps must not round to a half."""
    return x if x.dtype is frit.float64 else x.to(frit.float32)
