"""Random valid kernels whose results do not depend on the order of programs or of sums, and a few
with a race between programs, which the checkers must report.

A *form* is a function that writes one kind of value or statement; see forms.py. To cover a new
part of the language, add a form to one of the modules below, or a module to this list.
"""

from . import (
    arithmetic,
    collectives,
    control,
    loads,
    matmuls,
    overlaps,
    pointers,
    quantised,
    rows,
    shapes,
    sharing,
    stores,
)
from .program import generate

__all__ = [
    "arithmetic",
    "collectives",
    "control",
    "generate",
    "loads",
    "overlaps",
    "pointers",
    "matmuls",
    "quantised",
    "rows",
    "shapes",
    "sharing",
    "stores",
]
