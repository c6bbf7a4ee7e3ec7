"""Runs generated kernels, compares them with the interpreter, and shrinks those that differ."""
