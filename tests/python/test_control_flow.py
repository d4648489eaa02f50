"""cond, while_loop, fori_loop and scan. The references are plain Python loops."""

import collections
import dataclasses
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import frit

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class State:
    position: object
    steps: object


def normal(*shape, dtype="f8"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def assert_same(got, wanted, tolerance=1e-12):
    for ours, theirs in zip(tree_leaves(got), tree_leaves(wanted), strict=True):
        assert type(ours) is type(theirs)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def check(function, *args, wanted=None, tolerance=1e-12):
    """Eager gives `wanted`, and compiled code gives what eager does, with any sizes."""
    eager = function(*args)
    if wanted is not None:
        assert_same(eager, wanted, tolerance)
    for dynamic in (False, True):
        assert_same(frit.compile(function, dynamic=dynamic)(*args), eager, tolerance)


def loops_of(function, *args):
    compiled = frit.compile(function)
    compiled(*args)
    return compiled.dump("loops").partition("\nreturn")[0]


def test_conjugate_gradient():
    def solve(a, b):
        def step(state):
            x, r, p, size = state
            q = a @ p
            length = size / (p @ q)
            r = r - length * q
            return x + length * p, r, r + (r @ r) / size * p, r @ r

        return frit.while_loop(lambda s: s[3] > 1e-24, step, (b * 0, b, b, b @ b))[0]

    a = normal(40, 40) @ normal(40, 40).T + 40 * np.eye(40)
    check(solve, a, normal(40), wanted=np.linalg.solve(a, normal(40)), tolerance=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor, frit.as_tensor])
def test_containers_numbers_and_nesting_in_each_library(convert):
    def run(x, rows):
        def step(carry, row):
            def inner(i, state):
                moved = frit.cond(
                    i % 2 == 0, lambda p: p + row["a"] * i, lambda p: -p, (state.position,)
                )
                return State(moved, state.steps + 1)

            state = frit.fori_loop(1, 4, inner, State(carry["pair"].first, 0))
            total = carry["pair"].second + state.position.sum() * row["b"]
            return {"unused": None, "pair": Pair(state.position, total)}, [total, state.steps]

        carry, ys = frit.scan(step, {"pair": Pair(x, 0.0), "unused": None}, rows)
        return *carry["pair"], *ys

    x, a, b = normal(3, dtype="f4"), normal(5, 3, dtype="f4"), normal(5, dtype="f4")
    position, totals = x, [np.float32(0)]
    for row, weight in zip(a, b, strict=True):
        position = -(-position + row * 2)
        totals.append(totals[-1] + position.sum() * weight)
    wanted = [position, totals[-1], np.array(totals[1:]), np.full(5, 3)]
    wanted = wanted if convert is np.asarray else [convert(np.asarray(each)) for each in wanted]
    rows = {"a": convert(a), "b": convert(b)}
    check(run, convert(x), rows, wanted=wanted, tolerance=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor, frit.as_tensor])
def test_the_index_is_an_int_and_a_body_may_write_in_place(convert):
    def run(x, table):
        log = table * 0

        def step(i, y):
            y[i] = y[i - 1] * 0.5 + table[i, 0] + i * 0.25
            row = log[i]
            row += y
            frit.cond(i > 2, lambda: row.__imul__(2), lambda: row)
            return y

        return frit.fori_loop(1, len(table), step, x), log, x

    x, table = normal(5, dtype="f4"), normal(5, 5, dtype="f4")
    y, log = x.copy(), table * 0
    for i in range(1, 5):
        y[i] = y[i - 1] * 0.5 + table[i, 0] + i * 0.25
        log[i] = y * (2 if i > 2 else 1)
    check(
        run, convert(x), convert(table), wanted=[*map(convert, (y, log, x.copy()))], tolerance=1e-6
    )


def test_a_test_of_the_index_chooses_between_tensors():
    def run(x):
        return frit.fori_loop(0, 3, lambda i, y: frit.where(i > 0, y + i, -y), x)

    check(run, frit.ones(2), wanted=frit.full((2,), 2.0))


