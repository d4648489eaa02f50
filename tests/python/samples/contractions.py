import torch
from support import COMPLEX, Error, Sample, tensor


def einsum(equation, *operands, **options):
    """PyTorch gives whatever layout its last matmul left."""
    reference = lambda *args: torch.einsum(*args).clone(memory_format=torch.contiguous_format)  # noqa: E731
    return Sample("einsum", equation, *operands, reference=reference, tolerance=1e-4, **options)


SAMPLES = [
    einsum("bij,bjk->bki", tensor(2, 3, 4), tensor(2, 4, 5), dtypes=(torch.float32, COMPLEX[0])),
    einsum("...ij, j...", tensor(2, 1, 3, 4), tensor(4, 5)),
    einsum("iji->ji", tensor(3, 2, 3)),
    einsum("ii", tensor(3, 3), dtypes=(torch.int32,)),
    einsum("ab,bc,cd,d->", tensor(5, 2), tensor(2, 6), tensor(6, 3), tensor(3)),
    einsum("i,j,ik->ji", tensor(3), tensor(2), tensor(1, 0)),
    einsum("ij,ij->i", tensor(3, 4), tensor(3, 1)),
    Error("einsum", "ij,jk", tensor(2, 3), tensor(4, 5)),
    Error("einsum", "ij->ii", tensor(2, 2)),
    Error("einsum", "ijk", tensor(2, 2)),
    Error("einsum", "i,i", tensor(2)),
    Error("einsum", "i1", tensor(2, 2)),
    Sample("tensordot", tensor(2, 3, 4), tensor(3, 4, 5)),
    Sample("tensordot", tensor(2, 3, 4), tensor(4, 5, 2), ([0, -1], [2, 0])),
    Error("tensordot", tensor(2, 3), tensor(4, 5), 1),
    Sample(
        "linalg_multi_dot", [tensor(5), tensor(5, 2), tensor(2, 6), tensor(6, 3)], tolerance=1e-4
    ),
    Error("linalg_multi_dot", [tensor(2, 3), tensor(1, 2)]),
    Sample("trace", tensor(3, 4), dtypes=(torch.float32, torch.int32)),
    Error("trace", tensor(2, 3, 3)),
    Sample("kron", tensor(2, 3), tensor(2, 1, 2)),
    Sample("linalg_vecdot", tensor(2, 3), tensor(3), dtypes=(torch.float32, COMPLEX[0])),
    Sample("linalg_cross", tensor(3, 1), tensor(3, 4), dim=0),
    Error("linalg_cross", tensor(2, 4), tensor(2, 4)),
    Sample("linalg_vander", tensor(2, 3), N=4, dtypes=(torch.float32, torch.int32)),
]
