"""The parts of the benchmark that need no GPU."""

import os
import time
from pathlib import Path

import pytest

from bench.cases import parse_case, read_cases
from bench.compiler import arguments_for
from bench.headline import HEADLINES, select
from bench.messages import Job, Ready, Result, Running
from bench.report import kernel_rows, summary
from bench.supervisor import Supervisor
from bench.tune import tune_arguments


def test_rates_and_ratios():
    h100 = "NVIDIA H100 80GB HBM3"
    results = [
        Result("tilec", samples=(9.0, 4e-3, 1e-9)),
        Result("broken", error="no"),
        Result("cublas", samples=(2e-3,)),
    ]
    ours, broken, _ = kernel_rows(parse_case("gemm_nt/10000x5000x20000"), results, h100)
    assert ours["tflops"] == pytest.approx(500)
    assert ours["share_of_peak"] == pytest.approx(500 / 989)
    assert (ours["peer"], ours["ratio"]) == ("cublas", 0.5)
    assert "seconds" not in broken

    [row] = kernel_rows(parse_case("softmax/100000x10000"), results[:1], "another card")
    assert row["terabytes_per_second"] == pytest.approx(1)
    assert "share_of_peak" not in row and "ratio" not in row


def test_fused_ratios_are_to_the_fastest_peer():
    times = {"tilec": 2.0, "torch": 4.0, "torch.compile": 3.0}
    results = [Result(name, samples=(seconds,)) for name, seconds in times.items()]
    ours = kernel_rows(parse_case("swiglu/10000x10000x10000"), results, "")[0]
    assert (ours["peer"], ours["ratio"], ours["tflops"]) == ("torch.compile", 1.5, 2)


def test_bytes_follow_each_type():
    assert parse_case("gemm_int8/3x5x7").bytes == 3 * 7 + 5 * 7 + 4 * 3 * 5


def projection_rows(*ours):
    peers = [Result("cublas", samples=(4e-6,)), Result("tilelang", skipped="not installed")]
    return [
        row
        for m, result in enumerate(ours, 1)
        for row in kernel_rows(parse_case(f"projection/{m}x1000x1000"), [result, *peers], "")
    ]


def test_summary():
    fast, slow = Result("tilec", samples=(1e-6,)), Result("tilec", samples=(4e-6,))
    text = summary(projection_rows(fast, slow), ["tilec"])
    assert "2.0 (4.00x)" in text and "2.000x of 2" in text
    assert text.count("tilelang skipped: not installed") == 1
    text = summary(projection_rows(fast, Result("tilec", error="no")), ["tilec"])
    assert "x of" not in text and "projection/2x1000x1000 tilec failed: no" in text


def test_a_headline_has_its_own_peer_and_one_gpu():
    def run(gpu, ratio, other_peer=None):
        rows = [
            {"case": case, "candidate": "tilec", "peer": other_peer or peer, "ratio": ratio}
            for case, (_, peer) in HEADLINES.items()
        ]
        return {"machine": {"gpu": gpu}, "kernels": rows}

    rows, gpu = select([run("H100", 1), run("H100", 2, "triton")])
    assert ({row["ratio"] for row in rows.values()}, gpu) == ({1}, "H100")
    with pytest.raises(ValueError, match="lack gemm_nt/4096x4096x4096 to cublas"):
        select([run("H100", 2, "triton")])
    with pytest.raises(ValueError, match="several GPUs"):
        select([run("H100", 1), run("H200", 1)])


def test_shapes_file(tmp_path):
    file = tmp_path / "shapes"
    file.write_text("# projections\n\ngemm_nt/1x6144x4096  # decode\n")
    assert read_cases(file)[0].shapes == [(1, 4096), (6144, 4096), (1, 6144)]
    file.write_text("softmax/4x4\ngemm/4x4\n")
    with pytest.raises(ValueError, match="shapes:2: 'gemm/4x4' should be gemm/MxNxK"):
        read_cases(file)


def test_a_candidate_may_bring_its_own_source():
    arguments = arguments_for(parse_case("softmax/8x5120"), ["k.tile", "-DBLOCK=5120"])
    assert arguments == ("k.tile", "-DT=bf16", "-DBLOCK=5120")


def test_tuning_takes_each_build_once():
    names = ["gemm_nt/1x2x3", "gemm_f16/4x5x6", "gemm_nt/7x8x9"]
    assert [run[1:] for run in tune_arguments(list(map(parse_case, names)))] == [
        ["--shape=M=1,N=2,K=3", "--shape=M=7,N=8,K=9"],
        ["-DT=f16", "-DOUT=f16", "--shape=M=4,N=5,K=6"],
    ]


def unruly_server(pipe):
    pipe.send(Ready({"gpu": "none"}))
    while job := pipe.recv():
        for name in job.peers:
            if name not in job.banned:
                pipe.send(Running(name, 0.1 if name == "hangs" else 60))
                if name == "dies":
                    os._exit(1)
                if name == "hangs":
                    time.sleep(60)
        pipe.send([Result(name, error=job.banned.get(name, "")) for name in job.peers])


def test_a_crash_or_a_hang_loses_no_other_result():
    job = Job(parse_case("softmax/1x1"), {}, ("dies", "works", "hangs"), Path(), 1, {})
    supervisor = Supervisor(unruly_server)
    try:
        errors = [result.error for result in supervisor.run(job)]
    finally:
        supervisor.stop()
    assert errors == [
        "the GPU process died (in softmax/1x1)",
        "",
        "hung for 0.1 s (in softmax/1x1)",
    ]
