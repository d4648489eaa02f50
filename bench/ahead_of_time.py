"""Builds resnet18 ahead of time, and measures its size, its start, and its calls beside the JIT's.

The start is the time from before the process exists until it has written its result and ended.
The files are in the page cache. Each figure is the median of the rounds.
"""

import argparse
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import frit

COMMAND = Path(frit.__file__).parent / "bin" / "frit"


def run(folder: Path, *command: str | Path) -> str:
    finished = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return finished.stdout + finished.stderr


def build(folder: Path) -> None:
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    image = torch.randn(1, 3, 224, 224)
    frit.export(model, image, folder / "resnet18.frit", dynamic_axes={"x": [0]})
    np.save(folder / "x.npy", image.numpy())
    run(folder, COMMAND, "build", "resnet18.frit", "-i", "x.npy", "-o", ".")
    run(folder, "cmake", "-S", ".", "-B", "build")
    run(folder, "cmake", "--build", "build")
    run(folder, "build/run", "-i", "x.npy", "-o", "y.npy")
    np.testing.assert_allclose(np.load(folder / "y.npy"), model(image), atol=1e-3)


def measure(folder: Path, rounds: int) -> None:
    def whole_process(*options: str) -> float:
        start = time.perf_counter()
        run(folder, "build/run", "-i", "x.npy", *options)
        return 1e3 * (time.perf_counter() - start)

    def call(*command: str | Path) -> float:
        return float(re.findall(r"^call +(\S+)", run(folder, *command), re.MULTILINE)[0])

    def call_of_jit() -> float:
        start = time.perf_counter()
        model(image)
        return 1e3 * (time.perf_counter() - start)

    model, image = frit.load(folder / "resnet18.frit"), np.load(folder / "x.npy")
    measures: dict[str, Callable[[], float]] = {
        "start": whole_process,
        "start, with --trust-weights": lambda: whole_process("--trust-weights"),
        "call": lambda: call("build/run", "-i", "x.npy", "--time", "30"),
        "call of the JIT": lambda: median(call_of_jit() for _ in range(30)),
    }
    times: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, take in measures.items():
            # The threads of this process spin for a while after a call.
            time.sleep(0.05)
            times[name].append(take())

    for name in ("build/run", "resnet18.weights"):
        print(f"{name:28} {(folder / name).stat().st_size / 1e6:7.2f} MB")
    for name, values in times.items():
        print(f"{name:28} {median(values):7.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--reuse", action="store_true", help="measure what the folder holds")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if not options.reuse:
        build(options.folder)
    measure(options.folder, options.rounds)


if __name__ == "__main__":
    main()
