"""The suite `applied`: fused kernels from outside language models, with ragged sizes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, rand, randint, randn
from workloads import Work, suite


@suite("applied")
def normalise_image() -> Work:
    def f(image: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        planes = image.permute(0, 3, 1, 2).float() / 255
        return ((planes - mean[:, None, None]) / deviation[:, None, None]).contiguous()

    return f, (randint(256, (6, 375, 501, 3), dtype=torch.uint8), rand(3), rand(3) + 0.5)


@suite("applied")
def rgb_to_yuv() -> Work:
    def f(image: Tensor) -> Tensor:
        r, g, b = image.unbind(-1)
        y = 0.299 * r + 0.587 * g + 0.114 * b
        return torch.stack((y, 0.492 * (b - y), 0.877 * (r - y)), -1)

    return f, (rand(721, 1283, 3),)


@suite("applied")
def sobel_edges() -> Work:
    def f(image: Tensor) -> Tensor:
        p = F.pad(image, (1, 1, 1, 1), mode="replicate")
        rows = p[..., :-2, :] + 2 * p[..., 1:-1, :] + p[..., 2:, :]
        columns = p[..., :-2] + 2 * p[..., 1:-1] + p[..., 2:]
        across, down = rows[..., 2:] - rows[..., :-2], columns[..., 2:, :] - columns[..., :-2, :]
        return (across * across + down * down).sqrt()

    return f, (rand(3, 717, 1021),)


@suite("applied")
def box_overlaps() -> Work:
    def area(box: Tensor) -> Tensor:
        return (box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1])

    def f(a: Tensor, b: Tensor) -> Tensor:
        low, high = torch.max(a[:, None, :2], b[:, :2]), torch.min(a[:, None, 2:], b[:, 2:])
        shared = (high - low).clamp(min=0).prod(-1)
        return shared / (area(a)[:, None] + area(b) - shared)

    corner = torch.tensor([0.0, 0.0, 1.0, 1.0])
    return f, (rand(1203, 4) + corner * 1.1, rand(997, 4) + corner * 1.1)


@suite("applied")
def upsample_and_add() -> Work:
    def f(coarse: Tensor, fine: Tensor) -> Tensor:
        return (F.interpolate(coarse, scale_factor=2.0, mode="bilinear") + fine).relu()

    return f, (randn(2, 48, 75, 101), randn(2, 48, 150, 202))


@suite("applied")
def pool_channels_last() -> Work:
    def f(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return F.max_pool2d((x * scale[:, None, None] + shift[:, None, None]).relu(), 3, 2, 1)

    x = randn(3, 72, 113, 113).contiguous(memory_format=torch.channels_last)
    return f, (x, randn(72), randn(72))


@suite("applied")
def focal_loss() -> Work:
    def f(logits: Tensor, target: Tensor) -> Tensor:
        p = logits.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        hit = p * target + (1 - p) * (1 - target)
        return ((0.25 * target + 0.75 * (1 - target)) * entropy * (1 - hit) ** 2).mean()

    return f, (randn(15001, 91), (rand(15001, 91) < 0.1).float())


@suite("applied")
def dice_loss() -> Work:
    def f(logits: Tensor, labels: Tensor) -> Tensor:
        p = logits.softmax(1)
        truth = labels[:, None] == torch.arange(21, device=labels.device)[:, None, None]
        return 1 - (2 * (p * truth).sum((0, 2, 3)) / (p + truth).sum((0, 2, 3))).mean()

    return f, (randn(3, 21, 161, 161), randint(21, (3, 161, 161)))


@suite("applied")
def layer_norm_gradient() -> Work:
    def f(grad: Tensor, x: Tensor, w: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
        unit, g = (x - mean) * scale, grad * w
        dx = scale * (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True))
        return dx, (grad * unit).sum(0), grad.sum(0)

    rows, width = 1571, 1000
    statistics = randn(rows, 1), rand(rows, 1) + 0.5
    return f, (randn(rows, width), randn(rows, width), randn(width), *statistics)


@suite("applied")
def distillation_gradient() -> Work:
    def f(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
        log_p, log_q = (teacher / 2).log_softmax(-1), (student / 2).log_softmax(-1)
        loss = F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)
        return loss, (log_q.exp() - log_p.exp()) / 2

    return f, (randn(60001, 10), randn(60001, 10))


@suite("applied")
def n_body() -> Work:
    def f(position: Tensor, mass: Tensor) -> Tensor:
        apart = position[None] - position[:, None]
        pull = mass * ((apart * apart).sum(-1) + 0.01).rsqrt() ** 3
        return (pull[..., None] * apart).sum(1)

    return f, (randn(1009, 3), rand(1009))


@suite("applied")
def wave_step_f64() -> Work:
    def f(now: Tensor, before: Tensor, speed: Tensor) -> Tensor:
        around = sum(now.roll(shift, axis) for axis in range(3) for shift in (-1, 1))
        return 2 * now - before + speed * (around - 6 * now)

    return f, tuple(rand(83, 90, 101, dtype=torch.float64) for _ in range(3))


@suite("applied")
def mixture_likelihood_f64() -> Work:
    def f(x: Tensor, mean: Tensor, deviation: Tensor, weight: Tensor) -> Tensor:
        z = (x[:, None] - mean) / deviation
        density = -0.5 * z * z - deviation.log() - 0.5 * math.log(2 * math.pi)
        return (density + weight.log()).logsumexp(-1)

    parameters = (rand(7, dtype=torch.float64) + 0.5 for _ in range(3))
    return f, (randn(100003, dtype=torch.float64), *parameters)


@suite("applied")
def haversine() -> Work:
    def f(a: Tensor, b: Tensor) -> Tensor:
        half = ((a - b) / 2).sin() ** 2
        return 12742 * (half[:, 0] + a[:, 0].cos() * b[:, 0].cos() * half[:, 1]).sqrt().asin()

    return f, (rand(500009, 2), rand(500009, 2))


@suite("applied")
def fir_filter() -> Work:
    def f(signal: Tensor, taps: Tensor) -> Tensor:
        return (F.pad(signal, (30, 0)).unfold(-1, 31, 1) * taps).sum(-1)

    return f, (randn(6, 44101), randn(31))


@suite("applied")
def spectrogram_decibels() -> Work:
    def f(spectrum: Tensor) -> Tensor:
        power = spectrum.real**2 + spectrum.imag**2
        level = 10 * power.clamp(min=1e-10).log10()
        return torch.maximum(level, level.amax((1, 2), keepdim=True) - 80).mT.contiguous()

    return f, (randn(5, 513, 431, dtype=torch.complex64),)


@suite("applied")
def moments() -> Work:
    def f(x: Tensor) -> tuple[Tensor, ...]:
        z = (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True)
        return (z**3).mean(1), (z**4).mean(1), x.amin(1), x.amax(1)

    return f, (rand(37, 1201, 53) ** 2,)


@suite("applied")
def drawdown() -> Work:
    def f(returns: Tensor) -> Tensor:
        wealth = returns.log1p().cumsum(1).exp()
        return (1 - wealth / wealth.cummax(1).values).amax(1)

    return f, (randn(3001, 757) * 0.01,)


@suite("applied")
def quantise_rows_f16() -> Work:
    def f(x: Tensor) -> tuple[Tensor, Tensor]:
        scale = x.abs().amax(-1, keepdim=True).float() / 127
        return (x.float() / scale).round().clamp(-128, 127).to(torch.int8), scale

    return f, (randn(1531, 2500).half(),)


@suite("applied")
def unpack_four_bits() -> Work:
    def f(packed: Tensor, scale: Tensor) -> Tensor:
        nibbles = torch.stack((packed & 15, packed >> 4), -1).view(len(packed), -1, 64)
        return ((nibbles.float() - 8) * scale[..., None]).bfloat16().flatten(1)

    return f, (randint(256, (1100, 1376), dtype=torch.uint8), rand(1100, 43))
