import numpy as np
import pytest

import frit

X = np.linspace(-3, 3, 48, dtype=np.float32).reshape(6, 8)


def block(x):
    y = frit.softmax(x, -1) + x
    y = frit.gelu(y)
    return y.sum(0)


def test_the_cause_has_the_users_line(planted_faults, tmp_path):
    report = frit.compare(block, X)
    line = block.__code__.co_firstlineno + 2
    assert (report.cause.kind, report.cause.op) == ("op", "gelu")
    assert report.cause.source == f"test_causes.py:{line}: y = frit.gelu(y)"
    assert report.cause.from_f64.eager < 1e-5 < report.cause.from_f64.compiled
    assert report.cause.source in repr(report)

    for sources in (True, False):
        report.save(tmp_path / "case.json", sources=sources)
        assert ("y = frit.gelu(y)" in (tmp_path / "case.json").read_text()) == sources
    saved = frit.load_safetensors(tmp_path / "case.safetensors")
    np.testing.assert_array_equal(*(tensor.numpy() for tensor in saved.values()), X)
    with pytest.raises(frit.ArgumentError, match=r"end in \.json"):
        report.save(tmp_path / "case")


def test_a_match_has_no_cause():
    report = frit.compare(block, X)
    assert report.ok
    assert report.cause is None
    with pytest.raises(frit.ArgumentError, match="compiled matches eager"):
        report.save("case.json")


def test_a_line_that_cannot_be_read_has_only_its_place():
    function = eval(compile("lambda x: x + 1", "no\udcffwhere.py", "eval"))
    compiled = frit.compile(function)
    compiled(X)
    assert "# no?where.py:1\n" in compiled.dump("graph")


def test_a_stale_frozen_weight_is_named():
    weight = np.ones((64, 96), np.float32)
    frozen = frit.compile(lambda x: frit.matmul(x, weight), freeze=True)
    x = frit.ones(16, 64)
    frozen(x)
    weight *= 2
    assert frozen(x).numpy()[0, 0] == 128
    weight[5, 7] = 0
    cause = frit.compare(frozen, x).cause
    assert (cause.kind, cause.node) == ("stale_weight", "weight")


def test_past_max_variants_a_profile_times_the_plain_call():
    limited = frit.compile(lambda x: x.__iadd__(1) * 2, max_variants=1)
    limited(X.copy())
    row = np.zeros(3, np.int32)
    (step,) = frit.profile(limited, row).steps
    assert "max_variants" in step.name and step.seconds > 0
    assert "it needs more than max_variants" in frit.explain(limited, row)
    assert not row.any()
