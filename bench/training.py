"""Times one training step of a small transformer: the loss, its gradients and an AdamW update.

Each contender compiles the model with its loss, and all use the same fused optimiser. Gradients
are checked against eager's first. Contenders take turns, as in race.py.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable

import race  # First, as it sets up the environment.
import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS, WIDTH, HEADS, LAYERS, BATCH, LENGTH = 2048, 256, 4, 4, 8, 128


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).split(WIDTH, -1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.predict = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS))

    def forward(self, text: Tensor) -> Tensor:
        scores = self.predict(self.blocks(self.words(text[:, :-1]) + self.positions))
        return F.cross_entropy(scores.flatten(0, 1), text[:, 1:].flatten())


def trainer(contender: str, model: nn.Module, text: Tensor) -> Callable[[], list[Tensor]]:
    """The step gives the loss and the gradients."""
    loss_of = race.bind(contender, model, (text,), dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> list[Tensor]:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return [loss.detach(), *(each.grad for each in model.parameters())]

    return step


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--contenders", default="eager,inductor,frit", help="the last is judged against the rest"
    )
    parser.add_argument("--least", type=float, default=0, help="exit 1 below this speed-up")
    options = parser.parse_args()
    *peers, judged = contenders = options.contenders.split(",")
    if not peers:
        parser.error("a race needs at least two contenders")

    race.keep_freed_memory()
    torch.manual_seed(0)
    model, text = Transformer(), torch.randint(WORDS, (BATCH, LENGTH + 1))
    expected = trainer("eager", copy.deepcopy(model), text)()
    steps, first = {}, {}
    for name in contenders:
        steps[name] = trainer(name, copy.deepcopy(model), text)
        start = time.perf_counter()
        actual = steps[name]()
        first[name] = time.perf_counter() - start
        race.check(name, actual, expected)

    rounds = [{name: race.one_turn(steps[name]) for name in steps} for _ in range(race.ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in steps}
    for name in contenders:
        print(f"{name:10}{best[name] * 1e3:8.1f} ms a step; the first took {first[name]:.1f} s")
    ratio = min(best[peer] for peer in peers) / best[judged]
    print(f"{judged}: {ratio:.2f}x the best peer")
    return int(ratio < options.least)


if __name__ == "__main__":
    sys.exit(main())
