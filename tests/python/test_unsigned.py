"""The unsigned dtypes against NumPy, since PyTorch has few kernels for those wider than a byte."""

import numpy as np
import pytest
import torch

import frit

UNSIGNED = [np.uint16, np.uint32, np.uint64]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
each_unsigned = pytest.mark.parametrize("dtype", UNSIGNED)


def edges(dtype):
    top = int(np.iinfo(dtype).max)
    half = top // 2
    return np.array([0, 1, 2, 7, 15, 16, 32, 63, 64, half, half + 1, half + 2, top - 1, top], dtype)


def noise(dtype, *shape):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def pairs(dtype):
    values = np.concatenate([edges(dtype), noise(dtype, 5)])
    return np.repeat(values, len(values)), np.tile(values, len(values))


def check(function, wanted, *arrays):
    """The function gives a dict, so that one compile serves many ops."""
    tensors = [frit.as_tensor(each) for each in arrays]
    for results in (function(*tensors), frit.compile(function)(*tensors)):
        assert results.keys() == wanted.keys()
        for name, result in results.items():
            np.testing.assert_array_equal(result.numpy(), wanted[name], name, strict=True)


def arithmetic(library, x, y):
    divisor = y + (y == 0)
    return {
        "add": x + y,
        "sub": x - y,
        "mul": x * y,
        "neg": -x,
        "abs": abs(x),
        "sign": library.sign(x),
        "quotient": x // divisor,
        "remainder": x % divisor,
        "fmod": library.fmod(x, divisor),
        "by a constant": x // 7 + x % 1000,
        "power": x**y,
        "cube": x**3,
        "minimum": library.minimum(x, y),
        "maximum": library.maximum(x, y),
        "bits": (x & y) ^ (~x | y),
        "left": x << y,
        "right": x >> y,
        "right by a constant": x >> 9,
        "less": x < y,
        "at least": x >= y,
        "equal": x == y,
        "positive": x > 0,
        "where": library.where(x > y, x, y),
    }


