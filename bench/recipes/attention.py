"""References and peers of the workloads in bench/attention.py."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from . import Recipe, only


def reference(is_causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """A head at a time, since the scores of all would not fit."""
    o = torch.empty_like(q)
    unseen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
    unseen = unseen.triu(k.shape[2] - q.shape[2] + 1)
    for queries, keys, values, result in zip(*(t.flatten(0, 1) for t in (q, k, v, o)), strict=True):
        scores = queries @ keys.T / math.sqrt(q.shape[3])
        if is_causal:
            scores.masked_fill_(unseen, -math.inf)
        result.copy_(scores.softmax(1) @ values)
    return o


def through_torch(backend: SDPBackend, is_causal: bool, *views: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        q, k, v = views[:3]
        return scaled_dot_product_attention(q, k, v, is_causal=is_causal)


def recipe(is_causal: bool) -> Recipe:
    backends = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}
    peers = {name: only(partial(through_torch, b, is_causal)) for name, b in backends.items()}
    # Every candidate rounds its probabilities to bf16. A causal first row is 25 times the mean.
    return Recipe(partial(reference, is_causal), peers, tolerance=2**-3 if is_causal else 2**-5)


RECIPES = {"attention": recipe(False), "attention_causal": recipe(True)}
