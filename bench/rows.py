"""The workloads that memory bounds."""

from dataclasses import replace

from .workload import View, Workload, output

ROW_PEERS = ("copy", "torch", "triton", "torch.compile")
ROW_SIZES = (
    "262144x128",
    "65536x1024",
    "16384x4096",
    "16384x5120",
    "4096x32768",
    "2048x50257",
    "1024x131072",
)
LAYER_SIZES = ("65536x1024", "16384x4096", "8192x8192")
BACKWARD_SIZES = ("65536x1024x1056", "16384x4096x528", "8192x8192x264")
MX_SIZES = ("8192x8192", "16384x8192")


def workloads_of(type: str) -> list[Workload]:
    """Each kernel on one type. Those on f32 have names that end in _f32."""

    def workload(kernel: str, sizes: tuple[str, ...], *views: View) -> Workload:
        is_mx = kernel.startswith("mxfp4")
        return Workload(
            kernel if type == "bf16" else f"{kernel}_{type}",
            "MNP" if any("P" in view.shape for view in views) else "MN",
            views,
            "rows",
            ROW_PEERS if sizes is ROW_SIZES else ("copy", "torch.compile"),
            sizes,
            example="mxfp4" if is_mx else kernel,
            flags=(f"-DT={type}", *(("--kernel", kernel) if is_mx else ())),
        )

    x, w, y = View("MN", type), View("N", type), output("MN", type)
    packed = [View("MN", "u8", divisor=divisor) for divisor in (2, 32)]
    losses = View("M", "i32"), output("M", "f32")
    return [
        workload("softmax", ROW_SIZES, x, y),
        workload("rmsnorm", ROW_SIZES, x, w, y),
        workload("add_rmsnorm", LAYER_SIZES, x, x, w, y, y),
        workload("layernorm", LAYER_SIZES, x, w, w, y),
        workload("rmsnorm_backward", BACKWARD_SIZES, x, w, x, y, output("PN", "f32")),
        workload("cross_entropy", ("8192x32000", "4096x50257", "2048x128256"), x, *losses),
        workload("transpose", ("8192x8192", "16384x5120"), x, output("NM", type)),
        workload(
            "mxfp4_quantize", MX_SIZES, x, *(replace(v, reads=False, writes=True) for v in packed)
        ),
        workload("mxfp4_dequantize", MX_SIZES, *packed, y),
        workload("mxfp4_fake_quantize", MX_SIZES, x, y),
    ]


WORKLOADS = (*workloads_of("bf16"), *workloads_of("f32"))
