"""Arithmetic whose steps may leave the range that its result lies in."""

import numpy as np
import pytest

import frit

SIZE_USES = {
    "factor": lambda x, n: x[:1].double() * ((n**3 - n) // 12),
    "remainder": lambda x, n: x[:1] + n**3 % 7,
    "float": lambda x, n: x[:1].double() * (n**3 / n),
    "fill": lambda x, n: frit.full((1,), n * 2**42),
    "minimum": lambda x, n: x[:1] + frit.sym_min(n**3, 5),
    "index": lambda x, n: frit.arange(7)[n**3 % 7] + 1,
    "shift": lambda x, n: frit.arange(7).roll(n**3 % 7),
    "length": lambda x, n: frit.ones(n**3 % 7).sum(),
    "diagonal": lambda x, n: frit.ones(7, 7).tril(n**3 % 7),
}


@pytest.mark.parametrize("use", SIZE_USES.values(), ids=SIZE_USES)
@pytest.mark.parametrize("is_argument", [False, True])
def test_arithmetic_on_sizes_raises_where_it_would_wrap(use, is_argument):
    def function(x, n):
        return use(x, n if is_argument else x.shape[0])

    def arguments(n):
        return frit.ones(1).expand(n), n

    compiled = frit.compile(function, dynamic=True)
    for n in (10, 20, 500_000):
        assert compiled(*arguments(n)).tolist() == function(*arguments(n)).tolist()
    with pytest.raises(frit.Error, match="overflows 64 bits"):
        compiled(*arguments(3_000_000))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_product_overflows_only_where_the_running_one_does(dtype, dynamic):
    prod = frit.compile(lambda x: frit.prod(x), dynamic=dynamic)
    alternating = np.tile(np.array([2.0**100, 2.0**-100], dtype), 50_000)
    for x, wanted in [(alternating, 1), (alternating[:64], 1), (np.arange(1e5, dtype=dtype), 0)]:
        assert prod(x) == frit.prod(x) == wanted
    columns = np.repeat(np.arange(5000, dtype=dtype)[:, None], 100, axis=1)
    assert not frit.compile(lambda x: frit.prod(x, 0), dynamic=dynamic)(columns).any()


@pytest.mark.parametrize("last", [0.0, 2.0**-100])
def test_a_short_product_of_float32_is_taken_in_float64(last):
    x = frit.tensor([2.0**100, 2.0**100, last])
    assert frit.compile(frit.prod)(x).item() == frit.prod(x).item() == 2.0**200 * last


def test_arithmetic_on_a_tensor_of_positions_wraps():
    def function(x):
        scaled = frit.arange(x.shape[0]) * x.shape[0] * 2**23
        return (scaled % 7)[-3:], (scaled < 0)[-3:]

    compiled, x = frit.compile(function, dynamic=True), frit.ones(1).expand(1_200_000)
    assert [each.tolist() for each in compiled(x)] == [each.tolist() for each in function(x)]


def test_a_padding_value_must_fit_even_if_the_result_is_empty():
    def padded(x):
        return frit.pad(x, [3, 3], value=200)

    for function in (padded, frit.compile(padded)):
        with pytest.raises(frit.Error, match="does not fit i8"):
            function(frit.zeros(0, 3, dtype=frit.int8))
