"""Classes.c knows these classes by their names."""

import _tilec

auto = _tilec.auto


class Enum: ...


class IntEnum: ...


class StrEnum: ...


class Flag: ...


class IntFlag: ...


def unique(enumeration):
    return enumeration