def test_carries_that_swap_repeat_or_stay():
    def run(x, y):
        def step(i, carry):
            a, b, c, _, _ = carry
            return b, a + np.roll(b, 1), c, y, a

        return frit.fori_loop(0, len(x) - 100, step, (x, x, y, x, y))

    for length in (100, 103, 104):
        x, y = normal(length), normal(length, 1)[:, 0]
        carry = (x, x, y, x, y)
        for _ in range(length - 100):
            carry = carry[1], carry[0] + np.roll(carry[1], 1), carry[2], y, carry[0]
        check(run, x, y, wanted=carry)


def test_scan_in_reverse_on_views_with_a_length_or_with_no_rows():
    def run(rows):
        last, ys = frit.scan(lambda c, x: (c * 0.5 + x, c), rows[0], rows[1:, ::-1], reverse=True)
        return last, ys, frit.scan(lambda c, _: (c + 1, c * 2), 0, length=len(rows))[1]

    rows = normal(4, 3)
    ys = [rows[0]]
    for row in rows[:0:-1, ::-1]:
        ys.insert(0, ys[0] * 0.5 + row)
    check(run, rows, wanted=[ys[0], np.array(ys[1:]), np.arange(4) * 2])
    check(run, rows[:1], wanted=[rows[0], np.zeros((0, 3)), np.arange(1) * 2])


def test_bounds_may_be_tensors_and_flags_python_bools():
    def run(x, bounds):
        def halve(state):
            y, _, count = state
            return y / 2, abs(y).max() < 1, count + 1

        y = frit.fori_loop(bounds[0], bounds[1], lambda i, y: y + i, x)
        return frit.while_loop(lambda s: ~s[1] & (s[2] < 100), halve, (y, False, 0))

    wanted = np.array([10.0, 11.0]) / 32, np.True_, np.int64(5)
    check(run, np.array([1.0, 2.0]), np.array([2, 5]), wanted=wanted)


def test_complex_numbers_and_halves():
    def mandelbrot(c):
        def step(_, state):
            z, count = state
            return np.where(abs(z) < 2, z * z + c, z), count + (abs(z) < 2).astype("f2")

        return frit.fori_loop(0, 6, step, (c * 0, np.zeros_like(c, "f2")))

    check(mandelbrot, normal(9) + 1j * normal(9, 1)[:, 0])


def test_trip_counts_turn_symbolic_and_state_stays_live():
    settings = {"rate": 0.5, "bias": np.ones(3)}

    def run(x, steps):
        return frit.fori_loop(0, steps, lambda _, y: y * settings["rate"] + settings["bias"], x)

    compiled = frit.compile(run)
    for steps in (3, 4, 0, -2, 9):
        settings.update(rate=steps / 8, bias=normal(3) * steps)
        assert_same(compiled(normal(3), steps), run(normal(3), steps))
    assert compiled.stats().compiles == 2


def test_constants_and_known_values_serve_inside_and_after_a_body():
    picks = np.array([2, 0])

    def run(x):
        weights, scale, where = np.arange(3.0), np.float64(len(x)), np.arange(3) + picks[0]
        y = frit.fori_loop(0, 2, lambda _, y: y * weights * scale + y[int(where[0])], x)
        return y * weights * scale

    check(run, normal(3))


def test_draws_differ_in_each_iteration_and_follow_the_seed():
    def run(x):
        walk = frit.while_loop(lambda y: y < 3, lambda y: y + frit.rand(()), x.sum())
        return walk, frit.scan(lambda c, _: (c, frit.rand(2)), x, length=3)[1], frit.rand(1)

    frit.manual_seed(1)
    eager = run(frit.zeros(2))
    assert len(np.unique(eager[1].numpy())) == 6
    frit.manual_seed(1)
    assert_same(frit.compile(run)(frit.zeros(2)), eager)


