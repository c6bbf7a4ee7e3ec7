"""Races between programs, which the simulator and --check report, and sharing that is legal."""

import re
import textwrap

import numpy as np
import pytest
from harness import HOST, INTERPRETER, SIMULATORS, assert_same, poisoned

HOPPER = SIMULATORS[0]
CHECKERS = pytest.mark.parametrize("device", [INTERPRETER, HOPPER], ids=str)
PROGRAMS = 300
HEAD = """\
@kernel(grid=(P,))
def k(x: f32[P], y: f32[P], z: f32[P], flags: i32[2], rows: i32[P]):
    p = program_id(0)
"""
TRITON = "import triton\nimport triton.language as tl\n@triton.jit\n"
TANH = 'inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", ({},), f32, True, 1)'


def flags_for(device):
    return ["--check"] * (device == INTERPRETER)


def accesses(report):
    """The two that a report names, the later first: each a line, what it is, and a program."""
    found = re.findall(r"^  \S+:(\d+):\d+: (?:earlier )?(.+) in program \((.+)\)$", report, re.M)
    assert "error: race between programs" in report and len(found) == 2, report
    return [(int(line), what, tuple(map(int, ids.split(",")))) for line, what, ids in found]


def report_of(tilec, device, source, *words):
    command = ["run", tilec.file(source), *device.flags, *flags_for(device), *words]
    return tilec(*command, status=1).stderr


def marked_lines(source):
    return {i for i, line in enumerate(source.splitlines(), 1) if line.endswith("#!")}


def with_head(body):
    return HEAD + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


def save_indices(tilec):
    np.save(tilec.folder / "flags.npy", np.zeros(2, np.int32))
    np.save(tilec.folder / "rows.npy", np.arange(PROGRAMS, dtype=np.int32) % 7)
    return "flags=flags.npy", "rows=rows.npy"


LOCK = """
    while atomic_cas(flags[0], 0, 1, sem="{}") == 1:
        pass
    y[0] += 1 #!
    atomic_xchg(flags[0], 0, sem="{}")
"""
LAST_SUMS = """
    z[p] = 1 #!
    if atomic_add(flags[0], 1, sem="{}") == P - 1:
        y[0] = sum(z[:]) #!
        flags[0] = 0
"""
RACES = {
    "lost update": "y[0] += x[p] #!",
    "update by nothing": "y[0] += 0 #!",
    "last writer wins": "y[0] = p #!",
    "tiles that overlap": "y[p : p + 2] = x[p] #!",
    "stepped slices": "y[2 * p : 2 * p + 4 : 2] = x[p] #!",
    "a neighbour's result": "y[p] = x[p] #!\nz[p] = y[p + 1] #!",
    "first and last": "if p == 0:\n    z[0] = y[5] #!\nif p == P - 1:\n    y[5] = 1 #!",
    "atomic and load": "atomic_add(y[0], 1.0) #!\nif p == P - 1:\n    z[0] = y[0] #!",
    "atomic and store": "if p == 0:\n    y[0] = 0 #!\natomic_add(y[0], 1.0) #!",
    "too narrow a scope": 'atomic_add(y[0], 1.0, scope="cta") #!',
    "lock with no acquire": LOCK.format("relaxed", "release"),
    "lock with no release": LOCK.format("acquire", "relaxed"),
    "counter with no order": LAST_SUMS.format("relaxed"),
    "write after the release": """
        if atomic_add(flags[0], 1) == P - 1:
            y[0] = sum(z[:]) #!
        z[p] = 1 #!
    """,
    "a value that does not last": """
        if p == 0:
            y[0] = 1 #!
            y[0] = 2
        else:
            y[0] = 2 #!
    """,
    "reading a scatter": "y[load(rows[p : p + 1], other=-1)] = p #!\nz[p] = y[rows[p]] #!",
}


@CHECKERS
@pytest.mark.parametrize("name", RACES)
def test_a_race_names_both_lines_and_both_programs(tilec, device, name):
    source = with_head(RACES[name])
    later, earlier = accesses(report_of(tilec, device, source, *save_indices(tilec)))
    assert {later[0], earlier[0]} == marked_lines(source)
    assert later[2] != earlier[2]


LEGAL = {
    "atomics": ("atomic_add(y[0], 1.0)", PROGRAMS),
    "equal values": ("y[0] = 7\nz[p] = y[0]", 7),
    "lock": (LOCK.format("acquire", "release"), PROGRAMS),
    "counter": (LAST_SUMS.format("acq_rel"), PROGRAMS),
    "volatile": ("atomic_add(y[0], 1.0)\nz[p] = load(y[0], volatile=True)", PROGRAMS),
    "a chain through two flags": (
        """
        ticket = atomic_add(flags[0], 1, sem="relaxed")
        while atomic_add(flags[1], 0) != ticket:
            pass
        y[0] += 1
        atomic_add(flags[1], 1)
        """,
        PROGRAMS,
    ),
}


