"""The slowest kernels, the problems, and the mean over the kernels that count."""

import statistics
import textwrap
from dataclasses import asdict

from ..messages import Result
from ..report import Row
from .measure import Compared

LEAST_SECONDS = 15e-6  # A shorter kernel's time is mostly that of a launch.
SLOWEST_SHOWN, PROBLEMS_SHOWN = 20, 12


def rows_of(results: list[Result]) -> list[Row]:
    return [
        {"program": r.candidate, "ratio": r.kernel.ratio, "is_problem": r.kernel.is_problem}
        | asdict(r.kernel)
        if isinstance(r, Compared) and r.kernel
        else {
            "program": r.candidate,
            "is_problem": True,
            "name": "",
            "outcome": "stopped",
            "reason": r.error,
        }
        for r in results
    ]


def counted(rows: list[Row]) -> list[Row]:
    """Programs share kernels, and each counts once."""
    found: dict[object, Row] = {}
    for row in rows:
        if row.get("ratio") and not row["is_problem"] and row["triton_seconds"] >= LEAST_SECONDS:
            found.setdefault((row["source"], row["signature"], tuple(row["grid"])), row)
    return list(found.values())


def mean_line(label: str, rows: list[Row]) -> str:
    ratios = [row["ratio"] for row in counted(rows)]
    kernels = sum(bool(row["name"]) for row in rows)
    text = f"{label}: {kernels} kernels, {sum(row['is_problem'] for row in rows)} problems"
    if ratios:
        text += (
            f"; {len(ratios)} count: geometric mean {statistics.geometric_mean(ratios):.3f}, "
            f"median {statistics.median(ratios):.2f}, least {min(ratios):.2f}, "
            f"{sum(ratio < 0.9 for ratio in ratios)} under 0.9"
        )
    return text


def summary(rows: list[Row]) -> str:
    lines = ["the slowest: ratio, Triton's us, program, kernel"]
    for row in sorted(counted(rows), key=lambda row: row["ratio"])[:SLOWEST_SHOWN]:
        times = f"{row['ratio']:.2f} {row['triton_seconds'] * 1e6:7.1f}"
        lines.append(f"{times} {row['program']} {row['name'][:50]}")
    problems = {(row["name"], row["reason"]): row for row in rows if row["is_problem"]}
    for row in list(problems.values())[:PROBLEMS_SHOWN]:
        text = f"{row['outcome']}: {row['program']} {row['name'][:40]}: {row['reason']}"
        lines.append(textwrap.shorten(text, 220))
    for group in dict.fromkeys(row["program"].split("/")[0] for row in rows):
        lines.append(mean_line(group, [r for r in rows if r["program"].startswith(f"{group}/")]))
    return "\n".join([*lines, mean_line("all", rows)])
