"""Small ONNX models, run by frit and by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import frit

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("f4")


def integers(low, high, *shape, dtype="i4"):
    return np.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


def parsed(text):
    """A model from the body of a graph in ONNX's text form."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]>\n{text}')


def one_op(op, operands, outputs=("y",), **attributes):
    """A model whose first operand is its input, and whose others are weights. None is absent."""
    names = ["" if each is None else f"x{at}" for at, each in enumerate(operands)]
    domain, _, op = op.rpartition(".")
    first = helper.np_dtype_to_tensor_dtype(operands[0].dtype), operands[0].shape
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info("x0", *first)],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [
            numpy_helper.from_array(np.asarray(each), name)
            for name, each in zip(names[1:], operands[1:], strict=True)
            if name
        ],
    )
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=10)


def saved(model, folder):
    onnx.save(model, path := folder / "model.onnx")
    return path


def assert_like_onnxruntime(ours, model, inputs, tolerance=1e-4):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected, got = session.run(None, inputs), ours(**inputs)
    for left, right in zip([got] if len(expected) == 1 else got, expected, strict=True):
        assert (left.dtype, left.shape) == (right.dtype, right.shape)
        np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance)


def check_op(folder, op, operands, **settings):
    model = one_op(op, operands, **settings)
    assert_like_onnxruntime(frit.load(saved(model, folder)), model, {"x0": operands[0]})
