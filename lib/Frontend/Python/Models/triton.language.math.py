"""Older releases kept libdevice's functions here."""

import triton.language.extra.libdevice as _libdevice

max, min, round = _libdevice.max, _libdevice.min, _libdevice.round

_exported = """
List T abs ceil core cos div_rn erf exp exp2 fdiv floor fma log log2 rsqrt sin sqrt sqrt_rn umulhi
wraps
""".replace("\n", " ")
