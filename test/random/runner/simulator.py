"""Runs a case on the simulator."""

import re
from pathlib import Path

from generator.case import Case

from .command import Result, run
from .host import run_on_host

INSTRUCTIONS = {
    "mma.sync": "mma.sync",
    "wgmma.mma_async": "wgmma",
    "cp.async.commit_group": "cp.async",
    "cp.async.mbarrier.arrive": "producer's cp.async",
    "cp.async.bulk.tensor": "TMA",
    "cp.async.bulk.commit_group": "TMA store",
    "cp.reduce.async.bulk.tensor": "bulk reduction",
    "bar.arrive": "senders",
    "setmaxnreg": "setmaxnreg",
}
LAUNCH = re.compile(r"^launch \w+: (\d+) blocks of (\d+) threads, in clusters of (\d+)", re.M)


def launch_features(case: Case, variant: str, launches: list[tuple[int, int, int]]) -> set[str]:
    """Each launch is its blocks, their threads and its cluster size."""
    features = {*variant.split("_"), case.target}
    for blocks, threads, cluster in launches:
        features |= {"persistent"} if blocks < case.programs else set()
        features |= {"producer warp"} if threads & threads - 1 else set()
        features |= {"cluster"} if cluster > 1 else set()
    return features | ({"several launches"} if len(launches) > 1 else set())


def simulate(case: Case, folder: Path, words: list[str], seed: int) -> Result:
    if case.shares_buffers:
        return Result(run_on_host(case, "sim", seed), set())
    flags = [*case.compiler_flags, "--device=sim", "--profile", f"--seed={seed}"]
    arrays, printed = run(case, folder, [*words, *flags])
    launches = [(int(a), int(b), int(c)) for a, b, c in LAUNCH.findall(printed)]
    features = launch_features(case, re.findall(r", variant (\w+)", printed)[0], launches)
    for instruction, feature in INSTRUCTIONS.items():
        if re.search(rf"^ +\d+ {re.escape(instruction)}", printed, re.M):
            features.add(feature)
    return Result(arrays, features)
