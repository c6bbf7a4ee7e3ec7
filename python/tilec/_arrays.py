"""Reads the address, type and shape of an array of any library, and tells where it lives."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from . import _dlpack
from ._elements import BY_NAME, Element, element_of
from ._errors import ArgumentError


@functools.cache
def torch_hooks() -> tuple[Callable[[], int], Callable[[int], int]]:
    """Functions for PyTorch's current device, and for its current stream on a device."""
    torch = sys.modules["torch"]
    # The public forms build Python objects, and take longer than a launch.
    return (
        getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device),
        getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda i: torch.cuda.current_stream(i).cuda_stream,
        ),
    )


class Place(NamedTuple):
    """Host memory, or a GPU together with the library that knows its current stream."""

    library: str  # "host", "torch", "cupy", "dlpack", or "cuda" for any other.
    device: int | None = None  # Unknown for "cuda", which takes the current one.
    own_stream: int | None = None  # For the last two: the one that its interface names.

    def __str__(self) -> str:
        if self.library == "host":
            return "in host memory"
        return "on a GPU" if self.device is None else f"on GPU {self.device}"

    @property
    def detail(self) -> int:
        """2 if its library has a current stream, 1 if it only names a stream, or else 0."""
        return 1 if self.own_stream is not None else 2 * (self.device is not None)

    def entered(self) -> contextlib.AbstractContextManager[Any]:
        """Makes the device current for a while."""
        context: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        if self.library == "torch" and self.device != torch_hooks()[0]():
            context = sys.modules["torch"].cuda.device(self.device)
        elif self.library == "cupy":
            cuda = sys.modules["cupy"].cuda
            if self.device != cuda.runtime.getDevice():
                context = cuda.Device(self.device)
        elif self.library == "dlpack":
            context = _dlpack.on_gpu(self.device or 0)
        return context

    def stream(self) -> int:
        """The stream to launch on, once the device is current."""
        if self.library == "torch":
            return torch_hooks()[1](self.device or 0)
        if self.library == "cupy":
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)
        return self.own_stream or 0

    def is_capturing(self) -> bool:
        if self.library == "torch":
            return bool(sys.modules["torch"].cuda.is_current_stream_capturing())
        if self.library == "cupy":
            return bool(sys.modules["cupy"].cuda.get_current_stream().is_capturing())
        return False


HOST = Place("host")
_DEFAULT_STREAM = 1  # CU_STREAM_LEGACY, which null stands for too.


@dataclass(slots=True)
class Array:
    address: int
    element: Element
    sizes: Sequence[int]
    strides: Sequence[int]  # In elements.
    place: Place | None  # None for a stand-in, which can be compiled for but not run on.
    storage: range = range(0)  # The addresses that a raw pointer to it may reach.
    is_writable: bool = True
    owner: Any = None  # The PyTorch tensor, if it is one.
    capsule: object = None  # DLPack's, which keeps the memory alive.

    @property
    def reach(self) -> int:
        """The bytes from the address to the end of its storage."""
        return max(self.storage.stop - self.address, 0)

    def span(self) -> range:
        """The addresses between its first byte and its last."""
        if 0 in self.sizes:
            return range(self.address, self.address)
        size = self.element.size
        steps = [(n - 1) * s * size for n, s in zip(self.sizes, self.strides, strict=True)]
        back, forth = sum(s for s in steps if s < 0), sum(s for s in steps if s > 0)
        return range(self.address + back, self.address + forth + size)

    def within(self, start: int, length: int) -> "Array":
        """Sets the storage, which is at least the array's own span."""
        own = self.span()
        self.storage = range(min(own.start, start), max(own.stop, start + length))
        return self


def _element(name: str, dtype: object) -> Element:
    if element := element_of(dtype):
        return element
    raise ArgumentError(f"argument '{name}' holds {dtype}, which is not one of tilec's types")


