"""A decoder like Llama's, in plain PyTorch, with a cache that it writes in place."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD, LAYERS = 64, 4


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos.to(x.dtype) + torch.cat((-high, low), -1) * sin.to(x.dtype)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Tensor | None) -> Tensor:
        q, k, v = (
            self.qkv(self.attention_norm(x)).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        )
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        if cache is not None:
            cache[:, :, :, -1:] = torch.stack((k, v))
            k, v = cache
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.feed_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Transformer(nn.Module):  # type: ignore[misc]
    """It takes as many tokens as it is wide."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.vocabulary = width, 4 * width
        self.embedding = nn.Embedding(self.vocabulary, width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(LAYERS))
        self.norm = nn.RMSNorm(width, 1e-6)
        self.head = nn.Linear(width, self.vocabulary, bias=False)
        angles = torch.arange(width)[:, None] * 1e4 ** -(
            torch.arange(HEAD) % (HEAD // 2) * 2 / HEAD
        )
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def random_cache(self, batch: int) -> list[Tensor]:
        """The keys and values of each layer."""
        return [torch.randn(2, batch, self.width // HEAD, self.width, HEAD) for _ in self.layers]

    def logits(self, tokens: Tensor, *cache: Tensor) -> Tensor:
        """With a cache, there is one token, which takes the last place in it."""
        x = self.embedding(tokens)
        cos, sin = self.cos[-tokens.shape[1] :], self.sin[-tokens.shape[1] :]
        for number, layer in enumerate(self.layers):
            x = layer(x, cos, sin, cache[number] if cache else None)
        return self.head(self.norm(x))

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        following = tokens.roll(-1, 1).flatten()
        return {"loss": F.cross_entropy(self.logits(tokens).flatten(0, 1), following)}
