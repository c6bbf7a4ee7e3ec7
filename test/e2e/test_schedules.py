"""Each way of running a loop of matmuls gives the exact answer, and is really taken."""

import re

import numpy as np
import pytest
from harness import COMPILED, DTYPES, EXAMPLES, HOPPER, poisoned


def switch_flags(**switches):
    return [f"--switch={name}={value}" for name, value in switches.items()]


def multiply(run, rng, sizes, *flags, name="gemm_nt", element="f16", result="f32", **defines):
    """Small integers make every order of summation exact. Returns the variant that ran."""
    m, n, k = sizes
    a, b = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (n, k))
    if name == "gemm":
        stored, result = b.T.copy(), element
    else:
        stored, defines = b, {"OUT": result, **defines}
    arrays = run(
        EXAMPLES / f"{name}.tile",
        *flags,
        "--pad=c=0",
        defines={"T": element, **defines},
        a=a.astype(DTYPES[element]),
        b=stored.astype(DTYPES[element]),
        c=poisoned((m, n), result),
    )
    np.testing.assert_array_equal(arrays["c"], (a @ b.T).astype(DTYPES[result]))
    return arrays.variant


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("switches", "variant"),
    [
        ({"multicast": 1, "split": 1}, "aligned_paired"),
        ({"multicast": 1, "split": 1, "specialize": 0}, "aligned_paired"),
        ({"multicast": 1, "split": 1, "warps": 4}, "aligned_paired"),
        ({"multicast_columns": 2, "split": 1}, "aligned_paired"),
        ({"multicast_rows": 2, "multicast_columns": 4, "split": 1}, "aligned_paired"),
        ({"multicast_rows": 4, "multicast_columns": 2, "tail": 1}, "aligned_tail_paired"),
        ({"split": 2}, "aligned_split"),
        ({"split": 4, "specialize": 0}, "aligned_split"),
        ({"multicast": 0, "split": 1, "warps": 4, "overlap": 0}, "aligned"),
        ({"multicast": 0, "split": 1, "persistent": 0, "tma_store": 0}, "aligned"),
        ({"multicast": 0, "split": 1, "tma": 0, "trim": 0}, "aligned"),
    ],
    ids=str,
)
def test_switches(run, rng, switches, variant):
    # A grid of 5 x 3 leaves some blocks of a cluster with no program.
    flags = switch_flags(general=0, **switches)
    assert multiply(run, rng, (600, 264, 328), *flags, BM=128, BN=128, BK=64) == variant


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("name", ["gemm", "gemm_nt"])
@pytest.mark.parametrize("tile", [(128, 176, 64), (192, 128, 96), (64, 80, 48)], ids=str)
def test_tiles_that_are_no_power_of_two(run, rng, name, tile):
    defines = dict(zip(("BM", "BN", "BK"), tile, strict=True))
    multiply(run, rng, (300, 520, 200), *switch_flags(general=0), name=name, **defines)


def test_padding_takes_no_instructions(tilec):
    tile = [
        "-DBM=128",
        "-DBN=176",
        "-DBK=48",
        *switch_flags(general=0, multicast=0, split=1, widths=0),
    ]
    tilec("compile", EXAMPLES / "gemm_nt.tile", *tile, "-o", "k.ptx")
    ptx = (tilec.folder / "k.ptx").read_text()
    assert ptx.count("wgmma.mma_async") == ptx.count("m64n176k16") == 3


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("sizes", [(300, 257, 127), (300, 257, 128), (1, 255, 257)], ids=str)
@pytest.mark.parametrize("name", ["gemm", "gemm_nt"])
def test_unaligned_operands_are_repacked(run, rng, name, sizes):
    assert multiply(run, rng, sizes, name=name, BM=128, BN=128, BK=64) == "repacked"


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize(
    ("element", "result", "precision"),
    [
        ("bf16", "f32", "ieee"),
        ("f32", "f32", "tf32"),
        ("f8e4m3", "f32", "ieee"),
        ("f8e5m2", "f32", "fast"),
        ("i8", "i32", "ieee"),
        ("f64", "f64", "ieee"),
    ],
)
def test_types_on_tensor_cores(run, tilec, device, rng, element, result, precision):
    defines = {"PRECISION": precision, "BM": 64, "BN": 64, "BK": 32}
    multiply(run, rng, (100, 72, 160), element=element, result=result, **defines)
    words = [
        f"-D{name}={value}" for name, value in {"T": element, "OUT": result, **defines}.items()
    ]
    tilec("compile", EXAMPLES / "gemm_nt.tile", *words, "--target", device.target, "-o", "k.ptx")
    instruction = "wgmma" if device in HOPPER and element != "f64" else "mma.sync"
    assert instruction in (tilec.folder / "k.ptx").read_text()


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_skinny_call_picks_a_smaller_tile(run, rng):
    assert multiply(run, rng, (1, 128, 1024)).startswith("BM64_")


