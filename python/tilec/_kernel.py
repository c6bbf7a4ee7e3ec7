"""A tile kernel, and what a call to it does."""

import copy
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_void_p
from typing import Any

from . import _autograd, _outputs, _strides, _torch_ops
from ._arrays import HOST, Array, Place, common_place, library_of, read_array
from ._elements import element_of
from ._errors import ArgumentError, KernelError
from ._forms import Form, Forms
from ._frames import no_array
from ._native import Params
from ._program import Program
from ._shortcuts import HostShortcut, Shortcut, make_binder
from ._strides import Order


class _Missing:
    def __repr__(self) -> str:
        return "<required>"


def _signature(params: Params) -> inspect.Signature:
    parameters = []
    otherwise: object = inspect.Parameter.empty
    for param in params:
        default = None if param.is_output else otherwise if param.default is None else param.default
        # Unlike Python, the language lets a required parameter follow an optional one.
        if default is not inspect.Parameter.empty:
            otherwise = _Missing()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(inspect.Parameter(param.name, kind, default=default))
    return inspect.Signature(parameters)


class _Route:
    """How to repeat, on a GPU or the CPU, the calls whose arguments have certain types."""

    def __init__(self, form: Form) -> None:
        self.form = form
        # By the library and the orders of the views: a shortcut, and its code on each device.
        self.shortcuts: dict[object, tuple[Any, dict[object, tuple[c_void_p, bool]]]] = {}


