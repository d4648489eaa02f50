"""PyTorch's functions, methods, operators and factories mean what PyTorch says, or raise."""

import copy
import math
import operator
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from like_plain import assert_like_plain, check, compiles_for
from missing_op import missing_op

import frit


def matrix(rows=3):
    return torch.randn(rows, 4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.embedding(x, torch.tensor([2, 0])),
        lambda x: torch.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False),
        lambda x: torch.max(x, x[0]) + torch.max(x, 0).values + torch.std(x, 1, False, True),
        lambda x: F.normalize(x, dim=0) + F.softmin(x, 1) + F.hardswish(x) + F.elu(x),
        lambda x: torch.norm(x) + x.norm(1, 1, True) + torch.linalg.norm(x, dim=0),
        lambda x: torch.einsum("ij,kj->ki", x, x + 1),
        lambda x: F.one_hot(x.argmax(1), 4),
        lambda x: F.interpolate(x[None, None], scale_factor=(2, 1.5), mode="bicubic"),
        lambda x: F.interpolate(x.view(1, 1, 1, 3, 4) / 0, (2, 5, 5), mode="trilinear").isinf(),
        lambda x: x.view(torch.int32) & 0xFF,
        lambda x: x.type(torch.float64).new_tensor([1, 2]),
        lambda x: x[None, None].contiguous(memory_format=torch.channels_last),
        lambda x: x.view(1, 3, 2, 2).to(torch.float64, memory_format=torch.channels_last),
        lambda x: (x.T.contiguous(), x.contiguous(), x.T.reshape(-1), x.float(), x.detach()),
        lambda x: (x[1], x[:, None, 1::2], x[..., -1], x[[0, 2]], x[x.argsort(0)[:, 0], 1:]),
        lambda x: torch.arange(x.shape[1]) + torch.eye(4) + torch.linspace(0, 1, x.size(1)),
        lambda x: (torch.zeros(x.shape[0], 2), torch.full(x.shape, 7), torch.full((1,), True)),
        lambda x: (torch.tensor([[1, 2]]), torch.Tensor([1, 2]), torch.LongTensor([3])),
        lambda x: torch.tensor([x[0, 0], x.shape[0], 2.5]),
        lambda x: torch.hann_window(4) * x,
        lambda x: torch.vmap(torch.dot)(x, x),
        lambda x: copy.deepcopy(x).add_(1),
        lambda x: x * np.sqrt(2) + np.float64(3) * x,
        lambda x: x + np.arange(4.0),
    ],
)
def test_calls(function):
    check(function, matrix(), tolerance=1e-5)


def assign(x):
    x[0] = 1
    x[x < 0] = 0.5
    x[1:, [0, 2]] += torch.tensor([1.0, 2.0])
    x.data -= 1


def accumulate(x):
    total = torch.zeros(4)
    for row in x:
        total += row
    return total.unsqueeze_(0).t_()


def through_positions(x):
    row, column = x[:, 0].argmax(), x[0].argmin()
    chosen = x[row]
    x[row, 1:][0] += 1
    x[..., column] = 7
    x[row, [0, 1]] *= 2
    frit.mul_(x[None, row, column], 3)
    return chosen + 0


def through_other_views(x):
    bits, conjugate = x.view(torch.int32), torch.view_as_complex(x.view(3, 2, 2)).conj()
    bits[0] &= 0x7FFFFFFF
    conjugate[1:] += 1j
    return bits + 0, conjugate + 0


@pytest.mark.parametrize(
    "function",
    [
        assign,
        through_positions,
        through_other_views,
        accumulate,
        lambda x: F.relu(x[1:], inplace=True),
        lambda x: x.T.masked_fill_(x.T > 0, 2).clamp_(min=-0.5),
        lambda x: x.unsafe_chunk(2, 1)[1].zero_(),
        lambda x: x.fill_diagonal_(2),
        lambda x: x.diagonal().copy_(torch.arange(3)),
        lambda x: x.index_add_(0, torch.tensor([0, 0]), torch.ones(2, 4)),
        lambda x: torch.add(x[0], 1, out=x[1]),
        lambda x: torch.sum(x > 0, 0, out=torch.empty(0)),
        lambda x: torch.max(x, 1, out=(torch.empty(3), torch.empty(3, dtype=torch.int64))),
        lambda x: torch._foreach_mul_([x[0], x[1], x[0]], 2.0),
        lambda x: (F.pad(x, (0, 0)).add_(1), x.clone().mul_(2), x.repeat(1, 1).zero_()),
    ],
)
def test_writes(function):
    check(function, matrix())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(x.shape[0] * 2, -1).T[1:, ::2].flatten() / x.size(0),
        lambda x: F.interpolate((x.T + torch.arange(x.shape[0]))[None], scale_factor=2.0),
        lambda x: torch.zeros(x.shape[0], 4) + x.new_ones(*x.shape[:1], 1).expand(x.shape),
        lambda x: (x @ x.T).masked_fill(torch.ones(x.shape[0], x.shape[0]).triu(1) > 0, -9),
        lambda x: F.layer_norm(torch.cat([x, x]), (4,))[x.shape[0] - 1 :].softmax(0),
        lambda x: F.cross_entropy(x, x.argmin(1)),
        lambda x: x * torch.sym_max(x.shape[0], 6) if isinstance(x.shape[0], int) else None,
    ],
)
def test_a_third_size_needs_no_compile(function):
    assert compiles_for(function, [(matrix(rows),) for rows in (3, 5, 9, 20)], 1e-5) == 2


