"""@graph functions: their views, temporaries, calls and checks. test_fusion.py has fusion."""

import re

import numpy as np
import pytest
from harness import CPU, GPUS, INTERPRETER, SIMULATORS, assert_same, poisoned

ONE_OF_EACH = pytest.mark.parametrize("device", [INTERPRETER, CPU, SIMULATORS[0], GPUS[0]], ids=str)
KERNELS = """
@kernel(grid=(M, cdiv(N, B)))
def axpy(x: T[M, N], y: T[M, N], a: f32 = 2, T: const = f16, B: const = 16):
    i, n = program_id(0), program_id(1) * B
    y[i, n : n + B] += a * x[i, n : n + B]
"""


def graph(text):
    return KERNELS + re.sub(r"(?m)^    ", "", text)


def integers(rng, *shape):
    return rng.integers(-9, 9, shape).astype(np.float32)


def test_views(run, rng):
    source = graph("""
    @graph
    def g(x: f32[A, B, C], y: f32[A, B, C], z: f32[P, Q], k: i32):
        axpy(x[1], y[k])
        axpy(x[:, k, 1:], y[:, 0, : C - 1], 3)
        axpy(x[0, ::2], y[2, : cdiv(B, 2)], a=k)
        axpy(x.permute(1, 0, 2)[1], y[:, 2], a=-0.5)
        axpy(x[2, 1][None], y[0, k : k + 1], B=64)
        axpy(x.reshape(-1, C)[1:], y.reshape(A * B, C)[: A * B - 1])
        axpy(z[:, 2:].reshape(P, 2, -1)[:, 1], z[:, 2:].reshape(P, 2, -1)[:, 1])
    """)
    x, y, z = integers(rng, 3, 5, 19), integers(rng, 3, 5, 19), integers(rng, 4, 12)
    got = run(source, "--pad", "z=3", x=x, y=y, z=z, k=1)
    y[1] += 2 * x[1]
    y[:, 0, :-1] += 3 * x[:, 1, 1:]
    y[2, :3] += x[0, ::2]
    y[:, 2] -= x[:, 1] / 2
    y[0, 1] += 2 * x[2, 1]
    y.reshape(-1, 19)[:-1] += 2 * x.reshape(-1, 19)[1:]
    z[:, 7:] *= 3
    assert_same(got["y"], y)
    assert_same(got["z"], z)


@pytest.mark.parametrize(
    "view",
    [
        "{}[:, 1:2].reshape(1, A, C)[0]",
        "{}[:, 1:2, :4].reshape(1, -1, 1, 4)[0, :, 0]",
        "{}[:, :, 1:].reshape(1, A, B, 1, C - 1)[0, :, 2, 0]",
        "{}[1, :, 2:].reshape(1, B, C - 2, 1)[0, 3]",
        "{}[1, :, 2:3].reshape(1, -1, 1)[0]",
        "{}[1:2, 2:3, 3:4].reshape(1, 1)",
        "{}[1:2, 2:3].reshape(-1, 2)",
        "{}[..., 1:].reshape(A * B, C - 1).reshape(len(x.reshape(-1, C)), 1, -1)[:, 0]",
        "{}[0:3:2, None].reshape(2, 1, -1)[:, 0]",
    ],
)
def test_a_reshape_ignores_the_strides_of_axes_of_size_1(tilec, rng, view):
    source = graph(f"""
    @graph
    def g(x: f32[A, B, C], y: f32[A, B, C]):
        axpy({view.format("x")}, {view.format("y")})
    """)
    x, y = integers(rng, 3, 5, 6), integers(rng, 3, 5, 6)
    got = tilec.run(INTERPRETER, source, x=x, y=y)["y"]
    places = np.arange(x.size).reshape(x.shape)
    chosen = eval(view.format("places"), dict(zip("ABC", x.shape, strict=True), places=places, x=x))
    y.flat[chosen] += 2 * x.flat[chosen]
    assert_same(got, y)


@ONE_OF_EACH
@pytest.mark.parametrize("rows", [0, 2, 7])
def test_branches_loops_and_helpers(run, rng, rows):
    source = graph("""
    def doubled(x):
        t = zeros_like(x)
        axpy(x, t)
        return t

    @graph
    def g(x: f32[M, N], y: f32[M, N], a: f64 = 3):
        for _ in range(3):
            x = doubled(x)
        if M < 4:
            assert M != 3
            axpy(x, y, a)
        elif N > 100:
            axpy(x[100:], y[100:])
        else:
            axpy(doubled(x[3:]), y[: M - 3], M)
    """)
    x, y = integers(rng, rows, 21), integers(rng, rows, 21)
    got = run(source, x=x, y=y)["y"]
    if rows < 4:
        y += 24 * x
    else:
        y[:-3] += 16 * rows * x[3:]
    assert_same(got, y)


