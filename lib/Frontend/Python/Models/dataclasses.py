"""An option that these functions do not take is refused."""

import _tilec


def dataclass(cls=None, *, frozen=False, eq=True, order=False, repr=True, slots=False):
    def decorate(cls):
        return _tilec.dataclass(cls, frozen)

    return decorate if cls is None else decorate(cls)


def field(*, default, repr=True, compare=True, metadata=None):
    return default
