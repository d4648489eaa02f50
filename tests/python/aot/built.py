"""Builds saved models ahead of time, links them and runs them.

If FRIT_TEST_AARCH64 names the folder that cross_runtime.py has filled, they are built for AArch64,
and run under qemu-user.
"""

import os
import subprocess
from pathlib import Path

import pytest
import torch

import frit

ROOT = Path(__file__).parents[3]
BUILD = Path(frit.__file__).parents[2]
COMMAND = BUILD / "bin" / "frit"

CROSS_FOLDER = os.environ.get("FRIT_TEST_AARCH64")
CROSS_COMPILER = "aarch64-linux-gnu-g++"
EMULATOR = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
if CROSS_FOLDER:
    TARGET, COMPILER, LAUNCHER = "aarch64", CROSS_COMPILER, EMULATOR
    ARCHIVES = [Path(CROSS_FOLDER, f"libfrit_static_{part}.a") for part in ("linalg", "runtime")]
    ARCHIVES += [
        Path(CROSS_FOLDER, f"usr/lib/aarch64-linux-gnu/lib{n}.a") for n in ("minizip", "z")
    ]
else:
    TARGET, COMPILER, LAUNCHER = "host", os.environ.get("CXX", "c++"), []
    ARCHIVES = [BUILD / f"libfrit_{part}.a" for part in ("linalg", "runtime")]

IS_SWEEP = "FRIT_BUILD_SWEEP" in os.environ

on_the_host = pytest.mark.skipif(bool(CROSS_FOLDER), reason="it does not depend on the target")

# `main`, in C that every C++ compiler takes. It is compiled for each model, so it includes nothing.
MAIN = """
extern const char model_program;
int frit_main(const void*, const char*, int, char**);
int main(int argc, char** argv) { return frit_main(&model_program, "model.weights", argc, argv); }
"""


class Refusal(Exception):
    """A command has exited with the status for bad input."""


def execute(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if finished.returncode == 2:
        raise Refusal(finished.stderr)
    assert finished.returncode == 0, f"{command[0]}: {finished.returncode}\n{finished.stderr}"
    return finished


def save(function, examples, path, **options):
    compiled = frit.compile(function, **options)
    compiled.prepare(*examples)
    compiled.save(path)
    return path


def input_options(folder, names, values):
    options, halves = [], {}
    for index, (name, value) in enumerate(zip(names, values, strict=False)):
        if not torch.is_tensor(value):
            options += ["-i", f"{name}={str(value).lower()}"]
        elif value.dtype == torch.bfloat16:
            halves[name] = value
        else:
            frit.save_npy(folder / f"{index}.npy", value)
            options += ["-i", f"{name}={folder / f'{index}.npy'}"]
    if halves:
        frit.save_safetensors(folder / "inputs.safetensors", halves)
        options += ["-i", folder / "inputs.safetensors"]
    return options


class Built:
    """The program `run` for a saved model."""

    def __init__(self, path, *options, target=TARGET):
        self.path, self.model = path, frit.load(path)
        self.folder = path.with_suffix(".built")
        self.program = self.folder / "run"
        self.weights = self.folder / "model.weights"
        arguments = ["-o", self.folder, "--name", "model", "--target", target, *options]
        self.warnings = execute(COMMAND, "build", path, *arguments).stderr
        self.link("-x", "c", "-", "-x", "none", "-o", self.program, input=MAIN)

    def link(self, *arguments, **options):
        """Without CMake, which would take longer than the rest of a test."""
        execute(COMPILER, *arguments, self.folder / "model.o", *ARCHIVES, "-fopenmp", **options)

    def __call__(self, *values, options=(), launcher=LAUNCHER):
        return self._outputs_of([*launcher, self.program, *options], values)

    def through_jit(self, *values, options=()):
        return self._outputs_of([COMMAND, "run", self.path, *options], values)

    def _outputs_of(self, command, values):
        file = self.folder / "outputs.safetensors"
        execute(*command, *input_options(self.folder, self.model.input_names, values), "-o", file)
        outputs = frit.load_safetensors(file)
        return [outputs[name].torch().clone() for name in self.model.output_names]
