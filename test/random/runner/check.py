"""One kernel's verdict."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from generator.case import Buffer, Case
from generator.elements import Array, to_bits

from .command import PARTIAL_OVERLAP, Failure, Refusal, run, write_inputs
from .cpu import run_natively
from .gpu import DeviceFailure, execute
from .host import run_on_host
from .simulator import simulate

DEVICES = {"sim": simulate, "gpu": execute, "cpu": run_natively}


@dataclass(frozen=True)
class Verdict:
    seed: int
    failure: str = ""  # Its kind.
    detail: str = ""
    refusal: str = ""
    features: set[str] = field(default_factory=set)
    spoils_process: bool = False


def compare(buffer: Buffer, got: Array, expected: Array) -> None:
    same = got == expected
    if buffer.element.is_float:
        same |= np.isnan(got) & np.isnan(expected)
    if buffer.tolerance:
        scale = np.where(np.isfinite(expected), np.maximum(np.abs(expected), 1), 0)
        same |= np.abs(got - expected) <= buffer.tolerance * scale
    wrong = np.argwhere(~same)
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise Failure(
            "wrong result",
            f"{len(wrong)} of {got.size} elements of {buffer.name} differ; "
            f"at {first} it is {got[first]}, not {expected[first]}",
        )


def expect_race(case: Case, attempt: Callable[[], object]) -> None:
    """The report must name the marked lines, and two programs."""
    try:
        attempt()
    except Failure as failure:
        if "is the same view as" in str(failure):  # The launch has seen it coming.
            return
        named = re.findall(r"^  test.tile:(\d+):\d+: .* in program (\(.*\))$", str(failure), re.M)
        lines, programs = {int(line) for line, _ in named}, {program for _, program in named}
        if lines != case.racing_lines or len(programs) != 2:
            raise
    else:
        raise Failure("missed race", f"of the lines {sorted(case.racing_lines)}")


def _check_race(case: Case, folder: Path, words: list[str], seed: int) -> set[str]:
    expect_race(case, lambda: simulate(case, folder, words, seed))
    if not case.shares_buffers:
        expect_race(case, lambda: run(case, folder, [*words, "--device=interpreter", "--check"]))
    return {"race reported"}


def _check_result(case: Case, folder: Path, words: list[str], device: str, seed: int) -> set[str]:
    result = DEVICES[device](case, folder, words, seed)
    if case.shares_buffers:
        expected = run_on_host(case, "interpreter", seed)
    else:
        expected, _ = run(case, folder, [*words, "--device=interpreter"])
    for buffer in case.buffers:
        if buffer.is_written:
            compare(buffer, result.arrays[buffer.name], expected[buffer.name])
    return result.features | ({"shared buffer"} if case.shares_buffers else set())


def check(case: Case, device: str, seed: int) -> Verdict:
    with tempfile.TemporaryDirectory() as name, np.errstate(all="ignore"):
        folder = Path(name)
        try:
            words = write_inputs(case, folder)
            if case.racing_lines and device == "cpu":
                return Verdict(seed, refusal="it races, and so has no one result")
            if case.racing_lines:
                features = _check_race(case, folder, words, seed)
            else:
                features = _check_result(case, folder, words, device, seed)
        except Refusal as refusal:
            if str(refusal) == PARTIAL_OVERLAP and not case.has_partial_overlap:
                return Verdict(seed, "refused views that share no element", str(refusal))
            return Verdict(seed, refusal=str(refusal))
        except Failure as failure:
            if "variant takes this call" in str(failure) and "general=0" in case.switches:
                switches = [switch for switch in case.switches if switch != "general=0"]
                return check(replace(case, switches=switches), device, seed)
            is_fatal = isinstance(failure, DeviceFailure)
            return Verdict(seed, failure.kind, str(failure), spoils_process=is_fatal)
    return Verdict(seed, features=features)


def _compare_bits(buffer: Buffer, got: Array, first: Array) -> None:
    first = first[list(buffer.rows)] if buffer.rows else first
    differs = to_bits(buffer.element, got) != to_bits(buffer.element, first)
    if buffer.element.is_float:
        differs &= ~(np.isnan(got) & np.isnan(first))
    if differs.any():
        raise Failure("other bits", f"{differs.sum()} of {got.size} in {buffer.name}")


def check_invariance(calls: list[Case], device: str, seed: int, is_asked: bool = True) -> Verdict:
    """Without `is_asked` it is the control, which compiles as by default and should often fail."""
    features, first = set[str](), dict[str, Array]()
    with tempfile.TemporaryDirectory() as name, np.errstate(all="ignore"):
        try:
            for call in calls:
                call = replace(call, defines=call.defines + ["--batch-invariant"] * is_asked)
                words = write_inputs(call, Path(name))
                result = DEVICES[device](call, Path(name), words, seed)
                features |= result.features
                first = first or result.arrays
                for buffer in call.buffers:
                    if buffer.is_written:
                        _compare_bits(buffer, result.arrays[buffer.name], first[buffer.name])
        except Refusal as refusal:
            return Verdict(seed, refusal=str(refusal))
        except Failure as failure:
            is_fatal = isinstance(failure, DeviceFailure)
            return Verdict(seed, failure.kind, str(failure), spoils_process=is_fatal)
    return Verdict(seed, features=features)
