import torch
from support import ALL, FLOATS, Error, Sample, mask, tensor

heads = tensor(2, 3, 5, 4, low=-1, high=1)
keys = tensor(2, 3, 6, 4, low=-1, high=1)
shared = tensor(2, 1, 6, 4, low=-1, high=1)
logs = tensor(2, 3, 5, low=1, high=2)
aten = torch.ops.aten


def with_logsumexp(query, key, value, attn_mask=None, is_causal=False, scale=None):
    results = aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, 0, is_causal, attn_mask=attn_mask, scale=scale
    )
    return tuple(result.contiguous() for result in results)


def backward(*tensors, attn_mask=None, is_causal=False):
    results = aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *tensors, 0, is_causal, attn_mask=attn_mask
    )
    return tuple(result.contiguous() for result in results)


def with_dropout(*args, **kwargs):
    return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def grouped_part(matrix, axis, end):
    return torch.where(torch.arange(matrix.shape[axis]).unsqueeze(1 - axis) < end, matrix, 0)


def grouped(op, mat_a, mat_b, ends, **options):
    """A sample of `grouped_mm`. PyTorch leaves what lies past the last group unwritten."""

    def reference(mat_a, mat_b, offs):
        assert offs is None or (offs.diff(prepend=offs[:1] * 0) >= 0).all()
        if offs is not None and mat_a.requires_grad:  # It leaves their gradients unwritten too.
            if mat_a.dim() == 2:
                mat_a = grouped_part(mat_a, 0 if mat_b.dim() == 3 else 1, offs[-1])
            if mat_b.dim() == 2:
                mat_b = grouped_part(mat_b, 1 if mat_a.dim() == 3 else 0, offs[-1])
        result = torch._grouped_mm(mat_a, mat_b, offs).clone(memory_format=torch.contiguous_format)
        if result.dim() == 2:
            (result if mat_a.dim() == 2 else result.T)[offs[-1] :] = 0
        return result

    offs = ends and torch.tensor(ends, dtype=torch.int32)
    return op("grouped_mm", mat_a, mat_b, offs=offs, reference=reference, **options)


SAMPLES = [
    grouped(Sample, tensor(20, 8), tensor(6, 8, 16), [0, 3, 3, 4, 11, 18]),
    grouped(Sample, tensor(9, 8), tensor(2, 8, 8), [4, 9], dtypes=[torch.bfloat16, torch.float16]),
    grouped(Sample, tensor(2, 5, 8), tensor(8, 16), [4, 12]),
    grouped(Sample, tensor(5, 16), tensor(16, 8), [4, 4, 12]),
    grouped(Sample, tensor(2, 5, 8), tensor(2, 8, 4), None),
    grouped(Error, tensor(8, 8), tensor(2, 8, 4), None),
    grouped(Error, tensor(8, 8), tensor(2, 8, 4), [1, 2, 3]),
    grouped(Error, tensor(8, 8), tensor(2, 8, 4), [5, 2]),
    Sample("matmul", tensor(3, 4), tensor(4, 5), dtypes=ALL),
    Sample("matmul", tensor(2, 1, 3, 4), tensor(5, 4, 2)),
    Sample("matmul", tensor(4), tensor(2, 4, 5)),
    Sample("matmul", tensor(2, 3, 4), tensor(4)),
    Sample("matmul", tensor(3, 0), tensor(0, 5)),
    Sample("matmul", tensor(33, 70), tensor(41, 70, view=torch.t), tolerance=1e-4),
    Error("matmul", tensor(3, 4), tensor(5, 3)),
    Error("matmul", tensor(), tensor(3)),
    Error("matmul", tensor(3, 4), tensor(4, 5, dtype=torch.float64)),
    Sample("dot", tensor(5), tensor(5), dtypes=ALL),
    Error("dot", tensor(5), tensor(4)),
    Sample("mm", tensor(3, 4), tensor(4, 5), dtypes=FLOATS),
    Error("mm", tensor(4), tensor(4, 5)),
    Sample("bmm", tensor(2, 3, 4), tensor(2, 4, 5), dtypes=FLOATS),
    Error("bmm", tensor(2, 3, 4), tensor(1, 4, 5)),
    Sample("addmm", tensor(3, 5), tensor(3, 4), tensor(4, 5), dtypes=ALL),
    Sample("addmm", tensor(5), tensor(3, 4), tensor(4, 5), beta=0.5, alpha=2),
    Error("addmm", tensor(4), tensor(3, 4), tensor(4, 5)),
    Sample("linear", tensor(2, 3, 4), tensor(5, 4), tensor(5), dtypes=FLOATS),
    Sample("linear", tensor(4), tensor(5, 4)),
    Error("linear", tensor(3, 4), tensor(4, 5)),
    Sample("outer", tensor(3), tensor(4), dtypes=ALL),
    Error("outer", tensor(3, 1), tensor(4)),
    Sample("scaled_dot_product_attention", heads, keys, keys, dtypes=FLOATS[:2]),
    Sample("scaled_dot_product_attention", heads, keys, keys, mask(5, 6)),
    Sample("scaled_dot_product_attention", heads, keys, keys, tensor(2, 1, 5, 6), scale=0.3),
    Sample("scaled_dot_product_attention", heads, keys, keys, is_causal=True),
    Error("scaled_dot_product_attention", heads, tensor(2, 3, 6, 5), keys),
    Sample("scaled_dot_product_attention", tensor(2, 6, 5, 4), keys, keys, enable_gqa=True),
    Sample("scaled_dot_product_attention", tensor(2, 6, 5, 4), keys, shared, enable_gqa=True),
    Error("scaled_dot_product_attention", tensor(2, 4, 5, 4), keys, keys, enable_gqa=True),
    Sample("scaled_dot_product_attention", heads, keys, keys, dropout_p=1.0),
    Sample(
        "attention_with_dropout", heads, keys, keys, None, 0.5, reference=with_dropout, values=False
    ),
    Error("attention_with_dropout", heads, keys, keys, None, 1.5, reference=with_dropout),
    Sample(
        "attention_with_logsumexp", heads, keys, keys, reference=with_logsumexp, dtypes=FLOATS[:2]
    ),
    Sample(
        "attention_with_logsumexp",
        heads,
        shared,
        shared,
        tensor(5, 6),
        True,
        reference=with_logsumexp,
    ),
    Sample(
        "attention_backward",
        heads,
        heads,
        keys,
        keys,
        heads,
        logs,
        reference=backward,
        dtypes=FLOATS[:2],
    ),
    Sample(
        "attention_backward",
        heads,
        heads,
        shared,
        shared,
        heads,
        logs,
        is_causal=True,
        attn_mask=tensor(5, 6),
        reference=backward,
    ),
]
