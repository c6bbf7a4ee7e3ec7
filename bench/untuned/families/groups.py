"""Every family, by group. A group is summed up by one geometric mean."""

from types import ModuleType

from ..case import Family
from . import (
    assorted,
    attention,
    extras,
    products,
    recurrences,
    reductions,
    sweeps,
    triton_kinds,
    unseen,
    updates,
)

SWEEPS = "sweeps"


def declared_in(*modules: ModuleType) -> dict[str, Family]:
    return {k: v for module in modules for k, v in vars(module).items() if isinstance(v, Family)}


def groups(seed: int, shapes: int) -> dict[str, dict[str, Family]]:
    return {
        "workloads": declared_in(attention, products, reductions, recurrences, updates),
        "unseen": declared_in(unseen),
        SWEEPS: sweeps.families(seed, shapes),
        "triton": declared_in(triton_kinds),
        "extras": declared_in(extras, assorted),
    }
