"""The memory behind a launch's arguments: copies of it, and how far two results are apart.

Both compilers' code runs on the program's own tensors, so addresses, alignment and overlap are
the same for both. A pointer may reach all of its storage, so whole storages are copied.
"""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._arrays import library_of
from ..._elements import BY_NAME, Element, element_of
from ..objects import is_triton_class
from .report import Skip

Tensor = Any
Contents = list[Tensor]  # The bytes of each storage.

# Both results are rounded, and in different orders, so these are wider than for a reference.
_TOLERANCES = {
    "f64": 1e-10,
    "f32": 1e-3,
    "f16": 2**-7,
    "bf16": 2**-5,
    "f8e4m3": 2**-2,
    "f8e5m2": 2**-1,
}
_CHUNK = 1 << 26  # Bytes compared at once, which bounds the temporaries.
_SAMPLE = 1 << 16  # Of each chunk's elements, for the median.


class Pointer(NamedTuple):
    name: str
    tensor: Tensor
    element: Element


def _pointers_in(name: str, value: Any, dtype: object = None) -> Iterator[Pointer]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _pointers_in(f"{name}[{index}]", item)
    elif is_triton_class(value, "TensorDescriptor"):
        yield from _pointers_in(name, value.base)
    elif is_triton_class(value, "TensorWrapper"):
        yield from _pointers_in(name, value.base, dtype or value.dtype)
    elif library_of(value) == "torch":
        if value.data_ptr():
            yield Pointer(name, value, element_of(dtype or value.dtype) or BY_NAME["u8"])
    elif hasattr(value, "data_ptr"):
        raise Skip(f"argument '{name}' is not a PyTorch tensor")


class Difference(NamedTuple):
    names: str  # Of the arguments that hold it.
    error: float
    tolerance: float
    example: str


@dataclass
class _Storage:
    bytes: Tensor  # A new view of it all, so that autograd sees no write.
    pointers: list[Pointer] = field(default_factory=list)

    def regions(self) -> Iterator[tuple[str, Element, slice]]:
        """Cuts it where the type changes. An argument's type holds up to the next argument."""
        base, end = self.bytes.data_ptr(), len(self.bytes)
        # Of several at one address the last holds, which should be a float if any is.
        ordered = sorted(self.pointers, key=lambda p: (p.tensor.data_ptr(), p.element.is_float))
        runs = [list(run) for _, run in itertools.groupby(ordered, lambda p: p.element)]
        starts = [0, *(run[0].tensor.data_ptr() - base for run in runs[1:]), end]
        for run, (start, stop) in zip(runs, itertools.pairwise(starts), strict=True):
            names, element = ", ".join(f"'{p.name}'" for p in run), run[0].element
            first = start + -start % element.size
            last = max(first, stop - stop % element.size)
            yield names, BY_NAME["u8"], slice(start, min(first, stop))
            yield names, element, slice(first, last)
            yield names, BY_NAME["u8"], slice(last, stop)


def _chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(tensor.split(_CHUNK) for tensor in tensors), strict=True)


def _are_equal(left: Tensor, right: Tensor) -> bool:
    pairs = zip(left.split(4 * _CHUNK), right.split(4 * _CHUNK), strict=True)
    return all(a.equal(b) for a, b in pairs)


def _numbers(data: Tensor, element: Element) -> Tensor:
    torch = sys.modules["torch"]
    if not element.is_float:
        return data.view(getattr(torch, f"int{8 * element.size}"))
    wide = torch.float64 if element.size == 8 else torch.float32
    return data.view(getattr(torch, element.common)).to(wide)


