"""Times tilec's kernels beside their peers. See docs/internals/benchmarks.md."""
