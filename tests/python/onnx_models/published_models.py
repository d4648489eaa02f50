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


def run_onnxruntime(path, feeds, optimizes=True):
    options = onnxruntime.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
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


def without_noise(model):
    """Each random op gives a constant instead."""
    nodes = []
    for node in model.graph.node:
        if node.op_type not in ("RandomUniformLike", "RandomNormalLike"):
            nodes.append(node)
            continue
        shape, value = f"{node.output[0]}/shape", onnx.numpy_helper.from_array(np.float32([0.3]))
        nodes.append(onnx.helper.make_node("Shape", node.input, [shape]))
        nodes.append(onnx.helper.make_node("ConstantOfShape", [shape], node.output, value=value))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def kokoro():
    """Its vocoder sums phases over the whole utterance, which amplifies rounding. The baseline is
    ONNX Runtime without its graph optimisations."""
    random = np.random.default_rng(0)
    feeds = [
        {
            "input_ids": np.pad(random.integers(43, 100, (1, length)), [(0, 0), (1, 1)]),
            "style": 0.1 * random.standard_normal((1, 256), "f4"),
            "speed": np.ones(1, "f4"),
        }
        for length in (6, 11)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kokoro.onnx"
        onnx.save(without_noise(onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx"))), path)
        return check("Kokoro", path, feeds, run_onnxruntime(path, feeds, optimizes=False))


if __name__ == "__main__":
    checks = {"minilm": minilm, "kokoro": kokoro}
    results = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(results))
