"""Writes Python functions that do for one kind of call what the general code does for any.

A loop over the arguments would cost several times the launch itself. A shortcut only repeats a
launch that the general code has made before: given anything else it returns None, and leaves the
checks and the messages to that code.
"""

import inspect
import os
import struct
import sys
from collections.abc import Callable, Sequence
from ctypes import addressof, c_char, c_int, c_void_p
from typing import Any

from . import _native
from ._arrays import torch_hooks
from ._frames import SLOT_BYTES, new_frame


def define(lines: list[str], names: dict[str, Any]) -> Any:
    """Runs the lines, with these globals, and returns the `function` that they define."""
    exec("\n".join(lines), names)
    return names["function"]


def make_binder(name: str, signature: inspect.Signature) -> Callable[..., tuple[Any, ...]]:
    """A function with that signature, which returns its arguments in order.

    A Signature admits only identifiers, so no other text of the user's gets into the code.
    """
    params = signature.parameters.values()
    bare = signature.replace(
        parameters=[p.replace(default=p.empty, annotation=p.empty) for p in params],
        return_annotation=signature.empty,
    )
    result = "".join(f"{p.name}, " for p in params)
    function = define([f"def function{bare}: return ({result})"], {})
    optional = [p for p in params if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind != p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind == p.KEYWORD_ONLY}
    function.__name__ = function.__qualname__ = name
    return function  # type: ignore[no-any-return]


class Shortcut:
    """Builds a launch on the GPU arrays of PyTorch or of CuPy, from snippets of code."""

    _entry_point = "tilecLaunchBounded"

    def __init__(self, library: str, parameters: Sequence[str]) -> None:
        self.library = library
        self._parameters = parameters
        self._statements: list[str] = []
        self._afterwards: list[str] = []
        self._conditions: list[str] = []
        self._formats: list[str] = []
        self._fields: list[str] = []
        self._names: dict[str, Any] = {}

    def refer_to(self, value: object) -> str:
        name = f"object{len(self._names)}"
        self._names[name] = value
        return name

    def do(self, statement: str) -> None:
        self._statements.append(statement)

    def do_afterwards(self, statement: str) -> None:
        """It runs once the launch has succeeded."""
        self._afterwards.append(statement)

    def require(self, condition: str) -> None:
        self._conditions.append(condition)

    def pass_argument(self, format: str, *fields: str) -> None:
        """Adds the kernel's next argument, as struct would pack it."""
        self._formats.append(f"{format}{SLOT_BYTES - struct.calcsize('<' + format)}x")
        self._fields += fields

    def address_of(self, array: str) -> str:
        """A variable with the array's address. The array must be on the current device."""
        is_torch = self.library == "torch"
        address = f"{array}_at".replace(".", "_")
        self.do(f"{address} = {array}.{'data_ptr()' if is_torch else 'data.ptr'}")
        self.require(f"{array}.{'get_device()' if is_torch else 'data.device_id'} == device")
        return address

    def unpack(self, sequence: str, count: int) -> list[str]:
        """A variable for each item. The sequence must have that many."""
        names = [f"item{len(self._statements)}_{index}" for index in range(count)]
        self.do(f"{', '.join(names)}, = {sequence}")
        return names

    def strides_of(self, array: str, rank: int, element_bytes: int) -> list[str]:
        if self.library == "torch":
            return self.unpack(f"{array}.stride()", rank)
        strides = self.unpack(f"{array}.strides", rank)
        self.require(f"not ({' | '.join(strides)}) % {element_bytes}")
        return [f"{stride} // {element_bytes}" for stride in strides]

    def pass_view(self, array: str, sizes: list[str], strides: list[str]) -> None:
        """The view is untyped, so the caller checks the type."""
        self._pass_layout(self.address_of(array), sizes, strides)

    def _pass_layout(self, address: str, sizes: list[str], strides: list[str]) -> None:
        rank = len(sizes)
        layout = f"Qi4x{rank}q{8 * (_native.MAX_RANK - rank)}x{rank}q"
        self.pass_argument(layout, address, str(rank), *sizes, *strides)

    def pass_pointer(self, array: str) -> str:
        """Passes it with all its storage, and returns the variable with its address."""
        address, size = self.address_of(array), f"{array}.itemsize"
        before = f"{address}_before"
        if self.library == "torch":
            self.do(f"{before} = {array}.storage_offset()")
            length = f"{array}.untyped_storage().nbytes()"
        else:
            self.do(f"{before} = ({address} - {array}.data.mem.ptr) // {size}")
            length = f"{array}.data.mem.size"
            self.require(length)  # It is not known for all foreign memory.
        after = f"{address} and {length} // {size} - {before}"
        self._pass_layout(address, [after, f"{before} + 1"], ["1", "-1"])
        return address

    def evaluator(self, parameters: Sequence[str], expression: str) -> Callable[..., Any]:
        """A function that runs the statements so far, and gives the expression."""
        body = [f"    {line}" for line in (*self._statements, f"return {expression}")]
        lines = [f"def function({', '.join(parameters)}):", *body]
        return define(lines, dict(self._names))  # type: ignore[no-any-return]

    def _device_and_stream(self) -> tuple[str, str]:
        """Expressions for the current ones. The second may use `device`."""
        if self.library == "torch":
            device, stream = map(self.refer_to, torch_hooks())
            return f"{device}()", f"{stream}(device)"
        cuda = sys.modules["cupy"].cuda
        device, stream = map(self.refer_to, [cuda.runtime.getDevice, cuda.get_current_stream])
        return f"{device}()", f"{stream}().ptr"

    def finish(self, lookup: str, is_checked: bool = False) -> Callable[..., Any]:
        """`lookup` gives the kernel's address and the function's `result`, or raises KeyError.

        If `is_checked`, it also gives a function that says whether those two still hold.
        """
        count = len(self._formats)
        # A second handle, whose arguments ctypes does not convert, halves the cost of the call.
        launch = _native.runtime()[self._entry_point]
        launch.restype = c_int
        device, stream = self._device_and_stream()
        lines = [
            f"def function({', '.join(self._parameters)}):",
            "    try:",
            f"        device = {device}",
            *(f"        {statement}" for statement in self._statements),
            f"        if not ({' and '.join(self._conditions) or 'True'}):",
            "            return None",
            f"        kernel, result{', holds' * is_checked} = {lookup}",
            *["        if not holds():", "            return None"] * is_checked,
            "    except Exception:",
            "        return None",
            # The launch lets other threads run, so each call borrows a frame of its own.
            "    try:",
            "        memory, args = frame = frames.pop()",
            "    except IndexError:",
            f"        memory, args = frame = new_frame({count})",
            "    try:",
            f"        pack(memory, 0, {', '.join(self._fields)})",
            "    except Exception:",
            "        return None",
            f"    status = launch(kernel, pointer({stream}), count, args)",
            "    frames.append(frame)",
            "    if status:",
            "        check(status)",
            *(f"    {statement}" for statement in self._afterwards),
            "    return result",
        ]
        names = self._names | {
            "frames": [],
            "new_frame": new_frame,
            "pack": struct.Struct("<" + "".join(self._formats)).pack_into,
            "launch": launch,
            "pointer": c_void_p,
            "count": c_void_p(count),
            "check": _native.check,
        }
        return define(lines, names)  # type: ignore[no-any-return]


