"""As much of PyTorch and CuPy as the package uses, with the simulator as their GPU.

The package's own code for a GPU then runs unchanged: its shortcuts, its choice of device and
stream, and the autotuner's timing. test_gpu.py does the same with the real libraries.
"""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tilec import _arrays, _native


class Storage:
    def __init__(self, array):
        self.bytes, self.pointer = array.nbytes, ctypes.c_void_p()
        _native.check(_native.runtime().tilecAlloc(self.bytes, ctypes.byref(self.pointer)))
        self.write(array)

    def write(self, array):
        data, size = np.ascontiguousarray(array).tobytes(), ctypes.c_size_t(self.bytes)
        _native.check(_native.runtime().tilecCopyToDevice(None, self.pointer, data, size))

    def read(self, dtype):
        data, size = ctypes.create_string_buffer(self.bytes), ctypes.c_size_t(self.bytes)
        _native.check(_native.runtime().tilecCopyToHost(None, data, self.pointer, size))
        return np.frombuffer(data, dtype)


class OnDevice:
    """A copy of a dense array. A NumPy view of the original says which part of it is meant."""

    def __init__(self, array, device=0, storage=None, whole=None):
        self.whole = array if whole is None else whole
        self.part, self.index, self.storage = array, device, storage or Storage(array)
        self.dtype, self.shape, self.itemsize = array.dtype, array.shape, array.itemsize
        self.offset = array.ctypes.data - self.whole.ctypes.data
        self.address = self.storage.pointer.value + self.offset

    def __getitem__(self, index):
        return type(self)(self.part[index], self.index, self.storage, self.whole)

    def __setitem__(self, index, value):
        self.numpy()
        self.part[index] = value.numpy() if isinstance(value, OnDevice) else value
        self.storage.write(self.whole)

    def numpy(self):
        self.whole[...] = self.storage.read(self.dtype).reshape(self.whole.shape)
        return self.part.copy()


class Tensor(OnDevice):
    __module__ = "torch"
    layout, is_cuda = "strided", True
    requires_grad, _version = False, 0

    def data_ptr(self):
        return self.address

    def stride(self):
        return tuple(stride // self.part.itemsize for stride in self.part.strides)

    def get_device(self):
        return self.index

    def storage_offset(self):
        return self.offset // self.itemsize

    def untyped_storage(self):
        storage = self.storage
        return SimpleNamespace(data_ptr=lambda: storage.pointer.value, nbytes=lambda: storage.bytes)

    def is_neg(self):
        return False

    def detach(self):
        return self

    def clone(self):
        return Tensor(self.numpy(), self.index)


class ndarray(OnDevice):
    __module__ = "cupy"
    strides = property(lambda self: self.part.strides)

    @property
    def data(self):
        memory = SimpleNamespace(ptr=self.storage.pointer.value, size=self.storage.bytes)
        return SimpleNamespace(ptr=self.address, device_id=self.index, mem=memory)


class Foreign(OnDevice):
    """An array of some other library."""

    fields = {"stream": 0x7000}

    @property
    def __cuda_array_interface__(self):
        return self.part.__array_interface__ | {"data": (self.address, False)} | self.fields


class Machine:
    """Streams are numbers that tell the library and the device."""

    def __init__(self, driver):
        self.driver, self.device, self.is_capturing = driver, 0, False
        self.has_gradients = True

    def torch(self, array, device=0):
        return Tensor(array.copy(), device)

    def cupy(self, array, device=0):
        return ndarray(array.copy(), device)

    def foreign(self, array, **fields):
        made = Foreign(array.copy())
        made.fields = made.fields | fields
        return made

    @property
    def stream(self):
        """That of the latest launch."""
        return ctypes.c_void_p.in_dll(self.driver, "lastStream").value

    @property
    def launches(self):
        return ctypes.c_int.in_dll(self.driver, "launchCount").value

    def waits_in(self, launch):
        """The streams that are waited for before its kernel, and after."""
        count, before = ctypes.c_int.in_dll(self.driver, "waitCount"), self.launches
        count.value = 0
        launch()
        waits = (ctypes.c_ssize_t * 2 * 8).in_dll(self.driver, "waits")[: count.value]
        return [{stream for stream, n in waits if n == before + after} for after in (0, 1)]

    @contextlib.contextmanager
    def on(self, device):
        before, self.device = self.device, device
        try:
            yield
        finally:
            self.device = before

    def torch_stream(self, device):
        assert device == self.device
        return 0x7F00_0000_1000 + device

    def modules(self):
        def bump(tensors):
            for tensor in tensors:
                tensor._version += 1

        autograd = SimpleNamespace(
            graph=SimpleNamespace(increment_version=lambda tensor: bump([tensor])),
            forward_ad=SimpleNamespace(
                _current_level=-1, unpack_dual=lambda _: SimpleNamespace(tangent=None)
            ),
        )
        hooks = SimpleNamespace(
            _increment_version=bump,
            _len_torch_dispatch_stack=lambda: 0,
            _cuda_getDevice=lambda: self.device,
            _cuda_getCurrentRawStream=self.torch_stream,
        )
        torch_cuda = SimpleNamespace(
            current_device=None,
            device=self.on,
            is_initialized=lambda: True,
            is_current_stream_capturing=lambda: self.is_capturing,
        )
        cupy_cuda = SimpleNamespace(
            Device=self.on,
            runtime=SimpleNamespace(getDevice=lambda: self.device),
            get_current_stream=lambda: SimpleNamespace(
                ptr=0x2000 + self.device, is_capturing=lambda: self.is_capturing
            ),
        )
        return {
            "torch": SimpleNamespace(
                _C=hooks,
                cuda=torch_cuda,
                strided="strided",
                autograd=autograd,
                is_grad_enabled=lambda: self.has_gradients,
                __version__="2.9",
            ),
            "cupy": SimpleNamespace(cuda=cupy_cuda),
        }


@contextlib.contextmanager
def installed(monkeypatch):
    path = _native.library_folder() / "libpython-test-driver.so"
    if not path.exists():
        pytest.fail(f"{path} is missing: run scripts/build")
    driver, size = ctypes.CDLL(str(path)), ctypes.c_size_t()
    driver.startDriver.restype = ctypes.c_void_p
    table = ctypes.c_void_p(driver.startDriver(ctypes.byref(size)))
    _native.check(_native.runtime().tilecSetDriver(table, size))
    machine = Machine(driver)
    for name, module in machine.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("TILEC_TARGET", "sm_80")  # Its modules hold PTX, which the simulator needs.
    _arrays.torch_hooks.cache_clear()
    try:
        yield machine
    finally:
        _arrays.torch_hooks.cache_clear()
        _native.runtime().tilecSetDriver(None, size)
