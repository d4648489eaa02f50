"""Sizes that depend on data, against the plain function on the same arguments."""

import operator

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import frit

# They choose some of the elements, none, all of them, and exactly one.
SHIFTS = (0.3, -9.0, 9.0, None, -0.5)


def values(shift, shape=(6, 4)):
    data = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    return data + shift if shift is not None else data - np.sort(data, None)[-2]


def assert_same(ours, theirs):
    for got, wanted in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
        if wanted is None:
            assert got is None
            continue
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def check(function, convert, compiles=1, **options):
    compiled = frit.compile(function, **options)
    for shift in SHIFTS:
        ours, theirs = convert(values(shift)), convert(values(shift))
        assert_same((compiled(ours), ours), (function(theirs), theirs))
    assert (compiled.stats().compiles, compiled.stats().eager_calls) == (compiles, 0)
    return compiled


def add_where_positive(x):
    x[x > 0] += 2 * x[x > 0]


def write_a_prefix(x):
    x[: (x[:, 0] > 0).sum()] = 7


def select_around_a_write(x):
    before = x > 0
    x -= 0.5
    return x[before], x[x > 0], x[before].sum()


ANY_LIBRARY = [
    lambda x: x[x > 0] * 2,
    lambda x: x[x[:, 0] > 0] @ x.T,
    lambda x: x[:, x[0] > 0],
    lambda x: (lambda y: y[y < 1])(x[x > 0]),
    lambda x: (x[x > 0], x[x < 0], len(x[x > 0])),
    lambda x: x[x > 0] - (x * x)[x > 0],
    lambda x: x[(x > 0).sum() // 8 :, 1:],
    lambda x: x[-(x[0] > 0).sum() : (x > 0).sum() : 2],
    add_where_positive,
    write_a_prefix,
    select_around_a_write,
]
ON_TENSORS = [
    lambda x: (x > 0).nonzero(),
    lambda x: x.masked_select(x[0] > 0).sort().values,
    lambda x: (x * 2).round().unique(return_inverse=True, return_counts=True),
    lambda x: x.gt(0).long().unique_consecutive(dim=0),
    lambda x: x.repeat_interleave(x.gt(0).sum(1), 0),
    lambda x: x.clamp(0, 5).long().flatten().bincount(),
]
ON_ARRAYS = [
    lambda x: np.where(x > 0),
    lambda x: x[np.nonzero(x > 0)],
    lambda x: (np.argwhere(x > 0), np.flatnonzero(x > 0), np.extract(x > 0, x)),
    lambda x: np.unique(np.sqrt(x).round(), True, True, True),
    lambda x: np.unique(x > 0, return_counts=True, axis=0),
    lambda x: np.repeat(x, (x > 0).sum(0), axis=1),
    lambda x: np.bincount((x > 0).sum(1), x[:, 0], minlength=2),
    lambda x: x[(x > 0).sum() :: -1],
]


@pytest.mark.parametrize("convert", [frit.as_tensor, torch.from_numpy, np.asarray])
@pytest.mark.parametrize("function", ANY_LIBRARY)
def test_masks_and_slices_compile_once(function, convert):
    check(function, convert)


@pytest.mark.parametrize("convert", [frit.as_tensor, torch.from_numpy])
@pytest.mark.parametrize("function", ON_TENSORS)
def test_tensor_ops_compile_once(function, convert):
    check(function, convert, dynamic=convert is frit.as_tensor)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("function", ON_ARRAYS)
def test_numpy_functions_compile_once(function):
    check(function, np.asarray)


@pytest.mark.filterwarnings("ignore:Mean of empty", "ignore:invalid value")
@pytest.mark.parametrize("convert", [frit.as_tensor, torch.from_numpy, np.asarray])
def test_a_reduction_of_a_selection_binds_no_size(convert):
    def reductions(x):
        mask, rows = x > 0, x[:, 0] > 0
        errors = (x[x > 0] - (2 * x)[x > 0]) ** 2
        return errors.sum(), (x[rows] * x[0]).sum(0), (x[mask] > 1).any(), x[mask].prod()

    assert "= the value of" not in check(reductions, convert).dump("loops")
    check(lambda x: (x[x > 0].mean(), x[x[:, 0] > 0].mean(0)), convert)


@pytest.mark.parametrize("convert", [frit.as_tensor, np.asarray])
def test_a_selection_that_is_assigned_through_its_own_mask_binds_no_size(convert):
    def updates(x):
        y, mask, rows, columns = x + 0, x > 0, x[:, 0] > 0, x[0] > 0
        y[mask] = x[mask] * y[mask] + 1
        y[y < 0] *= -2
        y[rows] += x[0]
        y[:, columns] = x[0][columns] - 3
        return y

    def through_another_mask(x):
        y, column = x[:, 0] + 0, x[:, 1]
        y[frit.flip(column > 0, [0])] = column[column > 0]
        return y

    assert "= the value of" not in check(updates, convert).dump("loops")
    check(through_another_mask, convert)


def test_a_count_of_values_from_before_a_write_is_not_taken_from_after_it():
    def counts(x):
        y = x + 0
        before = y > 0
        y[y < 0] = 1
        after = len(y[y > 0])
        x[0] = 1
        return after + 100 * operator.index(len(y[before])) + 10_000 * operator.index(len(x[x > 0]))

    x = np.array([-1.0, 2.0, -3.0])
    compiled = frit.compile(counts)
    assert compiled(x.copy()) == counts(x.copy()) == 20_103
    assert compiled.stats().compiles == 1


def test_the_extreme_of_an_empty_selection_raises_as_eager_does():
    least = frit.compile(lambda x: x[x > 0].min())
    assert least(frit.tensor([-1.0, 3.0, 2.0])).item() == 2
    with pytest.raises(frit.Error, match="min"):
        least(frit.tensor([-1.0, -3.0, -2.0]))
    assert least(frit.tensor([5.0, -3.0, -2.0])).item() == 5
    assert least.stats().compiles == 1


def branches(x):
    chosen = x[x > 0]
    return chosen.max() if len(chosen) > 0 else x.min()


@pytest.mark.parametrize("convert", [frit.as_tensor, torch.from_numpy, np.asarray])
def test_a_branch_on_a_size_takes_a_variant_for_each_outcome(convert):
    compiled = check(branches, convert, compiles=2)
    assert "depends on data" in compiled.stats().recompile_reason
    assert frit.compare(compiled, convert(values(-9.0))).ok


def test_no_input_is_written_until_the_guards_on_data_have_held():
    def step(x):
        x[0] += 0.01
        x *= 2
        return branches(x)

    check(step, frit.as_tensor, compiles=2)


def test_a_guard_that_fails_after_a_draw_is_an_error():
    noisy = frit.compile(lambda x: branches(x + frit.rand(3)))
    noisy(frit.ones(3))
    with pytest.raises(frit.ShapeError, match=r"depends on data, now 0.*draws random numbers"):
        noisy(frit.full([3], -5.0))


def test_sizes_that_must_agree_are_checked():
    add = frit.compile(lambda x, y: x[x > 0] + y)
    assert add(frit.tensor([1, -1, 2]), frit.tensor([10, 20])).tolist() == [11, 22]
    assert add(frit.tensor([1, -1, -2]), frit.tensor([10, 20])).tolist() == [11, 21]
    with pytest.raises(frit.ShapeError, match="add"):
        add(frit.tensor([1, 1, 2]), frit.tensor([10, 20]))


def test_any_integer_can_become_a_size():
    count_up = frit.compile(lambda n: frit.arange(frit.as_size(n)))
    assert [count_up(frit.tensor(n)).tolist() for n in (3, 0, 1)] == [[0, 1, 2], [], [0]]
    with pytest.raises(frit.ShapeError, match="negative"):
        count_up(frit.tensor(-1))
    assert count_up.stats().compiles == 1


def test_frozen_weights_may_give_the_mask():
    weight = frit.tensor([1.0, -1.0, 2.0, 3.0])
    compiled = frit.compile(lambda x: x[:, weight > 0] * weight[weight > 0], freeze=True)
    assert compiled(frit.ones(1, 4)).tolist() == [[1, 2, 3]]
    weight[0] = -1
    assert compiled(frit.ones(1, 4)).tolist() == [[2, 3]]


def test_it_saves_loads_profiles_and_explains(tmp_path):
    keep = frit.tensor([True, False, True, True])

    def function(x):
        chosen = x[:, keep][x[:, 0] > 0]
        return chosen + 1, chosen.shape[0]

    compiled = check(function, frit.as_tensor, dynamic=True)
    compiled.save(tmp_path / "chosen.frit")
    loaded = frit.load(tmp_path / "chosen.frit")
    for shift in SHIFTS:
        x = frit.as_tensor(values(shift, (9, 4)))
        assert_same(loaded(x), function(x))
    assert loaded.stats().compiles == 1
    assert "bind_size" in str(frit.profile(compiled, x))
    assert "its value" in compiled.dump("html")


@pytest.mark.parametrize("function", [*ANY_LIBRARY[:4], *ON_TENSORS])
def test_through_the_backend(function):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="frit", fullgraph=True, options={"fallback": False})
    for shift in SHIFTS:
        x = torch.from_numpy(values(shift))
        assert_same(compiled(x), function(x))


def test_a_padded_selection_from_nothing_is_zeros():
    def select(x):
        values = x + 1
        return frit._core.call("masked_select_static", [values, values != 0, 0, 3, False])[0]

    compiled = frit.compile(select, dynamic=True)
    compiled(frit.ones(4))
    assert compiled(frit.ones(0)).tolist() == select(frit.ones(0)).tolist() == [0, 0, 0]