@pytest.mark.parametrize("count", [0, 2])
def test_random_ops_that_do_not_run_leave_later_draws_as_in_eager(count, tmp_path):
    def run(x, count):
        noisy = frit.cond(count > 0, lambda: x + frit.rand(2), lambda: x)
        quiet = frit.cond(count > 1, lambda: noisy * 2, lambda: noisy)
        walk = frit.fori_loop(0, count, lambda _, y: y + frit.rand(2), quiet)
        last = frit.cond(count < 1, lambda: frit.rand(2), lambda: walk)
        return walk, last, frit.rand(2)

    def twice_then_a_loop(function):
        frit.manual_seed(2)
        results = [function(frit.zeros(2), frit.tensor(count)) for _ in range(2)]
        return results, frit.fori_loop(0, 1, lambda *_: frit.rand(2), frit.zeros(2))

    compiled = frit.compile(run)
    eager = twice_then_a_loop(run)
    assert_same(twice_then_a_loop(compiled), eager)
    compiled.save(tmp_path / "draws.frit")
    assert_same(twice_then_a_loop(frit.load(tmp_path / "draws.frit")), eager)


def test_a_plain_scan_of_no_rows_takes_a_body_that_cannot_be_traced():
    def step(carry, row):
        return (carry + row if row > 0 else carry), None

    assert frit.scan(step, np.float64(3), np.zeros(0)) == (3, None)


def test_an_iteration_copies_nothing_and_repeats_nothing_invariant():
    def smooth(x, source):
        def step(_, y):
            return (np.roll(y, 1, 0) + np.roll(y, -1, 1)) / 2 + np.exp(source)

        return frit.fori_loop(0, 7, step, x)

    before, _, body = loops_of(smooth, normal(90, 90), normal(90, 90)).partition("for s0 < 7:\n")
    assert "input1" in before
    assert len(re.findall(r"^  kernel", body, re.MULTILINE)) == 1
    assert "input1" not in body

    def fill(cache, x):
        frit.fori_loop(0, 9, lambda i, _: cache.__setitem__(i, x * i), None)

    assert "slot" not in re.sub(
        r"^slot0: 64 bytes|slot0", "", loops_of(fill, normal(9, 5000), normal(5000))
    )


def test_an_empty_result_lends_no_memory_to_a_loop():
    def attend(queries, keys):
        start = frit.zeros((), dtype=frit.int64), queries
        _, queries = frit.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + c[0]), start)
        return frit.scaled_dot_product_attention(queries, keys, keys)

    function = frit.compile(attend, dynamic_axes={0: [1], 1: [1]})
    assert function(frit.ones(4, 0, 6, 7), frit.ones(4, 0, 100, 7)).shape == (4, 0, 6, 7)
    when_empty = function.dump("loops").partition("\nif s0 == 0:")[2].partition("= attention")[0]
    assert when_empty.count("output0") == 1


def test_a_recurrent_layer_packs_its_weights_once():
    def run(w, xs):
        return frit.scan(lambda h, x: (np.tanh(h @ w.T + x),) * 2, xs[0] * 0, xs)

    w, xs = normal(64, 64, dtype="f4") / 8, normal(6, 8, 64, dtype="f4")
    check(run, w, xs, tolerance=1e-5)
    assert "packed" in loops_of(run, w, xs).partition("for s0")[2]


def test_only_the_branch_that_is_taken_raises():
    pick = frit.compile(lambda x, i: frit.cond(i < 5, lambda: x[i], lambda: x[0] * 0))
    assert pick(np.ones(3), np.array(7)) == 0
    with pytest.raises(IndexError):
        pick(np.ones(3), np.array(4))


@pytest.mark.parametrize("wrap", [lambda function: function, frit.compile])
def test_a_carry_that_changes_shows_both_types(wrap):
    def run(body):
        return wrap(lambda x: frit.fori_loop(0, 2, lambda _, c: body(c["x"]), {"x": x}))(
            np.ones(3, "f4")
        )

    with pytest.raises(TypeError, match=r"carry\['x'\] is f32\[3\] before the body, but f64\[3\]"):
        run(lambda x: {"x": x.astype("f8")})
    with pytest.raises(ValueError, match=r"is f32\[3\] before the body, but f32\[2\] after it"):
        run(lambda x: {"x": x[1:]})
    with pytest.raises(TypeError, match=r"\{'x': f32\[3\]\} before the body, but \(f32\[3\],\)"):
        run(lambda x: (x,))
    with pytest.raises(ValueError, match=r"pred must have one element, got bool\[3\]"):
        wrap(lambda x: frit.cond(x > 0, abs, abs, (x,)))(np.ones(3))


