"""vLLM's kernels for attention and mixtures of experts, called as its back ends call them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from .calls import Program, normal
from .vllm_files import ATTENTION, MOE, module

FP8 = torch.float8_e4m3fn
PAGE, SEGMENTS = 16, 16


class Heads(NamedTuple):
    queries: int
    keys: int
    size: int


LLAMA, GEMMA, GPT_OSS, OPT = (
    Heads(32, 8, 128),
    Heads(16, 8, 256),
    Heads(64, 8, 64),
    Heads(32, 32, 64),
)


def integers(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


class Batch:
    """Requests of uneven lengths, whose pages lie anywhere in the cache."""

    def __init__(self, kind: str, tokens: int) -> None:
        count, longest = {
            "prefill": (4, tokens // 4),
            "chunked": (8, tokens // 2),
            "decode": (64, tokens // 4),
            "long_decode": (4, tokens * 2),
        }[kind]
        lengths = [longest - i * longest // (2 * count + 1) for i in range(count)]
        new = {"prefill": lengths, "chunked": [tokens // 16] * count}.get(kind, [1] * count)
        self.count, self.longest, self.most_new, self.tokens = count, longest, max(new), sum(new)
        self.lengths, self.starts = integers(lengths), integers([0, *itertools.accumulate(new)])
        self.pages = count * math.ceil(longest / PAGE)
        self.table = torch.randperm(self.pages, dtype=torch.int32).view(count, -1)

    def projections(self, heads: Heads) -> list[Tensor]:
        return [normal(self.tokens, n, heads.size) for n in (heads.queries, heads.keys, heads.keys)]


def unified(
    kind: str, heads: Heads, window: int = 0, softcap: float = 0, cache: Any = torch.bfloat16
) -> Program:
    def program(tokens: int) -> None:
        batch, one = Batch(kind, tokens), torch.ones(1)
        q, k, v = batch.projections(heads)
        keys, values = normal(batch.pages, 2, PAGE, heads.keys, heads.size).to(cache).unbind(1)
        slots = torch.randperm(batch.pages * PAGE)[: batch.tokens]
        module(f"{ATTENTION}.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash(
            k, v, keys, values, slots, "fp8" if cache == FP8 else "auto", one, one
        )
        most = 128 // heads.keys  # Fewer requests than this are cut into segments.
        parts = most, heads.queries, SEGMENTS
        module(f"{ATTENTION}.triton_unified_attention").unified_attention(
            *(q, keys, values, torch.empty_like(q), batch.starts, batch.most_new),
            *(batch.lengths, batch.longest, heads.size**-0.5, True),
            *((window - 1, 0), batch.table, softcap, None, one, one, most, SEGMENTS),
            *(torch.zeros(*parts, heads.size), torch.zeros(parts), torch.zeros(parts)),
            sinks=normal(heads.queries) if heads == GPT_OSS else None,
            kv_quant_mode=int(cache == FP8),
        )

    return program


def paged(kind: str, heads: Heads) -> Program:
    def program(tokens: int) -> None:
        batch, one = Batch(kind, tokens), torch.ones(1)
        q, k, v = batch.projections(heads)
        keys = normal(batch.pages, heads.keys, heads.size // 8, PAGE, 8)
        values = normal(batch.pages, heads.keys, heads.size, PAGE)
        module(f"{ATTENTION}.chunked_prefill_paged_decode").chunked_prefill_paged_decode(
            *(q, k, v, torch.zeros_like(q), "auto", keys, values, batch.table, batch.starts),
            *(batch.lengths, batch.longest, batch.most_new, one, one),
        )

    return program


def split_decode(heads: Heads, latent: int = 0) -> Program:
    """With a latent size, the values are the first part of the keys, as in DeepSeek's MLA."""

    def program(tokens: int) -> None:
        batch, splits = Batch("decode", tokens), 4
        keys = normal(batch.pages, PAGE, heads.keys, heads.size)
        values = keys[..., :latent] if latent else torch.randn_like(keys)
        rows, size = (batch.count, heads.queries), values.shape[-1]
        module(f"{ATTENTION}.triton_decode_attention").decode_attention_fwd(
            *(normal(*rows, heads.size), keys, values, normal(*rows, size), normal(*rows)),
            *(batch.table, batch.lengths, torch.zeros(*rows, splits, size + 1), splits),
            *(heads.size**-0.5, PAGE),
            is_mla=bool(latent),
        )

    return program


def unpaged(heads: Heads, **keywords: Any) -> Program:
    def program(tokens: int) -> None:
        batch = Batch("prefill", tokens)
        q, k, v = batch.projections(heads)
        module(f"{ATTENTION}.triton_prefill_attention").context_attention_fwd(
            q, k, v, torch.empty_like(q), batch.starts, batch.lengths, batch.longest, **keywords
        )

    return program


def merge(tokens: int) -> None:
    out, first, second = (normal(tokens, LLAMA.queries, LLAMA.size) for _ in range(3))
    sums = torch.randn(3, LLAMA.queries, tokens)
    merged = module(f"{ATTENTION}.triton_merge_attn_states").merge_attn_states
    merged(out, first, sums[0], second, sums[1], sums[2])


class Experts(NamedTuple):
    number: int
    chosen: int
    width: int
    hidden: int


MIXTRAL, QWEN = Experts(8, 2, 4096, 7168), Experts(128, 8, 2048, 768)


