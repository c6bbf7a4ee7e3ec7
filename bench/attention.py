"""Attention's forward pass: 16,384 tokens, and heads whose sizes add up to about 2,048."""

from .workload import View, Workload, output


def attention(is_causal: bool, *sizes: str) -> Workload:
    return Workload(
        "attention_causal" if is_causal else "attention",
        "BHSLD",
        (View("BHSD"), View("BHLD"), View("BHLD"), output("BHSD")),
        "attention",
        ("cudnn", "flash2"),
        sizes,
        flops_per_point=2 if is_causal else 4,
        example="attention",
        flags=(f"-DCAUSAL={is_causal}",),
        constants="D",
    )


WORKLOADS = (
    attention(
        False,
        "4x16x4096x4096x128",
        "1x16x16384x16384x128",
        "4x32x4096x4096x64",
        "4x21x4096x4096x96",
    ),
    attention(True, "4x16x4096x4096x128"),
)
