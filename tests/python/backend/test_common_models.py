"""The ops behind common layers and training loops, which need no fallback."""

import pytest
import torch
from checks import check, check_gradients, compiled
from support import IS_RECENT
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import frit

aten = torch.ops.aten


def padding(*lengths, width=9):
    return torch.arange(width) >= torch.tensor(lengths)[:, None]


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
@torch.no_grad()
def test_encoder_layer(options):
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, **options).eval()
    causal = nn.Transformer.generate_square_subsequent_mask(9)

    def with_each_mask(x, padded):
        both = layer(x, causal != 0, padded)
        return layer(x), layer(x, causal), layer(x, src_key_padding_mask=padded), both

    check(with_each_mask, torch.randn(3, 9, 32), padding(9, 4, 0), atol=1e-5, rtol=1e-4)


def test_multi_head_attention():
    def attend(x, y, padded, *weights):
        op = aten._native_multi_head_attention
        averaged = op(x, x, x, 16, 2, *weights, padded, True, True, 1)
        return (
            averaged,
            op(x, y, y, 16, 2, *weights, None, True, False),
            op(x, x, x, 16, 2, *weights, None, False)[0],
        )

    weights = [torch.randn(shape) / 4 for shape in ((48, 16), 48, (16, 16), 16)]
    check(attend, *torch.randn(2, 2, 9, 16), padding(9, 4), *weights, atol=1e-5, rtol=1e-4)


def test_foreach_ops():
    def apply(a, b, factors):
        return [
            torch._foreach_add(a, b, alpha=0.5),
            torch._foreach_sub(a, [1, 2.5]),
            torch._foreach_mul(a, factors[0]),
            torch._foreach_div(a, 3),
            torch._foreach_addcmul(a, b, b, [2, 3]),
            # PyTorch 2.11 cannot capture a tensor of factors.
            torch._foreach_addcdiv(a, b, a, factors if IS_RECENT else [0.5, 2]),
            torch._foreach_lerp(a, b, 0.3),
            torch._foreach_pow(2.0, a),
            torch._foreach_maximum(a, b),
            torch._foreach_clamp_max(a, 0.1),
            torch._foreach_norm(a, 1),
            torch._foreach_norm(a, torch.inf, dtype=torch.float64),
            aten._foreach_max(a),
            torch._foreach_sigmoid(a),
            torch._foreach_copy_(a, b),
            torch._foreach_zero_(b),
        ]

    a, b = ([torch.randn(3, 4), torch.randn(5).bfloat16()] for _ in range(2))
    check(apply, a, b, torch.rand(2))


@pytest.mark.parametrize(
    "make", [torch.optim.AdamW, lambda *a, **k: torch.optim.SGD(*a, momentum=0.9, **k)]
)
def test_clipping_and_an_optimiser(make):
    sides = []
    for wrap in (lambda step: compiled(step, fullgraph=False), lambda step: step):
        torch.manual_seed(0)
        parameters = [nn.Parameter(torch.randn(shape)) for shape in ((4, 5), 5)]
        optimiser = make(parameters, lr=0.1, weight_decay=0.1, foreach=True)

        @wrap
        def step(parameters=parameters, optimiser=optimiser):
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            optimiser.step()

        for _ in range(2):
            for each in parameters:
                each.grad = torch.randn_like(each)
            step()
        sides.append(parameters)
    torch.testing.assert_close(*sides)


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm(dim):
    lengths = torch.rand([4, 1, 1] if dim == 0 else [1, 1, 5])
    check_gradients(lambda v, g: torch._weight_norm(v, g, dim), torch.randn(4, 3, 5), lengths)


def test_a_checkpoint_repeats_its_dropout():
    def dropped(x):
        return checkpoint(lambda x: nn.functional.dropout(x, 0.5).exp(), x, use_reentrant=False)

    x = torch.rand(100, requires_grad=True)
    result = compiled(dropped)(x)
    result.sum().backward()
    torch.testing.assert_close(x.grad, torch.where(result == 1, 0, 2 * result))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_mixture_of_experts(dumps, dynamic):
    def experts(x, choices, weights):
        ordered, order = choices.sort(stable=True)
        counts = torch.histc(ordered.float(), 6, 0, 5)
        ends = counts.cumsum(0, dtype=torch.int32)
        return torch._grouped_mm(x[order], weights.mT, ends)

    choices = torch.tensor([5, 0, 0, 3, 3, 0, 5, 1] * 3)
    x, weights = torch.randn(24, 16), torch.randn(6, 40, 16)
    if IS_RECENT:  # PyTorch 2.11 captures only bf16.
        check_gradients(experts, x, choices, weights, dynamic=dynamic)
    check(experts, x.bfloat16(), choices, weights.bfloat16(), dynamic=dynamic)
    assert "with M in" in (dumps()[0] / "loops.txt").read_text()


RECURRENT = {
    "lstm": lambda: nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True),
    "projected_lstm": lambda: nn.LSTM(6, 5, bias=False, proj_size=3),
    "gru": lambda: nn.GRU(6, 5),
    "rnn": lambda: nn.RNN(6, 5, nonlinearity="relu"),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", RECURRENT)
@torch._dynamo.config.patch(allow_rnn=True)
def test_recurrent_layers(name):
    layer, x = RECURRENT[name](), torch.randn(7, 4, 6, requires_grad=True)
    sides = []
    for function in (compiled(layer), layer):
        results = tree_leaves(function(x))
        loss = sum(each.sin().sum() for each in results)
        sides.append([*results, *torch.autograd.grad(loss, [x, *layer.parameters()])])
    torch.testing.assert_close(*sides, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["lstm", "gru"])
@torch.no_grad()
def test_an_exported_recurrent_layer_takes_any_length(name, tmp_path):
    layer, x = RECURRENT[name]().eval(), torch.randn(9, 7, 6)
    frit.export(layer, torch.randn(4, 5, 6), tmp_path / "model.frit", dynamic_axes={0: [0, 1]})
    got = tree_leaves(frit.load(tmp_path / "model.frit")(x))
    torch.testing.assert_close(got, tree_leaves(layer(x)), atol=1e-5, rtol=1e-4)
