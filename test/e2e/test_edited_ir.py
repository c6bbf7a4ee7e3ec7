"""People edit IR by hand. Whatever they write, the tools give a result or an error.

Each case spoils the IR after some pass at random, and hands it to passes in a random order and to
`tilec compile`. For a longer search: python3 test/e2e/test_edited_ir.py FIRST_SEED LAST_SEED
"""

import functools
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import TILEC

OPT = TILEC.with_name("tilec-opt")
INPUTS = Path(__file__).parents[1] / "lit" / "Inputs"

NUMBERS = "-1 0 1 2 3 4 7 8 16 32 64 128 4096 1048576 4294967296 9223372036854775807".split()
ELEMENTS = "i1 i8 i16 i32 i64 i7 i128 index f16 bf16 f32 f64 f8E4M3FN vector<4xf32>".split()
WORDS = ['"tma"', '"async"', '"threads"', '"wgmma"', '"mma.sync"', '"fma"', '""', '"a b"']
VALUES = [*NUMBERS, *WORDS, "unit", "[]", "{}", "{warps = 3}", "array<i64: 0, 4>", "1.5"]
NAMES = """
    tma vector offset private programs small cluster warps stages shared ping_pong switches
""".split()
PARAMETERS = [
    "!tile.ring",
    "!tile.shared<64x32xf16, along = 1, swizzle = 64>",
    "!tile.view<1x1x1x1x1x1xf32>",
    "!tile.view<f32>",
    "!tile.ptr<!tile.ptr<f32>>",
    "tensor<32xf32>",
    "index",
]
LINES = [
    "%new = ub.poison : tensor<32xf32>",
    "%new = llvm.mlir.constant(1 : i32) : i32",
    "%new = arith.constant dense<[1, 2]> : tensor<2xi32>",
    "%new = arith.constant dense<1> : tensor<1x1x1x1x1x2xi32>",
    "%new = tile.arange : tensor<1073741824xi32>",
    "%new = tile.program_id 2",
    "%new = tile.block_id 1",
    '%new = tile.ring "tma" slots 2',
    "scf.execute_region { scf.yield }",
    "tile.barrier",
]


def tool(*words, text=None):
    words = [str(word) for word in words]
    return subprocess.run(words, input=text, capture_output=True, text=True, timeout=120)


@functools.cache
def stages():
    """The names of the passes, and the inputs' IR at the start and after each."""
    names, dumps = {}, {}
    for source in sorted(INPUTS.glob("*.tile")):
        for target in ["sm_90a", "sm_80"]:
            with tempfile.TemporaryDirectory() as folder:
                first = Path(folder) / "first.mlir"
                tool(TILEC, "compile", source, "--target", target, "-o", first).check_returncode()
                dumps[tool(OPT, first).stdout] = None
                log = tool(OPT, first, "--tile-lower", "--mlir-print-ir-after-all").stderr
            for name, text in re.findall(r"After (tile-\S+) .*\n((?:.+\n)+)", log):
                names[name] = dumps[text] = None
    assert len(names) > 10, "the dumps were not found"
    return [*names, "convert-tile-to-llvm"], list(dumps)


def keep_one_variant(rng, text):
    functions = re.findall(r"(?ms)^  func\.func.*?^  }\n", text)
    return text.replace("".join(functions), rng.choice(functions))


def replace_one(rng, text, pattern, choices=None):
    """With no choices, takes another match of the pattern."""
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    match = rng.choice(matches)
    new = rng.choice(choices or [other[0] for other in matches])
    return text[: match.start()] + new + text[match.end() :]


def replace_all(rng, text, pattern, choices=None):
    matches = re.findall(pattern, text)
    if not matches:
        return text
    old, new = rng.choice(matches), rng.choice(choices or matches)
    return re.sub(pattern, lambda match: new if match[0] == old else match[0], text)


