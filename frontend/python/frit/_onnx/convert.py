"""`frit convert`: writes an ONNX model as a file that C++ can load."""

import argparse
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import frit
from frit import _core
from frit._creation import Path
from frit._models import saving
from frit._onnx.model import NeedsElements, OnnxModel, declared_sizes


def convert(source: Path, target: Path, sizes: Mapping[str, int]) -> None:
    """`sizes` gives the values for which symbolic sizes are traced. They stay symbolic."""
    _core.check_model_path(os.fspath(target))
    model = OnnxModel(source)
    try:
        model.function.prepare(*model.arguments_for(examples_for(model, sizes)))
    except NeedsElements as needed:
        raise frit.UnsupportedError(
            f"the values of input '{needed.args[0]}' decide a shape, an axis or a count, which "
            "only frit.load in Python can follow"
        ) from None
    saver, (*inputs, _), _, results = model.function._outline()
    if len(set(model.output_names)) < len(results):
        raise frit.UnsupportedError("two outputs have the same name")
    leaves = list(map(saving.tree_of, model.output_names, results))
    weights = {
        name: value.tensor()
        for name, value in model.file.graph.constants.items()
        if value.array.size > 1
    }
    saver.save(
        os.fspath(target),
        list(zip(model.input_names, inputs, strict=True)),
        leaves[0] if len(leaves) == 1 else ("", "tuple", leaves),
        weights,
        False,
        False,
        [],
    )


def examples_for(model: OnnxModel, given: Mapping[str, int]) -> dict[str, Any]:
    shapes = {}
    for name in model.input_names:
        if name not in model.types or not model.types[name].HasField("shape"):
            raise frit.UnsupportedError(f"input '{name}' is not a tensor of a known rank")
        shapes[name] = declared_sizes(model.types[name])
    if unknown := given.keys() - {size for shape in shapes.values() for size in shape}:
        raise frit.ArgumentError(f"the model has no size named '{min(unknown)}'")
    chosen = dict(given)
    # Multiples of 32 suit networks that halve their images. No two are equal or in proportion.
    fresh = itertools.chain([2], itertools.count(64, 32))

    def example(size: int | str) -> int:
        if isinstance(size, int):
            return size
        if size not in chosen and "+" in size:
            terms = [term.strip() for term in size.split("+")]
            return sum(example(int(term) if term.isdecimal() else term) for term in terms)
        if size not in chosen:
            chosen[size] = next(fresh)
        return chosen[size]

    return {
        name: frit.zeros(
            [example(size if size != "" else f"axis {at}") for at, size in enumerate(shape)],
            dtype=model.dtypes[name],
        )
        for name, shape in shapes.items()
    }


def named_size(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    return name, int(value)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("frit convert", description="Convert an ONNX model.")
    parser.add_argument("model", metavar="FILE.onnx")
    parser.add_argument("-o", "--output", metavar="FILE.frit", required=True)
    parser.add_argument(
        "--size",
        metavar="NAME=N",
        type=named_size,
        action="append",
        default=[],
        help="a typical value of a symbolic size, for a model that refuses the made-up ones",
    )
    options = parser.parse_args(arguments)
    try:
        convert(options.model, options.output, dict(options.size))
    except frit.Error as error:
        parser.exit(3 if isinstance(error, frit.InternalError) else 2, f"frit: {error}\n")
    return 0