@each_unsigned
def test_arithmetic_wraps_and_has_no_sign(dtype):
    x, y = pairs(dtype)
    # Once beside other dtypes and once alone, which gives other vectors.
    check(lambda x, y: arithmetic(frit, x, y), arithmetic(np, x, y), x, y)
    check(lambda x, y: {"quotient": x // y}, {"quotient": x // (y | 1)}, x, y | 1)


@each_unsigned
def test_constants_fold_without_a_sign(dtype):
    top = int(np.iinfo(dtype).max)

    def folded(library, to):
        x, y = library.full((3,), top - 1, dtype=dtype), library.full((3,), 5, dtype=dtype)
        floats = {each.__name__: to(x, each) for each in (np.float32, np.float64, np.complex128)}
        from_float = to(library.full((3,), top * 0.75, dtype=np.float64), dtype)
        return arithmetic(library, x, y) | floats | {"from float": from_float}

    check(lambda: folded(frit, frit.Tensor.to), folded(np, np.astype))


@each_unsigned
def test_conversions(dtype):
    x = np.concatenate([edges(dtype), noise(dtype, 50)])
    targets = [bool, np.uint8, *UNSIGNED, *SIGNED, np.float32, np.float64, np.complex64]
    check(
        lambda x: {str(each): x.to(each) for each in targets},
        {str(each): x.astype(each) for each in targets},
        x,
    )
    for real in (np.float32, np.float64):
        given = np.append(x.astype(real) * real(0.999), real(2 ** (8 * x.itemsize - 1)))
        check(lambda x: {"to": x.to(dtype)}, {"to": given.astype(dtype)}, given)
    negative = np.array([-1.5, -300.0, -0.5] * 9)
    wrapped = negative.astype(np.int64).astype(dtype)
    check(lambda x: {"to": x.to(dtype)}, {"to": wrapped}, negative)


@each_unsigned
def test_floats_that_do_not_fit_convert_alike_when_compiled(dtype):
    values = [np.nan, np.inf, -np.inf, 2.0**31, 2.0**32, 2.0**64, 1.25 * 2**64, 1e30, -1e30] * 4
    for real in (frit.float32, frit.float64):
        assert frit.compare(frit.compile(lambda x: x.to(dtype)), frit.tensor(values, real)).ok


@each_unsigned
def test_reductions_scans_and_sorts(dtype):
    x = np.concatenate([np.tile(edges(dtype), (3, 1)), noise(dtype, 3, 70)], axis=1)
    order = np.argsort(x, axis=1, kind="stable")

    def reduced(x):
        return {
            "sum": x.sum(1, dtype=dtype),
            "wide sum": x.sum(0, dtype=frit.uint64),
            "prod": (x | 1).prod(1, dtype=dtype),
            "cumsum": x.cumsum(1, dtype=dtype),
            "amax": x.amax(1),
            "amin": x[:, 9:].amin(0),
            "argmax": x.argmax(1),
            "argmin": x[:, 9:].argmin(1),
            "cummax": x.cummax(1).values,
            "sort": x.sort(1).values,
            "argsort": x.argsort(1),
            "topk": x.topk(5).values,
            "matmul": x @ x.T,
            "pool": frit.max_pool1d(x, 2),
        }

    wanted = {
        "sum": x.sum(1, dtype=dtype),
        "wide sum": x.sum(0),
        "prod": (x | 1).prod(1, dtype=dtype),
        "cumsum": x.cumsum(1, dtype=dtype),
        "amax": x.max(1),
        "amin": x[:, 9:].min(0),
        "argmax": x.argmax(1),
        "argmin": x[:, 9:].argmin(1),
        "cummax": np.maximum.accumulate(x, 1),
        "sort": np.sort(x),
        "argsort": order,
        "topk": np.sort(x)[:, :-6:-1],
        "matmul": x @ x.T,
        "pool": x.reshape(3, -1, 2).max(2),
    }
    check(reduced, wanted, x)


@each_unsigned
def test_scatters(dtype):
    base, values = noise(dtype, 4), edges(dtype)
    index = np.arange(len(values)) % 3
    wanted = {}
    ufuncs = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
    for name, ufunc in ufuncs.items():
        wanted[name] = base.copy()
        ufunc.at(wanted[name], index, values)
    wanted["mean"] = wanted["sum"] // (np.bincount(index, minlength=4) + 1).astype(dtype)

    def scattered(base, index, values):
        return {name: base.scatter_reduce(0, index, values, name) for name in wanted}

    check(scattered, wanted, base, index, values)


@each_unsigned
def test_promotion_gives_the_smallest_dtype_that_holds_both(dtype):
    x = frit.ones(1, dtype=dtype)
    for other in [bool, np.uint8, *UNSIGNED, *SIGNED]:
        y = frit.ones(1, dtype=other)
        if np.promote_types(dtype, other).kind == "f":
            with pytest.raises(frit.DTypeError, match="no integer dtype holds both"):
                x + y
        else:
            assert (x + y).dtype == (y + x).dtype == np.promote_types(dtype, other)
    assert (x + frit.ones(1).half()).dtype == frit.float16
    assert [each.dtype for each in (x * 2, x * frit.tensor(2))] == [dtype, dtype]
    assert [each.dtype for each in (x / 2, x.sum())] == [frit.float32, frit.int64]


def test_integers_past_the_largest_int64_go_with_uint64():
    large, x = 0x9E3779B97F4A7C15, noise(np.uint64, 20)

    def mixed(library, x):
        return {
            "full": library.full((2,), large, dtype=np.uint64),
            "from a float": library.full((2,), 1e19, dtype=np.uint64),
            "mul": x * large,
            "reflected": large - x,
            "scalar": x ^ np.uint64(2**63),
            "less": x < large,
            "clip": library.minimum(x, large),
        }

    check(lambda x: mixed(frit, x), mixed(np, x), x)
    assert frit.tensor(large).item() == large
    assert frit.tensor([[1, large]], frit.uint64).tolist() == [[1, large]]
    assert frit.tensor([1, large]).tolist() == [1, large]
    assert str(large) in repr(frit.tensor(large))


@pytest.mark.parametrize(
    "call",
    [
        lambda: frit.ones(1, dtype=frit.int64).clamp(max=2**63),
        lambda: frit.full((1,), 2**63),
        lambda: frit.full((1,), 2**64, dtype=frit.uint64),
        lambda: frit.full((1,), 2.0**64, dtype=frit.uint64),
        lambda: frit.full((1,), 2**32, dtype=frit.uint32),
        lambda: frit.tensor([2**63], frit.int64),
        lambda: frit.tensor([2**63, -1]),
        lambda: frit.randint(0, 2**16 + 1, (1,), dtype=frit.uint16),
    ],
)
def test_numbers_that_do_not_fit_are_refused(call):
    for function in (call, frit.compile(call)):
        with pytest.raises(frit.Error, match=r"fit|hold"):
            function()


@each_unsigned
def test_bounds_past_the_ends_limit_nothing(dtype):
    x = edges(dtype)
    wanted = {"low": x, "both": np.clip(x, 3, min(2**40, np.iinfo(dtype).max)).astype(dtype)}
    check(lambda x: {"low": x.clamp(min=-5), "both": x.clamp(3, 2**40)}, wanted, x)


@each_unsigned
def test_other_libraries_and_files(dtype, tmp_path):
    x = edges(dtype)
    ours = frit.as_tensor(x)
    assert ours.dtype == dtype
    doubled = frit.compile(lambda x: frit.add(x, x))
    theirs = doubled(torch.from_numpy(x))
    assert (theirs.dtype, theirs.tolist()) == (ours.torch().dtype, (x + x).tolist())

    frit.save_npy(tmp_path / "ours.npy", ours)
    np.save(tmp_path / "theirs.npy", x)
    frit.save_safetensors(tmp_path / "x.safetensors", {"x": ours})
    assert f'"U{8 * x.itemsize}"'.encode() in (tmp_path / "x.safetensors").read_bytes()
    for copy in (
        np.load(tmp_path / "ours.npy"),
        frit.load_npy(tmp_path / "theirs.npy").numpy(),
        frit.load_safetensors(tmp_path / "x.safetensors")["x"].numpy(),
        np.from_dlpack(ours),
    ):
        np.testing.assert_array_equal(copy, x, strict=True)


@each_unsigned
def test_a_saved_model_keeps_unsigned_weights_and_constants(dtype, tmp_path):
    weights, top = frit.tensor(edges(dtype)), int(np.iinfo(dtype).max)
    function = frit.compile(lambda x: (x * weights) ^ (top - 1))
    x = frit.tensor(noise(dtype, len(weights)))
    wanted = function(x).tolist()
    function.save(tmp_path / "hash.frit")
    assert frit.load(tmp_path / "hash.frit")(x).tolist() == wanted


def test_both_of_numpys_64_bit_types_are_taken():
    assert frit.as_tensor(np.ones(1, np.ulonglong)).dtype == frit.uint64
