import triton.language as _tl

max, min = _tl.maximum, _tl.minimum


def fast_tanhf(x):
    return _tl.tanh(x, precision="fast")
