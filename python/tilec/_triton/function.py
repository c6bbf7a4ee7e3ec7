"""A @triton.jit function, and what is compiled for each kind of call to it."""

import abc
import functools
import inspect
import operator
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from .._arrays import Place, common_place, library_of
from .._compiler import Option, Source
from .._elements import BY_NAME
from .._errors import ArgumentError, CompileError
from .._program import HOST_DEVICES, Program, Settings
from .._shortcuts import Shortcut, StreamShortcut, UnboundedShortcut, make_binder
from .arguments import Call, Entry, Parameter, entry_text, extra_fields
from .compiled import Assembly, most_of, most_registers
from .glossary import Glossary
from .objects import constant_key, is_triton_class
from .sources import Snapshot
from .watch import Watch

Grid = Sequence[Any] | Callable[[dict[str, Any]], Sequence[Any]]

# Launch keywords that tell Triton's own compiler how to work, and mean nothing to tilec.
_IGNORED = frozenset(
    "allowed_dot_input_precisions arch backend_name clc cluster_dims "
    "deprecated_fp8_dot_operand_dtypes enable_reflect_ftz fpsan_homomorphic_casts "
    "instrumentation_mode launch_pdl max_num_imprecise_acc_default min_shared_mem "
    "num_buffers_warp_spec num_consumer_groups num_ctas ptx_options ptx_version reg_dec_producer "
    "reg_inc_consumer sanitize_overflow sched4reg supported_fp8_dtypes warp_size".split()
)
_UNSUPPORTED = ("extern_libs", "ir_override", "launch_cooperative_grid")
_KNOB_VARIABLES = (
    b"TRITON_F32_DEFAULT",
    b"TRITON_DEFAULT_FP_FUSION",
    b"TRITON_FORCE_DISABLE_FP_FUSION",
)
_MOST_CHOICES = 256  # That share a specialization, as the layers of a model may.


def _compile_options(function: Any, keywords: Mapping[str, Any]) -> tuple[Option, ...]:
    """What the launch keywords ask for, with the decorator and Triton's knobs behind them."""
    # The sources are a snapshot of live objects, which the files round them must not change.
    options: list[Option] = [("import-files", "false")]
    rest, knobs = dict(keywords), sys.modules.get("triton.knobs")  # Triton 3.3 has none.
    if rest.pop("debug", function.debug) or (knobs and knobs.runtime.debug):
        options.append(("define", "TRITON_DEBUG=True"))
    if (fuses := rest.pop("enable_fp_fusion", None)) is None:
        fuses = not knobs or knobs.language.default_fp_fusion
    if not fuses or (knobs and getattr(knobs.language, "force_disable_fp_fusion", False)):
        options.append(("fp-fusion", "false"))
    elif knobs and not knobs.language.default_fp_fusion:  # The compiler reads its variable too.
        options.append(("define", "TRITON_DEFAULT_FP_FUSION=1"))
    if precision := knobs and knobs.language.fp32_default:
        options.append(("define", f"TRITON_F32_DEFAULT={precision}"))
    for name, value in sorted(rest.items()):
        if name in ("num_warps", "num_stages"):
            options += [] if value is None else [(name.replace("_", "-"), str(value))]
        elif name == "maxnreg":
            options += [("switch", f"registers={min(value, 255)}")] if value else []
        elif name in _UNSUPPORTED and value:
            raise ArgumentError(f"tilec does not support the launch keyword '{name}'")
        elif name not in _IGNORED and name not in _UNSUPPORTED:
            raise ArgumentError(f"'{name}' is neither a parameter nor a launch keyword")
    return tuple(options)


def _watch_knobs(function: Any, watch: Watch) -> None:
    """What _compile_options reads, in the forms that are quickest to look at on each launch."""
    watch.attribute(function, "debug")
    if knobs := sys.modules.get("triton.knobs"):
        watch.attribute(knobs.runtime, "debug")
        for name in _KNOB_VARIABLES:  # A knob sets its own.
            watch.item(os.environ._data, name)  # type: ignore[attr-defined]


def _three_sizes(grid: Any) -> tuple[int, ...]:
    try:
        sizes = (*map(operator.index, grid), 1, 1)
    except TypeError:
        sizes = ()
    if not 3 <= len(sizes) <= 5 or not all(0 <= size < 1 << 31 for size in sizes):
        raise ArgumentError(f"a grid is one to three integers from 0 to 2^31 - 1, not {grid!r}")
    return sizes[:3]


