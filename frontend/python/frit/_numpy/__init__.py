"""What a traced function sees for NumPy's arrays and scalars."""

from typing import Any

REPLACEMENTS: dict[Any, Any] = {}


def array(tensor: Any) -> Any:
    return tensor


def scalar(number: Any, _dtype: Any) -> Any:
    return number


def apply_ufunc(ufunc: Any, method: str, inputs: Any, kwargs: Any) -> Any:
    from frit import _numbers, _tracing

    given = [_tracing.as_stand_in(each) for each in inputs]
    if not any(hasattr(each, "__dlpack__") for each in given):
        given = [_numbers._plain(each) for each in given]
    return getattr(ufunc, method)(*given, **kwargs)
