"""PyTorch's tensors on a real GPU: sharing, streams, graphs and the backend."""

import copy

import pytest
import torch
import torch.nn.functional as F
from gpus import IS_REAL

import frit
from frit.backend import compile_graph

pytestmark = pytest.mark.skipif(not IS_REAL, reason="FRIT_TEST_GPU names no GPU")
DEVICE = "cuda"


def randn(*sizes):
    return torch.randn(*sizes, device=DEVICE)


def compiled(function, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend=compile_graph, options={"fallback": False}, **settings)


def layers(x, w, by):
    return ((x * by).tanh() @ w).softmax(-1) @ w


def keep_busy():
    """Whatever fails to wait for the current stream now runs too early."""
    torch.cuda._sleep(1_000_000_000)


def test_memory_is_shared_both_ways():
    x = randn(5, 3)
    assert frit.as_tensor(x).torch().data_ptr() == x.data_ptr()
    ours = frit.arange(4, device=x.device)
    torch.from_dlpack(ours).add_(1)
    assert ours.tolist() == [1, 2, 3, 4]


def test_results_come_from_torchs_allocator():
    x = randn(1 << 20)
    before = torch.cuda.memory_allocated()
    result = frit.compile(lambda x: x + 1)(x)
    assert torch.cuda.memory_allocated() - before >= result.nbytes


