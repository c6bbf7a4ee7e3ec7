"""A row for each case, and a table short enough to read at a glance."""

import statistics
import textwrap

from ..messages import Result
from ..report import Row
from .case import EXPERIMENT
from .families.groups import SWEEPS
from .plan import Task

CLOSE = 0.95  # A ratio from here on counts as a tie or better.
SLOWEST_SHOWN, FAILURES_SHOWN = 5, 8


def row_of(task: Task, results: list[Result]) -> Row:
    case = task.case
    row: Row = {"group": task.plan.families()[task.family], "family": task.family}
    row |= {"size": case.size, "bytes": case.bytes, "flops": case.flops, "candidates": {}}
    times = {r.candidate: statistics.median(r.samples) * 1e6 for r in results if r.samples}
    for result in results:
        entry: Row = {"is_peer": result.candidate not in case.ours}
        entry |= {"error": result.error} if result.error else {"deviation": result.deviation}
        entry |= {"us": times[result.candidate]} if result.samples else {}
        row["candidates"][result.candidate] = entry
    counted = sorted(
        (name for name in times if not name.startswith(EXPERIMENT)), key=times.__getitem__
    )
    ours, peers = ([n for n in counted if (n in case.ours) == side] for side in (True, False))
    if (first := next(iter(case.ours))) in times:
        row["us"] = times[first]
    if peers:
        row["peer"] = peers[0]
        row["lacks_a_peer"] = any(
            name not in times
            for name in case.peers | case.slow_peers
            if not name.startswith(EXPERIMENT)
        )
        if "us" in row:
            row["ratio"] = times[peers[0]] / row["us"]
        if ours and not task.plan.only_first:
            row["best"], row["best_ratio"] = ours[0], times[peers[0]] / times[ours[0]]
    return row


def add_gain(row: Row, before: list[Row]) -> None:
    """How much faster the kernel as first written is than in an earlier run."""
    for old in before:
        if (old["family"], old["size"]) == (
            row["family"],
            row["size"],
        ) and "us" in row.keys() & old:
            row["gain"] = old["us"] / row["us"]


def failures(rows: list[Row]) -> list[str]:
    return [
        f"{row['family']} {row['size']}, {name}: {entry['error']}"
        for row in rows
        for name, entry in row["candidates"].items()
        if "error" in entry
    ]


def details(row: Row) -> str:
    def text(entry: Row) -> str:
        if "us" in entry:
            return f"{entry['us']:.1f} us"
        return entry.get("error") or f"off by {entry['deviation']:.1e}"

    cells = (f"{name}: {text(entry)}" for name, entry in row["candidates"].items())
    return f"{row['family']} {row['size']}; {'; '.join(cells)}"


def line(row: Row) -> str:
    text = f" {row['size']:23}" + (f"{row['us']:8.1f}" if "us" in row else f"{'-':>8}")
    if "ratio" in row:
        text += f" {row['ratio']:.2f} {row['peer']}" + "*" * row["lacks_a_peer"]
    if row.get("best_ratio", 0) > row.get("ratio", 0):
        text += f"; best {row['best_ratio']:.2f}"
    return text + (f"; gain {row['gain']:.2f}" if "gain" in row else "")


def means(label: str, rows: list[Row]) -> list[str]:
    lines = []
    for key, words in {"ratio": "", "best_ratio": ", best", "gain": ", gain"}.items():
        ratios = [row[key] for row in rows if key in row]
        if ratios and not (key == "best_ratio" and ratios == [row.get("ratio") for row in rows]):
            lines.append(
                f"{label}{words}: geometric mean {statistics.geometric_mean(ratios):.3f} of "
                f"{len(ratios)}/{len(rows)}, least {min(ratios):.2f}, "
                f"{sum(ratio < CLOSE for ratio in ratios)} under {CLOSE}"
            )
    return lines


def grouped(rows: list[Row], key: str) -> dict[str, list[Row]]:
    return {
        name: [r for r in rows if r[key] == name] for name in dict.fromkeys(r[key] for r in rows)
    }


def sweep_lines(family: str, rows: list[Row]) -> list[str]:
    slowest = sorted((row["ratio"], row["size"]) for row in rows if "ratio" in row)
    cells = ", ".join(f"{size} {ratio:.2f}" for ratio, size in slowest[:SLOWEST_SHOWN])
    return means(family, rows) + [f" {cells}"] * bool(cells)


def table(rows: list[Row]) -> str:
    lines = ["size, us as first written, its ratio to the best peer (* if a peer is missing)"]
    for group, members in grouped(rows, "group").items():
        for family, cases in grouped(members, "family").items():
            lines += sweep_lines(family, cases) if group == SWEEPS else [family, *map(line, cases)]
        lines += [] if group == SWEEPS else means(group, members)
    return "\n".join(lines)


def failure_lines(rows: list[Row]) -> list[str]:
    found = failures(rows)
    lines = [f"failed: {textwrap.shorten(text, 160)}" for text in found[:FAILURES_SHOWN]]
    return lines + [f"{len(found)} failures in all"] * (len(found) > FAILURES_SHOWN)
