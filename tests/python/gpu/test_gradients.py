"""The transforms and control flow on a GPU, compiled and eager."""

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


def test_transforms_reach_the_library_calls():
    def loss(weight, filters, image):
        maps = frit.conv2d(image[None], filters).flatten(2)
        attended = frit.scaled_dot_product_attention(maps, maps, maps @ weight, is_causal=True)
        return attended.square().sum()

    def function(weight, filters, images):
        each = frit.vmap(lambda image: frit.grad(loss, (0, 1))(weight, filters, image))(images)
        return each, frit.jvp(lambda weight: loss(weight, filters, images[0]), (weight,), (weight,))

    frit.manual_seed(0)
    sizes = (4, 4), (8, 2, 2, 2), (3, 2, 3, 3)
    arguments = [frit.randn(each, dtype=frit.float64).to(GPU) for each in sizes]
    report = frit.compare(frit.compile(function), *arguments)
    assert report.ok, report


def test_branches_and_loops_and_their_gradients():
    def recurrence(weight, rows):
        def step(state, row):
            mixed = state @ weight + row
            return frit.cond(row.sum() > 0, frit.tanh, frit.sin, mixed), state.sum()

        last, sums = frit.scan(step, rows[0], rows)
        return last.sum() + sums.sum()

    def function(weight, rows):
        halved = frit.while_loop(lambda x: x.abs().amax() > 0.1, lambda x: x / 2, rows)
        return frit.value_and_grad(recurrence)(weight, rows), halved

    frit.manual_seed(0)
    arguments = [frit.randn(each, dtype=frit.float64).to(GPU) for each in ((8, 8), (5, 8))]
    report = frit.compare(frit.compile(function), *arguments)
    assert report.ok, report
