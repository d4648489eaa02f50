"""Views that frit's graphs lack: x[i] with a traced i, view(dtype), and PyTorch's conj."""

import types

import numpy as np
import pytest
import torch

import frit

LIBRARIES = {"numpy": np.asarray, "torch": torch.as_tensor, "frit": frit.as_tensor}


def values_of(tensor):
    return tensor.tolist()


def assert_like_plain(function, make_arguments, dynamic=False):
    """Writes each result, and then looks at the results and the arguments."""
    compiled = frit.compile(function, dynamic=dynamic)
    for row in (1, -1, 0):
        outcomes = []
        for each in (compiled, function):
            arguments = make_arguments(row)
            results = each(*arguments)
            results = results if isinstance(results, tuple) else (results,)
            seen = [type(result) for result in results] + list(map(values_of, results))
            for result in results:
                result += 100
            outcomes.append(seen + list(map(values_of, (*results, *arguments))))
        assert outcomes[0] == outcomes[1]
    assert compiled.stats().compiles == 1
    report = frit.compare(compiled, *make_arguments(1))
    assert report.ok, report


def write_the_base(x, rows):
    view = frit.transpose(x[rows[0]], 0, 1)
    frit.as_tensor(x).add_(1)
    return view * 1


def write_the_view(x, rows):
    frit.as_tensor(x[rows[0]]).add_(1)
    x[rows[1]][2] = 7
    return x * 1


def write_the_index(x, rows):
    view = x[rows[0]]
    rows[0] = 2
    return view


def write_a_reshape(x, rows):
    """The first is a view, and the second a copy."""
    x[rows[0]].reshape(-1)[0] = -1
    x[:, rows[1]].reshape(-1)[1] = -2
    return x * 1


def share_a_temporary(x, rows):
    doubled = x * 2
    return doubled[rows[0]], doubled


SELECTIONS = [
    lambda x, rows: x[rows[0]],
    lambda x, rows: x[1:, rows[0]].T[::2],
    lambda x, rows: x[rows[0]][1:][rows[1]],
    lambda x, rows: x[rows[0], :, rows[1]],
    lambda x, rows: (x[rows[0]].reshape(-1), x[:, rows[0]].reshape(-1)),
    lambda x, rows: (x * 2)[rows[0]],
    write_the_base,
    write_the_view,
    write_the_index,
    write_a_reshape,
    share_a_temporary,
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("function", SELECTIONS)
def test_an_index_of_rank_0_gives_a_view(function, library, dynamic):
    def make_arguments(row):
        arrays = np.arange(60.0).reshape(3, 4, 5), np.array([row, 1])
        return [LIBRARIES[library](array) for array in arrays]

    assert_like_plain(function, make_arguments, dynamic)


def test_frits_eager_tensors_index_as_pytorchs_do():
    ours, theirs = frit.arange(60).view(3, 4, 5), torch.arange(60).view(3, 4, 5)
    for x, make in ((ours, frit.tensor), (theirs, torch.tensor)):
        x[make(1)].add_(100)
        x[make(2)][make(0)] = -1
        x[make(0), :, make([1, 3])] = make([[7, 8]] * 4)
    assert ours.tolist() == theirs.tolist()
    assert ours[frit.tensor(0), :, [1, 3]].tolist() == theirs[torch.tensor(0), :, [1, 3]].tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z.conj(),
        lambda z: z.mH[1:],
        lambda z: (z.conj().real, z.conj().imag),
        lambda z: z.conj()[1].conj(),
        lambda z: z.conj().resolve_conj(),
        lambda z: z.conj().resolve_conj().mul_(2) + z.conj().is_conj(),
        lambda z: z.conj()[z.real[:, 0].argmax()],
        lambda z: z.real.view(torch.int32)[:, 1],
    ],
)
def test_pytorchs_lazy_views_are_returned_as_views(function):
    assert_like_plain(function, lambda row: [torch.arange(6.0).view(2, 3) * complex(1, row + 2)])


def test_numpys_view_as_another_dtype_is_returned_as_a_view():
    assert_like_plain(lambda x: x.view(np.int64)[::-1], lambda row: [np.arange(4.0) + row])


def test_an_assigned_view_follows_its_base():
    x, holder = np.arange(4.0).reshape(2, 2), types.SimpleNamespace()
    frit.compile(lambda x: setattr(holder, "best", x[x[:, 0].argmax()]))(x)
    x += 1
    assert holder.best.tolist() == [3, 4]


def test_a_view_sees_a_write_through_an_argument_that_overlaps_its_base():
    @frit.compile
    def function(x, y, rows):
        view = x[rows[0]]
        y += 1
        return view * 1

    x = np.zeros((2, 2))
    assert function(x, x.copy(), np.array([1])).tolist() == [0, 0]
    assert function(x, x[:], np.array([1])).tolist() == [1, 1]


def test_a_saved_function_returns_the_values_of_such_a_view(tmp_path):
    table = frit.arange(6.0).view(3, 2)
    function = frit.compile(lambda row: table[row])
    function(frit.tensor(0))
    function.save(tmp_path / "row.frit")
    model = frit.load(tmp_path / "row.frit")
    assert (model(frit.tensor(2)).tolist(), len(model.output_names)) == ([4, 5], 1)


@pytest.mark.parametrize("pack", [np.ascontiguousarray, np.ravel, lambda x: x.reshape(-1)])
def test_a_reinterpreted_array_is_viewed_at_the_sizes_at_which_numpy_views_it(pack):
    def function(x):
        packed = pack(x.view("u8").T)
        packed += 1
        return packed

    compiled = frit.compile(function, dynamic=True)
    for shape in ((4, 5), (1, 3), (3, 1), (2, 3)):
        ours, theirs = np.ones(shape, "i8"), np.ones(shape, "i8")
        result, expected = compiled(ours), function(theirs)
        assert (result.tolist(), ours.tolist()) == (expected.tolist(), theirs.tolist())
        assert np.shares_memory(result, ours) == np.shares_memory(expected, theirs)