class Specialization:
    """A function compiled for one signature. Launches and `warmup` return it."""

    def __init__(
        self,
        owner: "JitKernel",
        name: str,
        signature: str,
        sources: list[Source],
        options: Sequence[Option],
        keywords: Mapping[str, Any],
    ) -> None:
        self.name, self.signature = name, signature
        self._owner, self._keywords = owner, keywords
        self._program = Program(
            sources, [("kernel", name), ("signature", signature), *options], owner.settings
        )
        self._glossary = Glossary()
        self._has_failed = False
        self._kept_resources: SimpleNamespace | None = None
        #: "ptx", "cubin", "llir" and "mlir", compiled when they are read.
        self.asm: Mapping[str, Any] = Assembly(self._program)

    def __repr__(self) -> str:
        return f"<tilec.Specialization {self.name}({self.signature})>"

    def __getitem__(self, grid: Grid) -> Callable[..., "Specialization"]:
        """Launches the function again, with the same launch keywords."""
        return functools.partial(self._owner[grid], **self._keywords)

    def _resources(self) -> SimpleNamespace:
        # cached_property holds a lock, which a process forked meanwhile would find taken for good.
        if not self._kept_resources:
            cubin = self.asm["cubin"]
            self._kept_resources = SimpleNamespace(
                name=self.name,
                shared=most_of(cubin, "shared"),
                num_warps=most_of(cubin, "threads") // 32,
                n_regs=most_registers(cubin),
            )
        return self._kept_resources

    @property
    def n_regs(self) -> int:
        """The most registers that a thread has, in any variant."""
        return int(self._resources().n_regs)

    @property
    def metadata(self) -> SimpleNamespace:
        """`name`, and the most `shared` bytes and `num_warps` of any variant."""
        return self._resources()

    def _init_handles(self) -> None:
        """Triton's users call this before they read `n_regs`, which here needs nothing loaded."""

    def _prepare(self, place: Place) -> None:
        """Compiles it for the place."""
        try:
            self._program.prepare(place)
        except CompileError as error:
            self._has_failed = True
            raise CompileError(self._glossary.reword(str(error))) from None


class TritonKernel(abc.ABC):
    """Launch it as Triton's: `kernel[grid](*args, **constants)`."""

    def __init__(self, function: Any) -> None:
        self.function = function  #: Triton's object.
        self.arg_names: list[str] = list(function.arg_names)

    def __getitem__(self, grid: Grid) -> Callable[..., Specialization]:
        return functools.partial(self.launch, grid)

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError("a Triton kernel is launched with a grid, as in kernel[grid](...)")

    def __repr__(self) -> str:
        return f"<tilec.TritonKernel for {self.function!r}>"

    @abc.abstractmethod
    def launch(self, grid: Grid, /, *args: Any, **kwargs: Any) -> Specialization: ...

    @abc.abstractmethod
    def _specialize(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Specialization, Place]:
        """What a launch would run, not yet compiled, and where."""

    def warmup(self, /, *args: Any, grid: Grid | None = None, **kwargs: Any) -> Any:
        """Compiles and runs nothing. A dtype may stand for an array, and then no GPU is needed."""
        specialization, place = self._specialize(args, kwargs)
        specialization._prepare(place)
        return specialization

    def run(self, /, *args: Any, grid: Grid, warmup: bool = False, **kwargs: Any) -> Any:
        return self.warmup(*args, **kwargs) if warmup else self.launch(grid, *args, **kwargs)


class _Choice(NamedTuple):
    """What a kind of call runs, for as long as the values that it was made from stay the same."""

    specialization: Specialization
    is_current: Callable[[], bool]