class StreamShortcut(Shortcut):
    """The same for a caller that passes `stream`, and has put all its tensors on that GPU."""

    def address_of(self, array: str) -> str:
        address = f"{array}_at".replace(".", "_")
        self.do(f"{address} = {array}.data_ptr()")
        return address

    def _device_and_stream(self) -> tuple[str, str]:
        return "None", "stream"


class UnboundedShortcut(StreamShortcut):
    """It passes a pointer without its storage, which takes several times as long to read."""

    _entry_point = "tilecLaunch"

    def pass_pointer(self, array: str) -> str:
        self.require(address := self.address_of(array))
        self.pass_argument("Q", address)
        return address


class HostShortcut(Shortcut):
    """The same for native code, on the views of NumPy or of PyTorch."""

    def address_of(self, array: str) -> str:
        address = f"{array}_at"
        if self.library == "torch":
            self.require(f"{array}.is_cpu")
            self.do(f"{address} = {array}.data_ptr()")
            return address
        # A subclass may have a mask.
        self.require(f"type({array}) is {self.refer_to(sys.modules['numpy'].ndarray)}")
        # The buffer protocol is three times as fast, but is not for every array.
        quickly = f"{self.refer_to(addressof)}({self.refer_to(c_char.from_buffer)}({array}))"
        is_plain = f"{array}.flags.carray and {array}.size and {array}.dtype.isbuiltin == 1"
        self.do(f"{address} = {quickly} if {is_plain} else {array}.ctypes.data")
        return address

    def _device_and_stream(self) -> tuple[str, str]:
        """There, the device is what the environment chooses."""
        return f"{self.refer_to(os.environ.get)}('TILEC_DEVICE')", str(_native.cpu_stream())
