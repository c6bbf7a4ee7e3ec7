"""What describes a call of Triton source: signatures, grids, autotuning and heuristics."""

import numpy as np
import pytest
from command import P_AND_N, STORE, lower, refusal, run, write
from harness import HOST, Tilec


def test_a_heuristics_test_does_not_wrap(tmp_path):
    source = """
        @triton.heuristics({"WIDE": lambda a: a["n"] * a["n"] >= 2**31})
        @triton.jit
        def kernel(out, n, WIDE: tl.constexpr):
            tl.store(out, WIDE)
    """
    path, flags = write(tmp_path / "k.py", source), ["--signature", "*i32, i32", "--grid=1"]
    got = [run(path, *flags, out=np.int32([7]), n=n)["out"][0] for n in (46340, 46341)]
    assert got == [0, 1]


@pytest.mark.parametrize("rule", ["-(-n // 4)", "n % 4", "n // -3", "7 % n", "n * n * n // 2**20"])
def test_a_heuristics_number_is_pythons(rule, tmp_path):
    source = f"""
        @triton.heuristics({{"B": lambda a: (lambda n: {rule})(a["n"])}})
        @triton.jit
        def kernel(out, n, B: tl.constexpr):
            tl.store(out, B)
    """
    path, flags = write(tmp_path / "k.py", source), ["--signature", "*i64, i32", "--grid=1"]
    for n in (9, -9, 4099):
        assert run(path, *flags, out=np.int64([77]), n=n)["out"][0] == eval(rule)


def test_a_launch_refuses_a_heuristic_that_does_not_fit(tmp_path):
    source = "@triton.heuristics({'B': lambda a: a['n'] * a['n']})\n" + P_AND_N.format("pass")
    path = write(tmp_path / "k.py", source.replace("n):", "n, B):"))
    flags = ["--signature", "None, i32", "--grid=1", "--device=interpreter"]
    assert "2147483647" in refusal(path, *flags, "n=46341", command="run")


HOOKED = """
def prune(configs, named, **keywords):
    return [c for c in configs if c.kwargs["B"] >= named["n"]]
@triton.autotune([{}], [], {})
@triton.jit
def kernel(out, n, B: tl.constexpr = 1):
    tl.store(out, B)
"""
TWO = "triton.Config({'B': 2}), triton.Config({'B': 4})"


@pytest.mark.parametrize(
    ("configs", "pruning", "n", "outcome"),
    [
        (TWO, "{'early_config_prune': prune}", "3", 4),
        (TWO, "{'perf_model': prune}", "i32", 2),
        (TWO.replace("2}", "2}, pre_hook=print"), "None", "i32", 4),
        (TWO, "{'early_config_prune': prune}", "i32", "its pruning cannot be evaluated"),
        (TWO, "{'early_config_prune': prune}", "5", "are pruned"),
        (TWO.replace("}", "}, pre_hook=print"), "None", "i32", "need their pre_hook"),
        ("*open('configs')", "None", "i32", "unknown name 'open'"),
    ],
)
def test_a_configuration_that_may_be_wrong_is_not_the_default(
    configs, pruning, n, outcome, tmp_path
):
    path = write(tmp_path / "k.py", HOOKED.format(configs, pruning))
    flags = ["--signature", f"*i32, {n}", "--grid=1"]
    values = {"out": np.int32([0])} | ({"n": 3} if n == "i32" else {})
    if isinstance(outcome, str):
        assert outcome in refusal(path, *flags)
        assert run(path, *flags, "-DB=8", **values)["out"] == 8
    else:
        assert run(path, *flags, **values)["out"] == outcome


@pytest.mark.parametrize("setter", ["shell", "file"])
def test_tritons_variables_are_read(setter, tmp_path, monkeypatch):
    body = "assert n > 0, 'too few'\n    x = tl.full((16, 16), n, tl.float32)\n"
    source = P_AND_N.format(body + "    tl.store(p, tl.sum(tl.dot(x, x)) * n + n)")

    def signs():
        text = lower(write(tmp_path / "k.py", source), "--signature", "*fp32, i32")
        return ["too few" in text, "tf32" not in text, "contract" not in text]

    assert not any(signs())
    settings = {"TRITON_DEBUG": "1", "TRITON_F32_DEFAULT": "ieee", "TRITON_DEFAULT_FP_FUSION": "0"}
    for name, value in settings.items():
        if setter == "shell":
            monkeypatch.setenv(name, value)
        else:
            source += f"import os; os.environ[{name!r}] = {value!r}\n"
    assert all(signs())


