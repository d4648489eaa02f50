"""Loops that become one kernel, with their state in registers."""

import collections
import signal

import loop_fuzz
import numpy as np
import pytest

import frit


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def loops_after_check(function, *arguments, rtol=0.0, **options):
    """Compares the compiled function with the plain one, and gives its program."""
    compiled = frit.compile(function, **options)
    got = compiled(*(each.copy() for each in arguments))
    expected = function(*(each.copy() for each in arguments))
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=rtol)
    return compiled.dump("loops")


def steps_in(loops):
    return [line for line in loops.split("\nreturn")[0].splitlines() if "slot" not in line[:4]]


def pendulum(y):
    def step(_, y):
        return y + 0.01 * np.stack([y[1], -y[0] * np.sqrt(1 + y[0] * y[0])])

    return frit.fori_loop(0, 300, step, y)


def test_a_loop_over_small_state_is_one_kernel_with_the_bits_of_eager():
    loops = loops_after_check(pendulum, normal(2))
    assert steps_in(loops) == ["kernel0(b0=input0, b1=output0)"]
    assert "repeat for i0 < 300:" in loops


@pytest.mark.parametrize("shape", [(2, 1000), (2, 13, 70)])
def test_state_that_never_interacts_runs_in_lanes_with_the_time_loop_inside(shape):
    loops = loops_after_check(pendulum, normal(*shape))
    assert len(steps_in(loops)) == 1
    assert loops.index("parallel") < loops.index("lanes") < loops.index("repeat for")


def test_state_that_interacts_takes_the_general_form():
    def diffuse(x):
        return frit.fori_loop(0, 9, lambda _, x: (x + np.roll(x, 1)) / 2, x)

    assert "repeat" not in loops_after_check(diffuse, normal(500))


@pytest.mark.parametrize("dynamic", [False, True])
def test_matmuls_and_solves_stay_in_the_kernel(dynamic):
    def kalman(move, see, readings):
        def step(state, reading):
            mean, spread = move @ state[0], move @ state[1] @ move.T + 0.01 * np.eye(4)
            gain = np.linalg.solve(see @ spread @ see.T + np.eye(2), see @ spread).T
            mean = mean + gain @ (reading - see @ mean)
            return (mean, spread - gain @ see @ spread), mean

        return frit.scan(step, (np.zeros(4), np.eye(4)), readings)[1]

    arguments = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), normal(50, 2)
    loops = loops_after_check(kalman, *arguments, rtol=1e-12, dynamic=dynamic)
    assert "repeat for" in loops
    assert len(steps_in(loops)) == 1


def test_a_large_carry_is_updated_in_place_by_nested_loops():
    def gauss_seidel(grid):
        def row(i, grid):
            def cell(j, grid):
                grid[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]) / 4
                return grid

            return frit.fori_loop(1, 19, cell, grid)

        return frit.fori_loop(1, 11, row, grid)

    assert loops_after_check(gauss_seidel, normal(12, 20)).count("repeat for") == 2


def test_each_position_leaves_a_masked_loop_by_itself():
    def halvings(x):
        def step(state):
            going = state[0] > 1
            return np.where(going, state[0] / 2, state[0]), np.where(going, state[1] + 1, state[1])

        return frit.while_loop(lambda state: (state[0] > 1).any(), step, (x, x * 0))[1]

    assert "repeat while" in loops_after_check(halvings, np.exp(5 * normal(333)))


def test_a_batched_search_checks_its_indices_in_each_lane():
    def position(table, key):
        def halve(span):
            middle = (span[0] + span[1]) // 2
            return frit.cond(
                table[middle] < key, lambda: (middle + 1, span[1]), lambda: (span[0], middle)
            )

        return frit.while_loop(lambda span: span[0] < span[1], halve, (0, len(table)))[0]

    table, keys = np.sort(normal(100)), 2 * normal(77)
    search = frit.compile(frit.vmap(position, (None, 0)))
    np.testing.assert_array_equal(search(table, keys), np.searchsorted(table, keys))
    assert "repeat while" in search.dump("loops")


def test_an_empty_batch_still_gives_what_does_not_depend_on_it():
    @frit.compile(dynamic=True)
    def run(x):
        return frit.fori_loop(0, 4, lambda _, s: (s[0] * s[1], s[1] + 1), (x, 1.0))

    for size in (100, 0, 33):
        x, count = run(np.ones(size))
        assert (x.tolist(), count) == ([24] * size, 5)


def test_an_index_is_checked_only_where_the_program_reads_it():
    @frit.compile
    def chase(links, limit):
        def step(_, at):
            return frit.cond(at < limit, lambda: links[at], lambda: at)

        return frit.fori_loop(0, 50, step, np.int64(0))

    links = np.array([2, 77, 1])
    assert chase(links, np.array(3)) == 77
    assert "repeat" in chase.dump("loops")
    with pytest.raises(IndexError, match="77"):
        chase(links, np.array(100))


def test_a_failed_check_ends_a_loop_that_would_never_end():
    chase = frit.compile(lambda links: frit.while_loop(lambda at: at >= 0, links.take, links[0]))
    assert chase(np.array([1, 2, -1])) == -1
    with pytest.raises(IndexError, match="9"):
        chase(np.array([1, 2, 9]))


@pytest.mark.parametrize("size", [1, 40_000])
def test_ctrl_c_ends_a_loop_that_would_never_end(size):
    """Of a batch, only the last position goes on, so it may be another thread that has it."""

    @frit.compile(threads=2)
    def halve(x):
        return frit.while_loop(lambda x: (x > 1).any(), lambda x: np.where(x > 1, x / 2, x), x)

    x = np.full(size, 4.0)
    assert (halve(x) == 1).all()
    assert "repeat while" in halve.dump("loops")
    x[-1] = np.inf
    former = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            halve(x)
    finally:
        signal.signal(signal.SIGVTALRM, former)
    assert (halve(np.full(size, 8.0)) == 1).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sines_in_a_recurrence_keep_their_bound(dtype):
    @frit.compile
    def circle(angles):
        return frit.scan(lambda count, x: (count + 1, (np.sin(x), np.cos(x))), 0, angles)[1]

    near_zeros = np.arange(-9, 9) * np.finfo(dtype).eps + np.pi / 2
    x = np.concatenate([np.linspace(-4, 4, 100_001), near_zeros, [-0.0, 1e-30, 1e9]]).astype(dtype)
    for got, function in zip(circle(x), (np.sin, np.cos), strict=True):
        exact = function(x.astype(np.longdouble))
        assert (abs(got - exact) <= 3.5 * np.spacing(abs(exact).astype(dtype))).all()
        assert (np.signbit(got) == np.signbit(exact)).all()
        assert (abs(got) <= 1).all()
    assert "repeat" in circle.dump("loops")


def test_random_nests_of_loops_agree_with_numpy():
    counts = collections.Counter()
    for seed in range(22):
        counts.update(loop_fuzz.check_program(loop_fuzz.generate(seed)))
    assert counts["failures"] == 0
    assert counts["in_one_kernel"] >= 14