@ONE_OF_EACH
def test_constants_are_inferred_or_given(run, rng):
    source = """
    def square(x):
        return x * x

    @kernel(grid=(1,))
    def multiply(a: T[M, K], b: T[K, N], c: U[M, N], F: const, T: const, U: const, K: const):
        c[:, :] = F(a[:, :] @ b[:, :]) + K

    @kernel(grid=(1,))
    def count(p: ptr[i32], q: ptr[i32], n: u8, flag: bool):
        store(q + n, load(p + n) + n + flag)

    @graph
    def g(a: f16[16, 32], b: f16[32, 8], c: f32[16, 8], p: ptr[i32], q: i32[Q]):
        multiply(a, b, c, F=square)
        count(p, q[2:], Q - 3, Q > 1)
    """
    a, b = (integers(rng, *shape).astype(np.float16) for shape in ((16, 32), (32, 8)))
    p, q = np.arange(9, dtype=np.int32), np.zeros(9, np.int32)
    got = run(source, a=a, b=b, c=poisoned((16, 8), "f32"), p=p, q=q)
    assert_same(got["c"], (a.astype(np.float32) @ b.astype(np.float32)) ** 2 + 32)
    assert_same(got["q"], [0] * 8 + [13])


@ONE_OF_EACH
def test_a_graph_calls_a_graph(run, rng):
    source = graph("""
    @graph
    def twice(x: T[M, 2 * H], y: T[M, 2 * H], z: T[H], a: f32 = 0.5, n: i32 = 1, T: const = f16):
        assert H > 1
        axpy(x[:, :H], y[:, H:], a)
        axpy(x[:, H:], y[:, :H], n + M)

    @graph
    def g(x: f32[N, M], y: f32[N, M], a: f32):
        twice(x, y, x[0, : M // 2])
        twice(x[1:], y[1:], x[0, : M // 2], n=N, a=a)
    """)
    x, y = integers(rng, 3, 10), integers(rng, 3, 10)
    got = run(source, "--kernel=g", x=x, y=y, a=4)["y"]
    y += np.hstack([4 * x[:, 5:], x[:, :5] / 2])
    y[1:] += np.hstack([5 * x[1:, 5:], 4 * x[1:, :5]])
    assert_same(got, y)


def random_formula(rng, depth):
    if not depth:
        return str(rng.choice(["a", "b", "c", "a", "b", "0", "1", "3", "4", "(-2)"]))
    forms = [f"({{}} {sign} {{}})" for sign in "+ - * + - * // % & | ^".split()]
    forms += [f"int({{}} {sign} {{}})" for sign in "< <= == != > >=".split()]
    forms += ["int({} > 0 and {} != 1)", "int({} < 2 or not {})", "({} if {} > a else b)"]
    forms += ["min({}, {})", "max({}, {})", "cdiv({}, {})", "cdiv(4 * {}, 4)", "(({} + 3) // 4)"]
    return rng.choice(forms).format(*(random_formula(rng, rng.integers(depth)) for _ in "xy"))


@pytest.mark.parametrize("values", [(7, 3, 0), (-5, 12, -1), (0, -9, 4)])
def test_the_hosts_arithmetic_is_the_kernels(tilec, rng, values):
    formulas = [random_formula(rng, 5) for _ in range(300)]
    source = """
@kernel(grid=(1,))
def put(y: i64[1], value: i64, wide: u64 = 0xFFFFFFFFFFFFFFFF):
    y[0] = value & wide.to(i64)

@kernel(grid=(1,))
def compute(y: i64[N], a: i64, b: i64, c: i64):
"""
    source += "".join(f"    y[{i}] = {text}\n" for i, text in enumerate(formulas))
    source += "@graph\ndef g(host: i64[300], device: i64[300], a: i64, b: i64, c: i64):\n"
    source += "    compute(device, a, b, c)\n"
    source += "".join(f"    put(host[{i} : {i + 1}], {text})\n" for i, text in enumerate(formulas))
    got = tilec.run(
        INTERPRETER, source, save=["host", "device"], **dict(zip("abc", values, strict=True))
    )
    assert_same(got["host"], got["device"])
    assert np.count_nonzero(got["host"]) > 100


def test_a_definition_fixes_only_the_graphs_own_dimension(tilec, rng):
    source = graph("""
    @graph
    def g(x: f32[N, M], y: f32[N, M]):
        axpy(x, y)
    """)
    x, y = integers(rng, 3, 5), integers(rng, 3, 5)
    assert_same(
        tilec.run(INTERPRETER, source, "--kernel=g", defines={"N": 3}, x=x, y=y)["y"], y + 2 * x
    )


