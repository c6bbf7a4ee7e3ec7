"""The layer of examples/decoder in PyTorch, as one would write it for speed."""

import torch
from torch import Tensor
from torch.nn import functional

EPS = 1e-5


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """x is [tokens, heads, size], and angles is [tokens, 2, size / 2]."""
    cos, sin = angles[:, None, 0], angles[:, None, 1]
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def layer(
    x: Tensor,
    attention_norm: Tensor,
    w_qkv: Tensor,
    w_out: Tensor,
    mlp_norm: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    angles: Tensor,
    keys: Tensor,
    values: Tensor,
    position: int,
) -> Tensor:
    """Takes a whole prompt at position 0, or one token after that. Updates the cache."""
    tokens, (groups, _, size) = len(x), keys.shape
    end = position + tokens
    qkv = (torch.rms_norm(x, x.shape[1:], attention_norm, EPS) @ w_qkv.T).view(tokens, -1, size)
    turned = rotate(qkv[:, :-groups], angles[position:end])
    keys[:, position:end] = turned[:, -groups:].transpose(0, 1)
    values[:, position:end] = qkv[:, -groups:].transpose(0, 1)
    attended = functional.scaled_dot_product_attention(
        turned[None, :, :-groups].transpose(1, 2),
        keys[None, :, :end],
        values[None, :, :end],
        is_causal=tokens > 1,
        enable_gqa=True,
    )
    h = torch.addmm(x, attended[0].transpose(0, 1).reshape(tokens, -1), w_out.T)
    gate, up = (torch.rms_norm(h, h.shape[1:], mlp_norm, EPS) @ w_gate_up.T).chunk(2, -1)
    return torch.addmm(h, functional.silu(gate) * up, w_down.T)
