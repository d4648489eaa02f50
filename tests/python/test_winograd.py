"""Frozen 3 x 3 convolutions, which run by Winograd's method."""

import pytest
import torch
import torch.nn.functional as F

import frit


def convolve(x, weight, padding=1, **options):
    filters = frit.as_tensor(weight)
    compiled = frit.compile(
        lambda x: frit.conv2d(x, filters, padding=padding), freeze=True, **options
    )
    result = torch.from_dlpack(compiled(frit.as_tensor(x)))
    assert "Winograd" in compiled.dump("loops")
    return result


def assert_within_the_bound_of_sums(x, weight):
    expected = F.conv2d(x.double(), weight.double(), padding=1)
    terms = F.conv2d(x.double().abs(), weight.double().abs(), padding=1)
    bound = 10 * weight[0].numel() ** 0.5 * torch.finfo(torch.float32).eps * terms
    assert ((convolve(x, weight) - expected).abs() <= bound).all()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("sizes", "features", "padding"),
    [((1, 64, 12, 12), 64, 1), ((3, 144, 9, 7), 80, 0), ((2, 64, 31, 23), 144, 2)],
)
def test_small_integers_give_exact_results(sizes, features, padding, dynamic):
    x = torch.randint(-3, 4, sizes).float()
    weight = torch.randint(1, 4, (features, sizes[1], 3, 3)).float()
    weight *= torch.randint(2, weight.shape) * 2 - 1
    if dynamic:
        x = x.contiguous(memory_format=torch.channels_last)
    result = convolve(x, weight, padding, dynamic=dynamic)
    assert torch.equal(result, F.conv2d(x, weight, padding=padding))


def test_the_bits_do_not_depend_on_the_thread_count():
    x, weight = torch.randn(3, 64, 15, 13), torch.randn(64, 64, 3, 3)
    x[1, 5, 7, 7] = 1e4
    assert torch.equal(convolve(x, weight, threads=1), convolve(x, weight, threads=3))


def test_infinities_and_nan_are_those_of_the_direct_sum():
    x, weight = torch.randn(1, 64, 14, 14), torch.randn(64, 64, 3, 3)
    x[0, 3, 2, 2], x[0, 9, 10, 11], x[0, 0, 13, 0] = torch.inf, torch.nan, 3e38
    for filters in (weight / 8, weight.index_fill(0, torch.tensor(7), torch.inf)):
        expected = frit.conv2d(frit.as_tensor(x), frit.as_tensor(filters), padding=1)
        torch.testing.assert_close(
            convolve(x, filters), torch.from_dlpack(expected), rtol=1e-4, atol=1e-3, equal_nan=True
        )


def test_spikes_and_zeros_in_the_image_keep_the_usual_bound():
    x = torch.randn(1, 64, 20, 20).relu()
    x[:, :, :6] = 0
    x[0, 17, 12, 12] = 1e9
    assert_within_the_bound_of_sums(x, torch.randn(256, 64, 3, 3))


def test_sparse_filters_keep_the_usual_bound():
    x = torch.randn(1, 64, 20, 20).relu()
    assert_within_the_bound_of_sums(x, torch.nn.init.dirac_(torch.empty(64, 64, 3, 3)))
