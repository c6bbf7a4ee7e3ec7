"""Graphs of several kernels: fused against unfused, and a decoder layer against PyTorch."""

from .workload import UNFUSED, View, Workload, output

# Llama-3-8B's, as in examples/decoder/layer.tile: the width, the three projections together, the
# MLP's hidden size and twice that, the heads of the cache, a head's size, and its angles.
LAYER_SIZES = (
    ("E", 4096),
    ("Q", 6144),
    ("F", 14336),
    ("U", 28672),
    ("G", 8),
    ("D", 128),
    ("2", 2),
    ("R", 64),
)
CACHE = View("GLD", writes=True)

NORM_QKV = Workload(
    "norm_qkv",
    "MKNP",
    (*map(View, ("MK", "K", "NK", "PK", "PK")), *map(output, ("MN", "MP", "MP"))),
    "graphs",
    (UNFUSED, "torch"),
    tuple(f"{rows}x4096x4096x1024" for rows in (1, 16, 4096)),
    example="graphs/norm_qkv",
    flags=("--kernel", "norm_qkv"),
)

WORKLOADS = (
    Workload(
        "add_norm_fp8",
        "MN",
        (View("MN"), View("MN"), View("N"), output("MN", "f8e4m3")),
        "graphs",
        (UNFUSED, "copy", "torch.compile"),
        ("16384x4096",),
        example="graphs/add_norm_fp8",
        flags=("--kernel", "add_norm_fp8"),
    ),
    NORM_QKV,
    Workload(
        "decoder",
        "SL",
        (
            *map(View, ("SE", "E", "QE", "EE", "E", "UE", "EF")),
            View("L2R", "f32"),
            CACHE,
            CACHE,
            output("SE"),
        ),
        "graphs",
        ("torch", UNFUSED),
        ("2048x2048", "1x2049"),
        example="decoder/layer",
        flags=("--kernel", "layer"),
        fixed_sizes=LAYER_SIZES,
    ),
)