def routed(tokens: int, experts: Experts, block: int) -> tuple[Tensor, Tensor, Tensor]:
    """What moe_align_block_size gives: each expert's tokens, padded to whole blocks."""
    choices = torch.rand(tokens, experts.number, device="cpu").topk(experts.chosen).indices.ravel()
    order: list[int] = []
    owners: list[int] = []
    for expert in range(experts.number):
        own = (choices == expert).nonzero().ravel().tolist()
        order += own + [len(choices)] * (-len(own) % block)
        owners += [expert] * math.ceil(len(own) / block)
    used, room = len(order), len(choices) + experts.number * (block - 1)
    order += [len(choices)] * (room - used)
    owners += [-1] * (math.ceil(room / block) - len(owners))
    return integers(order), integers(owners), integers([used])


def expert_matmul(kind: str, a: Tensor, shape: tuple[int, int, int], *rest: Any) -> None:
    """`rest` is the result, and then the arguments from the router's weights to the config."""
    moe, (count, n, k), (c, *routing) = module(f"{MOE}.fused_moe"), shape, rest
    if kind == "int4_w4a16":
        codes = torch.randint(256, (count, n, k // 2), dtype=torch.uint8)
        scales = normal(count, n, k // 128, scale=0.01)
        moe.invoke_fused_moe_wna16_triton_kernel(
            a, codes, c, scales, None, *routing, tl.bfloat16, False, True, [0, 128]
        )
        return
    b, a_scale, b_scale, block = normal(*shape), None, None, None
    if kind == "fp8_w8a8":
        a, b, a_scale, b_scale = a.to(FP8), b.to(FP8), torch.rand(1), torch.rand(count) / 64
    elif kind == "fp8_blocks":
        a, b, block = a.to(FP8), b.to(FP8), [128, 128]
        a_scale, b_scale = torch.rand(len(a), k // 128), torch.rand(count, n // 128, k // 128) / 64
    elif kind == "int8_w8a16":
        b, b_scale = (b * 32).to(torch.int8), torch.rand(count, n) / 1024
    flags = kind.startswith("fp8"), False, kind == "int8_w8a16", False, False
    moe.invoke_fused_moe_triton_kernel(
        a, b, c, a_scale, b_scale, *routing, tl.bfloat16, *flags, block
    )


def mixture(experts: Experts, kind: str, share: int) -> Program:
    """Both matmuls of a layer, with vLLM's default config, for one in `share` of the tokens."""

    def program(tokens: int) -> None:
        count, (number, chosen, width, hidden) = max(tokens // share, 1), experts
        block = {"fp8_blocks": [128, 128], "int4_w4a16": [0, 128]}.get(kind)
        name = "fp8_w8a8" if kind == "fp8_blocks" else kind
        default = module(f"{MOE}.fused_moe").get_default_config
        config = default(count, number, hidden, width, chosen, name, block)
        config.setdefault("GROUP_SIZE_M", 1)
        routing = torch.rand(count, chosen), *routed(count, experts, config["BLOCK_SIZE_M"])
        up, down = normal(count, chosen, 2 * hidden), normal(count, chosen, width)
        x, y = normal(count, width), normal(count * chosen, hidden)
        expert_matmul(kind, x, (number, 2 * hidden, width), up, *routing, False, chosen, config)
        expert_matmul(kind, y, (number, width, hidden), down, *routing, True, 1, config)

    return program


def batched_mixture(tokens: int) -> None:
    count, most = 32, tokens // 32
    a, b = normal(count, most, QWEN.width), normal(count, 2 * QWEN.hidden, QWEN.width)
    filled = torch.randint(most // 2, most + 1, (count,), dtype=torch.int32)
    config = module(f"{MOE}.fused_moe").get_default_config(most, *b.shape, QWEN.chosen, None)
    module(f"{MOE}.fused_batched_moe").invoke_moe_batched_triton_kernel(
        *(a, b, normal(count, most, b.shape[1]), filled, tl.bfloat16),
        *(None, None, None, False, False, False, config, False),
    )


def weighted_sum(tokens: int) -> None:
    outputs, weights = normal(tokens, QWEN.chosen, QWEN.width), torch.rand(tokens, QWEN.chosen)
    module(f"{MOE}.moe_fused_mul_sum").moe_fused_mul_sum(outputs, weights)


def programs() -> dict[str, Program]:
    found = {
        "unified_long_decode": unified("long_decode", LLAMA),
        "unified_chunked": unified("chunked", LLAMA),
        "paged_chunked": paged("chunked", LLAMA),
        "paged_decode": paged("decode", LLAMA),
        "split_decode": split_decode(OPT),
        "split_decode_grouped": split_decode(LLAMA),
        "split_decode_latent": split_decode(Heads(16, 1, 576), latent=512),
        "prefill": unpaged(LLAMA),
        "encoder": unpaged(OPT, is_causal=False),
        "merge_states": merge,
        "moe_batched": batched_mixture,
        "moe_sum": weighted_sum,
    }
    for kind in ("prefill", "decode"):
        found[f"unified_{kind}"] = unified(kind, LLAMA)
        found[f"unified_{kind}_fp8"] = unified(kind, LLAMA, cache=FP8)
        found[f"unified_{kind}_softcap"] = unified(kind, GEMMA, window=1024, softcap=50.0)
        found[f"unified_{kind}_sinks"] = unified(kind, GPT_OSS, window=128)
    for phase, share in ("prefill", 4), ("decode", 256):
        found[f"moe_{phase}_mixtral"] = mixture(MIXTRAL, "bf16", share)
        for kind in ("bf16", "fp8_w8a8", "fp8_blocks", "int8_w8a16", "int4_w4a16"):
            found[f"moe_{phase}_{kind}"] = mixture(QWEN, kind, share)
    return found
