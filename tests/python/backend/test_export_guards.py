"""What an exported model does at sizes of 0 and 1, what it says when it refuses, and programs."""

import io
import warnings

import pytest
import torch
from torch import nn, randn
from torch.export import Dim
from torch.testing import assert_close

import frit


@pytest.fixture(autouse=True)
def warnings_are_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "frit")
        yield


def exported(model, example, **options):
    frit.export(model, example, "m.frit", **options)
    return frit.load("m.frit")


class Attends(nn.Module):
    """Asks what a decoder asks, and does the same whatever the answer."""

    def forward(self, new, past, mask):
        start = past.shape[0] if past.numel() != 0 else 0
        is_causal = new.shape[0] > 1 and mask is None
        assert not is_causal
        both = torch.cat([past, new])
        if mask.shape[0] < both.shape[0] or mask.shape[0] > both.shape[0]:
            raise ValueError("the mask has another length")
        return new * (both * mask).sum() + torch.arange(new.shape[0]) + start


def test_one_token_and_an_empty_cache_are_served_if_the_model_acts_alike():
    axes = {"new": [0], "past": [0], "mask": [0]}
    with pytest.raises(frit.ArgumentError, match="'past' is empty along a dynamic axis"):
        exported(Attends(), (randn(3), randn(0), randn(3)), dynamic_axes=axes)
    model = exported(Attends(), (randn(1), randn(4), randn(5)), dynamic_axes=axes)
    for new, past in [(1, 6), (5, 0), (1, 0), (1, 1)]:
        arguments = randn(new), randn(past), randn(new + past)
        assert_close(model(*arguments), Attends()(*arguments))


class Differs(nn.Module):
    def __init__(self, choose):
        super().__init__()
        self.choose = choose
        self.first, self.second = nn.Parameter(randn(())), nn.Parameter(randn(()))

    def forward(self, new, past):
        return torch.cat([past, new]).sum() * self.choose(self, new, past)


CHOICES = {
    "weight": lambda self, new, past: self.first if new.shape[0] == 1 else self.second,
    "operand": lambda self, new, past: (new.sum(), past.sum())[bool(past.numel() == 0)],
    "clamped": lambda self, new, past: max(past.shape[0], 1),
    "head": lambda self, new, past: past[:1].shape[0] + 1,
    "both": lambda self, new, past: 2 if new.shape[0] == 1 and past.shape[0] == 0 else 3,
    "further": lambda self, new, past: 2 if new.shape[0] == 1 and past.shape[0] > 8 else 3,
}


@pytest.mark.filterwarnings("ignore:frit")
@pytest.mark.parametrize("name", CHOICES)
def test_a_model_that_acts_otherwise_is_right_or_refuses(name):
    eager = Differs(CHOICES[name])
    with warnings.catch_warnings(action="ignore"):
        model = exported(eager, (randn(3), randn(4)), dynamic=True)
    refusals = 0
    for sizes in [(1, 4), (3, 0), (1, 0), (1, 9), (2, 9)]:
        arguments = list(map(randn, sizes))
        try:
            assert_close(model(*arguments), eager(*arguments))
        except frit.ShapeError:
            refusals += 1
    assert 0 < refusals < 5


class Branches(nn.Module):
    def forward(self, x):
        if x.shape[0] == 1:  # Secret.
            return x
        return x * 2 if x.shape[0] < 100 else x


LINE = Branches.forward.__code__.co_firstlineno + 1


@pytest.mark.parametrize("strict", [False, True])
def test_a_guard_names_its_line(strict, tmp_path):
    warning = rf"size 0 of 'x' is 1, because of test_export_guards.py:{LINE}: if x.shape"
    with pytest.warns(UserWarning, match=warning):
        model = exported(Branches(), randn(4), dynamic=True, strict=strict)
    assert model(torch.ones(2)).tolist() == [2, 2]
    for size, line in [(1, LINE), (100, LINE + 2)]:
        with pytest.raises(frit.ShapeError, match=rf"is {size}; .* line {line}, in \S*forward$"):
            model(randn(size))
    for text in (b"Secret", b"test_export"):
        assert text not in (tmp_path / "m.frit").read_bytes()

    with pytest.warns(UserWarning, match=warning):
        model = exported(Branches(), randn(4), dynamic=True, strict=strict, sources=True)
    with pytest.raises(frit.ShapeError, match=rf"test_export_guards.py:{LINE}: if .*Secret"):
        model(randn(1))


def test_an_op_that_refuses_one_is_named():
    with pytest.warns(UserWarning, match=r"size 0 of 'x' is 1, because of .*x.squeeze\(\)"):
        exported(lambda x: x.squeeze().sum(0), randn(4, 3), dynamic_axes={"x": [0]})


def test_a_strict_export_takes_a_batch_of_one():
    eager = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    model = exported(eager, randn(2, 3, 4), dynamic_axes={"input": [0]}, strict=True)
    assert_close(model(input=(x := randn(1, 3, 4))), eager(x))


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, *, shift):
        self.calls += 1
        return {"y": self.layer(x) + shift + self.calls if x.shape[0] % 3 != 0 else x}


def through_a_file(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(file)


@pytest.mark.parametrize("change", [through_a_file, lambda program: program.run_decompositions()])
def test_a_program_keeps_its_names_state_and_guards(change):
    eager, shift = Counts(), randn(2)
    shapes = {"x": {0: Dim.DYNAMIC(max=9)}, "shift": None}
    program = torch.export.export(eager, (randn(2, 4),), {"shift": shift}, dynamic_shapes=shapes)
    with pytest.warns(UserWarning, match="the range that torch.export gave it"):
        model = exported(change(program), None)
    assert (model.input_names, model.output_names) == (["x", "shift"], ["y"])
    assert "layer.weight" in frit.load_safetensors("m.frit")
    for x in (randn(5, 4), randn(2, 4)):
        assert_close(model(x, shift=shift).y, eager(x, shift=shift)["y"])
    for size in (1, 6, 10):
        with pytest.raises(frit.ShapeError, match="the graph needs"):
            model(randn(size, 4), shift=shift)


def test_a_program_takes_the_sizes_that_it_declares():
    eager, x = nn.Linear(4, 4), randn(1, 4)
    program = torch.export.export(eager, (randn(2, 4),), dynamic_shapes=({0: Dim("batch")},))
    assert_close(exported(program, x)(x), eager(x))
    with pytest.raises(frit.ArgumentError, match="already says"):
        exported(program, x, dynamic=True)
    with pytest.raises(frit.ArgumentError, match="not nested as"):
        exported(program, (x, x))
    with pytest.raises(frit.ArgumentError, match=r"\[2, 4\]|\[s\d+, 4\]"):
        exported(program, randn(2, 5))


def test_a_guard_may_divide_by_a_size_that_shrinks_to_0(tmp_path):
    def function(x):
        return x.split([1, x.size(1) - 1], 1)[1].chunk(2, 1)[-1] + 1

    x = torch.randn(17, 4)
    frit.export(function, (x,), tmp_path / "model.frit", dynamic=True)
    assert frit.load(tmp_path / "model.frit")(x).equal(function(x))
