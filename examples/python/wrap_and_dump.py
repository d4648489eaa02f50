"""Wraps a function, calls it on NumPy arrays of several sizes, and shows what was compiled."""

import numpy as np

import frit


@frit.compile
def gate(x: frit.Tensor, scale: float) -> frit.Tensor:
    a, b = frit.unsafe_chunk(x, 2, -1)
    return frit.silu(a) * b * scale


def main() -> None:
    random = np.random.default_rng(0)
    # The second call makes the number of rows symbolic. A float is an input from the start.
    for rows, scale in [(4, 1.0), (9, 0.5), (100, 0.25)]:
        result = gate(random.standard_normal((rows, 64), np.float32), scale)
        print(f"{rows} rows: {result.shape}, after {gate.stats().compiles} compiles")

    for stage in ("graph", "loops", "asm"):
        print(f"\n{stage}:", *gate.dump(stage).splitlines()[:24], sep="\n")


if __name__ == "__main__":
    main()