def move_line(rng, text):
    lines = text.splitlines(keepends=True)
    line = rng.choice([line for line in lines if re.match(r" +(%\w+ = )?tile\.", line)] or [""])
    if line and rng.random() < 0.7:
        lines.remove(line)
    lines.insert(rng.randrange(len(lines)), line)
    return "".join(lines)


def spoil(rng, text):
    attribute = f"tile.{rng.choice(NAMES)} = {rng.choice(VALUES)}"
    number = r"(?<![\w%#.$])\d+\b"
    edits = [
        (replace_one, number, NUMBERS),
        (replace_one, r"(?<=[:,] )\d+(?=[,>])|(?<== )\d+", NUMBERS),
        (replace_one, r"(?<=steps \[)[^]]*", ["0, 0", "1, 0", "-1, 1", "0, -1", "-1, -1"]),
        (replace_one, r'"[a-z.]+"', WORDS),
        (replace_one, r'(?<=tile.last_pass = )"[^"]*"', [f'"{name}"' for name in stages()[0]]),
        (replace_one, r"%\w+\b(?! =|:)"),
        (replace_one, r"#layout\d*(?=[>,}])"),
        (replace_one, r", tile\.\w+( = (\[[^]]*]|array<[^>]*>|[^,}]*))?", [""]),
        (replace_one, r"\{(?=tile\.|layout|plan|slots)", [f"{{{attribute}, ", "{multicast = 0, "]),
        (replace_one, r"(?<=\]) :(?= !tile| tensor)", [f" {{{attribute}}} :", " {tma} :"]),
        (replace_one, r"(?m)^ +tile\..*[^{]\n", [""]),
        (replace_one, r"(?m)^(?=    +%)", [line + "\n" for line in LINES]),
        (replace_one, r"\) attributes", [f", %new: {type}) attributes" for type in PARAMETERS]),
        (replace_one, r"@\w+", ['@"a b"', "@tilec_launch", "@tilec_shared", "@__nv_expf"]),
        (replace_all, r"(?<!array<)\b[if]\d+\b|(?<=x)[if]\d+", ELEMENTS),
        (replace_all, r"(?<=[<x])\d+(?=x)", [*NUMBERS[1:], "?"]),
        (replace_all, r"(?<=swizzle = )\d+|(?<=along = )\d", ["0", "1", "16", "32", "128"]),
        (replace_all, r", #layout\d*(?=>)", [""]),
        (replace_all, r"#layout\d*(?=[>,}])"),
        (replace_all, r'"(?:tma|async|threads|wgmma|mma.sync|fma)"', WORDS),
        (move_line,),
    ]
    edit, *arguments = rng.choice(edits)
    return edit(rng, text, *arguments)


def faults(seed, folder):
    """Yields what went wrong, with the commands that show it."""
    rng = random.Random(seed)
    passes, dumps = stages()
    text = keep_one_variant(rng, rng.choice(dumps))
    # Edits that are refused at once are dropped, so that the others reach the passes.
    for _ in range(6):
        edited = spoil(rng, text)
        if edited != text and ": error: " not in tool(OPT, text=edited).stderr:
            text = edited
            if rng.random() < 0.6:
                break
    file = folder / f"{seed}.mlir"
    file.write_text(text)
    commands = [[OPT, file, *(f"--{name}" for name in rng.choices(passes, k=n))] for n in (1, 3)]
    for command in [*commands, [TILEC, "compile", file, "-o", folder / "out.ptx"]]:
        result = tool(*command)
        is_reported = result.returncode == 1 and re.search(r":\d+:\d+: error: ", result.stderr)
        if result.returncode and not is_reported:
            yield f"{' '.join(map(str, command))}: status {result.returncode}\n{result.stderr}"


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_edited_ir_gives_a_result_or_a_located_error(first, tmp_path):
    found = [fault for seed in range(first, first + 25) for fault in faults(seed, tmp_path)]
    assert not found, "\n".join(found)


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp())
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        for fault in faults(seed, scratch):
            print(fault, flush=True)
