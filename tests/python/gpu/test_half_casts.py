"""Casts from f64 to f16 and bf16 on a GPU."""

from gpus import GPU, IS_REAL, has_gpu  # noqa: F401
from test_halves import check_casts, each_half


@each_half
def test_a_cast_rounds_once(half):
    check_casts(half, GPU, stride=1 if IS_REAL else 101)
