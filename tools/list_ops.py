"""Prints docs/ops.md from the op table. Needs the frit package and PyTorch.

python tools/list_ops.py > docs/ops.md
"""

import textwrap
from collections.abc import Iterable

import torch

from frit._calls.table import OVERLOADS, Overload, Parameter

INTRODUCTION = """\
# Ops

Generated from the op table by `python tools/list_ops.py > docs/ops.md`.

Names, arguments and errors follow PyTorch, and the headers in `frontend/include/frit/ops/` describe
each op. An `Operand` is a tensor or a number, and an `axis` is a position or a [name](names.md). An
in-place form has its op's name with an underscore added.

| Op | Parameters | Results | In place |
|---|---|---|---|"""

MISSING = """
## Missing

The `torch.compile` backend leaves these tensors to PyTorch: complex32, float8, sparse, nested and
`torch.qint8`. It also lacks the chunked `linear_cross_entropy`, and `interpolate`'s `inter-area`
mode. `make conformance` names each operator that is refused, with the reason.

PyTorch's own capture stops at a random op that is given a `torch.Generator`, so no backend sees
one. `frit.compile` takes such ops.

An op that runs through the backend but has no row above has no C++ or Python function.

## Where PyTorch disagrees with itself

- For a window of nothing but -inf, `max_pool3d` gives the index of its first element. So does
  PyTorch, except that its channels-last kernel leaves the depth out of that index.
- Nearest `interpolate` reads element `floor(i / factor)`. So does PyTorch, except that its kernel
  for small images ignores a factor such as 1.1 or 2.01 where the size stays the same or doubles.
- `conv3d` keeps a channels-last layout, except in f64. PyTorch keeps it or not by the library that
  it picks for the sizes and the processor. The backend gives the strides that PyTorch traced.
- Through `torch.compile`, `choose_qparams_per_token` gives f64 scales and i64 zero points, as
  PyTorch traces it. Its eager kernel gives the same values as f32.
- In f64, the Bessel functions, `airy_ai` and `igamma` follow SciPy, where PyTorch has fewer digits.
- Among equal elements, `topk`, `kthvalue`, `median` and `mode` choose as a stable sort does.
  PyTorch does not say which it chooses."""


def describe(parameter: Parameter) -> str:
    default = "" if parameter.default is ... else f"={parameter.default!r}"
    return f"{parameter.kind}{'?' * parameter.accepts_none} {parameter.name}{default}"


def table_row(op: Overload) -> str:
    parameters = [describe(each) for each in op.parameters]
    if len(op.positional) < len(parameters):
        parameters.insert(len(op.positional), "*")
    results = ", ".join(op.result_names) or ("tensors" if op.returns_list else "tensor")
    in_place = "yes" if op.has_in_place_form else ""
    return f"| `{op.name}` | `{', '.join(parameters)}` | {results} | {in_place} |"


def core_aten_names() -> set[str]:
    names = set()
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        if namespace == "aten":
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if torch.Tag.core in op.tags:
                names.add(name)
    return names


def paragraph(text: str) -> str:
    return "\n" + textwrap.fill(text, width=100)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def main() -> None:
    print(INTRODUCTION)
    for name in sorted(OVERLOADS):
        for op in OVERLOADS[name]:
            print(table_row(op))

    core = core_aten_names()
    missing = {name for name in core if not {name, name.lstrip("_")} & OVERLOADS.keys()}
    version = torch.__version__.partition("+")[0]
    print("\n## Core ATen")
    print(
        paragraph(
            f"PyTorch {version} tags {len(core)} ops as core. {len(core) - len(missing)} have a "
            "row above, give or take a leading underscore. The `torch.compile` backend expresses "
            "the others in those rows. Sizes, strides and views of storage "
            "compute nothing, so PyTorch supplies them between compiled regions:"
        )
    )
    print(paragraph(listed(missing) + "."))
    print(MISSING)


if __name__ == "__main__":
    main()
