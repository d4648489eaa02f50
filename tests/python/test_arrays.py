"""NumPy arrays and torch tensors on their way in and out."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from missing_op import missing_op

import frit


def twice(x):
    return frit.add(x, x)


def increment(x):
    frit.add_(x, 1)


def both_ways(function):
    return [function, frit.compile(function)]


def matrix():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


def unaligned():
    array = np.ndarray((3, 4), np.float32, bytearray(49), offset=1)
    array[...] = matrix()
    return array


def field_of_a_record():
    records = np.zeros((3, 4), [("tag", "u1"), ("value", "f4")])
    records["value"] = matrix()
    return records["value"]


WRITABLE = [
    lambda: matrix().T,
    lambda: matrix()[:, ::2],
    lambda: matrix()[::-1, ::-1],
    lambda: matrix()[:0],
    lambda: np.array(2, np.longlong),
    unaligned,
]
NOT_WRITABLE = [
    lambda: np.broadcast_to(matrix()[0], (5, 4)),
    lambda: np.frombuffer(matrix().tobytes(), np.float32),
    lambda: matrix().astype(">f4"),
    field_of_a_record,
]


@pytest.mark.parametrize("make", [*WRITABLE, *NOT_WRITABLE])
def test_any_layout_is_read(make):
    for function in both_ways(twice):
        result = function(make())
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, make() * 2)


@pytest.mark.parametrize("make", WRITABLE)
def test_any_layout_is_written(make):
    for function in both_ways(increment):
        array = make()
        function(array)
        np.testing.assert_array_equal(array, make() + 1)


@pytest.mark.parametrize(
    "make", [*NOT_WRITABLE, lambda: torch.ones(2, dtype=torch.complex64).conj().imag]
)
def test_a_write_is_never_lost(make):
    for function in both_ways(increment):
        with pytest.raises(frit.Error, match=r"read-only|share"):
            function(make())


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ml_dtypes.bfloat16]
)
def test_numpy_dtypes(dtype):
    array = matrix().astype(dtype)
    np.testing.assert_array_equal(twice(array), array + array, strict=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones(2, np.longdouble), "float128"),
        (np.array(["a"]), "no dtype"),
        (np.ma.masked_equal([1, 2], 1), "mask"),
        (torch.ones(2, dtype=torch.float8_e5m2), "no dtype"),
        (torch.ones(2, requires_grad=True), 'backend="frit"'),
    ],
)
def test_refused_tensors(given, message):
    for function in both_ways(twice):
        with pytest.raises(frit.Error, match=message):
            function(given)


@pytest.mark.parametrize("given", [torch.ones(2, device="meta"), torch.eye(2).to_sparse()])
def test_tensors_without_strided_cpu_memory_are_refused(given):
    with pytest.raises((RuntimeError, BufferError)):
        frit.compile(twice)(given)


def test_any_dlpack_producer_is_taken():
    class Foreign:
        def __dlpack__(self, **options):
            return matrix().__dlpack__(**options)

    np.testing.assert_array_equal(frit.compile(twice)(Foreign()), matrix() * 2)


def test_no_gradient_is_lost_under_no_grad():
    with torch.no_grad():
        assert frit.compile(twice)(torch.ones(1, requires_grad=True)).tolist() == [2]


def test_lazy_conjugates_and_negations_are_applied():
    conjugate = torch.tensor([1 + 2j]).conj()
    assert twice(conjugate).tolist() == [2 - 4j]
    assert frit.compile(twice)(conjugate.imag).tolist() == [-4]


def test_results_keep_their_library_and_frits_take_that_of_the_arguments():
    array, tensor = matrix()[::-1], torch.ones(4)
    first = frit.compile(lambda x, *others: x)
    assert type(first(array)) is np.ndarray
    assert first(array, tensor).tolist() == array.tolist()
    assert type(first(array, tensor)) is np.ndarray
    assert type(first(tensor, frit.ones(1))) is torch.Tensor
    made = frit.compile(lambda *_: frit.ones(1))
    assert type(made(array)) is np.ndarray
    assert type(made(array, tensor)) is torch.Tensor
    assert type(made(tensor, frit.ones(1))) is frit.Tensor
    assert type(frit.compile(lambda: frit.ones(1))()) is frit.Tensor


def test_a_view_of_an_input_shares_its_memory():
    second_row = frit.compile(lambda x: x[1])
    array = matrix()
    second_row(array)[0] = -1
    assert array[1, 0] == -1
    array.flags.writeable = False
    assert not second_row(array).flags.writeable

    tensor = torch.zeros(4, 4)[1:]
    second_row(tensor).fill_(1)
    assert (tensor[1].tolist(), tensor._version) == ([1] * 4, 1)


def test_views_of_one_result_share_a_storage():
    low, high = frit.compile(lambda x: (x + 1).chunk(2))(torch.zeros(4))
    assert low.untyped_storage().data_ptr() == high.untyped_storage().data_ptr()
    assert high.storage_offset() == 2


def test_complex_and_real_views_share_a_storage():
    def views(x):
        z = x * 1j
        return z.imag, z, z.real

    results = frit.compile(views)(torch.tensor([1.0, 2.0]))
    assert [each.tolist() for each in results] == [[1, 2], [1j, 2j], [0, 0]]
    assert len({each.untyped_storage().data_ptr() for each in results}) == 1


def test_writes_bump_the_version():
    for function in both_ways(increment):
        weight, factor = torch.ones(2, requires_grad=True), torch.ones(2)
        loss = (weight * factor).sum()
        function(factor)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        with torch.inference_mode():
            function(torch.ones(2))


@pytest.mark.parametrize("make", [matrix, lambda: torch.ones(3, 4)])
def test_memory_lives_as_long_as_its_views(make):
    given = make() + 0
    function = frit.compile(lambda x: (x[1], x + 1))
    view, total = function(given)
    expected = given[1].tolist(), (given + 1).tolist()
    watched = weakref.ref(given)
    del given
    function(make() * 5)
    assert (view.tolist(), total.tolist()) == expected
    del view
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.exp(-x) + np.float32(2) * x + (np.ones(4, np.float32) - x),
        lambda x: np.where(np.greater(x, 3), x, 0) @ np.transpose(x),
        lambda x: np.concatenate([np.sum(x, axis=0), np.max(x, 1), np.var(x, axis=0)]),
        lambda x: np.clip(np.reshape(x, np.shape(x)[::-1]), 2, 7),
    ],
)
def test_numpy_functions_dispatch(function):
    np.testing.assert_allclose(frit.compile(function)(matrix()), function(matrix()), rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [np.asarray, np.sort, np.cbrt, np.add.reduce, np.from_dlpack, float, bool, frit.Tensor.tolist],
)
def test_nothing_reads_a_traced_tensor(function):
    with pytest.raises(frit.TraceError):
        frit.compile(function)(frit.ones(1))


def test_other_torch_functions_point_to_the_backend():
    with pytest.raises(frit.UnsupportedError, match="backend"):
        frit.compile(missing_op)(torch.eye(2))


def test_numpy_takes_a_tensor_that_has_values():
    tensor = frit.tensor([2.0, 1.0])
    np.testing.assert_array_equal(np.sort(tensor), [1, 2])
    assert np.shares_memory(np.asarray(tensor), np.from_dlpack(tensor))
