import copy
import json
import math
import struct

import pytest
import torch
import torch.nn.functional as F
from missing_op import missing_op
from torch import nn, randn
from torch.export import Dim
from torch.testing import assert_close
from torch.utils import _pytree as pytree

import frit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.frit"


@pytest.fixture
def exported(path):
    def export_and_load(model, example_inputs, **options):
        frit.export(model, example_inputs, path, **options)
        return frit.load(path)

    with torch.no_grad():
        yield export_and_load


def stored_names(path):
    with open(path, "rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        return json.loads(file.read(length)).keys() - {"__metadata__"}


class Output(dict):
    """Registered as the transformers library registers its outputs."""


pytree.register_pytree_node(
    Output,
    lambda output: (list(output.values()), list(output)),
    lambda values, keys: Output(zip(keys, values, strict=True)),
    flatten_with_keys_fn=lambda output: (
        [(pytree.MappingKey(key), value) for key, value in output.items()],
        list(output),
    ),
)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.places = nn.Parameter(randn(8, 16).t())
        self.mix = nn.Linear(8, 24)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.words.weight
        self.unused = nn.Linear(2, 2)
        self.gain = randn(8)
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, ids, mask=None, mode="plain", **_):
        self.calls += 1
        x = self.words(ids) * torch.tensor([2.0]) + self.places[: ids.shape[1]]
        heads = self.mix(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, attn_mask=mask[:, None, None])
        x = F.layer_norm(x + mixed.transpose(1, 2).flatten(2), [8]) * self.gain
        return Output(logits=self.head(x), more=(self.calls * 1, None, ids.shape[1]))


def tokens(batch, length):
    mask = torch.rand(batch, length) < 0.7
    mask[:, 0] = True
    return {"mask": mask, "ids": torch.randint(11, (batch, length))}


SIZES = {0: Dim("batch"), 1: Dim("length", max=16)}


@pytest.mark.parametrize(
    "sizes",
    [
        {"dynamic_axes": {"ids": [0, -1], 1: [0, 1]}},
        {"dynamic_shapes": {"ids": SIZES, "mask": SIZES}},
    ],
)
def test_a_model_keeps_its_names_weights_and_state(exported, path, sizes):
    eager = Encoder()
    model = exported(eager, tokens(2, 5), **sizes)
    assert eager.calls == 0
    assert model.input_names == ["ids", "mask"]
    assert model.output_names == ["logits", "more.0", "more.2"]
    assert len(stored_names(path)) == 7
    assert {"mix.weight", "places", "gain", "calls"} < stored_names(path)
    for shape in [(3, 7), (1, 16), (2, 1)]:
        given = tokens(*shape)
        assert_close(dict(model(**given)), dict(eager(**given)))
    assert model.stats().compiles == 1
    assert_close(model(given["ids"], given["mask"]).logits, eager(**given)["logits"])
    with pytest.raises(frit.ShapeError, match=r"the graph needs .*16.*size 1 of 'ids', is 17"):
        model(**tokens(2, 17))


def test_a_network_takes_any_batch_and_picture(exported):
    eager = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Upsample(scale_factor=2.0),
        nn.MaxPool2d(3, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
    ).to(memory_format=torch.channels_last)
    eager(randn(4, 3, 5, 5))
    model = exported(eager.eval(), randn(1, 3, 6, 8), dynamic_axes={"input": [0, 2, 3]})
    for images in (randn(1, 3, 6, 8), randn(3, 3, 9, 7)):
        assert_close(model(images), eager(images))


def test_branches_on_sizes_are_guarded_even_at_one(exported):
    def function(x):
        return x * 2 if x.shape[0] == 1 or x.shape[0] % 3 == 0 else x + 1

    model = exported(function, randn(4), dynamic=True)
    assert model(torch.ones(5)).tolist() == [2] * 5
    for size in (1, 6):
        with pytest.raises(frit.ShapeError, match=f"the graph needs .*size 0 of 'x', is {size}"):
            model(randn(size))


