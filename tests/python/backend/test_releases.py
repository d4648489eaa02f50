"""Where releases of PyTorch differ, PyTorch code gives what the installed one gives, or raises."""

import pytest
import torch
import torch.nn.functional as F
from checks import assert_like_eager, check, compiled
from support import FLOATS

import frit
from frit.backend import releases


def angles(tensors):
    return [each.angle() for each in tensors]


def shrink(image):
    size = 5, image.shape[-1] // 4
    return F.interpolate(image, size, mode="bicubic", antialias=True)


def test_the_angle_of_a_negative_zero():
    values = torch.tensor([0.0, -0.0, -1.0, 2.0, torch.nan, -torch.inf])
    tensors = [values.to(dtype) for dtype in (*FLOATS, torch.complex64)]
    check(angles, tensors)
    assert_like_eager(frit.compile(angles), angles, tensors)


def test_the_angle_follows_a_release_that_ignores_the_sign_of_zero(monkeypatch):
    monkeypatch.setattr(releases, "angle_sees_sign_of_zero", lambda: False)
    (result,) = frit.compile(angles)([torch.tensor([-0.0, -1.0])])
    torch.testing.assert_close(result, torch.tensor([0, torch.pi]))


def ways_to_halves(zeros, wide, number):
    half, mask, first = zeros.dtype, zeros == 0, torch.zeros(1, dtype=torch.int64)
    written = zeros.clone()
    written[0], written[1], written[2:] = number, wide[0], wide[2:]
    return [
        *(wide.to(half), wide[:1].sum(dtype=half), zeros.clone().add_(wide), written),
        *(torch.full((3,), number, dtype=half), zeros.clone().fill_(number)),
        *(zeros + wide[0], zeros + number, zeros.clamp(min=number)),
        *(torch.where(mask, number, zeros), zeros.masked_fill(mask, number)),
        *(F.pad(zeros, (1, 0), value=number)[:1], zeros.scatter(0, first, number)[:1]),
        *(F.hardtanh(zeros, number, 2), F.threshold(zeros, 1, number)),
        *((zeros / zeros).nan_to_num(number), zeros.add(zeros + 1, alpha=number)),
    ]


def above_tie(half):
    number = 1 + torch.finfo(half).eps / 2 + 2**-40
    return torch.zeros(3, dtype=half), torch.full((3,), number, dtype=torch.float64), number


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_f64_rounds_to_a_half(half):
    for ours in (compiled(ways_to_halves), frit.compile(ways_to_halves)):
        assert_like_eager(ours, ways_to_halves, *above_tie(half), rtol=0, atol=0)


def test_halves_follow_a_release_that_rounds_twice(monkeypatch):
    monkeypatch.setattr(releases, "rounds_to_halves_twice", lambda: True)
    for ours in (compiled(ways_to_halves), frit.compile(ways_to_halves)):
        results = ours(*above_tie(torch.float16))
        assert [set(each.flatten().tolist()) for each in results] == [{1}] * len(results)


@pytest.mark.filterwarnings("ignore:frit.*falls back")
@pytest.mark.parametrize("dynamic", [False, True])
def test_antialiasing_to_one_column(dynamic):
    ours = compiled(shrink, dynamic, fallback=True)
    for width in (14, 6):
        assert_like_eager(ours, shrink, torch.randn(2, 3, 11, width))


def test_antialiasing_to_one_column_raises_under_a_release_that_misreads_it(monkeypatch):
    monkeypatch.setattr(releases, "antialiasing_misreads_one_column", lambda: True)
    ours = frit.compile(shrink, dynamic=True)
    assert_like_eager(ours, shrink, torch.randn(2, 3, 11, 14))
    with pytest.raises(frit.UnsupportedError, match="one column"):
        ours(torch.randn(2, 3, 11, 6))


def test_the_gradient_of_clamp_follows_a_release_that_passes_it_at_a_bound(monkeypatch):
    monkeypatch.setattr(releases, "clamp_passes_gradient_at_bound", lambda: True)
    x = torch.tensor([-3.0, 0.0, 0.5, 1.0, 3.0])
    slopes = frit.grad(lambda x: x.clamp(0, 1).sum())(x)
    assert slopes.tolist() == [0, 1, 1, 1, 0]
    slopes = frit.grad(lambda low: x.clamp_min(low).sum())(torch.zeros(5))
    assert slopes.tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("dynamic", [False, True])
def test_transforms_and_unpooling_have_eagers_strides(dynamic):
    def function(image, pooled, places):
        spectrum = torch.fft.rfftn(image)
        others = torch.fft.rfftn(image, dim=(2, 0, 1)), torch.fft.fftn(image)
        unpooled = F.max_unpool2d(pooled, places, 2)
        return spectrum, torch.fft.irfftn(spectrum * 2, image.shape), others, unpooled

    image = torch.randn(2, 3, 4, 6).contiguous(memory_format=torch.channels_last)
    given = image, *F.max_pool2d(image, 2, return_indices=True)
    check(function, *given, dynamic=dynamic)
    assert_like_eager(frit.compile(function, dynamic=dynamic), function, *given)


@pytest.mark.parametrize("dynamic", [False, True])
def test_index_fill_keeps_the_layout_of_its_input(dynamic):
    def function(x, index):
        return (
            x.index_fill(1, index, 3),
            x.index_fill(0, index, x.sum()),
            x.T.index_fill(0, index, 1),
        )

    check(function, torch.arange(20.0).view(4, 5).T, torch.tensor([1, -1]), dynamic=dynamic)


def test_take_with_an_index_of_rank_zero():
    check(torch.take, torch.randn(3, 2), torch.tensor(-2))
