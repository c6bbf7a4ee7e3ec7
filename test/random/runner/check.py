"""One kernel's verdict."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from generator.case import Buffer, Case
from generator.elements import Array

from .command import Failure, Refusal, run, write_inputs
from .gpu import DeviceFailure, execute
from .simulator import simulate

DEVICES = {"sim": simulate, "gpu": execute}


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


def check(case: Case, device: str, seed: int) -> Verdict:
    with tempfile.TemporaryDirectory() as name, np.errstate(all="ignore"):
        folder = Path(name)
        try:
            words = write_inputs(case, folder)
            result = DEVICES[device](case, folder, words, seed)
            expected, _ = run(case, folder, [*words, "--device=cpu"])
            for buffer in case.buffers:
                if buffer.is_written:
                    compare(buffer, result.arrays[buffer.name], expected[buffer.name])
        except Refusal as refusal:
            return Verdict(seed, refusal=str(refusal))
        except Failure as failure:
            if "variant takes this call" in str(failure) and "general=0" in case.switches:
                switches = [switch for switch in case.switches if switch != "general=0"]
                return check(replace(case, switches=switches), device, seed)
            is_fatal = isinstance(failure, DeviceFailure)
            return Verdict(seed, failure.kind, str(failure), spoils_process=is_fatal)
    return Verdict(seed, features=result.features)
