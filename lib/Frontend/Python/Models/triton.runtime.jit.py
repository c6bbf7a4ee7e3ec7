import triton as _triton

jit, constexpr_function = _triton.jit, _triton.constexpr_function
