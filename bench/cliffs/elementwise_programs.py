"""Programs that compute or move each element by itself."""

from typing import Any

import torch
import torch.nn.functional as F
from program import Programs, case, channels_last, family, mask, random_case, real, unit, whole
from torch import Tensor, bfloat16, complex64, float16, float64, int16, int32, special, uint8


@family
def arithmetic(n: int) -> Programs:
    count = 1_000_003 * n
    x, p = real(count), unit(count)
    d, h = real(count // 2, dtype=float64), real(count, dtype=bfloat16)
    yield case("add", torch.add, x, x, also="sym")
    yield case("divide", torch.div, x, p, also="grad")
    yield case("remainder", lambda x: (x * 1000) % 6.2831853, x, also="sym")
    yield case("remainder_of_tensors", torch.remainder, x, p)
    yield case("remainder_f64", lambda x: x % 0.37, d)
    yield case("fmod", lambda x: torch.fmod(x, 0.3), x)
    yield case("floor_divide", lambda x: x // 0.3, x)
    yield case("round_decimals", lambda x: x.round(decimals=2), x)
    yield case("clamp", lambda x: x.clamp(-1, 1), x, also="grad")
    yield case("where", torch.where, mask(count), x, x)
    yield case("lerp", torch.lerp, x, x, p)
    yield case("maximum", torch.maximum, x, x, also="grad")
    yield case("nan_to_num", torch.nan_to_num, x)
    yield case("compare", torch.lt, x, x)
    yield case("frexp", torch.frexp, x)
    yield case("nextafter", torch.nextafter, x, x)
    yield case("add_bf16", torch.add, h, h)
    yield case("scale_f16", lambda x: x * 3, real(count, dtype=float16))
    yield case("add_in_place", lambda x, y: x.add_(y), x, x)
    yield case("to_bf16", lambda x: x.bfloat16(), x)
    yield case("to_i64", lambda x: x.long(), x)
    yield case("to_u8", lambda x: (x * 255).to(uint8), p)


@family
def broadcasts(n: int) -> Programs:
    yield case("rows_of_3", torch.mul, real(300_001 * n, 3), real(3), also="sym grad")
    yield case("rows_of_7", torch.mul, real(150_001 * n, 7), real(7), also="sym")
    yield case("column_by_5", torch.sub, real(200_001 * n, 5), real(200_001 * n, 1), also="grad")
    yield case("rows_of_17", torch.add, real(60_001 * n, 17), real(17))
    yield case("outer", torch.outer, real(1001 * n), real(999))
    yield case("channels_7x7", torch.mul, real(40 * n, 512, 7, 7), real(512, 1, 1), also="grad sym")
    yield case("channels_last", torch.add, channels_last(8 * n, 3, 201, 203), real(3, 1, 1))
    yield case("transposed", lambda a, b: a + b.T, real(1001 * n, 999), real(999, 1001 * n))
    yield case("every_other", lambda x: x[:, ::2] + x[:, 1::2], real(1000 * n, 2000), also="grad")
    yield case("every_ninth", lambda x: x[::9] * 2, real(3_000_000 * n))
    yield case("mixed_layouts", torch.add, *(f(4 * n, 64, 56, 56) for f in (real, channels_last)))


@family
def integers(n: int) -> Programs:
    count = 500_009 * n
    i, j = whole(1 << 40, count), whole(1 << 30, count, dtype=int32)
    b = whole(256, 4 * count, dtype=uint8)
    yield case("divide_by_number", lambda i: i // 7, i)
    yield case("remainder_by_number", lambda i: i % 1_000_003, i, also="sym")
    yield case("remainder_i64", lambda i, j: i % (j + 1), i, whole(1000, count))
    yield case("divide_i32", lambda i, j: i // (j + 1), j, whole(1000, count, dtype=int32))
    yield case("hash", lambda i: (i * 2654435761) ^ (i >> 13), i)
    yield case("power", lambda i, j: i**j, whole(9, count), whole(9, count))
    yield case("bytes", lambda a, b: (a >> 1) + (b >> 1), b, b)
    yield case("multiply_i16", torch.mul, *[whole(99, 2 * count, dtype=int16)] * 2)
    yield case("logic", lambda a, b: a & ~b, mask(4 * count), mask(4 * count))
    yield case("isin", torch.isin, whole(1000, count // 4), whole(1000, 20))


@family
def functions(n: int) -> Programs:
    count = 300_007 * n
    x, p, d = real(count), unit(count), unit(count, dtype=float64)
    for name in ("exp", "sin", "tan", "tanh", "atan", "asinh", "erf", "erfc", "sigmoid", "sinc"):
        yield case(name, getattr(torch, name), x)
    for name in ("log", "acos", "rsqrt", "logit", "erfinv", "lgamma", "digamma", "i0"):
        yield case(name, getattr(torch, name), p)
    for name in ("exp", "log", "cos", "tanh", "erf", "erfc", "lgamma"):
        yield case(f"{name}_f64", getattr(torch, name), d)
    yield case("sin_of_large", lambda x: (x * 1e6).sin(), x)
    yield case("pow", torch.pow, p, x, also="grad")
    yield case("pow_f64", torch.pow, d, d)
    yield case("atan2", torch.atan2, x, x)
    yield case("logaddexp", torch.logaddexp, x, x)
    yield case("xlogy", torch.xlogy, x, p)
    yield case("ndtri", special.ndtri, p)
    yield case("log_ndtr", special.log_ndtr, x)
    yield case("trigamma", lambda x: torch.polygamma(1, x), p)
    for name in ("gelu", "silu", "mish", "softplus", "elu", "logsigmoid"):
        yield case(name, getattr(F, name), x, also="grad")
    yield case("prelu", F.prelu, real(8 * n, 64, 31, 31), real(64), also="grad")
    yield case("glu", F.glu, real(1000 * n, 602), also="grad")


@family
def complex_numbers(n: int) -> Programs:
    z = real(400_009 * n, dtype=complex64)
    yield case("multiply", torch.mul, z, z, also="sym")
    yield case("divide", torch.div, z, z)
    yield case("exp", torch.exp, z)
    yield case("angle", torch.angle, z)
    yield case("polar", torch.polar, unit(400_009 * n), real(400_009 * n))
    yield case("sum", lambda z: z.sum(0), real(1000 * n, 500, dtype=complex64))
    yield case(
        "matmul", torch.mm, real(200 * n, 200, dtype=complex64), real(200, 200, dtype=complex64)
    )


@family
def copies(n: int) -> Programs:
    x, image = real(1001 * n, 999), real(4 * n, 32, 93, 95)

    def cat(dim: int) -> Any:
        return lambda *pieces: torch.cat(pieces, dim)

    def padding(mode: str) -> Any:
        return lambda x: F.pad(x, (2, 2, 2, 2), mode)

    def flat_transpose(x: Tensor) -> Tensor:
        return x.transpose(-1, -2).contiguous()

    yield case("clone", torch.clone, x)
    yield case("transpose", flat_transpose, x, also="sym")
    yield case("transpose_1024", flat_transpose, real(1024 * n, 1024))
    yield case("transpose_bytes", flat_transpose, whole(256, 2000 * n, 2000, dtype=uint8))
    yield case("transpose_bf16", flat_transpose, real(1500 * n, 1000, dtype=bfloat16))
    yield case("transpose_6_columns", flat_transpose, real(200_000 * n, 6))
    yield case("transpose_6_rows", flat_transpose, real(6, 200_000 * n))
    yield case("transpose_8x8", flat_transpose, real(20_000 * n, 8, 8))
    yield case("heads", lambda x: x.transpose(1, 2).contiguous(), real(8 * n, 197, 12, 64))
    yield case("to_channels_last", lambda x: x.permute(0, 2, 3, 1).contiguous(), image, also="sym")
    yield case("to_planes", lambda x: x.permute(2, 0, 1).contiguous(), whole(256, 999 * n, 999, 3))
    yield case("pixel_shuffle", lambda x: F.pixel_shuffle(x, 4), image, also="grad")
    yield case("pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 8), real(4 * n, 3, 320, 320))
    yield case("flip", lambda x: x.flip(-1), x)
    yield case("flip_channels", lambda x: x.flip(-1), whole(256, 999 * n, 999, 3, dtype=uint8))
    yield case("rot90", torch.rot90, x)
    yield case("roll", lambda x: x.roll((3, 5), (0, 1)), x, also="sym")
    yield case("repeat", lambda x: x.repeat(1, 50), real(4000 * n, 5), also="grad")
    yield case("repeat_interleave", lambda x: x.repeat_interleave(5), real(200_000 * n))
    yield case("tril", torch.tril, x)
    yield case("diag_embed", torch.diag_embed, real(2000 * n, 23))
    yield case("cat_rows", cat(0), x, x, also="sym")
    yield case("cat_a_column", cat(1), real(100_000 * n, 9), real(100_000 * n, 1), also="sym")
    yield case("cat_6_wide", cat(1), *[real(1000 * n, 150 + k) for k in range(6)], also="sym")
    yield case("cat_40_narrow", cat(1), *[real(5000 * n, 1 + k % 7) for k in range(40)])
    yield case("stack_5_last", lambda *xs: torch.stack(xs, -1), *[real(200_000 * n)] * 5)
    yield case("stack_12_last", lambda *xs: torch.stack(xs, -1), *[real(80_000 * n)] * 12)
    yield case("unbind", lambda x: [c * 2 for c in x.unbind(1)], real(150_000 * n, 6), also="grad")
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield case(f"pad_{mode}", padding(mode), image, also="grad sym")
    yield case("pad_small_planes", padding("constant"), real(32 * n, 256, 7, 7))
    yield case("frames", lambda x: x.unfold(1, 400, 160) * 2, real(8 * n, 48_000), also="grad")
    yield case("one_hot", lambda i: F.one_hot(i, 10), whole(10, 50_000 * n))
    yield case("arange", lambda x: torch.arange(x.numel()), x)
    yield case("zeros", torch.zeros_like, x)


@family
def random(n: int) -> Programs:
    p = unit(200_003 * n)
    yield random_case("uniform", torch.rand_like, p)
    yield random_case("normal", torch.randn_like, p)
    yield random_case("integers", lambda x: torch.randint_like(x, 1000), p)
    yield random_case("bernoulli", torch.bernoulli, p)
    yield random_case("dropout", lambda x: F.dropout(x, 0.1), p)
    yield random_case("permutation", lambda x: torch.randperm(len(x)), p)
    yield random_case("multinomial", lambda p: torch.multinomial(p, 1), unit(2000 * n, 100))
