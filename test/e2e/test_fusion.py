"""--tile-fuse: fused graphs against unfused ones and NumPy, and merges that must not be made."""

import re
from pathlib import Path

import numpy as np
import pytest
from graph_chains import random_chain
from harness import (
    COMPILED,
    DTYPES,
    EXAMPLES,
    HOPPER,
    INTERPRETER,
    SIMULATORS,
    assert_rounded,
    assert_same,
    poisoned,
)

ALWAYS = "--switch", "fuse=2"
BF16 = DTYPES["bf16"]
KERNELS = """
@kernel(grid=(cdiv(M, 64), cdiv(N, 32)))
def linear(x: T[M, K], w: T[N, K], y: T[M, N], T: const):
    m, n, acc = program_id(0) * 64, program_id(1) * 32, zeros((64, 32))
    for k in range(0, K, 32):
        acc += x[m : m + 64, k : k + 32] @ w[n : n + 32, k : k + 32].T
    y[m : m + 64, n : n + 32] = acc

@kernel(grid=(M, cdiv(N, 128)))
def shift(x: T[M, N], bias: T[N], y: T[M, N], T: const):
    i, n = program_id(0), program_id(1) * 128
    y[i, n : n + 128] = maximum(x[i, n : n + 128] + bias[n : n + 128], 0)

@kernel(grid=(cdiv(M, 4), cdiv(N, 16)))
def add(x: T[M, N], z: T[M, N], y: T[M, N], T: const):
    m, n = program_id(0) * 4, program_id(1) * 16
    y[m : m + 4, n : n + 16] = x[m : m + 4, n : n + 16] + z[m : m + 4, n : n + 16] + 1

@kernel(grid=(cdiv(M, 4), cdiv(N, 16)))
def below(x: T[M, N], y: T[M, N], T: const):
    m, n = program_id(0) * 4, program_id(1) * 16
    y[m : m + 4, n : n + 16] = x[m + 1 : m + 5, n : n + 16]

@kernel(grid=(M,))
def running(x: T[M, N], y: T[M, N], T: const):
    for n in range(0, N, 16):
        y[program_id(0), n : n + 16] = x[program_id(0), n : n + 16] + y[program_id(0), n - 16 : n]

@kernel(grid=(M,))
def center(x: T[M, N], y: T[M, N], T: const):
    row = x[program_id(0), :]
    y[program_id(0), :] = row - max(row)
"""


def graph(parameters, *lines):
    return f"{KERNELS}\n@graph\ndef g({parameters}):\n" + "".join(f"    {s}\n" for s in lines)


def fuse(tilec, source):
    """The fused graph, as a file that the interpreter runs."""
    result = tilec("compile", tilec.file(source), *ALWAYS, "--pipeline=tile-fuse", "-o", "g.mlir")
    assert "left unfused" not in result.stderr
    return Path("g.mlir")


def calls(result):
    return re.findall(r"(?m)^  call (\w+?)(?:_\d+)?,", result.stdout)


def temporary_bytes(result):
    return int(re.search(r"(\d+) bytes of temporaries", result.stdout)[1])


def integers(rng, *shape):
    return rng.integers(-3, 4, shape).astype(np.float16)


def below(x):
    return np.pad(x[1:], ((0, 1), (0, 0)))


def normed(x, w):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w.astype(np.float64)


