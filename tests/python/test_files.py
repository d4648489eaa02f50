"""What frit's readers and writers do with the files that are already there."""

import gzip
import os
import pickle
import stat
import zipfile

import numpy as np
import pytest

import frit

ONES = np.ones(2, "f4")
NOBODY = 65534


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o777)


@pytest.fixture
def unprivileged():
    user = os.geteuid()
    if user == 0:
        os.seteuid(NOBODY)
    yield
    os.seteuid(user)


def save_model(path):
    function = frit.compile(lambda x: x + 1)
    function(ONES)
    function.save(path)


def test_links_survive():
    os.mkdir("versions")
    os.symlink("v2.npy", "versions/next.npy")
    os.symlink("versions/next.npy", "latest.npy")
    frit.save_npy("latest.npy", np.zeros(1000))
    os.link("versions/v2.npy", "twin.npy")
    frit.save_npy("latest.npy", ONES)
    assert os.path.islink("latest.npy")
    assert os.path.islink("versions/next.npy")
    assert frit.load_npy("twin.npy").tolist() == [1, 1]
    assert sorted(os.listdir("versions")) == ["next.npy", "v2.npy"]

    os.symlink("loop.npy", "loop.npy")
    with pytest.raises(frit.Error, match="symbolic links"):
        frit.save_npy("loop.npy", ONES)


def test_owner_and_mode_survive_and_a_reader_keeps_the_old_file():
    np.save("a.npy", ONES * 5)
    if os.geteuid() == 0:
        os.chown("a.npy", NOBODY, NOBODY - 1)
    os.chmod("a.npy", 0o640)
    before = os.stat("a.npy")
    with open("a.npy", "rb") as reader:
        frit.save_npy("a.npy", ONES)
        assert np.load(reader)[0] == 5
    after = os.stat("a.npy")
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert stat.S_IMODE(after.st_mode) == 0o640


@pytest.fixture
def shared_file():
    np.save("shared.npy", ONES * 5)
    os.chmod("shared.npy", 0o666)
    return os.stat("shared.npy")


@pytest.mark.usefixtures("shared_file", "unprivileged")
def test_another_users_file_stays_theirs(shared_file):
    frit.save_npy("shared.npy", ONES)
    assert os.stat("shared.npy").st_uid == shared_file.st_uid
    assert np.load("shared.npy")[0] == 1
    assert os.listdir() == ["shared.npy"]


@pytest.mark.usefixtures("unprivileged")
def test_the_files_permissions_decide_and_not_the_folders():
    os.mkdir("folder")
    for name in ("folder/open.npy", "folder/gold.npy"):
        np.save(name, ONES)
    os.chmod("folder/gold.npy", 0o444)
    with pytest.raises(frit.Error, match=r"gold\.npy: cannot write: Permission denied"):
        frit.save_npy("folder/gold.npy", ONES * 2)
    os.chmod("folder", 0o555)
    frit.save_npy("folder/open.npy", ONES * 2)
    assert (np.load("folder/gold.npy")[0], np.load("folder/open.npy")[0]) == (1, 2)


def test_an_open_file_is_written_and_not_replaced():
    with open("out", "w+b") as file:
        frit.save_npy(f"/dev/fd/{file.fileno()}", ONES)
        assert np.load(file)[0] == 1


def test_a_path_does_not_end_at_a_zero_byte():
    with pytest.raises(frit.ArgumentError, match="zero byte"):
        frit.save_npy("a\0b", ONES)
    assert not os.listdir()


def write_zip(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("data.pkl", "")


FOREIGN = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "ONNX": b"\x08\x0a\x12\x07pytorch\x1a\x052.1.0:\xff\x01",
    "zip archive": None,
    "pickle": pickle.dumps([1, 2, 3]),
    "gzip": gzip.compress(b"{}"),
}


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize("read", [frit.load, frit.load_npy, frit.load_safetensors])
def test_a_wrong_kind_of_file_is_named(tmp_path, read, kind):
    if FOREIGN[kind] is None:
        write_zip("file")
    else:
        (tmp_path / "file").write_bytes(FOREIGN[kind])
    with pytest.raises(frit.FormatError, match=f"^file: this is an? [^,]*{kind}"):
        read("file")


def test_our_own_kinds_are_told_apart():
    frit.save_npy("array", ONES)
    save_model("model")
    with pytest.raises(frit.FormatError, match=r"is a \.npy file, not a model"):
        frit.load("array")
    with pytest.raises(frit.FormatError, match=r"is a safetensors file, not a \.npy file"):
        frit.load_npy("model")


@pytest.mark.parametrize(
    ("save", "wrong", "right"),
    [
        (lambda path: frit.save_npy(path, ONES), ["a.npz", "a.CSV", "a.safetensors"], "a.npy.tmp"),
        (lambda path: frit.save_safetensors(path, {"a": ONES}), ["a.pt", "a.npy"], "a.bin"),
        (save_model, ["a.onnx", "a.pt2", "a.json"], "a.safetensors"),
    ],
)
def test_the_suffix_of_another_format_is_refused(save, wrong, right):
    for name in wrong:
        with pytest.raises(frit.ArgumentError, match="use the suffix"):
            save(name)
    save(right)
    assert os.listdir() == [right]