ARGUMENTS = """
@triton.jit
def kernel(out, n, unit, factor, pair, absent, NAME: tl.constexpr, TYPE: tl.constexpr,
           FLAG: tl.constexpr, B: tl.constexpr = 4):
    i = tl.program_id(0) * B + tl.arange(0, B)
    value = (tl.load(pair[0] + i, i < n) * factor + pair[1] + pair[2]).to(TYPE)
    if absent is None and NAME == "a, b" and not FLAG:
        tl.store(out + i * unit, value + tl.num_programs(0), i < n)
"""
SIGNATURE = "*fp32:16, i32:2, i32:1, fp32, (*kfp32, i64, 100), None, 'a, b', tl.int32, FLAG=False"


@pytest.mark.parametrize("device", HOST, ids=str)
@pytest.mark.parametrize(
    "grid",
    [
        {"--grid": "cdiv(n, B), 1, 1"},
        {"--grid": "(n + 3) / 4"},
        {"--grid": "lambda meta: (triton.cdiv(meta['n'], meta['B']),)"},
        {},
    ],
)
def test_each_kind_of_argument(grid, device, tmp_path):
    x = np.linspace(-3, 3, 10, dtype=np.float32)
    flags = ["--signature", SIGNATURE, *(w for o in grid.items() for w in o)]
    sizes = {} if grid else {"grid_x": 3, "grid_y": 1, "grid_z": 1}
    arguments = {"out": np.zeros(10, "f4"), "n": 10, "unit": 1, "factor": 2.5, "pair_0": x}
    path = write(tmp_path / "k.py", ARGUMENTS)
    out = run(path, *flags, device=device, **arguments, **sizes, pair_1=7)["out"]
    np.testing.assert_array_equal(out, np.trunc(x * 2.5 + 107) + 3)


@pytest.mark.parametrize(
    ("wrong", "assertion"),
    [(["n=9"], "n % 2 == 0"), (["unit=2"], "unit == 1"), (["--offset=out=1"], "out.address % 16")],
)
def test_a_launch_checks_the_divisors(wrong, assertion, tmp_path):
    np.save(x := tmp_path / "x.npy", np.zeros(32, np.float32))
    words = {w.split("=")[0]: w for w in ["n=10", "unit=1", "factor=1", "pair_1=0", *wrong]}
    flags = ["--signature", SIGNATURE, "--grid", "1", "--device", "sim", f"out={x}", f"pair_0={x}"]
    path = write(tmp_path / "k.py", ARGUMENTS)
    assert assertion in refusal(path, *flags, *words.values(), command="run")


def test_divisors_give_wide_accesses_with_no_guard(tmp_path):
    source = """
        @triton.jit
        def copy(x, y, n, stride):
            i = tl.arange(0, 1024)
            row = tl.program_id(0) * stride
            tl.store(y + row + i, tl.load(x + row + i, i < n), i < n)
    """
    path, flags = write(tmp_path / "k.py", source), ["--switch", "aligned=false", "--signature"]
    assert "ld.global.v4" in lower(path, *flags, "*fp32:16," * 2 + "i32:16," * 2, ending=".ptx")
    for weaker in ["*fp32, *fp32:16, i32:16, i32:16", "*fp32:16, *fp32:16, i32:16, i32"]:
        assert "ld.global.v4" not in lower(path, *flags, weaker, ending=".ptx")


@pytest.mark.parametrize("device", HOST, ids=str)
def test_a_host_descriptor_is_a_view(device, tmp_path):
    source = """
        @triton.jit
        def kernel(x, y):
            y.store([0, 0], x.load([x.shape[0] - 2, -1]))
    """
    x = np.arange(35, dtype=np.float32).reshape(5, 7)
    signature = "tensordesc<fp32[4, 8], nan>, tensordesc<fp32[4,8]>"
    flags = ["--signature", signature, "--grid", "1"]
    y = run(write(tmp_path / "k.py", source), *flags, device=device, x=x, y=np.zeros((3, 8), "f4"))[
        "y"
    ]
    np.testing.assert_array_equal(y, np.pad(x[3:], [(0, 1), (1, 0)], constant_values=np.nan))


