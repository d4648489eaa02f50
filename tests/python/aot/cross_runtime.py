"""Compiles the static runtime for AArch64 in a folder, in the way that the manual describes.

Its arguments are that folder, and options for CMake. The model calls LAPACK, so that both of the
runtime's archives are made.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from built import COMMAND, CROSS_COMPILER, EMULATOR, save

import frit


def main(folder, options):
    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    folder.mkdir(parents=True, exist_ok=True)
    matrix = np.random.default_rng(0).normal(size=(40, 40))
    np.save(folder / "matrix.npy", matrix)
    save(frit.linalg_inv, [matrix], folder / "inverse.frit")
    run(COMMAND, "build", "inverse.frit", "-o", "source", "--target", "aarch64")
    run("cmake", "-S", "source", "-B", ".", f"-DCMAKE_CXX_COMPILER={CROSS_COMPILER}", *options)
    run("cmake", "--build", ".")
    run(*EMULATOR, "./run", "-i", "matrix.npy", "-o", "inverse.npy")
    np.testing.assert_allclose(np.load(folder / "inverse.npy") @ matrix, np.eye(40), atol=1e-10)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
