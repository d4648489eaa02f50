"""A compiled function is copied, pickled and given attributes as a plain one is."""

import copy
import pickle

import pytest
import torch
from twins import check, ones

import frit


@frit.compile
def double(x):
    return x * 2


class Total:
    def __init__(self):
        self.total = ones()
        self.wrapped_add = frit.compile(self.plain_add, max_variants=1, raise_at_max_variants=True)

    def plain_add(self, x):
        self.total = self.total + x
        return self.total

    @frit.compile
    def add(self, x):
        """Adds."""
        return self.plain_add(x)


COPIES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("duplicate", [copy.copy, *COPIES])
def test_a_decorated_function_is_its_own_copy(duplicate):
    assert duplicate(double) is double


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_has_state_of_its_own(duplicate):
    original = Total()
    original.wrapped_add(ones())
    twin = duplicate(original)
    assert twin.wrapped_add(ones())[0] == 3 and twin.add(ones())[0] == 4
    assert duplicate(original.add)(ones())[0] == 3
    assert original.total[0] == 2 and original.add.__doc__ == "Adds."
    with pytest.raises(frit.ResourceError):
        twin.wrapped_add(ones(1))


@check(compiles=2)
def test_a_function_keeps_state_in_its_attributes(wrap):
    @wrap
    def count(x):
        count.calls += 1
        return x * count.calls * count.scale

    count.calls = 0
    for step in range(4):
        count.scale = step / 2
        yield count(ones()), count.calls


@check(compiles=2)
def test_a_wrapped_module_keeps_its_methods(wrap):
    torch.manual_seed(0)
    model = wrap(torch.nn.Dropout())
    yield model(torch.ones(8))
    model.eval()
    yield model(torch.ones(8)), model.training