def test_work_follows_the_current_stream():
    function, x, w = frit.compile(layers), randn(64, 64), randn(64, 64)
    function(x, w, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy()
        x.add_(1)
        torch.testing.assert_close(function(x, w, 2.0), layers(x, w, 2.0), rtol=1e-4, atol=1e-4)


def test_replayed_calls_do_not_wait_and_see_new_values():
    function, x, w = frit.compile(layers), randn(64, 64), randn(64, 64)
    totals = torch.zeros(2, 64, 64, device=DEVICE)

    def loop():
        for step in range(12):
            x.add_(0.1)
            totals[0] += function(x, w, step / 4)
            totals[1] += layers(x, w, step / 4)

    loop()
    keep_busy()
    slept = torch.cuda.current_stream().record_event()
    loop()
    assert not slept.query()
    torch.testing.assert_close(*totals, rtol=1e-4, atol=1e-3)


def test_the_user_may_capture_a_call():
    function, x, w = frit.compile(layers), randn(64, 64), randn(64, 64)
    function(x, w, 2.0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(x, w, 2.0)
    function(x, w, 5.0)
    x.add_(1)
    graph.replay()
    torch.testing.assert_close(result, layers(x, w, 2.0), rtol=1e-4, atol=1e-4)


def test_products_do_not_round_to_tf32():
    x, w = randn(512, 512), randn(512, 512)
    error = frit.matmul(x, w) - x.double() @ w.double()
    assert error.abs().max() < 1e-3


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backend_mixes_devices_as_eager_does(dynamic):
    def function(x, step, table):
        y = x * (step + 1) + torch.arange(x.shape[1], device=x.device) + table.to(x.device)
        x.add_(1)
        return y, y.sum().cpu() * 2

    arguments = randn(5, 7), torch.tensor(2.0), torch.ones(7)
    own = copy.deepcopy(arguments)
    results = compiled(function, dynamic=dynamic)(*own)
    torch.testing.assert_close((results, own), (function(*arguments), arguments))


def test_the_backend_trains():
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.GELU(), nn.Flatten(), nn.LayerNorm(64), nn.Linear(64, 5)
    ).to(DEVICE, torch.float64)
    x, labels = randn(8, 2, 6, 6).double(), torch.randint(5, (8,), device=DEVICE)
    gradients = [
        torch.autograd.grad(F.cross_entropy(run(x).mul_(2), labels), list(model.parameters()))
        for run in (compiled(model), model)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backend_trains_convolutions_on_the_tensor_cores(dynamic):
    def function(x, filters, bias):
        first = F.conv2d(x, filters, bias, padding=1).relu()
        return F.conv2d(first, filters, padding=1) + first

    # Sums of so few zeros and ones are exact in f16.
    sizes = (2, 8, 3, 5), (8, 8, 3, 3), (8,)
    arguments = [(randn(*each) > 1).half().requires_grad_() for each in sizes]
    outcomes = []
    for run in (compiled(function, dynamic=dynamic), function):
        result = run(*arguments)
        outcomes.append((result, torch.autograd.grad(result.sum(), arguments)))
    torch.testing.assert_close(*outcomes, rtol=0, atol=0, check_stride=True)


def test_the_backend_raises_for_a_bad_index_without_waiting_for_later_work():
    function, table = compiled(lambda table, index: table[index] @ table), randn(8192, 8192)
    good = torch.arange(8192, device=DEVICE)
    function(table, good)
    with pytest.raises(IndexError, match="8192"):
        function(table, good + 1)
    function(table, good)
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_the_backend_gives_the_bits_of_pytorchs_kernels(dtype):
    def function(x):
        quotients = [x / by for by in (127, 0.3, 1e-3, 255, 0.7071, 1.1)]
        return quotients, x.exp(), x.tanh(), x.erf(), x.abs().log()

    x = (randn(100_000) * 3).to(dtype)
    torch.testing.assert_close(compiled(function)(x), function(x), rtol=0, atol=0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backend_updates_a_cache_in_place(dynamic):
    def attend(x, cache, at):
        for layer in range(2):
            cache[layer, :, at] = x
            x = (x @ cache[layer].mT).softmax(-1) @ cache[layer]
        return x

    function, at = compiled(attend, dynamic=dynamic), torch.tensor([5], device=DEVICE)
    x, cache = randn(4, 1, 64), randn(2, 4, 4096, 64)
    own = cache.clone()
    torch.testing.assert_close((function(x, own, at), own), (attend(x, cache, at), cache))


def test_the_backend_trains_an_embedding_without_waiting_for_its_gradient():
    def function(table, ids):
        return (F.embedding(ids, table) @ table).sum()

    table, ids = randn(8192, 8192).requires_grad_(), torch.randperm(8192, device=DEVICE)
    run = compiled(function)
    expected = torch.autograd.grad(function(table, ids), table)
    for _ in range(2):
        actual = torch.autograd.grad(run(table, ids), table)
    assert not torch.cuda.current_stream().query()
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-2)
    with pytest.raises(IndexError, match="8192"):
        run(table, ids + 1)


def test_the_backend_fuses_attention_whose_mask_is_broadcast_along_the_keys():
    def function(x):
        mask = (torch.arange(4096, device=x.device) >= 0)[:, None].expand(1, 1, -1, 4096)
        return F.scaled_dot_product_attention(x, x, x, mask)

    run, x = compiled(function), randn(1, 16, 4096, 64).half()
    torch.testing.assert_close(run(x), function(x), rtol=2e-3, atol=2e-3)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run(x)
    assert torch.cuda.max_memory_allocated() - before < 16 * 4096 * 4096


def test_the_backend_follows_pytorchs_tf32_setting():
    function, x, w = lambda x, w: (x @ w).relu(), randn(512, 512), randn(512, 512)
    try:
        for precision in ("high", "highest"):
            torch.set_float32_matmul_precision(precision)
            assert torch.equal(compiled(function)(x, w), function(x, w))
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_backend_leaves_attention_to_pytorch():
    def function(x):
        return F.scaled_dot_product_attention(x * 2, x, x, is_causal=True) + 1

    x = randn(2, 4, 256, 64).bfloat16().requires_grad_()
    results = [run(x) for run in (compiled(function), function)]
    assert torch.equal(*results)
    gradients = [torch.autograd.grad(each.sum(), x) for each in results]
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.05)


def test_the_backend_draws_from_the_gpus_generator():
    function, x = compiled(lambda x: F.dropout(x, 0.5)), randn(1000)

    def draw(seed):
        torch.cuda.manual_seed(seed)
        return function(x).tolist()

    assert draw(1) == draw(1) != draw(2)


def test_pytorchs_determinism_is_followed():
    function = compiled(lambda x, index, values: x.index_add(0, index, values))
    arguments = torch.zeros(8), torch.randint(8, (100_000,)), torch.randn(100_000)
    there = [each.to(DEVICE) for each in arguments]
    torch.use_deterministic_algorithms(True)
    try:
        assert len({tuple(function(*there).tolist()) for _ in range(10)}) == 1
    finally:
        torch.use_deterministic_algorithms(False)


def test_more_than_two_billion_elements():
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GB of GPU memory")
    x = torch.zeros(2**31 + 5, dtype=torch.int8, device=DEVICE)
    x[-1] = 3
    result, best = frit.compile(lambda x: (x + 1, x.argmax()))(x)
    assert (result[[0, -2, -1]].tolist(), best.item()) == ([1, 1, 4], len(x) - 1)
