"""A saved model holds what its calls need, and nothing else of the user's."""

import random

import numpy as np
import pytest

import frit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.frit"


def secrets(*shape):
    """Each element has bytes of its own, which can be looked for in a file."""
    return frit.tensor(np.random.default_rng(shape).uniform(1, 2, shape).astype("f4"))


def elements_in(path, tensor):
    stored = [each.numpy().ravel() for each in frit.load_safetensors(path).values()]
    return np.isin(tensor.numpy(), np.concatenate([[], *stored]))


def stored_shapes(path):
    return {name: tuple(each.shape) for name, each in frit.load_safetensors(path).items()}


def through_file(path, function, *args, **options):
    compiled = frit.compile(function, **options)
    compiled.prepare(*args)
    compiled.save(path)
    return frit.load(path)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-5, atol=1e-6, strict=True)


def test_source_lines_are_saved_only_when_asked_for(path):
    function = frit.compile(lambda x: x + 1)  # Confidential.
    function(frit.ones(2))
    for sources in (False, True):
        function.save(path, sources=sources)
        for text in (b"Confidential", b"test_saved_data"):
            assert (text in path.read_bytes()) == sources
    assert "Confidential" in function.dump("json")


def accumulated(records):
    total = frit.zeros(4)
    for start in range(0, 100, 25):
        total += records[start : start + 25].sum(0)
    return total


def continued_in_place(x, records):
    total = records.sum(0)
    total += x
    return total


SUMMARIES = {
    "statistics": lambda x, records: (x - records.mean(0)) / records.std(0),
    "product": lambda x, records: x @ (records.T @ records),
    "wide_product": lambda x, records: x.sum() * (records[:5] @ records[5:10].T).repeat(9, 9),
    "rows": lambda x, records: x * records[frit.tensor([3, 5])].sum(0),
    "comparison": lambda x, records: x * (records > 1.5),
    "in_place": lambda x, records: x + accumulated(records),
    "continued": continued_in_place,
    "returned": lambda x, records: (x + 1, (records * 3)[7]),
    "type_only": lambda x, records: frit.ones_like(records) * x.expand_as(records),
    "dead": lambda x, records: (x * records, x + 1)[1],
}


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_data_behind_a_summary_is_left_out(path, name):
    records, x = secrets(100, 4), frit.ones(4)

    def function(x):
        return frit.cat([each.flatten() for each in as_tuple(SUMMARIES[name](x, records))])

    model = through_file(path, lambda x: SUMMARIES[name](x, records), x)
    assert not elements_in(path, records).any()
    for _ in range(2):
        results = as_tuple(model(x * 2))
        assert_close(frit.cat([each.flatten() for each in results]), function(x * 2))
        for result in results:
            result.zero_()  # The next call must not see this.


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def test_only_the_slices_that_are_read_are_stored(path):
    table, x = secrets(100, 6), frit.ones(3)

    def function(x):
        return x * table[4, :3] + x @ table[:6:2, 3:].T + table[10:13, 0]

    model = through_file(path, function, x)
    assert sorted(stored_shapes(path).values()) == [(3,), (3,), (3, 3)]
    assert elements_in(path, table).sum() == 15
    assert_close(model(x), function(x))


def test_weights_are_stored_once_and_no_larger_than_they_were(path):
    codes, scales = frit.randint(-9, 9, (8, 8), dtype=frit.int8), secrets(8, 1)
    direction, fused = secrets(8, 8), secrets(16, 8)

    def function(x):
        for _ in range(5):
            x = frit.tanh(x @ (codes.float() * scales).T @ (direction / direction.sum(0)))
        low, high = fused.chunk(2)
        return x @ low @ high.T + fused.mean() + frit.ones(8, 8).tril()

    x = frit.ones(8, 8)
    assert_close(through_file(path, function, x)(x), function(x))
    stored = [(*each.shape, each.dtype.name) for each in frit.load_safetensors(path).values()]
    f32, i8 = frit.float32.name, frit.int8.name
    assert sorted(stored) == [(8, 1, f32), (8, 8, f32), (8, 8, i8), (16, 8, f32)]


def test_what_is_overwritten_before_it_is_read_is_left_out(path):
    scratch, cleared, history, state = secrets(3), secrets(2, 3), secrets(5, 3), secrets(4, 3)
    before = [each.clone() for each in (scratch, cleared, history, state)]

    def function(x):
        scratch.copy_(x[0] * 2)
        cleared.zero_()
        cleared[0] += x[0]
        history[: x.shape[0]] = x
        state[0] = scratch
        state[1] += x[0]
        return cleared + history[: x.shape[0]].sum(0) + state[:2]

    model = through_file(path, function, frit.ones(2, 3), dynamic_axes={0: [0]})
    assert list(stored_shapes(path).values()) == [(4, 3)]
    assert [elements_in(path, each).sum() for each in before] == [0, 0, 0, 3]
    for rows in (4, 2, 3):
        x = frit.randn(rows, 3)
        assert_close(model(x), function(x))


def test_a_check_on_weights_fails_when_they_are_saved(path):
    table, rows = secrets(3), frit.tensor([7])
    with pytest.raises(frit.OutOfRangeError):
        through_file(path, lambda x: x + table[rows], frit.ones(1))
    assert not path.exists()


def random_function(seed):
    """Of a [4, 4] tensor, with views, writes and weights that overlap."""
    memory = frit.tensor(np.random.default_rng(seed).normal(size=(4, 6, 4)))
    weights = [memory[0, :4].clone(), memory[1, :4].clone().T, memory[2, :4], memory[2, 2:]]

    def function(x, n):
        choose = random.Random(seed)
        values = [x, *weights, frit.ones(4, 4, dtype=frit.float64)]
        for _ in range(choose.randrange(2, 12)):
            a, b = choose.choice(values), choose.choice(values[1:])
            row, other = choose.randrange(4), choose.randrange(4)
            steps = [
                lambda a=a, b=b: a + b,
                lambda b=b: b * 0.5,
                lambda b=b: b.T,
                lambda b=b: b.contiguous(),
                lambda b=b: b.reshape(16).view(4, 4),
                lambda b=b: b.mean(0).expand(4, 4).clone(),
                lambda a=a, b=b, row=row: a * b[row],
                lambda a=a, b=b: a + b[:n].sum(0),
                lambda a=a, b=b: a - frit.cat(b.chunk(2)[::-1]),
                lambda b=b: frit.ones_like(b),
                lambda b=b: b.zero_(),
                lambda a=a, b=b: b.copy_(a * 0.5),
                lambda a=a, b=b, i=row, j=other: (b[i].copy_(a[j] + 1), b)[1],
                lambda a=a, b=b: (b[:n].copy_(a[:n] - 1), b[:n].sum(0) + a)[1],
                lambda a=a, b=b, i=row, j=other: frit.select_scatter(b, a[j], 1, i),
            ]
            values.append(choose.choice(steps)())
        return [choose.choice(values[4:]) for _ in range(choose.randrange(1, 3))] + [values[-1][1]]

    return function


def check_random_function(path, seed):
    function = random_function(seed)
    x = frit.tensor(np.random.default_rng(0).normal(size=(4, 4)))
    model = through_file(path, function, x, 2, dynamic=True, dynamic_axes={0: []})
    for n in (3, 2, 3):
        for actual, expected in zip(model(x.clone(), n), function(x.clone(), n), strict=True):
            assert_close(actual, expected)


def test_random_functions_give_the_same_from_their_files(path):
    for seed in range(40):
        check_random_function(path, seed)
