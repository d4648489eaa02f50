"""Operators, against ONNX's expected outputs and against ONNX Runtime."""

import ml_dtypes
import numpy as np
import operator_cases
import pytest
from builder import check_op, integers, normal, one_op, saved
from onnx import TensorProto

import frit


def test_onnxs_own_cases():
    """`make conformance-onnx` also runs each op as the function that defines it."""
    cases = [each for each in operator_cases.all_cases() if "expanded" not in each.name]
    counts = operator_cases.report(cases)
    assert counts["passes", "wrong"] == 0
    assert counts["passes", "right"] > 0.97 * (
        counts["passes", "right"] + counts["passes", "refused"]
    )


@pytest.mark.parametrize(
    ("given", "to", "nearest"),
    [
        (1 + 2**-11 + 2**-40, TensorProto.FLOAT16, np.float16(1 + 2**-10)),
        (1 + 2**-8 + 2**-40, TensorProto.BFLOAT16, ml_dtypes.bfloat16(1 + 2**-7)),
        (2**60 + 2**52 + 1, TensorProto.BFLOAT16, ml_dtypes.bfloat16(2**60 + 2**53)),
    ],
)
def test_a_cast_to_a_half_rounds_once(tmp_path, given, to, nearest):
    """So does ONNX's reference, while ONNX Runtime goes through f32."""
    x = np.array([given])
    (result,) = frit.load(saved(one_op("Cast", [x], to=to), tmp_path))(x)
    assert (result.dtype, result) == (nearest.dtype, nearest)


def op(name, *operands, **settings):
    return name if name[0] == "." else f"com.microsoft.{name}", operands, settings


X, WIDTH = normal(2, 5, 32), normal(32)
MASK = np.array([[1] * 5, [1, 1, 1, 0, 0]], "i4")
PROJECTION = normal(32, 96) / 6, normal(96)
TABLES = np.cos(normal(16, 8)), np.sin(normal(16, 8))
CODES, SCALE, ZERO = integers(0, 256, 3, 32, dtype="u1"), np.float32(0.02), np.uint8(120)
BYTE_WEIGHT = integers(-60, 60, 32, 8, dtype="i1")
NIBBLES = integers(0, 256, 8, 2, 8, dtype="u1"), abs(normal(16))
BLOCKS = {"K": 32, "N": 8, "block_size": 16}
HEADS = {"num_heads": 2, "kv_num_heads": 1, "outputs": ("y", "k", "v")}
PAST = normal(2, 1, 4, 16), normal(2, 1, 4, 16) + 1
TOKEN = X[:, :1], normal(2, 1, 16), normal(2, 1, 16) * 2
PROMPT = X, normal(2, 5, 16), normal(2, 5, 16) * 2, None, None, np.int32([4, 4]), np.int32(5)
GATES = normal(2, 12, 32) / 6, normal(2, 12, 3), normal(2, 24), np.int32([2, 1, 2, 0, 2])
IMAGE = normal(1, 4, 7, 6)

OPS = [
    op("BiasGelu", X, WIDTH),
    op("FastGelu", X, WIDTH),
    op("QuickGelu", X),
    op("FusedMatMul", X, normal(7, 32), transB=1, alpha=0.5),
    op("SkipLayerNormalization", X, X * 2, WIDTH, WIDTH + 1, WIDTH, outputs=("y", "", "", "s")),
    op("SkipSimplifiedLayerNormalization", X, X * 2, WIDTH, outputs=("y", "", "", "s")),
    op(".SimplifiedLayerNormalization", X, WIDTH),
    op(
        "EmbedLayerNormalization",
        *(integers(0, 9, 2, 5), MASK, normal(9, 32), normal(6, 32), normal(2, 32)),
        *(WIDTH, WIDTH, MASK),
        outputs=("y", "lengths"),
    ),
    op("Attention", X, *PROJECTION, MASK, num_heads=2),
    op("Attention", X, *PROJECTION, np.int32([5, 2]), num_heads=4, scale=0.3),
    op(
        "Attention",
        *(X, *PROJECTION, None, normal(2, 2, 2, 3, 16)),
        num_heads=2,
        unidirectional=1,
        outputs=("y", "present"),
    ),
    op("MultiHeadAttention", X, X * 2, X + 1, normal(96), MASK, normal(1, 2, 5, 5), num_heads=2),
    op("RotaryEmbedding", X, integers(0, 16, 2, 5, dtype="i8"), *TABLES),
    op("RotaryEmbedding", X, np.int64([3]), *TABLES, interleaved=1),
    op("GroupQueryAttention", *PROMPT, *TABLES, do_rotary=1, **HEADS),
    op("GroupQueryAttention", *PROMPT, local_window_size=2, softcap=3.0, **HEADS),
    op(
        "GroupQueryAttention",
        *TOKEN,
        *PAST,
        np.int32([4, 2]),
        np.int32(5),
        *TABLES,
        do_rotary=1,
        **HEADS,
    ),
    op("MatMulNBits", X, *NIBBLES, **BLOCKS),
    op("MatMulNBits", X, *NIBBLES, integers(0, 256, 8, dtype="u1"), None, normal(8), **BLOCKS),
    op("MatMulNBits", X, *NIBBLES, normal(16), **BLOCKS),
    op("DynamicQuantizeMatMul", X, BYTE_WEIGHT, abs(normal(8)), None, normal(8)),
    op("MatMulIntegerToFloat", CODES, BYTE_WEIGHT, SCALE, SCALE, ZERO),
    op("QGemm", CODES, SCALE, ZERO, BYTE_WEIGHT, SCALE, np.int8(0), integers(-99, 99, 8)),
    op("QLinearAdd", CODES, SCALE, ZERO, CODES[::-1], SCALE, ZERO, SCALE * np.float32(2.7), ZERO),
    op("QLinearSigmoid", CODES, SCALE, ZERO, np.float32(1 / 256), np.uint8(0)),
    op("QLinearGlobalAveragePool", CODES.reshape(1, 3, 4, 8), SCALE, ZERO, SCALE / 3, ZERO),
    op(".LSTM", X, *GATES, direction="bidirectional", hidden_size=3, clip=2.0, outputs="yhc"),
    op(".Conv", IMAGE, normal(6, 2, 3, 2), normal(6), group=2, pads=[2, 0, 1, 1], strides=[2, 1]),
    op(".ConvTranspose", IMAGE, normal(4, 2, 3, 3), normal(2), pads=[1, 0, 0, 2], strides=[2, 3]),
    op(".MaxPool", IMAGE, kernel_shape=[3, 2], auto_pad="SAME_UPPER", strides=[2, 2], outputs="yi"),
    op(".AveragePool", IMAGE, kernel_shape=[3, 3], pads=[0, 1, 2, 0], strides=[2, 2], ceil_mode=1),
]


@pytest.mark.parametrize("name, operands, settings", OPS, ids=[each[0] for each in OPS])
def test_like_onnxruntime(name, operands, settings, tmp_path):
    check_op(tmp_path, name, operands, **settings)
