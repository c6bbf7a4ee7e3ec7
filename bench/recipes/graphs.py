"""References and peers of the workloads in bench/graphs.py."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..cases import Case
from . import Outputs, Recipe, Run, compiled, decoder, equal_copy, random_views
from .rows import EPS, plain_rmsnorm

FP8_SCALE = 16  # The default in add_norm_fp8.tile.


def add_norm_fp8(x: Tensor, residual: Tensor, w: Tensor) -> Tensor:
    return (plain_rmsnorm(x + residual, w) * FP8_SCALE).clamp(-448, 448)


def norm_qkv(x: Tensor, w: Tensor, *weights: Tensor) -> Outputs:
    normed = torch.rms_norm(x, w.shape, w, EPS)
    return tuple(normed @ matrix.T for matrix in weights)


def layer_views(case: Case) -> list[Tensor]:
    """Weights that keep the activations near 1, and true sines and cosines."""
    views = random_views(case)
    for matrix in (views[2], views[3], views[5], views[6]):
        matrix.mul_(matrix.shape[1] ** -0.5)
    for norm in (views[1], views[4]):
        norm.mul_(0.1).add_(1)
    turns = views[7][:, 0] * 3
    views[7] = torch.stack([turns.cos(), turns.sin()], 1)
    return views


def position_of(case: Case) -> dict[str, int]:
    return {"position": case.size("L") - case.size("S")}


def layer(*views: Tensor) -> Outputs:
    x, attention_norm, w_qkv, w_out, mlp_norm, w_gate_up, w_down, angles, keys, values = views[:10]
    weights = attention_norm, w_qkv, w_out, mlp_norm, w_gate_up, w_down
    return keys, values, decoder.layer(x, *weights, angles, keys, values, len(angles) - len(x))


def torch_layers(case: Case) -> dict[str, Run]:
    def run(backends: list[SDPBackend], *views: Tensor) -> Outputs:
        with sdpa_kernel(backends, set_priority=True):
            return layer(*views)

    cudnn, flash = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
    return {"cudnn first": partial(run, [cudnn, flash]), "flash2": partial(run, [flash])}


# Each candidate rounds to bf16 between its kernels, and the reference does not.
RECIPES = {
    "add_norm_fp8": Recipe(add_norm_fp8, {"copy": equal_copy, "torch.compile": compiled}),
    "norm_qkv": Recipe(
        norm_qkv, {"torch": lambda case: {"": lambda *views: norm_qkv(*views[:5])}}, tolerance=2**-5
    ),
    "decoder": Recipe(layer, {"torch": torch_layers}, layer_views, 2**-4, scalars=position_of),
}
