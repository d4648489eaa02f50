"""Operators, methods and indexing, against the same expression on torch tensors."""

import copy
import operator
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_same_outcome

import frit


def arguments():
    x = torch.arange(24.0).view(2, 3, 4) - 7
    return x, torch.tensor([1, 0, -1])


def check(function, compiles=True):
    """`function(x, i)` must do to frit's tensors what it does to PyTorch's."""
    given = arguments()
    expected = function(*given), given
    given = arguments()
    result = function(*map(frit.as_tensor, given))
    assert_same_outcome((result.torch() if result is not None else None, given), expected)
    for dynamic in (False, True) if compiles else ():
        given = arguments()
        assert_same_outcome((frit.compile(function, dynamic=dynamic)(*given), given), expected)


def on_both_sides(names):
    return [getattr(operator, name) for name in names.split()]


@pytest.mark.parametrize("apply", on_both_sides("add sub mul truediv floordiv mod pow lt ge eq ne"))
def test_arithmetic_operators(apply):
    check(lambda x, i: apply(x, 2).float() + apply(1.5, x).float() + apply(x, x.abs() % 2 + 1))


@pytest.mark.parametrize("apply", on_both_sides("and_ or_ xor lshift rshift"))
def test_bitwise_operators(apply):
    check(lambda x, i: apply(~x.int(), 2) + apply(40, i + 1)[:, None])


@pytest.mark.parametrize("apply", on_both_sides("iadd isub imul itruediv ifloordiv imod ipow"))
def test_in_place_operators_write_through_views(apply):
    check(lambda x, i: apply(x[1], 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: abs(-x) @ (+x).mT,
        lambda x, i: x[0].T,
        lambda x, i: (x * 2j).imag + (x + 1j).real,
        lambda x, i: x.view(x.shape[0] * x.size(1), -1),
        lambda x, i: x.permute(2, 0, 1).reshape(x.numel() // 2, 2),
        lambda x, i: x[:1].expand(5, -1, -1).repeat(1, 2, 1),
        lambda x, i: x.sum(axis=1, keepdims=True),
        lambda x, i: x.max(dim=1).values + x.min(1)[1],
        lambda x, i: x.long().double().half().type_as(i).to("cpu", torch.int16).bool(),
        lambda x, i: x.where(x > 0, 0.5),
        lambda x, i: x.new_ones(2, x.stride(0)) + x.new_full((1,), x.dim()),
        lambda x, i: x.flatten().view_as(x).zero_(),
        lambda x, i: sum(row * len(x) for row in x),
        lambda x, i: x * x.shape[-1] ** -0.5 + x.shape[1] ** 2 + -x.shape[2] % 3,
        lambda x, i: x.split(split_size=[1, 3], dim=-1)[1],
        lambda x, i: torch.sin(x) + F.softmax(x, dim=-1) + F.relu(x) + torch.cat([x[1:], x[:1]]),
        lambda x, i: torch.ones(4) * x + torch.ones(4).add(x),
    ],
)
def test_methods(function):
    check(function)


KEYS = [
    lambda i: 1,
    lambda i: (-1, slice(1, None), slice(None, None, 3)),
    lambda i: (..., None, 2),
    lambda i: (None, 0, ..., slice(-9, 9)),
    lambda i: (1, 2, 3),
    lambda i: (),
    lambda i: slice(5, 1),
    lambda i: np.int64(1),
    lambda i: i[:2],
    lambda i: (slice(None), i),
    lambda i: (0, slice(None), i),
    lambda i: (i[:2, None], slice(1, None), i),
    lambda i: (..., i[:, None], i),
    lambda i: (None, [1, 0], ..., [[3], [2]]),
    lambda i: (slice(None), []),
    lambda i: (slice(None), i[0]),
    lambda i: True,
    lambda i: (0, False),
]
MASKS = [
    lambda i: (slice(None), i >= 0),
    lambda i: (0, (i >= 0)[:, None].expand(3, 4)),
    lambda i: [True, False],
]


@pytest.mark.parametrize("key", KEYS)
def test_indexing(key):
    check(lambda x, i: x[key(i)].clone())


@pytest.mark.parametrize("key", KEYS[:8])
def test_basic_indexing_gives_views(key):
    check(lambda x, i: x[key(i)])


@pytest.mark.parametrize("key", [*MASKS, lambda i: (i[:2], i >= 0)])
def test_masks_select_eagerly(key):
    check(lambda x, i: x[key(i)].contiguous(), compiles=False)


@pytest.mark.parametrize("key", [*KEYS, *MASKS])
def test_assignment(key):
    values = arguments()[0][key(arguments()[1])][None] * -2

    def assign(x, i):
        x[key(i)] = 5
        y = x * 1
        x[key(i)] = values
        return y

    check(assign)


def test_assignment_reads_before_it_writes():
    def shift(x, i):
        x[:, 1:] = x[:, :-1].clone()
        x[..., i[:2]] += 1

    check(shift)


@pytest.mark.parametrize(
    "key", [2, (0, 0, 0, 0), 1.5, [2], [True], (0, slice(None), -5), torch.zeros(1)]
)
def test_bad_indices_raise_index_error(key):
    x = arguments()[0]
    for tensor in (x, frit.as_tensor(x)):
        with pytest.raises(IndexError):
            tensor[key]
    with pytest.raises(IndexError):
        frit.compile(lambda x: x[key])(x)


def test_a_negative_step_is_refused():
    with pytest.raises(ValueError, match="step"):
        frit.ones(3)[::-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: frit.sum(x, 0, dim=0), "two values for dim"),
        (lambda x: frit.sum(x, out=x), "no parameter named 'out'"),
        (lambda x: frit.softmax(x), "dim is missing"),
        (lambda x: frit.exp(x, 1), "at most 1 positional"),
        (lambda x: frit.exp([1.0]), "input must be of type Tensor"),
        (lambda x: frit.view(x, (1.5,)), r"size must be of type int\[\], got float"),
        (lambda x: frit.max(x, 0.5), "expected max"),
        (lambda x: frit.add_(1, x), "cannot write to int"),
        (lambda x: x + 2**64, "64 bits"),
        (lambda x: x + "1", "unsupported operand"),
        (lambda x: x.to(np.longdouble), "no dtype"),
        (lambda x: frit.tensor(["a"]), "expected numbers"),
    ],
)
def test_bad_arguments_raise_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call(frit.ones(3))