@pytest.mark.parametrize("device", COMPILED, ids=str)
def test_three_grids_become_one(run, rng):
    x, residual, w = (rng.standard_normal(s).astype(BF16) for s in ((9, 531), (9, 531), 531))
    source, y = EXAMPLES / "graphs/add_norm_fp8.tile", poisoned((9, 531), "f8e4m3")
    got = run(source, defines={"M": 9}, x=x, residual=residual, w=w, y=y)
    assert calls(got) == ["add_rmsnorm_quantize"] and not temporary_bytes(got)
    exact = 16 * normed(x + residual, w)
    assert_rounded(got["y"], exact, np.abs(exact) * 2**-8)


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("columns", [40, 37])
def test_an_epilogue(run, rng, columns):
    source = graph(
        "x: f16[M, K], w: f16[N, K], b: f16[N], r: f16[M, N], y: f16[M, N]",
        "t, u = empty_like(y), empty_like(y)",
        "linear(x, w, t)",
        "shift(t, b, u)",
        "add(r, u, y)",
    )
    x, w, b = integers(rng, 70, 48), integers(rng, columns, 48), integers(rng, columns)
    r = integers(rng, 70, columns)
    got = run(source, x=x, w=w, b=b, r=r, y="@r")
    assert calls(got) == ["linear_shift_add"] and not temporary_bytes(got)
    assert_same(got["r"], r + np.maximum(x @ w.T + b, 0) + 1)


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (ALWAYS, ["rmsnorm_linear_x3"]),
        ((), ["rmsnorm", "linear_x3"]),
        (("--no-fuse",), ["rmsnorm", "linear", "linear", "linear"]),
    ],
)
def test_a_norm_and_its_projections(run, rng, flags, expected):
    shapes = {"x": (19, 264), "w": 264, "wq": (72, 264), "wk": (40, 264), "wv": (40, 264)}
    inputs = {name: rng.standard_normal(shape).astype(BF16) for name, shape in shapes.items()}
    outputs = {name: poisoned((19, shapes[f"w{name}"][0]), "bf16") for name in "qkv"}
    defines = {"BM": 64, "BN": 32, "BK": 64, "K": 264}
    got = run(EXAMPLES / "graphs/norm_qkv.tile", *flags, defines=defines, **inputs, **outputs)
    assert calls(got) == expected
    rows = normed(inputs["x"], inputs["w"])
    for name in outputs:
        weights = inputs[f"w{name}"].astype(np.float64).T
        assert_rounded(got[name], rows @ weights, np.abs(rows) @ np.abs(weights) * 2**-10)


def test_deep_projections_are_split_rather_than_joined(tilec):
    words = "M=16 K=65536 N=64 P=64 -DBM=64 -DBN=32 -DBK=128 --kernel norm_qkv".split()
    report = tilec("explain", EXAMPLES / "graphs/norm_qkv.tile", *words).stdout
    assert (
        len(re.findall(r"this call launches linear_\d+, variant aligned_(?:split|tail)", report))
        == 3
    )


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_recomputed_operand_is_zero_past_its_edges(run, rng):
    source = graph(
        "x: f16[M, K], y: f16[M, M]", "t = empty_like(x)", "add(x, x, t)", "linear(t, t, y)"
    )
    x = integers(rng, 9, 21)
    got = run(source, *ALWAYS, x=x, y=poisoned((9, 9), "f16"))
    assert calls(got) == ["add_linear"]
    assert_same(got["y"], (2 * x + 1) @ (2 * x + 1).T)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_values_that_are_still_needed_are_stored(run, rng):
    source = graph(
        "x: f16[M, 45], h: f16[M, 45], y: f16[M, 45]",
        "t = empty_like(x)",
        "add(x, x, h)",
        "center(h, t)",
        "add(t, x, x)",
        "below(t, y)",
    )
    x, blank = integers(rng, 7, 45), poisoned((7, 45), "f16")
    got = run(source, x=x, h=blank, y=blank)
    assert calls(got) == ["add_center_add", "below"] and temporary_bytes(got) >= x.nbytes
    t = 2 * (x - x.max(1, keepdims=True))
    assert_same(got["h"], 2 * x + 1)
    assert_same(got["x"], t + x + 1)
    assert_same(got["y"], below(t) + np.float16(0))


@pytest.mark.parametrize("device", HOPPER, ids=str)
@pytest.mark.parametrize(("y", "expected"), [(None, ["linear_add"]), ("@x", ["linear", "add"])])
def test_aliased_arguments_take_the_unfused_calls(run, rng, y, expected):
    source = graph(
        "x: f16[M, N], w: f16[N, N], y: f16[M, N]",
        "t = empty_like(x)",
        "linear(x, w, t)",
        "add(t, x, y)",
    )
    x, w = integers(rng, 20, 72), integers(rng, 72, 72)
    got = run(source, x=x, w=w, y=y or poisoned((20, 72), "f16"))
    assert calls(got) == expected
    assert_same(got["x" if y else "y"], x @ w.T + x + 1)


