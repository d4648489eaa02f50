"""Race saved models against the inference engines that a deploying user would pick instead.

    engines.py                    # f32: ONNX Runtime, OpenVINO, and frit.export with frit.load
    engines.py --precision bf16   # OpenVINO in bf16, ONNX Runtime in f32, frit on model.bfloat16()
    engines.py --precision int8   # all three read one ONNX file that ONNX Runtime has quantised
    engines.py --from-onnx        # f32, with frit reading the peers' ONNX file

Needs onnx, onnxscript, onnxruntime and openvino; uninstall openvino-telemetry, which it can do
without. The error is relative to f32 eager, in the Euclidean norm. frit's may be at most 1e-4 in
f32, and otherwise 1.5 times that of eager in bf16, or of ONNX Runtime in int8.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import race  # First, as it sets up the environment.
import torch
from workloads import SUITES, Workload

Run = Callable[[], Any]


def write_onnx(model: torch.nn.Module, x: torch.Tensor, folder: Path) -> Path:
    path = folder / "model.onnx"
    torch.onnx.export(model, (x,), path, input_names=["x"], external_data=False, verbose=False)
    return path


def quantize_onnx(path: Path, x: torch.Tensor) -> Path:
    """By the usual recipes: dynamically for text, and calibrated for images."""
    from onnxruntime import quantization

    quantized, types = path.with_name("int8.onnx"), quantization.QuantType
    if not x.is_floating_point():
        quantization.quantize_dynamic(path, quantized, weight_type=types.QInt8)
        return quantized
    samples = iter([{"x": x.numpy()}])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    settings = {"activation_type": types.QUInt8, "weight_type": types.QInt8, "per_channel": True}
    quantization.quantize_static(path, quantized, reader, **settings)
    return quantized


def start_onnxruntime(path: Path, x: torch.Tensor) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Not into the next turn.
    session, feed = onnxruntime.InferenceSession(path, options), {"x": x.numpy()}
    return lambda: session.run(None, feed)[0]


def start_openvino(path: Path, x: torch.Tensor, precision: str) -> Run:
    import openvino

    hints = {"INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32"}
    request, feed = openvino.compile_model(path, "CPU", hints).create_infer_request(), [x.numpy()]
    return lambda: request.infer(feed, share_inputs=True)[0]


def start_frit(path: Path, x: torch.Tensor) -> Run:
    from torch.utils._pytree import tree_leaves

    import frit

    model = frit.load(path)
    return lambda: tree_leaves(model(x))[0]


def error(actual: Any, expected: torch.Tensor) -> float:
    actual = torch.from_numpy(actual) if isinstance(actual, np.ndarray) else actual
    return float((actual.float() - expected).norm() / expected.norm())


def one_model(
    build: Workload, precision: str, from_onnx: bool
) -> dict[str, tuple[float, float, float]]:
    """For each engine: the seconds of a call, the seconds to its first result, and its error."""
    import frit

    model: Any
    model, (x,) = race.make(build, seed=0)
    expected, allowed = model(x), 1e-4
    with tempfile.TemporaryDirectory() as name:
        onnx = write_onnx(model, x, Path(name))
        our_x = x
        if precision == "bf16":
            model = copy.deepcopy(model).bfloat16()
            our_x = x.bfloat16() if x.is_floating_point() else x
            allowed = 1.5 * error(model(our_x), expected)
        if precision == "int8":
            onnx = quantize_onnx(onnx, x)
        ours = onnx
        if precision == "bf16" or (precision == "f32" and not from_onnx):
            frit.export(model, (our_x,), ours := Path(name) / "model.frit")
        starts: dict[str, Callable[[], Run]] = {
            "onnxruntime": lambda: start_onnxruntime(onnx, x),
            "openvino": lambda: start_openvino(onnx, x, precision),
            "frit": lambda: start_frit(ours, our_x),
        }
        runs, first, errors = {}, {}, {}
        for engine, start in starts.items():
            began = time.perf_counter()
            run = start()
            errors[engine], first[engine] = error(run(), expected), time.perf_counter() - began
            runs[engine] = run
        if precision == "int8":
            allowed = 1.5 * errors["onnxruntime"]
        assert errors["frit"] <= allowed, (
            f"frit's error is {errors['frit']:.2g}, above {allowed:.2g}"
        )
        rounds = [
            {engine: race.one_turn(run) for engine, run in runs.items()} for _ in range(race.ROUNDS)
        ]
    return {
        engine: (min(r[engine] for r in rounds), first[engine], errors[engine]) for engine in runs
    }


def main(workloads: dict[str, Workload]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--precision", choices=["f32", "bf16", "int8"], default="f32")
    parser.add_argument("--from-onnx", action="store_true")
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument("--geomean", type=float, default=0, help="exit 1 below this mean speed-up")
    parser.add_argument(
        "--worst", type=float, default=0, help="exit 1 if any workload is below this"
    )
    options = parser.parse_args()
    race.keep_freed_memory()
    torch.set_grad_enabled(False)

    engines = ["onnxruntime", "openvino", "frit"]
    print(
        f"{'ms (load, s) error':20}" + "".join(f"{name:>26}" for name in engines) + "  vs best peer"
    )
    ratios = {}
    for name in options.only.split(",") if options.only else workloads:
        figures = one_model(workloads[name], options.precision, options.from_onnx)
        best_peer = min(figures[peer][0] for peer in engines[:-1])
        ratios[name] = best_peer / figures["frit"][0]
        cells = (f"{s * 1e3:11.2f} ({f:4.2f}) {e:7.0e}" for s, f, e in figures.values())
        print(f"{name:20}{''.join(cells):78}{ratios[name]:13.2f}x", flush=True)
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(
        f"frit: {mean:.2f}x the best engine in {options.precision} (geomean); "
        f"worst {ratios[worst]:.2f}x on {worst}"
    )
    return int(mean < options.geomean or ratios[worst] < options.worst)


if __name__ == "__main__":
    sys.exit(main(SUITES["models"] | SUITES["served"]))
