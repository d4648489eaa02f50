"""Eager ops on large tensors run as compiled kernels, and must agree with the plain ones."""

import pytest
import torch

import frit

EXACT = [
    lambda x: x * 0.1 + x.T.T,
    lambda x: (x**2, x**0.5, x.T / 3),
    lambda x: (x * 50).to(frit.int8) // 3,
    lambda x: x.half() * x.half(),
    lambda x: x.sort(1),
    lambda x: x[x > 0],
    lambda x: x.argmax(0),
    lambda x: frit.rand(300, 300) + frit.arange(300),
    lambda x: frit.cat([x, x.T]).flip(0),
    lambda x: x[1:].copy_(x[:-1]),
    lambda x: x.T.mul_(x[0]),
]
BOUNDED = [lambda x: x @ x, lambda x: x.softmax(1), lambda x: x.sum(0), lambda x: x.exp()]


def outcomes(function, monkeypatch):
    for setting in ("1", "0"):
        monkeypatch.setenv("FRIT_COMPILED_EAGER", setting)
        frit.manual_seed(0)
        x = frit.as_tensor(torch.randn(300, 300, generator=torch.Generator().manual_seed(0)))
        results = function(x)
        yield [
            each.torch() for each in (x, *(results if isinstance(results, tuple) else [results]))
        ]


@pytest.mark.parametrize("function", EXACT + BOUNDED)
def test_it_agrees_with_the_plain_kernels(function, monkeypatch):
    tolerance = 0 if function in EXACT else 1e-4
    ours, plain = outcomes(function, monkeypatch)
    torch.testing.assert_close(
        ours, plain, rtol=tolerance, atol=tolerance, equal_nan=True, check_stride=True
    )


def test_errors_are_the_plain_kernels(monkeypatch):
    monkeypatch.delenv("FRIT_COMPILED_EAGER")
    x = frit.ones(300, 300)
    with pytest.raises(frit.OutOfRangeError, match="index 300 is out of range"):
        x[frit.tensor([300])]
    with pytest.raises(frit.ShapeError, match="add"):
        x + x[:2]


def test_compare_keeps_the_plain_kernels(monkeypatch, planted_faults):
    monkeypatch.delenv("FRIT_COMPILED_EAGER")
    assert not frit.compare(frit.compile(lambda x: x.cumsum(1)), frit.rand(300, 300)).ok


def test_a_generator_is_apart_from_the_process():
    def draw(generator):
        return frit.rand(3, generator=generator) + frit.randn(3, generator=generator)

    frit.manual_seed(7)
    expected = [draw(None).tolist() for _ in range(3)]
    for function in (draw, frit.compile(draw)):
        generator = frit.Generator(7)
        drawn = [function(generator).tolist() for _ in range(3)]
        torch.testing.assert_close(drawn, expected)
