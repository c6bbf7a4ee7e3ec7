"""References and peers of the workloads in bench/rows.py."""

from functools import partial

import torch
from torch import Tensor

from ..cases import Case
from . import Outputs, Peer, Recipe, Run, compiled, equal_copy, only, random_views, view_copy

EPS = 1e-5  # The default in rmsnorm.tile.


def plain_rmsnorm(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPS) * w


def triton_rows(case: Case, *scalars: float) -> dict[str, Run]:
    from . import triton_kernels

    kernel = getattr(triton_kernels, case.workload.example)
    rows, length = case.sizes
    block = 1 << (length - 1).bit_length()

    def run(warps: int, *views: Tensor) -> Tensor:
        kernel[(rows,)](*views, length, *scalars, BLOCK=block, num_warps=warps)
        return views[-1]

    # From 8 to 64 elements for each thread, as far as a block allows.
    counts = {min(max(block // (32 * each), 1), 32) for each in (8, 16, 32, 64)}
    return {f"{warps} warps": partial(run, warps) for warps in sorted(counts)}


def add_rmsnorm(x: Tensor, residual: Tensor, w: Tensor) -> Outputs:
    return x + residual, plain_rmsnorm(x + residual, w)


def layernorm(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return torch.layer_norm(x, w.shape, w, bias, EPS)


def rmsnorm_backward(x: Tensor, w: Tensor, dy: Tensor, programs: int) -> Outputs:
    """The gradient of x, and each program's share of w's."""
    scale = torch.rsqrt((x * x).mean(-1, keepdim=True) + EPS)
    dx = (dy * w - x * scale * (dy * w * x * scale).mean(-1, keepdim=True)) * scale
    shares = torch.nn.functional.pad(dy * x * scale, (0, 0, 0, -len(x) % programs))
    return dx, shares.view(-1, programs, len(w)).sum(0)


def with_targets(case: Case) -> list[Tensor]:
    views = random_views(case)
    views[1].random_(case.size("N"))
    return views


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits, targets.long(), reduction="none")


def e2m1_values(device: torch.device) -> Tensor:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=device)
    return torch.cat([sizes, -sizes])


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    """For finite numbers. A size goes to the nearest value, and a tie to the even code."""
    blocks = x.view(len(x), -1, 32)
    exponent = (torch.frexp(blocks.abs().amax(-1, keepdim=True))[1] - 3).clamp_min(-127)
    size = blocks.abs().float() * power_of_two(-exponent)
    codes = blocks.signbit().to(torch.uint8) * 8
    for below, middle in enumerate([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]):
        codes += size >= middle if below % 2 else size > middle
    codes = codes.view(x.shape)
    return codes[:, ::2] | codes[:, 1::2] << 4, (exponent[..., 0] + 127).to(torch.uint8)


def power_of_two(exponent: Tensor) -> Tensor:
    return ((exponent.long() + 1023) << 52).view(torch.float64).float()


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    values = e2m1_values(codes.device)[torch.stack([codes & 15, codes >> 4], -1).int()]
    blocks = values.view(len(codes), -1, 32) * power_of_two(scales.int() - 127)[..., None]
    return blocks.view(len(codes), -1)


def with_scales(case: Case) -> list[Tensor]:
    views = random_views(case)
    views[1].random_(120, 135)
    return views


LAYER_PEERS: dict[str, Peer] = {"copy": equal_copy, "torch.compile": compiled}
RECIPES = {
    "add_rmsnorm": Recipe(add_rmsnorm, LAYER_PEERS),
    "layernorm": Recipe(layernorm, LAYER_PEERS),
    "rmsnorm_backward": Recipe(rmsnorm_backward, LAYER_PEERS, sizes="P"),
    "cross_entropy": Recipe(cross_entropy, LAYER_PEERS, with_targets),
    "transpose": Recipe(lambda x: x.T.contiguous(), LAYER_PEERS, tolerance=1e-12),
    "mxfp4_quantize": Recipe(quantize, LAYER_PEERS),
    "mxfp4_dequantize": Recipe(dequantize, LAYER_PEERS, with_scales, 1e-12),
    "mxfp4_fake_quantize": Recipe(lambda x: dequantize(*quantize(x)), LAYER_PEERS, tolerance=1e-12),
    "softmax": Recipe(
        lambda x: torch.softmax(x, -1),
        {
            "copy": view_copy,
            "torch": only(lambda x, y: torch.softmax(x, -1)),
            "triton": triton_rows,
            "torch.compile": compiled,
        },
    ),
    "rmsnorm": Recipe(
        plain_rmsnorm,
        {
            "copy": view_copy,
            "torch": only(lambda x, w, y: torch.rms_norm(x, w.shape, w, EPS)),
            "triton": lambda case: triton_rows(case, EPS),
            "torch.compile": compiled,
        },
    ),
}
RECIPES |= {f"{name}_f32": recipe for name, recipe in RECIPES.items()}
