"""Times tilec's kernels beside their peers. See docs/benchmarks.md."""
