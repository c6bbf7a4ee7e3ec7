"""Fits the constants to measured times, and says how good the model's choices are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .builds import CHOSEN, GEMMS, Build, Variant
from .formulas import call_values, values_of

CUBLAS, DEFAULT = "cublas", "default"  # Timed beside the builds.
HERTZ = 1.755e9
LAUNCH_CLOCKS = 4000  # What any call takes besides its cost.
Floats = NDArray[np.float64]
Records = Sequence[Mapping[str, Any]]  # For each shape: its "kernel", "shape" and "seconds".


@dataclass(frozen=True)
class Timings:
    """Those of one variant: where each lies in a table, and the values that its call had."""

    variant: Variant
    places: tuple[list[int], list[int]]
    given: Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """One kernel's times, with a column for each shape, which NaN fills up."""

    timings: Sequence[Timings]
    clocks: Floats

    @staticmethod
    def of(name: str, variants: Sequence[Variant], records: Records) -> "Table":
        own = [record for record in records if record["kernel"] == name]
        clocks = np.full((max(len(record["seconds"]) for record in own), len(own)), math.nan)
        found: dict[str, list[tuple[int, int, Build]]] = {v.name: [] for v in variants}
        for column, record in enumerate(own):
            for row, (key, seconds) in enumerate(record["seconds"].items()):
                if key not in (CUBLAS, DEFAULT) and (build := Build.parse(key)).variant in found:
                    found[build.variant].append((row, column, build))
                    clocks[row, column] = seconds * HERTZ
        timings = []
        for variant in (variant for variant in variants if found[variant.name]):
            rows, columns, builds = map(list, zip(*found[variant.name], strict=True))
            given = call_values(GEMMS[name], [own[column]["shape"] for column in columns])
            given |= {f"_{c}": np.array([getattr(b, c) for b in builds]) for c in CHOSEN}
            timings.append(Timings(variant, (rows, columns), given))
        return Table(timings, clocks)

    def costs(self, constants: Mapping[str, Any]) -> Floats:
        """Its last two axes are those of `clocks`."""
        sets = np.shape(next(iter(constants.values())))[:-1]
        costs = np.full(sets + self.clocks.shape, math.inf)
        fitted = {f"_fit_{name}": value for name, value in constants.items()}
        for timings in self.timings:
            values = values_of(timings.variant, {**timings.given, **fitted})
            costs[(..., *timings.places)] = values["cost"]
        return costs

    def residuals(self, constants: Mapping[str, Any]) -> Floats:
        """A choice turns on the errors of the faster builds, and on how they differ."""
        timed = ~np.isnan(self.clocks)
        weights = np.where(timed, np.nanmin(self.clocks, 0) / self.clocks, 0) ** 2
        errors = np.where(timed, np.log((self.costs(constants) + LAUNCH_CLOCKS) / self.clocks), 0)
        common = (errors * weights**2).sum(-2, keepdims=True) / (weights**2).sum(0)
        return np.asarray((errors - 0.7 * common) * weights)[..., timed]

    def shares_of_best(self, constants: Mapping[str, int]) -> Floats:
        """For each shape, the speed of the cheapest build that was timed, over the fastest's."""
        chosen = np.where(np.isnan(self.clocks), np.inf, self.costs(constants)).argmin(0)
        return np.asarray(np.nanmin(self.clocks, 0) / self.clocks[chosen, range(len(chosen))])


def fit(tables: Sequence[Table], start: Mapping[str, int], rounds: int = 12) -> dict[str, int]:
    """Gauss-Newton on the constants' logarithms. Formulas round, so the differences are wide."""

    def constants(logs: Floats) -> dict[str, Any]:
        values = np.maximum(np.exp(logs).round(), 1).astype(np.int64)
        return {name: values[..., i, None] for i, name in enumerate(start)}

    def residuals(logs: Floats) -> Floats:
        return np.concatenate([table.residuals(constants(logs)) for table in tables], axis=-1)

    logs, step, unit = np.log(list(start.values())), 0.08, np.eye(len(start))
    for _ in range(rounds):
        here, *moved = residuals(np.vstack([logs, logs + step * unit]))
        slopes = (np.array(moved) - here) / step
        tries = [
            logs - np.linalg.solve(slopes @ slopes.T + damping * unit, slopes @ here)
            for damping in (0.03, 0.3, 3, 30)
        ]
        tries.append(logs)
        logs = tries[(residuals(np.array(tries)) ** 2).sum(-1).argmin()]
    return {name: int(value[0]) for name, value in constants(logs).items()}


def summary(ratios: Sequence[float] | Floats) -> str:
    mean, tenth = math.exp(np.log(ratios).mean()), np.quantile(ratios, 0.1)
    return f"geometric mean {mean:.3f}, lowest tenth {tenth:.2f}, least {min(ratios):.2f}"


def report(records: Records) -> str:
    """On the modules as users get them, with the short list of variants."""
    lines = []
    for name in dict.fromkeys(record["kernel"] for record in records):
        times = [record["seconds"] for record in records if record["kernel"] == name]
        best = [min(t for key, t in seconds.items() if key != CUBLAS) for seconds in times]
        to_best = [fastest / seconds[DEFAULT] for fastest, seconds in zip(best, times, strict=True)]
        lines += [
            f"{name}, {len(times)} shapes",
            f"  to the best build: {summary(to_best)}",
            f"  to cuBLAS:         {summary([t[CUBLAS] / t[DEFAULT] for t in times])}",
        ]
    return "\n".join(lines)