def test_code_that_reads_a_size_is_tied_to_it():
    def function(x):
        return torch.tensor([len(x), x.shape.numel()]) * math.sqrt(x.shape[0])

    assert compiles_for(function, [(matrix(rows),) for rows in (3, 5, 9, 1, 0)]) == 5


def with_rate(x, rate):
    x[0] = rate
    y = torch.add(x * rate, x, alpha=rate) + (rate - x) + x.clamp(max=rate) + torch.tensor([rate])
    return y.addcmul_(x, x, value=-rate).lerp(torch.full((4,), rate), rate).where(x > 0, rate)


def test_floats_stay_inputs():
    assert compiles_for(with_rate, [(matrix(), rate) for rate in (0.5, 0.25, -3.0)], 1e-5) == 1


def test_a_float_that_pytorch_must_read_is_tied_to():
    def function(x, eps):
        return F.layer_norm(x, (4,), eps=eps)

    assert compiles_for(function, [(matrix(), eps) for eps in (0.5, 2.0, 0.5)], 1e-5) <= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda n: (n / 3, n * 0.1, n > 1.7e9, n.sqrt(), torch.where(n > 0, 0.1, 0.2)),
        lambda n: torch.ones(2),
        lambda n: torch.tensor([0.1]),
        lambda n: torch.arange(0.0, 1.0, 0.25),
        lambda n: n.to(torch.get_default_dtype()),
    ],
)
def test_the_default_dtype_is_followed(function):
    compiled = frit.compile(function)
    try:
        for dtype in (torch.float32, torch.float64, torch.float32):
            torch.set_default_dtype(dtype)
            assert_like_plain(compiled, function, torch.tensor([1_700_000_001]))
    finally:
        torch.set_default_dtype(torch.float32)


def products(x):
    return x @ x.T, torch.einsum("ij,kj->ik", x, x), F.linear(x, x).softmax(0), x.bfloat16().prod()


def test_autocast_round_the_call():
    compiled = frit.compile(products)
    for dtype, enabled in [(None, False), (torch.bfloat16, True), (torch.float16, True)]:
        with torch.autocast("cpu", dtype, enabled):
            assert_like_plain(compiled, products, matrix(), tolerance=1e-2)


def test_autocast_inside_the_function():
    function = torch.autocast("cpu")(products)
    assert compiles_for(function, [(matrix(),)] * 2, 1e-2) == 1


def test_a_branch_on_grad_mode():
    compiled = frit.compile(lambda x: x + torch.is_grad_enabled())
    for enabled in (True, False):
        with torch.set_grad_enabled(enabled):
            assert compiled(torch.zeros(1)).item() == enabled


def test_values_that_no_argument_decides_can_be_read():
    def function(x):
        steps = torch.arange(4)
        inverse = torch.linalg.inv(torch.eye(4) / steps.sum().item())
        return (x @ inverse)[:, steps % 2 == 0] * steps.tolist()[-1]

    check(function, matrix())


def set_data(x):
    x.data = x + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum().item(), "values"),
        (lambda x: x.tolist(), "values"),
        (lambda x: x.tensor_split(x[0].long()), "values"),
        (missing_op, "frit_tests.missing.*backend"),
        (lambda x: x.as_strided((2,), (1,)), "as_strided"),
        (lambda x: x.data_ptr(), "data_ptr"),
        (lambda x: x.unsqueeze_(0), "unsqueeze_"),
        (lambda x: x.real.flatten(1).unsqueeze_(0), "unsqueeze_"),
        (lambda x: x.resize_(2), "resize_"),
        (set_data, "Tensor.data"),
        (lambda x: x.sum().backward(), "gradients"),
        (lambda x: x.clone().requires_grad_(), "gradients"),
        (lambda x: torch.ones(1, requires_grad=True), "gradients"),
        (torch.func.grad(torch.sum), "gradients"),
        (lambda x: torch.set_default_dtype(torch.float64), "set_default_dtype"),
    ],
)
def test_refusals(function, message):
    try:
        with pytest.raises((frit.TraceError, frit.UnsupportedError), match=message):
            frit.compile(function)(matrix())
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x & x,
        lambda x: x.long().add_(0.5),
        lambda x: x[0].add_(x),
        lambda x: x.T.view(-1),
        lambda x: F.one_hot(x.long() + 9, 2),
    ],
)
def test_what_pytorch_rejects_raises(function):
    for candidate in (function, frit.compile(function)):
        with pytest.raises(RuntimeError):
            candidate(matrix())


