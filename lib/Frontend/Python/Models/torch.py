"""A type such as `torch.float16` needs no line here, since it goes by its name."""

import _tilec
import torch as _torch
import triton.language as _tl

Tensor = _tl.tensor
half, float, double = _torch.float16, _torch.float32, _torch.float64
short, int, long = _torch.int16, _torch.int32, _torch.int64


def finfo(type):
    bits, eps, tiny, most = {
        _torch.float8_e4m3fn: (8, 2.0**-3, 2.0**-6, 448.0),
        _torch.float8_e5m2: (8, 2.0**-2, 2.0**-14, 57344.0),
        _torch.float16: (16, 2.0**-10, 2.0**-14, 65504.0),
        _torch.bfloat16: (16, 2.0**-7, 2.0**-126, 255 * 2.0**120),
        _torch.float32: (32, 2.0**-23, 2.0**-126, 16777215 * 2.0**104),
        _torch.float64: (64, 2.0**-52, 2.0**-1022, 1.7976931348623157e308),
    }[type]
    return _tilec.record(bits=bits, eps=eps, tiny=tiny, smallest_normal=tiny, min=-most, max=most)


def iinfo(type):
    if type == _torch.uint8:
        return _tilec.record(bits=8, min=0, max=255)
    bits = {_torch.int8: 8, _torch.int16: 16, _torch.int32: 32, _torch.int64: 64}[type]
    return _tilec.record(bits=bits, min=-1 << bits - 1, max=~(-1 << bits - 1))


npu = mps = _torch.xpu
