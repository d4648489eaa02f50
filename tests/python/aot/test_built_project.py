"""The folder that `frit build` writes, its file of weights, and the C API."""

import ctypes
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from built import BUILD, COMMAND, ROOT, Built, Refusal, execute, on_the_host, save
from c_api import BAD_INPUT, DTYPES, CTensor, Opened, c_tensor, copy_of

import frit

pytestmark = on_the_host


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 300).requires_grad_(False)
    path = tmp_path_factory.mktemp("linear") / "linear.frit"
    frit.export(layer, torch.randn(3, 4), path, dynamic_axes={"input": [0]})
    return layer, Built(path)


def test_a_c_project_links_a_model_from_an_installed_frit(linear, tmp_path):
    layer, built = linear
    execute("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved prefix")
    model, work = tmp_path / "the model", tmp_path / "work"
    execute(prefix / "bin" / "frit", "build", built.path, "-o", model, "--name", "model")
    execute("cmake", "-S", ROOT / "examples" / "built_model", "-B", work, f"-DMODEL={model}")
    execute("cmake", "--build", work)
    assert f"frit_DIR:PATH={prefix}" in (work / "CMakeCache.txt").read_text()
    shutil.rmtree(prefix)

    printed = execute(work / "classify", model / "model.weights").stdout
    expected = layer(torch.arange(1.0, 9).view(2, 4)).flatten()
    torch.testing.assert_close(torch.tensor(list(map(float, printed.split()))), expected)
    assert (work / "classify").stat().st_size < 3e6
    assert b"llvm" not in (work / "classify").read_bytes().lower()


def test_the_runtime_needs_nothing_from_libfrit(linear, tmp_path):
    _, built = linear
    whole = ["-Wl,--whole-archive", BUILD / "libfrit_linalg.a", BUILD / "libfrit_runtime.a"]
    options = ["-shared", "-Wl,--no-undefined", "-o", tmp_path / "whole.so"]
    built.link(*options, *whole, "-Wl,--no-whole-archive")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a file of weights"),
        (lambda data: data[:-100], "incomplete"),
        (lambda data: data + b"\0", "belongs to another build"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "another build than the program"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "checksum is wrong"),
    ],
)
def test_damaged_weights_are_refused(damage, message, linear, tmp_path):
    _, built = linear
    damaged = tmp_path / "damaged.weights"
    damaged.write_bytes(damage(built.weights.read_bytes()))
    with pytest.raises(Refusal, match=f"damaged.weights: .*{message}"):
        built(torch.ones(1, 4), options=["--weights", damaged])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weights", "missing"], "missing: cannot read"),
        (["--threads", "0"], "--threads takes an integer from 1"),
        (["--eager"], "'--eager' is not an option"),
        (["x.npy"], "give inputs with -i"),
        (["-i", "x.npz"], "x.npz: cannot read"),
    ],
)
def test_run_refuses_bad_options(options, message, linear):
    with pytest.raises(Refusal, match=message):
        linear[1](torch.ones(1, 4), options=options)


def test_the_c_api_gives_the_types_of_inputs(linear):
    with Opened(linear[1]) as model:
        found, ask = CTensor(), model.library.frit_input_type
        assert ask(model.model, ctypes.c_size_t(0), ctypes.byref(found)) == 0
        assert (DTYPES[found.dtype], found.sizes[: found.rank]) == (torch.float32, [-1, 4])
        assert ask(model.model, ctypes.c_size_t(1), ctypes.byref(found)) == BAD_INPUT


@pytest.mark.parametrize(
    ("target", "message"),
    [("arm", "no architecture 'arm'"), ("cuda", "only code for a CPU"), ("aarch64,avx2", "x86")],
)
def test_a_bad_target_is_refused(target, message, linear, tmp_path):
    with pytest.raises(Refusal, match=message):
        execute(COMMAND, "build", linear[1].path, "-o", tmp_path / "out", "--target", target)
    assert not (tmp_path / "out").exists()


def test_aarch64_gives_an_object_for_aarch64(linear, tmp_path):
    execute(COMMAND, "build", linear[1].path, "-o", tmp_path, "--target", "aarch64")
    assert "AArch64" in execute("readelf", "--file-header", tmp_path / "linear.o").stdout


