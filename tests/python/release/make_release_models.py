"""Writes the models in this folder. Run it with the first release of frit, commit d92c120.

    PYTHONPATH=RELEASE/build/python:RELEASE/tests/python python make_release_models.py

Beside each model is a file with the arguments and the results of that release's calls of it.
"""

import importlib
from pathlib import Path

import samples
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import frit

FOLDER = Path(__file__).parent


def save_calls(name, *calls):
    model, tensors = frit.load(FOLDER / f"{name}.frit"), {}
    frit.manual_seed(0)
    for number, arguments in enumerate(calls):
        tensors |= {f"{number} in {key}": each.clone() for key, each in arguments.items()}
        results = tree_leaves(model(**arguments))
        tensors |= {f"{number} out {at}": each for at, each in enumerate(results)}
    frit.save_safetensors(FOLDER / f"{name}.safetensors", tensors)


def is_taken(sample, dtype):
    args, kwargs = sample.make(dtype)
    try:
        getattr(frit, sample.op)(*args, **kwargs)
    except frit.Error:
        return False
    return True


def write_every_op():
    """One call of each op that the release could compile. The operands become weights."""
    calls = {}
    for path in sorted(Path(*samples.__path__).glob("*.py")):
        for sample in importlib.import_module(f"samples.{path.stem}").SAMPLES:
            for dtype in sample.dtypes if sample.op not in ("masked_select", "nonzero") else ():
                if sample.op not in calls and is_taken(sample, dtype):
                    calls[sample.op] = sample.make(dtype)

    def result(op):
        args, kwargs = calls[op]
        value = getattr(frit, op)(*args, **kwargs)
        return value.fill_(0) if "empty" in op else value

    function = frit.compile(lambda: tree_leaves([result(op) for op in calls]))
    function.prepare()
    function.save(FOLDER / "ops.frit")
    save_calls("ops", {})


class Network(nn.Module):
    """It has symbolic sizes, weights of int8, a buffer that it writes, and dropout."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8).eval())
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.1, batch_first=True)
        self.register_buffer("codes", torch.randint(-128, 128, (4, 8), dtype=torch.int8))
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        tokens = self.encoder(self.image(x).relu().flatten(2).mT)
        scores = tokens.mean(1) @ (self.codes * 0.01).T
        self.total += scores.sum(0)
        return scores, self.total * 1


def write_network():
    path = FOLDER / "network.frit"
    frit.export(Network(), torch.randn(2, 3, 4, 5), path, dynamic_axes={"x": [0, 2, 3]})
    save_calls("network", {"x": torch.randn(3, 3, 2, 6)}, {"x": torch.randn(1, 3, 5, 3)})


torch.manual_seed(0)
with torch.no_grad():
    write_every_op()
    write_network()