class Kernel:
    """Call it with an array for each view or pointer, and a number for each scalar.

    The views that it only writes may be left out. They are then allocated, and returned.
    """

    def __init__(self, given: Program, usual: Program, name: str) -> None:
        self.name = name
        self._programs = given, usual
        self._forms = Forms(given, usual, name)
        self.params = self._forms.usual.params
        self.__signature__ = _signature(self.params)
        self._count = len(self.params)
        self._bind = make_binder(name, self.__signature__)
        self._shortcut: Callable[..., object] | None = None  # The latest, which is tried first.
        self._routes: dict[tuple[object, ...], _Route] = {}
        self._backward: tuple[Kernel, ...] = ()
        self._op_name = f"{name}_{given.digest}"
        _torch_ops.kernels[id(self)] = self

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}({', '.join(map(str, self.params))})>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_backward": self._backward, "_op_name": self._op_name}
        return Kernel, (*self._programs, self.name), state

    def op(self, *left_out: str) -> Any:
        """The PyTorch operator for the calls that leave out these views."""
        return _torch_ops.operator_for(self, left_out)

    def with_backward(self, *backward: "Kernel") -> "Kernel":
        """A kernel that PyTorch can differentiate, by running these in order.

        They name their parameters as this one does, with `dx` or `grad_x` for the gradient of `x`.
        """
        kernel = copy.copy(self)
        kernel._backward, kernel._op_name = backward, _torch_ops.name_with(self, backward)
        _torch_ops.Backward(kernel)  # It checks the names.
        return kernel

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)():
            return _torch_ops.call(self, self._complete(self._bind(*args, **kwargs)))
        if kwargs or len(args) != self._count:
            args = self._bind(*args, **kwargs)
        if self._shortcut and self._shortcut(*args):
            return None
        if _torch_ops.is_needed(self, args):
            return _torch_ops.call(self, self._complete(args))
        return self._run(args)

    def _complete(self, args: Sequence[Any]) -> Sequence[Any]:
        for param, value in zip(self.params, args):  # noqa: B905 (Dynamo follows this)
            if isinstance(value, _Missing):
                raise ArgumentError(f"{self.name}: argument '{param.name}' is missing")
        return args

    def _run(self, args: Sequence[Any]) -> Any:
        """Launches it, with nothing of PyTorch's in between."""
        types = tuple([getattr(value, "dtype", type(value)) for value in args])
        if route := self._routes.get(types):
            filled, outputs = self._with_outputs(route.form, args)
            for shortcut, _ in list(route.shortcuts.values()):
                if shortcut(*filled):
                    self._shortcut = None if outputs else shortcut
                    return _torch_ops.as_result(outputs)
        return self._launch(self._complete(args), types)

    def _with_outputs(self, form: Form, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """All the arguments, and those of them that had to be allocated."""
        filled, outputs, sizes = list(args), [], None
        try:
            for i, param in enumerate(form.params):
                if args[i] is None and param.is_output:
                    sizes = sizes or _outputs.named_sizes(form.params, args)
                    shape, is_whole = _outputs.shape_of(param, sizes), form.writes_whole(param.name)
                    filled[i] = _outputs.allocate(param, shape, not is_whole, args)
                    outputs.append(filled[i])
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        return filled, outputs

    def _form_for(self, values: Sequence[Any]) -> Form:
        """Each array may be as it was given, or as it was read."""
        elements = [
            v.element if isinstance(v, Array) else element_of(getattr(v, "dtype", None))
            for v in values
        ]
        arrays = [
            e if p.kind != "scalar" else None for p, e in zip(self.params, elements, strict=True)
        ]
        try:
            return self._forms.for_types(arrays)
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None

    def _read(self, name: str, value: object) -> Any:
        try:
            return read_array(name, value) or value
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from error.__cause__

    def _launch(self, given: Sequence[Any], types: tuple[object, ...]) -> Any:
        names = [param.name for param in self.params]
        values = list(map(self._read, names, given))
        for param, value in zip(self.params, values, strict=True):
            if param.kind != "scalar" and value is not None and not isinstance(value, Array):
                raise ArgumentError(f"{self.name}: {no_array(param, value)}")
        typed = self._form_for(values)
        args, outputs = self._with_outputs(typed, given)
        for i, name in enumerate(names):
            if args[i] is not given[i]:
                values[i] = self._read(name, args[i])
                values[i].is_writable = True  # Even JAX's is, until it is returned.
        try:
            settings = typed.program.settings
            place = settings.place_for(common_place(zip(names, values, strict=True)))
            written = self._check_gradients(values)
            form, orders = self._reorder(typed, values, place)
            copies = _strides.Copies(self.params, args, values)
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        try:
            form.program.launch(self.name, values, place)
        except ArgumentError as error:
            notes = [
                f"; '{view}' is taken with its axes as {order}" for view, order in orders.items()
            ]
            raise ArgumentError(f"{error}{''.join(notes)}") from None
        except (KernelError, KeyboardInterrupt):
            _autograd.note_writes(written)  # It ran in part.
            raise
        copies.write_back()
        _autograd.note_writes(written)
        is_native = place == HOST and form.program.runs_natively(self.name)
        is_direct = is_native and not form.program.may_hang(self.name)
        if (is_direct or place.library in ("torch", "cupy")) and not copies:
            route = self._routes.setdefault(types, _Route(typed))
            shortcut = self._remember(route, form, orders, args, place)
            self._shortcut = None if outputs else shortcut
        return _torch_ops.as_result(outputs)

    def _reorder(
        self, form: Form, values: list[Any], place: Place
    ) -> tuple[Form, dict[str, Order]]:
        """Puts in `values` the transposed arrays that some form can take as they lie."""
        orders = {
            param.name: order
            for param, array in zip(self.params, values, strict=True)
            if isinstance(array, Array) and len(array.sizes) == len(param.sizes)
            if not _strides.is_view(array) and (order := _strides.order_of(array))
        }
        if orders:
            form, orders = self._forms.for_orders(form, orders, place)
        for i, param in enumerate(self.params):
            if param.name in orders:
                values[i] = _strides.reordered(values[i], orders[param.name])
        return form, orders

    def _check_gradients(self, values: Sequence[object]) -> list[Any]:
        """Returns the PyTorch tensors that the kernel writes."""
        written = []
        for param, value in zip(self.params, values, strict=True):
            if isinstance(value, Array) and _autograd.is_tracked(value.owner):
                _autograd.refuse_gradients(param.name, value.owner)
                written += [value.owner] * param.is_written
        return written

    def _remember(
        self, route: _Route, form: Form, orders: Mapping[str, Order], args: list[Any], place: Place
    ) -> Callable[..., object] | None:
        names = [f"v{i}" for i in range(len(args))]
        if place == HOST:
            shortcut: Shortcut = HostShortcut(
                "torch" if "torch" in map(library_of, args) else "numpy", names
            )
            device: object = os.environ.get("TILEC_DEVICE")
            kernels = form.program.cpu_kernels()
        else:
            shortcut, device = Shortcut(place.library, names), place.device
            kernels = form.program.gpu_kernels(place)
        key = place.library, shortcut.library, *orders.items()
        if key not in route.shortcuts:
            by_device: dict[object, tuple[c_void_p, bool]] = {}
            if not _write_shortcut(shortcut, names, form.params, orders, args):
                return None
            lookup = f"{shortcut.refer_to(by_device)}[device]"
            route.shortcuts[key] = shortcut.finish(lookup), by_device
        function, by_device = route.shortcuts[key]
        by_device[device] = c_void_p(kernels[self.name][0]), True
        return function  # type: ignore[no-any-return]


def _write_shortcut(
    shortcut: Shortcut,
    names: list[str],
    params: Params,
    orders: Mapping[str, Order],
    args: Sequence[Any],
) -> bool:
    """False if such arguments can have none."""
    library = shortcut.library
    if library == "torch":
        _torch_ops.add_to_shortcut(shortcut)
    for param, name, value in zip(params, names, args, strict=True):
        element, rank = param._element, len(param.sizes)
        if param.kind == "scalar":
            # struct would take anything that converts, such as a tensor or a string as a bool.
            kinds = (bool,) if param.type == "bool" else (int, float)
            shortcut.require(f"type({name}) in {shortcut.refer_to(kinds)}")
            if not element.format:
                return False
            shortcut.pass_argument(element.format, name)
            continue
        is_numpy = library == "numpy" and type(value) is getattr(
            sys.modules.get("numpy"), "ndarray", None
        )
        if not (library_of(value) == library or (is_numpy and param.kind == "view")):
            return False
        if is_numpy and param.is_written:
            shortcut.require(f"{name}.flags.writeable")
        shortcut.require(f"{name}.dtype is {shortcut.refer_to(value.dtype)}")
        if param.kind == "pointer":
            shortcut.pass_pointer(name)
            is_dense = "False"
        else:
            order = orders.get(param.name, range(rank))
            sizes = shortcut.unpack(f"{name}.shape", rank)
            strides = shortcut.strides_of(name, rank, element.size)
            sizes, strides = ([axes[axis] for axis in order] for axes in (sizes, strides))
            shortcut.pass_view(name, sizes, strides)
            is_dense = f"{strides[-1]} == 1"
            shortcut.require(f"({is_dense} or {sizes[-1]} == 1)")
            if library != "torch":
                shortcut.require(f"min(0, {', '.join(strides)}) == 0")
        if library == "torch":  # A lazy negation comes of z.conj().imag, which has gaps.
            shortcut.require(f"({is_dense} or not {name}.is_neg())")
    if tensors := [n for n, v in zip(names, args, strict=True) if _autograd.is_tracked(v)]:
        written = [n for n, p in zip(names, params, strict=True) if p.is_written]
        _autograd.add_to_shortcut(shortcut, tensors, written)
    return True
