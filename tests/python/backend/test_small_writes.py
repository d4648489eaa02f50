"""A write costs what is written, traced by frit or functionalized by PyTorch."""

import re

import pytest
import torch
from checks import assert_like_eager, compiled
from torch import randn
from torch.testing import assert_close

import frit

SIDE = 96


def rows_by_index(x):
    x[torch.tensor([3, 5, 3])[:2]] -= 1


def edges(x):
    x[0], x[-1] = x[-2], x[1]
    x[:, 0], x[:, -1] = x[:, -2], x[:, 1]


def swap(x):
    row = x[0].clone()
    x[0] = x[7]
    x[7] = row


def inner_column(x):
    x[1:-1, 2] += x[2:, 5]


def transposed(x):
    x.T[4, 1:] = x[:-1, 9] * 2


def flattened(x):
    x.view(-1)[5:50] = x[3, :45] + 1


def diagonal(x):
    x.diagonal().add_(x[0].clone())


def old_row_is_returned(x):
    old = x[2] * 2
    x[2] = 0
    return old + x.sum(0)


def cholesky_columns(x):
    for j in range(1, 4):
        x[j:, j] = (x[j:, j] - x[j:, :j] @ x[j, :j]) / x[j, j]


WRITES = [
    rows_by_index,
    edges,
    swap,
    inner_column,
    transposed,
    flattened,
    diagonal,
    old_row_is_returned,
    cholesky_columns,
]


def arena_bytes(folder):
    """For the first call's sizes, all of which are SIDE."""
    slots = re.findall(r"^slot\d+: (.*) bytes", (folder / "loops.txt").read_text(), re.MULTILINE)
    return sum(eval(re.sub(r"s\d+", str(SIDE), size).replace("^", "**")) for size in slots)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("wrap", [frit.compile, compiled])
@pytest.mark.parametrize("write", WRITES)
def test_a_small_write_copies_no_whole_tensor(write, wrap, dynamic, dumps):
    x = randn(SIDE, SIDE)
    if write is not flattened and not dynamic:
        x = x.T
    expected = x.clone()
    assert_close((wrap(write, dynamic=dynamic)(x), x), (write(expected), expected))
    assert arena_bytes(dumps()[-1]) < x.nbytes / 4


def test_returning_the_written_input_copies_nothing(dumps):
    def function(x):
        x[:, 3] *= 2
        return x, x[1:].diagonal()

    assert_like_eager(compiled(function), function, randn(SIDE, SIDE))
    program = (dumps()[-1] / "loops.txt").read_text()
    assert "output" not in program
    assert "kernel1" not in program


def test_a_returned_view_of_the_storage_is_taken_from_the_written_input():
    def function(x):
        row = x.as_strided((8,), (1,))
        x.copy_(x.flip(0))
        return row

    storage = torch.arange(8.0)
    assert compiled(function)(storage.as_strided((2, 0, 8), (8, 16, 1))).tolist() == list(range(8))


def step(target, other):
    target.mul_(2).add_(1)
    return target.sum() + other, other


OVERLAPS = {
    "same": lambda flat: (flat[:12].view(3, 4), flat[:12].view(3, 4)),
    "shifted": lambda flat: (flat[2:14].view(3, 4), flat[:12].view(3, 4)),
    "part": lambda flat: (flat, flat[5:17].view(4, 3).T),
    "strided_part": lambda flat: (flat.view(4, 6)[1:, 1::2], flat),
    "expanded_part": lambda flat: (flat, flat[3:9:2].expand(2, 3)),
}


@pytest.mark.parametrize("name", OVERLAPS)
@pytest.mark.parametrize("wrap", [frit.compile, compiled])
def test_overlap_on_a_later_call_is_compiled(name, wrap):
    ours = wrap(step)
    ours(OVERLAPS[name](randn(24))[0], OVERLAPS[name](randn(24))[1])
    for _ in range(2):
        flat = randn(24)
        expected = flat.clone()
        assert_close(
            (ours(*OVERLAPS[name](flat)), flat), (step(*OVERLAPS[name](expected)), expected)
        )
    assert wrap is compiled or ours.stats().eager_calls == 0


def test_tensors_that_wrap_the_same_memory_run_in_pytorch():
    ours = torch.compile(step, backend="frit")
    ours(randn(4), randn(4))
    memory = torch.zeros(5).numpy()
    with pytest.warns(UserWarning, match="overlap"):
        total, _ = ours(torch.from_numpy(memory[:4]), torch.from_numpy(memory[1:]))
    assert total.tolist() == [5, 5, 5, 4]


def test_overlap_that_moves_needs_few_compiles():
    ours = frit.compile(step)
    for offset in range(1, 12):
        flat = randn(24)
        expected = flat.clone()
        views = [(each[offset : offset + 12], each[:12]) for each in (flat, expected)]
        assert_close((ours(*views[0]), flat), (step(*views[1]), expected))
    assert (ours.stats().compiles, ours.stats().eager_calls) == (3, 0)
    assert frit.compare(ours, *views[0]).ok


def test_a_returned_view_of_an_input_that_comes_to_overlap():
    def function(first, second):
        second.add_(first.sum())
        return second.tensor_split(3, -2)[0]

    def arguments(overlap):
        storage = torch.arange(24.0)
        return (storage if overlap else storage.clone())[5:17].view(6, 2), storage[:12].view(6, 2)

    run = compiled(function)
    for overlap in (False, True):
        ours, theirs = arguments(overlap), arguments(overlap)
        torch.testing.assert_close((run(*ours), ours), (function(*theirs), theirs))