def test_temporaries_share_memory(tilec, rng):
    source = graph("""
    @graph
    def g(x: f32[M, N], y: f32[M, N]):
        for _ in range(6):
            t = zeros((M, N))
            axpy(x, t)
            x = t
        if M > 100:
            axpy(y, zeros((M, N)))
        axpy(x, y)
    """)
    x, y = integers(rng, 8, 32), integers(rng, 8, 32)
    got = tilec.run(SIMULATORS[0], source, "--no-fuse", x=x, y=y)
    assert_same(got["y"], y + 128 * x)
    assert f"  {2 * x.nbytes} bytes of temporaries" in got.stdout


def test_the_interpreter_shows_what_no_call_wrote_in_reused_memory(tilec, rng):
    source = graph("""
    @kernel(grid=(1,))
    def first_row(x: f32[M, N], y: f32[M, N]):
        y[0, :] = x[0, :]
    @graph
    def g(x: f32[M, N], y: f32[M, N], z: f32[M, N]):
        earlier, later = zeros((M, N)), empty((M, N))
        axpy(x, earlier)
        axpy(earlier, y)
        first_row(x, later)
        axpy(later, z)
    """)
    x = integers(rng, 2, 32)
    z = tilec.run(INTERPRETER, source, x=x, y=np.zeros_like(x), z=np.zeros_like(x))["z"]
    assert_same(z, [2 * x[0] + 0, np.full(32, np.nan)])


def test_each_call_picks_its_own_tile(tilec):
    source = """
    @kernel(grid=(cdiv(M, 128), cdiv(N, BN)))
    def linear(x: f16[M, K], w: f16[N, K], y: f16[M, N], BN: const = tune(256, 32)):
        m, n, acc = program_id(0) * 128, program_id(1) * BN, zeros((128, BN))
        for k in range(0, K, 64):
            acc += x[m : m + 128, k : k + 64] @ w[n : n + BN, k : k + 64].T
        y[m : m + 128, n : n + BN] = acc

    @kernel(grid=(cdiv(N, 64),))
    def negate(x: f16[N], y: f16[N]):
        i = program_id(0) * 64
        y[i : i + 64] = -x[i : i + 64]

    @graph
    def g(x: f16[M, K], w: f16[N, K], v: f16[P, N], y: f16[M, P]):
        t = empty((M, N), f16)
        linear(x, w, t)
        negate(t.reshape(-1), t.reshape(-1))
        linear(t, v, y, BN=64)
    """
    flags = "--kernel=g", "--check", "--switch", "repack=0"
    printed = tilec.run(SIMULATORS[0], source, *flags, M=8, K=256, N=32, P=8).stdout
    assert "call linear_negate_1, variant BN32_aligned" in printed
    assert "call linear_2, variant aligned" in printed


