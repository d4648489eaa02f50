"""Fetches published ONNX models, and checks frit against ONNX Runtime on them."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import frit

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"


def run_onnxruntime(path, feeds):
    session = onnxruntime.InferenceSession(path)
    return [session.run(None, feed)[0] for feed in feeds]


def distance(actual, expected):
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def check(name, path, feeds, baseline=None):
    """frit may be twice as far from ONNX Runtime as the baseline's results are, or 1e-5."""
    model, agrees = frit.load(path), True
    for at, (feed, expected) in enumerate(zip(feeds, run_onnxruntime(path, feeds), strict=True)):
        allowed = max(2 * distance(baseline[at], expected) if baseline else 0, 1e-5)
        start = time.perf_counter()
        error = distance(np.asarray(model(**feed)), expected)
        seconds = time.perf_counter() - start
        print(f"{name} {expected.shape}: off by {error:.1e} of {allowed:.1e}, in {seconds:.2f} s")
        agrees &= bool(error <= allowed)
    return agrees


def sentences():
    random = np.random.default_rng(0)
    for batch, length in [(2, 19), (1, 7), (5, 130)]:
        ids = random.integers(1000, 30_000, (batch, length))
        mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
        yield {"input_ids": ids, "attention_mask": mask.astype("i8"), "token_type_ids": 0 * ids}


def minilm():
    """A last bit can move a quantised activation by a whole step, so there the baseline is f32."""
    feeds, path = list(sentences()), hf_hub_download(MINILM, "onnx/model.onnx")
    quantized = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    return check("MiniLM", path, feeds) & check(
        "quantised MiniLM", quantized, feeds, run_onnxruntime(path, feeds)
    )


def kokoro():
    """Its vocoder takes the angles of a spectrogram, whose signs are rounding noise where that is
    real or near zero, and ONNX Runtime's own waveform changes with its level of optimisation. So
    frit's spectrogram is checked, and then its waveform is made from ONNX Runtime's angles."""
    model = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))
    graph, angles = model.graph, "/decoder/decoder/generator/Where_1_output_0"
    spectrogram = next(node.output[0] for node in graph.node if node.op_type == "STFT")
    for name in (spectrogram, angles):
        graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    random = np.random.default_rng(0)
    feed = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": 0.1 * random.standard_normal((1, 256), "f4"),
        "speed": np.ones(1, "f4"),
    }
    *expected, given = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)

    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    other = onnxruntime.InferenceSession(model.SerializeToString(), plain).run(None, feed)
    report = "{}: the waveform is off by {:.1e}, and the spectrogram by {:.1e}"
    print(report.format("Kokoro in ONNX Runtime, not optimised", *map(distance, other, expected)))

    del graph.output[-1]
    graph.input.append(onnx.helper.make_tensor_value_info("angles", onnx.TensorProto.FLOAT, None))
    for node in graph.node:
        node.input[:] = ["angles" if name == angles else name for name in node.input]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder) / "kokoro.onnx")
        actual = frit.load(path)(**feed, angles=given)
    errors = [distance(np.asarray(ours), each) for ours, each in zip(actual, expected, strict=True)]
    print(report.format("Kokoro in frit, with the same angles", *errors))
    return max(errors) <= 1e-2  # The phases of its sines reach thousands of radians, in f32.


if __name__ == "__main__":
    checks = {"minilm": minilm, "kokoro": kokoro}
    results = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(results))
