"""The ops that the backend rewrites, forward and backward."""

import math

import pytest
import torch
import torch.nn.functional as F
from checks import check, check_gradients
from torch import randn


def masked_attention(q, k, v):
    mask = torch.ones(5, 5, dtype=torch.bool).tril(-1)  # The first query sees nothing.
    return F.scaled_dot_product_attention(q, k, v, mask, scale=0.3)


def grouped_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def loss(scores):
    classes = torch.tensor([2, 1, 0, 2, 3])
    return F.cross_entropy(scores, classes, torch.arange(1.0, 5.0), ignore_index=1)


LAYERS = {
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (6,), w, b), [(3, 4, 6), (6,), (6,)]),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), [(3, 6, 5), (6,), (6,)]),
    "batch_norm": (lambda x, w: F.batch_norm(x, None, None, w, training=True), [(4, 3, 5), (3,)]),
    "masked_attention": (masked_attention, [(2, 3, 5, 4)] * 3),
    "grouped_attention": (grouped_attention, [(2, 4, 5, 8), (2, 2, 5, 8), (2, 2, 5, 8)]),
    "cross_entropy": (loss, [(5, 4)]),
    "losses_by_row": (
        lambda x: F.nll_loss(x, torch.tensor([2, -100, 0]), reduction="none"),
        [(3, 4)],
    ),
    "loss_of_one": (lambda x: F.nll_loss(x, torch.tensor(2), reduction="none"), [(4,)]),
    "activations": (lambda x: F.selu(x) + F.gelu(x) * F.silu(1 - x), [(7, 3)]),
    "slices": (lambda x: F.pad(x[1:, ::2] * x[0, 1], (1, 2), value=3), [(4, 6)]),
    "indexing": (lambda x: x[:, torch.tensor([2, 0, 2])], [(2, 3, 4)]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients(name):
    function, shapes = LAYERS[name]
    check_gradients(function, *map(randn, shapes))


@pytest.mark.parametrize("name", ["layer_norm", "grouped_attention"])
def test_gradients_with_symbolic_sizes(name):
    function, shapes = LAYERS[name]
    check_gradients(function, *map(randn, shapes), dynamic=True)


def test_batch_norm_updates_its_statistics():
    def function(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True)

    check(function, randn(4, 3, 5), randn(3), torch.rand(3))


def test_batch_norm_in_inference():
    check(F.batch_norm, randn(4, 3, 5), randn(3), torch.rand(3), randn(3), randn(3))


def test_a_masked_row_attends_to_nothing():
    mask = torch.tensor([[0.0, -math.inf], [-math.inf, -math.inf]])
    check(F.scaled_dot_product_attention, randn(2, 3), randn(2, 3), randn(2, 3), mask)
