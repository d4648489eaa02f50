"""Sizes that depend on data, on a GPU."""

from gpus import GPU, has_gpu  # noqa: F401

import frit


def test_a_size_is_bound_and_guarded():
    def function(x):
        chosen = x[x > 0]
        return (chosen * 2 if len(chosen) > 0 else -x), len(chosen)

    compiled = frit.compile(function)
    for values in ([1.0, -2.0, 3.0], [4.0, -2.0, -3.0], [-1.0, -2.0, -3.0]):
        x = frit.tensor(values)
        (result, count), (wanted, wanted_count) = compiled(x.to(GPU)), function(x)
        assert (result.cpu().tolist(), count) == (wanted.tolist(), wanted_count)
    assert compiled.stats().compiles == 2
