"""Element types, under the names that tilec, Triton and the array libraries give them."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Element:
    code: int  # A TilecType.
    name: str
    size: int
    format: str  # For struct; empty if it has none.
    common: str  # In NumPy, CuPy and PyTorch.
    triton: str  # In a Triton signature.

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    @property
    def range(self) -> range:
        """The values of an integer type."""
        count = 2 if self.name == "bool" else 1 << 8 * self.size
        return range(-count // 2, count // 2) if self.name[0] == "i" else range(count)


_ALL = [
    Element(1, "bool", 1, "?", "bool", "u1"),
    Element(2, "i8", 1, "b", "int8", "i8"),
    Element(3, "i16", 2, "h", "int16", "i16"),
    Element(4, "i32", 4, "i", "int32", "i32"),
    Element(5, "i64", 8, "q", "int64", "i64"),
    Element(6, "u8", 1, "B", "uint8", "u8"),
    Element(7, "u16", 2, "H", "uint16", "u16"),
    Element(8, "u32", 4, "I", "uint32", "u32"),
    Element(9, "u64", 8, "Q", "uint64", "u64"),
    Element(10, "f16", 2, "e", "float16", "fp16"),
    Element(11, "bf16", 2, "", "bfloat16", "bf16"),
    Element(12, "f32", 4, "f", "float32", "fp32"),
    Element(13, "f64", 8, "d", "float64", "fp64"),
    Element(14, "f8e4m3", 1, "", "float8_e4m3fn", "fp8e4nv"),
    Element(15, "f8e5m2", 1, "", "float8_e5m2", "fp8e5"),
]

BY_CODE = {element.code: element for element in _ALL}
BY_NAME = {name: e for e in _ALL for name in (e.name, e.common, e.triton)} | {"int1": _ALL[0]}
_by_dtype: dict[tuple[type, object], Element | None] = {}


def element_of(dtype: object) -> Element | None:
    """The type that a dtype of NumPy, CuPy, PyTorch or Triton stands for, if tilec has it."""
    key = (type(dtype), dtype)
    try:
        return _by_dtype[key]
    except KeyError:
        # NumPy prints a foreign byte order as ">f4", which is rightly not found.
        name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        return _by_dtype.setdefault(key, BY_NAME.get(name))


def is_dtype(value: object) -> bool:
    """Whether it is a dtype of an array library, or one of NumPy's scalar classes."""
    classes = (value if isinstance(value, type) else type(value)).__mro__
    wanted = "generic" if isinstance(value, type) else "dtype"
    return any(c.__name__ == wanted and c.__module__ in ("numpy", "torch") for c in classes)
