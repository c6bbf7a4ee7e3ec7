"""Compiles the same kernels with two builds, and says how the results differ."""
