import os
import threading
import warnings

import pytest
import torch
import torch.nn.functional as F
from checks import assert_like_eager, check, check_gradients, compiled
from missing_op import missing_op
from torch import nn, randn

from frit.backend import compile_graph


def test_results_have_eagers_strides():
    def function(image, matrix):
        transposed = matrix.T
        return (
            image.relu(),
            image.contiguous(),
            transposed + 1,
            transposed.to(torch.float64, memory_format=torch.contiguous_format),
            matrix[:, ::2].select_scatter(matrix[0, :2], 0, 1),
        )

    image = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check(function, image, randn(3, 4))


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_alias_as_in_eager(dynamic):
    def function(x):
        y = x * 2
        return x[1:], x.clone(), y, y[1:, 2], y.T, x * 2, x.to(x.dtype, copy=True)

    check(function, randn(4, 5), dynamic=dynamic)
    assert compiled(function, dynamic)(randn(4, 5))[3].storage_offset() == 7


def test_as_strided_sees_the_whole_storage():
    def function(x):
        return (x.T * 2).as_strided((2, 2), (1, 3), 2) + x[1].as_strided((2,), (4,), 1)

    check(function, randn(3, 4))


def test_inputs_are_written_by_one_kernel(dumps):
    def step(p, g, m):
        m.mul_(0.9).add_(g, alpha=0.1)
        return p.sub_(0.01 * m)

    check(step, randn(33), randn(33), randn(33))
    (folder,) = dumps()
    assert next(folder.glob("*graph.txt")).read_text().count("copy_") == 2

    p = randn(33)
    compiled(step)(p, randn(33), randn(33))
    assert p._version > 0


def test_inputs_can_be_swapped():
    def swap(a, b):
        kept = a.clone()
        a.copy_(b)
        b.copy_(kept)
        return kept

    check(swap, randn(5), randn(5))


@pytest.mark.parametrize(
    "split",
    [
        lambda x: torch.unsafe_chunk(x, 2, 1),
        lambda x: x.unsafe_chunk(chunks=2, dim=-1),
        lambda x: torch.unsafe_split(x, 3, dim=1),
        lambda x: x.unsafe_split_with_sizes([3, 3], 1),
    ],
)
def test_writes_through_unsafe_splits_are_kept(split):
    def function(x):
        left, right = split(x)
        left.mul_(right)
        return x.sum(1)

    check(function, randn(4, 6))


def test_unsafe_pieces_can_be_written_in_training():
    def cell(x):
        keep, new = (x * 2).unsafe_chunk(2, 1)
        return keep.sigmoid_() * new.tanh_()

    check_gradients(cell, randn(4, 6))


def test_interleaved_inputs_do_not_overlap(dumps):
    function = compiled(lambda a, b: a.add_(1) + b)
    function(randn(8)[::2], randn(8)[::2])
    shared = torch.zeros(12)
    assert function(shared[0:8:2], shared[1:8:2]).tolist() == [1] * 4
    assert len(dumps()) == 1
    assert function(shared[0:8:2], shared[2:10:2]).tolist() == [4, 4, 4, 2]


def test_overlap_on_the_first_call_is_compiled():
    shared = torch.zeros(5)
    assert compiled(lambda a, b: a.add_(1) + b)(shared[:4], shared[1:]).tolist() == [2, 2, 2, 1]


