"""The simulator runs the PTX that Triton makes for targets that Hopper is not.

Triton is tested on those GPUs. So if its code gives the right product here, the simulator reads
their instructions as the hardware does, and not merely as tilec's own compiler does.
"""

import ctypes
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import BUILD, DTYPES, ROOT, poisoned
from triton.backends.compiler import GPUTarget

M, N, K, BK = 64, 64, 256, 64
TRITONS_TYPES = {"f16": "fp16", "bf16": "bf16", "f8e4m3": "fp8e4nv", "f8e5m2": "fp8e5", "i8": "i8"}


def by_pointers(a, b, c, k_size, SIDE: tl.constexpr, BK: tl.constexpr, B_BY_ROWS: tl.constexpr):
    side, k = tl.arange(0, SIDE), tl.arange(0, BK)
    total = tl.zeros((SIDE, SIDE), c.dtype.element_ty)
    for start in range(0, k_size, BK):
        left = tl.load(a + side[:, None] * k_size + (start + k)[None, :])
        if B_BY_ROWS:
            right = tl.load(b + (start + k)[:, None] * SIDE + side[None, :])
        else:
            right = tl.load(b + side[None, :] * k_size + (start + k)[:, None])
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + side[:, None] * SIDE + side[None, :], total)


def by_descriptors(a, b, c, k_size, SIDE: tl.constexpr, BK: tl.constexpr):
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, k_size, BK):
        total = tl.dot(a.load([0, start]), b.load([0, start]).T, total)
    c.store([0, 0], total.to(tl.float16))


class LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("sizes", c_uint * 6),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("count", c_uint),
    ]


class Simulator:
    """Its driver table, with the entries as methods."""

    def __init__(self):
        library = ctypes.CDLL(str(BUILD / "lib/libtilec-simulator.so"))
        library.tilecSimulatorOpen.restype = ctypes.POINTER(c_void_p)
        table = library.tilecSimulatorOpen(byref(c_size_t()), byref(c_char_p()))
        header = (ROOT / "runtime/include/tilec_driver.h").read_text()
        names = re.findall(r"^  X\((\w+),", header, re.M)
        self.entries = {name: ctypes.CFUNCTYPE(c_int)(table[i]) for i, name in enumerate(names)}
        self.kept = []

    def __getattr__(self, name):
        def call(*arguments):
            if status := self.entries[name](*arguments):
                self.entries["getErrorString"](status, byref(text := c_char_p()))
                pytest.fail(text.value.decode())

        return call

    def upload(self, array):
        address, size = c_uint64(), c_size_t(array.nbytes)
        self.memAlloc(byref(address), size)
        self.memcpyHtoDAsync(address, c_void_p(array.ctypes.data), size, None)
        return address

    def download(self, address, array):
        self.memcpyDtoHAsync(c_void_p(array.ctypes.data), address, c_size_t(array.nbytes), None)
        return array

    def describe(self, address, array, wanted):
        """The arguments that Triton passes for a matrix's descriptor."""
        self.kept.append(room := ctypes.create_string_buffer(256))
        tensor_map = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
        rows, columns = array.shape
        shape = (c_uint64 * 2)(columns, rows), (c_uint64 * 1)(array.strides[0])
        box = (c_uint32 * 2)(*wanted["block_size"][::-1]), (c_uint32 * 2)(1, 1)
        modes = 0, wanted["swizzle"], 0, 0
        self.tensorMapEncodeTiled(tensor_map, array.itemsize - 1, 2, address, *shape, *box, *modes)
        return [tensor_map, c_int(rows), c_int(columns), c_uint64(columns), c_uint64(1)]

    def launch(self, compiled, *arguments):
        library, module, function = c_void_p(), c_void_p(), c_void_p()
        self.libraryLoadData(byref(library), compiled.asm["ptx"].encode(), *[None] * 6)
        self.libraryGetModule(byref(module), library)
        self.moduleGetFunction(byref(function), module, compiled.name.encode())
        shared, threads = compiled.metadata.shared, 32 * compiled.metadata.num_warps
        self.funcSetAttribute(function, 8, shared)
        arguments += (c_uint64(), c_uint64())  # Triton's two kinds of scratch memory.
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        config = LaunchConfig((1, 1, 1, threads, 1, 1), shared)
        self.launchKernelEx(byref(config), function, pointers, None)


@pytest.fixture
def simulator(capability, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEC_TARGET", f"sm_{capability}")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    return Simulator()


def compile_by_triton(function, capability, types, **constants):
    names = ["a", "b", "c", "k_size"]
    signature = dict(zip(names, [*types, "i32"], strict=True)) | dict.fromkeys(
        constants, "constexpr"
    )
    aligned = {(i,): [["tt.divisibility", 16]] for i, x in enumerate([*types, "*"]) if x[0] == "*"}
    source = triton.compiler.ASTSource(triton.JITFunction(function), signature, constants, aligned)
    return triton.compile(source, GPUTarget("cuda", capability, 32))


def operands(rng, kind):
    """Their product is exact in any order, and in f16."""
    a, b = rng.integers(-2, 3, (M, K)), rng.integers(-2, 3, (N, K))
    return a.astype(DTYPES[kind]), b.astype(DTYPES[kind]), a @ b.T


@pytest.mark.parametrize(
    "capability, kind, by_rows, instruction",
    [
        (86, "bf16", True, "ldmatrix.sync.aligned.m8n8.x4.trans"),
        (87, "i8", False, "m16n8k32.row.col.satfinite.s32.s8.s8"),
        (89, "f8e4m3", False, "m16n8k32.row.col.f32.e4m3.e4m3"),
        (89, "f8e5m2", True, "m16n8k32.row.col.f32.e5m2.e5m2"),
    ],
)
def test_copies_by_threads(simulator, rng, capability, kind, by_rows, instruction):
    a, b, product = operands(rng, kind)
    c = poisoned((M, N), "i32" if kind == "i8" else "f32")
    types = ["*" + TRITONS_TYPES[kind]] * 2 + ["*i32" if kind == "i8" else "*fp32"]
    compiled = compile_by_triton(by_pointers, capability, types, SIDE=M, BK=BK, B_BY_ROWS=by_rows)
    assert instruction in compiled.asm["ptx"] and "cp.async.cg" in compiled.asm["ptx"]
    addresses = [simulator.upload(x) for x in (a, b.T.copy() if by_rows else b, c)]
    simulator.launch(compiled, *addresses, c_int(K))
    np.testing.assert_array_equal(simulator.download(addresses[2], c), product)


@pytest.mark.parametrize("capability, kind", [(120, "f16"), (120, "f8e4m3")])
def test_copies_by_tma(simulator, rng, capability, kind):
    a, b, product = operands(rng, kind)
    arrays = a, b, poisoned((M, N), "f16")
    types = [f"tensordesc<{TRITONS_TYPES[name]}[64, 64]>" for name in (kind, kind, "f16")]
    compiled = compile_by_triton(by_descriptors, capability, types, SIDE=M, BK=BK)
    assert all(x in compiled.asm["ptx"] for x in ("cp.async.bulk.tensor", "mma.sync", "stmatrix"))
    addresses = [simulator.upload(x) for x in arrays]
    described = map(simulator.describe, addresses, arrays, compiled.metadata.tensordesc_meta)
    simulator.launch(compiled, *(x for arguments in described for x in arguments), c_int(K))
    np.testing.assert_array_equal(simulator.download(addresses[2], arrays[2]), product)
