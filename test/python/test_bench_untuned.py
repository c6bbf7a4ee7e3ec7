"""bench.untuned, without a GPU."""

import math
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch", reason="no PyTorch; TILEC_PYTORCH=1 installs it")

from bench.messages import Result  # noqa: E402
from bench.untuned import case  # noqa: E402
from bench.untuned.families import sweeps  # noqa: E402
from bench.untuned.measure import measure  # noqa: E402
from bench.untuned.plan import Plan, Task, cases_of  # noqa: E402
from bench.untuned.report import row_of, table  # noqa: E402
from bench.workload import ROOT  # noqa: E402

INTERPRETED = Plan(case.Build("interpreter"), is_small=True, only_first=True)


def test_the_command_checks_cases_of_each_group(tmp_path):
    options = ["--device=interpreter", "--first", "--shapes=2", f"--json={tmp_path / 'out.json'}"]
    done = subprocess.run(
        [sys.executable, "-m", "bench.untuned", "adam", "sweeps", "thin_loop", *options],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("off by") == 10 and "10 of 10 cases" in done.stdout


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("sum(x[:])", "sum(x[:]) * 1.001", "wrong result: off by 0.0005"),
        ("y[0] = sum(x[:])", "y[1] = sum(x[:])", "wrong result: off by inf"),
        ("sum(x[:])", "sum(z[:])", "'z'"),
    ],
)
def test_a_wrong_kernel_is_noticed(tmp_path, monkeypatch, right, wrong, complaint):
    text = (case.TILES / "whole_array.tile").read_text()
    (tmp_path / "whole_array.tile").write_text(text.replace(right, wrong))
    monkeypatch.setattr(case, "TILES", tmp_path)
    monkeypatch.setattr(case, "load", case.load.__wrapped__)
    [result] = measure(Task(INTERPRETED, "array_sum", 0), lambda running: None)
    assert complaint in result.error


def test_sweeps_follow_their_seed_and_their_distribution():
    found, shorter, other = sweeps.families(7, 60), sweeps.families(7, 5), sweeps.families(8, 60)
    for name, family in found.items():
        assert family.full[:5] == shorter[name].full and family.full != other[name].full
    for multiple in (8, 64):
        for m, n, k in found[f"random_gemm_{multiple}"].full:
            assert n % multiple == k % multiple == 0 and max(m, n, k) <= 32768
            assert 2e8 < m * n * k < 3e11
    shapes = found["random_softmax"].full
    assert all(8 <= length <= 1e6 and 4 * rows * length >= 90e6 for rows, length in shapes)
    assert len({int(math.log10(length)) for _, length in shapes}) >= 5


def test_ratios_are_to_the_fastest_peer_that_was_right():
    times = {"plain": 8, "other width": 4, "?spread=4": 1, "torch": 6, "?copy": 2}
    results = [Result(name, samples=(us / 1e6,)) for name, us in times.items()]
    row = row_of(Task(Plan(), "column_sum", 0), [*results, Result("compile", error="wrong")])
    assert (row["ratio"], row["best_ratio"]) == pytest.approx((0.75, 1.5))
    assert "8.0 0.75 torch*; best 1.50" in table([row])


def test_the_table_of_every_case_is_short():
    plan, rows = Plan(), []
    for family in plan.families():
        for index in range(len(cases_of(plan, family))):
            task = Task(plan, family, index)
            results = [Result(n, samples=(1e-3 / i,)) for i, n in enumerate(task.candidates, 1)]
            rows.append(row_of(task, results))
    assert len(table(rows)) < 7000 and "of 47/47" in table(rows)
