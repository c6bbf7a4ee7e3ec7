"""Makers of a case's tensors: in NumPy, in PyTorch on the GPU, or with no data at all.

Two makers of one kind make the same numbers. Each keeps what it made, in order, in `made`.
"""

import math

import ml_dtypes  # noqa: F401 (It teaches NumPy the names of bf16 and fp8.)
import numpy as np


class Tensor:
    """What host code and Triton ask of a dense tensor, around an array or nothing."""

    def __init__(self, shape, dtype, array=None):
        self.shape, self.dtype, self.array = tuple(shape), np.dtype(dtype), array

    def stride(self, axis=None):
        strides = tuple(math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))
        return strides if axis is None else strides[axis]

    def numel(self):
        return math.prod(self.shape)

    def data_ptr(self):
        return 0 if self.array is None else self.array.ctypes.data


class Maker:
    def __init__(self):
        self.rng = np.random.default_rng(0)  # For tables that host code works out.
        self.made = []

    def normal(self, *shape, dtype="bfloat16"):
        return self._keep(self._normal(shape), dtype)

    def uniform(self, low, high, *shape, dtype="bfloat16"):
        return self._keep(self._uniform(low, high, shape), dtype)

    def integers(self, low, high, *shape, dtype):
        return self._keep(self._integers(low, high, shape), dtype)

    def zeros(self, *shape, dtype):
        return self._keep(self._full(shape, 0), dtype)

    def output(self, *shape, dtype="bfloat16"):
        """Poisoned, so that an element that the kernel misses will show."""
        return self._keep(self._full(shape, 0x55 if "int" in dtype else math.nan), dtype)

    def copy(self, values, dtype):
        return self._keep(np.asarray(values), dtype)

    def _keep(self, values, dtype):
        self.made.append(self._convert(values, dtype))
        return self.made[-1]


class HostMaker(Maker):
    def _normal(self, shape):
        return self.rng.standard_normal(shape)

    def _uniform(self, low, high, shape):
        return self.rng.uniform(low, high, shape)

    def _integers(self, low, high, shape):
        return self.rng.integers(low, high, shape)

    def _full(self, shape, value):
        return np.full(shape, value)

    def _convert(self, values, dtype):
        return Tensor(values.shape, dtype, values.astype(dtype))

    def results(self):
        return [(t.dtype.name, t.array.astype(np.float64)) for t in self.made]


class EmptyMaker(Maker):
    """Enough to compile a case of any size."""

    def _normal(self, shape):
        return np.broadcast_to(0, shape)

    def _uniform(self, low, high, shape):
        return self._normal(shape)

    _integers = _uniform

    def _full(self, shape, value):
        return self._normal(shape)

    def _convert(self, values, dtype):
        return Tensor(values.shape, dtype)


class GpuMaker(Maker):
    def __init__(self):
        import torch  # Only a machine with a GPU needs it.

        super().__init__()
        self.torch = torch
        self.source = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(0)}

    def _normal(self, shape):
        return self.torch.randn(shape, **self.source)

    def _uniform(self, low, high, shape):
        return low + (high - low) * self.torch.rand(shape, **self.source)

    def _integers(self, low, high, shape):
        return self.torch.randint(low, high, shape, **self.source)

    def _full(self, shape, value):
        return self.torch.full(shape, value, device="cuda")

    def _convert(self, values, dtype):
        return self.torch.as_tensor(values, device="cuda").to(getattr(self.torch, dtype))

    def results(self):
        return ((str(t.dtype).removeprefix("torch."), t.double()) for t in self.made)
