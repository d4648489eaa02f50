"""The kernel workloads again in JAX, so that XLA's CPU compiler can race too.

adam_step (in place) and max_pool3d (with indices) have no like-for-like twin.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array, nn


def normalise(x: Array, axis: int) -> Array:
    return (x - x.mean(axis, keepdims=True)) * jax.lax.rsqrt(x.var(axis, keepdims=True) + 1e-5)


def lstm_cell(gates: Array, cell: Array) -> tuple[Array, Array]:
    enter, keep, new, show = jnp.split(gates, 4, 1)
    cell = nn.sigmoid(keep) * cell + nn.sigmoid(enter) * jnp.tanh(new)
    return nn.sigmoid(show) * jnp.tanh(cell), cell


def rms_norm_bf16(x: Array, w: Array) -> Array:
    y = x.astype(jnp.float32)
    return w * (y * jax.lax.rsqrt((y * y).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def group_norm_silu(x: Array, w: Array, b: Array) -> Array:
    y = normalise(x.reshape(x.shape[0], 32, -1), -1).reshape(x.shape)
    return nn.silu(y * w[:, None, None] + b[:, None, None])


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    def cdf(x: Array) -> Array:
        return 0.5 * (1 + jax.lax.erf(x / math.sqrt(2)))

    spread = 0.3 * jnp.sqrt(years)
    d = (jnp.log(spot / strike) + 0.065 * years) / spread
    return spot * cdf(d) - strike * jnp.exp(-0.02 * years) * cdf(d - spread)


def heat_step(u: Array) -> Array:
    p = jnp.pad(u, 1)
    return u + 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)


TWINS: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, b: nn.gelu(x + b, approximate=False),
    "gelu_tanh": lambda x: nn.gelu(x, approximate=True),
    "swiglu": lambda x: nn.silu(x[:, :4096]) * x[:, 4096:],
    "lstm_cell": lstm_cell,
    "add_layer_norm": lambda x, skip, w, b: normalise(x + skip, -1) * w + b,
    "rms_norm_bf16": rms_norm_bf16,
    "masked_softmax": lambda s, hidden: nn.softmax(jnp.where(hidden, -jnp.inf, s * 0.125)),
    "cross_entropy": lambda x, y: -jnp.take_along_axis(nn.log_softmax(x), y[:, None], 1).mean(),
    "rotary": lambda q, cos, sin: q * cos + jnp.concatenate((-q[..., 32:], q[..., :32]), -1) * sin,
    "column_stats": lambda x: (x.var(0, ddof=1), x.mean(0)),
    "group_norm_silu": group_norm_silu,
    "transposed_add": lambda a, b: a + b.T,
    "complex_abs": lambda a, b: jnp.abs(a * b.conj() + a),
    "black_scholes": black_scholes,
    "nearest_centre": lambda p, c: ((p[:, None] - c) ** 2).sum(-1).argmin(1),
    "heat_step": heat_step,
    "embed_and_pool": lambda t, ids, m: (t[ids] * m[..., None]).sum(1) / m.sum(1, keepdims=True),
    "softmax_cumsum": lambda x: nn.softmax(x).cumsum(-1),
}


def bind(workload: str, arguments: tuple[torch.Tensor, ...]) -> Callable[[], Any]:
    jitted, arrays = jax.jit(TWINS[workload]), [jnp.from_dlpack(a) for a in arguments]
    return lambda: jax.block_until_ready(jitted(*arrays))


def to_torch(result: Any) -> list[torch.Tensor]:
    tensors = map(torch.from_dlpack, jax.tree.leaves(result))
    return [t.long() if t.dtype == torch.int32 else t for t in tensors]
