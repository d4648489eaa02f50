"""Named axes and complex numbers, as Python spells them."""

import pytest
import torch

import frit


def test_names_are_a_tuple_with_none_for_an_unnamed_axis():
    x = frit.ones(2, 3).with_names("N", None)
    assert x.names == ("N", None)
    assert x.with_names().names == (None, None)
    with pytest.raises(frit.ShapeError, match="1 names for 2 axes"):
        x.with_names("N")


@pytest.mark.parametrize("dynamic", [False, True])
def test_pooling_names_both_values_and_indices(dynamic):
    def pool(x):
        return frit.max_pool3d(x, 2, return_indices=True)

    x = frit.randn(1, 2, 4, 4, 4).with_names("N", "C", "D", "H", "W")
    compiled = frit.compile(pool, dynamic=dynamic)
    for result in (*pool(x), *compiled(x)):
        assert result.names == x.names
    assert frit.compare(compiled, x).ok


def test_axes_are_given_by_name_and_guarded():
    total = frit.compile(lambda x: x.permute("C", "N")[:, 1:].sum("C"))
    x = frit.arange(4).view(2, 2)
    by_row, by_column = total(x.with_names("N", "C")), total(x.with_names("C", "N"))
    assert (by_row.names, by_row.tolist(), by_column.tolist()) == (("N",), [5], [4])
    with pytest.raises(frit.ShapeError, match="clash"):
        x.with_names("N", "C") + x.with_names("C", "N")


def test_a_complex_chain_is_one_kernel():
    def chain(a, b):
        return (a * b.conj() + a * 2j).abs()

    a, b = torch.randn(2, 1000, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    compiled = frit.compile(chain)
    torch.testing.assert_close(compiled(a, b.conj()), chain(a, b.conj()))
    assert compiled.stats().kernels == 1
