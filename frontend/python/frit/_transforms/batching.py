"""`vmap`."""

from collections.abc import Sequence
from typing import Any

from frit import _core, _tracing
from frit._errors import ArgumentError, TraceError
from frit._tensor import Tensor
from frit._tracing import nesting
from frit._transforms.calls import Function, transformed
from frit._transforms.trees import Body, Tree, per_leaf

# In the order of `frit::Randomness`.
_RANDOMNESS = ("error", "same", "different")


def _count_draws() -> int:
    values = _tracing.current()
    return 0 if values is None else len(values.tracer.guards.draws)


def _vmap(
    function: Function,
    in_dims: Any,
    out_dims: Any,
    randomness: str,
    chunk_size: int | None,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    per_argument = in_dims if isinstance(in_dims, tuple | list) else [in_dims] * len(args)
    if len(per_argument) != len(args):
        raise ArgumentError(
            f"vmap: in_dims has {len(per_argument)} entries, but there are {len(args)} arguments"
        )
    # An argument that is not mapped may be any object, so it is not taken apart.
    wanted = {position: dims for position, dims in enumerate(per_argument) if dims is not None}
    leaves, structure = nesting.split({position: args[position] for position in wanted})
    dims = per_leaf(wanted, structure, "vmap: in_dims does not fit the arguments' containers")
    mapped = [index for index, dim in enumerate(dims) if dim is not None]
    inputs = Tree([leaves[index] for index in mapped])

    def call(slices: list[Tensor]) -> Any:
        given, draws = list(leaves), _count_draws()
        for index, leaf in zip(mapped, inputs.as_argument(slices), strict=True):
            given[index] = leaf
        result = function(*(dict(enumerate(args)) | structure.join(given)).values(), **kwargs)
        if _count_draws() > draws and randomness != "same":
            raise TraceError(
                "vmap: the generators of NumPy, PyTorch and Python draw once for the whole batch. "
                'Pass randomness="same" if you want that; or draw outside and map over the '
                'numbers; or use frit.rand, frit.randn and the like with randomness="different"'
            )
        return result

    body = Body("vmap", call)

    def out_dim(result: int) -> Any:
        is_lone = body.values.structure.node is None and isinstance(out_dims, tuple | list)
        prefix = out_dims[0] if is_lone and len(out_dims) == 1 else out_dims
        mismatch = "vmap: out_dims does not fit the result's containers"
        return per_leaf(prefix, body.values.structure, mismatch)[result]

    with nesting.storing_views():
        results = _core.vmap(
            body,
            inputs.tensors,
            [dims[index] for index in mapped],
            out_dim,
            _RANDOMNESS.index(randomness),
            None if chunk_size is None else int(chunk_size),
        )
    return body.values.as_result(results, inputs.library())


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """Gives a function that applies `func` to each slice of its arguments, and stacks the results.

    in_dims: the axis to slice, or None for what the whole batch shares. It may be a tuple with an
        entry for each positional argument, and an entry may be a container like its argument.
    out_dims: likewise, where each result gets the batch's axis.
    randomness: whether random ops raise an "error", or draw the "same" or "different" numbers.
    chunk_size: computes this many slices at a time, which needs less memory.
    """
    if randomness not in _RANDOMNESS:
        raise ArgumentError(f"vmap: randomness must be one of {_RANDOMNESS}, got {randomness!r}")
    return transformed("vmap", _vmap, func, in_dims, out_dims, randomness, chunk_size)