def test_a_named_size_starts_where_the_model_needs_it_to(exported):
    def function(x):
        return x.t().contiguous().view(-1) if x.shape[0] > 0 and x.shape[1] > 1 else x

    model = exported(function, randn(2, 3), dynamic_shapes=({0: Dim("rows"), 1: Dim("columns")},))
    x = randn(1, 2)
    assert_close(model(x), function(x))
    for sizes in [(0, 2), (2, 1)]:
        with pytest.raises(frit.ShapeError, match="the graph needs"):
            model(randn(sizes))


def test_ranges_and_relations_are_guarded(exported):
    half = Dim("half", min=2, max=5)
    shapes = ({0: 2 * half}, {0: 2 * half + 1})
    model = exported(lambda x, y: x.sum() + y, (randn(6), randn(7)), dynamic_shapes=shapes)
    assert model(torch.ones(4), torch.ones(5)).tolist() == [5] * 5
    for sizes in [(2, 3), (12, 13), (5, 6), (4, 7)]:
        with pytest.raises(frit.ShapeError):
            model(*map(randn, sizes))


def test_numbers_among_the_arguments(exported):
    def function(x, count, scale, *, negates):
        middle = math.ceil(x.shape[0] / 2)
        y = x[:middle] * scale / x.shape[0] ** 0.5 + count
        return -y if negates else y

    model = exported(function, (randn(6), 3, 0.5), kwargs={"negates": True}, dynamic=True)
    x = randn(9)
    for count in (5, 0):
        assert_close(model(x, count, 0.5, negates=True), function(x, count, 0.5, negates=True))
    with pytest.raises(frit.ArgumentError, match=r"'scale' = 0.5, got 0.25"):
        model(x, 5, 0.25)
    with pytest.raises(frit.ArgumentError, match="'negates' = true, got false"):
        model(x, 5, negates=False)


def test_written_inputs_are_written_and_must_be_apart(exported):
    def function(x, y):
        x.unsafe_chunk(2)[1].mul_(2)
        return x + y

    same = randn(4)
    model = exported(function, (same, same))
    arguments = (randn(4), randn(4))
    expected = copy.deepcopy(arguments)
    assert_close((model(*arguments), arguments), (function(*expected), expected))
    with pytest.raises(frit.ArgumentError, match="writes 'x', and needs it to be apart from 'y'"):
        model(same, same)


def test_random_ops_and_assertions_run_on_every_call(exported):
    def function(x):
        torch._assert_async((x > 0).all(), "x must be positive")
        return F.dropout(x)

    x = torch.ones(64)
    model = exported(function, x)
    first, second = model(x), model(x)
    assert set(first.tolist()) == {0, 2}
    assert not torch.equal(first, second)
    with pytest.raises(frit.Error, match="x must be positive"):
        model(-x)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (missing_op, "frit_tests.missing"),
        (lambda x: x * x.storage_offset(), "storage_offset"),
        (lambda x: x[x > 0], "index.Tensor .*depends on the data"),
        (lambda x: x * x.sum().item(), "_local_scalar_dense"),
    ],
)
def test_what_frit_cannot_run_is_named(path, function, name):
    with pytest.raises(frit.UnsupportedError, match=f"frit cannot run .*{name}"):
        frit.export(function, randn(3, 3), path)
    assert not path.exists()
    assert not torch._C._len_torch_function_stack()


def test_bad_requests(path):
    with pytest.raises(frit.ArgumentError, match=r"names 'y', but the tensors are \['x'\]"):
        frit.export(lambda x: x, randn(3), path, dynamic_axes={"y": [0]})
    with pytest.raises(frit.OutOfRangeError, match="whose rank is 1"):
        frit.export(lambda x: x, randn(3), path, dynamic_axes={"x": [1]})
    with pytest.raises(frit.ArgumentError, match="only one of"):
        frit.export(lambda x: x, randn(3), path, dynamic=True, dynamic_axes={})
    with pytest.raises(frit.ArgumentError, match="has a save method"):
        frit.export(frit.compile(lambda x: x), randn(3), path)