def test_frits_ops_and_methods_take_a_torch_tensor():
    def function(x):
        y = frit.silu(x).gelu()
        assert isinstance(y, torch.Tensor)
        return torch.sin(y.with_names("row", "column").sum("row").with_names())

    x = matrix()
    torch.testing.assert_close(frit.compile(function)(x), F.gelu(F.silu(x)).sum(0).sin())


@pytest.mark.parametrize("wrap", [frit.compile, lambda function: function])
def test_pytorchs_functions_take_a_frit_tensor(wrap):
    def function(x):
        return torch.embedding(F.relu(x, inplace=True), torch.tensor([1, 0])) + torch.std(x, False)

    x = matrix()
    expected, given = function(x.clone()), frit.as_tensor(x)
    result = wrap(function)(given)
    assert type(result) is frit.Tensor
    torch.testing.assert_close(result.torch(), expected)
    assert x.min() == 0


def test_arrays_and_tensors_share_memory():
    def function(array, tensor):
        torch.from_numpy(array).add_(tensor.std())
        tensor.numpy()[0] = array.std()

    runs = [(np.arange(3, dtype="f4"), torch.arange(3.0)) for _ in range(2)]
    frit.compile(function)(*runs[0])
    function(*runs[1])
    torch.testing.assert_close(*runs)


@pytest.mark.parametrize("number", [np.float64(1.5), np.float32(1.5), np.int64(2)])
def test_numpys_scalars_are_numbers(number):
    def function(x, number):
        x *= number
        return x.long() * number, number - x, x > number, x.new_ones(np.int64(2), 1)

    assert compiles_for(function, [(matrix(), number), (matrix(), number + 1)]) <= 2


OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize("is_reflected", [False, True])
@pytest.mark.parametrize("other", [np.array([5, 2, 3], "i4"), np.array(5.0), np.int32(2), np.True_])
def test_operators_between_numpy_and_a_tensor_raise_where_the_plain_ones_do(other, is_reflected):
    names = [prefix + name for name in OPERATORS.split() for prefix in ("", "i")]
    for name in (*names, "eq", "ne", "lt", "le", "gt", "ge"):

        def function(left, right, name=name):
            return getattr(operator, f"__{name}__")(left, right)

        given = (other, torch.tensor([1, 2, 3]))[:: -1 if is_reflected else 1]
        try:
            function(*copy.deepcopy(given))
        except (TypeError, ValueError, RuntimeError):
            with pytest.raises((TypeError, frit.Error)):
                frit.compile(function)(*copy.deepcopy(given))
        else:
            assert_like_plain(frit.compile(function), function, *given)


@pytest.mark.parametrize("update", [operator.ifloordiv, operator.irshift])
def test_an_update_that_would_change_the_dtype_raises(update):
    with pytest.raises(frit.Error):
        frit.compile(lambda flags: update(flags, 2))(torch.tensor([True]))


def test_a_subclass_with_rules_of_its_own_is_refused():
    class Doubling(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            return result * 2 if function is torch.sin else result

    with pytest.raises(frit.UnsupportedError, match="Doubling"):
        frit.compile(torch.sin)(torch.ones(1).as_subclass(Doubling))


def test_dumps_show_the_users_line():
    compiled = frit.compile(lambda x: F.softmin(x, 0))
    compiled(matrix())
    assert "F.softmin(x, 0)" in compiled.dump("graph")


def test_other_threads_are_not_traced():
    seen = []

    def function(x):
        thread = threading.Thread(target=lambda: print(torch.ones(1).tolist(), file=Sink()))
        thread.start()
        thread.join()
        return x + 1

    class Sink:
        write = staticmethod(seen.append)

    frit.compile(function)(matrix())
    assert seen[0] == "[1.0]"


def test_a_simple_function_imports_nothing_slow():
    code = """if True:
        import sys, torch, frit
        layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4), torch.nn.ELU())
        function = frit.compile(lambda x, by: layers(x * by + torch.arange(4))[1:].softmax(-1))
        with torch.no_grad():
            for rows in (2, 3):
                function(torch.ones(rows, 4), 0.5)
        assert not {"sympy", "torch._dynamo"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.linalg.eigh(x)[1],
        lambda x: torch.linalg.svd(x)[2],
        lambda x: torch.linalg.inv(x),
        lambda x: torch.unique(x, dim=1),
        lambda x: torch.unique_consecutive(x, dim=-1),
    ],
)
def test_results_have_the_layout_of_eagers_kernel(function):
    x = torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(0))
    assert frit.compile(function)(x).stride() == function(x).stride()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_wide_distinct_slices(count):
    def distinct(x):
        return torch.unique(x, dim=0, return_inverse=True)

    x = torch.randint(0, 3, (count, 40), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(frit.compile(distinct)(x), distinct(x))
