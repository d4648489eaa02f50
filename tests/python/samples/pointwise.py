import torch
from support import (
    ALL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    REALS,
    SPECIAL,
    Error,
    Sample,
    floats,
    mask,
    tensor,
)

UNARY = [
    *("neg", "abs", "sign", "square", "floor", "ceil", "trunc", "round", "reciprocal", "sqrt"),
    *("rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "relu", "sigmoid", "silu", "gelu", "leaky_relu", "softplus", "elu"),
    *("isnan", "isinf", "isfinite", "logical_not"),
]
BINARY = [
    *("add", "sub", "mul", "div", "minimum", "maximum", "atan2", "copysign"),
    *("eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor"),
]
DIVISIONS = ["floor_divide", "remainder", "fmod"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
SHIFTS = ["bitwise_left_shift", "bitwise_right_shift"]

special = torch.tensor(SPECIAL)
integers = tensor(3, 5, dtype=torch.int32)
transposed = tensor(5, 3, view=torch.t)


def gelu_without_onednn(x):
    """With AVX-512, oneDNN makes NaN of infinity, unlike PyTorch's own kernel."""
    with torch.backends.mkldnn.flags(enabled=False):
        return torch.nn.functional.gelu(x)


SAMPLES = [
    *[Sample(op, tensor(3, 5), dtypes=ALL) for op in UNARY],
    *[Sample(op, special) for op in UNARY if op != "gelu"],
    Sample("gelu", special, reference=gelu_without_onednn),
    *[Sample(op, tensor(3, 5), tensor(5), dtypes=ALL) for op in BINARY],
    *[Sample(op, tensor(3, 5), tensor(5, low=1), dtypes=ALL) for op in DIVISIONS],
    *[Error(op, tensor(3, 5), tensor(4)) for op in [*BINARY, *DIVISIONS, "pow"]],
    *[Error(op, integers, torch.zeros(5, dtype=torch.int32)) for op in DIVISIONS],
    *[Sample(op, tensor(3, 5), tensor(5), dtypes=ALL) for op in BITWISE],
    *[Sample(op, tensor(3, 5), tensor(5, low=0, high=70), dtypes=ALL) for op in SHIFTS],
    Sample("bitwise_not", tensor(3, 5), dtypes=ALL),
    Sample("bitwise_and", integers, 6),
    # Numbers and tensors of rank 0 promote by category alone.
    *[Sample("add", tensor(3, 5), number, dtypes=ALL) for number in (True, 3, 0.5)],
    Sample("add", tensor(3, 5), 1 + 2j, dtypes=(*FLOATS[:2], torch.int8, *COMPLEX)),
    Sample("mul", tensor(3), tensor(dtype=torch.float64), dtypes=ALL),
    Sample("mul", tensor(3), tensor(3, dtype=torch.int8), dtypes=ALL),
    Sample("sub", 2, tensor(3), dtypes=REALS),
    Sample("add", transposed, tensor(3, 5)),
    Sample("add", tensor(0, 5), tensor(5)),
    Sample("exp", tensor()),
    Sample("add", tensor(3, 5), tensor(5), alpha=3, dtypes=(torch.float32, torch.int64)),
    Sample("sub", tensor(3, 5), tensor(5), alpha=0.5),
    Error("add", integers, integers, alpha=0.5),
    *[
        Sample("div", tensor(3, 5), tensor(5, low=1), rounding_mode=mode, dtypes=REALS)
        for mode in ("floor", "trunc")
    ],
    Error("div", tensor(3), 2, rounding_mode="round"),
    Sample("pow", tensor(3, 5, low=0.5), tensor(5, low=0), dtypes=(*FLOATS, *INTEGERS)),
    *[Sample("pow", tensor(3, 5), exponent) for exponent in (2, 3, -1, 0.5, 1.7)],
    Sample("pow", 2, tensor(3, 5)),
    Error("pow", integers, -1),
    *[Sample(op, special[:, None], special) for op in [*BINARY, *DIVISIONS, "pow"]],
    Sample("round", tensor(3, 5, low=-100, high=100), decimals=1),
    Sample("gelu", tensor(3, 5), approximate="tanh", dtypes=FLOATS),
    Error("gelu", tensor(3), approximate="fast"),
    Sample("leaky_relu", tensor(3, 5), 0.2),
    Sample("softplus", tensor(3, 5), 2.0, 3.0),
    Sample("elu", tensor(3, 5), alpha=0.5),
    Sample("hardtanh", tensor(3, 5), 1.0, 3.0, dtypes=ALL),
    Sample("hardtanh", special),
    Error("hardtanh", tensor(3), 1.0, -1.0),
    Sample("lerp", tensor(3, 5), tensor(5), 0.25, dtypes=ALL),
    Sample("lerp", tensor(3, 5), tensor(5), tensor(3, 1)),
    Sample("addcmul", tensor(3, 5), tensor(5), tensor(3, 1), value=2, dtypes=ALL),
    Sample("addcdiv", tensor(3, 5), tensor(5), tensor(3, 1, low=1), value=2, dtypes=ALL),
    Sample("clamp", tensor(3, 5), 1, 3, dtypes=ALL),
    Sample("clamp", special, max=0.75),
    Sample("clamp", tensor(3, 5), tensor(5), tensor(3, 1)),
    Error("clamp", tensor(3)),
    Sample("where", mask(3, 1), tensor(3, 5), tensor(5), dtypes=ALL),
    Sample("where", mask(3), 1, 0.5),
    Error("where", floats(3), tensor(3), tensor(3)),
    Sample("masked_fill", tensor(3, 5), mask(5), 2, dtypes=ALL),
    Error("masked_fill", tensor(3), floats(3), 2),
    Sample("clone", transposed, dtypes=ALL),
    *[Sample("to", tensor(3, 5, low=0), dtype, dtypes=REALS[::3]) for dtype in ALL],
    Sample("to", tensor(3), torch.float32, copy=True),
    Sample("elu", tensor(3, 5), 0.5, scale=2.0, input_scale=0.7, reference=torch.ops.aten.elu),
    *[Sample(op, tensor(3, 5), tensor(5), dtypes=REALS) for op in ("fmin", "fmax")],
    *[Sample(op, special, special.flip(0)) for op in ("fmin", "fmax")],
    Sample("signbit", special),
    Sample("signbit", tensor(3, 5), dtypes=REALS),
]
