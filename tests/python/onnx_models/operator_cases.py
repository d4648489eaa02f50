"""ONNX's own operator cases. As a script, it prints each case that frit does not get right."""

import collections
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import frit

# These draw, so no two runtimes agree on them.
RANDOM = ("test_bernoulli", "test_training_dropout")


def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    return [each for each in cases if "zero_ratio" in each.name or not each.name.startswith(RANDOM)]


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_same(got, expected, rtol, atol):
    if isinstance(expected, list):
        assert len(got) == len(expected), "the lengths differ"
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, rtol, atol)
        return
    if expected is None:
        assert got is None
        return
    got = got.numpy() if isinstance(got, frit.Tensor) else np.asarray(got)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (got.dtype, got.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
    else:
        # As in ONNX's own runner, bf16 may be off by two units in the last place.
        rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
        np.testing.assert_allclose(got.astype(complex), expected.astype(complex), rtol, atol)


def check(case, run):
    for inputs, outputs in case.data_sets:
        names = [each.name for each in case.model.graph.input]
        results = run(dict(zip(names, plain(list(inputs)), strict=False)))
        assert_same(list(results), plain(list(outputs)), case.rtol, case.atol)


def passes_in_onnxruntime(case):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        check(case, lambda inputs: session.run(None, inputs))
    except Exception:
        return False
    return True


def verdict(case, folder):
    """One of right, wrong, refused and dtype, which is one that frit lacks. Then the reason."""
    onnx.save(case.model, path := Path(folder) / "case.onnx")
    try:
        model = frit.load(path, threads=1)
        has_one = len(model.output_names) == 1
        check(case, lambda inputs: [model(**inputs)] if has_one else model(**inputs))
    except frit.InternalError as error:
        return "wrong", str(error)
    except frit.Error as error:
        return "dtype" if "has no dtype" in str(error) else "refused", str(error)
    except AssertionError as error:
        return "wrong", " ".join(str(error).split())
    return "right", ""


def report(cases):
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            outcome, reason = verdict(case, folder)
            group = "passes" if passes_in_onnxruntime(case) else "fails"
            counts[group, outcome] += 1
            if outcome == "wrong" or (group, outcome) == ("passes", "refused"):
                print(f"{outcome} (ONNX Runtime {group}) {case.name}: {reason[:200]}", flush=True)
    for (group, outcome), count in sorted(counts.items()):
        print(f"ONNX Runtime {group}: {count} {outcome}")
    return counts


if __name__ == "__main__":
    chosen = [
        each for each in all_cases() if any(part in each.name for part in sys.argv[1:] or [""])
    ]
    sys.exit(report(chosen)["passes", "wrong"] > 0)
