"""Draws each candidate's speed relative to its case's peer, as SVG and PNG."""

import importlib.util
from pathlib import Path

from .report import Row, by_case

MARKERS = "oDs^vP*X"
TICKS = (0.5, 0.67, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2)


def clamp(ratio: float) -> float:
    """An outlier is drawn at the edge, so that it does not squeeze the other points together."""
    return min(max(ratio, TICKS[0]), TICKS[-1])


def plot(rows: list[Row], gpu: str, folder: Path) -> str:
    """Returns why there is no plot, or an empty string."""
    rows = [row for row in rows if "ratio" in row and row["candidate"] != row["peer"]]
    if not rows:
        return "no case has a peer to compare with"
    if not importlib.util.find_spec("matplotlib"):
        return "matplotlib is not installed"
    from matplotlib.figure import Figure

    cases = by_case(rows)
    figure = Figure(figsize=(9, 1.6 + 0.24 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(dict.fromkeys(row["candidate"] for row in rows)):
        points = {
            y: found[name]["ratio"] for y, found in enumerate(cases.values()) if name in found
        }
        marker = MARKERS[index % len(MARKERS)]
        xs = [clamp(ratio) for ratio in points.values()]
        axes.scatter(xs, list(points), marker=marker, label=name, zorder=99 - index)
    for y, found in enumerate(cases.values()):
        ratios = sorted(row["ratio"] for row in found.values())
        for edge, offset, side in ((TICKS[0], -6, "right"), (TICKS[-1], 6, "left")):
            text = ", ".join(f"{x:.2f}" for x in ratios if x != clamp(x) == edge)
            axes.annotate(
                text, (edge, y), (offset, -3), textcoords="offset points", ha=side, fontsize=8
            )
    labels = [f"{case} to {next(iter(found.values()))['peer']}" for case, found in cases.items()]
    axes.set_yticks(range(len(cases)), labels, fontsize=8)
    axes.set_ylim(len(cases) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.set_xlim(TICKS[0] / 1.25, TICKS[-1] * 1.25)
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS], fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="0.9")
    axes.set_xlabel(f"Speed relative to the peer, on {gpu}")
    figure.legend(loc="outside upper center", ncols=8, frameon=False)
    for ending in ("svg", "png"):
        figure.savefig(folder / f"results.{ending}", dpi=130)
    return ""