class JitKernel(TritonKernel):
    def __init__(self, function: Any, settings: Settings, params: Sequence[Parameter] = ()) -> None:
        """`params` replace what the function's annotations and decorator say."""
        super().__init__(function)
        self.settings = settings
        self._name = function.fn.__name__
        self._params = params or [Parameter.of(param) for param in function.params]
        self._hooks = function.pre_run_hooks
        rest = inspect.Parameter("_launch_keywords", inspect.Parameter.VAR_KEYWORD)
        signature = inspect.signature(function.fn)
        signature = signature.replace(parameters=[*signature.parameters.values(), rest])
        self._bind = make_binder(self._name, signature)
        self._choices: dict[object, _Choice] = {}  # By a call's signature and options.
        self._by_text = weakref.WeakValueDictionary[object, Specialization]()
        # By the types of the arguments: a shortcut; its table, and what gives a call's key there.
        self._shortcuts: dict[tuple[type, ...], Callable[..., Any]] = {}
        self._tables: dict[tuple[type, ...], tuple[dict[object, Any], Callable[..., object]]] = {}
        self._latest: Callable[..., Any] | None = None  # It is tried first.

    def launch(self, grid: Grid, /, *args: Any, **kwargs: Any) -> Specialization:
        for hook in self._hooks:
            hook(*args, **kwargs)
        bound = self._bind(*args, **kwargs)
        if callable(grid):
            grid = grid(dict(zip(self.arg_names, bound)))  # noqa: B905 (the keywords come last)
        if result := self._latest and self._latest(grid, *bound):
            return result  # type: ignore[no-any-return]
        shortcut = self._latest = self._shortcuts.get(tuple(map(type, bound)))
        return (shortcut and shortcut(grid, *bound)) or self._launch(grid, bound)

    def prepared(self, grid: Any, arguments: Mapping[str, Any]) -> Callable[..., Any] | None:
        """Launches the code that this call gets, for a caller that knows it to suit its own.

        The function takes a stream, the grid's three sizes and each parameter's value, and returns
        None if it launched nothing. There is one only for plain arguments on PyTorch's GPUs.
        """
        bound = self._bind(**arguments)
        choice, call, place = self._resolve(bound, is_launch=True)
        if place.library != "torch":
            return None
        known = choice.specialization
        known._prepare(place)
        values = [*(value for _, value in call.passed), *_three_sizes(grid)]
        is_bounded = known._program.needs_bounds(known.name, values, place)
        names = [f"v{i}" for i in range(len(self._params))]
        kind = StreamShortcut if is_bounded else UnboundedShortcut
        shortcut = kind("torch", ["stream", *"xyz", *names])
        entries = zip(self._params, names, bound)  # noqa: B905
        if None in [_add_argument(shortcut, *entry) for entry in entries]:
            return None
        for size in "xyz":
            shortcut.pass_argument("i", size)
        address, _ = known._program.gpu_kernels(place)[known.name]
        return shortcut.finish(shortcut.refer_to((c_void_p(address), known)))

    def _specialize(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Specialization, Place]:
        choice, _, place = self._resolve(self._bind(*args, **kwargs), is_launch=False)
        return choice.specialization, place

    def _resolve(self, bound: Sequence[Any], is_launch: bool) -> tuple[_Choice, Call, Place]:
        *args, keywords = bound
        try:
            call = Call(self._params, args)
            place = common_place(call.passed)
            if not (place or is_launch or self.settings.device in HOST_DEVICES):
                place = Place("cuda")
            place = self.settings.place_for(place)
            key = call.entries, _compile_options(self.function, self._hints(args) | keywords)
            known = self._choices.get(key)
            if not known or known.specialization._has_failed or not known.is_current():
                known = self._choices[key] = self._choose(*key, keywords)
        except ArgumentError as error:
            raise ArgumentError(f"{self._name}: {error}") from None
        return known, call, place

    def _hints(self, args: Sequence[Any]) -> dict[str, Any]:
        """A launch keyword that is a parameter too still tells Triton how to compile."""
        allowed = {"num_warps": (1, 2, 4, 8, 16, 32), "num_stages": range(1, 33)}
        pairs = zip(self._params, args, strict=True)
        return {
            p.name: value
            for p, value in pairs
            if p.is_constexpr and type(value) is int and value in allowed.get(p.name, ())
        }

    def _choose(
        self, entries: Sequence[Entry], options: Sequence[Option], keywords: Mapping[str, Any]
    ) -> _Choice:
        watch = Watch()
        _watch_knobs(self.function, watch)
        snapshot = Snapshot(self.function, watch)
        signature = ", ".join(entry_text(entry, snapshot) for entry in entries)
        sources = snapshot.sources()
        made = Specialization(self, snapshot.kernel, signature, sources, options, keywords)
        made._glossary = snapshot.glossary
        specialization = self._by_text.setdefault((signature, *sources, *options), made)
        if specialization is not made:
            self._limit_choices_of(specialization)
        return _Choice(specialization, watch.checker())

    def _limit_choices_of(self, specialization: Specialization) -> None:
        """A caller may make a new object or function for each launch, and each is a new key."""
        keys = [k for k, c in list(self._choices.items()) if c.specialization is specialization]
        for key in keys[:-_MOST_CHOICES]:
            dropped = self._choices.pop(key, None)
            for table, _ in list(self._tables.values()):
                for call, (_, _, is_current) in list(table.items()):
                    if dropped and is_current is dropped.is_current:
                        table.pop(call, None)

    def _launch(self, grid: Any, bound: tuple[Any, ...]) -> Specialization:
        sizes = _three_sizes(grid)
        choice, call, place = self._resolve(bound, is_launch=True)
        specialization = choice.specialization
        specialization._prepare(place)
        values = [*(value for _, value in call.passed), *sizes]
        specialization._program.launch(specialization.name, values, place)
        if place.library in ("torch", "cupy"):
            self._remember(bound, choice, place)
        return specialization

    def _remember(self, bound: tuple[Any, ...], choice: _Choice, place: Place) -> None:
        if any(type(value) is int and value >= 1 << 63 for value in bound):
            return  # Keys do not tell a u64 from an i64.
        types = tuple(map(type, bound))
        if types not in self._tables:
            self._tables[types] = self._write_shortcut(place.library, bound)
        table, key_of = self._tables[types]
        try:
            key = key_of(place.device, *bound)
            hash(key)
        except (TypeError, ValueError, AttributeError):
            return  # It is not like the call that the shortcut was written for.
        known = choice.specialization
        address, _ = known._program.gpu_kernels(place)[known.name]
        table[key] = c_void_p(address), known, choice.is_current

    def _write_shortcut(
        self, library: str, bound: tuple[Any, ...]
    ) -> tuple[dict[object, Any], Callable[..., object]]:
        names = [f"v{i}" for i in range(len(self._params))]
        shortcut = Shortcut(library, ["grid", *names, "keywords"])
        table: dict[object, Any] = {}
        key = ["device", "*keywords.items()"]
        for param, name, value in zip(self._params, names, bound):  # noqa: B905
            parts = _add_argument(shortcut, param, name, value)
            if parts is None:
                return table, lambda *_: []
            key += parts
        key_text = f"({', '.join(key)})"
        key_of = shortcut.evaluator(["device", *names, "keywords"], key_text)
        shortcut.do("x, y, z = (*grid, 1, 1)[:3]")
        shortcut.require("0 < len(grid) < 4")
        for name, value in zip(names, bound):  # noqa: B905
            shortcut.require(f"type({name}) is {shortcut.refer_to(type(value))}")
        for size in "xyz":
            shortcut.pass_argument("i", size)
        self._shortcuts[tuple(map(type, bound))] = shortcut.finish(
            f"{shortcut.refer_to(table)}[{key_text}]",
            is_checked=True,
        )
        return table, key_of


