import os
import subprocess
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from checks import compiled
from torch import nn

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
