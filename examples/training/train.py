"""Trains one small transformer with tile kernels and another with PyTorch's, to the same losses.

usage: python examples/training/train.py [STEPS]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import tilec

TOKENS, WIDTH, HEADS = 50, 64, 2

layers = tilec.load(Path(__file__).parent / "layers.tile", D=WIDTH // HEADS)
rmsnorm = layers.rmsnorm.with_backward(layers.rmsnorm_backward)
attention = layers.attention.with_backward(layers.row_dots, layers.attention_backward)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, uses_tiles: bool) -> None:
        super().__init__()
        self.uses_tiles = uses_tiles
        self.embed, self.gain = nn.Embedding(TOKENS, WIDTH), nn.Parameter(torch.ones(WIDTH))
        self.qkv, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        if self.uses_tiles:
            normal = rmsnorm(x, self.gain)
        else:
            normal = functional.rms_norm(x, (WIDTH,), self.gain, 1e-5)
        q, k, v = self.qkv(normal).unflatten(1, (3, HEADS, -1)).permute(1, 2, 0, 3)
        if self.uses_tiles:
            mixed, _ = attention(q, k, v)
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(x + mixed.transpose(0, 1).flatten(1))


def train(
    uses_tiles: bool, steps: int, wrap: Callable[[Model], Model] = lambda m: m
) -> list[float]:
    """The loss at each step of learning one random text."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model, text = Model(uses_tiles).to(device), torch.randint(TOKENS, (101,), device=device)
    optimizer, predict, losses = torch.optim.SGD(model.parameters(), lr=0.5), wrap(model), []
    for _ in range(steps):
        loss = functional.cross_entropy(predict(text[:-1]), text[1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else 20
    print("tilec     PyTorch")
    for ours, theirs in zip(train(True, steps), train(False, steps), strict=True):
        print(f"{ours:.6f}  {theirs:.6f}")