@CHECKERS
@pytest.mark.parametrize("name", LEGAL)
def test_sharing_that_is_legal(run, device, name):
    body, first = LEGAL[name]
    zeros = {"y": np.zeros(PROGRAMS, np.float32), "flags": np.zeros(2, np.int32)}
    got = run(with_head(body), *flags_for(device), rows=np.zeros(PROGRAMS, np.int32), **zeros)
    assert got["y"][0] == first


def test_an_atomic_byte_keeps_what_another_program_stores_beside_it(run):
    """It is a compare-and-swap of two bytes. The last one's partner is outside the view."""
    source = """
        @kernel(grid=(64,))
        def k(y: u8[127]):
            p = program_id(0)
            for i in range(3):
                atomic_add(y[2 * arange(64)], 1)
                y[2 * p + 1] += 5
    """
    got = run(source, "--offset=y=2", y=np.zeros(127, np.uint8))["y"]
    assert_same(got, np.resize(np.array([3 * 64, 15], np.uint8), 127))


@pytest.mark.parametrize("device", [HOPPER], ids=str)
def test_a_race_is_found_at_the_end_of_much_memory(tilec, device):
    source = """
        @kernel(grid=(2,))
        def k(y: f64[N]):
            for i in range(0, N, 4096):
                if program_id(0) == 0:
                    y[i : i + 4096] = 1
            y[N - 2] += 1
    """
    report = report_of(tilec, device, source, f"N={9 << 17}")
    assert f"on y[{(9 << 17) - 2}]" in report


@CHECKERS
def test_any_write_of_a_scatter_may_win(run, device, rng):
    source = """
        @kernel(grid=(cdiv(N, 64),))
        def scatter(x: f32[N], rows: i32[N], y: f32[M]):
            i = program_id(0) * 64
            y[load(rows[i : i + 64], other=-1)] = x[i : i + 64]
    """
    rows, x = rng.integers(0, 9, 5000, np.int32), np.arange(5000, dtype=np.float32)
    y = run(source, "M=9", *flags_for(device), x=x, rows=rows, save=["y"])["y"]
    assert_same(rows[y.astype(int)], np.arange(9, dtype=np.int32))


@CHECKERS
@pytest.mark.parametrize("second", ["f32[M, N]", "ptr[f32]"])
def test_a_race_through_two_arguments(tilec, device, second):
    read = "x[rows[p], 2]" if "M" in second else "load(x + rows[p] * N + 2)"
    source = f"""
        @kernel(grid=(M,))
        def k(y: f32[M, N], x: {second}, rows: i32[M]):
            p = program_id(0)
            y[p, :] = {read}
    """
    np.save(tilec.folder / "rows.npy", np.array([0, 1, 2, 1], np.int32))
    found = accesses(report_of(tilec, device, source, "N=3", "x=@y", "rows=rows.npy"))
    assert {(what, program) for _, what, program in found} == {
        ("write of y[1, 2]", (1, 0, 0)),
        ("read of x[1, 2]" if "M" in second else "read of x[5]", (3, 0, 0)),
    }


PRODUCT = """
    @kernel(grid=(cdiv(M, 128), cdiv(N, 64)))
    def k(a: f16[M, K], b: f16[K, N], c: f32[M, N], RACES: const = True):
        m, n = program_id(0) * 128, program_id(1) * 64
        acc = zeros((128, 64), f32)
        for k in range(0, K, 64):
            acc += a[m : m + 128, k : k + 64] @ b[k : k + 64, n : n + 64]
        if RACES and m + 128 == M and n + 64 == N:
            n -= 8
        c[m : m + 128, n : n + 64] = acc
"""
ROWS = """
    @kernel(grid=(M, 2))
    def k(x: f32[M, 2, N], y: f32[M, 2], RACES: const = True):
        i, j = program_id(0), program_id(1)
        y[where(RACES and i == M - 1 and j == 1, i - 1, i), j] = sum(x[i, j, :])
"""


@pytest.mark.parametrize("device", [HOPPER], ids=str)
@pytest.mark.parametrize(
    ("source", "words", "launch", "programs"),
    [
        (PRODUCT, "M=384 N=192 K=128 --switch=multicast=0", "4 blocks", [(2, 1, 0), (2, 2, 0)]),
        (PRODUCT, "M=128 N=128 K=256 --switch=split=2", "clusters of 2", [(0, 0, 0), (0, 1, 0)]),
        (ROWS, "M=7 -DN=8", "2 blocks", [(5, 1, 0), (6, 1, 0)]),
        (ROWS, "M=2 N=100000", "clusters of (?!1,)", [(0, 1, 0), (1, 1, 0)]),
    ],
    ids=["persistent", "split", "packed", "spread"],
)
def test_programs_are_named_however_they_are_scheduled(
    tilec, device, source, words, launch, programs
):
    words = [*words.split(), "--switch=general=0"]
    sound = tilec("run", tilec.file(source), *device.flags, *words, "-DRACES=False", "--profile")
    assert re.search(rf"launch \w+: .*\b{launch}", sound.stdout)
    assert sorted(a[2] for a in accesses(report_of(tilec, device, source, *words))) == programs


