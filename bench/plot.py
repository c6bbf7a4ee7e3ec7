"""Draws each candidate's speed relative to its case's peer, as SVG and PNG."""

import importlib.util
from pathlib import Path

from .report import Row, by_case

MARKERS = "oDs^vP*X"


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
        axes.scatter(
            list(points.values()), list(points), marker=marker, label=name, zorder=99 - index
        )
    labels = [f"{case} to {next(iter(found.values()))['peer']}" for case, found in cases.items()]
    axes.set_yticks(range(len(cases)), labels, fontsize=8)
    axes.set_ylim(len(cases) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.75), max(high, 1.3))
    ticks = (0.125, 0.25, 0.5, 0.8, 1, 1.25, 2, 4, 8)
    ticks_inside = [t for t in ticks if min(low, 0.75) <= t <= max(high, 1.3)]
    axes.set_xticks(ticks_inside, [f"{t:g}x" for t in ticks_inside])
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="0.9")
    axes.set_xlabel(f"Speed relative to the peer, on {gpu}")
    figure.legend(loc="outside upper center", ncols=8, frameon=False)
    for ending in ("svg", "png"):
        figure.savefig(folder / f"results.{ending}", dpi=130)
    return ""