def _in_elements(name: str, sizes: Sequence[int], strides: Sequence[int], size: int) -> list[int]:
    if size > 1 and any(s % size and n > 1 for n, s in zip(sizes, strides, strict=True)):
        raise ArgumentError(f"argument '{name}' has strides that are not whole elements")
    return [s // size if n > 1 else abs(s) // size for n, s in zip(sizes, strides, strict=True)]


def _read_torch(name: str, tensor: Any) -> Array:
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_neg():
        raise ArgumentError(f"argument '{name}' is not a plain strided tensor")
    element = _element(name, tensor.dtype)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ArgumentError(f"argument '{name}' is on the device '{tensor.device}'")
    array = Array(tensor.data_ptr(), element, tensor.shape, tensor.stride(), HOST, owner=tensor)
    if tensor.is_cuda:
        array.place = Place("torch", tensor.get_device())
    storage = tensor.untyped_storage()
    if array.address:
        array.storage = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    return array


def _read_cupy(name: str, array: Any) -> Array:
    element = _element(name, array.dtype)
    strides = _in_elements(name, array.shape, array.strides, element.size)
    data = array.data
    found = Array(data.ptr, element, array.shape, strides, Place("cupy", data.device_id))
    return found.within(data.mem.ptr, data.mem.size)


def _bytes_of(array: Any) -> tuple[int, int]:
    """Where a NumPy array's bytes start, and how far they go."""
    steps = [(n - 1) * s for n, s in zip(array.shape, array.strides, strict=True) if array.size]
    start = array.ctypes.data + sum(step for step in steps if step < 0)
    return start, sum(map(abs, steps)) + array.itemsize * bool(array.size)


def _refuse_mask(name: str) -> NoReturn:
    raise ArgumentError(f"argument '{name}' has a mask, which a kernel would not obey")


def _read_numpy(name: str, array: Any) -> Array:
    masked = sys.modules.get("numpy.ma")
    if masked and masked.is_masked(array):
        _refuse_mask(name)
    element, address = _element(name, array.dtype), array.ctypes.data
    owner = array
    while isinstance(owner.base, sys.modules["numpy"].ndarray):
        owner = owner.base
    strides = _in_elements(name, array.shape, array.strides, element.size)
    found = Array(address, element, array.shape, strides, HOST, is_writable=array.flags.writeable)
    return found.within(*_bytes_of(owner))


def _dense_strides(sizes: Sequence[int]) -> list[int]:
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _read_dlpack(name: str, array: Any) -> Array:
    capsule, address, element, sizes, strides, gpu, is_writable = _dlpack.export(name, array)
    place = HOST if gpu is None else Place("dlpack", gpu, _dlpack.STREAM)
    strides = strides or _dense_strides(sizes)
    found = Array(address, element, sizes, strides, place, is_writable=is_writable, capsule=capsule)
    return found.within(address, 0)


def _read_cuda_interface(name: str, array: Any) -> Array:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        _refuse_mask(name)
    order, kind, size = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    # The type string cannot name bf16 or fp8.
    element = element_of(getattr(array, "dtype", None))
    if not element and order != ">":
        element = BY_NAME.get("bool" if kind == "b" else f"{kind}{8 * int(size)}")
    element = element or _element(name, interface["typestr"])
    sizes = interface["shape"]
    strides = _dense_strides(sizes)
    if interface.get("strides"):
        strides = _in_elements(name, sizes, interface["strides"], element.size)
    address, is_read_only = interface["data"]
    place = Place("cuda", None, interface.get("stream"))
    return Array(address, element, sizes, strides, place, is_writable=not is_read_only).within(
        address, 0
    )


def _read_reinterpreted(name: str, wrapper: Any) -> Array:
    """What triton.reinterpret gives."""
    array = read_array(name, wrapper.base)
    assert array
    array.element = _element(name, wrapper.dtype)
    return array


@functools.cache
def _reader_of(kind: type) -> Callable[[str, Any], Array] | None:
    readers = {
        ("torch", "Tensor"): _read_torch,
        ("cupy", "ndarray"): _read_cupy,
        ("numpy", "ndarray"): _read_numpy,
        ("triton", "TensorWrapper"): _read_reinterpreted,
    }
    names = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((readers[name] for name in names if name in readers), None)


def library_of(value: object) -> str | None:
    """Which of "torch" and "cupy" made the array, if either did."""
    names: dict[object, str] = {_read_torch: "torch", _read_cupy: "cupy"}
    return names.get(_reader_of(type(value)))  # type: ignore[arg-type]


def read_array(name: str, value: object) -> Array | None:
    """None if the value is no array."""
    if reader := _reader_of(type(value)):  # type: ignore[arg-type]
        return reader(name, value)
    # JAX has both, and only DLPack waits for its work.
    if not _dlpack.is_immutable(value) and hasattr(value, "__cuda_array_interface__"):
        return _read_cuda_interface(name, value)
    return _read_dlpack(name, value) if hasattr(value, "__dlpack__") else None


def common_place(arguments: Iterable[tuple[str, object]]) -> Place | None:
    """Where the arrays among the named arguments are. The first that tells the most decides."""
    arrays = [(name, a) for name, a in arguments if isinstance(a, Array) and a.place]
    # An empty tensor on the host has no address, so it can stand among a GPU's.
    arrays = [(name, a) for name, a in arrays if a.address or a.place != HOST] or arrays
    first, common = "", None
    for name, array in arrays:
        if not (place := array.place) or place == common:
            continue
        if common and (HOST in (place, common) or len({place.device, common.device} - {None}) > 1):
            raise ArgumentError(
                f"argument '{first}' is {common}, but '{name}' is {place}; "
                "tilec copies nothing, so move them to one place"
            )
        if not common or place.detail > common.detail:
            first, common = name, place
    return common


def other_streams(place: Place, values: Iterable[object]) -> set[int]:
    """The streams that may use these arrays, apart from the one that a launch there goes to."""
    places = {value.place for value in values if isinstance(value, Array)}
    # DLPack has no way to make the producer's later work wait.
    if any(other and other.library == "dlpack" for other in places) and not place.is_capturing():
        return {other.stream() or _DEFAULT_STREAM for other in places if other and other.detail}
    streams = {other.stream() for other in places - {place} if other and other.detail}
    # Under capture nothing runs yet, and CUDA forbids a wait.
    if not streams or place.is_capturing():
        return set()
    return {stream or _DEFAULT_STREAM for stream in streams} - {place.stream() or _DEFAULT_STREAM}