@pytest.mark.parametrize("device", [HOPPER], ids=str)
def test_every_seed_names_the_same_race(tilec, device):
    source = """
        @kernel(grid=(cdiv(N, 64),))
        def k(x: f32[N], y: f32[1]):
            i = program_id(0) * 64
            y[0] += sum(x[i : i + 64])
    """
    reports = {report_of(tilec, device, source, "N=4096", f"--seed={seed}") for seed in range(4)}
    assert [accesses(report) for report in reports] == [
        [(4, "read of y[0]", (1, 0, 0)), (4, "write of y[0]", (0, 0, 0))]
    ]


@pytest.mark.parametrize("device", [HOPPER], ids=str)
def test_races_beside_inline_ptx(tilec, device):
    words = save_indices(tilec)
    accesses(report_of(tilec, device, with_head(f"y[0] = {TANH.format('x[p]')}"), *words))
    tilec("run", tilec.file(with_head(f"y[0] = {TANH.format('x[0]')}")), *device.flags, *words)
    # Where the text picks the element, only blocks can be named.
    source = with_head(f"y[i64({TANH.format('x[p]')} * 0.5)] += 1")
    assert "by another block" in report_of(tilec, device, source, *words)


@CHECKERS
def test_a_race_in_one_call_of_a_graph(tilec, device):
    source = """
        @kernel(grid=(N,))
        def copy(x: f32[N], y: f32[N]):
            y[program_id(0)] = x[program_id(0)]

        @kernel(grid=(N,))
        def total(x: f32[N], y: f32[1]):
            y[0] += x[program_id(0)]

        @graph
        def both(x: f32[N], t: f32[N], y: f32[1]):
            copy(x, t)
            total(t, y)
    """
    assert [line for line, _, _ in accesses(report_of(tilec, device, source, "N=5"))] == [7, 7]


@CHECKERS
def test_offsets_that_count_are_no_scatter(tilec, device):
    source = TRITON + textwrap.dedent("""\
        def k(x, y):
            offsets = tl.arange(0, 64)
            to = y + offsets
            for i in range(2):
                tl.store(to, tl.load(x + tl.program_id(0) * 64 + offsets))
                to += 64
    """)
    np.save(tilec.folder / "x.npy", np.arange(128, dtype=np.float32))
    words = "--signature=*fp32,*fp32", "--grid=2", "x=x.npy", "y=x.npy"
    report = report_of(tilec, device, tilec.file(source, "k.py"), *words)
    assert [line for line, _, _ in accesses(report)] == [8, 8]


def test_a_tile_of_pointers_that_names_an_element_twice(tilec, run):
    """Both places read the old value, one write wins, and both then read that one."""
    source = TRITON + textwrap.dedent("""\
        def k(y, rows, out):
            i = tl.arange(0, 128)
            p = y + tl.load(rows + i)
            tl.store(p, tl.load(p) + i)
            tl.store(out + i, tl.load(p))
    """)
    flags = "--signature=*i32,*i32,*i32", "--grid=1", "--switch=warps=4"
    rows, y = np.array([*range(127), 3], np.int32), np.full(128, 1000, np.int32)
    got = run(tilec.file(source, "k.py"), *flags, y=y, rows=rows, out=poisoned(128, "i32"))
    assert got["y"][3] in (1003, 1127)
    assert_same(got["out"], np.where(rows == 3, got["y"][3], 1000 + rows))


@pytest.mark.parametrize("device", HOST, ids=str)
def test_the_check_notes_what_was_never_written(tilec, device):
    source = """
        @kernel(grid=(M, N // 64))
        def tail(x: f32[M, N], y: f32[M, N], counts: f32[N]):
            m, i = program_id(0), program_id(1) * 64
            y[m, i : i + 64] = 0 * x[m, i : i + 64]
            atomic_add(counts[0], 1.0)
    """
    words = "run", tilec.file(source), *device.flags, "--check", "--pad=y=3", "M=2"
    notes = re.findall("note: .*", tilec(*words, "N=100").stdout)
    assert notes == [
        "note: 72 of the 200 elements of 'y' were never written; the first is y[0, 64]"
    ]
    assert "note" not in tilec(*words, "N=128").stdout
