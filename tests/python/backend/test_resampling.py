"""Resizing, padding and folding, whose gradients PyTorch would capture as general scatters."""

import pytest
import torch
import torch.nn.functional as F
from checks import check, check_gradients, compiled

FUNCTIONS = {
    "nearest": lambda x: F.interpolate(x, scale_factor=(2, 3.0)),
    "nearest_exact": lambda x: F.interpolate(x[0], 9, mode="nearest-exact"),
    "bilinear": lambda x: F.interpolate(x, (4, 13), mode="bilinear", align_corners=True),
    "bicubic": lambda x: F.interpolate(x, size=11, mode="bicubic"),
    "trilinear": lambda x: F.interpolate(x[None], scale_factor=2, mode="trilinear"),
    "fractional": lambda x: F.interpolate(x, scale_factor=1.7, mode="bilinear"),
    "reflect": lambda x: F.pad(x, (2, 3, -1, 4), "reflect"),
    "unfold": lambda x: x.unfold(-2, 3, 2) * 2,
    "fold": lambda x: F.fold(x.flatten(0, 1), (3, 8), (3, 2)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(name):
    check_gradients(
        FUNCTIONS[name], torch.randn(2, 3, 6, 7), dynamic=name in ("bilinear", "unfold")
    )


def test_a_resized_image_keeps_its_layout():
    x = torch.randn(2, 3, 6, 7).contiguous(memory_format=torch.channels_last)
    check(FUNCTIONS["bicubic"], x)


def test_resizing_under_a_transform():
    def function(x):
        return torch.func.jvp(torch.vmap(FUNCTIONS["bilinear"]), (x,), (x + 1,))

    x = torch.randn(2, 2, 3, 6, 7)
    torch.testing.assert_close(compiled(function)(x), function(x))


def test_permuted_bytes_are_resized_to_contiguous_rows():
    x = torch.arange(30, dtype=torch.uint8).view(3, 2, 5).permute(2, 0, 1)
    check(lambda x: F.interpolate(x, scale_factor=2.0), x)


def test_resizing_by_area_keeps_the_channels_last():
    check(lambda x: F.interpolate(x, scale_factor=2.0, mode="area"), torch.randn(3, 6, 5).mT)
