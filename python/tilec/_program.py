"""Source that is compiled for each device on first use, and the general form of a launch."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from . import _native
from ._arrays import HOST, Array, Place, other_streams, torch_hooks
from ._compiler import HostModule, Option, Source, compile_code
from ._errors import ArgumentError, DeviceError
from ._frames import fill_frame
from ._native import Params

_HOST_DEVICES = ("interpreter", "sim")


@dataclass(frozen=True)
class Settings:
    """The options that `load` and `from_triton` share."""

    device: str | None = None
    target: str | None = None
    switches: tuple[str, ...] = ()

    @staticmethod
    def checked(
        device: str | None, target: str | None, switches: Mapping[str, object] | None
    ) -> "Settings":
        if device not in (None, "gpu", *_HOST_DEVICES):
            raise ArgumentError(f"device must be 'gpu', 'interpreter' or 'sim', but is {device!r}")
        if not isinstance(switches, Mapping | None):
            raise ArgumentError(f"switches must be a dict, as in {{'tma': 0}}, but is {switches!r}")
        texts = [f"{name}={str(value).lower()}" for name, value in (switches or {}).items()]
        return Settings(device, target, tuple(texts))

    def place_for(self, arrays: Place | None) -> Place:
        """Where a call runs, given where its arrays are, if it has any."""
        if arrays and self.device and (arrays == HOST) != (self.device in _HOST_DEVICES):
            raise ArgumentError(f"device is '{self.device}', but the arrays are {arrays}")
        if arrays:
            return arrays
        if self.device in _HOST_DEVICES or (not self.device and not _native.gpu_capability()):
            return HOST
        if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
            return Place("torch", torch_hooks()[0]())
        return Place("cuda")

    def host_device(self) -> str:
        device = self.device or os.environ.get("TILEC_DEVICE") or "interpreter"
        if device not in _HOST_DEVICES:
            raise ArgumentError(f"TILEC_DEVICE must be interpreter or sim, but is '{device}'")
        return device

    def named_target(self) -> str | None:
        return self.target or os.environ.get("TILEC_TARGET") or None

    def gpu_target(self) -> str | None:
        """The target for the current GPU; with none, the compiler's usual one."""
        if self.named_target() or not (capability := _native.gpu_capability()):
            return self.named_target()
        return str(_native.compiler().tilecTargetForGpu(*divmod(capability, 10)).decode())


class Program:
    """Threads that race may each compile, and all get the same code."""

    def __init__(self, sources: list[Source], options: Iterable[Option], settings: Settings):
        self.sources, self.settings = sources, settings
        self.options = [*options, *(("switch", text) for text in settings.switches)]
        self._interface: dict[str, Params] = {}
        self._on_gpu: dict[int, dict[str, tuple[int, Params]]] = {}
        self._on_host: dict[tuple[str, str | None], HostModule] = {}

    def code(self, output: str, target: str | None) -> bytes:
        return compile_code(self.sources, [*self.options, ("output", output), ("target", target)])

    # cached_property holds a lock, which a process forked meanwhile would find taken for good.
    @property
    def interface(self) -> dict[str, Params]:
        if not self._interface:
            description = self.code("interface", self.settings.named_target())
            self._interface = _native.read_interface(description)
        return self._interface

    def gpu_kernels(self, place: Place) -> dict[str, tuple[int, Params]]:
        """Call it with the place's device current."""
        if place.device in self._on_gpu:
            return self._on_gpu[place.device]
        # A library that names no device may have any current, so it is asked each time.
        key = place.device if place.device is not None else -(_native.gpu_capability() or 1)
        if key not in self._on_gpu:
            self._on_gpu[key] = _native.load_module(self.code("tmod", self.settings.gpu_target()))
        return self._on_gpu[key]

    def host_module(self) -> HostModule:
        device, target = key = self.settings.host_device(), self.settings.named_target()
        if key not in self._on_host:
            options = [*self.options, ("device", device), ("target", target)]
            self._on_host[key] = HostModule(self.sources, options)
        return self._on_host[key]

    def prepare(self, place: Place) -> None:
        if place == HOST:
            self.host_module()
        else:
            with place.entered():
                self.gpu_kernels(place)

    def launch(self, kernel: str, values: Sequence[object], place: Place) -> None:
        """Each value is an Array or a scalar."""
        if place == HOST:
            module = self.host_module()
            _memory, args = _frame(kernel, self.interface[kernel], values)
            reaches = [v.reach // v.element.size if isinstance(v, Array) else 0 for v in values]
            module.run(kernel, args, reaches)
            return
        with place.entered():
            address, params = self.gpu_kernels(place)[kernel]
            _memory, args = _frame(kernel, params, values)
            runtime, others = _native.runtime(), other_streams(place, values)
            for stream in others:
                _native.check(runtime.tilecSynchronize(stream))
            _native.check(runtime.tilecLaunchBounded(address, place.stream(), len(values), args))
            if others:  # Their later work must follow the kernel too.
                _native.check(runtime.tilecSynchronize(place.stream()))


class CompiledProgram(Program):
    """A .tmod or a .cubin, which needs no compiler."""

    def __init__(self, code: bytes, settings: Settings) -> None:
        super().__init__([], [], settings)
        self._kernels = _native.load_module(code)
        self._interface = {name: params for name, (_, params) in self._kernels.items()}

    def code(self, output: str, target: str | None) -> bytes:
        raise ArgumentError("the module was loaded as compiled code, so it cannot be compiled")

    def gpu_kernels(self, place: Place) -> dict[str, tuple[int, Params]]:
        return self._kernels

    def host_module(self) -> HostModule:
        raise DeviceError(
            "a compiled module runs only on a GPU; load its source to run it on host arrays"
        )


def _frame(kernel: str, params: Params, values: Sequence[object]) -> tuple[object, object]:
    try:
        return fill_frame(params, values)
    except ArgumentError as error:
        raise ArgumentError(f"{kernel}: {error}") from None
