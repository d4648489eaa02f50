"""Frozen layers of bytes are exact, with the weights and inputs that would saturate or overflow."""

import os
import subprocess
import sys

import numpy as np
import pytest

import frit

SEEDS = range(int(os.environ.get("FRIT_BYTE_SEEDS", "6")))
# Which method a layer takes is checked only for this target.
TARGET = "x86-64-v3"
IS_OTHER_TARGET = os.environ.get("FRIT_TARGET") != TARGET
RANGES = [(0, 60), (0, 127), (100, 150), (60, 190), (255, 255), (0, 255)]


def activations(random, shape, low, high):
    """A few of them are as far from the others as can be."""
    values = random.integers(low, high + 1, shape)
    strays = random.random(shape) < 0.01
    return frit.as_tensor(np.where(strays, random.choice([0, 255], shape), values).astype(np.uint8))


def weights(random, shape, axis=0):
    values = random.integers(-128, 128, shape, dtype=np.int8)
    by_feature = np.moveaxis(values, axis, 0)
    by_feature[0], by_feature[1] = -128, 127
    return frit.as_tensor(values)


def loops_if_exact(layer, inputs, **options):
    compiled = frit.compile(layer, freeze=True, **options)
    for x in inputs:
        np.testing.assert_array_equal(compiled(x).numpy(), layer(x).numpy())
    return compiled.dump("loops")


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_are_exact_however_their_inputs_spread(seed):
    random = np.random.default_rng(seed)
    groups, channels = [(1, 40), (2, 36), (1, 32)][seed % 3]
    filters = weights(random, (groups * 197, channels, 3, 3))
    stride, padding, dilation = (int(random.choice(each)) for each in ([1, 2], [0, 1, 3], [1, 2]))
    zero = int(random.choice([0, 0, 131]))

    def layer(x):
        centred = x.int() - zero if zero else x.int()
        return frit.conv2d(centred, filters.int(), None, stride, padding, dilation, groups)

    images = [activations(random, (2, groups * channels, 7, 6), *each) for each in RANGES]
    assert "dot products of u8" in loops_if_exact(layer, images) or IS_OTHER_TARGET


@pytest.mark.parametrize(
    ("channels", "taps", "stride", "padding"),
    [(3, 7, 2, 3), (3, 4, 4, 0), (1, 3, 2, 2), (5, 2, 2, 3)],
)
def test_odd_channels_share_their_words_with_the_next_pixel(channels, taps, stride, padding):
    random = np.random.default_rng(taps)
    filters = weights(random, (24, channels, taps, taps))

    def layer(x):
        return frit.conv2d(x.int() - 131, filters.int(), None, stride, padding)

    images = [activations(random, (2, channels, 13, width), 0, 255) for width in (14, 15)]
    loops_if_exact(layer, images, dynamic=False)
    loops_if_exact(layer, images, dynamic=True)


@pytest.mark.parametrize("stride", [1, 2])
def test_transposed_convolutions_are_exact(stride):
    random = np.random.default_rng(stride)
    filters = weights(random, (32, 200, 3, 3), axis=1)

    def layer(x):
        return frit.conv_transpose2d(x.int(), filters.int(), stride=stride, padding=1)

    images = [activations(random, (1, 32, 7, 6), *each) for each in RANGES]
    assert "dot products of u8" in loops_if_exact(layer, images) or IS_OTHER_TARGET


def test_matmuls_that_share_their_rows_are_exact_at_any_size():
    random = np.random.default_rng(0)
    first, second = weights(random, (200, 264)), weights(random, (259, 264))

    def layer(x):
        rows = x.int() - 77
        return frit.cat([rows @ first.int().t(), (rows @ (second.int() + 5).t()).relu()], 1)

    inputs = [activations(random, (m, 264), *each) for m in (31, 2, 13) for each in RANGES]
    loops = loops_if_exact(layer, inputs, dynamic_axes={0: [0]})
    assert "dot products of u8" in loops or IS_OTHER_TARGET


@pytest.mark.parametrize(("channels", "padding"), [(64, 0), (160, 2), (896, 1), (928, 1)])
def test_winograd_is_exact_up_to_the_largest_sums(channels, padding):
    """The greatest products are 255 * 255, and four times their sum must fit in 32 bits."""
    random = np.random.default_rng(channels)
    filters = weights(random, (64, channels, 3, 3))
    zeros = weights(random, (64, 1, 1, 1)).flip(0).roll(2, 0)
    compiled = frit.compile(
        lambda x: frit.conv2d(x.int() - 255, filters.int() - zeros.int(), padding=padding),
        freeze=True,
    )
    centred = filters.numpy().astype(np.float64) - zeros.numpy()
    assert centred.min() == -255
    side = 13 - 2 * padding
    for low, high in [(0, 0), (0, 255)]:
        x = random.integers(low, high + 1, (1, channels, side, side - 1), dtype=np.uint8)
        padded = np.pad(x[0] - 255.0, [(0, 0), (padding, padding), (padding, padding)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        expected = np.tensordot(centred, windows, ([1, 2, 3], [0, 3, 4]))
        np.testing.assert_array_equal(compiled(frit.as_tensor(x)).numpy()[0], expected)
    assert ("Winograd" in compiled.dump("loops")) == (channels < 928) or IS_OTHER_TARGET


@pytest.mark.skipif("FRIT_TARGET" in os.environ, reason="a target is already forced")
def test_the_same_holds_without_vnni():
    environment = {**os.environ, "FRIT_TARGET": TARGET}
    subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=environment, check=True)
