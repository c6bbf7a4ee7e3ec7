"""`tilec explain`, against the code that it describes and against sums done here."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import EXAMPLES, GPUS

SOFTMAX = EXAMPLES / "softmax.tile"
PRODUCT = """
    @kernel(grid=(cdiv(M, BM), cdiv(N, 64)))
    def product(a: T[M, K], b: T[K, N], c: f32[M, N], T: const = f16, BM: const = 64):
        m, n = program_id(0) * BM, program_id(1) * 64
        acc = zeros((BM, 64), f32)
        for k in range(0, K, 64):
            acc += {left} @ b[k : k + 64, n : n + 64]
        c[m : m + BM, n : n + 64] = acc
"""
PLAIN = PRODUCT.format(left="a[m : m + BM, k : k + 64]")
STREAM = """
    @kernel(grid=(cdiv(N, 512),))
    def stream(x: f32[M], y: f32[N], s: i64 = 0):
        i = program_id(0) * 512
        y[i : i + 512] = {value}
"""
GRAPH = """
    @kernel(grid=(cdiv(N, 512),))
    def twice(x: f32[N], y: f32[N]):
        i = program_id(0) * 512
        y[i : i + 512] = x[i : i + 512] * 2

    @kernel(grid=(cdiv(N, 512),))
    def raised(x: f32[N], y: f32[N]):
        i = program_id(0) * 512
        y[i : i + 512] = exp(x[i : i + 512])

    @graph
    def chain(x: f32[N], y: f32[N]):
        between = empty_like(x)
        twice(x, between)
        raised(between, y)
"""
TRITON_HELPER = """
    import triton
    import triton.language as tl

    @triton.jit
    def fetch(x, i, n):
        return tl.load(x + i, mask=i < n)
"""
TRITON = """
    import triton
    import triton.language as tl
    from helper import fetch

    @triton.jit
    def copy(x, y, n):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(y + i, fetch(x, i, n), mask=i < n)
"""


def findings(report):
    """From each op's subject to its lines."""
    found = {}
    for subject, lines in re.findall(r"^ {9}(\w[\w ]*): (.*\n(?: {11}.*\n)*)", report, re.M):
        found[subject] = found.get(subject, "") + lines
    return found


def entry(ptx, name):
    return ptx.split(f".entry {name}(")[1].split(".entry ")[0]


@pytest.mark.parametrize(
    ("flags", "variant", "subject", "said", "reason", "present", "absent"),
    [
        ("", "aligned", "load a", "by TMA", "", "cp.async.bulk.tensor", "ld.global"),
        ("", "aligned", "dot", "by wgmma", "", "wgmma.mma_async", "mma.sync"),
        ("", "general", "load b", "threads, 2 bytes", "no TMA: this variant", "ld.global", "cp.a"),
        ("--target=sm_80", "aligned", "dot", "by mma.sync", "no wgmma: the target", "mma.s", "wg"),
        ("--switch=tma=0", "aligned", "load a", "cp.async, 16", "switch 'tma'", "async.cg", "bulk"),
        ("-DBM=32", "aligned", "dot", "by mma.sync", "no wgmma: it needs 64 rows", "mma.s", "wgm"),
        ("-DT=f32", "aligned", "dot", "by fma", "no tensor cores: they round", "fma.rn", "mma"),
        ("--switch=stages=1", "aligned", "load a", "TMA\n", "no pipeline: one", "bulk", "setmaxn"),
    ],
)
def test_it_describes_the_ptx(
    tilec, tmp_path, flags, variant, subject, said, reason, present, absent
):
    words = [tilec.file(PLAIN), *flags.split()]
    lines = findings(tilec("explain", *words, "--variant", variant).stdout)[subject]
    assert said in lines
    assert reason in lines
    tilec("compile", *words, "-o", "code.ptx")
    code = entry((tmp_path / "code.ptx").read_text(), f"product_{variant}")
    assert present in code
    assert absent not in code


@pytest.mark.parametrize(
    ("left", "reason"),
    [
        ("load(a[m : m + BM, k : k + 64], other=1)", "no direct copy: a copy pads with zeros"),
        ("a[(m + arange(BM))[:, None] * s, k + arange(64)]", "no TMA: it has a tile of indices"),
        ("a[m : m + BM, k + s : k + s + 64]", "no TMA: its first index is not known"),
    ],
)
def test_reasons_for_operands(tilec, left, reason):
    source = PRODUCT.format(left=left).replace("T: const", "s: i64, T: const")
    report = tilec("explain", tilec.file(source), "--variant=aligned").stdout
    assert reason in findings(report)["load a"]
    assert f"     6 | acc += {left} @" in report


