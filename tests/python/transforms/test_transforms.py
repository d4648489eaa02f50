"""The transforms as users meet them, mostly against torch.func."""

import dataclasses

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import func
from torch.utils._pytree import tree_map

import frit


def randn(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9, equal_nan=True)


def check(program, *args, reference=None):
    """`program(t, *args)` takes the module of transforms. It runs outside and inside compile."""
    expected = (reference or program)(func, *tree_map(torch.clone, args))
    assert_close(program(frit, *tree_map(torch.clone, args)), expected)
    compiled = frit.compile(lambda *args: program(frit, *args), dynamic=True)
    assert_close(compiled(*tree_map(torch.clone, args)), expected)


def layer(w, x):
    return F.layer_norm(F.silu(x @ w), (3,)).softmax(-1) * x[..., :3]


def loss(w, x):
    return layer(w, x).square().sum()


W, X = randn(4, 3), randn(5, 4)

PROGRAMS = {
    "argnums": lambda t, w, x: t.grad(loss, (1, 0))(w, x),
    "aux": lambda t, w, x: t.grad(lambda w: (loss(w, x), {"h": x @ w}), has_aux=True)(w),
    "containers": lambda t, w, x: t.grad(lambda p: loss(p["w"], p["x"][0]))({"w": w, "x": [x, w]}),
    "captured argument": lambda t, w, x: t.grad(lambda a: (a * w).sin().sum())(w),
    "grad and value": lambda t, w, x: t.grad_and_value(loss)(w, x=x),
    "vjp": lambda t, w, x: t.vjp(layer, w, x)[1](x[:, 1:]),
    "jvp": lambda t, w, x: t.jvp(layer, (w, x), (w.cos(), x.sin())),
    "per-sample gradients": lambda t, w, x: t.vmap(t.grad(loss), (None, 0))(w, x),
    "grad of vmap": lambda t, w, x: t.grad(lambda w: t.vmap(loss, (None, 0))(w, x).sum())(w),
    "jvp of vmap": lambda t, w, x: t.jvp(lambda w: t.vmap(layer, (None, 0))(w, x), (w,), (w,)),
    "vmap of vmap": lambda t, w, x: t.vmap(t.vmap(torch.dot, (None, 1)), (0, None), 1)(x, w),
    "chunks": lambda t, w, x: t.vmap(layer, (None, 0), chunk_size=2)(w, x),
    "unmapped result": lambda t, w, x: t.vmap(lambda r: (r * 2, w + 1), out_dims=(-1, None))(x),
    "jacrev": lambda t, w, x: t.jacrev(lambda *a: (layer(*a), loss(*a)), (0, 1))(w, x),
    "jacfwd": lambda t, w, x: t.jacfwd(lambda *a: ([layer(*a)], a[0]), (0, 1), True)(w, x),
    "hessian": lambda t, w, x: t.hessian(loss)(w, x),
    "third order": lambda t, w, x: t.jacrev(t.jacfwd(t.grad(lambda v: F.gelu(v).prod())))(w[0]),
    "nested closure": lambda t, w, x: t.grad(
        lambda a: (a * t.grad(lambda b: (a * b).sin().sum())(a)).sum()
    )(w),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_transforms_compose(name):
    check(PROGRAMS[name], W, X)


def test_extremes_keep_their_derivatives_under_vmap():
    x = torch.tensor([-1000.0, -100.0, 0.0, 100.0, 1000.0], dtype=torch.float64)

    def one(x):
        return F.silu(x) + F.softplus(x) + x.sigmoid() + F.elu(x) + x.relu() + x.abs()

    check(lambda t, x: t.grad(lambda x: t.vmap(one)(x).sum())(x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(-3, 0) + x.clamp_min(3) + F.hardswish(x) + F.hardsigmoid(x) + F.relu6(x),
        lambda x: x.clamp(x.flip(0), x.roll(1)) + x.clamp(max=x.abs()) + x.clamp(x * 0, x * 0),
        lambda x: torch.special.log_ndtr(x),
        lambda x: F.celu(x) + x.sinc() + F.mish(x) + F.logsigmoid(x) + x.logaddexp(-x),
        lambda x: sum(torch.std_mean(x * 0)) + (x * 0).norm() + F.normalize(x * 0, dim=0),
        lambda x: x.abs().amax() + x.abs().max() + x.abs().max(0)[0] + x.prod() + x.cumprod(0),
    ],
)
def test_kinks_are_pytorchs(function):
    x = torch.tensor([-1000.0, -3.0, 0.0, 0.0, 3.0, 6.0, 1000.0], dtype=torch.float64)
    # The slope of PyTorch's hardsigmoid is the f32 nearest to a sixth, even in f64.
    torch.testing.assert_close(frit.jacrev(function)(x), func.jacrev(function)(x))


def test_entr_has_an_infinite_slope_at_zero():
    def total(x):
        return torch.special.entr(x).sum()

    x = torch.tensor([-1.0, 0.0, 0.5, 2.0], dtype=torch.float64)
    torch.testing.assert_close(frit.grad(total)(x), func.grad(total)(x), equal_nan=True)
    torch.testing.assert_close(frit.value_and_grad(total)(x[1:])[0], total(x[1:]))


def test_writes_and_views():
    def shuffled(x):
        y = x.clone()
        y[1:, ::2] *= x[:-1, 1::2]
        y.t()[0].add_(x[:, 1].exp())
        y.diagonal().zero_()
        return sum(row.sin() * at for at, row in enumerate(y.unbind())).sum()

    check(lambda t, x: (t.grad(shuffled)(x), t.vmap(t.grad(shuffled))(torch.stack([x, -x]))), X)


def test_writes_to_arguments_and_state_are_kept():
    x, count = X.clone(), torch.zeros(())
    frit.vmap(lambda row: row.mul_(2).sum() + count.add_(1), 1)(x)
    assert_close(x, 2 * X)
    assert count == 1
    with pytest.raises(frit.ArgumentError, match="written but not mapped"):
        frit.vmap(lambda row: count.add_(row[0]))(x)
    with pytest.raises(frit.TraceError, match="clone one"):
        frit.compile(lambda x: frit.grad(lambda a: (a.mul_(2) * x).sum())(x))(x)


def test_a_pullback_keeps_what_its_call_read():
    x, scale = X.clone(), X.cos()
    _, pullback = frit.vjp(lambda x: x * x * scale, x)
    x.zero_(), scale.zero_()
    assert_close(pullback(torch.ones_like(X)), (2 * X * X.cos(),))


def test_a_large_pullback_outside_compile(monkeypatch):
    monkeypatch.delenv("FRIT_COMPILED_EAGER")
    x = randn(80, 80)
    for primal in (x, x.T):
        _, pullback = frit.vjp(layer, randn(80, 3), primal)
        assert_close(pullback(x[:, :3]), func.vjp(layer, randn(80, 3), primal)[1](x[:, :3]))


def test_complex_values():
    def power(z):
        return ((z @ z.conj().T).exp() * z[0, 0]).abs().sum()

    check(lambda t, z: t.grad(power)(z), torch.complex(W, W.flip(0)) / 2)


def test_layers():
    def model(p, images, tokens):
        maps = F.max_pool2d(F.conv2d(images, p["filters"], padding="same").relu(), 2)
        words = F.embedding(tokens, p["table"], padding_idx=1) + maps.flatten(-2)
        mixed = F.scaled_dot_product_attention(words, words.cos(), words, is_causal=True)
        return F.cross_entropy(mixed.flatten(0, -2), tokens.flatten())

    def program(t, *args):
        def mean(p):
            return t.vmap(model, (None, 0, 0))(p, *args[1:]).mean()

        return (
            t.grad(model)(*args),
            t.vmap(t.grad(model), (None, 0, 0))(*args),
            t.grad(mean)(args[0]),
        )

    weights = {"filters": randn(3, 2, 2, 3), "table": randn(4, 4)}
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        check(program, weights, randn(2, 2, 4, 4), torch.tensor([[0, 1, 3], [2, 2, 1]]))


def test_backward_passes_use_the_library():
    def model(filters, images):
        maps = F.conv2d(images, filters).flatten(-2)
        return F.scaled_dot_product_attention(maps, maps, maps).sum()

    compiled = frit.compile(frit.grad(lambda w, x: frit.vmap(model, (None, 0))(w, x).sum(), (0, 1)))
    compiled(randn(8, 8, 3, 3).float(), randn(4, 8, 12, 12).float())
    decomposed = compiled.dump("decomposed")
    assert decomposed.count("prim.attention(") == decomposed.count("prim.attention_backward(") == 1
    assert "prim.scatter" not in decomposed


def test_pytorch_code_stops_gradients():
    def stopped(x):
        with torch.no_grad():
            scale = x.exp()
        return (x * scale * x.detach() * x.data).sum()

    assert_close(frit.grad(stopped)(X), X.exp() * X * X)
    with torch.no_grad():
        assert_close(frit.grad(stopped)(X), X.exp() * X * X)

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(_context, x):
            return x * 2

    with pytest.raises(frit.UnsupportedError, match="custom_vjp"):
        frit.grad(lambda x: Doubled.apply(x).sum())(X)


def test_modules():
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh()).double()
    weights = {name: each.detach() for name, each in model.named_parameters()}
    check(lambda t, p, x: t.grad(lambda p: func.functional_call(model, p, x).sum())(p), weights, X)