@pytest.mark.parametrize(
    ("first_store", "second"),
    [
        ("y[i, :] = x[i, :]", "once"),
        ("for n in range(0, N, 16): y[i, n : n + 16] = x[i, n : n + 16]", "negate"),
    ],
)
@pytest.mark.parametrize("z", [None, "@y"])
def test_a_second_output_may_replace_the_first(tilec, rng, first_store, second, z):
    source = graph(
        "x: f16[M, N], y: f16[M, N], z: f16[M, N], out: f16[M, N]",
        "both(x, y, z)",
        f"{second}(y, out)",
    )
    source = f"""
@kernel(grid=(M,))
def both(x: f16[M, N], y: f16[M, N], z: f16[M, N]):
    i = program_id(0)
    {first_store}
    z[i, :] = arange(N)

@kernel(grid=(M,))
def negate(x: f16[M, N], y: f16[M, N]):
    y[program_id(0), :] = 0 - x[program_id(0), :]

@kernel(grid=(M,))
def once(x: f16[M, N], y: f16[M, N]):
    row = x[program_id(0), :]
    for _ in range(1):  # So it cannot be the guest.
        y[program_id(0), :] = 0 - row
{source}"""
    assert "tile.fused_from" in (tilec.folder / fuse(tilec, source)).read_text()
    x, blank = integers(rng, 3, 21), poisoned((3, 21), "f16")
    got = tilec.run(INTERPRETER, Path("g.mlir"), x=x, y=blank, z=z or blank, out=blank)["out"]
    assert_same(got, 0 - (np.tile(np.arange(21), (3, 1)) if z else x))


@pytest.mark.parametrize(
    "lines",
    [
        ["add(x, x, x)", "below(x, y)"],  # Other programs read what one writes.
        ["below(x, t)", "add(t, t, x)"],  # One overwrites what others read.
        ["linear(x, x, t)", "center(t, y)"],  # No program has a whole row.
        ["add(x[1:], x[1:], t[1:])", "add(t, t, y)"],  # A part is read as it was.
        ["add(x, x, t)", "below(y, x)", "linear(t, y, x)"],  # The source has changed.
        ["running(x, t)", "linear(t, x, y)"],  # Each iteration reads the one before.
        ["linear(x, x, y)", "linear(y, y, x)"],  # The calls are not independent.
    ],
    ids=lambda lines: ";".join(lines),
)
def test_these_must_not_fuse(tilec, lines):
    source = graph("x: f16[N, N], y: f16[N, N]", "t = zeros_like(x)", *lines)
    assert "tile.fused_from" not in (tilec.folder / fuse(tilec, source)).read_text()


@pytest.mark.parametrize(
    ("read", "fuses"),
    [
        ("flag[0]", True),
        ("atomic_add(flag[0], 0, sem='acquire')", False),
        ("load(flag[0], volatile=True)", False),
    ],
)
def test_no_read_moves_before_a_wait(tilec, read, fuses):
    """Another stream may fill `z` and then raise the flag."""
    source = f"""
@kernel(grid=1)
def wait(flag: i32[1], x: f16[M, N]):
    if {read} == 0:
        x[0, 0] = 0
""" + graph(
        "flag: i32[1], x: f16[M, 8], z: f16[M, 16], y: f16[M, 16]",
        "t = empty_like(y)",
        "center(z, t)",
        "wait(flag, x)",
        "add(t, z, y)",
    )
    assert ("tile.fused_from" in (tilec.folder / fuse(tilec, source)).read_text()) == fuses


def check_chain(chain, got):
    for name, expected in chain.expected.items():
        np.testing.assert_allclose(got[name], expected, 1e-3, 1e-3, err_msg=chain.source)


def test_random_chains_on_the_interpreter(tilec):
    merges = 0
    for chain in (random_chain(seed, loops=seed % 3 == 0) for seed in range(150)):
        merges += (tilec.folder / fuse(tilec, chain.source)).read_text().count("tile.fused_from = ")
        check_chain(chain, tilec.run(INTERPRETER, Path("g.mlir"), **chain.arguments))
    assert merges >= 100


