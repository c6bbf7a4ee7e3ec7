"""python3 -m bench.headline OUT.svg RESULTS.json...: draws the README's plot."""

import argparse
import json
from pathlib import Path

from .report import Row

PEER_NAMES = {"cublas": "cuBLAS", "cudnn": "cuDNN", "copy": "a device copy", "torch": "PyTorch"}
HEADLINES = {
    "gemm_nt/4096x4096x4096": ("GEMM, 4096³", "cublas"),
    "gemm_nt/16x4096x4096": ("GEMM, 16 x 4096 x 4096", "cublas"),
    "gemm_nt/4095x4097x4099": ("GEMM, 4095 x 4097 x 4099", "cublas"),
    "gemm_fp8/8192x8192x8192": ("GEMM, fp8, 8192³", "cublas"),
    "attention/4x16x4096x4096x128": ("Attention, 4096 tokens", "cudnn"),
    "attention_causal/4x16x4096x4096x128": ("Causal attention", "cudnn"),
    "softmax/2048x50257": ("Softmax, rows of 50,257", "copy"),
    "decoder/2048x2048": ("Llama layer, prefill", "torch"),
}
# A longer bar is drawn broken, so that it does not flatten the others.
LONGEST_BAR = 1.6


def select(runs: list[Row]) -> tuple[dict[str, Row], str]:
    """The row of each headline, and the GPU. A ratio to another peer will not do."""
    runs = [run for run in runs if run["kernels"]]
    rows = {
        row["case"]: row
        for run in runs
        for row in run["kernels"]
        if row["candidate"] == "tilec"
        and row["case"] in HEADLINES
        and row.get("peer") == HEADLINES[row["case"]][1]
    }
    if missing := [
        f"{case} to {peer}" for case, (_, peer) in HEADLINES.items() if case not in rows
    ]:
        raise ValueError(f"the results lack {', '.join(missing)}")
    gpus = sorted({run["machine"]["gpu"] for run in runs})
    if len(gpus) > 1:
        raise ValueError(f"the results are from several GPUs: {', '.join(gpus)}")
    return rows, gpus[0]


def draw(rows: dict[str, Row], gpu: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 2.7), layout="constrained")
    axes = figure.subplots()
    ratios = [rows[case]["ratio"] for case in HEADLINES]
    widths = [min(ratio, LONGEST_BAR) for ratio in ratios]
    bars = axes.barh([label for label, _ in HEADLINES.values()], widths, color="#3b75af")
    peers = [PEER_NAMES[peer] for _, peer in HEADLINES.values()]
    labels = [f"{ratio:.2f} x {peer}" for ratio, peer in zip(ratios, peers, strict=True)]
    for bar, label, ratio in zip(bars, labels, ratios, strict=True):
        y = bar.get_center()[1]
        axes.text(max(bar.get_width(), 1) + 0.03, y, label, va="center")
        if ratio > LONGEST_BAR:
            x = LONGEST_BAR - 0.1
            axes.plot([x - 0.015, x + 0.015], [y + 0.4, y - 0.4], color="white", linewidth=4)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlim=(0, max(widths) + 0.45), title=f"tilec's speed on an {gpu}")
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1 = the peer"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tilec"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.headline", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("results", type=Path, nargs="+")
    options = parser.parse_args()
    try:
        draw(*select([json.loads(path.read_text()) for path in options.results]), options.out)
    except (OSError, ValueError, KeyError, ImportError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
