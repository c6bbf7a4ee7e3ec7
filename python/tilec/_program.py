"""Source that is compiled for each device on first use, and the general form of a launch."""

import hashlib
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_char_p
from dataclasses import dataclass, replace

from . import _native
from ._arrays import HOST, Array, Place, other_streams, torch_hooks
from ._compiler import HostModule, Option, Source, compile_code, launch_interruptibly
from ._errors import ArgumentError, CompileError, CompileWarning, DeviceError
from ._frames import fill_frame
from ._native import Params

HOST_DEVICES = ("cpu", "interpreter", "sim")
Kernels = dict[str, tuple[int, Params]]

_INVARIANT = "invariant=1"


def _is_for_cpu(target: str | None) -> bool:
    return target in ("cpu", "aarch64") or (target or "").startswith("x86-64")


@dataclass(frozen=True)
class Settings:
    """The options that `load` and `from_triton` share."""

    device: str | None = None
    target: str | None = None
    switches: tuple[str, ...] = ()

    @staticmethod
    def checked(
        device: str | None,
        target: str | None,
        switches: Mapping[str, object] | None,
        batch_invariant: bool = False,
    ) -> "Settings":
        if device not in (None, "gpu", *HOST_DEVICES):
            raise ArgumentError(
                f"device must be 'gpu', 'cpu', 'interpreter' or 'sim', but is {device!r}"
            )
        if not isinstance(switches, Mapping | None):
            raise ArgumentError(f"switches must be a dict, as in {{'tma': 0}}, but is {switches!r}")
        texts = [f"{name}={str(value).lower()}" for name, value in (switches or {}).items()]
        return Settings(device, target, (*texts, *[_INVARIANT] * bool(batch_invariant)))

    @property
    def is_batch_invariant(self) -> bool:
        return not {_INVARIANT, "invariant=true"}.isdisjoint(self.switches)

    def place_for(self, arrays: Place | None) -> Place:
        """Where a call runs, given where its arrays are, if it has any."""
        if arrays and self.device and (arrays == HOST) != (self.device in HOST_DEVICES):
            raise ArgumentError(f"device is '{self.device}', but the arrays are {arrays}")
        if arrays:
            return arrays
        if self.device in HOST_DEVICES or (not self.device and not _native.gpu_capability()):
            return HOST
        if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
            return Place("torch", torch_hooks()[0]())
        return Place("cuda")

    def host_device(self) -> str:
        """What runs host arrays, where "auto" leaves the choice to each kernel."""
        device = self.device or os.environ.get("TILEC_DEVICE") or "auto"
        if device not in (*HOST_DEVICES, "gpu", "auto"):
            raise ArgumentError(
                f"TILEC_DEVICE must be gpu, cpu, interpreter, sim or auto, but is '{device}'"
            )
        return "auto" if device == "gpu" else device

    def named_target(self) -> str | None:
        usual = os.environ.get("TILEC_TARGET")
        return self.target or (usual if usual and not _is_for_cpu(usual) else None)

    def cpu_target(self) -> str | None:
        """None if no target suits this machine."""
        for target in (self.target, os.environ.get("TILEC_TARGET")):
            if target != "cpu" and _is_for_cpu(target):
                return target
        own: bytes | None = _native.runtime().tilecCpuTarget()
        return own.decode() if own else None

    def gpu_target(self) -> str | None:
        """The target for the current GPU; with none, the compiler's usual one."""
        named = self.named_target()
        if named not in (None, "native") or not (capability := _native.gpu_capability()):
            return named
        return str(_native.compiler().tilecTargetForGpu(*divmod(capability, 10)).decode())


