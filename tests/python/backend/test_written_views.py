"""Writes that PyTorch's capture would apply to other elements, or lay out otherwise, than eager."""

import re

import pytest
import torch
from checks import assert_like_eager, check, check_gradients, compiled
from torch import randn
from torch.testing import assert_close

import frit

WRITES = {
    "cumsum_": lambda x: x.cumsum_(0),
    "masked_fill_": lambda x: x.masked_fill_(x > 4, 0),
    "tril_": lambda x: x.tril_(),
    "scatter_": lambda x: x.scatter_(0, x.long() % 2, 7.0),
    "addmm_": lambda x: x.addmm_(x.clone(), torch.eye(x.size(1))),
}


def numbers(*shape):
    return torch.arange(float(torch.Size(shape).numel())).view(shape)


def check_on_storage(ours, function, view):
    storages = numbers(14), numbers(14)
    assert_close((ours(view(storages[0])), storages[0]), (function(view(storages[1])), storages[1]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_written_tensor_keeps_its_strides(dynamic):
    def function(x):
        results = []
        for write in WRITES.values():
            written = x.T * 1
            write(written)
            written.T.view(-1).add_(1)
            twice = written * 2
            twice.contiguous().add_(1)
            results += [written, twice]
        return results

    check(function, numbers(3, 4), dynamic=dynamic)


def test_a_written_input_keeps_its_strides_in_an_export(tmp_path):
    def function(x):
        twice = x.cumsum_(0) * 2
        twice.contiguous().add_(1)
        return twice

    frit.export(function, (numbers(3, 4).T,), tmp_path / "model.frit")
    model = frit.load(tmp_path / "model.frit")
    assert_close(model(numbers(3, 4).T), function(numbers(3, 4).T))


def test_the_gradient_passes_through_a_write_that_keeps_its_strides():
    check_gradients(lambda x: (x.T * 2).cumsum_(0).T.view(-1), randn(3, 4))


@pytest.mark.parametrize("write", [lambda x: x.mul_(2), lambda x: torch._foreach_mul_([x], 2)])
def test_a_written_input_keeps_its_gaps(write):
    def function(x):
        write(x)
        x[:].contiguous().add_(1)
        return x + 1

    check_on_storage(compiled(function), function, lambda storage: storage[2:12:2])


def test_a_random_write_draws_once():
    def function(x):
        return x.T.uniform_() * 1

    results = []
    for x in torch.zeros(4, 4), torch.zeros(4, 4).T:
        torch.manual_seed(0)
        results.append(compiled(function)(x))
        assert results[-1].equal(x.T)
    assert results[0].flatten().sort().values.equal(results[1].flatten().sort().values)


def test_a_small_write_to_an_input_with_gaps_copies_no_whole_tensor(dumps):
    def function(cache, index, rows):
        cache.index_copy_(0, index, rows)

    caches = torch.zeros(201, 128), torch.zeros(201, 128)
    for call, cache in zip((compiled(function), function), caches, strict=True):
        call(cache[:, :96], torch.tensor([5, 2]), numbers(2, 96))
    assert_close(*caches)
    program = (dumps()[-1] / "loops.txt").read_text()
    assert "slot" not in program
    assert not re.search(r"i\d+ < 201", program)


@pytest.mark.parametrize(("size", "step"), [(2, 2), (1, 2), (2, 3), (0, 2), (7, 1)])
def test_a_write_through_windows_leaves_the_other_elements(size, step):
    def function(x):
        x.unfold(1, size, step)[:, :1].mul_(2)
        return x + 1

    with pytest.warns(UserWarning, match="whole graph"):
        assert_like_eager(compiled(function, fallback=True), function, numbers(2, 9)[:, 1:-1])


def test_windows_that_tile_an_axis_are_compiled_and_so_are_gradients_of_any():
    check(lambda x: x.unfold(1, 2, 2).mul_(2) + x.sum(), numbers(2, 6))
    check(lambda x: (x.unfold(0, 2, 2).mul_(2), x + 1), numbers(3, 4).T)
    check_gradients(lambda x: x.unfold(1, 2, 3) * 2, randn(2, 9))


@pytest.mark.parametrize("view", [lambda x: x.unfold(0, 3, 2), lambda x: x.expand(2, 7)])
def test_the_gradient_of_a_result_whose_elements_overlap(view):
    check_gradients(lambda x: view(x * 2), randn(7))


def test_an_export_refuses_a_write_through_windows_that_leave_out_elements(tmp_path):
    def function(x):
        x.unfold(0, 2, 2).mul_(2)
        return x + 1

    with pytest.raises(frit.UnsupportedError, match="write through unfold"):
        frit.export(function, (numbers(5),), tmp_path / "model.frit")


@pytest.mark.parametrize(
    ("function", "part"),
    [
        (lambda x: x.mul_(2).as_strided((2,), (1,), 3) + 1, slice(2, 7)),
        (lambda x: x.mul_(2).as_strided((6,), (1,)) + 1, slice(2, 7)),
        (lambda x: x.as_strided((2,), (1,)).mul_(2) + 1, slice(2, 12, 2)),
    ],
)
def test_as_strided_reaches_the_memory_around_a_written_input(function, part):
    with pytest.warns(UserWarning, match="as_strided may reach memory around"):
        check_on_storage(compiled(function, fallback=True), function, lambda each: each[part])
    torch.compiler.reset()
    with pytest.raises(Exception, match="as_strided may reach memory around"):
        compiled(function)(numbers(14)[part])


def test_a_returned_view_of_an_input_that_overlaps_another():
    def function(first, second):
        second.add_(1)
        return first.tensor_split(3)[1], second[1:]

    def on_parts(call):
        return lambda storage: call(storage[5:], storage[:9])

    check_on_storage(on_parts(compiled(function)), on_parts(function), lambda storage: storage)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_that_overlap_at_first_may_move_or_part(dynamic):
    def function(first, second):
        first.add_(1)
        return second * 2

    ours = compiled(function, dynamic)
    for take in (lambda x: x[2:8], lambda x: x[3:9], lambda x: x[2:8] + 50, lambda x: x[2:8]):
        storages = numbers(14), numbers(14)
        got = ours(storages[0][:6], take(storages[0]))
        expected = function(storages[1][:6], take(storages[1]))
        assert_close((got, storages[0]), (expected, storages[1]))


@pytest.mark.parametrize(("shape", "wrap"), [((7, 3), False), ((7, 3), True), ((3, 3, 3), False)])
def test_fill_diagonal_fills_each_matrix_of_a_batch(shape, wrap):
    def function(x):
        x[1:].mul_(2)
        return x.fill_diagonal_(-1, wrap=wrap) + 1

    ours, batches = compiled(function), (numbers(3, *shape), numbers(3, *shape))
    for index in (1, 0, 2):
        assert_close(ours(batches[0][index]), function(batches[1][index]))
    assert_close(*batches)


def test_the_examples_of_an_export_may_overlap(tmp_path):
    def function(first, second):
        second.mul_(2)
        return first + second

    storage = numbers(12)
    frit.export(function, (storage[:6], storage[3:9]), tmp_path / "model.frit")
    model = frit.load(tmp_path / "model.frit")
    assert_close(model(numbers(6), numbers(6)), numbers(6) * 3)
    with pytest.raises(frit.ArgumentError, match="apart"):
        model(storage[:6], storage[3:9])


def test_a_written_piece_of_a_leaf_has_a_history_of_its_own():
    def function(x):
        return x.unsafe_chunk(2)[1].mul_(3)

    x = torch.ones(4, requires_grad=True)
    with pytest.warns(UserWarning, match="unsafe split"):
        compiled(function, fallback=True)(x).sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 1, 3, 3], [0, 0, 3, 3])


