#!/usr/bin/env python3
"""Writes dialect.md and passes.md, in docs/internals/, from the definitions that they describe.

usage: scripts/reference.py [--check]

With --check it changes nothing, and fails if a page is out of date.
TILEC_LLVM_ROOT names another LLVM 22 than Debian's.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LLVM = Path(os.environ.get("TILEC_LLVM_ROOT", "/usr/lib/llvm-22"))
DEFINITIONS = ROOT / "include/tilec/Dialect"
NOTICE = "<!-- Written by scripts/reference.py. Edit the definitions, and run that again. -->"

Record = dict[str, Any]


def prose(text: str | None) -> str:
    return textwrap.dedent(text or "").strip()


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (head, *rows)]
    return "\n".join(
        [f"| {lines[0]} |", "|---" * len(head) + "|", *(f"| {x} |" for x in lines[1:])]
    )


def words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def syntax(name: str, record: Record) -> str:
    parts = f"{name} {' '.join((record['assemblyFormat'] or '').split())}"
    return (
        "```\n"
        + textwrap.fill(parts, 100, subsequent_indent="    ", break_on_hyphens=False)
        + "\n```"
    )


def attributes_section() -> Iterator[str]:
    listing = (ROOT / "include/tilec/IR/Attributes.def").read_text()
    declared = re.findall(
        r'^ATTR\(\w+, "(.+?)", (\w+), ([\w |]+),[^"]+?(?:\(".+?"\),\s+)?"(.+)"\)', listing, re.M
    )
    yield "## Attributes that passes share"
    yield "`include/tilec/IR/Attributes.def` declares them. Any other `tile.` name is an error."
    rows = []
    for name, kind, owners, meaning in declared:
        places = (words(owner.removeprefix("Of")) for owner in owners.split(" | "))
        rows.append([f"`{name}`", " or ".join(places).capitalize(), words(kind), meaning])
    yield table(["Attribute", "On", "Type", "Meaning"], rows)


class Dialect:
    """The records of the TableGen files."""

    def __init__(self) -> None:
        command = [f"{LLVM}/bin/llvm-tblgen", "--dump-json", f"{DEFINITIONS}/TileGpuOps.td"]
        command += [f"-I{folder}" for folder in (ROOT / "include", LLVM / "include")]
        self.records = json.loads(
            subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        )

    def all(self, kind: str, key: str) -> list[Record]:
        records = (self.records[name] for name in self.records["!instanceof"][kind])
        return sorted(records, key=lambda record: record[key])

    def constraint(self, reference: Record) -> str:
        record = self.records[reference["def"]]
        kinds = record["!superclasses"]
        if "OpVariable" in kinds:
            return self.constraint(record["constraint"])
        if "Variadic" in kinds:
            return f"{self.constraint(record['baseType'])}, any number"
        if "Optional" in kinds:
            return f"{self.constraint(record['baseType'])}, optional"
        if "OptionalAttr" in kinds:
            return f"{self.constraint(record['baseAttr'])}, optional"
        if "DefaultValuedAttr" in kinds:
            return f"{self.constraint(record['baseAttr'])}, by default {record['defaultValue']}"
        summary: str = record["summary"] or record.get("mnemonic") or record["!name"]
        return summary.removesuffix(" of signless integer or floating-point values")

    def op(self, record: Record) -> Iterator[str]:
        name = f"tile.{record['opName']}"
        yield f"### {name}"
        is_pure = any(trait["def"] == "Pure" for trait in record["traits"])
        yield record["summary"] + "." + " It is pure." * is_pure
        yield syntax(name, record)
        yield prose(record["description"])
        yield "\n".join(
            f"- {role}`{part}`: {self.constraint(reference)}"
            for field, role in (("arguments", ""), ("results", "Gives "), ("regions", "Holds "))
            for reference, part in record[field]["args"]
        )

    def page(self) -> Iterator[str]:
        yield "# The tile dialect"
        yield prose(self.records["Tile_Dialect"]["description"])
        yield "Syntax is in MLIR's notation for assembly formats."
        yield "## Types and attributes"
        for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
            for record in self.all(kind, "mnemonic"):
                name = f"{sigil}tile.{record['mnemonic']}"
                yield from (f"### {name}", syntax(name, record), prose(record["description"]))
        yield from attributes_section()
        ops = self.all("Tile_Op", "opName")
        for file, title in (
            ("TileOps", "Ops of a program"),
            ("TileGraphOps", "Ops of a graph"),
            ("TileGpuOps", "Ops that passes add"),
        ):
            yield f"## {title}"
            for record in ops:
                if record["!locs"][0].startswith(file):
                    yield from self.op(record)


def opening_comment(path: Path) -> Iterator[str]:
    """A file's first comment as Markdown, where indented lines are a picture."""
    lines = re.findall(r"^// ?(.*)", path.read_text().split("\n\n")[0], re.M)
    text = "\n".join(lines).removeprefix(f"{path.name}: ")
    text = text[:1].upper() + text[1:]
    for piece in re.split(r"\n\n(?=\S)|(?<=\S)\n\n(?<!\n\n\n)(?= )", text):
        is_picture = piece.startswith(" ")
        yield f"```\n{textwrap.dedent(piece)}\n```" if is_picture else quote_code(piece)