def test_numpy_code_and_numbers():
    @dataclasses.dataclass
    class Line:
        slope: np.ndarray
        offset: float

    x = X.numpy()
    value, gradient = frit.value_and_grad(lambda p: np.sum((x @ p.slope + p.offset) ** 2))(
        Line(np.ones(4), 0.5)
    )
    residuals = x.sum(1) + 0.5
    assert isinstance(gradient, Line) and type(value) is type(gradient.offset) is np.float64
    np.testing.assert_allclose(gradient.slope, 2 * residuals @ x)
    np.testing.assert_allclose(gradient.offset, 2 * residuals.sum())
    assert frit.grad(frit.grad(lambda x: x**3))(2.0) == 12
    np.testing.assert_allclose(frit.vmap(np.dot)(x, x), (x * x).sum(1))
    np.testing.assert_allclose(frit.jacfwd(np.sin)(x[0]), np.diag(np.cos(x[0])))


def test_state_is_live_and_code_is_reused():
    class Model:
        scale = 2.0

        @frit.checkpoint
        def energy(self, x):
            return (x * x * self.scale).sum()

    model, x = Model(), frit.ones(3)
    compiled = frit.compile(frit.grad(model.energy))
    for model.scale in (2.0, 3.0):
        assert compiled(x).tolist() == frit.grad(model.energy)(x).tolist() == [2 * model.scale] * 3
    for size in (4, 5, 0):
        assert compiled(frit.ones(size)).tolist() == [6.0] * size
    assert compiled.stats().compiles == 2


