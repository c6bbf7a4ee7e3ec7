"""Older releases kept libdevice's functions here."""

import triton.language.extra.libdevice as _libdevice

max, min, round = _libdevice.max, _libdevice.min, _libdevice.round
