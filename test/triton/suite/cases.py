"""A case is host code that makes tensors and launches kernels. Its launches are recorded, so
that either compiler can run them.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from unittest import mock

from triton.runtime import Autotuner, Heuristics, KernelInterface

CASES = {}
TF32 = 2**-7  # The tolerance of matmuls whose f32 operands keep 10 bits.
# Results may differ by a step of their type, or by the order of an f32 sum.
TOLERANCES = {"float32": 1e-4, "float16": 2**-9, "bfloat16": 2**-6, "float8_e4m3fn": 2**-3}


@dataclass(frozen=True)
class Launch:
    kernel: KernelInterface
    grid: tuple | Callable
    args: tuple
    keywords: dict

    def under(self, wrap):
        """Runs it as `wrap(kernel)[grid](...)`."""
        return wrap(self.kernel)[self.grid](*self.args, **self.keywords)

    @property
    def values(self):
        """The arguments and options, by name."""
        return dict(zip(self.kernel.arg_names, self.args, strict=False)) | self.keywords

    def choices(self):
        """A launch of the bare function for each configuration that autotuning would try."""
        kernel = self.kernel
        if isinstance(kernel, Autotuner):
            additions = [config.all_kwargs() for config in kernel.configs]
        elif isinstance(kernel, Heuristics):
            additions = [{name: rule(self.values) for name, rule in kernel.values.items()}]
        else:
            grid = self.grid(self.values) if callable(self.grid) else self.grid
            return [replace(self, grid=(*grid, 1, 1)[:3])]
        inner = (replace(self, kernel=kernel.fn, keywords=self.keywords | a) for a in additions)
        return [choice for launch in inner for choice in launch.choices()]

    def arguments(self):
        """The value of each parameter of a bare function, defaults included."""
        values, parameters = self.values, inspect.signature(self.kernel.fn).parameters
        return {name: values.get(name, p.default) for name, p in parameters.items()}


@dataclass(frozen=True)
class Case:
    host: Callable
    sizes: dict  # The host function's arguments: odd and aligned to test, and large to time.
    tolerance: float  # For all its floats, where that of their type is too tight.
    rounds_quotients: bool  # Division is approximate, so its integers may be off by one.

    def launches(self, new, size):
        """Runs the host code. `new` makes its tensors, and keeps them."""
        found = []

        def record(kernel, grid):
            return lambda *args, **keywords: found.append(Launch(kernel, grid, args, keywords))

        with mock.patch.object(KernelInterface, "__getitem__", record):
            self.host(new, *self.sizes[size])
        return found

    def programs(self, new, size):
        """The launches under each configuration. A case autotunes one kernel at most."""
        choices = [launch.choices() for launch in self.launches(new, size)]
        count = max(map(len, choices))
        return [[choice[i % len(choice)] for choice in choices] for i in range(count)]

    def difference(self, got, expected):
        """Says how the tensors of two makers differ, if they do."""
        pairs = zip(got.results(), expected.results(), strict=True)
        for i, ((dtype, ours), (_, theirs)) in enumerate(pairs):
            if count := self.excess(dtype, ours, theirs):
                error = abs(ours - theirs)
                largest = float(error[error == error].max()) if (error == error).any() else 0
                return f"tensor {i} ({dtype}) has {count} wrong, by up to {largest:.3g}"
        return ""

    def excess(self, dtype, got, expected):
        """How many elements are too far apart. Takes float64 arrays of NumPy or PyTorch.

        An error is measured against the element's magnitude plus the mean magnitude. Poison that
        neither run overwrote is equal.
        """
        is_same = (got == expected) | ((got != got) & (expected != expected))
        if dtype in TOLERANCES:
            size = abs(expected)
            finite = size[size < float("inf")]
            mean = finite.sum() / max(len(finite), 1)
            allowed = max(self.tolerance, TOLERANCES[dtype]) * (size + mean)
        else:
            allowed = int(self.rounds_quotients)
        return int((~is_same & ~(abs(got - expected) - allowed <= 0)).sum())


def case(*, odd, aligned, large, tolerance=0.0, rounds_quotients=False):
    def register(host):
        sizes = {"odd": odd, "aligned": aligned, "large": large}
        CASES[host.__name__] = Case(host, sizes, tolerance, rounds_quotients)
        return host

    return register
