"""The workloads that the tensor cores bound."""

from dataclasses import replace

from .workload import View, Workload, output

GEMM_PEERS = ("cublas", "cutlass", "triton", "tilelang")
GEMM_SIZES = (
    "1024x512x1024",
    "2048x2048x2048",
    "4096x2048x4096",
    "4096x4096x4096",
    "8192x8192x8192",
    "4096x14336x4096",
    "4000x4000x4000",
    "128x8192x8192",
    "16x4096x4096",
    "4095x4097x4099",
)
# QKV, output, gate and up, and down, in a transformer of width 4096.
PROJECTION_SIZES = tuple(
    f"{m}x{n_by_k}"
    for n_by_k in ("6144x4096", "4096x4096", "28672x4096", "4096x14336")
    for m in (1, 48, 300, 1500, 6000)
)
SHORT_TOLERANCES = {"tf32": "0.01", "fast": "0.0625"}  # Against the exact interpreter.


def product(name: str, views: tuple[View, ...], peers: tuple[str, ...], *sizes: str) -> Workload:
    return Workload(name, "MNK", views, "gemms", peers, sizes, flops_per_point=2)


def typed(
    name: str, operand: str, result: str, peak_factor: float, precision: str = "", size: int = 8192
) -> Workload:
    views = (View("MK", operand), View("NK", operand), output("MN", result))
    flags = [f"-DT={operand}", f"-DOUT={result}"] + [f"-DPRECISION={precision}"] * bool(precision)
    return replace(
        product(f"gemm_{name}", views, ("cublas",), f"{size}x{size}x{size}"),
        example="gemm_nt",
        flags=tuple(flags),
        tune_flags=("--tolerance", SHORT_TOLERANCES[precision]) if precision else (),
        peak_factor=peak_factor,
    )


def fused(name: str, extra: View, products: int) -> Workload:
    views = (View("MK"), View("NK"), extra, output("MN"))
    return replace(
        product(name, views, ("torch", "torch.compile"), "4096x4096x4096"),
        flops_per_point=2 * products,
        against_fastest=True,
    )


LINEAR = (View("MK"), View("NK"), output("MN"))
WORKLOADS = (
    product("gemm", (View("MK"), View("KN"), output("MN")), GEMM_PEERS, *GEMM_SIZES),
    product("gemm_nt", LINEAR, GEMM_PEERS, *GEMM_SIZES),
    typed("f16", "f16", "f16", 1),
    typed("tf32", "f32", "f32", 1 / 2, "tf32"),
    typed("fp8", "f8e4m3", "bf16", 2),
    typed("fp8_fast", "f8e4m3", "bf16", 2, "fast"),
    typed("int8", "i8", "i32", 2),
    typed("f64", "f64", "f64", 67 / 989, size=4096),
    fused("gemm_bias_gelu", View("N"), 1),
    fused("swiglu", View("NK"), 2),
    Workload(
        "batched_gemm",
        "BMNK",
        (View("BMK"), View("BKN"), output("BMN")),
        "gemms",
        ("cublas",),
        ("32x1024x1024x1024",),
        flops_per_point=2,
    ),
    replace(
        product("projection", LINEAR, ("cublas",), *PROJECTION_SIZES),
        example="gemm_nt",
        is_held_out=True,
    ),
)
