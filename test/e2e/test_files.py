"""Ordinary source files and .npy files just work, and bad ones are explained."""

import io

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES, INTERPRETER, SAVED_AS_F32, SIMULATORS, assert_same

COPY = """\
@kernel(grid=(L,))
def copy(x: T[L, M, N], y: T[L, M, N], T: const = f64):
    i = program_id(0)
    y[i, 0:8, 0:8] = x[i, 0:8, 0:8]
"""
CHINESE = COPY.replace("    i =", '    """复制一个张量。"""\n    # 每个程序一层\n    i =')


def copy(tilec, x, type_name="f64", status=0):
    """Runs the copy on an array or on a file's bytes; gives the copy, or else the error."""
    (tilec.folder / "x.npy").write_bytes(x if isinstance(x, bytes) else npy_bytes(x))
    words = [
        tilec.file(COPY),
        *INTERPRETER.flags,
        f"-DT={type_name}",
        "x=x.npy",
        "--save",
        "y=y.npy",
    ]
    result = tilec("run", *words, status=status)
    return result.stderr if status else np.load(tilec.folder / "y.npy")


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + bytes(64)


@pytest.fixture
def x(rng):
    return rng.integers(0, 100, (2, 3, 5)).astype(np.float64)


@pytest.mark.parametrize(
    "text",
    [
        COPY.replace("\n", "\r\n"),
        "\ufeff" + COPY,
        COPY.replace("    ", "\t"),
        COPY.rstrip(),
        CHINESE,
        "\ufeff" + CHINESE.replace("    ", "\t").rstrip().replace("\n", "\r\n"),
    ],
    ids=["crlf", "bom", "tabs", "no-final-newline", "chinese", "all-at-once"],
)
def test_ordinary_source(tilec, x, text):
    path = tilec.folder / "copy.tile"
    path.write_bytes(text.encode())
    assert_same(tilec.run(INTERPRETER, path, x=x, save=["y"])["y"], x)


@pytest.mark.parametrize("device", [INTERPRETER, *SIMULATORS], ids=str)
def test_awkward_paths(tilec, device, x):
    folder = tilec.folder / 'my "内核" $(kernels); a=b'
    folder.mkdir()
    (folder / "the copy.tile").write_text(COPY)
    np.save(folder / "in put.npy", x)
    words = [f"x={folder}/in put.npy", "--save", f"y={folder}/out put.npy", *device.flags]
    tilec("run", folder / "the copy.tile", *words)
    assert_same(np.load(folder / "out put.npy"), x)


