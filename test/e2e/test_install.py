"""The packages and the CMake function, used from outside the checkout as docs/install.md says."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, EXAMPLES, ROOT, TILEC
from manual import PAGES, broken_links, samples
from projects import build, call, configure, edit, install

RECIPES = samples(ROOT / "docs/install.md")


def recipe(word):
    return next(sample.text for sample in RECIPES if word in sample.text)


def run_embed(program, **variables):
    """It checks its own results, on the GPU or else the CPU."""
    assert "row 2" in call(program, **variables)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("install"))


@pytest.fixture
def project(tmp_path):
    ignored = shutil.ignore_patterns("build*")
    return Path(shutil.copytree(EXAMPLES / "embed", tmp_path / "my app=1", ignore=ignored))


def test_the_install_stands_alone(prefix, tmp_path):
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 100e6
    for path in files:
        if path.suffix in (".cmake", ".pc"):
            assert not re.search(f"{re.escape(str(ROOT))}|/first|llvm", path.read_text())
    needed = call("ldd", prefix / "bin/tilec")
    assert f"{prefix}/bin/../lib" in needed
    assert not re.search("MLIR|LLVM|not found", needed)

    for name, tool in [("built", TILEC), ("installed", prefix / "bin/tilec")]:
        call(tool, "compile", EXAMPLES / "gemm.tile", "-DBK=64", "-o", tmp_path / f"{name}.ptx")
    assert (tmp_path / "built.ptx").read_text() == (tmp_path / "installed.ptx").read_text()
    assert "--tile-layout" in call(prefix / "bin/tilec-opt", "--help")


def test_the_installed_manual_links_only_to_what_is_installed(prefix):
    pages = sorted((prefix / "share/doc").rglob("*.md"))
    assert {page.name for page in pages} == {"CHANGELOG.md", *(page.name for page in PAGES)}
    assert [link for page in pages for link in broken_links(page)] == []


def test_the_compiler_library_exports_its_api_and_no_llvm(prefix):
    library = next(prefix.glob("lib*/libtilec-compiler.so"))
    symbols = re.findall(r" [A-Z] (\w+)@", call("nm", "-D", "--defined-only", library))
    declared = re.findall(
        r"TILEC_API[^;(]*?(\w+)\(", (prefix / "include/tilec_compiler.h").read_text()
    )
    for_plugins = (prefix / "include/tilec-plugin/tilec/PluginExports.h").read_text()
    declared += re.findall(r"tilecExport_\w+", for_plugins)
    assert sorted(symbols) == sorted([*declared, "tilecCommandMain", "tilecOptMain"])
    version = ctypes.CDLL(library).tilecCompilerVersion
    version.restype = ctypes.c_char_p
    assert call(prefix / "bin/tilec", "--version") == f"tilec {version().decode()}\n"


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_project_rebuilds_when_its_kernel_changes(prefix, project, generator):
    edit(project / "CMakeLists.txt", "--target gpu --target cpu", "--target cpu")
    configure(project, "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "Compiling the kernels" in build(project)
    run_embed(project / "build/embed")
    assert "libtilec" not in call("ldd", project / "build/embed")
    assert "Compiling the kernels" not in build(project)

    before = (project / "build/embed").read_bytes()
    edit(project / "row_norms.tile", "row * row", "abs(row)")
    build(project)
    assert (project / "build/embed").read_bytes() != before
    edit(project / "row_norms.tile", "abs(row)", "rows")
    failure = build(project, status=1 if generator == "Ninja" else 2)
    assert re.search(r"row_norms.tile:4:\d+: error: ", failure)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_project_rebuilds_when_an_imported_module_changes(prefix, project, generator):
    (project / "sizes.py").write_text("import triton.language as tl\nBLOCK = tl.constexpr(64)\n")
    (project / "fill.py").write_text(
        "import triton\nimport triton.language as tl\nfrom sizes import BLOCK\n"
        "@triton.jit\ndef fill(y):\n    tl.store(y + tl.arange(0, BLOCK), 1.0)\n"
    )
    with (project / "CMakeLists.txt").open("a") as file:
        file.write('tilec_add_kernels(embed fill.py OPTIONS --signature "*fp32:16" --grid 1)\n')
    edit(project / "CMakeLists.txt", "--target gpu --target cpu", "--target cpu")
    configure(project, "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}")
    build(project)
    assert "Compiling the kernels" not in build(project)
    edit(project / "sizes.py", "64", "128")
    assert re.findall(r"Compiling the kernels of (\w+)", build(project)) == ["fill"]
    generated = project / "build/embed-kernels/fill.c"
    generated.write_text(edited := generated.read_text() + "// Mine.\n")
    edit(project / "sizes.py", "128", "32")
    printed = call("cmake", "--build", project / "build", status=1 if generator == "Ninja" else 2)
    assert "not as tilec wrote it" in printed
    assert generated.read_text() == edited


def test_the_manuals_project(prefix, project):
    (project / "CMakeLists.txt").write_text(recipe("find_package"))
    configure(project, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    build(project)
    run_embed(project / "build/app")
    assert "row 2" in call(project / "build/app", TILEC_DEVICE="sim", PATH=prefix / "bin")


def test_options_libraries_and_cxx(prefix, project):
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(app CXX)
        find_package(tilec REQUIRED)
        add_library(kernels STATIC)
        foreach(type f16 f32)
          tilec_add_kernels(kernels transpose.tile STEM turn_${type} RUNTIME tilec::runtime_shared
                            OPTIONS -D T=${type} --name turn_${type} --target sm_80)
        endforeach()
        add_executable(app app.cpp)
        target_link_libraries(app kernels tilec::compiler)
    """)
    (project / "app.cpp").write_text("""
        #include "turn_f16.h"
        #include "turn_f32.h"
        #include <cstdio>
        #include <tilec_compiler.h>
        int main() {
          TilecView v = tilecViewTyped(tilecView2((void *)256, 8, 8), TILEC_F64), w = v;
          turn_f16(nullptr, v, w), std::puts(tilecErrorMessage());
          turn_f32(nullptr, v, w), std::puts(tilecErrorMessage());
          TilecSource source = {"transpose.tile", nullptr, nullptr};
          TilecCode *code;
          TilecModule *module;
          return tilecCompile(1, &source, 0, nullptr, &code) ||
                 tilecModuleLoad(code->data, code->bytes, &module);
        }
    """)
    shutil.copy(EXAMPLES / "transpose.tile", project)
    configure(project, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    build(project)
    first, second = call("build/app", cwd=project, XDG_CACHE_HOME=project).splitlines()
    assert "f16" in first
    assert "f32" in second
    assert "libtilec.so.0" in call("ldd", project / "build/app")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing row_norms.tile", "'nothing' is not a target"),
        ("embed", "no files are given"),
        ("embed row_norms.tile other/row_norms.tile", "another STEM"),
        ("embed a.tile b.tile STEM c", "one file"),
        ("embed row_norms.tile STEM ../../main", "no folder"),
    ],
)
def test_misuse_is_named(prefix, project, arguments, message):
    edit(project / "CMakeLists.txt", "embed row_norms.tile", arguments)
    printed = configure(project, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", status=1)
    assert message in " ".join(printed.split())


def test_pkg_config(prefix, project):
    library = next(prefix.glob("lib*"))
    paths = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": library / "pkgconfig"}
    call("bash", "-eo", "pipefail", "-c", recipe("pkg-config"), cwd=project, **paths)
    run_embed(project / "embed", LD_LIBRARY_PATH=library)
    assert "-ltilec-compiler" in call("pkg-config", "--libs", "tilec-compiler", **paths)


def test_the_packages_hold_the_same_tree(prefix, tmp_path):
    def listing(root):
        return sorted(str(path.relative_to(root)) for path in root.rglob("*"))

    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (archive,), (deb,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.deb")
    call("tar", "xf", archive, cwd=tmp_path)
    call("dpkg-deb", "-x", deb, tmp_path / "root")
    for root in [tmp_path / archive.name.removesuffix(".tar.gz"), tmp_path / "root/usr"]:
        assert listing(root) == listing(prefix)
        call(root / "bin/tilec", "run", EXAMPLES / "add.tile", "N=37", "--device=sim", "--check")
    depends = call("dpkg-deb", "-f", deb, "Depends")
    assert "libzstd" in depends
    assert not re.search("llvm|mlir", depends)
    kibibytes = sum(path.lstat().st_size for path in (tmp_path / "root").rglob("*")) / 1024
    assert int(call("dpkg-deb", "-f", deb, "Installed-Size")) == pytest.approx(kibibytes, rel=0.02)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A repository of the files that the build reads, as they are now."""
    folder = tmp_path_factory.mktemp("origin")
    for name in ["cmake", "compiler", "examples", "include", "lib", "runtime", "tools"]:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("build*"))
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for words in [["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]]:
        call(*git, *words, cwd=folder)
    return folder.as_uri()


def test_fetching_disturbs_nothing(prefix, url, project):
    def main_command():
        commands = json.loads((project / "build/compile_commands.json").read_text())
        (command,) = (x["command"] for x in commands if x["file"] == str(project / "main.c"))
        return re.sub(r'(-I|-isystem )("[^"]*"|\S+) ', "", command), len(commands)

    text = recipe("find_package") + "enable_testing()\n"
    (project / "CMakeLists.txt").write_text(text)
    llvm = re.search(r"TILEC_LLVM_ROOT:PATH=.*", (BUILD / "CMakeCache.txt").read_text())[0]
    configure(
        project,
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    )
    alone, _ = main_command()
    edit(project / "CMakeLists.txt", "find_package(tilec 0.1 REQUIRED)", recipe("FetchContent"))
    configure(project, f"-DTILEC_URL={url}", f"-D{llvm}")
    fetched, count = main_command()
    assert fetched == alone
    assert count > 100
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (project / "build/CMakeCache.txt").read_text()
    assert "Total Tests: 0" in call("ctest", "-N", "--test-dir", project / "build")
    assert "Installing" not in call(
        "cmake", "--install", project / "build", "--prefix", project / "x"
    )
    # Building the whole compiler again takes minutes, so only the plan is checked.
    plan = call("ninja", "-C", project / "build", "-t", "commands")
    assert "bin/tilec compile" in plan.replace('"', "")
    assert not re.search("tilec-opt|libtilec-compiler|examples/", plan)


def test_fetching_only_the_runtime(prefix, url, project):
    options = [f"-DTILEC_URL={url}", f"-DTILEC_EXECUTABLE={prefix}/bin/tilec"]
    strict = "-DCMAKE_C_FLAGS=-Wall -Wconversion -pedantic -Werror -Wno-double-promotion"
    configure(project, "-G", "Ninja", *options, "-DTILEC_LLVM_ROOT=/nowhere", strict)
    build(project)
    run_embed(project / "build/embed")
