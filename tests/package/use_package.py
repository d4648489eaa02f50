"""Uses an installed frit as a newcomer would. `try-routes` runs it outside the checkout.

use_package.py numpy | torch-first | frit-first
"""

import importlib
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np


def loaded(name: str) -> set[Path]:
    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines if "/" in line}
    return {path for path in paths if path.name.startswith(name)}


def use_api_and_command() -> None:
    import frit

    assert frit.__version__ == metadata.version("frit")
    x = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    layer = frit.compile(lambda x: frit.softmax(x @ x, -1).half().bfloat16().float())
    assert frit.compare(layer, frit.as_tensor(x)).ok

    # These need the LAPACK and the FFT inside the library.
    spectrum = frit.compile(lambda x: np.fft.rfft(np.linalg.svdvals(np.linalg.inv(x))))
    assert frit.compare(spectrum, x.astype(np.float64)).ok

    package = Path(frit.__file__).parent
    assert package.is_relative_to(sys.prefix)
    (library,) = package.rglob("libfrit.so*")
    assert loaded("libfrit") == {library.resolve()}
    assert b".symtab\0" not in library.read_bytes()[-4096:], "the library is not stripped"
    assert (package / "_ops.pyi").exists()

    Path("layer.json").write_text(layer.dump("json"))
    subprocess.run(["frit", "compare", "layer.json"], check=True)
    subprocess.run(["frit", "build", "layer.json", "-o", "built"], check=True)
    cmake_package = package.resolve() / "cmake" / "frit"
    assert f'"{cmake_package}"' in Path("built/CMakeLists.txt").read_text()
    assert (cmake_package / "fritConfig.cmake").exists() and (
        package / "libfrit_runtime.a"
    ).exists()
    version = subprocess.check_output(["frit", "--version"], text=True)
    assert version == f"frit {frit.__version__}\n"


def use_backend() -> None:
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.LayerNorm(256))
    compiled = torch.compile(model, backend="frit", options={"fallback": False})
    x = torch.randn(512, 256, requires_grad=True)
    results = [each(x) for each in (compiled, model)]
    gradients = [torch.autograd.grad(result[:, 0].sum(), x) for result in results]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*gradients)
    assert loaded("libfrit")
    assert len(loaded("libgomp")) == 1, f"two pools of threads: {loaded('libgomp')}"


def main() -> None:
    (mode,) = sys.argv[1:]
    assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "clang", "as", "ld"]))
    if mode == "numpy":
        use_api_and_command()
    else:
        importlib.import_module(mode.removesuffix("-first"))
        use_backend()
    print(f"{mode}: works, with {loaded('libgomp').pop()}")


if __name__ == "__main__":
    main()
