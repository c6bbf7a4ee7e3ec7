"""The few names of the language that are not built-ins."""

import _tilec
import triton.language as _tl

# What Triton itself has here, for code that tests for a name. tilec has a few more.
_exported = """
PropagateNan TRITON_MAX_TENSOR_NUMEL abs add advance arange argmax argmin associative_scan assume
atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor bfloat16
bitonic_merge block_type broadcast broadcast_to cast cat cdiv ceil clamp condition const constexpr
constexpr_type core cos cumprod cumsum debug_barrier device_assert device_print div_rn dot
dot_scaled dtype erf exp exp2 expand_dims extra fdiv flip float16 float32 float64 float8e4b15
float8e4b8 float8e4nv float8e5 float8e5b16 floor fma full gather histogram inline_asm_elementwise
int1 int16 int32 int64 int8 interleave join load load_tensor_descriptor log log2 make_block_ptr
make_tensor_descriptor map_elementwise math max max_constancy max_contiguous maximum min minimum
mul multiple_of num_programs pair_uniform_to_normal permute philox philox_impl pi32_t pointer_type
program_id rand rand4x randint randint4x randn randn4x random range ravel reduce reduce_or reshape
rsqrt sigmoid sin slice softmax sort split sqrt sqrt_rn standard static_assert static_print
static_range store store_tensor_descriptor str_to_ty sub sum swizzle2d target_info tensor
tensor_descriptor tensor_descriptor_type topk trans tuple tuple_type uint16 uint32 uint64 uint8
uint_to_uniform_float umulhi view void where xor_sum zeros zeros_like
aggregate_replace atomic_load atomic_poll atomic_store expect_zero squeeze to_tensor unsqueeze
""".replace("\n", " ")

TRITON_MAX_TENSOR_NUMEL = 1 << 20
pi32_t = _tl.pointer_type(_tl.int32)


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    _tl.static_assert(c0.dtype == _tl.uint32, "counters must be uint32")
    key = k1.to(_tl.uint64) << 32 | k0.to(_tl.uint32)
    return _tl.philox(key, c0, c1, c2, c3, n_rounds)


_aggregate = _tilec.aggregate
aggregate_replace = _tilec.aggregate_replace
# No read of global memory is faster. Counting reads gives all threads one clock, on every device.
_LEAST_READ_NS = 100


@_tilec.jitted
def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    _tl.static_assert(pointer.dtype.element_ty.is_int(), "atomic_poll needs integers")
    expected = _tl.to_tensor(expected_value).to(pointer.dtype.element_ty)
    seen = _tl.atomic_load(pointer, None, sem, scope) == expected
    pointer += _tl.zeros_like(seen.to(_tl.int32))
    left = _tl.to_tensor(1 if timeout_ns is None else timeout_ns).to(_tl.uint64)
    while (_tl.min(seen.to(_tl.int32)) == 0) & (left > 0):
        seen |= _tl.atomic_load(pointer, ~seen, sem, scope) == expected
        if timeout_ns is not None:
            left -= _tl.minimum(left, _LEAST_READ_NS)
    return seen


class PropagateNan:
    NONE, ALL = False, True


def _log2(n):
    return 1 + _log2(n >> 1) if n > 1 else 0


def _is_power_of_two(n):
    return n > 0 and n & (n - 1) == 0


def _unwrap_if_constexpr(value):
    return value