@pytest.mark.parametrize("overlaps", [False, True])
def test_a_returned_view_may_have_another_width(overlaps):
    def function(first, second):
        first.add_(1)
        return first[second.size(0) // 4 :].view(torch.bfloat16), second + 1

    def on_parts(call):
        return lambda storage: call(storage[:6], storage[2:8] * 1 if not overlaps else storage[2:8])

    ours = compiled(function, dynamic=not overlaps, fallback=True)
    with pytest.warns(UserWarning, match="another width"):
        check_on_storage(on_parts(ours), on_parts(function), lambda storage: storage)


def test_the_gradient_of_a_write_to_a_view_that_was_reshaped_in_place():
    def function(x):
        view = (x * 1)[:, :3]
        view.t_().unsqueeze_(0)
        view.mul_(torch.arange(3))
        return view

    check_gradients(function, randn(3, 4))


def test_a_returned_view_keeps_its_shape_if_its_base_is_then_reshaped():
    def function(x):
        base = x * 2
        return base.T, base.t_()

    x = randn(3, 3, requires_grad=True)
    assert_close(compiled(function)(x), function(x))


def test_a_detached_input_gains_a_history_by_a_write():
    x, y = torch.ones(3), torch.ones(3, requires_grad=True)
    with pytest.warns(UserWarning, match="another history"):
        compiled(lambda x, y: x.detach().add_(y * 2), fallback=True)(x, y).sum().backward()
    assert (x.requires_grad, y.grad.tolist()) == (False, [2, 2, 2])


def test_an_exported_dropout_that_drops_nothing_gives_a_copy(tmp_path):
    def function(x):
        twice = x * 2
        return twice, torch.native_dropout(twice, 0.5, False)[0].add_(1)

    frit.export(function, (numbers(4),), tmp_path / "model.frit")
    assert_close(frit.load(tmp_path / "model.frit")(numbers(4)), function(numbers(4)))