def test_devices_are_named():
    assert frit.zeros(3, device=torch.device("cpu")).device == "cpu"
    with pytest.raises(ValueError, match="got 'tpu'"):
        frit.zeros(3, device="tpu")
    with pytest.raises(frit.DeviceError, match="cannot use cuda:200"):
        frit.zeros(3).to("cuda:200")


@pytest.mark.parametrize("data", [1.5, [[1, 2]], [True], [1j], [], np.float64(2), np.ones(2)])
def test_tensor_infers_dtypes_as_torch_does(data):
    torch.testing.assert_close(frit.tensor(data).torch(), torch.tensor(data))


def test_dtypes_equal_their_counterparts():
    dtype = frit.ones(1).dtype
    assert dtype == frit.float32 == torch.float32 == dtype == np.float32
    assert dtype != np.dtype("float64")
    assert dtype.itemsize == 4


def test_axes_may_have_names():
    x = frit.ones(2, 3).with_names("N", None)
    assert (x.names, x.size("N"), x.with_names().names) == (("N", None), 2, (None, None))
    for function in (frit.sum, frit.compile(frit.sum)):
        assert function(x, ["N"]).tolist() == function(x, "N").tolist() == [2] * 3


def test_reading_values():
    x = frit.tensor([[1.5, 2]], frit.bfloat16)
    assert x.tolist() == [[1.5, 2]]
    assert (float(x[0, 0]), int(x[0, 1]), bool(x[0, 1]), 2 in x) == (1.5, 2, True, True)
    assert torch.from_dlpack(x).data_ptr() == x.torch().data_ptr()
    for duplicate in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (duplicate.dtype, duplicate.tolist()) == (x.dtype, x.tolist())
    with pytest.raises(ValueError, match="exactly one element"):
        bool(x)


def test_random_numbers_follow_the_seed():
    def draw():
        return frit.rand(4000), frit.randn(4000), frit.randint(2, 5, (4000,))

    frit.manual_seed(3)
    eager = [each.numpy() for each in draw()]
    frit.manual_seed(3)
    for compiled, wanted in zip(frit.compile(draw)(), eager, strict=True):
        np.testing.assert_allclose(compiled.numpy(), wanted, atol=1e-5)
    assert [each.mean() for each in eager] == pytest.approx([0.5, 0, 3], abs=0.06)
    assert eager[1].std() == pytest.approx(1, abs=0.06)


def test_files(tmp_path):
    values = np.arange(6, dtype=np.int16).reshape(2, 3)
    frit.save_npy(tmp_path / "a.npy", values.T)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values.T)
    frit.save_safetensors(tmp_path / "a.safetensors", {"a": frit.load_npy(tmp_path / "a.npy")})
    assert frit.load_safetensors(tmp_path / "a.safetensors")["a"].tolist() == values.T.tolist()
    with pytest.raises(OSError, match="missing"):
        frit.load_npy(tmp_path / "missing.npy")