def test_random_ops():
    def noisy(x):
        return (x * frit.rand_like(x)).sum()

    x = frit.ones(2, 50)
    value, gradient = frit.value_and_grad(frit.checkpoint(noisy))(x)
    assert float(value) == pytest.approx(float(gradient.sum()), rel=1e-5)
    value, pullback = frit.vjp(noisy, x)
    assert float(value) == pytest.approx(float(pullback(1.0)[0].sum()), rel=1e-5)
    for randomness, count in (("same", 1), ("different", 2)):
        assert len(set(frit.vmap(noisy, randomness=randomness)(x).tolist())) == count
    with pytest.raises(frit.ArgumentError, match="randomness"):
        frit.vmap(noisy)(x)
    with pytest.raises(frit.TraceError, match="draw once"):
        frit.vmap(F.dropout, randomness="different")(X)


def test_a_checkpoint_computes_again():
    def block(w, x):
        return ((x @ w).tanh() @ w.T).sin()

    def count_matmuls(wrap):
        compiled = frit.compile(frit.value_and_grad(lambda w, x: wrap(block)(w, x).square().sum()))
        return compiled(randn(16, 16), randn(24, 16)), compiled.dump("decomposed").count("matmul(")

    (kept, fewer), (again, more) = count_matmuls(lambda f: f), count_matmuls(frit.checkpoint)
    assert_close(again, kept)
    assert more == fewer + 2


def test_custom_derivatives():
    @frit.custom_vjp
    def sine(x, factor):
        return x.detach().sin() * factor

    sine.defvjp(
        lambda x, factor: (sine(x, factor), (x, factor)), lambda r, g: (g * r[0].cos() * r[1], None)
    )

    @frit.custom_jvp(nondiff_argnums=(0,))
    def growth(rate, x):
        return (x.detach() * rate()).exp()

    @growth.defjvp
    def _(rate, primals, tangents):
        result = growth(rate, *primals)
        return result, result * rate() * tangents[0]

    def program(t, x, f):
        def total(x):
            return t.vmap(f)(x).prod()

        return t.grad(total)(x), t.jacfwd(total)(x), t.hessian(total)(x), t.jacrev(t.grad(total))(x)

    check(
        lambda t, x: program(t, x, lambda x: sine(x, 2.0) + growth(lambda: 0.5, x)),
        X[0],
        reference=lambda t, x: program(t, x, lambda x: x.sin() * 2 + (x * 0.5).exp()),
    )


