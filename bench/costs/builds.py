"""Every variant of every choice of a GEMM's tiles, each as a module of its own."""

import itertools
import os
import random
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tilec

from ..workload import EXAMPLES, ROOT

TARGET = os.environ.get("TILEC_TARGET", "sm_90a")
IS_PTX = TARGET != "sm_90a"  # Another target's code reaches this GPU through the driver's compiler.
Shape = tuple[int, int, int]  # M, N and K.
# What the host chooses for a call: a cluster's sides, and the parts of a split tail.
CHOSEN = ("sides", "parts")
SWAPPED_TILES = ((256, 128), (160, 256), (128, 128))  # As in lib/Pipeline/Choices.c.


@dataclass(frozen=True)
class Gemm:
    source: Path
    views: dict[str, str]  # Each letter is a dimension. The last view is the result.


GEMMS = {
    "gemm_nt": Gemm(EXAMPLES / "gemm_nt.tile", {"a": "MK", "b": "NK", "c": "MN"}),
    "gemm": Gemm(EXAMPLES / "gemm.tile", {"a": "MK", "b": "KN", "c": "MN"}),
    "wgrad": Gemm(ROOT / "bench/untuned/tiles/wgrad.tile", {"dy": "KM", "x": "KN", "dw": "MN"}),
}


@dataclass(frozen=True)
class Variant:
    name: str
    lines: str  # Of the launch description.
    interface: str
    image: bytes

    def options(self, name: str) -> list[str]:
        """The formulas among which the host chooses this one of CHOSEN."""
        line = re.search(rf"(?m)^let \${name} = .*", self.lines)
        return re.findall(r"\* 64 \+ (\$?\w+)", line[0]) if line else ["1"]

    def module_file(self) -> bytes:
        """A .tmod in which it takes every call, and has a parameter for each of CHOSEN."""
        interface, lines = self.interface, self.lines
        for name in CHOSEN:
            interface += f"scalar {name} i64\n"
            lines = re.sub(rf"(?m)^(let \${name} =).*", rf"\1 {name}", lines)
        text = (interface + lines).encode()
        code = self.image + bytes(16 - len(self.image) % 16)
        start = 96
        entry = struct.pack(
            "<16s5Q", TARGET.encode(), IS_PTX, start, len(self.image), start + len(code), len(text)
        )
        rest = struct.pack("<2Q", start + len(code) + len(text) + 1, 1) + entry
        rest = rest.ljust(start - 16, b"\0") + code + text + b"\0"
        return b"\x89TMOD\r\n\x1a" + struct.pack("<2I", 1, zlib.crc32(rest)) + rest


@dataclass(frozen=True)
class Build:
    """A variant, with the host's choices made for it."""

    variant: str
    sides: int
    parts: int

    def __str__(self) -> str:
        return f"{self.variant} {self.sides} {self.parts}"

    @staticmethod
    def parse(text: str) -> "Build":
        variant, sides, parts = text.split()
        return Build(variant, int(sides), int(parts))


def compile_choice(name: str, choice: dict[str, Any]) -> list[Variant]:
    """The choice has constants, in capitals, or switches."""
    constants = {key: value for key, value in choice.items() if key.isupper()}
    switches = {key: choice[key] for key in choice.keys() - constants}
    switches |= {"general": False, "fit": True, "choices": False}
    try:
        module = tilec.load(GEMMS[name].source, target=TARGET, switches=switches, **constants)
        cubin = module.compile("cubin")
    except tilec.CompileError:  # It does not fit, so it is no choice.
        return []
    text = cubin[cubin.index(b"tilec-launch ") :].split(b"\0")[0].decode()
    header, *kernels = re.split(r"(?m)^(?=kernel )", text)
    kernel = next(k for k in kernels if k.startswith(f"kernel {name}\n"))
    interface, *variants = re.split(r"(?m)^(?= *variant )", kernel)
    prefix = "_".join(f"{constant}{value}" for constant, value in choice.items())
    image = module.compile("ptx") if IS_PTX else cubin
    return [
        Variant(f"{prefix}_{lines.split()[1]}", lines, header + interface, image)
        for lines in variants
        if re.search(r"(?m)^ *cost ", lines)
    ]


def all_variants(name: str) -> list[Variant]:
    tuned = dict(re.findall(r"(\w+): const = tune\((.*?)\)", GEMMS[name].source.read_text()))
    lists = [map(int, values.split(",")) for values in tuned.values()]
    choices = [dict(zip(tuned, values, strict=True)) for values in itertools.product(*lists)]
    if not IS_PTX:
        choices += [{"swapped_width": w, "swapped_height": h} for w, h in SWAPPED_TILES]
    with ThreadPoolExecutor() as pool:
        return [v for found in pool.map(lambda c: compile_choice(name, c), choices) for v in found]


def random_shapes(name: str, seed: int, count: int) -> list[Shape]:
    """Sizes are log-uniform. In half of the shapes, rows start off their cache lines."""
    draws, shapes = random.Random(f"{seed} costs {name}"), list[Shape]()
    row_lengths = {letters[-1] for letters in GEMMS[name].views.values()}
    while len(shapes) < count:
        units = [(64, 8)[len(shapes) % 2] if letter in row_lengths else 1 for letter in "MNK"]
        m, n, k = (unit * round((32768 / unit) ** draws.random()) for unit in units)
        if 2e8 < m * n * k < 3e11:
            shapes.append((m, n, k))
    return shapes
