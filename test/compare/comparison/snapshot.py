"""What one build makes of one source. Results are kept in the build's folder `snapshots`."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

DESCRIPTION = re.compile(r"^.* tilec_launch\[\d+\] = \{(.*)\};\n", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    name: str
    file: str
    sources: dict[str, str]  # By file name: that file, and those that it may import.
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Snapshot:
    code: str  # The PTX without its launch description, or the error.
    description: str

    def functions(self) -> dict[str, str]:
        """Each one's code, without the numbers that labels take from its place in the file."""
        found = re.finditer(r"^\.visible \.entry (\w+)\(.*?^}", self.code, re.M | re.S)
        return {each[1]: re.sub(r"(\$L__[A-Za-z_]+)\d+", r"\1", each[0]) for each in found}

    @staticmethod
    def of(ptx: str) -> "Snapshot":
        if not (found := DESCRIPTION.search(ptx)):
            return Snapshot(ptx, "")
        description = bytes(map(int, found[1].split(","))).decode().rstrip("\0")
        return Snapshot(ptx[: found.start()] + ptx[found.end() :], description)


class Build:
    def __init__(self, folder: Path) -> None:
        self.tilec = (folder / "bin" / "tilec").resolve(strict=True)
        with self.tilec.open("rb") as binary:
            self.kept = folder / "snapshots" / hashlib.file_digest(binary, "sha1").hexdigest()
        if not self.kept.exists():
            shutil.rmtree(self.kept.parent, ignore_errors=True)  # An earlier compiler made them.
            self.kept.mkdir(parents=True, exist_ok=True)

    def snapshot(self, job: Job) -> Snapshot:
        path = self.kept / hashlib.sha1(repr(job).encode()).hexdigest()
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.kept) as folder:
                self._compile(job, Path(folder)).replace(path)
        # An imported file is named by its whole path.
        return Snapshot.of(re.sub(r'"/[^"]*/snapshots/[^"]*/', '"', path.read_text()))

    def _compile(self, job: Job, folder: Path) -> Path:
        for name, source in job.sources.items():
            (folder / name).write_text(source)
        command = [str(self.tilec), "compile", job.file, *job.flags, "-o", "out.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            (folder / "out.ptx").write_text(f"status {done.returncode}\n{done.stderr}")
        return folder / "out.ptx"
