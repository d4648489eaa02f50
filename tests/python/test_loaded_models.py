"""A loaded model in a server: describing it, pickling it, and forking after `prepare`."""

import copy
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import frit


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "frit", *arguments], capture_output=True, text=True
    )


@pytest.fixture
def counter():
    calls, weight = np.zeros((), "f4"), np.arange(12, dtype="f4").reshape(3, 4)

    @frit.compile(dynamic_axes={0: [0]})
    def step(x, out):
        calls[...] += 1
        out[...] = calls
        return {"y": x @ weight + calls} if x.shape[0] < 10 else None

    step.prepare(np.ones((2, 3), "f4"), np.zeros(2, "f4"))
    step.save("step.frit")
    return np.ones((1, 3), "f4"), np.zeros(2, "f4")


def test_a_pickle_holds_the_present_weights_and_needs_no_file(counter):
    model = frit.load("step.frit", threads=1)
    os.remove("step.frit")
    assert model(*counter).y.tolist() == [[13, 16, 19, 22]]
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model):
        assert twin(*counter).y.tolist() == [[14, 17, 20, 23]]


@pytest.mark.usefixtures("counter")
def test_info():
    model = frit.load("step.frit")
    assert model.input_type("x") == (frit.float32, (None, 3))
    assert command("info", "step.frit").stdout == model.info()
    lines = [" ".join(line.split()) for line in model.info().splitlines()]
    expected = ["x f32[s0, 3]", "out f32[2], written in place", "y f32[s0, 4]", "s0 + 1 <= 10"]
    assert {*expected, "f32 52 bytes in 2 tensors", "matmul 1"} <= set(lines)
    os.truncate("step.frit", os.path.getsize("step.frit") - 1)
    refusal = command("info", "step.frit")
    assert (refusal.returncode, "the tensors take 52 bytes" in refusal.stderr) == (2, True)


def test_the_command_takes_inputs_from_an_npz(counter):
    np.savez("in.npz", x=counter[0], out=counter[1], note=np.array("not a number"))
    assert command("run", "step.frit", "-i", "in.npz", "-o", "y.npy").returncode == 0
    assert np.load("y.npy").tolist() == [[13, 16, 19, 22]]


def private_bytes():
    text = Path("/proc/self/smaps_rollup").read_text()
    return 1024 * int(re.search(r"Private_Dirty:\s+(\d+)", text)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_share_the_packed_weights():
    weight, x = np.ones((4096, 2048), "f4"), np.ones((8, 4096), "f4")
    layer = frit.compile(lambda x: x @ weight)
    layer.prepare(x)
    layer.save("layer.frit")

    def growth_in_a_worker(model):
        def serve():
            before = private_bytes()
            assert model(x)[7, 7] == 4096
            results.put(private_bytes() - before)

        results = (forking := multiprocessing.get_context("fork")).Queue()
        forking.Process(target=serve, daemon=True).start()
        return results.get(timeout=60) / weight.nbytes

    model = frit.load("layer.frit")
    assert growth_in_a_worker(model) > 0.9
    model.prepare(x)
    assert growth_in_a_worker(model) < 0.5
    (unpacked := frit.load("layer.frit", freeze=False)).prepare(x)
    assert growth_in_a_worker(unpacked) < 0.5
    assert "packed" in model.dump("loops")
    assert "packed" not in unpacked.dump("loops")
