"""Passes that are built outside tilec, against an install and against the build folder."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, EXAMPLES, ROOT, TILEC
from manual import samples
from projects import build, call, configure, edit, install

OPT = TILEC.with_name("tilec-opt")
KERNEL = EXAMPLES / "pass/test/reciprocal.tile"
HEADERS = BUILD / "lib/Plugins/include"

IDLE = "static bool idle(Pass *pass, MlirOperation op) { return true; }"


def llvm_root():
    return re.search(r"TILEC_LLVM_ROOT:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("install"))


@pytest.fixture
def project(tmp_path):
    ignored = shutil.ignore_patterns("build*")
    return Path(shutil.copytree(EXAMPLES / "pass", tmp_path / "my pass", ignore=ignored))


@pytest.fixture
def plugin(tmp_path):
    """Builds C text into a plugin, and returns the option that loads it."""

    def make(text, name="plugin.so", headers=HEADERS):
        (tmp_path / "plugin.c").write_text(f'#include "tilec/Plugin.h"\n{text}\n')
        call("cc", "-shared", "-fPIC", f"-I{headers}", "plugin.c", "-o", name, cwd=tmp_path)
        return f"--load-pass-plugin={name}"

    return make


def idle(*entries):
    """A plugin of passes that do nothing. Each entry is a name, and the fields that follow it."""
    listed = [f'{{idle, "{name}", .summary = "Idles", {fields}}}' for name, fields in entries]
    return f"{IDLE}\nTILEC_PLUGIN({', '.join(listed)});"


def dumped(folder):
    return [path.stem[3:] for path in sorted((folder / "sm_90a").glob("*.mlir"))]


def test_the_tutorial(prefix, project):
    script = []
    for sample in samples(ROOT / "docs/internals/writing-a-pass.md"):
        if sample.language == "sh":
            script.append(sample.text)
        elif not sample.text.startswith("OP("):  # That row is for a checkout's table of ops.
            name = re.findall(r"`(\S+\.(?:c|tile))`", sample.lead)[-1]
            assert sample.text == (project / name).read_text()
    folders = [prefix / "bin", Path(sys.prefix) / "bin", f"{llvm_root()}/bin", os.environ["PATH"]]
    printed = call(
        *("bash", "-exo", "pipefail", "-c", "".join(script)),
        cwd=project,
        PATH=":".join(map(str, folders)),
        PKG_CONFIG_PATH=next(prefix.glob("lib*/pkgconfig")),
    )
    assert "100% tests passed" in printed
    assert re.search(r"check y: error [1-9].*: ok", printed)
    assert printed.count("\ntime: ") == 2
    fmas = dict(re.findall(r"(before|after).txt: +(\d+) fma", printed))
    assert int(fmas.get("after", 0)) < int(fmas["before"]) / 2

    used = "".join(path.read_text() for path in project.glob("build/**/Reciprocal.c.o.d"))
    assert "tilec-plugin/mlir-c/IR.h" in used
    assert llvm_root() not in used
    assert "LLVM Exceptions" in (prefix / "include/tilec-plugin/mlir-c/LICENSE.txt").read_text()
    by_hand = call(prefix / "bin/tilec-opt", "--load-pass-plugin=reciprocal.so", "-h", cwd=project)
    assert re.search(r"--tile-reciprocal +- +Divide by a scalar", by_hand)


def test_the_first_tutorials_pass_against_the_build_folder(project):
    """Its file and its line for Passes.def are as version 0.1.0 gave them."""
    for name in ["Reciprocal.c", "Line.c"]:
        shutil.copy(ROOT / "test/plugins" / name, project)
    edit(project / "CMakeLists.txt", "Reciprocal.c", "Reciprocal.c Line.c")
    configure(project, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={BUILD}")
    build(project)
    words = [TILEC, "explain", KERNEL, "--load-pass-plugin", project / "build/reciprocal.so"]
    assert "by a reciprocal" not in call(*words)
    for pipeline in ["tile-reciprocal", "...,tile-tiling,tile-reciprocal"]:
        assert "by a reciprocal" in call(*words, "--pipeline", pipeline)


def test_all_that_the_headers_declare_can_be_called(plugin, tilec, tmp_path):
    """GCC lists the declarations, where the build finds them with patterns of its own."""
    headers = [path.relative_to(HEADERS) for path in sorted(HEADERS.rglob("*.h"))]
    includes = "".join(f'#include "{header}"\n' for header in headers)
    (tmp_path / "all.c").write_text(includes)
    call("gcc", f"-I{HEADERS}", "-fsyntax-only", "-aux-info", "all.txt", "all.c", cwd=tmp_path)
    declared = rf"^/\* {re.escape(str(HEADERS))}.* \*/ extern [^(]*?(\w+) \("
    names = set(re.findall(declared, (tmp_path / "all.txt").read_text(), re.M))
    data = "".join((HEADERS / header).read_text() for header in headers)
    names |= {*re.findall(r"^extern [^(\n]*?(\w+)(?:\[.*\])?;", data, re.M)}
    assert {"analyzeFacts", "remark", "mlirOperationClone"} <= names
    passes = re.findall(
        r"^PASS\((\w+)", (HEADERS / "tilec/Transforms/Passes.def").read_text(), re.M
    )
    table = f"const void *all[] = {{&{', &'.join(sorted(names - {*passes}))}}};\n"
    option = plugin(includes + table + idle(("idle", ".flags = WhenNamed")))
    tilec("compile", KERNEL, "-o", "out.mlir", option)
    call(OPT, option, "out.mlir", cwd=tmp_path)


def test_passes_run_where_they_ask_and_dumps_resume(plugin, tilec, tmp_path):
    late = '.after = "tile-insert-barriers", .keeps = Allocated | Synchronized'
    first = plugin(idle(("one", '.after = "tile-tiling"'), ("late", late)), "first.so")
    second = plugin(idle(("two", '.after = "tile-tiling", .needs = Tiled')), "second.so")
    options = [first, second, first]
    tilec("compile", KERNEL, "-o", "with.ptx", "--dump=stages", "--depfile=with.d", *options)
    order = dumped(tmp_path / "stages")
    assert order[order.index("tile-thin") - 2 :][:2] == ["one", "two"]
    assert order[order.index("tile-insert-barriers") + 1] == "late"
    assert "second.so" in (tmp_path / "with.d").read_text()
    tilec("compile", KERNEL, "-o", "without.ptx")
    assert (tmp_path / "with.ptx").read_text() == (tmp_path / "without.ptx").read_text()

    (stage,) = tmp_path.glob("stages/sm_90a/*-one.mlir")
    tilec("compile", stage, "-o", "again.ptx", "--dump=again", *options)
    assert dumped(tmp_path / "again")[:3] == ["source", "two", "tile-thin"]
    assert "add --load-pass-plugin" in tilec("compile", stage, "-o", "x.ptx", status=1).stderr
    lowering = call(OPT, stage, *options, "--tile-lower", "--dump-pass-pipeline", cwd=tmp_path)
    assert re.search(r"one,\s*two,\s*tile-thin", lowering)


def test_every_tuned_build_gets_the_pass(plugin, tilec):
    option = plugin("""
        static bool sign(Pass *pass, MlirOperation op) { remark(op, "signed"); return true; }
        TILEC_PLUGIN({sign, "sign", OnKernels, "Signs", .after = "tile-layout"});
    """)
    source = """
        @kernel(grid=(cdiv(M, 64), cdiv(N, BN)))
        def product(a: f16[M, K], b: f16[K, N], c: f32[M, N], BN: const = tune(128, 32)):
            m, n = program_id(0) * 64, program_id(1) * BN
            acc = zeros((64, BN), f32)
            for k in range(0, K, 64):
                acc += a[m : m + 64, k : k + 64] @ b[k : k + 64, n : n + BN]
            c[m : m + 64, n : n + BN] = acc
    """
    tilec("compile", tilec.file(source), "-o", "x.ptx", "--switch=remarks=1", "--dump=s", option)
    (variants,) = tilec.folder.glob("s/sm_90a/*-variants.mlir")
    heads = re.findall(r"func\.func @.*", variants.read_text())
    assert any("product_BN32" in head for head in heads)
    assert [head for head in heads if '"signed"' not in head] == []


def test_barriers_are_placed_again_after_a_late_pass(plugin, tilec):
    option = plugin("""
        static bool drop(Pass *pass, MlirOperation kernel) {
          Ops barriers = nestedOpsOfKind(pass->arena, kernel, OpBarrier);
          FOR_EACH (barrier, barriers)
            mlirOperationDestroy(*barrier);
          return true;
        }
        TILEC_PLUGIN({drop, "drop", WhenNamed, "Drops barriers"},
                     {drop, "lie", WhenNamed, "Says not", .keeps = Allocated | Synchronized});
    """)
    words = ["run", ROOT / "test/lit/Tools/properties.tile", "M=32", "--device=sim", option]
    tilec(*words, "--check", "--pipeline=...,tile-insert-barriers,drop")
    assert "race" in tilec(*words, "--pipeline=...,tile-insert-barriers,lie", status=1).stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('return opError(op, "not today");', r"reciprocal.tile:\d+:\d+: error: not today"),
        ('opError(op, "not today"); return true;', "not today"),
        ("return false;", "--own failed, and did not say why"),
        (
            "mlirOperationDestroy(mlirBlockGetTerminator(blockOf(op, 0))); return true;",
            r"reciprocal.tile:\d+:\d+: error: .*terminator",
        ),
    ],
)
def test_a_pass_that_fails_stops_the_compile(plugin, tilec, tmp_path, body, message):
    option = plugin(f"""
        static bool own(Pass *pass, MlirOperation op) {{ {body} }}
        TILEC_PLUGIN({{own, "own", OnKernels, "Fails", .after = "tile-simplify"}});
    """)
    assert re.search(message, tilec("compile", KERNEL, "-o", "x.ptx", option, status=1).stderr)
    assert not (tmp_path / "x.ptx").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int nothing;", "it has no TILEC_PLUGIN"),
        ("void lost(void); void f(void) { lost(); }" + idle(("a", ".flags = WhenNamed")), "'lost'"),
        ('TILEC_PLUGIN({NULL, "a", WhenNamed, "Is empty"});', "needs a function"),
        (idle(("cse", ".flags = WhenNamed")), "a pass named 'cse' already"),
        (idle(("tile-lower", ".flags = WhenNamed")), "a pass named 'tile-lower' already"),
        (idle(("a,b", ".flags = WhenNamed")), "'a,b' cannot name a pass"),
        (idle(("a", "")), "must either be WhenNamed, or say with .after"),
        (idle(("a", '.after = "tile-nothing"')), "cannot follow 'tile-nothing'"),
        (idle(("a", '.after = "tile-lower"')), "cannot follow 'tile-lower'"),
        (idle(("a", '.after = "tile-fuse", .needs = LaidOut')), "must come after --tile-layout"),
        (idle(("a", '.after = "tile-divide", .precedes = LaidOut')), "come before --tile-layout"),
        (idle(("a", '.after = "tile-allocate-shared"')), "may undo the work of --tile-allocate"),
        (
            idle(("a", '.after = "tile-insert-barriers", .keeps = Allocated')),
            "--a may undo the work of --tile-insert-barriers",
        ),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_plugins_are_refused(plugin, tilec, text, message):
    printed = tilec("compile", KERNEL, "-o", "x.ptx", plugin(text), status=1).stderr
    assert "cannot load the plugin 'plugin.so': " in printed
    assert message in printed


def test_a_plugin_for_another_version_is_refused(plugin, tilec, tmp_path):
    """That is said first, though the plugin also calls a function that this version lacks."""
    headers = shutil.copytree(HEADERS, tmp_path / "include")
    edit(headers / "tilec/PluginExports.h", 'VERSION "', 'VERSION "9')
    text = "void gone(void); void f(void) { gone(); }" + idle(("a", ".flags = WhenNamed"))
    option = plugin(text, headers=headers)
    for printed in [
        tilec("run", KERNEL, "M=1", "N=1", option, status=1).stderr,
        call(OPT, option, KERNEL, cwd=tmp_path, status=1),
    ]:
        assert re.search(r"built for tilec 9(\S+), and this is tilec \1; build it again", printed)


def test_misuse_of_the_option(plugin, tilec, tmp_path):
    (tmp_path / "text.so").write_text("This is no library. " * 9)
    for name, cause in [("absent.so", "No such file"), ("text.so", "invalid ELF header")]:
        printed = tilec("explain", KERNEL, "--load-pass-plugin", name, status=1).stderr
        assert re.fullmatch(f".*cannot load the plugin '{name}': [^/]*{cause}.*\n", printed)
    option = plugin(idle(("a", ".flags = WhenNamed")))
    refusal = tilec("run", KERNEL, "--device=interpreter", option, status=2).stderr
    assert "other than the interpreter" in refusal
    overwrite = ["compile", KERNEL, "-o", "x.ptx", "--depfile=plugin.so", option]
    assert "is an input" in tilec(*overwrite, status=2).stderr


@pytest.mark.parametrize("order", ["tilec, triton", "triton, tilec"])
def test_the_installed_library_loads_beside_tritons_llvm(prefix, tmp_path, order):
    """It exports what plugins call, and both libraries here share their names with all."""
    program = f"""
import ctypes, os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
def tilec():
    return ctypes.CDLL({str(next(prefix.glob("lib*/libtilec-compiler.so")))!r}, os.RTLD_GLOBAL)
def triton():
    from triton._C.libtriton import ir, llvm
    return ir, llvm
loaded = {{load.__name__: load() for load in ({order})}}
ir, llvm = loaded["triton"]
llvm.init_targets()
words = [b"tilec", b"compile", {bytes(KERNEL)!r}, b"-o", b"x.ptx", None]
assert loaded["tilec"].tilecCommandMain(5, (ctypes.c_char_p * 6)(*words)) == 0
context = ir.context()
ir.load_dialects(context)
assert "module" in str(ir.builder(context).create_module())
"""
    assert call(sys.executable, "-c", program, cwd=tmp_path) == ""
    assert ".entry normalize" in (tmp_path / "x.ptx").read_text()
