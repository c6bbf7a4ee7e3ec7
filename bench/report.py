"""Turns measurements into rows, and rows into tables and JSON."""

import json
import statistics
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from .cases import WORKLOADS, Case
from .compiler import Compilation
from .messages import Result

Row = dict[str, Any]

# Dense 16-bit TFLOP/s and TB/s from the data sheets, by the driver's name.
PEAKS = {"NVIDIA H100 80GB HBM3": (989, 3.35), "NVIDIA H200": (989, 4.8)}

# Heading, key, and the text of a value.
Column = tuple[str, str, Callable[[Any], str]]
KERNEL_COLUMNS: list[Column] = [
    ("case", "case", str),
    ("candidate", "candidate", str),
    ("us", "seconds", lambda s: f"{s * 1e6:.2f}"),
    ("TFLOP/s", "tflops", "{:.1f}".format),
    ("TB/s", "terabytes_per_second", "{:.3f}".format),
    ("of peak", "share_of_peak", "{:.1%}".format),
    ("ratio", "ratio", "{:.3f}".format),
    ("to", "peer", str),
    ("compile s", "compile_seconds", "{:.2f}".format),
    ("variant", "variant", str),
]
COMPILE_COLUMNS: list[Column] = [
    ("case", "case", str),
    ("target", "target", str),
    ("seconds", "seconds", "{:.3f}".format),
    ("peak MB", "peak_bytes", lambda b: f"{b / 1e6:.0f}"),
]


def kernel_rows(case: Case, results: list[Result], gpu: str) -> list[Row]:
    times = {r.candidate: statistics.median(r.samples) for r in results if r.samples}
    peers = [p for p in case.workload.peers if p in times]
    if case.workload.against_fastest:
        peers.sort(key=times.__getitem__)
    peer = next(iter(peers), None)
    rows = []
    for result in results:
        row: Row = {"case": case.name, "candidate": result.candidate}
        rows.append(row)
        if result.error or result.skipped:
            row |= {"error": result.error} if result.error else {"skipped": result.skipped}
            continue
        seconds = times[result.candidate]
        rate = (case.flops or case.bytes) / seconds / 1e12
        row["seconds"] = seconds
        row["tflops" if case.flops else "terabytes_per_second"] = rate
        if gpu in PEAKS:
            row["share_of_peak"] = rate / (
                PEAKS[gpu][0] * case.workload.peak_factor if case.flops else PEAKS[gpu][1]
            )
        if result.compile_seconds:
            row["compile_seconds"] = result.compile_seconds
        if peer:
            row |= {"peer": peer, "ratio": times[peer] / seconds}
        row |= {
            "variant": result.variant,
            "deviation": result.deviation,
            "samples": result.samples,
        }
    return rows


def compile_row(case: str, target: str, compilation: Compilation) -> Row:
    row: Row = {"case": case, "target": target}
    if compilation.error:
        return row | {"error": compilation.error}
    return row | {"seconds": compilation.seconds, "peak_bytes": compilation.peak_bytes}


def markdown(cells: list[list[str]], notes: list[str]) -> str:
    """A table that also reads well as plain text, and a list below it."""
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells = [cells[0], ["-" * width for width in widths], *cells[1:]]
    lines = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells]
    return "\n".join(lines + [""] * bool(notes) + [f"- {note}" for note in notes]) + "\n"


def failures(rows: list[Row]) -> list[str]:
    return [
        f"{row['case']} {row.get('candidate', 'tilec')} failed: " + row["error"].partition("\n")[0]
        for row in rows
        if "error" in row
    ]


def table(columns: list[Column], rows: list[Row]) -> str:
    rows = [row for row in rows if "skipped" not in row]
    columns = [c for c in columns if any(c[1] in row for row in rows)]
    cells = [[heading for heading, _, _ in columns]]
    cells += [[show(r[key]) if key in r else "-" for _, key, show in columns] for r in rows]
    return markdown(cells, failures(rows))


def by_case(rows: list[Row]) -> dict[str, dict[str, Row]]:
    cases: dict[str, dict[str, Row]] = {}
    for row in rows:
        cases.setdefault(row["case"], {})[row["candidate"]] = row
    return cases


def summary_cell(row: Row, is_ours: bool) -> str:
    if "seconds" not in row:
        return "failed" if "error" in row else "skipped" if "skipped" in row else "-"
    rate = f"{row['tflops']:.1f}" if "tflops" in row else f"{row['terabytes_per_second']:.2f}"
    return rate + (f" ({row['ratio']:.2f}x)" if is_ours and "ratio" in row else "")


def mean_cell(rows: list[Row]) -> str:
    """A mean that left out a failure would flatter, so then there is none."""
    if not rows or any("ratio" not in row for row in rows):
        return "-"
    return f"{statistics.geometric_mean(row['ratio'] for row in rows):.3f}x of {len(rows)}"


def summary(rows: list[Row], ours: Container[str]) -> str:
    """One line for each case, and one column for each candidate."""
    cases = by_case(rows)
    names = list(dict.fromkeys(row["candidate"] for row in rows if "skipped" not in row))
    cells = [["TFLOP/s or TB/s", *names]]
    for case, found in cases.items():
        cells.append([case, *(summary_cell(found.get(n, {}), n in ours) for n in names)])
    for workload in WORKLOADS:
        group = [row for row in rows if row["case"].startswith(f"{workload.name}/")]
        if workload.is_held_out and group:
            means = [
                mean_cell([r for r in group if r["candidate"] == n and n in ours]) for n in names
            ]
            cells.append([f"{workload.name}, geometric mean", *means])
    compiles = [
        [r["compile_seconds"] for r in rows if r["candidate"] == n and "compile_seconds" in r]
        for n in names
    ]
    medians = [f"{statistics.median(times):.2f}" if times else "-" for times in compiles]
    cells.append(["seconds to compile, median", *medians])
    skips = [f"{r['candidate']} skipped: {r['skipped']}" for r in rows if "skipped" in r]
    return markdown(cells, [*dict.fromkeys(skips), *failures(rows)])


class Report:
    """Prints rows as they come and saves them at once, so a cut run keeps them."""

    def __init__(self, folder: Path, candidates: dict[str, list[str]]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.candidates = folder, candidates
        self.machine: dict[str, str] = {}
        self.kernels: list[Row] = []
        self.compiles: list[Row] = []

    def add_kernels(self, rows: list[Row]) -> None:
        self.kernels += rows
        self._save()
        print(table(KERNEL_COLUMNS, rows), flush=True)

    def add_compiles(self, rows: list[Row]) -> None:
        self.compiles += rows
        self._save()
        print(table(COMPILE_COLUMNS, rows), flush=True)

    @property
    def has_failures(self) -> bool:
        return any("error" in row for row in self.kernels + self.compiles)

    def _save(self) -> None:
        data = {
            "version": 1,
            "machine": self.machine,
            "candidates": self.candidates,
            "kernels": self.kernels,
            "compiles": self.compiles,
        }
        parts = [f"- {key}: {value}\n" for key, value in self.machine.items()]
        if self.kernels:
            parts += ["\n", summary(self.kernels, self.candidates)]
            parts += ["\n", table(KERNEL_COLUMNS, self.kernels)]
        if self.compiles:
            parts += ["\n", table(COMPILE_COLUMNS, self.compiles)]
        self._replace("results.json", json.dumps(data, indent=1) + "\n")
        self._replace("results.md", "".join(parts))

    def _replace(self, name: str, text: str) -> None:
        partial = self.folder / f"{name}.partial"
        partial.write_text(text)
        partial.replace(self.folder / name)
