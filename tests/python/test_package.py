"""The package as a user meets it."""

import ast
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

import frit

ROOT = Path(__file__).parents[2]


def test_numpy_is_the_only_dependency():
    script = """
import sys, numpy, frit
assert frit.compile(lambda x, mode: x + 1)(numpy.ones(1), frit.int8)[0] == 2
assert not {"torch", "ml_dtypes"} & sys.modules.keys()
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_the_build_folder_has_the_wheels_metadata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    built = metadata.distribution("frit")
    assert built.version == frit.__version__
    points = {point.group: {point.name: point.value} for point in built.entry_points}
    assert points == project["entry-points"]


def test_the_package_starts_the_command():
    command = [sys.executable, "-m", "frit", "--version"]
    assert subprocess.check_output(command, text=True) == f"frit {frit.__version__}\n"


def test_every_op_has_a_stub():
    stub = ast.parse(Path(frit.__file__).with_name("_ops.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert declared == set(frit._ops.FUNCTIONS)


@pytest.mark.parametrize("name", ["wrap_and_dump.py", "compare.py"])
def test_example(name):
    subprocess.run([sys.executable, ROOT / "examples" / "python" / name], check=True)