@pytest.mark.parametrize("device", [INTERPRETER, SIMULATORS[0]], ids=str)
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["k=9"], "g: line 12: the slice k : M is outside an axis of size M (M = 4,"),
        (["P=5"], "g: line 12: axpy's 'y' has size P on axis 1, but needs N (M = 4, N = 6, P = 5"),
        (["--pad", "x=1"], "g: line 13: axes 0 to 1 of x have gaps between them"),
        (["k=1"], "g: line 14: odd's 'assert n % 2 == 0' fails"),
        (["k=4"], "g: odd_1: argument 'n' is out of range"),
    ],
)
def test_a_launch_is_refused(tilec, device, flags, message):
    source = graph("""
    @kernel(grid=(1,))
    def odd(y: f32[N], n: i8):
        assert n % 2 == 0
        y[0] = n
    @graph
    def g(x: f32[M, N], y: f32[M, P], k: i64 = 0):
        axpy(x[k:], y[k:])
        odd(x.reshape(-1), 0)
        odd(y[0], 33 * k)
    """)
    sizes = {"M": 4, "N": 6, "P": 6} | dict(flag.split("=") for flag in flags if len(flags) == 1)
    words = [f"{name}={value}" for name, value in sizes.items()] + flags * (len(flags) > 1)
    error = tilec("run", tilec.file(source), "--kernel=g", *device.flags, *words, status=1).stderr
    assert message in error


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("axpy(x, y[1:])", "axpy's 'y' has size M - 1 on axis 0, but needs M"),
        ("axpy(x[0], y)", "axpy's 'x' must be a view of f16 with 2 axes, but got a view f16[8]"),
        ("axpy(x, zeros((M, 8)))", "axpy's 'y' must be a view of f16 with 2 axes"),
        ("zeros((1, 1, 1, 1, 1, M))", "a view has from 1 to 5 axes"),
        ("axpy(x)", "axpy needs the argument 'y'"),
        ("axpy(x, y, b=1)", "axpy has no parameter 'b'"),
        ("axpy(x, y, B=M)", "axpy's 'B' must be known at compile time"),
        ("axpy(x, y, a * 2)", "the host does no arithmetic on floats"),
        ("axpy(empty_like(x), y)", "axpy reads 'x' from an empty temporary that no call has"),
        ("axpy(x, y, B=-1)", "note: called from here"),
        ("x[:, 3:9]", "the slice 3 : 9 is outside an axis of size 8"),
        ("x[-1]", "negative indices of a view do not wrap"),
        ("x[:, 0]", "a view's last stride must be 1"),
        ("x.permute(1, 0)", "a view's last stride must be 1"),
        ("x.permute(0, 0)", "permute needs each axis"),
        ("x[arange(4)]", "an index must follow from constants, dimensions and integer"),
        ("x.reshape(M, 3, -1)", "[M, 8] cannot be reshaped to [M, 3, 2]"),
        ("empty((4, 8))[:, :4].reshape(16)", "have gaps between them"),
        ("empty((-2, 8))", "the size -2 is negative"),
        ("y[0] = 1", "a graph runs on the host"),
        ("store(y, 1)", "a graph runs on the host"),
        ("while M > 1: axpy(x, y)", "cannot be in a while loop"),
        ("for i in range(M): x = x[1:]", "only memory outlasts an iteration of a graph's loop"),
        ("for i in range(M): x = y", "'x' is set in the loop on line 8"),
        ("for i in range(M): break", "a loop over sizes cannot return or break"),
        ("for i in range(M): (x, y)[i]", "the index of a tuple must be an integer known"),
        ("for i in range(M): axpy(empty_like(x), y)", "an empty temporary that no call has"),
        ("if M > 1: return", "a branch on sizes cannot return"),
        ("if a > 1: axpy(x, y)", "a condition must follow from"),
        ("if M > 1: x = y", "'x' is set in a branch on sizes"),
        ("g(x, y, a)", "calls nest more than 64 deep"),
        ("g(x, y[1:], a)", "g's 'y' has size M - 1 on axis 0, but needs M"),
        ("g(x, zeros((M, 8)), a)", "g's 'y' must be a view of f16 with 2 axes"),
    ],
)
def test_a_mistake_is_a_compile_error(tilec, statement, message):
    source = graph(f"""
    @graph
    def g(x: f16[M, 8], y: f16[M, 8], a: f32):
        {statement}
        axpy(x, y)
    """)
    error = tilec("compile", tilec.file(source), "-o", "g.mlir", status=1).stderr
    assert message in error and re.search(r"kernel\.tile:[89]:", error)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("view(p + 1, (n,), (1,))", "a graph cannot make a view of a pointer"),
        ("p + 1", "must be a view or a pointer parameter of f32"),
        ("p if n > 1 else q", "must be a view or a pointer parameter of f32"),
        ("n.to(ptr[f32])", "must be a view or a pointer parameter of f32"),
        ("p.to(ptr[i32])", "must be a view or a pointer parameter of i32"),
    ],
)
def test_a_graph_only_passes_its_pointers_on(tilec, argument, message):
    source = f"""
    @kernel(grid=(1,))
    def put(p: ptr[T], T: const):
        store(p, 1)
    @graph
    def g(p: ptr[f32], q: ptr[f32], n: i64):
        put({argument})
    """
    error = tilec("compile", tilec.file(source), "-o", "g.mlir", status=1).stderr
    assert message in error and error.startswith("kernel.tile:6:")


@pytest.mark.parametrize("bodies", [("pass", "axpy(x, x)"), ("axpy(x, x)", "pass")])
def test_each_graph_must_call_a_kernel(tilec, bodies):
    source = KERNELS + "".join(
        f"@graph\ndef g{i}(x: f16[M, N]):\n    {body}\n" for i, body in enumerate(bodies)
    )
    error = tilec("compile", tilec.file(source), "-o", "g.mlir", status=1).stderr
    assert f"the graph 'g{bodies.index('pass')}' calls no kernel" in error


def test_only_the_files_own_names_are_exported(tilec):
    source = graph("""
    @kernel(grid=(1,))
    def needs_a_type(x: T[N], T: const):
        x[0] = 1
    @graph
    def g(x: f16[M, N], y: f16[M, N]):
        axpy(x, y)
        needs_a_type(y[0])
    """)
    tilec("compile", tilec.file(source), "--target", "sm_80", "-o", "all.c")
    header = (tilec.folder / "all.h").read_text()
    assert set(re.findall(r"TilecStatus (tile_\w+)", header)) == {"tile_axpy", "tile_g"}
    # The graph calls the kernel that is exported anyway.
    tilec("compile", "kernel.tile", "-o", "all.ptx")
    assert "axpy_1" not in (tilec.folder / "all.ptx").read_text()
