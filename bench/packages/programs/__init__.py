"""The programs: public packages' own layers, called as their users do, forward and backward.

The list was fixed before any of it was timed. Add to it, but take nothing out for being slow.
Each program takes a number of tokens, and imports its package only when it runs.
"""

from . import fla, inductor, liger, vllm

PROGRAMS = {
    f"{group.__name__.rpartition('.')[2]}/{name}": program
    for group in (liger, fla, vllm, inductor)
    for name, program in group.programs().items()
}
