"""`save` and `load`, with no PyTorch."""

import dataclasses
import enum
import shutil
from typing import NamedTuple

import numpy as np
import pytest

import frit

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def through_file(tmp_path):
    def save_and_load(function, *args, **kwargs):
        function.prepare(*args, **kwargs)
        function.save(tmp_path / "model.frit")
        return frit.load(shutil.move(tmp_path / "model.frit", tmp_path / "größe.bin"))

    return save_and_load


def test_inputs_have_the_names_and_order_of_the_parameters(through_file):
    weight = np.arange(3, dtype=np.float32)

    @frit.compile(dynamic=True)
    def function(x, pair, *rest, scale, **more):
        return (x * weight - pair["a"] * pair["b"][0] + rest[0]) * scale + more["shift"]

    model = through_file(function, X, {"b": [X], "a": 2.0}, X, shift=1, scale=0.5)
    assert model.input_names == ["x", "pair.b.0", "pair.a", "rest0", "scale", "shift"]
    y = np.ones((5, 3), np.float32)
    expected = function(y, {"b": [y + 1], "a": 3.0}, -y, shift=7, scale=2.0)
    weight += 1
    for result in (
        model(y, {"a": 3.0, "b": [y + 1]}, -y, shift=7, scale=2.0),
        model(y, y + 1, 3.0, -y, 2.0, 7),
        model(rest0=-y, shift=7, scale=2, x=y, **{"pair.a": 3.0, "pair.b.0": y + 1}),
    ):
        assert isinstance(result, np.ndarray)
        np.testing.assert_array_equal(result, expected)
    assert frit.compare(model, y, y, 3.0, y, 2.0, 7).ok
    with pytest.raises(frit.ArgumentError, match=r"no input 'pair\.b\.1'"):
        model(y, {"a": 3.0, "b": [y, y]}, y, shift=7, scale=2.0)
    with pytest.raises(frit.ArgumentError, match="'x' is given twice"):
        model(y, x=y)


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (None, X),
        ("mean", "sum"),
        ("None", None),
        (True, False),
        (3, 4),
        (3, 3.0),
        ((), None),
        (Mode.FAST, Mode.EXACT),
        (frit.float32, frit.float64),
    ],
)
def test_constants_are_guarded_and_may_be_left_out(through_file, saved, other):
    model = through_file(frit.compile(lambda option, x: x + 1), saved, X)
    np.testing.assert_array_equal(model(saved, X), X + 1)
    np.testing.assert_array_equal(model(x=X), X + 1)
    with pytest.raises(frit.ArgumentError, match="was saved for 'option' = "):
        model(other, X)


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass
class Summary:
    pair: Pair
    notes: list


def test_results_nest_as_they_did(through_file):
    function = frit.compile(
        lambda x: ({"all": Summary(Pair(x.amin(), x), [None, "ok", True, 1.5, (), x.shape])},),
        dynamic=True,
    )
    model = through_file(function, X)
    y = np.ones((4, 5), np.float32)
    (result,) = model(y)
    assert result["all"].notes == [None, "ok", True, 1.5, (), (4, 5)]
    low, high = result["all"].pair
    assert low == result["all"].pair.low == 1
    assert np.shares_memory(high, y)
    assert model.output_names[:2] == ["output0.all.pair.low", "output0.all.pair.high"]

    with pytest.raises(frit.ArgumentError, match="cannot return a dtype"):
        through_file(frit.compile(lambda x: frit.as_tensor(x).dtype), X)


def test_a_method_is_saved_with_what_it_reaches_through_self(tmp_path):
    class Scaler:
        factor = frit.tensor([2.0])

        @frit.compile
        def apply(self, x):
            return x * self.factor

    scaler = Scaler()
    scaler.apply(X)
    scaler.apply.save(tmp_path / "model.frit")
    np.testing.assert_array_equal(frit.load(tmp_path / "model.frit")(X), X * 2)


def test_a_model_is_part_of_a_function_that_calls_it(through_file):
    weight = frit.tensor([1.0, 2.0, 3.0])
    inner = through_file(frit.compile(lambda x, k: x * weight * k, dynamic=True), X, 0.5)
    outer = through_file(frit.compile(lambda x, k: inner(x + 1, k + 1).sum()), X, 1.0)
    assert outer(X, 2.0) == ((X + 1) * [1, 2, 3] * 3).sum()
    assert outer.stats().kernels == 1
