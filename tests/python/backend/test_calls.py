"""A region's warm calls, which borrow their arguments where they can."""

import concurrent.futures
import weakref

import pytest
import torch
from torch import randn
from torch.testing import assert_close

import frit
from frit import _core


def affine(x, y, factor):
    return (x * factor + y,)


def test_each_call_reads_its_own_arguments():
    call = _core.Function(affine).call_flat
    x, y = randn(3, 4), randn(4)
    complex_x = randn(3, 4, dtype=torch.complex64)
    changes = [
        (randn(3, 4), randn(4), 2),
        (x, y, 3),
        (x, y, 0.5),
        (randn(5, 4), y, 2),
        (randn(4, 3).T, y, 2),
        (x.double(), y.double(), 2),
        (x._neg_view(), y, 2),
        (complex_x, y, 2),
        (complex_x.conj(), y, 2),
    ]
    for arguments in changes:
        for _ in range(3):
            assert_close(call(arguments, 1), affine(*arguments))


def test_a_tensor_and_a_number_may_change_places():
    call = _core.Function(affine).call_flat
    x, y = randn(4), randn(4)
    for arguments in [(x, y, 2), (x, y, 2), (x, 2, y), (x, 2, y), (x, y, y), (x, y, 2)]:
        assert_close(call(arguments, 1), affine(*arguments))
    with pytest.raises(TypeError):
        call((x, y), 1)


def test_a_call_keeps_no_argument():
    call = _core.Function(affine).call_flat
    for _ in range(3):
        x = randn(4)
        call((x, x, 2), 1)
        reference = weakref.ref(x)
        del x
        assert reference() is None


def test_a_view_of_an_argument_shares_its_storage():
    call = _core.Function(lambda x: (x[1:],)).call_flat
    for _ in range(3):
        x = randn(4)
        assert call((x,), 1)[0]._base is x


def test_overlapping_writes_are_seen_in_a_warm_call():
    def shift(target, source):
        frit.copy_(target, source + 1)
        return (source * 1,)

    call = _core.Function(shift).call_flat
    for _ in range(2):
        call((randn(3), randn(3)), 1)
    x = torch.arange(4.0)
    assert call((x[1:], x[:-1]), 1)[0].tolist() == [0, 1, 2]
    assert x.tolist() == [0, 1, 2, 3]


def test_threads_do_not_see_each_others_arguments():
    call = _core.Function(affine).call_flat

    def is_right(value):
        x = torch.full((20_000,), float(value))
        return all(call((x, x, 2), 1)[0].equal(x * 3) for _ in range(50))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))
