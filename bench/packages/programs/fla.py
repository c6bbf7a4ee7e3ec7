"""The operators and layers of Flash Linear Attention."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .calls import WIDTH, Program, backward, batches, call, normal, rows, with_gradient

HEADS, HEAD = 16, 128


def heads(kinds: str) -> Callable[[int], tuple[Tensor, ...]]:
    """The arguments of one of FLA's operators, from a letter for each."""

    def arguments(tokens: int) -> tuple[Tensor, ...]:
        shape = *batches(tokens), HEADS
        makers = {
            "x": lambda: normal(*shape, HEAD),
            "n": lambda: F.normalize(normal(*shape, HEAD), dim=-1),  # Of length 1.
            "s": lambda: F.normalize(normal(*shape, HEAD), dim=-1) / 2,
            "G": lambda: F.logsigmoid(normal(*shape, HEAD, dtype=torch.float32)) / 16,  # Decays.
            "g": lambda: F.logsigmoid(normal(*shape, dtype=torch.float32)) / 16,  # One for a head.
            "b": lambda: normal(*shape).sigmoid(),
            "u": lambda: normal(HEADS, HEAD),
        }
        return tuple(makers[kind]() for kind in kinds)

    return arguments


def layer_named(name: str, *sizes: int, inputs: int = 1, **keywords: Any) -> Program:
    def program(tokens: int) -> None:
        layer = getattr(importlib.import_module("fla.modules"), name)(*sizes, **keywords)
        backward(layer.bfloat16()(*(with_gradient(rows(tokens)) for _ in range(inputs))))

    return program


def programs() -> dict[str, Program]:
    operators = {
        "gla.chunk_gla": "xxxG",
        "gla.fused_recurrent_gla": "xxxG",
        "simple_gla.chunk_simple_gla": "xxxg",
        "simple_gla.parallel_simple_gla": "xxxg",
        "retention.chunk_retention": "xxx",
        "retention.fused_recurrent_retention": "xxx",
        "linear_attn.chunk_linear_attn": "nnx",
        "delta_rule.chunk_delta_rule": "nnxb",
        "delta_rule.fused_recurrent_delta_rule": "nnxb",
        "gated_delta_rule.chunk_gated_delta_rule": "nnxgb",
        "kda.chunk_kda": "nnxGb",
        "comba.chunk_comba": "nnxngb",
        "rwkv6.chunk_rwkv6": "xxxGu",
        "rwkv7.chunk_rwkv7": "xGnxss",
        "attn.parallel_attn": "xxx",
        "forgetting_attn.parallel_forgetting_attn": "xxxg",
    }
    # FLA refuses their backward passes on Hopper, since Triton 3.6 miscompiles them.
    forward_only = "simple_gla.chunk_simple_gla", "comba.chunk_comba"
    programs = {
        path.split(".")[1]: call(f"fla.ops.{path}", heads(kinds), path not in forward_only)
        for path, kinds in operators.items()
    }
    return programs | {
        "chunk_hgrn": call("fla.ops.hgrn.chunk_hgrn", lambda t: (rows(t), F.logsigmoid(rows(t)))),
        "rms_norm": layer_named("RMSNorm", WIDTH),
        "layer_norm": layer_named("LayerNorm", WIDTH, bias=True),
        "group_norm": layer_named("GroupNorm", 32, WIDTH),
        "gated_norm": layer_named("FusedRMSNormGated", WIDTH, inputs=2),
        "l2_norm": layer_named("L2Norm"),
        "short_convolution": layer_named("ShortConvolution", WIDTH, 4),
        "gated_mlp": layer_named("GatedMLP", WIDTH),
    }
