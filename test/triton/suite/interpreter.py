"""Triton's interpreter, on NumPy arrays, mended where it departs from Triton's compiler.

As shipped, it computes on the bits of bf16 and fp8 as if they were integers, truncates where it
should round, leaves float arguments untyped, and has no libdevice. The mends are confined to
one launch, so the same functions can then be compiled for a GPU.
"""

import contextlib
import functools
import itertools
import math
from unittest import mock

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import JITFunction, interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

NARROW_FLOATS = {
    tl.bfloat16: ml_dtypes.bfloat16,
    tl.float8e4nv: ml_dtypes.float8_e4m3fn,
    tl.float8e5: ml_dtypes.float8_e5m2,
}
LIBDEVICE = {"tanh": np.tanh, "pow": np.power, "rint": np.rint, "erf": np.vectorize(math.erf)}
stock_dtype = interpreter._get_np_dtype


def numpy_dtype(type):
    narrow = None if type.scalar.is_ptr() else NARROW_FLOATS.get(type.scalar)
    return np.dtype(narrow) if narrow else stock_dtype(type)


def convert(builder, source, type, rounding=None):
    data, dtype = source.data, numpy_dtype(type)
    if type.scalar.is_fp8():
        limit = float(ml_dtypes.finfo(dtype).max)
        data = np.clip(data.astype(np.float32), -limit, limit)
    return TensorHandle(data.astype(dtype), type.scalar)


def dot(builder, a, b, total, *precision):
    wide = np.float64 if total.dtype.is_floating() else np.int64
    exact = a.data.astype(wide) @ b.data.astype(wide) + total.data
    return TensorHandle(exact.astype(total.data.dtype), total.dtype.scalar)


def scalar(value, type):
    return TensorHandle(np.array([value], numpy_dtype(type)), type)


def math_function(function):
    def call(*operands):
        operands = [interpreter.interpreter_semantic.to_tensor(x) for x in operands]
        like = max(operands, key=lambda x: len(x.shape))
        data = function(*(x.handle.data.astype(np.float64) for x in operands))
        return tl.tensor(TensorHandle(data.astype(numpy_dtype(like.dtype)), like.dtype), like.type)

    return call


@functools.cache
def interpreted(function):
    return interpreter.FunctionRewriter(function).rewrite_ast()


def call_helper(helper, *args, **keywords):
    return interpreted(helper.fn)(*args, **keywords)


@contextlib.contextmanager
def mended():
    with contextlib.ExitStack() as stack:
        # It patches the modules that a function's globals name.
        sees_all = mock.Mock(__globals__={"tl": tl, "core": tl.core})
        stack.callback(interpreter._patch_lang(sees_all).restore)
        for owner, name, value in [
            (interpreter, "_get_np_dtype", numpy_dtype),
            (InterpreterBuilder, "cast_impl", convert),
            (InterpreterBuilder, "create_fp_to_fp", convert),
            (InterpreterBuilder, "create_dot", dot),
            (InterpreterBuilder, "get_bf16", lambda _, value: scalar(value, tl.bfloat16)),
            (tl.tensor, "__index__", lambda x: int(x.handle.data.item())),
            (JITFunction, "__call__", call_helper),
            (JITFunction, "__get__", lambda helper, x, _: functools.partial(helper, x)),
            *((libdevice, name, math_function(f)) for name, f in LIBDEVICE.items()),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value, create=True))
        stack.enter_context(np.errstate(all="ignore"))
        yield


def argument(value):
    if isinstance(value, bool | float):
        type = tl.int1 if isinstance(value, bool) else tl.float32
        return tl.tensor(scalar(value, type), type)
    return interpreter._implicit_cvt(value)


def interpret(launch):
    """Runs a launch of a bare function, one program after another."""
    builder = interpreter.interpreter_builder
    constants = {p.name for p in launch.kernel.params if p.is_constexpr}
    with mended():
        values = {n: v if n in constants else argument(v) for n, v in launch.arguments().items()}
        builder.set_grid_dim(*launch.grid)
        for program in itertools.product(*map(range, launch.grid)):
            builder.set_grid_idx(*program)
            call_helper(launch.kernel, **values)