def test_awkward_paths_reach_a_cubin(tilec):
    folder = tilec.folder / 'my "内核" $(kernels); \\n'
    folder.mkdir()
    (folder / "the copy.tile").write_text(COPY)
    tilec("compile", folder / "the copy.tile", "-o", folder / "the copy.cubin")
    assert (folder / "the copy.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_misspelt_name_gets_a_suggestion(tilec):
    source = tilec.file(COPY.replace("program_id", "progam_id"))
    lines = tilec("compile", source, "-o", "out.mlir", status=1).stderr.splitlines()
    assert lines[0].startswith("kernel.tile:3:9: error: ") and "'program_id'" in lines[0]
    assert lines[1:] == ["    i = progam_id(0)", "        ^"]


def test_a_shape_error_prints_both_shapes(tilec):
    source = tilec.file(COPY.replace("= x[i, 0:8, 0:8]", "= x[i, 0:8, 0:4] + x[i, 0:2, 0:8]"))
    first = tilec("compile", source, "-o", "out.mlir", status=1).stderr.splitlines()[0]
    assert first.startswith("kernel.tile:4:") and "[8, 4]" in first and "[2, 8]" in first


@pytest.mark.parametrize("code", "?bBhHiIqQefdgFDG")
@pytest.mark.parametrize(("endianness", "order"), ["<F", ">C"])
def test_every_number_type(tilec, x, code, endianness, order):
    dtype = np.dtype(code).newbyteorder(endianness)
    array = (x - 50 if dtype.kind in "ifc" else x).astype(dtype, order=order)
    assert_same(copy(tilec, array), array.real.astype(np.float64))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_version(tilec, x, version):
    assert_same(copy(tilec, npy_bytes(x, (version, 0))), x)


def test_a_header_from_another_writer(tilec):
    header = '{"shape":(1L,2L,4L,),"descr":"=f8","fortran_order":False}'
    assert_same(copy(tilec, with_header(header)), np.zeros((1, 2, 4)))


@pytest.mark.parametrize("type_name", DTYPES)
def test_files_are_converted_and_saved_in_the_views_type(tilec, x, type_name):
    dtype = DTYPES[type_name]
    x = x + (0.0 if type_name[0] in "iu" else 0.25)
    y = copy(tilec, x, type_name)
    assert y.dtype == (np.float32 if dtype in SAVED_AS_F32 else dtype)
    assert_same(y, x.astype(dtype))


@pytest.mark.parametrize("code", ["<f2", ">f4", "<f8"])
def test_a_file_of_the_views_type_keeps_its_bits(tilec, code):
    width = int(code[2])
    bits = ~np.arange(3, dtype=f"u{width}")  # Negative NaNs with payloads.
    np.save(tilec.folder / "x.npy", bits.astype(f"{code[0]}u{width}").view(code))
    source = tilec.file(f"@kernel(grid=(1,))\ndef idle(x: f{8 * width}[N]):\n    pass\n")
    tilec("run", source, *INTERPRETER.flags, "x=x.npy", "--save=x=y.npy")
    assert_same(np.load(tilec.folder / "y.npy").view(bits.dtype), bits)


def test_wide_integers_are_exact(tilec):
    x = np.array([[[2**64 - 1, 2**53 + 1]]], np.uint64)
    assert_same(copy(tilec, x, "u64"), x)
    assert_same(copy(tilec, x.astype(np.longdouble), "u64"), x)


@pytest.mark.parametrize("type_name", ["i8", "u16", "i64", "u64"])
def test_floats_fill_an_integer_view_up_to_its_limits(tilec, type_name):
    limits = np.iinfo(DTYPES[type_name])
    least, past = float(limits.min), float(limits.max + 1)
    x = np.array([[[least, -0.0, np.floor(np.nextafter(past, 0))]]])
    assert_same(copy(tilec, x, type_name), x.astype(limits.dtype))
    for outside in (past, np.floor(np.nextafter(least, -np.inf))):
        error = copy(tilec, np.array([[[outside]]]), type_name, status=1)
        assert f"element 0 is {outside:.17g}, which does not fit {type_name}" in error


GOOD = npy_bytes(np.zeros((2, 3, 5)))
HEADER = "{'descr': '<f8', 'fortran_order': False, 'shape': (1, 1, 1)}"
BAD_FILES = {
    "it is empty": b"",
    "not a .npy file": b"1, 2, 3\n",
    ".npz archive": b"PK\3\4" + bytes(40),
    "cut short inside its header": GOOD[:40],
    "line endings were converted": GOOD.replace(b"\n", b"\r\n"),
    "needs 240 bytes of data, but there are 239": GOOD[:-1],
    "version is 4.0": GOOD[:6] + b"\4" + GOOD[7:],
    "'<U1' is not one of NumPy's number types": np.full((1, 1, 1), "a"),
    "'|O' is not": np.full((1, 1, 1), None),
    "records": np.zeros((1, 1, 1), [("a", "f4")]),
    "save bf16 and fp8 as float32": np.zeros((1, 1, 1), ml_dtypes.bfloat16),
    "element 1 has an imaginary part": np.array([[[1, 2j]]]),
    "element 1 is 256, which does not fit u8": np.array([[[1, 256]]]),
    "element 0 is -1, which does not fit u8": np.array([[[-1]]], np.int8),
    "element 1 is 2.5, which does not fit u8": np.array([[[1, 2.5]]], np.float16),
    "element 0 is nan, which does not fit u8": np.array([[[np.nan]]]),
    "element 0 is inf, which does not fit u8": np.array([[[np.inf]]], np.complex64),
    "is 18446744073709551615, which does not fit u8": np.array([[[2**64 - 1]]], np.uint64),
    "its shape is [3, 5], but the view's is [L, M, N]": np.zeros((3, 5)),
    "its shape is [], but": np.zeros(()),
    "has no 'shape'": with_header("{'descr': '<f8', 'fortran_order': False}"),
    "unknown key 'size'": with_header(HEADER.replace("shape", "size")),
    "expected True or False at byte 44": with_header(HEADER.replace("False", "0")),
    "expected a size": with_header(HEADER.replace("(1,", "(-1,")),
    "more than 2^63 bytes": with_header(HEADER.replace("1, 1", f"{2**40}, {2**40}")),
    "more than 64 axes": with_header(HEADER.replace("(", "(" + "1," * 64)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files(tilec, cause):
    error = copy(tilec, BAD_FILES[cause], "u8", status=1)
    assert error.startswith("tilec: error: cannot use 'x.npy' for 'x': ") and cause in error
    assert not (tilec.folder / "y.npy").exists()