COUNTER = {"calls": 0}


def test_effects_that_would_happen_once_are_refused():
    def counting(x):
        return frit.fori_loop(0, 3, lambda _, y: COUNTER.update(calls=COUNTER["calls"] + 1) or y, x)

    def appending(x):
        seen = []
        return frit.fori_loop(0, 3, lambda _, y: seen.append(1) or y, x) * len(seen)

    def reaching(x):
        counts = State([0], None)

        def bump():
            counts.position[0] += 1

        return frit.fori_loop(0, 3, lambda _, y: bump() or y, x) * counts.position[0]

    def drawing(x):
        return frit.fori_loop(0, 3, lambda _, y: y + np.random.rand(2), x)

    def aliasing(x):
        tail = x[1:]
        return frit.fori_loop(0, 3, lambda _, y: y + tail.sum() + x.__iadd__(1), x * 0)

    for function, words in (
        (counting, r"changes COUNTER\['calls'\]"),
        (appending, "changes seen"),
        (reaching, "changes counts.position"),
        (drawing, "use frit.rand"),
        (aliasing, "another view of its memory"),
    ):
        with pytest.raises(frit.TraceError, match=words):
            frit.compile(function)(np.ones(2))


def test_arguments_that_overlap_what_a_body_writes_are_refused():
    run = frit.compile(lambda x, y: frit.fori_loop(0, 3, lambda _, c: c + x.__iadd__(1) + y, x * 0))
    x = np.zeros(3)
    assert run(x[:2], np.ones(2)).tolist() == [9, 9]
    with pytest.raises(frit.UnsupportedError, match="shares its memory"):
        run(x[:2], x[1:])


def test_pytorchs_functions_are_traced():
    from torch._higher_order_ops.scan import scan

    def run(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: -x, (x,))
        (y,) = torch.while_loop(lambda y: y.abs().sum() < 50, lambda y: (y * 2,), (y,))
        return scan(lambda c, row: (c + row, c * 1), y[:, 0] * 0, y, dim=1)

    y = torch.ones(2, 3).sin() * 16
    assert_same(frit.compile(run)(torch.ones(2, 3)), (y.sum(1), y.cumsum(1) - y), 1e-5)


def test_loops_compare_profile_explain_save_and_load(tmp_path):
    weights = normal(600, dtype="f4")

    def run(x, rows):
        def step(y, row):
            y = frit.cond(row[0] > 0, lambda: y * weights, lambda: np.roll(y, 1))
            return frit.while_loop(lambda z: abs(z).max() > 1, lambda z: z / 2, y + row), y[0]

        return frit.scan(step, x, rows)

    compiled = frit.compile(run, dynamic_axes={1: [0]})
    args = normal(600, dtype="f4"), normal(4, 600, dtype="f4")
    assert frit.compare(compiled, *args).ok
    times = {step.name: step.seconds for step in frit.profile(compiled, *args).steps}
    assert any("div" in name and "(in a loop)" in name and time > 0 for name, time in times.items())
    assert '"loop"' in compiled.dump("html")
    assert all(f"prim.{name}" in compiled.dump("graph") for name in ("for", "cond", "while"))
    compiled.save(tmp_path / "loops.frit")
    loaded = frit.load(tmp_path / "loops.frit")
    for rows in (args[1], normal(7, 600, dtype="f4"), normal(0, 600, dtype="f4")):
        assert_same(loaded(args[0], rows), run(args[0], rows))


def test_ctrl_c_ends_an_endless_loop():
    program = """
import signal, numpy as np, frit
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
spin = frit.compile(lambda x: frit.while_loop(lambda y: y[0] < 1, lambda y: np.roll(y, 1), x))
spin(np.ones(5000))
try:
    print(flush=True)
    spin(np.zeros(5000))
except KeyboardInterrupt:
    raise SystemExit(7)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == 7
        finally:
            child.kill()
