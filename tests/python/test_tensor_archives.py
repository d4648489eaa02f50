"""Files of several tensors: .npz, and safetensors in shards or with dtypes that frit lacks."""

import json
import os
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import frit

FIXTURES = Path(__file__).parent.parent / "fixtures" / "tensors"
COUNTING = [[0, 1, 2], [3, 4, 5]]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["stored.npz", "deflated.npz"])
def test_npz(name):
    tensors = frit.load_npz(FIXTURES / name)
    assert list(tensors) == ["a", "b", "text"]
    assert tensors["a"].tolist() == tensors["b"].T.tolist() == COUNTING
    with pytest.raises(frit.UnsupportedError, match=r'npz: "text": frit has no dtype for .*U3'):
        tensors["text"]
    assert list(frit.load_npz(FIXTURES / name, ["b"])) == ["b"]
    with pytest.raises(frit.ArgumentError, match='no tensor is named "c"'):
        frit.load_npz(FIXTURES / name, ["a", "c"])


def test_npz_of_any_size_and_no_pickle():
    large = np.random.default_rng(0).standard_normal(100_000)
    np.savez_compressed("a.npz", large, np.zeros((0, 2)), größe=np.float16(2), zeros=0 * large)
    tensors = frit.load_npz("a.npz")
    assert type(tensors) is dict
    for name, expected in np.load("a.npz").items():
        np.testing.assert_array_equal(tensors[name].numpy(), expected, strict=True)
    np.savez("none.npz")
    assert frit.load_npz("none.npz") == {}
    np.savez("objects.npz", np.array([print], object))
    with pytest.raises(frit.UnsupportedError, match="no dtype"):
        frit.load_npz("objects.npz")


@pytest.mark.parametrize("name", ["stored.npz", "deflated.npz"])
def test_a_damaged_npz_is_refused_or_read_right(name):
    whole = (FIXTURES / name).read_bytes()
    for position in range(len(whole) - 4):  # The last four are zeros, which minizip can do without.
        Path("cut.npz").write_bytes(whole[:position])
        with pytest.raises(frit.FormatError, match=r"^cut\.npz: "):
            frit.load_npz("cut.npz")
        Path("a.npz").write_bytes(
            whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :]
        )
        try:
            tensors = frit.load_npz("a.npz", ["a", "b"])
        except frit.Error as error:
            assert not isinstance(error, frit.InternalError)
        else:
            assert tensors["a"].tolist() == tensors["b"].T.tolist() == COUNTING


def test_an_npz_cannot_claim_more_than_it_could_hold():
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("a.npy", "w") as member:
            header = {"descr": "|u1", "fortran_order": False, "shape": (2**31,)}
            np.lib.format.write_array_header_1_0(member, header)
        archive.filelist[0].file_size += 2**31
    with pytest.raises(frit.FormatError, match="damaged"):
        frit.load_npz("a.npz")


def test_other_files_are_not_taken_for_npz():
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    with pytest.raises(frit.FormatError, match=r"holds no \.npy files"):
        frit.load_npz("model.pt")
    with pytest.raises(frit.FormatError, match=r"is a \.npy file, not a \.npz file"):
        frit.load_npz(FIXTURES / "f32.npy")
    with pytest.raises(frit.FileError, match="No such file"):
        frit.load_npz("missing.npz")


@pytest.fixture
def index():
    shutil.copytree(FIXTURES / "sharded", "sharded")
    return Path("sharded/model.safetensors.index.json")


def test_shards(index):
    for path in (index, index.parent):
        tensors = frit.load_safetensors(path)
        assert [tensors[name].tolist() for name in "abc"] == [COUNTING] * 3
        assert "f8" in tensors
        with pytest.raises(frit.UnsupportedError, match='no dtype for "F8_E5M2"'):
            dict(tensors)
    with pytest.raises(frit.UnsupportedError, match="F8_E5M2"):
        frit.load_safetensors(index, ["a", "f8"])
    os.remove("sharded/model-2.safetensors")
    assert list(frit.load_safetensors(index, ["b"])) == ["b"]
    with pytest.raises(frit.FileError, match=r"model-2\.safetensors: cannot read"):
        frit.load_safetensors(index)
    index.unlink()
    assert list(frit.load_safetensors("sharded")) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"weight_map": {"c": "model-1.safetensors"}}, 'puts "c" here, but this shard lacks it'),
        ({"weight_map": {"a": "../model-1.safetensors"}}, "outside the index's folder"),
        ({"weight_map": {"a": 1}}, r"weight_map\.a"),
        ({"architectures": []}, "weight_map"),
    ],
)
def test_a_bad_index(index, content, message):
    index.write_text(json.dumps(content))
    with pytest.raises(frit.FormatError, match=message):
        frit.load_safetensors(index)


def test_a_shard_that_is_cut_short(index):
    shard = index.with_name("model-2.safetensors")
    (length,) = struct.unpack("<Q", shard.read_bytes()[:8])
    os.truncate(shard, 8 + length + 10)
    with pytest.raises(frit.FormatError, match=r"model-2\.safetensors: the tensors take 54 bytes"):
        frit.load_safetensors(index)
