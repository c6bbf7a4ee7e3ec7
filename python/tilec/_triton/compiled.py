"""What Triton's CompiledKernel tells of its code, which some host code sizes its grid by."""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from .._program import Program


class Assembly(Mapping[str, Any]):
    """The code in each form, compiled when it is read."""

    _OUTPUTS = {"mlir": "mlir", "llir": "ll", "ptx": "ptx", "cubin": "cubin"}

    def __init__(self, program: Program) -> None:
        self._program = program

    def __getitem__(self, kind: str) -> Any:
        code = self._program.code(self._OUTPUTS[kind], self._program.settings.gpu_target())
        return code if kind == "cubin" else code.decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self._OUTPUTS)

    def __len__(self) -> int:
        return len(self._OUTPUTS)


def _section(cubin: bytes, name: bytes) -> bytes:
    table, size, count, names = struct.unpack_from("<40xQ10xHHH", cubin)
    headers = [struct.unpack_from("<I20xQQ", cubin, table + i * size) for i in range(count)]
    for name_at, start, length in headers:
        if cubin.startswith(name + b"\0", headers[names][1] + name_at):
            return cubin[start : start + length]
    return b""


def most_registers(cubin: bytes) -> int:
    """Of a thread, in any of the cubin's functions."""
    sized, register_count = 4, 0x2F
    records, at, most = _section(cubin, b".nv.info"), 0, 0
    while at < len(records):
        form, attribute, length = struct.unpack_from("<BBH", records, at)
        if (form, attribute) == (sized, register_count):
            most = max(most, *struct.unpack_from("<4xI", records, at + 4))
        at += 4 + length * (form == sized)
    return most


def most_of(cubin: bytes, line: str) -> int:
    """The greatest number on such a line of the cubin's launch description."""
    description = cubin[cubin.index(b"tilec-launch ") :].partition(b"\0")[0].decode()
    return max(map(int, re.findall(rf"^\s*{line} (\d+)$", description, re.MULTILINE)), default=0)