def quote_code(text: str) -> str:
    """Marks what Markdown would swallow or misread."""
    pieces = re.split(r"(`[^`]*`)", text)
    code = r"--[a-z][\w-]*|(?<![\w-])[!#]?tile\.[a-z_]+"
    pieces[::2] = [re.sub(code, r"`\g<0>`", re.sub(r"[*<]", r"\\\g<0>", x)) for x in pieces[::2]]
    return "".join(pieces)


def entries(file: str, macro: str) -> Iterator[tuple[list[str], dict[str, list[str]]]]:
    """The uses of a macro in a .def file: its plain arguments, and its `.field = A | B` ones."""
    listing = (ROOT / "include/tilec/Transforms" / file).read_text()
    for text in re.findall(rf"^{macro}\((.*?)\)$", listing, re.M | re.S):
        words = re.findall(r'"[^"]*"|[^,\s][^,]*', text)
        fields = [re.findall(r"\w+", word) for word in words if word.startswith(".")]
        plain = [word.strip('"') for word in words if not word.startswith(".")]
        yield plain, {name: values for name, *values in fields}


def link(name: str) -> str:
    return f"[`{name}`](#{name})"


def properties_section() -> Iterator[str]:
    yield "## Properties"
    yield prose("""
        A pass that lacks what it needs stops with an error that names the pass to run. Any pass
        that provides nothing may be left out. A kernel lists its properties in `tile.properties`.
        Those that can be seen in the IR are checked there, so hand-written IR need not list them.
    """)
    rows = [
        [
            f"`{name}`",
            f"`{spelling}`",
            meaning[0].upper() + meaning[1:],
            "List" if check == "NULL" else "IR",
        ]
        for (name, spelling, check, meaning), _ in entries("Properties.def", "PROPERTY")
    ]
    yield table(["Property", "Listed as", "The kernel has", "Checked in"], rows)
    yield prose("""
        `Allocated` and `Synchronized` depend on the order of all the kernel's ops. Every pass ends
        them, upstream's too, unless it says that it keeps them, and `tilec` then runs their passes
        again. An edit by hand is taken on trust: delete both from the list to have them redone.
    """)


def passes_page() -> Iterator[str]:
    passes = list(entries("Passes.def", "PASS"))
    sources = {path: path.read_text() for path in sorted(ROOT.glob("lib/**/*.c"))}
    yield "# Passes"
    yield prose("""
        They run in this order. Each records its name in the module's `tile.last_pass`, and `tilec`
        resumes after it. [Writing a pass](writing-a-pass.md) adds one, and
        [Switches](../switches.md) steer them.
    """)
    columns = ["needs", "precedes", "provides", "keeps"]
    rows = [
        [link(name), summary + ". Runs only when named" * ("WhenNamed" in flags)]
        + [", ".join(fields.get(column, [])) for column in columns]
        for (_, name, flags, summary), fields in passes
    ]
    yield table(["Pass", "Does", *map(str.capitalize, columns)], rows)
    rows = [
        [f"`{name}`", summary, link(first), link(last)]
        for (name, first, last, summary), _ in entries("Passes.def", "SEQUENCE")
    ]
    yield table(["Sequence", "Does", "From", "To"], rows)
    yield from properties_section()
    for (function, name, _, _), _ in passes:
        homes = [path for path, text in sources.items() if f"\nbool {function}(Pass " in text]
        if len(homes) != 1:
            sys.exit(f"error: {len(homes)} files of lib/ define the pass function {function}")
        yield f"## {name}"
        yield from opening_comment(homes[0])
        yield f"Source: `{homes[0].relative_to(ROOT)}`"


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    for name, pieces in (("dialect", Dialect().page()), ("passes", passes_page())):
        path = ROOT / "docs/internals" / f"{name}.md"
        text = "\n\n".join(filter(None, [NOTICE, *pieces])) + "\n"
        if not sys.argv[1:]:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"error: docs/internals/{name}.md is out of date; run scripts/reference.py")


if __name__ == "__main__":
    main()
