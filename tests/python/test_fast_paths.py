"""The fast paths that keep ordinary programs from being slower than eager give eager's results."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import frit

both_sizes = pytest.mark.parametrize("dynamic", [False, True])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_bits(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit() & ~actual.isnan(), expected.signbit() & ~expected.isnan())


def loops_of(function, *arguments):
    compiled = frit.compile(function)
    compiled(*arguments)
    return compiled.dump("loops")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_remainders_are_exact(dtype):
    tiny, huge = torch.finfo(dtype).tiny, torch.finfo(dtype).max
    special = torch.tensor([0, tiny / 8, tiny, 0.1, 1, 3, huge, math.inf, math.nan], dtype=dtype)
    special = torch.cat([special, -special])
    divisors = torch.randn(20_000, dtype=dtype)
    # Quotients of every size, which lie at whole numbers or just beside them.
    multiples = (2 ** (torch.rand(20_000, dtype=dtype) * 70)).sort().values.floor() * divisors
    x = [special.repeat_interleave(18), multiples, multiples.nextafter(torch.zeros(1, dtype=dtype))]
    x, y = torch.cat(x), torch.cat([special.repeat(18), divisors, divisors])
    for op in (frit.fmod, frit.remainder, frit.floor_divide):
        assert_same_bits(frit.compile(op)(x, y), op(x, y))


@pytest.mark.parametrize("length", [1, 2, 3, 5, 7, 9, 12, 16])
def test_a_network_sorts_every_row_of_zeros_and_ones(length):
    rows = (torch.arange(1 << length) >> torch.arange(length)[:, None]) % 2
    assert_close(frit.compile(lambda x: x.argsort(0))(rows.int()), rows.argsort(dim=0, stable=True))


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(6, torch.float32), (25, torch.float32), (5, torch.float64), (4, torch.bfloat16)],
)
def test_short_sorts_are_stable_and_fused(length, dtype):
    choices = torch.tensor([0.0, -0.0, 1, -1, 2, math.inf, -math.inf, math.nan], dtype=dtype)
    x = choices[torch.randint(8, (length, 100))]

    def function(x):
        return x.sort(dim=0, descending=True, stable=True), x.nanmedian(0).values

    (ours, middle), (theirs, expected) = frit.compile(function)(x), function(x)
    assert_same_bits(ours.values, theirs.values)
    assert_close((ours.indices, middle), (theirs.indices, expected), equal_nan=True)
    assert "sort" not in loops_of(function, x)


def test_sorts_of_sorts_compile():
    def function(x):
        for step in range(12):
            x = (x * (step - 5.5)).sort(step % 2).values.sin()
        return x

    x = torch.arange(9.0).view(3, 3)
    assert frit.compare(frit.compile(function), x, atol=1e-2).ok


@pytest.mark.parametrize("count", [1, 5, 16, 17, 3000])
def test_long_rows_of_wide_keys_are_sorted(count):
    # The keys tie in their leading bytes, in runs both short and long.
    leading = torch.randint(3000, (3, 3000)) // torch.tensor([[1], [40], [1000]])
    x = (leading << 50) + (torch.randint(50, (3, 3000)) << 30) + torch.randint(3, (3, 3000))
    positions = frit.compile(lambda x: x.topk(count, largest=False).indices)(x)
    assert_close(positions, x.argsort(stable=True)[:, :count])


@both_sizes
@pytest.mark.parametrize("shape", [(100_001,), (2, 70_001), (70_001, 3), (3000, 100)])
def test_an_arg_reduction_in_parts_finds_the_first_winner(shape, dynamic):
    dim = shape.index(max(shape))
    compiled = frit.compile(lambda x: (x.argmax(dim), x.argmin(dim)), dynamic=dynamic)
    x = torch.randint(20_000, shape).float()
    for given in (x, x.masked_fill(x == 7, math.nan), torch.full(shape, -math.inf)):
        assert_close(compiled(given), (given.argmax(dim), given.argmin(dim)))


@both_sizes
def test_a_search_of_a_transposed_matrix_finds_the_first_winner(dynamic):
    compiled = frit.compile(lambda x: (x.T.argmax(), x.T.argmin()), dynamic=dynamic)
    x = torch.randint(300, (70, 51)).float()
    for given in (x, x.masked_fill(x == 7, math.nan), torch.full(x.shape, -math.inf)):
        assert_close(compiled(given), (given.T.argmax(), given.T.argmin()))


@both_sizes
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("width", [1, 70])
def test_bags_of_every_length(mode, width, dynamic):
    table, indices = torch.randn(5000, width), torch.randint(5000, (1000,))
    offsets = torch.tensor([0, 0, 1, 18, 18, 700, 990, 1000])

    def pool(indices, table, offsets):
        return F.embedding_bag(indices, table, offsets, mode=mode).tanh()

    def ours(indices, table, offsets):
        return frit.embedding_bag(indices, table, offsets, mode=mode).tanh()

    compiled = frit.compile(ours, dynamic=dynamic)
    assert_close(
        compiled(indices, table, offsets), pool(indices, table, offsets), atol=1e-4, rtol=0
    )
    for bad in (1 << 40, -(1 << 40)):
        with pytest.raises(frit.Error, match="embedding_bag"):
            compiled(indices, table, offsets.index_fill(0, torch.tensor(3), bad))


def test_segments_of_a_repeated_value_still_read_their_offsets():
    def function(x, lengths):
        return frit.segment_reduce(x.expand(9), "sum", offsets=lengths.cumsum(0))

    result = frit.compile(function)(torch.tensor(2.0), torch.tensor([1, 3, 0, 5]))
    assert result.tolist() == [6, 0, 10]


@both_sizes
@pytest.mark.parametrize("how", ["sum", "prod", "mean", "amax", "amin"])
def test_an_expanded_index_is_checked_and_counted_by_rows(how, dynamic):
    def function(base, index, rows):
        expanded = index[:, None].expand(-1, rows.shape[1])
        return base.scatter_reduce(0, expanded, rows, how, include_self=False)

    compiled = frit.compile(function, dynamic=dynamic)
    given = torch.randn(5000, 70), torch.randint(5000, (3000,)), torch.randn(3000, 70)
    assert_close(compiled(*given), function(*given))
    bad = torch.full((3000,), 1 << 40)
    with pytest.raises(IndexError, match="scatter_reduce"):
        compiled(given[0], bad, given[2])
    assert compiled(given[0][:, :0], bad, given[2][:, :0]).shape == (5000, 0)


def test_indices_that_are_always_in_range_are_not_checked():
    def overlap_add(frames):
        places = frit.arange(6)[:, None] * 8 + frit.arange(40)
        return frit.pad(frit.index_put(frit.zeros(80), [places], frames, True), [3, 3])

    def padded_gather(x):
        return frit.pad(x[frit.arange(4) * 2], [2, 2])

    frames = frit.randn(6, 40)
    assert "check" not in loops_of(overlap_add, frames)
    assert frit.compare(frit.compile(overlap_add), frames, atol=0, rtol=0).ok
    assert frit.compile(padded_gather)(frit.arange(7)).tolist() == [0, 0, 0, 2, 4, 6, 0, 0]
    with pytest.raises(IndexError):
        frit.compile(padded_gather)(frit.arange(6))


def test_a_position_that_shares_a_word_with_its_key_is_masked_before_it_is_an_address():
    x = frit.tensor([[1.0, 2.0], [3.0, 0.0]]).T
    assert frit.compile(lambda x: x.flatten().sort().values)(x).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("length", [33, 700, 20_000])
def test_digit_sorts_are_stable_however_the_keys_cluster(length):
    def order(x):
        return x.argsort(stable=True), x.topk(length // 2).values, x.kthvalue(5).values

    compiled = frit.compile(order)
    for high, shift, low in [(1, 0, 1), (1, 0, 1000), (7, 60, 3), (50, 40, 1 << 20), (3, 20, 1)]:
        x = (torch.randint(high, (2, length)) << shift) - torch.randint(low, (2, length))
        for keys in (x, x.int(), x.double()):
            assert_close(compiled(keys), order(keys), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])
def test_integer_powers_wrap_for_exponents_of_any_size(dtype):
    limits = torch.iinfo(dtype)
    x = torch.randint(limits.min, limits.max, (999,), dtype=dtype)
    x[:200] = torch.randint(-3, 4, (200,))
    exponents = torch.randint(limits.max, (999,), dtype=dtype) >> torch.arange(999) % limits.bits
    exponents = exponents.to(dtype)
    powers = [pow(*pair, 1 << 64) for pair in zip(x.tolist(), exponents.tolist(), strict=True)]
    expected = torch.tensor(powers, dtype=torch.uint64).to(dtype)
    assert torch.equal(frit.compile(lambda x, n: x**n)(x, exponents), expected)


@both_sizes
def test_positions_are_compared_with_numbers_of_any_size(dynamic):
    def compare(x, bounds):
        positions = torch.arange(x.shape[1]) * 3 - 20
        masks = positions == bounds, positions != bounds, positions < bounds, bounds <= positions
        return [torch.where(mask, x, 0) for mask in masks]

    far = [1 << 30, (1 << 32) + 1, (1 << 63) - 1]
    bounds = torch.tensor([-20, 1, 2, 277, *far, *(~each for each in far)])[:, None]
    x = torch.randn(len(bounds), 100)
    assert_close(frit.compile(compare, dynamic=dynamic)(x, bounds), compare(x, bounds))


@both_sizes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pairs_keep_their_order_beside_plain_operands(dtype, dynamic):
    def mix(pairs, plain):
        first, second = pairs.unbind(1)
        larger = torch.where(first < second, second, first * 2)
        return torch.complex(larger, first - second), torch.complex(first, plain), larger + plain

    pairs, plain = torch.randn(77, 2, dtype=dtype), torch.randn(77, dtype=dtype)
    assert_close(
        frit.compile(mix, dynamic=dynamic)(pairs, plain), mix(pairs, plain), rtol=0, atol=0
    )


@both_sizes
def test_a_long_product_leaves_the_range_where_the_running_one_does(dynamic):
    prod = frit.compile(frit.prod, dynamic=dynamic)
    ordinary = 1 + torch.randn(3001, dtype=torch.float64) / 64
    assert_close(prod(ordinary), ordinary.prod(), rtol=1e-12, atol=0)
    up, down = torch.full((1500,), -2.0).double(), torch.full((1500,), 0.5).double()
    for first, second in [(up, down), (down, up), (up * 0.5, down * 2), (up, down * 0)]:
        for odd in (1, 0, 2.0**900, 2.0**-1070, math.inf, math.nan):
            x = torch.cat(
                [first[:1030], torch.tensor([odd], dtype=torch.float64), second, first[1030:]]
            )
            assert_same_bits(prod(x), torch.tensor(math.prod(x.tolist()), dtype=torch.float64))


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-6), (torch.float64, 1e-11)])
def test_erfinv_is_accurate_up_to_its_poles(dtype, bound):
    small = torch.logspace(-17, 0, 3000, dtype=dtype)
    x = torch.cat([small, small - 1, torch.rand(3000, dtype=dtype), torch.tensor([-0.0, 1.5])])
    got = frit.compile(torch.erfinv)(x)
    assert_close(got.double(), x.double().erfinv(), rtol=bound, atol=0, equal_nan=True)


@both_sizes
def test_a_scatter_checks_its_indices_as_it_goes_unless_it_writes_in_place(dynamic):
    x, index, values = torch.zeros(9, 5), torch.randint(5, (9, 40)), torch.ones(9, 40)
    fresh = frit.compile(lambda x, i, s: x.scatter_add(1, i, s), dynamic=dynamic)
    in_place = frit.compile(lambda x, i, s: x.scatter_add_(1, i, s), dynamic=dynamic)
    assert_close(fresh(x, index, values), x.scatter_add(1, index, values))
    assert fresh.stats().kernels == 2
    with pytest.raises(IndexError, match="out of range for size 0"):
        fresh(x[:, :0], index, values)
    index[8, 33] = 7
    for function in (fresh, in_place):
        with pytest.raises(IndexError, match="index 7 is out of range"):
            function(x, index, values)
    assert not x.any()