def test_choices_make_a_short_list(tilec):
    tilec("compile", EXAMPLES / "gemm_nt.tile", "-o", "k.ptx")
    # A dozen or so with a cost, two copies and their matmul, and the general one.
    entries = re.findall(r"\.entry (\w+)", (tilec.folder / "k.ptx").read_text())
    assert 6 < sum(not entry.endswith("_sum") for entry in entries) <= 20


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_a_choice_keeps_its_own_assertion(run, rng):
    source = """
        @kernel(grid=(cdiv(M, 64),))
        def k(a: f16[M, K], b: f16[K, 64], c: f32[M, 64], BK: const = tune(16, 128)):
            assert K % BK == 0
            m = program_id(0) * 64
            acc = zeros((64, 64), f32)
            for k in range(0, K // BK * BK, BK):
                acc += a[m : m + 64, k : k + BK] @ b[k : k + BK, 0:64]
            c[m : m + 64, 0:64] = acc
    """
    for depth, is_deep in ((1024, True), (1040, False)):
        a = rng.integers(-3, 4, (64, depth)).astype(np.float16)
        b = rng.integers(-3, 4, (depth, 64)).astype(np.float16)
        arrays = run(source, "--switch=split=1", a=a, b=b, c=poisoned((64, 64), "f32"))
        np.testing.assert_array_equal(arrays["c"], a.astype(np.float32) @ b.astype(np.float32))
        assert ("variant BK128_" in arrays.stdout) == is_deep


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_a_choice_whose_grid_would_be_empty_is_not_taken(run, rng):
    source = """
        @kernel(grid=(M // BM, N // BN))
        def k(a: f16[M, K], b: f16[K, N], c: f32[M, N],
              BM: const = tune(64, 128), BN: const = tune(64, 256)):
            assert M % BM == 0 and N % BN == 0
            m, n = program_id(0) * BM, program_id(1) * BN
            acc = zeros((BM, BN), f32)
            for k in range(0, K, 64):
                acc += a[m : m + BM, k : k + 64] @ b[k : k + 64, n : n + BN]
            c[m : m + BM, n : n + BN] = acc
    """
    a, b = rng.integers(-3, 4, (2, 64, 64))
    c = poisoned((64, 64), "f32")
    arrays = run(source, a=a.astype(np.float16), b=b.astype(np.float16), c=c)
    np.testing.assert_array_equal(arrays["c"], a @ b)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("switches", [{}, {"split": 2}, {"multicast": 1}], ids=str)
