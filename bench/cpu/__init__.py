"""Times the examples on the CPU, beside OpenBLAS and PyTorch. See docs/performance.md."""
