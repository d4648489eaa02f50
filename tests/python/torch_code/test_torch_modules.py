"""An `nn.Module` in `frit.compile` gives what it gives in PyTorch."""

import collections.abc
import contextvars
import copy

import pytest
import torch
from like_plain import compiles_for
from torch import nn

import frit

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def convolutions():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Dropout2d(0.25), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
    )


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x, key_padding_mask=x[..., 0].T > 9)


def floats(*shape):
    return lambda count: torch.randn([count if size is None else size for size in shape])


MODULES = {
    "mlp": (
        lambda: nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8), nn.Dropout()),
        floats(None, 8),
    ),
    "convolutions": (convolutions, floats(None, 3, 8, 8)),
    "norms": (
        lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm1d(4), nn.RMSNorm(3), nn.PReLU()),
        floats(None, 4, 3),
    ),
    "embedding": (lambda: nn.Embedding(9, 4), lambda count: torch.randint(9, (count, 2))),
    "attention": (lambda: SelfAttention(8, 2), floats(None, 2, 8)),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), floats(2, None, 8)),
    "gru": (lambda: nn.GRU(8, 4, batch_first=True), floats(None, 3, 8)),
}


@pytest.mark.parametrize("name", MODULES)
def test_inference_at_any_size(name):
    make, make_input = MODULES[name]
    calls = [(make_input(count),) for count in (3, 5, 9)]
    assert compiles_for(make().eval(), calls, 1e-4) == 2


def test_lstm():
    assert compiles_for(nn.LSTM(8, 4, 2, bidirectional=True), [(torch.randn(3, 2, 8),)], 1e-4) == 1


@pytest.mark.parametrize("name", ["mlp", "convolutions", "encoder"])
def test_train_mode_draws_and_keeps_statistics_as_pytorch_does(name):
    make, make_input = MODULES[name]
    plain, x = make(), make_input(4)
    twin = copy.deepcopy(plain)
    runs = []
    for run, module in ((frit.compile(twin), twin), (plain, plain)):
        torch.manual_seed(1)
        results = [run(x), run(x * 2)]
        module.eval()
        runs.append((results, run(x), module.state_dict()))
    torch.testing.assert_close(*runs, atol=1e-4, rtol=1e-4)


class Layers(collections.abc.Sized):
    """Has the habits of a transformers model: an abstract base, and a context variable."""

    def __init__(self):
        self.scale = contextvars.ContextVar("scale", default=1)

    def __len__(self):
        return 1

    def run(self, x):
        token = self.scale.set(3)
        x = x * self.scale.get()
        self.scale.reset(token)
        return x + self.scale.get()


def test_a_model_that_sets_a_context_variable():
    layers = Layers()
    assert frit.compile(layers.run)(torch.ones(1)) == 4
    assert not isinstance(type("New", (), {})(), collections.abc.Sized)
    with pytest.raises(frit.TraceError, match="not reset"):
        frit.compile(lambda x: layers.scale.set(2) and x)(torch.ones(1))


def test_parameters_that_require_a_gradient_raise_under_grad_mode():
    with torch.enable_grad(), pytest.raises(frit.UnsupportedError, match="gradient"):
        frit.compile(nn.Linear(2, 2))(torch.ones(2))


def test_a_parameter_may_be_detached_under_grad_mode():
    weight = nn.Parameter(torch.ones(2))
    with torch.enable_grad():
        assert frit.compile(lambda x: x + weight.detach() + weight.data)(torch.ones(2))[0] == 3


def descend(module, rate):
    for parameter in module.parameters():
        assert isinstance(parameter, nn.Parameter)
        if parameter.requires_grad and parameter.grad is not None:
            parameter -= rate * getattr(parameter, "boost", 1.0) * parameter.grad


def test_a_step_reads_the_present_gradients():
    plain = nn.Linear(3, 2)
    twin, compiled = copy.deepcopy(plain), frit.compile(descend)
    for step in range(4):
        for run, module in ((compiled, twin), (descend, plain)):
            module.weight.grad = torch.full((2, 3), step + 1.0)
            module.bias.grad = torch.ones(2) if step > 1 else None
            module.weight.boost = 2.0 + step
            run(module, 0.1)
        torch.testing.assert_close(twin.state_dict(), plain.state_dict())
    assert compiled.stats().compiles == 2
