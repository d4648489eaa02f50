"""Whole ONNX files: their sizes, their conversion, and their faults."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from builder import assert_like_onnxruntime, integers, normal, one_op, parsed, saved

import frit

# It computes its shapes as exporters do, from its input's.
SHAPES = """
g (float[batch, tokens, 6] x) => (float[batch, 2, tokens, 3] heads, int64[tokens] places) {
  shape = Shape(x)
  one = Constant<value = int64 {1}>()
  zero = Constant<value = int64 {0}>()
  first = Constant<value_ints = [0]>()
  second = Constant<value_ints = [2]>()
  tokens = Gather(shape, one)
  leading = Slice(shape, first, second)
  rest = Constant<value_ints = [2, -1]>()
  wanted = Concat<axis = 0>(leading, rest)
  split = Reshape(x, wanted)
  count = Cast<to = 1>(tokens)
  scaled = Div(split, count)
  heads = Transpose<perm = [0, 2, 1, 3]>(scaled)
  places = Range(zero, tokens, one)
}"""

CONTROL = """
g (float[n] x) => (float[n] y, float[20, n] steps) {
  limit = Constant<value = float {40}>()
  total = ReduceSum<keepdims = 0>(x)
  is_low = Less(total, limit)
  doubled = Loop("", is_low, x) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {
    w = Add(v, v)
    s = ReduceSum<keepdims = 0>(w)
    d = Less(s, limit)
  }>
  chosen = If(is_low) <
    then_branch = t () => (float[n] a) { a = Neg(doubled) },
    else_branch = e () => (float[n] b) { b = Sqrt(x) }>
  count = Constant<value = int64 {20}>()
  y, steps = Loop(count, "", chosen) <
    body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w, float[n] z) {
      d = Identity(c)
      f = Cast<to = 1>(i)
      w = Add(v, f)
      z = Mul(w, x)
  }>
}"""

DATA_SIZES = """
g (float[n] x) => (float[m] y) {
  total = ReduceSum<keepdims = 0>(x)
  count = Cast<to = 7>(total)
  zero = Constant<value = int64 {0}>()
  one = Constant<value = int64 {1}>()
  places = Range(zero, count, one)
  y = Cast<to = 1>(places)
}"""

# Each branch, and then the graph around them, takes one count as a size.
SIZES_IN_BRANCHES = """
g (float[n] x) => (float y) <int64[1] start = {0}, float nine = {9}> {
  total = ReduceSum(x)
  length = Sqrt(total)
  count = Cast<to = 7>(length)
  is_low = Less(total, nine)
  chosen = If(is_low) <
    then_branch = t () => (float a) { u = Slice(x, start, count) a = ReduceSum<keepdims = 0>(u) },
    else_branch = e () => (float b) { v = Slice(x, start, count) b = ReduceProd<keepdims = 0>(v) }>
  w = ConstantOfShape<value = float[1] {2}>(count)
  rest = ReduceSum<keepdims = 0>(w)
  y = Add(chosen, rest)
}"""


def convert(source, target):
    command = [sys.executable, "-m", "frit", "convert", source, "-o", target]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_names_and_symbolic_sizes_survive_conversion(tmp_path):
    model = parsed(SHAPES)
    assert convert(saved(model, tmp_path), tmp_path / "model.frit").returncode == 0
    for ours in map(frit.load, (tmp_path / "model.onnx", tmp_path / "model.frit")):
        assert (ours.input_names, ours.output_names) == (["x"], ["heads", "places"])
        for shape in [(2, 5, 6), (3, 9, 6), (1, 1, 6)]:
            assert_like_onnxruntime(ours, model, {"x": normal(*shape)})
        assert ours.stats().compiles <= 2
        assert frit.compare(ours, normal(2, 5, 6)).ok
        assert frit.profile(ours, normal(2, 5, 6)).steps


@pytest.mark.parametrize(
    "text", [CONTROL, DATA_SIZES, SIZES_IN_BRANCHES], ids=["control", "sizes", "both"]
)
def test_what_depends_on_data_compiles_once(text, tmp_path):
    model = parsed(text)
    assert convert(saved(model, tmp_path), tmp_path / "model.frit").returncode == 0
    for ours in map(frit.load, (tmp_path / "model.onnx", tmp_path / "model.frit")):
        assert ours.output_names[0] == "y"
        for x in (np.float32([1, 2, 3]), np.float32([30, 9, 4, 7])):
            assert_like_onnxruntime(ours, model, {"x": x})
        assert ours.stats().compiles == 1


def test_an_input_may_be_a_shape(tmp_path):
    model = parsed("g (float[12] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    ours = frit.load(saved(model, tmp_path))
    for shape in ([3, 4], [2, 6], [6, -1], [0, 1], [3, 4]):
        assert_like_onnxruntime(ours, model, {"x": normal(12), "shape": np.array(shape)})
    assert "input 'shape' decide" in convert(tmp_path / "model.onnx", tmp_path / "m.frit").stderr


def test_wrong_inputs_are_named(tmp_path):
    ours = frit.load(saved(parsed(SHAPES), tmp_path))
    with pytest.raises(frit.ShapeError, match=r"'x' must have shape \['batch', 'tokens', 6\]"):
        ours(normal(2, 5, 4))
    with pytest.raises(frit.DTypeError, match="'x' must be"):
        ours(normal(2, 5, 6).astype("f8"))
    with pytest.raises(frit.ArgumentError, match="no input 'z'"):
        ours(x=normal(2, 5, 6), z=normal(1))


def test_quantised_models_use_dot_products_of_bytes(tmp_path):
    weight = integers(-99, 99, 64, 32, dtype="i1")
    model = parsed("""
    g (uint8[n, 64] x) => (float[n, 32] y) <float s = {0.1}, uint8 z = {7}> {
      real = DequantizeLinear(x, s, z)
      weights = DequantizeLinear(w, s)
      y = MatMul(real, weights)
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    ours = frit.load(saved(model, tmp_path))
    assert_like_onnxruntime(ours, model, {"x": integers(0, 99, 9, 64, dtype="u1")}, 1e-3)
    assert "by dot products of u8" in ours.dump("loops")


def test_all_missing_ops_are_named_at_once(tmp_path):
    model = parsed("g (float[2] x) => (float[2] y) { a = Foo(x) b = Relu(a) y = Bar(b) }")
    with pytest.raises(frit.UnsupportedError, match=r"lacks: Bar, Foo$"):
        frit.load(saved(model, tmp_path))


def test_an_unknown_attribute_is_not_ignored(tmp_path):
    ours = frit.load(saved(one_op("Relu", [normal(2)], slope=2), tmp_path))
    with pytest.raises(frit.UnsupportedError, match=r"Relu 'y': .* attribute 'slope'"):
        ours(normal(2))


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, and a function that changes where its weights are."""
    (folder := tmp_path / "model").mkdir()
    model = one_op("MatMul", [normal(2, 40), normal(40, 40)])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")

    def with_fields(**fields):
        for entry in model.graph.initializer[0].external_data:
            entry.value = fields.get(entry.key, entry.value)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    return folder, with_fields


def test_external_data(external):
    got = frit.load(external[1]())(normal(2, 40))
    np.testing.assert_allclose(got, normal(2, 40) @ normal(40, 40), atol=1e-4)


def test_external_data_is_not_read_from_outside_the_folder(external):
    folder, with_fields = external
    outside = (folder / "weights").rename(folder.parent / "weights")
    (folder / "link").symlink_to(outside)
    for location in ("../weights", str(outside), "link"):
        with pytest.raises(frit.FileError, match="outside its folder"):
            frit.load(with_fields(location=location))
    with pytest.raises(frit.FileError, match="missing"):
        frit.load(with_fields(location="weights"))


def test_external_data_that_is_cut_short(external):
    with pytest.raises(frit.FormatError, match="past the end"):
        frit.load(external[1](offset="8"))


def test_damaged_files_are_refused_or_run(tmp_path):
    whole, path = parsed(SHAPES).SerializeToString(), tmp_path / "model.onnx"
    random, refused = np.random.default_rng(0), 0
    for attempt in range(300):
        damaged = bytearray(whole[: random.integers(len(whole))] if attempt % 3 == 0 else whole)
        if attempt % 3:
            damaged[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            frit.load(path)(normal(2, 5, 6))
        except frit.Error as error:
            assert not isinstance(error, frit.InternalError)
            refused += 1
    assert refused > 200


def test_a_seed_gives_each_loaded_model_the_same_stream(tmp_path):
    text = """g (float[64] x) => (float[64] normal, float[64] heads, float[64] free) {
      normal = RandomNormalLike<seed = 1.5>(x)
      heads = Bernoulli<seed = 2.0>(x)
      free = RandomUniformLike(x)
    }"""
    path, x = saved(parsed(text), tmp_path), np.full(64, 0.5, "f4")
    frit._models.model.onnx_module("convert").convert(path, tmp_path / "model.frit", {})
    first, *others = frit.load(path), frit.load(path), frit.load(tmp_path / "model.frit")
    start = first(x)
    for model in others:
        assert list(map(np.array_equal, start, model(x))) == [True, True, False]
    others.append(pickle.loads(pickle.dumps(first)))
    later = first(x)
    assert not any(map(np.array_equal, start, later))
    for model in others:
        assert list(map(np.array_equal, later, model(x))) == [True, True, False]


def test_info(tmp_path):
    command = [sys.executable, "-m", "frit", "info", saved(parsed(SHAPES), tmp_path)]
    assert "x  float32[batch, tokens, 6]" in subprocess.check_output(command, text=True)