def _typical(before: Tensor, expected: Tensor, element: Element) -> float:
    """The power of two just above the median magnitude of the finite, nonzero results.

    Only what the kernel changed counts, since the rest may never have been written.
    """
    samples = []
    for old, new in _chunks(before, expected):
        old, new = _numbers(old, element), _numbers(new, element)
        results = new[(old != new) & new.isfinite() & (new != 0)]
        samples.append(results[:: len(results) // _SAMPLE + 1].abs())
    sample = sys.modules["torch"].cat(samples)
    return math.ldexp(1, math.frexp(sample.median().item())[1] - 1) * 2 if len(sample) else 0


def _worst(result: Tensor, expected: Tensor, element: Element, typical: float) -> tuple[float, str]:
    """The largest error, and the two values that have it."""
    worst = 0.0, ""
    for got, want in _chunks(result, expected):
        got, want = _numbers(got, element), _numbers(want, element)
        is_same = (got == want) | (got.isnan() & want.isnan())
        if element.is_float:
            errors = (got - want).abs() / want.abs().clamp(min=typical)
        else:
            errors = (~is_same).float() * math.inf
        errors = errors.nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)
        error, at = errors.max(0)
        if error.item() > worst[0]:
            values = got[at].item(), want[at].item()
            if element.name[0] == "u":
                values = values[0] % element.range.stop, values[1] % element.range.stop
            form = ".7g" if element.is_float else "d"
            worst = error.item(), f"{values[0]:{form}} where Triton has {values[1]:{form}}"
    return worst


class Memory:
    def __init__(self, arguments: Mapping[str, object]) -> None:
        pointers = [p for name, value in arguments.items() for p in _pointers_in(name, value)]
        storages: dict[tuple[int, int], _Storage] = {}
        for pointer in pointers:
            torch, storage = sys.modules["torch"], pointer.tensor.untyped_storage()
            view = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            key = storage.data_ptr(), storage.nbytes()
            storages.setdefault(key, _Storage(view)).pointers.append(pointer)
        self._storages = list(storages.values())
        self.argument_bytes = sum(p.tensor.numel() * p.tensor.element_size() for p in pointers)
        self.gpus = {p.tensor.device for p in pointers if p.tensor.is_cuda}
        # A result is no more exact than the narrowest type that it passes through. Matmuls of
        # 8-bit floats are summed in a wider one.
        names = (pointer.element.name for pointer in pointers)
        self._least_tolerance = min(
            max((_TOLERANCES.get(name, 0) for name in names), default=0), _TOLERANCES["bf16"]
        )

    def wait(self) -> None:
        """For all streams, since any of them may write another part of a storage."""
        for gpu in self.gpus:
            sys.modules["torch"].cuda.synchronize(gpu)

    def copy(self) -> Contents:
        return [storage.bytes.clone() for storage in self._storages]

    def _changed_since(self, contents: Contents) -> list[bool]:
        pairs = zip(self._storages, contents, strict=True)
        return [not _are_equal(storage.bytes, old) for storage, old in pairs]

    def copy_changes(self, before: Contents) -> Contents:
        """Like `copy`, but it shares what is still the same with `before`."""
        triples = zip(self._storages, before, self._changed_since(before), strict=True)
        return [storage.bytes.clone() if changed else old for storage, old, changed in triples]

    def restore(self, contents: Contents) -> None:
        for storage, old in zip(self._storages, contents, strict=True):
            storage.bytes.copy_(old)

    def differences(
        self, before: Contents, expected: Contents, tolerance: float | None
    ) -> Iterator[Difference]:
        """Between the memory as it is and what is expected, for each region that has any."""
        for storage, old, new in zip(self._storages, before, expected, strict=True):
            for names, element, part in storage.regions():
                if _are_equal(storage.bytes[part], new[part]):
                    continue
                typical = allowed = 0.0
                if element.is_float:
                    # A kernel may write what was there already, as when it is launched twice.
                    typical = _typical(old[part], new[part], element) or _typical(
                        storage.bytes[part], new[part], element
                    )
                    usual = max(_TOLERANCES[element.name], self._least_tolerance)
                    allowed = usual if tolerance is None else tolerance
                error, example = _worst(storage.bytes[part], new[part], element, typical)
                yield Difference(names, error, allowed, example)
