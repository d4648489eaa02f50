"""The work that gpu.py races. Each contest is built on the current default device."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

# It sets the environment in which PyTorch is to be imported.
import race  # isort: skip
import torch
from gpu_transformer import Transformer
from torch import Tensor
from torch.utils._pytree import tree_leaves
from training import error, trainer
from workloads import SUITES, LastHiddenState, Work, Workload

# These do many operations for each byte, and eager stores all their results. So their arguments
# are smaller, by these factors.
BOUND_BY_ARITHMETIC = {
    "nearest_centre": 32,
    "n_body": 4000,
    "mixture_likelihood_f64": 32,
    "fir_filter": 16,
}
FUSED = SUITES["kernels"] | SUITES["applied"]
Run = Callable[[], object]


@dataclass
class Contest:
    # Compiles for the named contender, and raises if its results are wrong.
    enter: Callable[[str], Run]
    # The bytes that a call must read and write, or 0 if something else bounds its speed.
    traffic: int = 0


def bytes_in(tree: object) -> int:
    return sum(tensor.nbytes for tensor in tree_leaves(tree))


def enlarged(name: str, least_bytes: float) -> Work:
    """Joins draws of the workload's arguments along the batch. Those with no batch are kept."""
    build = FUSED[name]
    function, first = build()
    largest = max(bytes_in(first), bytes_in(function(*copy.deepcopy(first))))
    count = math.ceil(least_bytes / BOUND_BY_ARITHMETIC.get(name, 1) / largest)
    if name == "transposed_add":
        side = round(len(first[0]) * math.sqrt(count))
        return function, (torch.randn(side, side), torch.randn(side, side))
    if name == "embed_and_pool":
        table, ids, _ = first
        batch = math.ceil(least_bytes / (ids.shape[1] * table[0].nbytes))
        table = torch.randn(len(table) * count, table.shape[1])
        ids = torch.randint(len(table), (batch, ids.shape[1]))
        return function, (table, ids, torch.rand(ids.shape).round())
    draws = zip(*(build()[1] for _ in range(count)), strict=True)
    arguments = [torch.cat(each) if len(each[0]) == len(first[0]) else each[0] for each in draws]
    if name == "nearest_centre":  # Exact sums, or rounding would decide near ties.
        arguments = [(each * 64).round() / 64 for each in arguments]
    return function, tuple(arguments)


def traffic_of(
    name: str, before: tuple[Tensor, ...], after: tuple[Tensor, ...], results: object
) -> int:
    read = bytes_in(before)
    if name == "embed_and_pool":
        table, ids, _ = before
        read += ids.numel() * table[0].nbytes - table.nbytes
    written = [new for old, new in zip(before, after, strict=True) if not torch.equal(old, new)]
    fresh = [each for each in tree_leaves(results) if all(each is not one for one in written)]
    return read + bytes_in(written) + bytes_in(fresh)


def checked_against_eager(
    name: str, work: Work, first: tuple[Tensor, ...] | None = None
) -> Contest:
    """If there are `first` arguments, they are the example from which symbolic code is compiled."""
    function, arguments = work
    written = copy.deepcopy(arguments)
    expected = function(*written)

    def enter(contender: str) -> Run:
        own = copy.deepcopy(arguments)
        if first is not None:
            race.bind(contender, function, first, dynamic=True)()
        run = race.bind(contender, function, own, dynamic=first is not None)
        with torch.compiler.set_stance("fail_on_recompile" if first else "default"):
            race.check(contender, (run(), own), (expected, written))
        return run

    traffic = 0 if name in BOUND_BY_ARITHMETIC else traffic_of(name, arguments, written, expected)
    return Contest(enter, traffic)


def kernel(name: str, least_bytes: float) -> Contest:
    return checked_against_eager(name, enlarged(name, least_bytes))


def bf16_kernel(name: str, least_bytes: float) -> Contest:
    function, arguments = enlarged(name, 2 * least_bytes)
    halves = tuple(each.bfloat16() if each.is_floating_point() else each for each in arguments)
    return checked_against_eager(name, (function, halves))


def symbolic(function: Callable[[Tensor], Tensor], sizes: tuple[int, ...], least: float) -> Contest:
    """The size that is -1 grows to fill `least` bytes. The first call is on a tiny tensor."""
    missing = math.ceil(least / 4 / -math.prod(sizes) / 64) * 64
    # Multiples of 1/4 of either sign, whose sums are exact in any order.
    x = (torch.randn([missing if size == -1 else size for size in sizes]) * 4).round() / 4
    first = torch.randn((10, 20)[: len(sizes)])
    return checked_against_eager("", (function, (x,)), (first,))


def transformer_for(weight_bytes: float) -> tuple[Transformer, Tensor]:
    """A model whose bf16 weights take about that much, and tokens for it."""
    width = 128 * max(round(16 * math.sqrt(weight_bytes / 500e6)), 1)
    model = Transformer(width)
    return model, torch.randint(model.vocabulary, (2, width))


