"""Attention, in training, prefill and decoding."""

import functools
import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..case import Case, Data, Run, Tile, family
from .common import I32, compiled, lower_triangle, normal, poisoned, unchecked

CUDNN, FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
EFFICIENT = SDPBackend.EFFICIENT_ATTENTION
aten = torch.ops.aten


def sdpa(backend: SDPBackend, *qkv: Tensor, **options: Any) -> Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(*qkv, **options)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor = None, cap: float = 0) -> Tensor:
    """The reference: attention in f32, a head at a time, on [heads, tokens, width]."""
    heads = []
    for h in range(len(q)):
        g = h // (len(q) // len(k))
        scores = q[h].float() @ k[g].float().T * q.shape[-1] ** -0.5
        if cap:
            scores = torch.tanh(scores / cap) * cap
        if mask is not None:
            scores = scores.masked_fill(~mask, -math.inf)
        heads.append(scores.softmax(-1) @ v[g].float())
    return torch.stack(heads)


def flex(size: int, visible: Any, **options: Any) -> Any:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(visible, None, None, size, size)
    return functools.partial(compiled(flex_attention), block_mask=mask, enable_gqa=True, **options)


@family([(4, 16, 4096, False), (4, 16, 4096, True)], [(1, 1, 256, False), (1, 1, 256, True)])
def attention_backward(B: int, H: int, S: int, causal: bool) -> Case:
    def make() -> Data:
        d = Data(**{name: normal(B * H, S, 128) for name in ("q", "k", "v", "do")})
        d.dq, d.dk, d.dv = (poisoned(B * H, S, 128) for _ in range(3))
        qkv = [t.view(B, H, S, 128).detach().requires_grad_() for t in (d.q, d.k, d.v)]
        forward = aten._scaled_dot_product_flash_attention_for_cpu
        if d.q.is_cuda:
            d.cudnn, d.flash = (sdpa(backend, *qkv, is_causal=causal) for backend in (CUDNN, FLASH))
            forward = aten._scaled_dot_product_flash_attention
        o, lse = forward(*[t.detach() for t in qkv], 0.0, causal)[:2]
        d.o, d.lse = o.reshape(d.q.shape).contiguous(), lse.reshape(B * H, S).contiguous()
        return d

    def reference(d: Data) -> list[Tensor]:
        grads, mask = [], lower_triangle(S) if causal else None
        for h in range(B * H):
            q, k, v = (t[h : h + 1].float().requires_grad_() for t in (d.q, d.k, d.v))
            o = attend(q, k, v, mask)
            grads.append(torch.autograd.grad(o, (q, k, v), d.do[h : h + 1].float()))
        return [torch.cat(heads) for heads in zip(*grads, strict=True)]

    def ours(graph: str, **constants: Any) -> Tile:
        name, arguments = f"attention_backward.{graph}", "q k v o do lse dq dk dv"
        return Tile(name, arguments, gives="dq dk dv", CAUSAL=causal, **constants)

    def backward(d: Data, output: Tensor) -> list[Tensor]:
        with torch.no_grad():
            return list(output.grad_fn(d.do.view(B, H, S, 128))[:3])

    return Case(
        f"B{B} H{H} S{S}" + " causal" * causal,
        make,
        reference,
        {
            "atomic dq": ours("one_pass"),
            "atomic dq, early": ours("one_pass", EARLY=True, Q_BN=128),
            "two passes": ours("two_pass"),
            "two passes, early": ours("two_pass", EARLY=True, Q_BN=128),
        },
        {"cudnn": lambda d: backward(d, d.cudnn), "flash2": lambda d: backward(d, d.flash)},
        16 * B * H * S * 128,
        flops=10 * B * H * S * S * 128 / (1 + causal),
        tolerance=0.15 if causal else 0.05,  # In the first rows of dq, cuDNN's error is 0.09 too.
    )