@pytest.mark.parametrize("device", COMPILED, ids=str)
@pytest.mark.parametrize("seed", range(1000, 1004))
def test_random_chains(run, device, seed):
    chain = random_chain(seed + 100 * (device.target == "sm_80"))
    size = {"N": len(chain.arguments["w"])}
    check_chain(
        chain, run(chain.source, "--kernel=chain", *ALWAYS, defines=size, **chain.arguments)
    )


def test_a_merge_that_does_not_compile_is_given_up(tilec):
    source = """
@kernel(grid=(cdiv(M, 128), cdiv(N, 256)), warps=4)
def fill(y: f32[M, N]):
    m, n = program_id(0) * 128, program_id(1) * 256
    y[m : m + 128, n : n + 256] = 1

@kernel(grid=(cdiv(N, 32),))
def waves(y: f32[N]):
    i = program_id(0) * 32
    y[i : i + 32] = sin(sin(sin(sin(sin(sin(y[i : i + 32]))))))

@graph
def g(x: f32[N]):
    fill(x.reshape(3, -1))
    waves(x.reshape(3, -1).reshape(-1))
"""
    words = "run", tilec.file(source), "--device=sim", "--check", "N=15"
    result = tilec(*words)
    assert calls(result) == ["fill", "waves"]
    assert "warning: the graphs are left unfused" in result.stderr


def test_a_later_iteration_overwrites_an_earlier_store(tilec, rng):
    source = """
@kernel(grid=(1,))
def mirror(x: f16[N, N], y: f16[N, N]):
    for i in range(N):
        for j in range(N):
            y[i, j] = x[i, j]
            y[j, i] = 7

@kernel(grid=(N,))
def scan(x: f16[N, N], y: f16[N, N]):
    y[program_id(0), :] = cumsum(x[program_id(0), :])
"""
    source += graph("x: f16[N, N], y: f16[N, N]", "t = empty_like(x)", "mirror(x, t)", "scan(t, y)")
    x = integers(rng, 5, 5)
    got = tilec.run(INTERPRETER, fuse(tilec, source), x=x, y=poisoned((5, 5), "f16"))["y"]
    assert_same(got, np.where(np.tri(5, k=-1), x, 7).cumsum(1))


def test_a_consumer_measures_a_smaller_view(tilec, rng):
    source = """
@kernel(grid=(M,))
def measure(x: f16[M, N], ends: i32[1], y: f16[M, N]):
    y[program_id(0), :] = x[program_id(0), :] + len(view(x[1 : ends[0]]))
"""
    parameters = "x: f16[M, N], ends: i32[1], y: f16[M, N]"
    source += graph(parameters, "t = empty_like(x)", "add(x, x, t)", "measure(t, ends, y)")
    x, y = integers(rng, 5, 9), poisoned((5, 9), "f16")
    got = tilec.run(INTERPRETER, fuse(tilec, source), x=x, ends=np.int32([4]), y=y)["y"]
    assert_same(got, 2 * x + 4)


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_no_call_moves_past_one_that_makes_a_pointer(run, rng):
    source = """
@kernel(grid=(1,))
def note(p: ptr[f16], table: i64[1]):
    table[0] = p.to(i64)

@kernel(grid=(1,))
def poke(table: i64[1]):
    store(table[0].to(ptr[f16]), 100)
"""
    source += graph(
        "x: f16[M, N], y: f16[M, N]",
        "t, table = empty_like(x), empty(1, i64)",
        "note(t, table)",
        "add(x, x, t)",
        "poke(table)",
        "add(t, t, y)",
    )
    x = integers(rng, 3, 9)
    t = 2 * x + 1
    t[0, 0] = 100
    assert_same(run(source, "--kernel=g", x=x, y=poisoned((3, 9), "f16"))["y"], 2 * t + 1)


def test_a_merged_kernel_does_not_take_a_graphs_name(tilec, rng):
    source = graph("x: f16[M, N]", "add(x, x, x)", "add(x, x, x)")
    x = integers(rng, 3, 9)
    got = tilec.run(INTERPRETER, fuse(tilec, source.replace("def g(", "def add_add_1(")), x=x)
    assert_same(got["x"], 4 * x + 3)


