"""The transforms on a GPU, compiled and eager."""

from gpus import GPU, has_gpu  # noqa: F401

import frit


def test_gradients_stay_on_the_gpu():
    x = frit.arange(6.0).view(2, 3).to(GPU)
    each = frit.vmap(frit.grad(lambda row: (row * row).sum()))(x)
    # Outside a compiled function, a pullback is one eager op.
    (pulled,) = frit.vjp(lambda x: x * x, x)[1](frit.ones_like(x))
    for gradient in (each, pulled):
        assert gradient.device == x.device
        assert gradient.tolist() == [[0, 2, 4], [6, 8, 10]]
