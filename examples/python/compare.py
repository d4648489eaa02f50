"""Checks a compiled function against eager execution, and catches a value that went stale."""

import numpy as np

import frit

random = np.random.default_rng(0)
weight = random.standard_normal((32, 64), np.float32)
settings = {"temperature": 8.0}


@frit.compile
def classify(x: frit.Tensor) -> frit.Tensor:
    logits = frit.linear(frit.layer_norm(x, [64]), weight)
    probabilities: frit.Tensor = frit.softmax(logits / settings["temperature"], dim=-1)
    return probabilities


def main() -> None:
    x = random.standard_normal((16, 64), np.float32)
    report = frit.compare(classify, x)
    print(report)
    assert report.ok

    # A captured array is read on every call, but what a dict holds is fixed when it is traced.
    settings["temperature"] = 2.0
    report = frit.compare(classify, x)
    print(report)
    assert not report.ok

    classify.reset()
    assert frit.compare(classify, x).ok


if __name__ == "__main__":
    main()
