"""Fits the constants of the matmul cost model, and checks its choices. See docs/benchmarks.md."""