def _add_argument(shortcut: Shortcut, param: Parameter, name: str, value: Any) -> list[str] | None:
    """Passes one argument of this type, and returns the parts of the key that it decides.

    The key must tell apart any two values that `Call` does. None rules a shortcut out.
    """
    kind = type(value)
    if value is None:
        return []
    if param.is_constexpr:
        is_simple = kind in (int, bool, str)
        return [name if is_simple else f"{shortcut.refer_to(constant_key)}({name})"]
    if library_of(value) == shortcut.library:
        address = shortcut.pass_pointer(name)
        return [f"{name}.dtype", *[f"not {address} & 15"] * param.specializes_alignment]
    if is_triton_class(value, "TensorDescriptor") and library_of(value.base) == shortcut.library:
        axes = (shortcut.unpack(f"{name}.{x}", len(value.shape)) for x in ("shape", "strides"))
        shortcut.pass_view(f"{name}.base", *axes)
        extras = [field for field, _ in extra_fields(value)]
        shortcut.require(f"len({name}.__dict__) == {len(vars(value))}")
        fields = [f"{name}.{field}" for field in ("padding", *extras)]
        return [f"{name}.base.dtype", f"tuple({name}.block_shape)", *fields]
    if kind not in (int, float, bool):
        return None
    format = {int: "q", float: "f", bool: "?"}[kind]
    if param.scalar_type and not (format := BY_NAME[param.scalar_type].format):
        return None
    if format == "?" and kind is not bool:
        return None
    shortcut.pass_argument(format, name)
    if kind is not int:
        return []
    width = f"-0x80000000 <= {name} < 0x80000000"
    return [width, *[f"{name} == 1"] * param.specializes, f"not {name} & 15"]