class Program:
    """Threads that race may each compile, and all get the same code."""

    def __init__(self, sources: list[Source], options: Iterable[Option], settings: Settings):
        self.sources, self.settings = sources, settings
        self.options = [*options, *(("switch", text) for text in settings.switches)]
        self._digest = ""
        self._interface: dict[str, Params] = {}
        self._with_raw_pointers: set[str] = set()
        self._on_gpu: dict[int, Kernels] = {}
        self._on_cpu: dict[str | None, Kernels] = {}
        self._may_hang: dict[str, bool] = {}
        self._is_interpreted = False  # Its native code did not compile.
        self._on_host: dict[tuple[str, str | None], HostModule] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """All that decides what it does, and nothing that it has compiled."""
        return Program, (self.sources, self.options, replace(self.settings, switches=()))

    @property
    def digest(self) -> str:
        """The same in every process that loads this text with these options, from any folder."""
        if not self._digest:
            code, *rest = self.__reduce__()[1]
            parts = [source.text for source in self.sources] or code, rest
            self._digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
        return self._digest

    def with_options(self, options: Iterable[Option]) -> "Program":
        return Program(self.sources, [*self.options, *options], replace(self.settings, switches=()))

    def code(self, output: str, target: str | None) -> bytes:
        return compile_code(self.sources, [*self.options, ("output", output), ("target", target)])

    # cached_property holds a lock, which a process forked meanwhile would find taken for good.
    @property
    def interface(self) -> dict[str, Params]:
        if not self._interface:
            description = self.code("interface", self.settings.named_target())
            interface, self._with_raw_pointers = _native.read_interface(description)
            self._interface = interface
        return self._interface

    def gpu_kernels(self, place: Place) -> Kernels:
        """Call it with the place's device current."""
        if place.device in self._on_gpu:
            return self._on_gpu[place.device]
        # A library that names no device may have any current, so it is asked each time.
        key = place.device if place.device is not None else -(_native.gpu_capability() or 1)
        if key not in self._on_gpu:
            self._on_gpu[key] = _native.load_module(self.code("tmod", self.settings.gpu_target()))
        return self._on_gpu[key]

    def cpu_kernels(self) -> Kernels:
        target = self.settings.cpu_target()
        if target not in self._on_cpu:
            self._on_cpu[target] = _native.load_module(self.code("tmod", target or "cpu"))
        return self._on_cpu[target]

    def runs_natively(self, kernel: str) -> bool:
        """Whether it does on host arrays. Only the interpreter checks raw pointers."""
        if (device := self.settings.host_device()) != "auto":
            return device == "cpu"
        if kernel in self._with_raw_pointers or not self.settings.cpu_target():
            return False
        try:
            return not self._is_interpreted and bool(self.cpu_kernels())
        except CompileError as error:
            warnings.warn(f"host arrays are interpreted: {error}", CompileWarning, stacklevel=2)
            self._is_interpreted = True
            return False

    def may_hang(self, kernel: str) -> bool:
        """Whether it has a loop with no bound, so that Ctrl-C must be able to stop it."""
        if kernel not in self._may_hang:
            is_named = any(name == "kernel" for name, _ in self.options)
            own = self if is_named else self.with_options([("kernel", kernel)])
            self._may_hang[kernel] = b"scf.while" in own.code("mlir", self.settings.cpu_target())
        return self._may_hang[kernel]

    def host_module(self) -> HostModule:
        device = "sim" if self.settings.host_device() == "sim" else "interpreter"
        device, target = key = device, self.settings.named_target()
        if key not in self._on_host:
            options = [*self.options, ("device", device), ("target", target)]
            self._on_host[key] = HostModule(self.sources, options)
        return self._on_host[key]

    def prepare(self, place: Place) -> None:
        if place != HOST:
            with place.entered():
                self.gpu_kernels(place)
        elif all(map(self.runs_natively, self.interface)):
            self.cpu_kernels()
        else:
            self.host_module()

    def needs_bounds(self, kernel: str, values: Sequence[object], place: Place) -> bool:
        """Whether such a launch on a GPU must be told the storage behind its raw pointers.

        Otherwise it may get a slower variant, or trust that a matmul's operands are not written.
        """
        runtime, variants = _native.runtime(), (c_char_p(), c_char_p())
        picks = runtime.tilecPickVariant, runtime.tilecPickVariantBounded
        with place.entered():
            address, params = self.gpu_kernels(place)[kernel]
            _memory, args = _frame(kernel, params, values)
            for pick, variant in zip(picks, variants, strict=True):
                if pick(address, place.stream(), len(values), args, None, byref(variant)):
                    return True
            ir = self.code("mlir", self.settings.gpu_target())
        return variants[0].value != variants[1].value or b"tile.dot" in ir

    def launch(self, kernel: str, values: Sequence[object], place: Place) -> None:
        """Each value is an Array or a scalar."""
        if place == HOST:
            _memory, args = _frame(kernel, self.interface[kernel], values)
            if self.runs_natively(kernel):
                call = self.cpu_kernels()[kernel][0], _native.cpu_stream(), len(values), args

                def launch() -> None:
                    _native.check(_native.runtime().tilecLaunchBounded(*call))

                return launch_interruptibly(launch) if self.may_hang(kernel) else launch()
            module = self.host_module()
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
        self._code, self._kernels = code, _native.load_module(code)
        self._interface = {name: params for name, (_, params) in self._kernels.items()}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CompiledProgram, (self._code, self.settings)

    def code(self, output: str, target: str | None) -> bytes:
        raise ArgumentError("the module was loaded as compiled code, so it cannot be compiled")

    def gpu_kernels(self, place: Place) -> Kernels:
        return self._kernels

    def cpu_kernels(self) -> Kernels:
        return self._kernels

    def runs_natively(self, kernel: str) -> bool:
        return self.settings.host_device() in ("auto", "cpu")

    def may_hang(self, kernel: str) -> bool:
        return False

    def host_module(self) -> HostModule:
        raise DeviceError(
            "a compiled module runs only on a GPU or the CPU; load its source to check it"
        )


def _frame(kernel: str, params: Params, values: Sequence[object]) -> tuple[object, object]:
    try:
        return fill_frame(params, values)
    except ArgumentError as error:
        raise ArgumentError(f"{kernel}: {error}") from None
