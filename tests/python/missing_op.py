"""An op that frit will never have, for the tests of what is left to PyTorch."""

import torch


@torch.library.custom_op("frit_tests::missing", mutates_args=())
def _negated(x: torch.Tensor) -> torch.Tensor:
    return -x


_negated.register_fake(torch.empty_like)


def missing_op(x):
    return torch.ops.frit_tests.missing.default(x)
