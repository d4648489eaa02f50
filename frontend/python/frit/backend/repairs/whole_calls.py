"""Keeps Dynamo from splitting calls such as `x.add_(y, alpha=a)` when it traces for frit.

The parts round more often than eager, promote differently, or read before an earlier step has
written. No backend can tell them from ops that the user wrote, and Dynamo's setting against
splitting covers only some calls and affects every backend. So importing this module wraps Dynamo's
handlers of those calls. For any other backend, a wrapper just calls the handler.
"""

import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch._dynamo import symbolic_convert
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.variables import (
    SymNodeVariable,
    TensorVariable,
    TorchInGraphFunctionVariable,
    VariableTracker,
)

from frit.backend import releases
from frit.backend.repairs import tensor_scalars

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Takes the tensor or the function, Dynamo's translator, and the arguments. If it gives None, Dynamo
# puts the call in the graph as it is.
Handler = Callable[..., VariableTracker | None]

IS_EXPORTING = contextvars.ContextVar("is_exporting", default=False)


@dataclasses.dataclass(frozen=True)
class Formula:
    """What replaces a call whose parameter `scalar` is given a tensor or a float that changes."""

    function: Callable[..., Any]
    scalar: str

    def trace(self, tx: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Gives None if the call can stay whole, or if eager would refuse it."""
        try:
            scalar = inspect.signature(self.function).bind(*args, **kwargs).arguments[self.scalar]
        except TypeError:
            return None
        if isinstance(scalar, TensorVariable):
            applies = scalar.ndim == 0 and not scalar.requires_grad
        else:
            applies = isinstance(scalar, SymNodeVariable) and scalar.python_type() is float
        if not applies:
            return None
        function = VariableTracker.build(tx, self.function)
        return tx.inline_user_function_return(function, list(args), kwargs)

    def as_function(self, _function: Any, tx: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace(tx, args, kwargs)

    def as_update(self, tensor: Any, tx: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self.trace(tx, (tensor, *args), kwargs)
        if result is None or not torch.can_cast(result.dtype, tensor.dtype):
            return None
        return tensor.call_method(tx, "copy_", [result], {})


METHODS = {
    "add_": Formula(tensor_scalars.add, "alpha"),
    "addcmul_": Formula(tensor_scalars.addcmul, "value"),
    "addcdiv_": Formula(tensor_scalars.addcdiv, "value"),
}
FUNCTIONS = {
    torch.addcdiv: Formula(tensor_scalars.addcdiv, "value"),
    torch._foreach_lerp_: Formula(tensor_scalars.foreach_lerp_, "weight"),
    torch._foreach_pow: Formula(tensor_scalars.foreach_pow, "base"),
    # PyTorch 2.11 would ignore the dtype of the value.
    **({} if releases.IS_RECENT else {torch.full: Formula(tensor_scalars.full, "fill_value")}),
}


@dataclasses.dataclass
class Notes:
    """What is known about the frame that Dynamo is compiling."""

    is_for_frit: bool = False
    may_be_split: bool = False


def notes_on(tx: Any) -> Notes:
    """They are kept in Dynamo's log of the frame, which lasts through every attempt to trace it."""
    notes: Notes = vars(tx.speculation_log).setdefault("frit_notes", Notes())
    return notes


def current_translator() -> Any:
    return getattr(symbolic_convert.tls, "current_tx", None)


def is_for_frit(tx: Any) -> bool:
    backend = getattr(tx.output.compiler_fn, "_torchdynamo_orig_backend", tx.output.compiler_fn)
    is_frit = hasattr(getattr(backend, "compiler_fn", backend), "_frit_takes_whole_calls")
    return is_frit or IS_EXPORTING.get() or notes_on(tx).is_for_frit


def taking_whole_calls(backend: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Marks frit's backend. If another backend hid it, a frame that was split is traced again."""

    @functools.wraps(backend)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        tx = current_translator()
        if tx is not None and (notes := notes_on(tx)).may_be_split:
            notes.is_for_frit, notes.may_be_split = True, False
            tx.speculation_log.clear()  # The next attempt takes other steps.
            # This is the only kind of restart that Dynamo accepts from a backend.
            raise TensorifyScalarRestartAnalysis(restart_reason="frit needs whole calls")
        return backend(*args, **kwargs)

    vars(checked)["_frit_takes_whole_calls"] = True
    return checked


def only_for_frit(ours: Handler, usual: Handler) -> Handler:
    @functools.wraps(usual)
    def handler(variable: Any, tx: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_for_frit(tx):
            return ours(variable, tx, *args, **kwargs)
        result = usual(variable, tx, *args, **kwargs)
        notes_on(tx).may_be_split |= result is not None
        return result

    return handler


def wrap_handlers() -> None:
    # PyTorch 2.16 finds the handler of a method in a table, and 2.11 finds it by its name.
    methods = getattr(TensorVariable, "tp_methods", {})
    for name, formula in METHODS.items():
        if name in methods:
            handler = only_for_frit(formula.as_update, methods[name].handler)
            methods[name] = dataclasses.replace(methods[name], handler=handler)
        elif usual := getattr(TensorVariable, f"method_{name}", None):
            setattr(TensorVariable, f"method_{name}", only_for_frit(formula.as_update, usual))

    make_table = TorchInGraphFunctionVariable._get_handlers.__wrapped__

    def table() -> dict[Any, Handler]:
        handlers: dict[Any, Handler] = make_table()
        for function in FUNCTIONS.keys() & handlers:
            handlers[function] = only_for_frit(FUNCTIONS[function].as_function, handlers[function])
        return handlers

    TorchInGraphFunctionVariable._get_handlers = staticmethod(functools.cache(table))
    if (tx := current_translator()) is not None:  # Another backend is importing frit's.
        notes_on(tx).may_be_split = True


wrap_handlers()
