"""A slice of the random kernels, and checks that the machinery round them can fail."""

from dataclasses import replace

import numpy as np
import pytest
from generator import generate
from generator.case import RACE_MARK, Alias, Buffer
from generator.choices import Choices
from generator.elements import ELEMENTS, F32, from_bits, to_bits
from generator.forms import STATEMENTS, VALUES
from runner.check import check, compare
from runner.command import BUILD, Failure
from runner.pool import case_for, judge_seed
from runner.shrink import shrink

FAST_PATHS = ["TMA", "wgmma", "mma.sync", "cp.async", "producer warp", "persistent", "cluster"]


def test_simulator_agrees_with_interpreter():
    verdicts = [check(generate(Choices(seed)), "sim", seed) for seed in range(240)]
    failures = [f"kernel {v.seed}: {v.detail}" for v in verdicts if v.failure]
    assert not failures, "shrink with: python3 test/random --shrink SEED"
    assert sum(bool(v.refusal) for v in verdicts) < 5
    features = {feature for v in verdicts for feature in v.features}
    assert {
        *FAST_PATHS,
        "split",
        "tail",
        "repacked",
        "sm_80",
        "shared buffer",
        "race reported",
    } <= features


@pytest.mark.parametrize("target, seeds", [(None, range(24)), ("aarch64", range(24, 36))])
def test_native_code_agrees_with_interpreter(target, seeds):
    if target and not (BUILD / "bin/run-image-aarch64").exists():
        pytest.skip("no qemu-user, or no C library for arm64")
    verdicts = [check(case_for(Choices(seed), target), "cpu", seed) for seed in seeds]
    assert [f"kernel {v.seed}: {v.detail}" for v in verdicts if v.failure] == []
    assert sum(bool(v.refusal) for v in verdicts) < len(seeds) / 3


def test_rows_keep_their_bits_only_if_asked():
    seeds = range(6)
    verdicts = [judge_seed(d, None, "asked", seed) for seed in seeds for d in ("sim", "cpu")]
    assert [f"kernel {v.seed}: {v.detail}" for v in verdicts if v.failure] == []
    assert sum(bool(v.refusal) for v in verdicts) < len(seeds)
    assert any(judge_seed("sim", None, "control", seed).failure == "other bits" for seed in seeds)


def test_every_form_is_used_and_replays():
    used = set()
    for seed in range(400):
        choose = Choices(seed)
        assert generate(choose) == generate(Choices(choose.tree))
        used |= {answer for node in choose.tree.walk() for answer in node.answers.values()}
    assert {str(form) for form in [*VALUES, *STATEMENTS]} <= used


def test_shrinking_keeps_the_cause_and_little_else():
    def fails(case):
        return "sum(" in case.source

    def body(case):
        return case.source.split("def test(")[1].split("):\n", 1)[1].splitlines()

    cases = {seed: generate(Choices(seed)) for seed in range(100)}
    seeds = [seed for seed, case in cases.items() if fails(case) and len(body(case)) > 40][:3]
    smalls = sorted(
        (shrink(seed, fails, float("inf")) for seed in seeds), key=lambda c: len(body(c))
    )
    assert len(smalls) == 3 and all(map(fails, smalls))
    # One may end as a single form that has a sum of its own, and so cannot get shorter.
    assert len(body(smalls[1])) < 10 and len(body(smalls[2])) < 15


def test_a_broken_kernel_is_a_failure():
    case = generate(Choices(0))
    assert check(replace(case, source=case.source + "    missing()\n"), "sim", 0).failure


def test_a_race_that_is_missed_or_misplaced_is_a_failure():
    def edited(case, old, new):
        return check(replace(case, source=case.source.replace(old, new, 1)), "sim", 0).failure

    cases = [generate(Choices(seed)) for seed in range(100)]
    sound = next(case for case in cases if not case.racing_lines)
    assert edited(sound, "program_id(0)\n", f"program_id(0)  {RACE_MARK}\n") == "missed race"
    # A launch may refuse two names for one view before any line runs.
    apart = (case for case in cases if not any(isinstance(p, Alias) for p in case.parameters))
    racing = next(case for case in apart if len(case.racing_lines) == 2)
    assert edited(racing, RACE_MARK, "").startswith("race between programs")


def test_one_wrong_bit_is_a_failure():
    buffer = Buffer("y", F32, (100,), "wild")
    values = buffer.initial()
    compare(buffer, values.copy(), values)
    wrong = values.copy()
    wrong.view(np.uint32)[np.isfinite(values).argmax()] ^= 1
    with pytest.raises(Failure, match="1 of 100"):
        compare(buffer, wrong, values)


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_bits_survive_the_trip_to_a_gpu(element):
    buffer = Buffer("x", element, (4096,), "wild")
    values = buffer.initial()
    compare(buffer, from_bits(element, to_bits(element, values)), values)
