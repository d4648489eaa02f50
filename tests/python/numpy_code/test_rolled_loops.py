"""Loops of Python's own, which the trace unrolls and the compiler rolls up again."""

import collections
import math

import numpy as np
import numpy_nests
import pytest
from numpy_checks import assert_same
from numpy_fuzz import check_program

import frit


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def checked(function, *arguments, scale=None, **options):
    """Compares the compiled function with the plain one, and gives it."""
    compiled = frit.compile(function, **options)
    ours, theirs = ([each.copy() for each in arguments] for _ in range(2))
    assert_same([compiled(*ours), ours], [function(*theirs), theirs], scale=scale)
    return compiled


def loops_in(compiled):
    return compiled.dump("decomposed").count("prim.for")


def steps_in(compiled):
    steps = compiled.dump("loops").split("\n\n")[0].splitlines()
    return [line for line in steps if not line.startswith(("slot", "return"))]


def test_steps_are_rolled_up_with_their_last_values():
    def leapfrog(x):
        before = x
        for step in range(400):
            before, x = x, 2 * x - before - 0.01 * np.roll(x, 1) + step
        return np.stack([before, x])

    assert checked(leapfrog, normal(3)).dump("loops").count("repeat for") == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_steps_with_numbers_that_python_computes_are_rolled(dtype):
    def driven(y):
        for step in range(300):
            pulse = math.exp(-((step / 7) ** 2))
            y = 0.9 * y + math.cos(0.01 * step) * y[::-1] / 20 - pulse
        return y

    compiled = checked(driven, normal(3).astype(dtype))
    assert loops_in(compiled) >= 1
    assert "math.cos" in compiled.dump("html")


def test_a_list_of_records_is_collected_by_columns():
    def orbit(state):
        x, y = state
        records = [(0, 0.5, 1)]
        for step in range(1, 300):
            x, y = x + 0.1 * y, y - 0.1 * x
            records.append((step, x, y))
        return np.array(records)

    compiled = checked(orbit, normal(2).astype(np.float32))
    assert loops_in(compiled) == 1 and len(steps_in(compiled)) < 20


def test_a_nest_becomes_one_kernel():
    def gauss_seidel(a):
        for i in range(1, 21):
            for j in range(1, 35):
                a[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4

    compiled = checked(gauss_seidel, normal(22, 36))
    assert len(steps_in(compiled)) == 1
    assert compiled.dump("loops").count("repeat for") == 2


def test_a_recurrence_does_not_load_what_it_has_just_stored():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    body = checked(smooth, normal(300)).dump("loops").partition("repeat for")[2]
    assert body.count("in state") == 1


def test_a_short_array_that_is_written_by_elements_stays_in_memory():
    def wave(e, h):
        for _ in range(40):
            for i in range(1, 40):
                e[i] += 0.5 * (h[i - 1] - h[i])
            for i in range(39):
                h[i] += 0.5 * (e[i] - e[i + 1])

    loops = checked(wave, normal(40), normal(40)).dump("loops")
    assert "repeat for" in loops and loops.count("select(") < 10


def test_a_recurrence_starts_from_what_was_stored_just_before_it():
    def running_sums(a):
        for i in range(1, 30):
            a[i, 0] = a[i - 1, -1] * 0.5
            for j in range(1, 30):
                a[i, j] += a[i, j - 1] / 3

    assert "first acc" in checked(running_sums, normal(30, 30)).dump("loops")


@pytest.mark.parametrize("rows", [range(40), range(39, -1, -1)], ids=["growing", "shrinking"])
def test_only_the_very_tip_of_a_triangle_is_left_unrolled(rows):
    def sweep(a):
        for i in rows:
            for j in range(i):
                a[i, j] -= a[i, i] * a[j, i] / 3

    # Rows of fewer than 4 elements, and the ends of the outer loop, are a kernel an element.
    assert len(steps_in(checked(sweep, normal(40, 40)))) <= 12


def test_a_triangular_nest_of_dot_products_becomes_one_kernel():
    def forward_substitutions(a, b):
        for column in range(20):
            for i in range(2, 40):
                b[i, column] -= a[i, :i] @ b[:i, column]

    compiled = checked(forward_substitutions, normal(40, 40) / 40, normal(40, 20), scale=1)
    assert len(steps_in(compiled)) == 1
    assert compiled.dump("loops").count("repeat for") == 3


def test_the_innermost_of_three_triangular_loops_is_rolled_first():
    def eliminate(a):
        for k in range(10):
            for i in range(k + 1, 28):
                a[i, k] /= a[k, k]
                for j in range(k + 1, 28):
                    a[i, j] -= a[i, k] * a[k, j]

    assert loops_in(checked(eliminate, normal(28, 28) + 28 * np.eye(28))) == 3


@pytest.mark.parametrize("dynamic", [False, True])
def test_sizes_may_shrink_with_the_index(dynamic):
    def eliminate(a):
        for k in range(29):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])

    compiled = checked(eliminate, normal(30, 30) + 30 * np.eye(30), dynamic=dynamic)
    assert loops_in(compiled) == 1
    assert "a[k + 1 :, k] /= a[k, k]" in str(frit.explain(compiled, normal(30, 30)))


