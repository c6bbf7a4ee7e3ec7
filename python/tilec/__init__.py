"""Compiles tile kernels, and Triton's, and calls them on PyTorch, CuPy and NumPy arrays.

tilec.load("gemm.tile").gemm(a, b, c)
tilec.from_triton(kernel)[grid](x, y, n, BLOCK=1024)
"""

from ._errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    DeviceError,
    Error,
    KernelError,
    ModuleError,
)
from ._kernel import Kernel
from ._module import Module, load, load_source
from ._native import Param, release_scratch, set_threads
from ._triton import TritonKernel, from_triton, replacing_triton
from ._triton.comparing import comparing_triton
from ._triton.comparing.report import ComparedKernel, Comparison
from ._triton.function import Specialization

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ComparedKernel",
    "Comparison",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "Error",
    "Kernel",
    "KernelError",
    "Module",
    "ModuleError",
    "Param",
    "Specialization",
    "TritonKernel",
    "comparing_triton",
    "from_triton",
    "load",
    "load_source",
    "release_scratch",
    "replacing_triton",
    "set_threads",
]