def test_symbolic_sizes_compile_once(dumps):
    def function(x, y, count):
        rows, columns = x.shape
        joined = torch.cat((x, y), 1).view(rows * 2, columns).softmax(-1)
        return joined[: rows // 2 + 1] * count / columns**0.5 + torch.arange(columns), rows + count

    ours = compiled(function, dynamic=True)
    for rows, columns, count in [(5, 7, 3), (9, 4, 11), (6, 6, 6), (40, 33, 2)]:
        assert_like_eager(ours, function, randn(rows, columns), randn(rows, columns), count)
    assert len(dumps()) == 1


def test_float_arguments_compile_once(dumps):
    ours = compiled(lambda x, scale: x * scale, dynamic=True)
    for scale in (0.3, 1.7, -2.5):
        assert_like_eager(ours, lambda x, scale: x * scale, randn(5), scale)
    assert len(dumps()) == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves_round_after_each_op(dtype):
    x, y = randn(2, 999).to(dtype)
    check(lambda x, y: (x * y + x) * 0.1 - y, x.clone(), y.clone(), rtol=0, atol=0)


def test_indices_are_checked():
    look_up = compiled(F.embedding)
    with pytest.raises(IndexError, match="embedding"):
        look_up(torch.tensor([1, 7]), randn(7, 3))


def test_sizes_may_depend_on_data():
    def function(x):
        return x[x > 0].exp().sum() + x.nonzero().size(0), x[:, x[0] > 0] * 2

    ours = compiled(function)
    for x in (randn(3, 8), randn(3, 8).relu(), -torch.ones(3, 8)):
        assert_like_eager(ours, function, x)


def test_random_ops_follow_torchs_seed():
    draw = compiled(lambda x: (F.dropout(x, 0.25), torch.randn_like(x), torch.randint(3, (99,))))
    ones = torch.ones(20000)
    torch.manual_seed(5)
    first, second = draw(ones), draw(ones)
    torch.manual_seed(5)
    assert all(map(torch.equal, first, draw(ones)))
    assert not any(map(torch.equal, first, second))
    dropped, normal, integers = first
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert [dropped.mean(), normal.mean(), normal.std()] == pytest.approx([1, 0, 1], abs=0.03)
    assert integers.unique().tolist() == [0, 1, 2]


def test_attention_without_dropout_draws_no_random_number():
    attend = compiled(lambda x: F.scaled_dot_product_attention(x, x, x))
    x = randn(1, 2, 4, 8)
    attend(x)
    state = torch.get_rng_state()
    attend(x)
    assert torch.equal(torch.get_rng_state(), state)


def test_dropouts_gradient_uses_its_mask():
    x = torch.ones(99, requires_grad=True)
    result = compiled(lambda x: F.dropout(x, 0.5))(x)
    result.sum().backward()
    assert torch.equal(x.grad, result)


def test_a_thread_follows_torchs_thread_count():
    function, x = compiled(lambda x: x.exp().sum(1)), randn(512, 512)
    expected, before, seen = function(x), torch.get_num_threads(), []

    def call():
        count = len(os.listdir("/proc/self/task"))
        seen.extend(
            [torch.equal(function(x), expected), len(os.listdir("/proc/self/task")) - count]
        )

    torch.set_num_threads(1)
    try:
        thread = threading.Thread(target=call)
        thread.start()
        thread.join()
    finally:
        torch.set_num_threads(before)
    assert seen == [True, 0]


def with_missing_op(x):
    return missing_op(missing_op(x.exp()[1:]) + 2).sin() * x.size(0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_missing_op_runs_in_pytorch_with_one_warning(dynamic, dumps):
    with pytest.warns(UserWarning, match="frit") as caught:
        assert_like_eager(
            compiled(with_missing_op, dynamic, fallback=True), with_missing_op, randn(6)
        )
    assert [
        "frit_tests.missing" in str(w.message) for w in caught if "frit:" in str(w.message)
    ] == [True]
    assert len(dumps()) == 3


def test_without_fallback_a_missing_op_is_an_error():
    with pytest.raises(RuntimeError, match=r"frit_tests\.missing.*fallback"):
        compiled(with_missing_op)(randn(6))


def test_other_dtypes_and_devices_fall_back():
    def function(x):
        return (x + 1).to(torch.float8_e4m3fn).float() * 2

    with pytest.warns(UserWarning, match="float8"):
        assert_like_eager(compiled(function, fallback=True), function, randn(6))
    with pytest.raises(RuntimeError, match=r"meta.*fallback"):
        compiled(torch.sin)(torch.ones(3, device="meta"))


@torch.library.custom_op("frit_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_custom_op_may_write():
    def function(x):
        before = x + 1
        double_(x)
        return before * x

    with pytest.warns(UserWarning, match="double_"):
        assert_like_eager(compiled(function, fallback=True), function, randn(6))


def test_options_and_modes():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "frit")
        check(torch.sin, randn(3))
        torch.compile(torch.cos, backend=compile_graph, mode="max-autotune")(randn(3))
    with pytest.warns(UserWarning, match="max_autotune"):
        compiled(torch.tan, max_autotune=True)(randn(3))
    with pytest.raises(RuntimeError, match="no option 'frieze'"):
        compiled(torch.exp, frieze=True)(randn(3))
    with pytest.raises(RuntimeError, match="True or False"):
        compiled(torch.abs, fallback="no")(randn(3))


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.gate = nn.Parameter(randn(4, 4)), nn.Parameter(randn(4))

    def forward(self, x):
        return F.linear(x, self.weight * self.gate.sigmoid()), self.gate.exp()


@torch.no_grad()
def test_freezing_folds_parameters_and_notices_changes():
    model, x = Gated(), randn(2, 4)
    frozen = compiled(model, freeze=True)
    frozen(x)[1].zero_()
    assert_like_eager(frozen, model, x)

    model.weight.data += randn(4, 4)  # PyTorch counts no version for this write.
    assert_like_eager(frozen, model, x)
    model.load_state_dict(Gated().state_dict())
    assert_like_eager(frozen, model, x)
    model.weight = nn.Parameter(randn(4, 4))
    assert_like_eager(frozen, model, x)
    model.weight.data = randn(4, 4)
    assert_like_eager(frozen, model, x)


@torch.no_grad()
def test_freezing_sees_batch_norm_statistics_and_merged_adapters():
    model = nn.Sequential(nn.Linear(64, 96), nn.BatchNorm1d(96)).eval()
    frozen, x = compiled(model, freeze=True), randn(4, 64)
    frozen(x)
    model.train()(x * 5)
    assert_like_eager(frozen, model.eval(), x)
    model[0].weight.data[32:64] += randn(32, 2) @ randn(2, 64) * 0.1
    assert_like_eager(frozen, model, x)


@torch.inference_mode()
def test_freezing_leaves_inference_tensors_live():
    model, x = Gated(), randn(2, 4)
    frozen = compiled(model, freeze=True)
    frozen(x)
    model.weight.mul_(2)
    assert_like_eager(frozen, model, x)
