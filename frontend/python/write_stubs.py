"""Writes the type stubs of the functions and methods that frit makes from its op table."""

import sys
from collections.abc import Iterator
from pathlib import Path

from frit import Tensor
from frit._calls.spellings import SPELLINGS
from frit._calls.table import OVERLOADS, Overload, Parameter

# Ops such as `slice` and `complex` hide built-in names, so those are never used bare.
HEADER = """\
import builtins as _b
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, overload

from frit import _core
from frit._dtypes import DTypeLike
from frit._tracing.symbolic import Scalar, Size
from frit._tensor import Tensor

class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Int: TypeAlias = _b.int | Size
_Float: TypeAlias = _b.float | Size | Scalar
_Axis: TypeAlias = _b.int | _b.str

FUNCTIONS: _b.dict[_b.str, Callable[..., Any]]
"""

RANDOM = (
    *("bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal"),
    *("rand", "rand_like", "randint", "randn", "randn_like", "randperm", "uniform"),
)

ANNOTATIONS = {
    "Tensor": "{tensor}",
    "Operand": "{tensor} | _b.complex | _Float",
    "Tensor[]": "Sequence[{tensor}]",
    "int": "_Int",
    "int[]": "_Int | Sequence[_Int]",
    "axis": "_Axis",
    "axis[]": "_Axis | Sequence[_Axis]",
    "float": "_Float",
    "literal": "_Float",
    "bool": "_b.bool",
    "dtype": "DTypeLike",
    "str": "_b.str",
}


def declare(parameter: Parameter, tensor: str) -> str:
    annotation = ANNOTATIONS[parameter.kind].format(tensor=tensor)
    annotation += " | None" if parameter.accepts_none else ""
    default = "" if parameter.default is ... else f" = {parameter.default!r}"
    return f"{parameter.name}: {annotation}{default}"


def result_of(overload: Overload, classes: dict[str, str]) -> str:
    if overload.result_names:
        name = f"_{'_'.join(overload.result_names)}"
        fields = "".join(f"    {field}: Tensor\n" for field in overload.result_names)
        items = ", ".join(["Tensor"] * len(overload.result_names))
        classes[name] = f"class {name}(_b.tuple[{items}]):\n{fields}"
        return name
    if overload.name.startswith("unique"):
        return "Any"
    return "_b.tuple[Tensor, ...]" if overload.returns_list else "Tensor"


def signatures(op: str, is_method: bool, classes: dict[str, str]) -> Iterator[str]:
    """The precise forms, then one for whatever else the op takes, such as NumPy arrays."""
    head = ["self"] if is_method else []
    for overload in OVERLOADS[op]:
        if is_method and not overload.is_method:
            continue
        parameters = overload.parameters[len(head) :]
        tensor = "_Array" if is_method else "Tensor"
        positional = [declare(each, tensor) for each in parameters if not each.keyword_only]
        keywords = [declare(each, tensor) for each in parameters if each.keyword_only]
        is_factory = not overload.is_method or op.endswith("_like")
        if is_factory and any(each.kind == "dtype" for each in parameters):
            keywords.append("device: Any = None")
        if op in RANDOM:
            keywords.append("generator: Any = None")
        result = result_of(overload, classes)
        yield f"({', '.join(head + positional + ['*'] * bool(keywords) + keywords)}) -> {result}"
        if overload.gathers_integers:
            spread = f"*{overload.positional[-1].name}: _Int | _Axis"
            yield f"({', '.join([*head, *positional[:-1], spread, *keywords])}) -> {result}"
    has_tensors = any("Tensor" in each.kind for each in OVERLOADS[op][0].parameters)
    has_operands = any(each.kind == "Operand" for each in OVERLOADS[op][0].parameters)
    if op in SPELLINGS or (not is_method and (has_tensors or has_operands)):
        yield f"({', '.join([*head, '*args: Any', '**kwargs: Any'])}) -> Any"


def definitions(is_method: bool, classes: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    for op, overloads in OVERLOADS.items():
        if is_method and (not any(each.is_method for each in overloads) or op in vars(Tensor)):
            continue
        forms = list(signatures(op, is_method, classes))
        has_in_place_form = any(overload.has_in_place_form for overload in overloads)
        for name in [op, f"{op}_"] if has_in_place_form else [op]:
            decorator = ["@overload"] if len(forms) > 1 else []
            yield name, [line for form in forms for line in [*decorator, f"def {name}{form}: ..."]]


def main() -> None:
    classes: dict[str, str] = {}
    functions = dict(definitions(False, classes))
    methods = [f"    {line}" for _, lines in definitions(True, classes) for line in lines]
    parts = [HEADER, f"__all__ = {list(functions)!r}\n", *classes.values()]
    parts += ["class OpMethods(_core.TensorBase):", *methods, ""]
    parts += [line for lines in functions.values() for line in lines]
    Path(sys.argv[1]).write_text("\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
