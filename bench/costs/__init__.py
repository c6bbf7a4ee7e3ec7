"""Fits the matmul cost model, and checks its choices. See docs/internals/benchmarks.md."""