TUNED = """
{}
@triton.heuristics({{"EVEN": lambda args: args["n"] % args["B"] == 0,
                    "HAS_BIAS": lambda args: args["bias"] is not None}})
@triton.jit
def kernel(out, bias, n, B: tl.constexpr, EVEN: tl.constexpr, HAS_BIAS: tl.constexpr):
    if HAS_BIAS:
        tl.store(bias, 0)
    tl.store(out, B + (1000 if EVEN else 0))
configs = None
"""
LISTS = [
    "@triton.autotune([triton.Config({'B': 32}, 2), triton.Config({'B': 64}, 8)], ['n'])",
    "configs = [triton.Config(dict(B=b), num_warps=b // 16) for b in (32, 64)]\n"
    "@triton.autotune(configs=configs, key=['n'])",
    "def make():\n    found = []\n    for b in [16, 32, 64]:\n"
    "        found += [triton.Config({'B': b, 'waves_per_eu': 1}, num_warps=b // 16)]\n"
    "    return list(filter(lambda c: c.kwargs['B'] > 16, found))\n"
    "@cache.own_autotune(configs=make(), key=[])",
]


@pytest.mark.parametrize("decorator", LISTS)
def test_decorators_supply_constants(decorator, tmp_path):
    path = write(tmp_path / "k.py", TUNED.format(decorator))

    def result(signature, *flags):
        flags = ["--signature", signature, "--grid", "1", *flags]
        return run(path, *flags, out=np.zeros(1, np.int32), n=96)["out"][0]

    assert result("*i32, None, i32") == 1032
    assert result("*i32, None, i32", "-D", "TRITON_CONFIG=1") == 64
    assert result("*i32, None, i32, B=48") == 1048
    assert result("*i32, None, i32, EVEN=False") == 32
    assert "tile.warps = 2" in lower(path, "--signature", "*i32, None, i32")
    assert "tile.warps = 2" not in lower(path, "--signature", "*i32, None, i32, 64")
    assert "tile.warps = 1 " in lower(path, "--signature", "*i32, None, i32", "--num-warps", "1")


def test_configurations_compete_where_the_grid_follows_them(tmp_path):
    source = """
        @triton.autotune([triton.Config({"B": 128}, 8), triton.Config({"B": 64}, 4)], [])
        @triton.jit
        def gemm(a, b, c, M, K, B: tl.constexpr):
            a = tl.make_tensor_descriptor(a, [M, K], [K, 1], [B, 64])
            b = tl.make_tensor_descriptor(b, [M, K], [K, 1], [B, 64])
            m, n = tl.program_id(0) * B, tl.program_id(1) * B
            total = tl.zeros([B, B], tl.float32)
            for k in range(0, K, 64):
                total += tl.dot(a.load([m, k]), b.load([n, k]).T)
            tl.make_tensor_descriptor(c, [M, M], [M, 1], [B, B]).store([m, n], total)
    """
    path = write(tmp_path / "k.py", source)
    flags = ["--signature", "*fp16:16, *fp16:16, *fp16:16, i32:16, i32:16", "--grid"]
    assert "CONFIG1" in lower(path, *flags, "cdiv(M, B), cdiv(M, B)", ending=".ptx")
    assert "CONFIG1" not in lower(path, *flags, "cdiv(M, 128), cdiv(M, 128)", ending=".ptx")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs the types of its arguments"),
        (["--signature", "*fp32"], ":4:15: error: the signature gives nothing for 'n'"),
        (["--signature", "*fp32, i32, 1"], "kernel has 2 parameters, but there are 3 entries"),
        (["--signature", "*fp33, i32"], "'*fp33' points to no supported type"),
        (["--signature", "*fp32:12, i32"], "a power of two may follow a type, but got ':12'"),
        (["--signature", "*fp32, fp32:16"], "only integers and pointers have a divisor"),
        (["--signature", "*fp32, relu"], "in the signature: unknown name 'relu'"),
        (["--signature", "*float32, i32"], "the types are i1, i8"),
        (["--signature", "*fp32, int"], "'int' is not a type; the types are"),
        (["--signature", "*fp32, f32:16"], "'f32:16' is not a type"),
        (["--signature", "fp32*, i32"], "a pointer's star comes first"),
        (["--signature", "*fp32, constexpr"], "give the constant's value"),
        (["--signature", "p: *fp32, n: i32"], "a named entry is written NAME=ENTRY"),
        (["--signature", "'*fp32', 'i32'"], "a type takes no quotes"),
        (["--signature", "*fp32, i32", "--grid", "ceil(n / 2 / 2)"], "must be an integer"),
        (["--signature", "*fp32,, i32"], "an entry is empty"),
        (["--signature", "*fp32, i32)"], "a ')' closes nothing"),
        (["--signature", "*fp32, m=i32"], "kernel has no parameter 'm'"),
        (["--signature", "*fp32, p=i32"], "'p' is given twice"),
        (["--signature", "tensordesc<fp16>, 1"], "a descriptor is written as in"),
        (["--signature", "tensordesc<i8[4], nan>, 1"], "padding_option must be"),
        (["--signature", "*fp32, i32", "--grid", "cdiv(m, 4)"], "in the grid: unknown name 'm'"),
        (["--signature", "*fp32, i32", "--grid", "1,1,1,1"], "a grid has from 1 to 3 sizes"),
        (["--signature", "*fp32, i32", "--num-warps", "3"], "warps must be a power of two"),
        (["--signature", "*fp32, i32", "--kernel", "kernal"], "did you mean 'kernel'?"),
        (["--signature", "*fp32, i32", "-D", "N=1"], "there is no constant or dimension 'N'"),
        (["--signature", "*fp32, i32", "-D", "n=1"], "-D cannot set 'n'"),
    ],
)
def test_bad_options(flags, message, tmp_path):
    assert message in refusal(write(tmp_path / "k.py", P_AND_N.format("pass")), *flags)


