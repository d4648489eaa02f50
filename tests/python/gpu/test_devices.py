"""frit's own tensors on a GPU."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gpus import GPU, IS_REAL, has_gpu  # noqa: F401

import frit


def test_tensors_move_and_are_read():
    x = frit.tensor([[1, 2], [3, 4]], device=GPU)
    assert (x.device, x.cpu().device, x.T.device) == (GPU, "cpu", GPU)
    assert x.T.tolist() == [[1, 3], [2, 4]]
    assert int(x[1, 0]) == 3
    assert f"on {GPU}" in repr(x)
    assert frit.ones(1).to(x).device == pickle.loads(pickle.dumps(x)).device == GPU
    assert frit.zeros_like(frit.ones(2), device=GPU).device == x.new_zeros(2).device == GPU
    assert x[[1, 0]].tolist() == [[3, 4], [1, 2]]
    with pytest.raises(frit.DeviceError, match=r"call \.cpu\(\) first"):
        x.numpy()
    with pytest.raises(frit.DeviceError, match="add: the tensors must be on one device"):
        x + np.ones((2, 2))


def test_a_loaded_model_moves_with_its_tied_weights(tmp_path):
    table = frit.ones(2, 3)
    row = table[1]

    @frit.compile
    def step(x):
        row.add_(x)
        return table.sum(0) + frit.arange(3)

    step.prepare(x := frit.ones(3))
    step.save(tmp_path / "step.frit")
    model = frit.load(tmp_path / "step.frit").to(GPU)
    result = model(x.to(GPU))
    assert (result.device, result.tolist()) == (GPU, [3, 4, 5])
    assert pickle.loads(pickle.dumps(model))(x.to(GPU)).tolist() == [4, 5, 6]
    with pytest.raises(frit.DeviceError):
        model(x)
    assert model.to("cpu")(x).tolist() == [4, 5, 6]


def test_an_onnx_model_moves(tmp_path):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 10, opset_import: ["": 21]>
    scale (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "scale.onnx")
    model = frit.load(tmp_path / "scale.onnx")
    assert model(frit.ones(2)).tolist() == [2, 3]
    result = model.to(GPU)(frit.ones(2, device=GPU))
    assert (result.device, result.tolist()) == (GPU, [2, 3])


def test_a_function_follows_its_arguments():
    @frit.compile
    def shifted(x, by):
        return (x + frit.arange(3) + frit.tensor([1.0, 2.0, 3.0])) * by

    x = frit.ones(3)
    assert shifted(x.to(GPU), 2.0).device == GPU
    assert shifted(x.to(GPU), 3.0).tolist() == shifted(x, 3.0).tolist() == [6, 12, 18]
    assert frit.compare(shifted, x.to(GPU), 0.5)
    assert shifted.stats().compiles == 2


def test_past_max_variants_the_body_runs_on_the_gpu():
    @frit.compile(max_variants=1)
    def counted(x):
        return frit.arange(x.shape[0])

    counted(frit.ones(2))
    with pytest.warns(RuntimeWarning, match="max_variants"):
        result = counted(frit.ones(3).to(GPU))
    assert (result.device, result.tolist()) == (GPU, [0, 1, 2])


def test_a_bad_index_is_raised_at_the_next_synchronisation():
    x = frit.tensor([[1, 2], [3, 4]], device=GPU)
    x[[0, 2]]
    with pytest.raises(IndexError, match=r"index.* 2"):
        frit.synchronize(GPU)
    frit.synchronize(GPU)


def test_dlpack_shares_memory_and_names_the_stream():
    x = frit.tensor([1, 2], device=GPU)
    streams = []

    class Producer:
        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __dlpack__(self, stream, max_version):
            streams.append(stream)
            return x.__dlpack__(stream=stream, max_version=max_version)

    shared = frit.as_tensor(Producer())
    shared.copy_(frit.tensor([5, 6]))
    assert (shared.device, x.tolist()) == (GPU, [5, 6])
    assert streams == [1 if GPU.startswith("cuda") else 0]
    assert np.from_dlpack(x, device="cpu").tolist() == [5, 6]
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.skipif(IS_REAL, reason="test_torch.py uses the real thing")
def test_torch_lends_its_stream_and_memory():
    script = Path(__file__).with_name("pretend_cuda.py")
    subprocess.run([sys.executable, script], check=True, timeout=600)


def test_the_cause_of_a_mismatch_is_found(planted_faults):
    def step(x):
        row = x[1]
        row += 1
        return frit.gelu(x.mul_(0.5)) + row

    x = frit.linspace(-6, 6, 8).reshape(2, 4)
    cause = frit.compare(step, x.to(GPU)).cause
    assert (cause.kind, cause.op) == ("op", "gelu")


def test_determinism_is_a_setting_that_calls_follow():
    function = frit.compile(lambda x, index, values: x.index_add(0, index, values))
    # In this order the ones are lost, and in the reverse order they are not.
    values = frit.tensor([2.0**24] + [1.0] * 63)
    arguments = [each.to(GPU) for each in (frit.zeros(1), frit.zeros(64, dtype=frit.int64), values)]
    function(*arguments)
    frit.use_deterministic_algorithms(True)
    try:
        assert frit.are_deterministic_algorithms_enabled()
        assert function(*arguments).tolist() == [2**24]
    finally:
        frit.use_deterministic_algorithms(False)
    function(*arguments)
    assert function.stats().compiles == 2
    assert "use_deterministic_algorithms" in function.stats().recompile_reason