def test_operands_converted_and_scaled_before_the_matmul(run, rng, switches):
    source = """
        @kernel(grid=(cdiv(M, 64), cdiv(N, 64)))
        def k(a: f16[M, K], w: i8[N, K], scale: f16[K], c: f32[M, N]):
            m, n = program_id(0) * 64, program_id(1) * 64
            acc = c[m : m + 64, n : n + 64]
            for k in range(0, K, 64):
                left = a[m : m + 64, k : k + 64] * scale[k : k + 64]
                acc += left @ w[n : n + 64, k : k + 64].to(f16).T
            c[m : m + 64, n : n + 64] = acc
    """
    a, w = rng.integers(-3, 4, (200, 336)), rng.integers(-3, 4, (200, 336))
    scale, c = rng.integers(1, 4, 336), rng.integers(-9, 9, (200, 200))
    arrays = run(
        source,
        *switch_flags(**switches),
        a=a.astype(np.float16),
        w=w.astype(np.int8),
        scale=scale.astype(np.float16),
        c=c.astype(np.float32),
    )
    np.testing.assert_array_equal(arrays["c"], c + (a * scale) @ w.T)
    assert "variant aligned" in arrays.stdout


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_a_right_operand_converted_while_the_last_is_multiplied(run, rng):
    source = """
        @kernel(grid=(cdiv(M, 128), cdiv(N, 128)))
        def k(a: bf16[M, K], w: i8[K, N], c: f32[M, N]):
            m, n = program_id(0) * 128, program_id(1) * 128
            acc = zeros((128, 128), f32)
            for k in range(0, K, 64):
                acc += a[m : m + 128, k : k + 64] @ w[k : k + 64, n : n + 128].to(bf16)
            c[m : m + 128, n : n + 128] = acc
    """
    a, w = rng.integers(-3, 4, (300, 328)), rng.integers(-128, 128, (328, 272))
    c = poisoned((300, 272), "f32")
    arrays = run(source, a=a.astype(DTYPES["bf16"]), w=w.astype(np.int8), c=c)
    np.testing.assert_array_equal(arrays["c"], a @ w)
    assert "variant aligned" in arrays.stdout


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("stride", [64, 32])
def test_stores_in_a_loop_use_tma_only_if_they_cannot_meet(run, tilec, rng, stride):
    source = """
        @kernel(grid=(1,))
        def k(a: f16[64, K], b: f16[K, N], c: f32[64, N], STRIDE: const = 64):
            for n in range(0, N, STRIDE):
                acc = full((64, 64), n, f32)
                for k in range(0, K, 64):
                    acc -= a[0:64, k : k + 64] @ b[k : k + 64, n : n + 64]
                c[0:64, n : n + 64] = acc
    """
    a, b = rng.integers(-3, 4, (64, 136)), rng.integers(-3, 4, (136, 200))
    c, defines = poisoned((64, 200), "f32"), {"STRIDE": stride}
    arrays = run(source, defines=defines, a=a.astype(np.float16), b=b.astype(np.float16), c=c)
    np.testing.assert_array_equal(arrays["c"], np.arange(200) // stride * stride - a @ b)
    tilec("compile", "kernel.tile", f"-DSTRIDE={stride}", "-o", "k.ptx")
    ptx = (tilec.folder / "k.ptx").read_text()
    assert ("global.shared::cta" in ptx) == (stride == 64)
    assert "wgmma.wait_group.sync.aligned 1" in ptx  # The subtraction is the tensor cores' too.


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(("rows", "is_paired"), [(64, False), (168, False), (200, True)])
def test_no_spare_block_reads_what_its_partner_writes(run, rng, rows, is_paired):
    source = """
        @kernel(grid=(cdiv(M, 64),))
        def k(a: f16[M, K], b: f16[K, 64], c: f32[M, 64]):
            m = program_id(0) * 64
            acc = c[m : m + 64, 0:64]
            for k in range(0, K, 64):
                acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, 0:64]
            c[m : m + 64, 0:64] = acc
    """
    a, b, c = (rng.integers(-3, 4, shape) for shape in ((rows, 136), (136, 64), (rows, 64)))
    arrays = run(
        source,
        *switch_flags(multicast=1, split=1, tma_store=0),
        a=a.astype(np.float16),
        b=b.astype(np.float16),
        c=c.astype(np.float32),
    )
    np.testing.assert_array_equal(arrays["c"], c + a @ b)
    assert ("paired" in arrays.stdout) == is_paired


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_two_converted_operands_outlast_their_matmuls(run, rng):
    # The barrier between the matmuls comes before the wait for either.
    source = """
        @kernel(grid=(1,))
        def k(a: f16[128, K], w: i8[K, 64], v: i8[K, 64], c: f32[128, 64]):
            gate, up = zeros((128, 64), f32), zeros((128, 64), f32)
            for k in range(0, K, 64):
                x = a[:, k : k + 64]
                gate += x @ w[k : k + 64, :].to(f16)
                up += x @ v[k : k + 64, :].to(f16)
            c[:, :] = gate * up
    """
    a, (w, v) = rng.integers(-3, 4, (128, 512)), rng.integers(-3, 4, (2, 512, 64))
    arrays = run(
        source,
        *switch_flags(general=0, split=1),
        a=a.astype(np.float16),
        w=w.astype(np.int8),
        v=v.astype(np.int8),
        c=poisoned((128, 64), "f32"),
    )
    np.testing.assert_array_equal(arrays["c"], (a @ w) * (a @ v))


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_addresses_are_worked_out_beside_a_running_matmul(run, rng):
    # Their reduction needs shared memory, and must not take the converted operand's.
    source = """
        @kernel(grid=(1,))
        def k(a: f16[M, K], w: i8[K, 128], votes: i32[K], c: f32[64, 128]):
            acc = zeros((64, 128), f32)
            for k in range(0, K, 64):
                rows = sum(votes[k : k + 64][:, None] * (arange(64) & 1), 0) + arange(64)
                acc += a[rows, k : k + 64] @ w[k : k + 64, :].to(f16)
            c[:, :] = acc
    """
    a, w = rng.integers(-3, 4, (128, 256)), rng.integers(-3, 4, (256, 128))
    votes, places = rng.integers(0, 2, 256), np.arange(64)
    arrays = run(
        source,
        *switch_flags(general=0),
        a=a.astype(np.float16),
        w=w.astype(np.int8),
        votes=votes.astype(np.int32),
        c=poisoned((64, 128), "f32"),
    )
    steps = [slice(k, k + 64) for k in range(0, 256, 64)]
    expected = sum(a[votes[k].sum() * (places & 1) + places, k] @ w[k] for k in steps)
    np.testing.assert_array_equal(arrays["c"], expected)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_loop_that_no_producer_takes_has_room_of_its_own(run, rng):
    # The loops copy alike, but the branch keeps the second from the first one's ring.
    source = """
        @kernel(grid=(1,))
        def k(a: f16[128, K], b: f16[K, 256], c: f32[128, 256]):
            acc = zeros((128, 256), f32)
            for k in range(0, K, 64):
                acc += a[:, k : k + 64] @ b[k : k + 64, :]
            for k in range(0, K, 64):
                x = a[:, k : k + 64]
                if k == 64:
                    acc += a[:, 0:16] @ b[0:16, :]
                acc += x @ b[k : k + 64, :]
            c[:, :] = acc
    """
    a, b = rng.integers(-3, 4, (128, 192)), rng.integers(-3, 4, (192, 256))
    arrays = run(
        source,
        *switch_flags(general=0, tma_store=0),
        a=a.astype(np.float16),
        b=b.astype(np.float16),
        c=poisoned((128, 256), "f32"),
    )
    np.testing.assert_array_equal(arrays["c"], 2 * a @ b + a[:, :16] @ b[:16])


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("multicast", [0, 1])
@pytest.mark.parametrize("grid", [(1, 1), (3, 19), (18, 5), (6, 2), (17, 4)], ids=str)
@pytest.mark.parametrize("width", [32, 64])
def test_strips_reach_every_program(run, rng, width, grid, multicast):
    sizes = (64 * grid[0] - 3, width * grid[1] - 8, 64)
    flags = switch_flags(general=0, split=1, multicast=multicast)
    multiply(run, rng, sizes, *flags, BM=64, BN=width, BK=64)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(("element", "result"), [("f32", "f32"), ("i8", "i32"), ("f8e4m3", "f32")])
def test_threads_transpose_what_wgmma_cannot(run, device, rng, element, result):
    source = f"""
        @kernel(grid=(cdiv(M, 128), cdiv(N, 96)))
        def k(a: {element}[K, M], b: {element}[K, N], c: {result}[M, N]):
            m, n = program_id(0) * 128, program_id(1) * 96
            acc = zeros((128, 96), {result})
            for k in range(0, K, 32):
                left, right = a[k : k + 32, m : m + 128].T, b[k : k + 32, n : n + 96]
                acc = dot(left, right, acc, precision="fast")
            c[m : m + 128, n : n + 96] = acc
    """
    a, b = rng.integers(-3, 4, (100, 144)), rng.integers(-3, 4, (100, 112))
    arrays = run(
        source,
        *["--profile"] * (device.kind == "sim"),
        a=a.astype(DTYPES[element]),
        b=b.astype(DTYPES[element]),
        c=poisoned((144, 112), result),
    )
    np.testing.assert_array_equal(arrays["c"], a.T @ b)
    if device.kind == "sim" and element == "f32":
        # An f32 left operand is read straight into fragments, which takes two wavefronts for each
        # of a warp's 16 reads. There are 4 blocks of 8 warps, and 4 iterations.
        excess = re.findall(r"conflicts: (\d+) .*:[67]\n", arrays.stdout)
        assert "wgmma" in arrays.stdout
        assert sum(map(int, excess)) == 4 * 8 * 4 * 16


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize("rows", [192, 256])
def test_no_spare_block_reads_a_pointer_that_its_partner_writes(run, rng, rows):
    source = """
        @kernel(grid=(m // 64,))
        def k(a: ptr[f16], b: ptr[f16], c: ptr[f16], m: i32):
            i, j = program_id(0) * 64 + arange(64)[:, None], arange(128)[None, :]
            acc = zeros((64, 128), f32)
            for k in range(0, 128, 32):
                d = k + arange(32)
                acc += load(a + i * 128 + d[None, :]) @ load(b + d[:, None] * 128 + j)
            store(c + i * 128 + j, acc)
    """
    a, b = (rng.integers(-3, 4, (size, 128)).astype(np.float16) for size in (rows, 128))
    arrays = run(source, *switch_flags(multicast=1, split=1), a=a, b=b, c="@a", m=rows)
    np.testing.assert_array_equal(arrays["a"], a @ b)
    assert ("paired" in arrays.stdout) == (rows == 256)