def test_named_tuples(tmp_path):
    source = P_AND_N.format("a, b = n; tl.store(p, n.first * 100 + n[1] * 10 + a - b)")
    flags = ["--signature", "*i32, (first=i32, second=3)", "--grid", "1"]
    assert run(write(tmp_path / "k.py", source), *flags, p=np.int32([0]), n_0=7)["p"] == 734


def test_asserts_are_checked_only_when_debugging(tmp_path):
    source, flags = (
        P_AND_N.format("assert n > 0, 'too few'"),
        ["--signature", "None, i32", "--grid=1"],
    )
    run(write(tmp_path / "k.py", source), *flags, n=0)
    path = write(tmp_path / "k.py", source.replace(".jit", ".jit(debug=True)"))
    run(path, *flags, n=1)
    assert "too few" in refusal(path, *flags, "--device=interpreter", "n=0", command="run")
    run(path, *flags, "-DTRITON_DEBUG=0", n=0)


def test_a_heuristic_that_fails_halfway_leaves_nothing_behind(tmp_path):
    rule = "lambda a: (a['n'] + 1 if a['n'] else a['n'] * a['p'].size(0))"
    source = f"@triton.heuristics({{'num_warps': {rule}, 'B': {rule}}})\n@triton.jit\n"
    path = write(tmp_path / "k.py", source + "def kernel(p, n, B=2, C=3):\n    tl.store(p, B)")
    assert "give it in the signature, as B=" in refusal(path, "--signature", "*fp32, i32")
    assert "st.global" in lower(path, "--signature", "*fp32, i32, 4", ending=".ptx")


@pytest.mark.parametrize(
    ("grid", "programs"),
    [
        ("n / 4", 2),
        ("math.ceil(n / 4)", 3),
        ("ceil(3 * n / 4), 1", 7),
        ("lambda meta: (-(-meta['n'] // 4),)", 3),
        ("lambda meta: (int(math.ceil(meta['n'] / 2)),)", 5),
    ],
)
def test_quotients_in_a_grid(grid, programs, tmp_path):
    path = write(
        tmp_path / "k.py",
        "import math\n" + P_AND_N.format("tl.store(p, tl.num_programs(0))"),
    )
    flags = ["--signature", "*i32, i32", "--grid", grid]
    assert run(path, *flags, p=np.zeros(1, np.int32), n=9)["p"][0] == programs


def test_an_output_with_no_ending_is_a_stem(tmp_path):
    path = write(tmp_path / "k.py", "VALUE = 1\n" + STORE)
    Tilec(tmp_path)("compile", path, "--signature", "*fp32", "-o", "out")
    assert "tile_kernel(" in (tmp_path / "out.h").read_text()
    assert '"out.h"' in (tmp_path / "out.c").read_text()


def test_source_under_the_other_ending(tmp_path):
    assert "ends in .py" in refusal(write(tmp_path / "k.tile", STORE))
    assert "ends in .tile" in refusal(write(tmp_path / "k.py", "@kernel(grid=1)\ndef f(): pass"))


def test_a_helper_may_be_named_like_a_type(tmp_path):
    source = "@triton.jit\ndef double(x): return 2 * x\n" + P_AND_N.format("tl.store(p, n(4))")
    flags = ["--kernel", "kernel", "--signature", "*i32, double", "--grid", "1"]
    assert run(write(tmp_path / "k.py", source), *flags, p=np.zeros(1, np.int32))["p"][0] == 8