def test_a_history_is_stacked_by_the_loop_and_may_feed_another():
    def history(x):
        states = [x]
        for _ in range(150):
            states.append(states[-1] * 0.9 + 1)
        for step in range(40):
            x = x * 0.5 + np.stack(states[100:120])[:, 0].max() * step
        return np.stack(states), x

    assert loops_in(checked(history, normal(3))) == 2


def test_a_loop_of_nothing_but_checks_still_raises():
    @frit.compile
    def touch(table, indices):
        for i in range(200):
            table[indices[i]]
        return table + 1

    indices = np.zeros(200, np.int64)
    assert touch(np.zeros(2), indices).tolist() == [1, 1]
    indices[120] = 5
    with pytest.raises(IndexError, match="5"):
        touch(np.zeros(2), indices)


def test_a_bad_index_is_reported_with_the_size_in_its_own_iteration():
    def tails(x, indices):
        total = x[0]
        for i in range(100):
            total = total + x[i:][indices[i]]
        return total

    indices = np.zeros(100, np.int64)
    compiled = checked(tails, normal(120), indices)
    assert loops_in(compiled) == 1
    indices[70] = 61
    with pytest.raises(IndexError, match=r"61.*\b50\b"):
        compiled(normal(120), indices)


def test_what_holds_only_in_the_first_iterations_is_not_assumed_of_the_rest():
    def wrap_around(x):
        total = x[0]
        for i in range(-40, 40):
            total = total * 0.5 + x[i] + x[: i % 50].sum() * 0
        return total

    checked(wrap_around, normal(64))


def test_a_recurrence_on_an_integer_argument_does_not_grow_a_formula():
    def fibonacci(a):
        b = a + 1
        for _ in range(150):
            a, b = b, (a + b) % 7
        return b

    compiled = frit.compile(fibonacci)
    for start in map(np.int64, range(4)):
        assert_same(compiled(start), fibonacci(start))
    assert compiled.stats().compiles <= 2


def test_random_nests_agree_with_numpy():
    counts = collections.Counter()
    for seed in range(24):
        counts.update(check_program(numpy_nests.generate(seed)))
        assert counts["failures"] == 0, f"seed {seed}"
    assert counts["with_rolled_loops"] >= 12


STEPS = {
    "softmax": lambda x, i: frit.softmax(x[:, :i], -1) * x[:, 1 : i + 1],
    "attention": lambda x, i: frit.scaled_dot_product_attention(*[x[None, None, :i]] * 3),
    "solve": lambda x, i: frit.linalg.solve(x[:i, :i] + 20 * frit.eye(i), x[0, :i]),
    "fft": lambda x, i: frit.fft.rfft(x[:2, :i]).abs(),
    "cond": lambda x, i: frit.cond(x[i, 0] > 0, lambda: x[:i].sum() * float(i), x[i:].max),
    "scan": lambda x, i: frit.scan(lambda y, row: (y / 2 + row, y), x[0], x[:i], reverse=True)[1],
    "grad": lambda x, i: frit.grad(lambda y: frit.tanh(y[:i] @ x).sum())(x),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_library_calls_and_control_flow_take_sizes_from_the_index(step):
    def total(x):
        return sum(step(x, i).sum() * 0.5 + 1 for i in range(1, 30))

    x, compiled = frit.as_tensor(normal(32, 32)), frit.compile(total)
    assert compiled(x).item() == pytest.approx(total(x).item(), rel=1e-10)
    assert "roll_loops" in compiled.stats().phases and loops_in(compiled) < 10