@family([(1, 65536, 8), (16, 8192, 8), (128, 2048, 8)], [(2, 320, 2)])
def paged_decode(B: int, L: int, G: int) -> Case:
    R, D = 4, 128

    def make() -> Data:
        d = Data(q=normal(B, G, R, D), o=poisoned(B, G, R, D))
        d.k, d.v = (normal(B * L // 16, 16, G, D) for _ in range(2))
        d.lengths = torch.full((B,), L - 3, dtype=I32)
        # One shuffle of 64-token pages, listed as 16-token pages too, so both have one answer.
        d.table64 = torch.randperm(B * L // 64, dtype=I32).view(B, -1)
        d.table = (d.table64[:, :, None] * 4 + torch.arange(4, dtype=I32)).view(B, -1)
        d.k64, d.v64 = d.k.view(-1, 64, G, D), d.v.view(-1, 64, G, D)
        return d

    def reference(d: Data) -> Tensor:
        def tokens(cache: Tensor, b: int) -> Tensor:
            return cache[d.table[b].long()].view(L, G, D)[: L - 3].transpose(0, 1)

        return torch.stack([attend(d.q[b], tokens(d.k, b), tokens(d.v, b)) for b in range(B)])

    def ours(programs: int, cache: str = "k v table", **keywords: Any) -> Tile:
        parts = max(1, min(programs // (B * G), L // 100))
        return Tile("paged_decode.decode", f"q {cache} lengths o", parts, gives="o", **keywords)

    def dense(backend: SDPBackend, grouped: bool) -> Run:
        """The peers have no pages: they read the same bytes as one dense cache."""

        def run(d: Data) -> None:
            q = d.q.view(B, G * R, 1, D) if grouped else d.q
            sdpa(backend, q, d.k.view(B, G, L, D), d.v.view(B, G, L, D), enable_gqa=grouped)

        return run

    return Case(
        f"B{B} L{L}",
        make,
        reference,
        {
            "by pages": ours(528),
            "one wave": ours(396),
            "one warp": ours(1056, switches={"warps": 1, "stages": 2}),
            "gathered": ours(264, switches={"stages": 3}, GATHER=True),
            "?pages of 64": ours(264, "k64 v64 table64", PAGE=64),
        },
        {
            "cudnn": dense(CUDNN, True),
            "cudnn, folded": dense(CUDNN, False),
            "flash2": dense(FLASH, True),
        },
        4 * B * L * G * D,
        beside_copy=True,
    )


@family(
    [(32, 8, (5213, 317, 2048, 1130, 77, 3391, 809, 1500, 256, 643, 1000))],
    [(2, 1, (150, 7, 130))],
)
def varlen_prefill(H: int, G: int, lengths: tuple[int, ...]) -> Case:
    N, longest, starts = sum(lengths), max(lengths), [0, *itertools.accumulate(lengths)]

    def make() -> Data:
        d = Data(q=normal(N, H, 128), k=normal(N, G, 128), v=normal(N, G, 128))
        d.o, d.starts = poisoned(N, H, 128), torch.tensor(starts, dtype=I32)
        return d

    def sequences(d: Data) -> list[list[Tensor]]:
        spans = itertools.pairwise(starts)
        return [[t[a:b].transpose(0, 1) for t in (d.q, d.k, d.v)] for a, b in spans]

    def reference(d: Data) -> Tensor:
        outputs = [attend(q, k, v, lower_triangle(q.shape[1])) for q, k, v in sequences(d)]
        return torch.cat(outputs, 1).transpose(0, 1)

    def cudnn(d: Data) -> None:  # PyTorch's packed call of cuDNN cannot be captured.
        for qkv in sequences(d):
            sdpa(CUDNN, *(t[None] for t in qkv), is_causal=True, enable_gqa=True)

    def flash2(d: Data) -> Tensor:
        packing = d.starts, d.starts, longest, longest
        return aten._flash_attention_forward(d.q, d.k, d.v, *packing, 0.0, True, False)[0]

    @functools.cache
    def packed_flex() -> Any:
        owner = torch.repeat_interleave(torch.tensor(lengths))
        return flex(N, lambda b, h, i, j: (owner[i] == owner[j]) & (j <= i))

    def by_flex(d: Data) -> Tensor:
        return packed_flex()(*(t.transpose(0, 1)[None] for t in (d.q, d.k, d.v)))[0].transpose(0, 1)

    ours = functools.partial(Tile, "varlen_prefill.prefill", "q k v starts o", longest, gives="o")
    return Case(
        f"{len(lengths)} of {N}",
        make,
        reference,
        {"views": ours(), "offsets": ours(VIEWS=False)},
        {"cudnn": cudnn, "flash2": flash2},
        4 * N * (H + G) * 128,
        slow_peers={"flex": by_flex},
        flops=2 * H * 128 * sum(n * n for n in lengths),
    )


def fast_tanh() -> Any:
    """An operator that Inductor lowers to the same instruction as precision="fast"."""
    from torch._inductor import lowering, virtualized

    schema = "(Tensor x) -> Tensor"
    op = torch.library.custom_op("bench::tanh", lambda x: x.tanh(), mutates_args=(), schema=schema)
    op.register_fake(torch.empty_like)
    op.register_vmap(lambda info, dims, x: (op(x), dims[0]))
    asm = functools.partial(virtualized.ops.inline_asm_elementwise, asm="tanh.approx.f32 $0, $1;")
    lowering.register_lowering(torch.ops.bench.tanh)(lambda x: lowering.make_pointwise(asm)(x))
    return torch.ops.bench.tanh


@family([(32, 16, 16384, 4096)], [(2, 1, 400, 150)])
def window_attention(H: int, G: int, S: int, W: int) -> Case:
    def make() -> Data:
        q, k, v = normal(1, H, S, 128, scale=3), normal(1, G, S, 128), normal(1, G, S, 128)
        return Data(q=q, k=k, v=v, o=poisoned(1, H, S, 128))

    def visible(b: object, h: object, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (j > i - W)

    def reference(d: Data) -> Tensor:
        mask = visible(0, 0, torch.arange(S)[:, None], torch.arange(S))
        return attend(d.q[0], d.k[0], d.v[0], mask, 50)

    @functools.cache
    def capped_flex(is_fast: bool) -> Any:
        tanh = fast_tanh() if is_fast else torch.tanh
        return flex(S, visible, score_mod=lambda s, b, h, i, j: tanh(s * (1 / 50)) * 50)

    return Case(
        f"S{S} W{W}",
        make,
        reference,
        {"plain": Tile("window_attention.attention", "q k v o", W, 50.0, gives="o")},
        {},
        4 * S * (H + G) * 128,
        slow_peers={
            "flex": lambda d: capped_flex(False)(d.q, d.k, d.v),
            "flex, fast tanh": lambda d: capped_flex(True)(d.q, d.k, d.v),
        },
        flops=4 * H * 128 * (S * W - W * W / 2),
    )


@family([(4, 8, 4096, False), (4, 8, 4096, True)], [(1, 1, 200, False), (1, 1, 200, True)])
def wide_attention(B: int, H: int, S: int, causal: bool) -> Case:
    def reference(d: Data) -> Tensor:
        q, k, v = (t.flatten(0, 1) for t in (d.q, d.k, d.v))
        return attend(q, k, v, lower_triangle(S) if causal else None)

    shape = B, H, S, 256
    ours = functools.partial(Tile, "wide_attention.attention", "q k v o", gives="o", CAUSAL=causal)
    return Case(
        f"B{B} H{H} S{S}" + " causal" * causal,
        lambda: Data(q=normal(*shape), k=normal(*shape), v=normal(*shape), o=poisoned(*shape)),
        reference,
        {"128x64": ours(), "128x80": ours(BN=80)},
        {
            "cudnn": lambda d: sdpa(CUDNN, d.q, d.k, d.v, is_causal=causal),
            "flash2": lambda d: sdpa(FLASH, d.q, d.k, d.v, is_causal=causal),
        },
        8 * B * H * S * 256,
        flops=4 * B * H * S * S * 256 / (1 + causal),
    )


@family([(64, 128, 4096), (64, 16, 4096)], [(1, 64, 192), (1, 16, 192)])
def mla_decode(B: int, H: int, L: int) -> Case:
    scale = 576**-0.5

    def make() -> Data:
        d = Data(q=normal(B, H, 576), cache=normal(B * L // 64, 64, 576), o=poisoned(B, H, 512))
        d.table = torch.randperm(B * L // 64, dtype=I32).view(B, -1)
        d.lengths = torch.full((B,), L - 3, dtype=I32)
        return d

    def reference(d: Data) -> Tensor:
        cache = d.cache[d.table.long()].view(B, L, 576)[:, : L - 3]
        return attend(d.q, cache, cache[..., :512])

    def dense(q: Tensor, cache: Tensor) -> Tensor:  # The peers have no pages.
        cache = cache.view(B, L, 576)
        return ((q * scale) @ cache.mT).softmax(-1) @ cache[..., :512]

    def ours(**keywords: Any) -> Tile:
        return Tile("mla_decode.decode", "q cache table lengths o", scale, gives="o", **keywords)

    candidates = {"plain": ours(), "tma_store=false": ours(switches={"tma_store": False})}
    if H <= 16:
        candidates = {
            "plain": ours(BH=16, WARPS=4, PARTS=2),
            "8 warps": ours(BH=16, PARTS=2),
            "64 rows": ours(switches={"tma_store": False}, PARTS=2),
        }
    fused = compiled(dense)
    return Case(
        f"B{B} H{H} L{L}",
        make,
        reference,
        candidates,
        {"bmm": unchecked(lambda d: dense(d.q, d.cache))},
        2 * B * L * 576,
        slow_peers={"compile": unchecked(lambda d: fused(d.q, d.cache))},
        flops=2 * B * H * L * (576 + 512),
        beside_copy=H <= 16,
    )
