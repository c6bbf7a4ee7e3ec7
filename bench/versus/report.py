"""A line for each kernel, and the geometric mean of the ratios to Triton."""

import statistics

from ..messages import Result
from ..report import Row, by_case, failures, markdown, mean_cell


def rows_of(name: str, results: list[Result]) -> list[Row]:
    times = {r.candidate: statistics.median(r.samples) for r in results if r.samples}
    rows = []
    for result in results:
        row: Row = {"case": name, "candidate": result.candidate}
        if result.error:
            row["error"] = result.error
        else:
            row |= {"seconds": times[result.candidate], "samples": result.samples}
            row["configuration"] = result.variant
            if "triton" in times:
                row["ratio"] = times["triton"] / row["seconds"]
        rows.append(row)
    return rows


def cell(row: Row) -> str:
    if "seconds" not in row:
        return "failed" if "error" in row else "-"
    has_ratio = "ratio" in row and row["candidate"] != "triton"
    return f"{row['seconds'] * 1e6:.1f}" + (f" ({row['ratio']:.2f}x)" if has_ratio else "")


def summary(rows: list[Row], ours: list[str]) -> str:
    names = list(dict.fromkeys(["triton", *ours, *(row["candidate"] for row in rows)]))
    cells = [["us", *names]]
    cells += [[case, *(cell(of.get(n, {})) for n in names)] for case, of in by_case(rows).items()]
    means = [mean_cell([r for r in rows if r["candidate"] == n and n in ours]) for n in names]
    return markdown([*cells, ["geometric mean", *means]], failures(rows))