def written_through_reshape(x):
    y = x * 2
    y.reshape(-1).add_(1)
    return y


def written_if_contiguous(x):
    x.contiguous().relu_()
    return x + 1


QUESTIONS = {
    "is_contiguous": lambda x: x * 2 if x.is_contiguous() else x * 3,
    "contiguous_at_one": lambda x: x * 2 if x.T.is_contiguous() else x * 3,
    "of_a_result": lambda x: x * 2 if (x + 1).is_contiguous() else x * 3,
    "stride": lambda x: x * x.stride(1),
    "squeeze": lambda x: x / x.squeeze().shape[0],
    "squeezed_rank": lambda x: x * torch.squeeze(x, 0).dim(),
    "squeezed_sum": lambda x: x.squeeze().sum(0),
    "squeeze_in_place": lambda x: x.clone().squeeze_().softmax(0),
    "squeezed_rest": lambda x: x * x[1:].squeeze().dim(),
    "squeezed_half": lambda x: x * x[::2].squeeze().dim(),
    "chunks": lambda x: x * len(x.chunk(2)),
    "head": lambda x: x * x[:2].shape[0],
    "tail": lambda x: x * x[2:].shape[0],
    "reshape": written_through_reshape,
    "contiguous": written_if_contiguous,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_model_is_right_or_refuses_at_size_one_and_on_other_strides(exported, name):
    function = QUESTIONS[name]
    model = exported(function, randn(4, 3), dynamic_axes={0: [0]})
    usual = randn(6, 3)
    assert_close(model(usual.clone()), function(usual))
    for x in (randn(1, 3), randn(2, 3), randn(3, 4).T, randn(3, 1).T):
        ours = x.clone()
        try:
            result = model(ours)
        except frit.ShapeError:
            continue
        assert_close((result, ours), (function(x), x))


@pytest.mark.parametrize(
    ("layout", "example", "other"),
    [
        (torch.contiguous_format, randn(2, 3, 4, 6)[..., :3].detach(), randn(2, 3, 4, 6)),
        (torch.channels_last, randn(2, 3, 4, 5), randn(2, 3, 1, 1)),
    ],
)
def test_sizes_that_would_change_a_layout_are_refused(exported, layout, example, other):
    def function(x):
        return x * 2 if x.is_contiguous(memory_format=layout) else x

    model = exported(function, example, dynamic_axes={0: [2, 3]})
    assert_close(model(example), example)
    with pytest.raises(frit.ShapeError, match="the graph needs"):
        model(other)


def test_a_model_that_asks_nothing_takes_size_one_and_any_strides(exported):
    eager = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    model = exported(eager, randn(2, 5, 8), dynamic_axes={0: [0, 1]})
    for x in (randn(1, 1, 8), randn(1, 4, 8), randn(8, 3, 2).permute(2, 1, 0)):
        assert_close(model(x), eager(x))


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.records = randn(100, 4)
        self.register_buffer("last", randn(4))
        self.register_buffer("rows", randn(2, 4))

    def forward(self, x):
        self.last.copy_(x)
        self.rows[0] = x
        return self.last - self.records.mean(0) + self.rows  # Confidential.


def test_a_file_holds_no_source_and_no_needless_data(exported, path):
    eager, x = Centred(), randn(4)
    unneeded = [each.numpy().tobytes() for each in (eager.records[0], eager.last, eager.rows[0])]
    assert_close(exported(eager, x)(x), eager(x))
    assert stored_names(path) == {"records.mean", "rows"}
    for text in (*unneeded, b"Confidential", b"test_export"):
        assert text not in path.read_bytes()
    exported(eager, x, sources=True)
    assert b"Confidential" in path.read_bytes()
    with pytest.raises(frit.ArgumentError, match=r"not a \.onnx file"):
        frit.export(eager, x, path.with_suffix(".onnx"))
