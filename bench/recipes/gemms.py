"""References and peers of the workloads in bench/gemms.py."""

import ctypes
import importlib.util
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, silu

from .. import cutlass
from ..cases import Case
from . import Peer, Prebuilt, Recipe, Run, Skipped, only, random_views

# BM, BN, BK, warps, stages.
TRITON_TILES = (
    (128, 256, 64, 8, 3),
    (256, 128, 64, 8, 4),
    (128, 128, 64, 4, 4),
    (128, 64, 128, 4, 4),
    (64, 128, 64, 4, 5),
    (64, 64, 128, 4, 4),
    (16, 64, 256, 4, 4),
    (16, 32, 256, 2, 5),
)


def triton_gemm(case: Case) -> dict[str, Run]:
    from .triton_kernels import gemm

    m, n, k = case.sizes
    b_strides = (n, 1) if case.workload.views[1].shape == "KN" else (1, k)

    def run(tile: tuple[int, ...], a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        bm, bn, bk, warps, stages = tile
        grid = (-(-m // bm) * -(-n // bn),)
        arguments = (a, b, c, m, n, k, *b_strides, bm, bn, bk, k % bk == 0)
        gemm[grid](*arguments, num_warps=warps, num_stages=stages)
        return c

    # Each choice costs a compilation, so leave out tiles far from M's size.
    return {
        "{}x{}x{}, {} warps, {} stages".format(*tile): partial(run, tile)
        for tile in TRITON_TILES
        if (tile[0] <= 64 if m <= 64 else tile[0] >= 64)
    }


def require_hopper_rows(case: Case) -> None:
    _, n, k = case.sizes
    if torch.cuda.get_device_capability() != (9, 0):
        raise Skipped("its kernels are for sm_90")
    if n % 8 or k % 8:
        raise Skipped("it needs rows aligned to 16 bytes")


def cutlass_gemm(case: Case) -> dict[str, Run]:
    require_hopper_rows(case)

    def run(library: ctypes.CDLL, *views: Tensor) -> Tensor:
        addresses = (torch.cuda.current_stream().cuda_stream, *(v.data_ptr() for v in views))
        if status := library.gemm(*map(ctypes.c_void_p, addresses), *case.sizes):
            raise Skipped(f"it refuses these sizes, with status {status}")
        return views[-1]

    try:
        builds = cutlass.build_all(case.workload.views[1].shape)
    except cutlass.Unavailable as error:
        raise Skipped(str(error)) from None
    return {
        label: Prebuilt(partial(run, ctypes.CDLL(str(library))), seconds)
        for label, (library, seconds) in builds.items()
    }


def tilelang_gemm(case: Case) -> dict[str, Run]:
    if not importlib.util.find_spec("tilelang"):
        raise Skipped("it is not installed")
    require_hopper_rows(case)
    from .tilelang_kernels import gemm

    is_transposed = case.workload.views[1].shape == "NK"

    def run(tile: tuple[int, ...], *views: Tensor) -> Tensor:
        gemm(*case.sizes, is_transposed, *tile)(*views)
        return views[-1]

    tiles = ((128, 256, 64, 256, 3), (128, 128, 64, 128, 4), (64, 64, 128, 128, 4))
    return {"{}x{}x{}, {} threads, {} stages".format(*t): partial(run, t) for t in tiles}


def matmul_nt(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.matmul(a, b.T, out=c)


def matmul_tf32(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return matmul_nt(a, b, c)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def scaled_mm(is_fast: bool, case: Case) -> dict[str, Run]:
    one = torch.ones((), device="cuda")
    return {
        "": lambda a, b, c: torch._scaled_mm(
            a, b.T, one, one, out_dtype=c.dtype, use_fast_accum=is_fast
        )
    }


def typed(cublas: Peer, tolerance: float | None = None) -> Recipe:
    return Recipe(lambda a, b: a.double() @ b.double().T, {"cublas": cublas}, tolerance=tolerance)


def layer_views(case: Case) -> list[Tensor]:
    """Scales the weights as a layer's are, so that an activation sees numbers near 1."""
    views = random_views(case)
    for view, tensor in zip(case.workload.views, views, strict=True):
        if view.shape == "NK":
            tensor *= case.size("K") ** -0.5
    return views


def swiglu_views(case: Case) -> list[Tensor]:
    """The two weights are halves of one matrix, which a peer may multiply at once."""
    x, w1, w2, y = layer_views(case)
    return [x, *torch.cat((w1, w2)).chunk(2), y]


def plain_bias_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return gelu(linear(x, w, bias), approximate="tanh")


def plain_swiglu(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    return silu(linear(x, w1)) * linear(x, w2)


def concatenated_swiglu(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    both = w1.as_strided((2 * len(w1), w1.shape[1]), w1.stride())
    gate, up = linear(x, both).chunk(2, dim=1)
    return silu(gate) * up


def bias_gelu_epilogue(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return torch._addmm_activation(bias, x, w.T, use_gelu=True)


def layer_peers(ways: dict[str, Run], compilable: tuple[str, ...]) -> dict[str, Peer]:
    """PyTorch's ways to compute a layer from its inputs, as they are and compiled."""

    def on_inputs(way: Run) -> Run:
        return lambda *views: way(*views[:-1])

    def compile_ways(case: Case) -> dict[str, Run]:
        torch.compiler.reset()
        return {name: on_inputs(torch.compile(ways[name], dynamic=False)) for name in compilable}

    eager = {name: on_inputs(way) for name, way in ways.items()}
    return {"torch": lambda case: eager, "torch.compile": compile_ways}


COMPILERS: dict[str, Peer] = {
    "cutlass": cutlass_gemm,
    "triton": triton_gemm,
    "tilelang": tilelang_gemm,
}
MATMUL = only(lambda a, b, c: torch.matmul(a, b, out=c))
RECIPES = {
    "gemm": Recipe(torch.matmul, {"cublas": MATMUL, **COMPILERS}),
    "gemm_nt": Recipe(linear, {"cublas": only(matmul_nt), **COMPILERS}),
    "projection": typed(only(matmul_nt)),
    "gemm_f16": typed(only(matmul_nt)),
    "gemm_tf32": typed(only(matmul_tf32), tolerance=2**-7),
    "gemm_fp8": typed(partial(scaled_mm, False)),
    "gemm_fp8_fast": typed(partial(scaled_mm, True), tolerance=2**-4),
    "gemm_int8": typed(only(lambda a, b, c: torch._int_mm(a, b.T))),
    "gemm_f64": typed(only(matmul_nt)),
    "batched_gemm": Recipe(torch.matmul, {"cublas": MATMUL}),
    # PyTorch rounds the products to bf16 before the activation.
    "gemm_bias_gelu": Recipe(
        plain_bias_gelu,
        layer_peers({"eager": plain_bias_gelu, "epilogue": bias_gelu_epilogue}, ("eager",)),
        layer_views,
        tolerance=2**-5,
    ),
    "swiglu": Recipe(
        plain_swiglu,
        layer_peers({"eager": plain_swiglu, "concatenated": concatenated_swiglu}, ("eager",)),
        swiglu_views,
        tolerance=2**-5,
    ),
}
