import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from checks import check_gradients, compiled
from torch import nn

from frit.backend.rewrites import cuts

WORDS, WIDTH, HEADS, LENGTH, STEPS = 23, 32, 4, 12, 20


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH)
        )

    def forward(self, x):
        q, k, v = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS))

    def forward(self, text):
        scores = self.layers(self.words(text[:, :-1]) + self.positions)
        return F.cross_entropy(scores.flatten(0, 1), text[:, 1:].flatten())


def train(wrap, data_seed=0):
    """Learns to count. Gives the losses and the trained model."""
    torch.manual_seed(0)
    model = Transformer()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.8)
    wrapped, losses = wrap(model), []
    data = torch.Generator().manual_seed(data_seed)
    for _ in range(STEPS):
        text = (torch.randint(WORDS, (8, 1), generator=data) + torch.arange(LENGTH + 1)) % WORDS
        optimizer.zero_grad()
        loss = wrapped(text)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, model


def check_training(wrap_ours, wrap_eager, data_seed=0):
    losses, model = train(wrap_ours, data_seed)
    expected_losses, expected = train(wrap_eager, data_seed)
    assert losses[-1] < losses[0] / 4
    torch.testing.assert_close(losses, expected_losses, rtol=1e-4, atol=0)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=1e-4, atol=1e-4)


def test_a_transformer_follows_eagers_loss_curve(dumps):
    check_training(compiled, lambda model: model)
    assert len(dumps()) == 2


def small_network(x, stem, depthwise):
    x = F.max_pool2d(F.conv2d(x, stem, padding=1).relu(), 2)
    return F.conv2d(x, depthwise, stride=2, padding=1, groups=8).tanh()


def small_network_arguments():
    torch.manual_seed(0)
    return torch.randn(4, 3, 12, 10), torch.randn(8, 3, 3, 3) / 5, torch.randn(8, 1, 3, 3) / 3


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_convolutional_network_has_eagers_gradients(dynamic):
    check_gradients(small_network, *small_network_arguments(), dynamic=dynamic)


def result_and_saved(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        return compiled(function)(*arguments), saved


def test_a_loss_saves_its_logits_and_no_log_probabilities():
    torch.manual_seed(0)
    logits, labels = torch.randn(6, 50), torch.tensor([3, 0, -100, 49, 7, 7])
    check_gradients(F.cross_entropy, logits, labels)
    halves = logits.bfloat16().requires_grad_()
    _, saved = result_and_saved(lambda x: F.cross_entropy(x.float(), labels), halves)
    assert [x.data_ptr() for x in saved if x.shape == logits.shape] == [halves.data_ptr()]


def test_an_input_that_eager_does_not_save_may_change_before_the_backward_pass():
    leaf = torch.linspace(-1, 1, 9, requires_grad=True)
    x = leaf.clone()
    total = compiled(lambda x: x.exp().sum())(x)
    x.zero_()
    torch.testing.assert_close(torch.autograd.grad(total, leaf)[0], leaf.exp())


def test_images_are_saved_with_their_channels_last_but_returned_as_in_eager():
    arguments = [given.requires_grad_() for given in small_network_arguments()]
    result, saved = result_and_saved(small_network, *arguments)
    assert result.is_contiguous()
    images = [x for x in saved if x.shape[:2] == (4, 8) and x.shape != result.shape]
    assert images
    assert all(image.stride(1) == 1 for image in images)


def test_pytorch_reads_a_saved_image_with_eagers_strides():
    @torch.library.custom_op("training::scaled", mutates_args=())
    def scaled(gradient: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        return (gradient.flatten() * image.view(-1)).view_as(image)

    scaled.register_fake(lambda _gradient, image: torch.empty_like(image))

    class HalfSquare(torch.autograd.Function):
        @staticmethod
        def forward(context, image):
            context.save_for_backward(image)
            return image * image / 2

        @staticmethod
        def backward(context, gradient):
            return scaled(gradient, *context.saved_tensors)

    def loss(x, stem):
        return HalfSquare.apply(F.conv2d(x, stem)).mean()

    x, stem, _ = small_network_arguments()
    with pytest.warns(Warning, match="scaled"):
        (got,) = torch.autograd.grad(compiled(loss, fallback=True)(x, stem.requires_grad_()), stem)
    torch.testing.assert_close(got, torch.autograd.grad(loss(x, stem), stem)[0])


def train_as_rank(rank, rendezvous):
    def distributed(model):
        # Small buckets make Dynamo cut the graph, so that gradients are sent as they are ready.
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.04)

    torch.set_num_threads(1)
    dist._DEFAULT_FIRST_BUCKET_BYTES = 1 << 14
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=2)
    check_training(lambda model: compiled(distributed(model), fullgraph=False), distributed, rank)
    dist.destroy_process_group()


def test_two_processes_follow_eagers_loss_curve(tmp_path):
    dumps = tmp_path / "dumps"
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), tmp_path / "rendezvous"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "FRIT_DUMP_DIR": f"{dumps}{rank}"},
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert all(len(list(tmp_path.glob(f"dumps{rank}/*"))) > 2 for rank in range(2))


if __name__ == "__main__":
    train_as_rank(int(sys.argv[1]), sys.argv[2])


def test_the_gradient_of_one_large_op_is_not_cut(dumps, monkeypatch):
    monkeypatch.setattr(cuts, "FEWEST_FREED_BYTES", 1000)
    check_gradients(lambda x: x.softmax(1), torch.randn(100, 10))
    assert len(dumps()) == 2
