"""ONNX's element types."""

import onnx

import frit

_TYPES = onnx.TensorProto

DTYPES = {
    _TYPES.BOOL: frit.bool,
    _TYPES.INT8: frit.int8,
    _TYPES.INT16: frit.int16,
    _TYPES.INT32: frit.int32,
    _TYPES.INT64: frit.int64,
    _TYPES.UINT8: frit.uint8,
    _TYPES.UINT16: frit.uint16,
    _TYPES.UINT32: frit.uint32,
    _TYPES.UINT64: frit.uint64,
    _TYPES.FLOAT16: frit.float16,
    _TYPES.BFLOAT16: frit.bfloat16,
    _TYPES.FLOAT: frit.float32,
    _TYPES.DOUBLE: frit.float64,
    _TYPES.COMPLEX64: frit.complex64,
    _TYPES.COMPLEX128: frit.complex128,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

# Weights of these types are read as bytes, which is right only where they are dequantised.
NIBBLES = {_TYPES.INT4: _TYPES.INT8, _TYPES.UINT4: _TYPES.UINT8}


def dtype_for(code: int) -> frit.dtype:
    if code not in DTYPES:
        name = _TYPES.DataType.Name(code).lower() if code in _TYPES.DataType.values() else code
        raise frit.UnsupportedError(f"frit has no dtype for ONNX's {name}")
    return DTYPES[code]