@pytest.mark.parametrize(
    ("old", "new", "reasons"),
    [
        ("", "", []),
        ("range(0, K", "range(m, K", ["multicast: programs may differ"]),
        (
            "acc += ",
            "acc = exp(acc) + ",
            ["ping-pong: its loop works", "multicast: a loop that works"],
        ),
        ("] = acc", "] = cumsum(acc, 0)", ["ping-pong: it needs shared memory"]),
    ],
)
def test_reasons_for_schedules(tilec, old, new, reasons):
    report = tilec("explain", tilec.file(PLAIN.replace(old, new)), "--variant=aligned").stdout
    given = re.findall(r"no ((?:multicast|ping-pong): .*)", report)
    assert len(given) == len(reasons)
    assert all(map(str.startswith, given, reasons))
    assert ("ping-pong between" in report.split("\nvariant aligned\n")[1]) == (not reasons)


@pytest.mark.parametrize(
    ("value", "width", "reason"),
    [
        ("x[i : i + 512]", 16, None),
        ("x[i + 2 : i + 514]", 8, "no 16-byte vector: its first index"),
        ("x[(i + arange(512)) * 3]", 4, "no 8-byte vector: its addresses are not known"),
        ("load(x[i : i + 512], mask=arange(512) % 3 > s)", 4, "no 8-byte vector: its mask"),
    ],
)
def test_vector_widths(tilec, tmp_path, value, width, reason):
    source = tilec.file(STREAM.format(value=value))
    lines = findings(tilec("explain", source, "--variant=aligned").stdout)["load x"]
    assert f" {width} bytes at a time" in lines
    assert reason in lines if reason else "no " not in lines
    tilec("compile", source, "-o", "code.ptx")
    code = entry((tmp_path / "code.ptx").read_text(), "stream_aligned")
    words = set(re.findall(r"ld\.global[\w.:]*?(?:\.v(\d))?\.b32", code))
    assert words == {str(width // 4) if width > 4 else ""}


def test_resources_are_those_of_ptxas_and_of_the_launch(tilec, tmp_path):
    flags = [tilec.file(PLAIN), "--switch=registers=40", "--target=sm_80"]
    log = tilec("compile", *flags, "-o", "code.cubin", "-v").stderr
    pattern = r"properties for product_(\w+)\n.* (\d+) bytes spill stores.*\n.*Used (\d+) reg"
    used = {name: rest for name, *rest in re.findall(pattern, log)}
    cubin = (tmp_path / "code.cubin").read_bytes().decode("latin-1")
    report = tilec("explain", *flags).stdout
    rows = re.findall(r"^  (\w+) +(\d+) +(\d+) +(\d+) +(\d+) +\d+$", report, re.M)
    assert [row[0] for row in rows] == re.findall(r"^variant (\w+)", cubin, re.M)
    assert any(int(row[3]) for row in rows)
    for name, threads, registers, spilled, shared in rows:
        assert [spilled, registers] == used[name]
        assert re.search(f"launch product_{name}\n.*\nthreads {threads}\nshared {shared}\n", cubin)
        uses = report.split(f"\nvariant {name}\n")[1].split("\nvariant ")[0]
        ends = [int(a) + int(b) for a, b in re.findall(r"^ +(\d+) +(\d+) +\d+  \w", uses, re.M)]
        assert max(ends) == int(shared)


@pytest.mark.parametrize(
    "call", ["N=64", "N=1000", "N=1001", "N=4096 --offset=x=1", "N=512 --pad=y=3", "N=72 y=@x"]
)
def test_it_picks_the_variant_that_runs(tilec, call):
    words = [SOFTMAX, "M=3", *call.split(), "--target=sm_80"]
    ran = re.search(r"variant (\w+)", tilec("run", *words, "--device=sim").stdout)[1]
    report = tilec("explain", *words).stdout
    assert re.findall(r"^variant (\w+)", report, re.M) == [ran]
    assert re.findall(r"^  (\w+) .*runs$", report, re.M) == [ran]


def test_it_names_the_guard_that_fails(tilec):
    report = tilec("explain", tilec.file(PLAIN), "M=256", "N=256", "K=256", "--offset=b=1").stdout
    assert re.search(r"^  aligned .* needs b\.address % 16 == 0", report, re.M)


def work(report):
    counts = re.search(r"(\S+) operations and (\S+) bytes.*\n.* ask for (\S+) bytes", report)
    return [float(count) for count in counts.groups()]


def test_a_matmul_is_counted_without_its_padding(tilec):
    m, n, k = 70, 130, 100
    report = tilec("explain", tilec.file(PLAIN), f"M={m}", f"N={n}", f"K={k}", "--roofline").stdout
    once, asked = 2 * (m * k + k * n) + 4 * m * n, 2 * (3 * m * k + 2 * k * n) + 4 * m * n
    # The accumulator's own additions are counted apart from the matmul's.
    assert work(report) == pytest.approx([2 * m * n * k + 6 * 2 * 64 * 64, once, asked], rel=1e-3)


def test_counts_follow_the_data_and_scale_up_a_sample(tilec, tmp_path, rng):
    source = """
        @kernel(grid=(M,))
        def lookup(table: f32[V, 256], counts: i32[M], y: f32[M, 256]):
            total = zeros((256,), f32)
            for j in range(counts[program_id(0)]):
                total += table[j, :]
            y[program_id(0), :] = total
    """
    counts = rng.integers(90, 110, 4000).astype(np.int32)
    np.save(tmp_path / "counts.npy", counts)
    report = tilec("explain", tilec.file(source), "V=200", "counts=counts.npy", "--roofline").stdout
    assert int(re.search(r"counted in (\d+) of 4000", report)[1]) < 4000
    rest, steps = 4000 * (4 + 1024), counts.sum()
    expected = [256 * steps, 200 * 1024 + rest, 1024 * steps + rest]
    assert work(report) == pytest.approx(expected, rel=0.01)
    assert "bound by arithmetic" in report or "of the arithmetic roof" in report


def test_programs_that_wait_for_each_other_are_all_counted(tilec, tmp_path):
    source = """
        @kernel(grid=(M,))
        def relay(turn: i32[1], y: f32[M]):
            while atomic_add(turn[0], 0) < program_id(0):
                pass
            y[program_id(0)] = 1
            atomic_add(turn[0], 1)
    """
    np.save(tmp_path / "turn.npy", np.zeros(1, np.int32))
    report = tilec("explain", tilec.file(source), "M=40", "turn=turn.npy", "--roofline").stdout
    assert "counted in 40 of 40 programs" in report


@pytest.mark.parametrize("device", GPUS, ids=str)
def test_a_gpu_reaches_a_fair_part_of_its_roof(tilec, device):
    report = tilec("explain", SOFTMAX, "M=16384", "N=4096", "--target", device.target).stdout
    assert 0 < int(re.search(r"(\d+)% of the memory roof", report)[1]) <= 100


@pytest.mark.parametrize(
    ("flags", "first", "remedy"),
    [
        ("--variant=general", r"line \d: load \w moves too few bytes", "multiple of 16 bytes"),
        ("--variant=aligned -DT=f32", r"line \d: dot runs without tensor cores", "allow tf32"),
        ("--variant=aligned", None, None),
    ],
)
def test_it_opens_with_what_costs_most(tilec, flags, first, remedy):
    opening = tilec("explain", tilec.file(PLAIN), *flags.split()).stdout.split("\n\n")[1]
    if first is None:
        assert opening == "  nothing stands out as slow in variant aligned"
    else:
        assert re.search(rf"^    1\. {first}", opening, re.M)
        assert remedy in opening


def test_the_picture_has_round_labels(tilec, tmp_path):
    sizes = ["M=4096", "N=4096", "K=4096"]
    tilec("explain", tilec.file(PLAIN), *sizes, "--roofline", "--svg=plan.svg")
    texts = [node.text or "" for node in ElementTree.parse(tmp_path / "plan.svg").getroot()]
    assert "1000" in texts
    assert any(re.fullmatch(r"\d+ KB", text) for text in texts)
    assert not any("e+0" in text for text in texts)


def test_the_picture_shows_the_fragments_of_the_isa(tilec, tmp_path):
    name = "a<b>&\"c'\x01\u00e9\udcff.tile"
    tilec("explain", tilec.file(PLAIN, name), "--variant=aligned", "--svg=plan.svg")
    page = ElementTree.parse(tmp_path / "plan.svg").getroot()
    texts = [node.text for node in page if node.tag.endswith("text")]
    assert texts[0].startswith("a<b>&\"c'?\u00e9?.tile")
    assert any("load b: 64x64 f16" in text for text in texts)
    start = texts.index("threads of the first 16x16, in cells of 1x2") + 1
    # PTX gives a sum's row to lane / 4, and a pair of its columns to lane % 4.
    lanes = [str(row % 8 * 4 + pair % 4) for row in range(16) for pair in range(8)]
    assert texts[start : start + 128] == lanes


def test_a_helper_is_shown_where_it_is_called(tilec):
    source = "def fetch(x, i):\n    return x[i : i + 512]\n"
    source += STREAM.format(value="fetch(x, i)").replace("\n    ", "\n")
    report = tilec("explain", tilec.file(source), "--variant=aligned").stdout
    assert "2 | return x[i : i + 512]  (called from line 7)\n         load x" in report


@pytest.mark.parametrize("flags", [[], ["--no-fuse"]], ids=["fused", "unfused"])
def test_a_graph_shows_the_launches_that_it_makes(tilec, flags):
    words = [tilec.file(GRAPH), "--kernel=chain", "N=1001", *flags]
    made = re.findall(r"call (\w+), variant (\w+)", tilec("run", *words, "--device=sim").stdout)
    report = tilec("explain", *words, "--roofline").stdout
    assert len(made) == 1 + len(flags)
    assert re.findall(r"this call launches (\w+), variant (\w+)", report) == made
    assert re.findall(r"^kernel (\w+)(?s:.*?)^variant (\w+)", report, re.M) == made
    assert ("\n  else\n    call twice_raised" in report) == (not flags)
    assert work(report) == pytest.approx([2 * 1024, 8 * 1001, 16 * 1001], rel=1e-3)


def test_every_variant_that_a_graph_launches_is_said_to_run(tilec):
    source = """
        @kernel(grid=(cdiv(N, 256),))
        def move(x: f32[N], y: f32[N]):
            i = program_id(0) * 256
            y[i : i + 256] = x[i : i + 256]

        @graph
        def both(x: f32[N], y: f32[N], u: f32[M], v: f32[M]):
            move(x, y)
            move(u, v)
    """
    report = tilec("explain", tilec.file(source), "N=8", "M=8", "--offset=u=1", "--no-fuse").stdout
    assert re.findall(r"^  (\w+) .* runs$", report, re.M) == ["aligned", "general"]


def test_a_merged_kernel_has_the_graphs_names(tilec):
    head, graph = GRAPH.split("@graph")
    source = head + "@graph" + re.sub(r"\by\b", "after", re.sub(r"\bx\b", "before", graph))
    report = tilec("explain", tilec.file(source), "--kernel=chain", "N=1001").stdout
    assert set(re.findall(r"^ +((?:load|store) \w+):", report, re.M)) == {
        "load before",
        "store after",
    }


def test_triton_source_and_its_helpers(tilec):
    tilec.file(TRITON_HELPER, "helper.py")
    words = [tilec.file(TRITON, "copy.py"), "--signature=*fp32:16, *fp32:16, i32:16", "--grid=4"]
    report = tilec("explain", *words, "n=4096").stdout
    assert re.search(r"helper.py:6 \| return tl.load.*called from line 8", report)
    assert "16 bytes at a time" in findings(report)["load x"]
    assert "16 bytes at a time" in findings(report)["store y"]


def test_remarks_change_no_code(tilec, tmp_path):
    for name, flags in [("plain.ptx", []), ("remarks.ptx", ["--switch=remarks=true"])]:
        tilec("compile", tilec.file(PLAIN), "-o", name, *flags)
    assert (tmp_path / "plain.ptx").read_text() == (tmp_path / "remarks.ptx").read_text()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--variant=fastest"], 1, "there is no variant 'fastest'; use aligned, general"),
        (["N=5"], 1, "dimension 'M' has no value"),
        (["Q=5"], 1, "no parameter or dimension 'Q'"),
        (["--svg=plan.png"], 2, "ends in .svg"),
        (["--svg=missing/plan.svg"], 1, "missing/plan.svg"),
        (["--pipeline=tile-lower"], 1, "no tiles to explain"),
        (["--target=sm_80", "--target=sm_90a"], 2, "one --target"),
    ],
)
def test_bad_requests(tilec, words, status, message):
    source = tilec.file(STREAM.format(value="x[i : i + 512]"))
    assert message in tilec("explain", source, *words, status=status).stderr


@pytest.mark.parametrize(("flags", "threads"), [([], 128), (["--switch=warps=1"], 32)])
def test_a_kernel_that_spills_is_built_again_with_more_warps(tilec, flags, threads):
    """A thread of one warp would keep 16 elements of 24 tiles."""
    source = tilec.file("""
        @kernel(grid=(1,))
        def reverse(x: f32[24, 512]):
            rows = ()
            for i in static_range(24):
                rows += (x[i, :],)
            total = sum(rows[0])
            for i in static_range(24):
                x[23 - i, :] = rows[i] + total
    """)
    report = tilec("explain", source, "--switch=general=0", *flags).stdout
    assert f"{threads} threads" in report
    assert (" 0 bytes spilled" in report) == ("since ptxas spills with 1" in report) == (not flags)
