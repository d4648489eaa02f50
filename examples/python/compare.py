"""Checks a compiled function, and the state that it assigns, against the plain function."""

from typing import Any

import numpy as np

import frit

random = np.random.default_rng(0)
weight = random.standard_normal((32, 64), np.float32)
state = {"temperature": 8.0}


@frit.compile
def classify(x: Any) -> Any:
    logits = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) @ weight.T
    state["temperature"] *= 0.5
    return frit.softmax(logits / state["temperature"], dim=-1)


def main() -> None:
    x = random.standard_normal((16, 64), np.float32)
    report = frit.compare(classify, x)
    print(report)
    assert report.ok
    assert state["temperature"] == 8.0, "compare leaves the state as it was"

    # Compiled sums and exponentials round differently from NumPy's, as a tolerance of 0 shows.
    report = frit.compare(classify, x, atol=0, rtol=0)
    print(report)
    assert not report.ok


if __name__ == "__main__":
    main()