@pytest.mark.parametrize("name", ["CMakeLists.txt", "linear.h", "linear.weights"])
def test_only_a_builds_own_files_are_replaced(name, linear, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    build = [COMMAND, "build", linear[1].path, "-o", tmp_path]
    execute(*build)
    first = contents()
    execute(*build)
    assert contents() == first
    (tmp_path / name).write_text("mine")
    with pytest.raises(Refusal, match="frit did not write this file"):
        execute(*build)
    assert contents() == first | {name: b"mine"}


def test_names_stay_text(tmp_path):
    name = '*/ #error "x" \\\n ??/ é'
    path = save(lambda d: {name: d[name] + 1}, [{name: torch.ones(2)}], tmp_path / '9 $a"; b.frit')
    execute(COMMAND, "build", path, "-o", tmp_path / "out")
    header = tmp_path / "out" / "model_9__a___b.h"
    include = f"-I{ROOT / 'runtime' / 'include'}"
    execute("cc", "-fsyntax-only", "-std=c99", "-Wall", "-Wpedantic", "-Werror", include, header)


def test_a_process_with_two_copies_of_the_runtime_can_fork(linear, tmp_path):
    copies = [tmp_path / name for name in ("first.so", "second.so")]
    linear[1].link("-shared", "-Wl,--undefined=frit_open", "-o", copies[0])
    shutil.copy(*copies)
    script = "import ctypes, os, sys; [*map(ctypes.CDLL, sys.argv[1:])]; print(os.fork() and '')"
    assert "0" in execute(sys.executable, "-c", script, *copies, timeout=60).stdout


def test_threads_share_a_model_whose_weights_are_mapped(linear):
    layer, built = linear
    with Opened(built) as model, ThreadPoolExecutor(4) as pool:
        inputs = [torch.randn(4, rows).T for rows in range(1, 200, 3)]
        for x, results in zip(inputs, pool.map(model, inputs), strict=True):
            torch.testing.assert_close(results, [layer(x)])
        maps = Path("/proc/self/maps").read_text().splitlines()
        assert [line.split()[1] for line in maps if str(built.weights) in line] == ["r--s"]
    assert str(built.weights) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dtype": 99}, "no valid dtype"),
        ({"rank": -1}, "no valid rank"),
        ({"sizes": None}, "null sizes"),
        ({"sizes": (ctypes.c_int64 * 2)(-1, 4)}, "a negative size"),
        ({"sizes": (ctypes.c_int64 * 2)(2**62, 4)}, "too many elements"),
        ({"data": None}, "null data"),
    ],
)
def test_the_c_api_refuses_a_bad_tensor(changes, message, linear):
    x = torch.ones(2, 4)
    with Opened(linear[1]) as model, pytest.raises(Refusal, match=message):
        model(c_tensor(x, **changes))


def test_the_null_model_of_a_failed_open_has_no_names(linear):
    with Opened(linear[1]) as model:
        model.library.frit_seed(None, ctypes.c_uint64(1))
        for name_at in (model.library.frit_input_name, model.library.frit_output_name):
            name_at.restype = ctypes.c_char_p
            assert name_at(model.model, ctypes.c_size_t(0))
            assert name_at(None, ctypes.c_size_t(0)) is None


def test_inputs_and_weights_are_written(tmp_path):
    total, count = frit.ones(3, 2), frit.zeros(1)

    def step(x, y):
        x.mul_(2)
        return total.add_(x + y) * count.add_(1)

    built = Built(save(step, [frit.ones(3, 2), frit.ones(3, 2)], tmp_path / "step.frit"))
    x, y = torch.ones(2, 3).T, torch.ones(3, 2)
    with Opened(built) as model, Opened(built) as other:
        assert (model(x, y)[0] == 4).all() and (x == 2).all()
        assert (model(x, y)[0] == 18).all() and (x == 4).all()
        assert (other(y.clone(), y)[0] == 4).all()
        with pytest.raises(Refusal, match="writes 'x', and needs it to be apart from 'y'"):
            model(y, y)
        with pytest.raises(Refusal, match="has 2 inputs"):
            model(y)


def test_a_view_of_a_written_weight_is_refused_as_an_input(tmp_path):
    state = frit.zeros(64)

    def step(x):
        return state.copy_(x.flip(0) + 1)

    built = Built(save(step, [frit.ones(64)], tmp_path / "step.frit"))
    x, output, one = torch.arange(64.0), CTensor(), ctypes.c_size_t(1)
    with Opened(built) as model:
        given, taken = ctypes.byref(c_tensor(x)), ctypes.byref(output)
        assert model.library.frit_call(model.model, given, one, taken, one) == 0
        last_repeated = c_tensor(torch.zeros(1).expand(64), data=output.data + 63 * 4)
        for view in (output, last_repeated):
            with pytest.raises(Refusal, match="'x' is a view of a weight that the model writes"):
                model(view)
        assert torch.equal(model(copy_of(output))[0], x + 2)
        model.library.frit_release(taken, one)
