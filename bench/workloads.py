"""The work on which frit is compared with its peers.

A workload builds `(function, arguments)` in PyTorch. The suites:
kernels (bound by fusion), layers (bound by matrix products), models (whole networks),
and applied (applied_workloads.py).
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, rand, randn

Work = tuple[Callable[..., Any], tuple[Tensor, ...]]
Workload = Callable[[], Work]
SUITES: dict[str, dict[str, Workload]] = {}


def suite(name: str) -> Callable[[Workload], Workload]:
    def add(build: Workload) -> Workload:
        SUITES.setdefault(name, {})[build.__name__] = build
        return build

    return add


@suite("kernels")
def bias_gelu() -> Work:
    return lambda x, b: F.gelu(x + b), (randn(1024, 3072), randn(3072))


@suite("kernels")
def gelu_tanh() -> Work:
    def f(x: Tensor) -> Tensor:
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    return f, (randn(1024, 3072),)


@suite("kernels")
def swiglu() -> Work:
    def f(x: Tensor) -> Tensor:
        gate, up = x.chunk(2, -1)
        return F.silu(gate) * up

    return f, (randn(512, 8192),)


@suite("kernels")
def lstm_cell() -> Work:
    def f(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        enter, keep, new, show = torch.unsafe_chunk(gates, 4, 1)
        cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return show.sigmoid() * cell.tanh(), cell

    return f, (randn(256, 4096), randn(256, 1024))


@suite("kernels")
def add_layer_norm() -> Work:
    def f(x: Tensor, skip: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.layer_norm(x + skip, (768,), w, b)

    return f, (randn(2048, 768), randn(2048, 768), randn(768), randn(768))


@suite("kernels")
def rms_norm_bf16() -> Work:
    def f(x: Tensor, w: Tensor) -> Tensor:
        y = x.float()
        return w * (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    return f, (randn(1024, 2048).bfloat16(), randn(2048).bfloat16())


@suite("kernels")
def masked_softmax() -> Work:
    def f(scores: Tensor, hidden: Tensor) -> Tensor:
        return (scores * 0.125).masked_fill(hidden, -math.inf).softmax(-1)

    return f, (randn(4, 12, 256, 256), torch.ones(256, 256, dtype=torch.bool).triu(1))


@suite("kernels")
def cross_entropy() -> Work:
    return lambda x, y: F.cross_entropy(x, y), (randn(128, 32000), torch.randint(32000, (128,)))


@suite("kernels")
def rotary() -> Work:
    def f(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return q * cos + torch.cat((-q[..., 32:], q[..., :32]), -1) * sin

    return f, (randn(4, 16, 512, 64), randn(512, 64), randn(512, 64))


@suite("kernels")
def adam_step() -> Work:
    def f(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
        m.mul_(0.9).add_(g, alpha=0.1)
        v.mul_(0.999).addcmul_(g, g, value=0.001)
        return p.sub_(1e-3 * m / (v.sqrt() + 1e-8))

    n = 1 << 20
    return f, (randn(n), randn(n), randn(n), rand(n))


@suite("kernels")
def column_stats() -> Work:
    return lambda x: torch.var_mean(x, 0), (randn(4096, 1000) + 100,)


@suite("kernels")
def group_norm_silu() -> Work:
    def f(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.silu(F.group_norm(x, 32, w, b))

    return f, (randn(2, 320, 64, 64), randn(320), randn(320))


@suite("kernels")
def transposed_add() -> Work:
    return lambda a, b: a + b.T, (randn(1500, 1500), randn(1500, 1500))


@suite("kernels")
def max_pool3d() -> Work:
    def f(x: Tensor) -> Any:
        return F.max_pool3d(x.relu(), 3, 2, 1, return_indices=True)

    return f, (randn(2, 16, 16, 56, 56),)


@suite("kernels")
def complex_abs() -> Work:
    a, b = (randn(1 << 20, dtype=torch.complex64) for _ in range(2))
    return lambda a, b: (a * b.conj() + a).abs(), (a, b)


@suite("kernels")
def black_scholes() -> Work:
    def cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + torch.erf(x / math.sqrt(2)))

    def f(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
        spread = 0.3 * years.sqrt()
        d = ((spot / strike).log() + 0.065 * years) / spread
        return spot * cdf(d) - strike * (-0.02 * years).exp() * cdf(d - spread)

    return f, tuple(rand(1 << 20) + 0.5 for _ in range(3))


@suite("kernels")
def nearest_centre() -> Work:
    def f(points: Tensor, centres: Tensor) -> Tensor:
        return (points[:, None] - centres).pow(2).sum(-1).argmin(1)

    return f, (randn(20000, 3), randn(64, 3))


@suite("kernels")
def heat_step() -> Work:
    def f(u: Tensor) -> Tensor:
        p = F.pad(u, (1, 1, 1, 1))
        return u + 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)

    return f, (randn(1500, 1500),)


@suite("kernels")
def embed_and_pool() -> Work:
    def f(table: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        return (F.embedding(ids, table) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    return f, (randn(30000, 384), torch.randint(30000, (64, 128)), rand(64, 128).round())


@suite("kernels")
def softmax_cumsum() -> Work:
    return lambda x: x.softmax(-1).cumsum(-1), (randn(64, 32000),)


@suite("layers")
def feed_forward() -> Work:
    net = nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768), nn.LayerNorm(768))
    return net.eval(), (randn(256, 768),)


@suite("layers")
def feed_forward_one_token() -> Work:
    net = nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768), nn.LayerNorm(768))
    return net.eval(), (randn(1, 768),)


@suite("layers")
def square_matmul() -> Work:
    return lambda a, b: a @ b, (randn(1024, 1024), randn(1024, 1024))


@suite("layers")
def causal_attention() -> Work:
    def f(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return f, tuple(randn(1, 12, 512, 64) for _ in range(3))


@suite("layers")
def conv_block() -> Work:
    net = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
    return net.eval(), (randn(4, 64, 56, 56),)


@suite("layers")
def separable_conv() -> Work:
    depthwise = nn.Conv2d(144, 144, 3, padding=1, groups=144)
    net = nn.Sequential(
        nn.Conv2d(24, 144, 1), nn.ReLU6(), depthwise, nn.ReLU6(), nn.Conv2d(144, 24, 1)
    )
    return net.eval(), (randn(4, 24, 56, 56),)


class LastHiddenState(nn.Module):  # type: ignore[misc]
    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x, **self.options).last_hidden_state


@suite("models")
def minilm() -> Work:
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return LastHiddenState(BertModel(config)).eval(), (torch.randint(30000, (4, 64)),)


@suite("models")
def distilgpt2() -> Work:
    from transformers import GPT2Config, GPT2Model

    model = GPT2Model(GPT2Config(n_layer=6))
    return LastHiddenState(model, use_cache=False).eval(), (torch.randint(50000, (1, 128)),)


@suite("models")
def small_llama() -> Work:
    from transformers import LlamaConfig, LlamaModel

    config = LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=8,
        num_attention_heads=9,
        num_key_value_heads=3,
    )
    return LastHiddenState(LlamaModel(config), use_cache=False).eval(), (
        torch.randint(30000, (1, 32)),
    )


@suite("models")
def resnet18() -> Work:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic")
    return LastHiddenState(ResNetModel(config)).eval(), (randn(1, 3, 224, 224),)


def image_model(name: str, **options: Any) -> Work:
    import timm

    return timm.create_model(name, **options).eval(), (randn(1, 3, 224, 224),)


@suite("served")
def mobilenet() -> Work:
    return image_model("mobilenetv3_large_100")


@suite("served")
def resnet50() -> Work:
    return image_model("resnet50", zero_init_last=False)


@suite("served")
def vit() -> Work:
    return image_model("vit_small_patch16_224")
