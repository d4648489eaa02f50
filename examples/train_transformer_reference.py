"""Trains the model of train_transformer.cpp in PyTorch's eager mode, for that program to follow.

    train_transformer_reference.py FOLDER [STEPS]

The text is that of frit's manual, one byte to a token.
"""

import statistics
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import frit

LAYERS, WIDTH, HEADS, BATCH, LENGTH, VOCABULARY = 4, 128, 4, 16, 64, 256


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*parts.unbind(), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        logits = self.head(self.norm(self.blocks(self.tokens(tokens[:, :-1]) + self.positions)))
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def main(folder: Path, steps: int) -> None:
    torch.manual_seed(0)
    pages = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))
    text = torch.tensor(list(b"".join(page.read_bytes() for page in pages)))
    batches = text[torch.randint(len(text) - LENGTH, (steps, BATCH, 1)) + torch.arange(LENGTH + 1)]

    model = Transformer()
    folder.mkdir(parents=True, exist_ok=True)
    frit.save_safetensors(folder / "weights.safetensors", model.state_dict())

    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    losses, seconds = [], []
    for tokens in batches:
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = model(tokens)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    median = torch.tensor(statistics.median(seconds))
    reference = {"batches": batches, "losses": torch.tensor(losses), "median_seconds": median}
    frit.save_safetensors(folder / "reference.safetensors", reference)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100)
