"""The manual: its samples compile, its commands run, and its links and generated pages hold."""

import ast
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, EXAMPLES, ROOT
from manual import PAGES, broken_links, prose, samples

# These two pages' own tests run them from end to end.
RUN_ELSEWHERE = ["install.md", "writing-a-pass.md"]
# Most of a compile goes on the fast variants, which other tests cover.
FEW_VARIANTS = "--switch=aligned=false"
QUICK = ["--target=sm_80", FEW_VARIANTS]
SAMPLES = [x for page in PAGES if page.name not in RUN_ELSEWHERE for x in samples(page)]


def written_in(language):
    return [sample for sample in SAMPLES if sample.language == language]


def is_tile(sample):
    return sample.language == "python" and bool(re.search(r"^@(kernel|graph)", sample.text, re.M))


def call(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_sample_is_of_a_kind_that_is_tested():
    kinds = {"", "text", "python", "c", "mlir", "sh"}
    assert [str(sample) for sample in SAMPLES if sample.language not in kinds] == []


def with_definitions(sample):
    """Tile source, after the functions that it takes from earlier on its page or the examples."""
    known = {}
    earlier = [x.text for x in samples(sample.page) if x.line < sample.line and is_tile(x)]
    for text in [*(path.read_text() for path in sorted(EXAMPLES.glob("*.tile"))), *earlier]:
        known |= {x.name: x for x in ast.parse(text).body if isinstance(x, ast.FunctionDef)}
    text = sample.text
    while missing := [
        name
        for name in known
        if re.search(rf"(?<![\w.]){name}\(", text)
        and not re.search(rf"def {name}\(|import .*\b{name}\b", text)
    ]:
        text = f"{ast.unparse(known[missing[0]])}\n{text}"
    return text


@pytest.mark.parametrize("sample", [x for x in SAMPLES if is_tile(x)], ids=str)
def test_tile_source_compiles(tilec, sample):
    tilec("compile", tilec.file(with_definitions(sample)), "-o", "sample.ptx", FEW_VARIANTS)


@pytest.mark.parametrize("sample", [x for x in written_in("python") if not is_tile(x)], ids=str)
def test_python_names_what_the_package_has(sample):
    package = importlib.import_module("tilec")
    for node in ast.walk(ast.parse(sample.text)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "tilec":
            assert hasattr(package, node.attr)


def commands(page):
    """The words of each line of shell that starts one of tilec's commands."""
    for sample in samples(page):
        for line in sample.text.replace("\\\n", " ").splitlines() * (sample.language == "sh"):
            words = shlex.split(line, comments=True)
            if words and Path(words[0]).name in ("tilec", "tilec-opt"):
                yield [Path(words[0]).name, *words[1:]]


def test_every_triton_sample_has_a_command_that_compiles_it(tmp_path):
    for sample in written_in("python"):
        if re.search(r"^@triton\.jit", sample.text, re.M):
            folder = tmp_path / str(sample)
            folder.mkdir()
            write_sources(sample.page, folder)
            named = {folder / word for words in commands(sample.page) for word in words}
            assert sample.text in [x.read_text() for x in folder.glob("*.py") if x in named], sample


def write_sources(page, folder):
    """Gives each file that the page's commands or includes name the sample that defines it."""
    (folder / "examples").symlink_to(EXAMPLES)
    for name, ending in set(re.findall(r"(?<![\w/])(\w+)\.(tile|py|h)\b", page.read_text())):
        path = folder / f"{name}.{'py' if ending == 'py' else 'tile'}"
        for sample in reversed(samples(page)):
            is_named = f"def {name}" in sample.text or path.name in sample.lead + sample.text
            if sample.language == "python" and is_named and is_tile(sample) == (ending != "py"):
                path.write_text(with_definitions(sample) if is_tile(sample) else sample.text)
        if not path.exists() and (EXAMPLES / path.name).exists():
            path.symlink_to(EXAMPLES / path.name)


@pytest.mark.parametrize(
    "page",
    [x for x in PAGES if x.name not in RUN_ELSEWHERE and any(commands(x))],
    ids=lambda x: x.name,
)
def test_commands_run(tmp_path, page):
    write_sources(page, tmp_path)
    for tool, *words in commands(page):
        inputs = [
            word.split("=")[-1]
            for before, word in zip(["", *words], words, strict=False)
            if word.endswith((".npy", ".tuning")) and before not in ("-o", "--save")
        ]
        # What needs a GPU, or the reader's data, has only its options checked.
        is_runnable = words[0] != "tune" and not {"gpu", "--time"} & {*words}
        is_runnable &= all((tmp_path / name).exists() for name in inputs)
        words += [FEW_VARIANTS] * (words[0] == "compile")
        call(BUILD / "bin" / tool, *words, *["--help"] * (not is_runnable), cwd=tmp_path)


def test_the_tutorials_kernels_agree_with_numpy(tmp_path, monkeypatch):
    page, names = ROOT / "docs/tutorial.md", {}
    write_sources(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    for sample in samples(page):
        if sample.language == "python" and not is_tile(sample):
            exec(sample.text, names)


def test_the_index_lists_every_example():
    index = (ROOT / "docs/examples.md").read_text()
    listed = [ROOT / path for path in re.findall(r"\(\.\./(examples/[^)]+)\)", index)]
    kernels = EXAMPLES.rglob("*.tile")
    assert [x for x in kernels if not any(x.is_relative_to(path) for path in listed)] == []


@pytest.mark.parametrize("sample", written_in("c"), ids=str)
def test_c_compiles(tilec, tmp_path, sample):
    write_sources(sample.page, tmp_path)
    for header in re.findall(r'#include "(\w+)\.h"', sample.text):
        made = [words for words in commands(sample.page) if f"{header}.c" in words]
        if made:
            tilec(*made[0][1:], *QUICK)
        elif not header.startswith("tilec"):
            tilec("compile", f"{header}.tile", "-o", f"{header}.c", *QUICK)
    text = sample.text
    if not re.search(r"^(?!if|for|while|switch)\w[^=;(]* \*?\w+\([^;]*\) \{$", text, re.M):
        includes = "".join(re.findall(r"^#include.*\n", text, re.M))
        body = re.sub(r"^#include.*", "", text, flags=re.M)
        text = f'#include "Given.h"\n{includes}void sample(void) {{\n{body}\n}}\n'
    folders = [tmp_path, Path(__file__).parent, ROOT / "include"]
    folders += [ROOT / "runtime/include", ROOT / "compiler/include"]
    flags = ["-std=c11", "-Wall", "-Werror", "-Wno-unused", "-fopenmp", "-fsyntax-only"]
    call("cc", *flags, *(f"-I{folder}" for folder in folders), "-xc", "-", input=text)


@pytest.mark.parametrize("sample", written_in("mlir"), ids=str)
def test_mlir_parses(sample):
    is_attribute = re.match(r"(//.*\n)*#tile\.", sample.text)
    text = (
        f"module attributes {{test.sample =\n{sample.text}}} {{}}" if is_attribute else sample.text
    )
    call(BUILD / "bin/tilec-opt", input=text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_manual_has_every_option_and_switch(tilec):
    manual = "".join(page.read_text() for page in PAGES)
    names = []
    for command in re.findall(r"^  tilec ([a-z]+) ", tilec("--help").stdout, re.M):
        names += re.findall(r"^  (-[\w-]+) ", tilec(command, "--help").stdout, re.M)
    refusal = tilec("compile", EXAMPLES / "add.tile", "-o", "x.ptx", "--switch=?=1", status=1)
    names += refusal.stderr.split("any of: ")[1].strip().split(", ")
    assert len(names) > 50
    assert [name for name in names if not re.search(f"`[^`\n]*{name}[` ]", manual)] == []


def test_the_generated_pages_are_current():
    call(sys.executable, ROOT / "scripts/reference.py", "--check")
