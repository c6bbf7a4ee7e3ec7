"""The few names of the language that are not built-ins."""

import triton.language as _tl

TRITON_MAX_TENSOR_NUMEL = 1 << 20
pi32_t = _tl.pointer_type(_tl.int32)


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    _tl.static_assert(c0.dtype == _tl.uint32, "counters must be uint32")
    key = k1.to(_tl.uint64) << 32 | k0.to(_tl.uint32)
    return _tl.philox(key, c0, c1, c2, c3, n_rounds)


class PropagateNan:
    NONE, ALL = False, True


def _log2(n):
    return 1 + _log2(n >> 1) if n > 1 else 0


def _is_power_of_two(n):
    return n > 0 and n & (n - 1) == 0


def _unwrap_if_constexpr(value):
    return value
