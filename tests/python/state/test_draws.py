"""Draws from NumPy, PyTorch and `random` are the plain function's, or are refused."""

import random
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest
import torch
from numpy.random import rand
from twins import check, ones

import frit


@check(compiles=2)
def test_the_global_generators(wrap):
    np.random.seed(1)
    random.seed(2)
    noisy = wrap(lambda x: x * random.uniform(1, 2) + np.random.randn(*x.shape) * rand())
    for size in (3, 3, 4, 3):
        yield noisy(ones(size)), np.random.rand(), random.random()


@check(compiles=1)
def test_each_instance_draws_from_its_own_generator(wrap):
    class Walker:
        def __init__(self, seed):
            self.generator, self.position = np.random.default_rng(seed), np.zeros(3)

        @wrap
        def step(self):
            self.position += self.generator.normal(size=3) * self.generator.integers(5)

    for walker in [Walker(0), Walker(1)] * 3:
        walker.step()
        yield walker.position


@check(compiles=2)
def test_seeding_inside_the_function(wrap):
    @wrap
    def seeded(x):
        np.random.seed(0)
        torch.manual_seed(0)
        return x + np.random.rand(3) + np.random.default_rng(5).random(3)

    noisy = wrap(lambda x: x + torch.randn(3))
    for _ in range(3):
        yield seeded(ones()), np.random.rand(), noisy(torch.ones(3))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().random(),
        lambda: np.random.RandomState().rand(),
        lambda: random.Random().random(),
        lambda: random.SystemRandom().random(),
        time.perf_counter,
    ],
)
def test_what_has_no_seed_differs_on_every_call(draw):
    run = frit.compile(lambda x: x * draw())
    assert len({run(np.ones(1)).item() for _ in range(4)}) == 4
    assert run.stats().compiles == 1


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x * random.randint(1, 5),
        lambda x: x if random.random() < 0.5 else -x,
        lambda x: x * round(random.random(), 1),
        lambda x: x if np.random.rand(1)[0] < 0.5 else -x,
        lambda x: x[:1] * np.random.shuffle(x),
        lambda x: (x, uuid.uuid4()),
    ],
)
def test_a_draw_that_cannot_be_an_input_is_refused(body):
    with pytest.raises(frit.TraceError):
        frit.compile(body)(ones())


def test_pytorch_may_be_imported_first_by_the_traced_function():
    program = """import frit
@frit.compile
def noisy(x):
    import torch
    return frit.add(x, torch.randn(2))
assert noisy(frit.ones(2)).tolist() != noisy(frit.ones(2)).tolist()"""
    subprocess.run([sys.executable, "-c", program], check=True)
