"""Kernels written for Triton, with the means to run them. The benchmark uses these too."""