def test_a_producer_of_one_element_in_another_shape(tilec):
    source = """
@kernel(grid=(1,))
def double(x: f16[1], y: f16[1]):
    y[0] = 2 * x[0]
"""
    source += graph(
        "x: f16[1], y: f16[1, 1]", "t = empty_like(x)", "double(x, t)", "running(t[None], y)"
    )
    got = tilec.run(INTERPRETER, fuse(tilec, source), x=np.float16([3]), y=poisoned((1, 1), "f16"))
    assert_same(got["y"], [[6]])


TUNED = """
@kernel(grid=(cdiv(M, BM) * cdiv(N, BN),))
def tuned(x: f16[M, K], w: f16[N, K], r: f16[M, N], y: f16[M, N],
          S: const = 1, BM: const = 64, BN: const = tune(256, 32)):
    m, n = program_id(0) // cdiv(N, BN) * BM, program_id(0) % cdiv(N, BN) * BN
    acc = zeros((BM, BN))
    for k in range(0, K, 64):
        acc += x[m : m + BM, k : k + 64] @ w[n : n + BN, k : k + 64].T
    y[m : m + BM, n : n + BN] = S * acc + max(r[m : m + BM, :], 1)[:, None]
"""
TUNED_PARAMETERS = "x: f16[M, 128], w: f16[256, 128], r: f16[M, 256], y: f16[M, 256]"


def test_a_choice_that_needs_another_guard_is_left_out(tilec, rng):
    source = TUNED + graph(
        TUNED_PARAMETERS, "t = empty_like(y)", "tuned(x, w, r, t)", "add(t, t, y)"
    )
    x, w, r = integers(rng, 5, 128), integers(rng, 256, 128), integers(rng, 5, 256)
    got = tilec.run(SIMULATORS[0], source, "--kernel=g", x=x, w=w, r=r, y="@r")
    assert calls(got) == ["tuned_add"]
    assert_same(got["r"], 2 * (x @ w.T + r.max(1, keepdims=True)) + 1)


def test_a_choice_does_not_take_another_merge_of_its_name(tilec, rng):
    source = TUNED + graph(
        TUNED_PARAMETERS,
        "t, u = empty_like(y), empty_like(y)",
        "if M < 9:",
        "    tuned(x, w, r, t, BM=128)",
        "    center(t, y)",
        "else:",
        "    tuned(x, w, r, u, S=2)",
        "    center(u, y)",
    )
    x, w, r = integers(rng, 5, 128), integers(rng, 256, 128), integers(rng, 5, 256)
    got = tilec.run(SIMULATORS[0], source, "--kernel=g", x=x, w=w, r=r, y=poisoned((5, 256), "f16"))
    assert calls(got) == ["tuned_center"]
    t = x @ w.T
    assert_same(got["y"], t - t.max(1, keepdims=True))


def test_every_target_makes_the_same_merges(tilec):
    """A module has one list of kernels, and one graph, for all its images."""
    source = """
        from tilec.norms import rmsnorm

        @kernel(grid=(cdiv(M, 64), cdiv(N, 64)))
        def linear(x: bf16[M, K], w: bf16[N, K], y: f32[M, N]):
            m, n, acc = program_id(0) * 64, program_id(1) * 64, zeros((64, 64))
            for k in range(0, K, 64):
                acc += x[m : m + 64, k : k + 64] @ w[n : n + 64, k : k + 64].T
            y[m : m + 64, n : n + 64] = acc

        @graph
        def g(x: f32[M, K], gain: f32[K], w: bf16[N, K], y: f32[M, N]):
            normed = empty_like(x, bf16)
            rmsnorm(x, gain, normed)
            linear(normed, w, y)
    """
    graphs = set()
    for target in ["sm_90a", "sm_80", "sm_87", "aarch64"]:
        flags = "--kernel=g", f"--target={target}", "--pipeline=tile-fuse", "-o", "g.mlir"
        tilec("compile", tilec.file(source), *flags)
        text = (tilec.folder / "g.mlir").read_text()
        graphs.add(tuple(re.findall(r"tile\.(?:if|call) .*?(?= loc|$)", text, re.MULTILINE)))
    assert len(graphs) == 1 and any("rmsnorm" in step for step in graphs.pop())