def test_mistakes_are_named():
    def closing_over(x):
        scaled = frit.custom_jvp(lambda y: y * x)
        scaled.defjvp(lambda primals, tangents: (primals[0] * x, tangents[0] * x))
        return scaled(x).sum()

    for error, text, call in [
        (frit.ShapeError, "rank 0, got f64.5, 4.", lambda: frit.grad(torch.sin)(X)),
        (frit.DTypeError, "floating or complex", lambda: frit.grad(torch.sum)(X.long())),
        (frit.ArgumentError, "argnums", lambda: frit.grad(torch.sum, 1)(X)),
        (frit.ArgumentError, "pair", lambda: frit.grad(torch.sum, has_aux=True)(X)),
        (frit.ShapeError, "as a tangent", lambda: frit.jvp(torch.sin, (X,), (W,))),
        (frit.ShapeError, "one size", lambda: frit.vmap(torch.add)(X, W)),
        (frit.ShapeError, "in_dims is 2", lambda: frit.vmap(torch.sin, 2)(X)),
        (frit.ArgumentError, "in_dims has 2", lambda: frit.vmap(torch.sin, (0, 0))(X)),
        (frit.TraceError, "cannot read", lambda: frit.grad(lambda x: x if x > 0 else -x)(X[0, 0])),
        (frit.UnsupportedError, "captures", lambda: frit.grad(closing_over)(X)),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_results_dump_compare_and_save(tmp_path):
    compiled = frit.compile(frit.vmap(frit.grad(loss), (None, 0)), dynamic=True)
    compiled(W, X)
    assert "prim.vjp" in compiled.dump("graph") and "prim.vjp" not in compiled.dump("decomposed")
    assert compiled.dump("html")
    assert frit.compare(compiled, W, X).ok
    assert frit.compare(frit.vmap(lambda row: np.maximum(row, 0).max(0)), X.numpy()).ok
    assert frit.compare(frit.hessian(lambda x: x.tanh().prod()), frit.randn(3)).ok
    compiled.save(tmp_path / "gradients.frit")
    expected = func.vmap(func.grad(loss), (None, 0))(W, X[:3])
    assert_close(frit.load(tmp_path / "gradients.frit")(W, X[:3]), expected)


# Control flow, against the same code in Python's own loops.


def plain_scan(body, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for index in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[index] = body(carry, xs[index])
    return carry, torch.stack(ys)


def recurrent(scan, w, xs):
    def step(carry, x):
        hidden, older, count = carry
        hidden = (hidden @ w[:3] + x @ w + older).tanh()
        return (hidden, carry[0], count + 1), hidden.sum() * count

    start = torch.zeros_like(w[0].detach())
    (hidden, _, _), ys = scan(step, (start, start, torch.tensor(0)), xs, reverse=True)
    return hidden.sum() + ys.sin().sum()


@pytest.mark.parametrize(
    "program",
    [
        lambda t, f, w, x: t.grad(f, (0, 1))(w, x),
        lambda t, f, w, x: t.hessian(f)(w, x),
        lambda t, f, w, x: t.vmap(t.grad(f), (None, 0))(w, torch.stack([x, -x])),
        lambda t, f, w, x: t.grad(lambda w: t.vmap(f, (0, None))(w, x).sum())(torch.stack([w, -w])),
        lambda t, f, w, x: t.grad(lambda w: t.grad(f)(w, x).square().sum())(w),
    ],
)
def test_through_scan(program):
    def through(scan):
        return lambda t, w, x: program(t, lambda w, x: recurrent(scan, w, x), w, x)

    check(through(frit.scan), W, X, reference=through(plain_scan))


def test_through_fori_loop_and_inside_one():
    def product(x):
        return frit.fori_loop(0, len(x), lambda i, total: total * x[i].sum(), x[0, 0])

    check(
        lambda t, x: t.grad(product)(x),
        X,
        reference=lambda t, x: t.grad(lambda x: x[0, 0] * x.sum(1).prod())(x),
    )

    def descend(w):
        return frit.fori_loop(0, 3, lambda _, w: w - 0.1 * frit.grad(loss)(w, X), w)

    assert_close(frit.compile(descend)(W), descend(W))


def test_a_branch_that_is_not_taken_has_no_effect():
    table = torch.arange(3.0, dtype=torch.float64)

    def root(x):
        return frit.cond(x > 0, lambda: x.sqrt() + table[x.long()], lambda: x * 3)

    x = torch.tensor([-9.0, 0.25, 2.25], dtype=torch.float64)
    slopes = torch.tensor([3, 1, 1 / 3], dtype=torch.float64)
    assert_close(frit.vmap(root)(x), x.new_tensor([-27, 0.5, 3.5]))
    assert_close(frit.vmap(frit.grad(root))(x), slopes)
    assert_close(frit.grad(lambda x: frit.vmap(root)(x).sum())(x), slopes)
    assert_close(frit.jvp(frit.vmap(root), (x,), (torch.ones_like(x),))[1], slopes)
    with pytest.raises(IndexError):
        frit.vmap(root)(x + 2)


def test_while_loops_go_forward_only():
    def halved(x):
        return frit.while_loop(lambda y: y > 1, lambda y: y / 2, x)

    x = torch.tensor([0.5, 3.0, 20.0], dtype=torch.float64)
    assert_close(frit.vmap(halved)(x), x / x.new_tensor([1, 4, 32]))
    assert_close(frit.jacfwd(frit.vmap(halved))(x), x.new_tensor([1, 1 / 4, 1 / 32]).diag())
    assert frit.grad(lambda x: x * halved(x).detach())(x[1]) == 0.75
    with pytest.raises(frit.UnsupportedError, match="while_loop"):
        frit.grad(halved)(x[1])
