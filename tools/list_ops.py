"""Prints docs/ops.md from the op table. Needs the frit package and PyTorch.

python tools/list_ops.py > docs/ops.md
"""

import textwrap
from collections.abc import Iterable

import torch

from frit._table import OVERLOADS, Overload, Parameter

INTRODUCTION = """\
# Ops

Generated from the op table by `python tools/list_ops.py > docs/ops.md`.

Names, arguments and errors follow PyTorch, and the headers in `frontend/include/frit/ops/` describe
each op. An `Operand` is a tensor or a number, and an `axis` is a position or a [name](names.md). An
in-place form has its op's name with an underscore added.

| Op | Parameters | Results | In place |
|---|---|---|---|"""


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
            "the others in those rows, or leaves them to PyTorch:"
        )
    )
    print(paragraph(listed(missing) + "."))


if __name__ == "__main__":
    main()
