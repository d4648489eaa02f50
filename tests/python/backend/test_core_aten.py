"""Every op that PyTorch tags `core` runs with the fallback off."""

import pytest
import torch
from checks import check
from support import IS_RECENT

aten = torch.ops.aten

UNSPECIFIED_VALUES = ("empty", "empty_strided", "rand", "randn", "randperm")
OPS_IN_A_GRAPH = 24


def core_overloads():
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        namespace, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        if namespace == "aten":
            op = getattr(getattr(aten, name), overload or "default")
            if torch.Tag.core in op.tags:
                yield op


def rand(*sizes):
    return torch.rand(sizes) * 0.8 + 0.1


def below(limit, *sizes):
    return torch.randint(limit, sizes)


def special_arguments():
    """The leading arguments of the ops for which `plain_argument` will not do."""
    x, rows, images, volumes = rand(3, 4), rand(2, 3, 5), rand(2, 4, 5, 6), rand(1, 2, 4, 4, 4)
    pooled, channels, mask = rand(2, 4, 2, 3), rand(4), x > 0.5
    window, filters, both = ([2, 2], [2, 2], [0, 0]), rand(4, 4, 2, 2), [True] * 3
    convolved = ([2, 2], [0, 0], [1, 1], False, [0, 0], 1)
    groups = (2, 4, 30, 2)
    return {
        "_adaptive_avg_pool2d": (images, [2, 4]),
        "_adaptive_avg_pool2d_backward": (pooled, images),
        "_adaptive_avg_pool3d": (volumes, [1, 2, 3]),
        "_cdist_forward": (x, rand(5, 4), 3.0, None),
        "_embedding_bag": (x, below(3, 6), torch.tensor([0, 2, 2]), False, 1),
        "_fft_c2r": (torch.fft.rfft(x), [1], 2, 4),
        "_fft_r2c": (x, [0, 1], 1, True),
        "_local_scalar_dense": (below(5, 1),),
        "_native_batch_norm_legit": (images, None, None, rand(4), rand(4), True, 0.1, 1e-5),
        "_native_batch_norm_legit.no_stats": (images, channels, channels, True, 0.1, 1e-5),
        "_native_batch_norm_legit_no_training": (images, *[channels] * 4, 0.1, 1e-5),
        "adaptive_avg_pool1d": (rows, [2]),
        "addmm": (x, rand(3, 5), rand(5, 4)),
        "arange": (2, 9),
        "as_strided": (x, [2, 5], [3, 2]),
        "avg_pool1d": (rows, [2]),
        "avg_pool2d": (images, [2, 2]),
        "avg_pool2d_backward": (pooled, images, *window, False, True, None),
        "avg_pool3d": (volumes, [2, 2, 2]),
        "bmm": (rows, rand(2, 5, 4)),
        "cat": ([x, x],),
        "clamp": (x, 0.3),
        "clamp.Tensor": (x, rand(4)),
        "col2im": (rand(1, 8, 4), [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
        "constant_pad_nd": (x, [1, 2]),
        "convolution": (images, filters, channels, *convolved),
        "convolution_backward": (pooled, images, filters, [4], *convolved, both),
        "embedding": (x, below(3, 5)),
        "embedding_dense_backward": (x, below(2, 3), 2, -1, False),
        "empty": ([2, 3],),
        "empty_strided": ([2, 3], [1, 2]),
        "expand": (x, [2, 3, 4]),
        "full": ([2, 3], 1.5),
        "gather": (x, 1, below(4, 3, 2)),
        "grid_sampler_2d": (images, rand(2, 3, 3, 2), 0, 0, False),
        "index": (x, [None, below(4, 2)]),
        "index_put": (x, [torch.tensor([2, 0])], channels),
        "index_select": (x, 1, below(4, 2)),
        "masked_scatter": (x, mask, rows),
        "max_pool2d_with_indices": (images, [2, 2]),
        "max_pool2d_with_indices_backward": (
            *(pooled, images, *window, [1, 1], False),
            below(30, *pooled.shape),
        ),
        "max_pool3d_with_indices": (volumes, [2, 2, 2]),
        "mm": (x, rand(4, 2)),
        "native_dropout": (x, 0.0, True),
        "native_group_norm": (images, channels, channels, *groups, 1e-5),
        "native_group_norm_backward": (
            *(images, images, rand(2, 2), rand(2, 2), channels),
            *(*groups, both),
        ),
        "native_layer_norm": (x, [4], channels, channels, 1e-5),
        "native_layer_norm_backward": (x, x, [4], rand(3, 1), rand(3, 1), channels, channels, both),
        "permute": (x, [1, 0]),
        "rand": ([2, 3],),
        "randn": ([2, 3],),
        "reflection_pad1d": (rows, [1, 2]),
        "reflection_pad2d": (images, [1, 2] * 2),
        "reflection_pad3d": (volumes, [1, 2] * 3),
        "repeat": (x, [2, 3]),
        "replication_pad2d": (images, [1, 2] * 2),
        "replication_pad3d": (volumes, [1, 2] * 3),
        "resize_": (x, [5, 2]),
        "scatter": (x, 1, torch.tensor([[3, 1]]), x),
        "scatter.value": (x, 1, below(4, 3, 2), 2),
        "scatter_add": (x, 1, below(4, 3, 2), x),
        "scatter_reduce": (x, 1, below(4, 3, 2), x),
        "select_scatter": (x, channels, 0, 1),
        "split_with_sizes": (x, [1, 2]),
        "upsample_bilinear2d": (images, [7, 9], False, None),
        "upsample_nearest2d": (images, [7, 9], None),
        "view": (x, [2, 6]),
        "where": (mask, x, channels),
    }


def plain_argument(name, argument):
    kind = str(argument.type)
    if kind == "Tensor":
        return below(9, 3, 4) if name.startswith("bitwise") else rand(3, 4)
    if argument.name == "rounding_mode":
        return None
    return {"number": 2, "int": 1, "bool": False, "List[int]": [1], "Optional[List[int]]": [1]}[
        kind
    ]


def call_of(op):
    full_name = op.name().removeprefix("aten::")
    name = full_name.partition(".")[0]
    required = [each for each in op._schema.arguments if not each.has_default_value()]
    keywords = {each.name: plain_argument(name, each) for each in required if each.kwarg_only}
    special = special_arguments()
    if arguments := special.get(full_name) or special.get(name):
        return arguments, keywords
    return [plain_argument(name, each) for each in required if not each.kwarg_only], keywords


def apply(op, name, arguments, keywords):
    if name == "resize_":  # Dynamo does not let a graph resize its inputs.
        arguments = arguments[0] * 2, *arguments[1:]
    if name == "sym_storage_offset" and not IS_RECENT:
        return None  # PyTorch 2.11 cannot capture it.
    if name.startswith("sym_"):  # Dynamo takes these only as methods.
        return getattr(arguments[0], name.removeprefix("sym_"))(*arguments[1:])
    if name == "scatter_reduce":  # A text among the arguments could not be compared.
        arguments = *arguments, "prod"
    results = op(*arguments, **keywords)
    if name in UNSPECIFIED_VALUES:
        return torch.zeros_like(results)
    # In inference, the sizes of the other results differ between eager and its own meta kernels.
    return results[0] if name == "_native_batch_norm_legit_no_training" else results


CORE = list(core_overloads())
GROUPS = [CORE[start : start + OPS_IN_A_GRAPH] for start in range(0, len(CORE), OPS_IN_A_GRAPH)]


def test_the_tag_is_enumerated():
    assert len({op.overloadpacket for op in CORE}) >= 150


@pytest.mark.parametrize("ops", GROUPS, ids=lambda ops: f"{ops[0].__name__}-{ops[-1].__name__}")
def test_core_ops(ops):
    names = [op.overloadpacket.__name__ for op in ops]

    def function(calls):
        return [apply(op, name, *call) for op, name, call in zip(ops, names, calls, strict=True)]

    check(function, [call_of(op) for op in ops])
