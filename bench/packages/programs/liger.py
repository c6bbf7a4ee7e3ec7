"""Liger Kernel's layers and losses."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .calls import HIDDEN, VOCABULARY, WIDTH, Fixed, Program, batches, call, normal, rows


def logits(tokens: int) -> Tensor:
    return normal(tokens // 2, VOCABULARY)


def labels(tokens: int) -> Tensor:
    return torch.randint(VOCABULARY, (tokens // 2,))


def projection(tokens: int) -> tuple[Tensor, Tensor]:
    return normal(tokens // 2, WIDTH // 2), normal(VOCABULARY, WIDTH // 2, scale=0.02)


def rotary(tokens: int, *leading: int) -> tuple[Any, ...]:
    batch, length = batches(tokens)
    q, k = (normal(batch, length, heads, 128).transpose(1, 2) for heads in (32, 8))
    angles = normal(*leading, batch, length, 64).repeat(*[1] * len(leading), 1, 1, 2)
    return q, k, Fixed(angles.cos()), Fixed(angles.sin())


def programs() -> dict[str, Program]:
    def weight() -> Tensor:
        return normal(WIDTH)

    layers: dict[str, Callable[[int], tuple[Any, ...]]] = {
        "rms_norm": lambda t: (rows(t), weight(), 1e-6),
        "fused_add_rms_norm": lambda t: (rows(t), rows(t), weight(), 1e-6),
        "layer_norm": lambda t: (rows(t), weight(), weight(), 1e-6),
        "poly_norm": lambda t: (rows(t), normal(3), normal()),
        "group_norm": lambda t: (
            normal(t // 64, 256, 1024),
            normal(256),
            normal(256),
            256,
            32,
            1e-6,
        ),
        "dyt": lambda t: (rows(t), normal(1), weight(), weight()),
        "swiglu": lambda t: (rows(t, HIDDEN), rows(t, HIDDEN)),
        "geglu": lambda t: (rows(t, HIDDEN), rows(t, HIDDEN)),
        "relu_squared": lambda t: (rows(t, HIDDEN),),
        "rope": rotary,
        "qwen2vl_mrope": lambda t: (*rotary(t, 3), [16, 24, 24]),
        "softmax": lambda t: (rows(t),),
        "sparsemax": lambda t: (rows(t).float(),),
        "cross_entropy": lambda t: (logits(t), labels(t)),
        "fused_linear_cross_entropy": lambda t: (*projection(t), labels(t)),
        "fused_linear_jsd": lambda t: (*projection(t), *map(Fixed, projection(t))),
        "kl_div": lambda t: (logits(t).log_softmax(1), Fixed(logits(t).softmax(1))),
        "jsd": lambda t: (logits(t).log_softmax(1), Fixed(logits(t).log_softmax(1))),
        "tvd": lambda t: (logits(t).softmax(1), Fixed(logits(t).softmax(1))),
        "multi_token_attention": lambda t: (
            normal(t // 64, 4, 256, 256),
            normal(4, 4, 3, 3),
            None,
            1,
            1,
        ),
        "fused_neighborhood_attention": lambda t: tuple(normal(1, 8, t // 8, 64) for _ in "qkv"),
    }
    prefix = "liger_kernel.transformers.functional.liger_"
    return {name: call(prefix + name, arguments) for name, arguments in layers.items()}