def within_twice_eagers_error(
    start: Callable[[str], Callable[[], list[Tensor]]], exact: list[Tensor]
) -> Contest:
    """bf16 results may be off from `exact`, which is in f32, by twice as much as eager's are."""
    allowed = 2 * error(start("eager")(), exact)

    def enter(contender: str) -> Run:
        run = start(contender)
        off = error(run(), exact)
        assert off <= allowed, f"it is off by {off:.2g}, and eager by {allowed / 2:.2g}"
        return run

    return Contest(enter)


def inference(is_one_token: bool, weight_bytes: float) -> Contest:
    model, tokens = transformer_for(weight_bytes)
    cache = [each.bfloat16() for each in model.random_cache(len(tokens))] if is_one_token else []
    tokens = tokens[:, :1].contiguous() if is_one_token else tokens
    model.bfloat16()
    exact = copy.deepcopy(model).float().logits(tokens, *(each.float() for each in cache))

    def start(contender: str) -> Callable[[], list[Tensor]]:
        own = copy.deepcopy(model)
        run = race.bind(contender, own.logits, (tokens, *copy.deepcopy(cache)), dynamic=False)
        return lambda: [run()]

    return within_twice_eagers_error(start, [exact])


def training_step(weight_bytes: float) -> Contest:
    """The loss under bf16 autocast, its gradients and PyTorch's fused AdamW."""
    model, tokens = transformer_for(weight_bytes / 2)

    def start(contender: str, bf16: bool = True) -> Callable[[], list[Tensor]]:
        step = trainer(contender, copy.deepcopy(model), {"tokens": tokens}, bf16)
        return torch.enable_grad()(step)  # type: ignore[no-any-return]

    return within_twice_eagers_error(start, start("eager", bf16=False)())


def network(build: Callable[[int], Work], least_bytes: float) -> Contest:
    """A public network with random weights, in bf16, on a batch of 32 at the usual size."""
    model, (x,) = race.make(partial(build, math.ceil(32 * least_bytes / 500e6)), seed=0)
    assert isinstance(model, torch.nn.Module)
    model, x = model.bfloat16(), x.bfloat16() if x.is_floating_point() else x
    exact = copy.deepcopy(model).float()(x.float() if x.is_floating_point() else x)

    def start(contender: str) -> Callable[[], list[Tensor]]:
        run = race.bind(contender, copy.deepcopy(model), (x,), dynamic=False)
        return lambda: [run()]

    return within_twice_eagers_error(start, [exact])


def bert(batch: int) -> Work:
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig(num_hidden_layers=6))
    return LastHiddenState(model).eval(), (torch.randint(30000, (batch, 384)),)


def resnet50(batch: int) -> Work:
    from transformers import ResNetConfig, ResNetModel

    model = ResNetModel(ResNetConfig())
    return LastHiddenState(model).eval(), (torch.randn(2 * batch, 3, 224, 224),)


def small(build: Workload, _least_bytes: float) -> Contest:
    torch.backends.cudnn.allow_tf32 = False  # Or results could not be checked to f32's precision.
    return Contest(checked_against_eager("", race.make(build, seed=0)).enter)


BF16_KERNELS = ("bias_gelu", "swiglu", "rotary", "add_layer_norm", "masked_softmax")
# Each contest is made from the least number of bytes that its arguments should have.
CONTESTS: dict[str, dict[str, Callable[[float], Contest]]] = {
    "models": {
        "bf16_prompt": partial(inference, False),
        "bf16_token": partial(inference, True),
        "training_step": training_step,
        "bf16_bert": partial(network, bert),
        "bf16_resnet50": partial(network, resnet50),
    },
    "symbolic": {
        "sum_of_line": partial(symbolic, lambda x: x.sum(), (-1,)),
        "cumsum_of_line": partial(symbolic, lambda x: x.cumsum(0), (-1,)),
        "mean_of_columns": partial(symbolic, lambda x: x.mean(0), (-1, 512)),
        "softmax_of_rows": partial(symbolic, lambda x: x.softmax(1), (-1, 1000)),
        "argmax_of_few_rows": partial(symbolic, lambda x: x.argmax(1), (8, -1)),
        "pointwise": partial(symbolic, lambda x: x.relu() * x + 1, (-1, 1000)),
    },
    "bf16": {f"{name}_bf16": partial(bf16_kernel, name) for name in BF16_KERNELS},
    "kernels": {name: partial(kernel, name) for name in SUITES["kernels"]},
    "applied": {name: partial(kernel, name) for name in SUITES["applied"]},
    "small": {
        name: partial(small, build) for name, build in (SUITES["layers"] | SUITES["models"]).items()
    },
}
