"""comparing_triton: with Triton's interpreter on the CPU, and with its compiler on a GPU."""

import math
import os
from types import SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

import tilec
from tilec._triton.comparing import memory, trial
from tilec._triton.function import JitKernel

torch = pytest.importorskip("torch", reason="no PyTorch; TILEC_PYTORCH=1 installs it")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def jit(request):
    """What stands for triton.jit, with tensors made where it runs."""
    torch.manual_seed(0)
    with torch.device(request.param):
        yield JITFunction if request.param == "cuda" else InterpretedFunction


@pytest.fixture
def spoil(monkeypatch):
    """Has a function follow each of tilec's launches, as a fault in its code would."""

    def install(fault):
        def launch(self, grid, /, **arguments):
            real(self, grid, **arguments)
            fault(SimpleNamespace(**arguments))

        real = JitKernel.launch
        monkeypatch.setattr(JitKernel, "launch", launch)

    return install


def axpy(x, y, a, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) * a + tl.load(y + i, mask=i < n), mask=i < n)


def copy(x, y, n):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(y + i, tl.load(x + i, mask=i < n), mask=i < n)


def blocks(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def whole(*shape):
    """Random, and exact under any order of rounding."""
    return torch.randint(-50, 50, shape).float()


def outcomes(report):
    return [(kernel.outcome, kernel.launches, kernel.checked) for kernel in report.kernels]


def test_each_launch_acts_once_and_rows_follow_specialisations_and_sizes(jit):
    kernel, x, y = jit(axpy), whole(1000), whole(1000)
    expected = y.clone()
    with tilec.comparing_triton(rounds=2) as report:
        for n in (131, 135, 144, 999, 0):
            kernel[blocks(n)](x, y, 2.0, n)
            expected[:n] += 2 * x[:n]
    kernel[blocks(5)](x, y, 0.0, 5)
    assert y.equal(expected)
    assert outcomes(report) == [("agrees", 2, 2), ("agrees", 1, 1), ("agrees", 1, 1)]
    assert [k.grid for k in report.kernels] == [(3,), (3,), (16,)]
    assert "i32:16" in report.kernels[1].signature and not report.problems
    assert report.kernels[0].source == f"{__file__}:{axpy.__code__.co_firstlineno}"
    assert (report.geometric_mean is not None) == x.is_cuda


def test_arguments_that_share_a_storage(jit):
    def step(counts, values, sums, same):
        i = tl.arange(0, 8)
        tl.store(counts + i, tl.load(counts + i) + 1)
        tl.store(sums + i, tl.load(values + i) + tl.load(same + i))

    space = torch.zeros(107, dtype=torch.uint8)
    counts, floats = space[2:18].view(torch.int16), space[20:84].view(torch.float32)
    floats[:] = whole(16)
    expected = floats[:8] + floats[8:]
    with tilec.comparing_triton(rounds=2) as report:
        jit(step)[(1,)](counts, floats[:8], floats[8:], floats[8:])
    assert outcomes(report) == [("agrees", 1, 1)]
    assert counts.tolist() == [1] * 8 and floats[8:].equal(expected)


@pytest.mark.parametrize(
    ("dtype", "value", "outcome", "words"),
    [
        (torch.float32, 3.0001, "agrees", ""),
        (torch.float32, 3.5, "differs", "'y' has 3.5 where Triton has 3, an error of 0.12"),
        (torch.float32, math.nan, "differs", "nan where Triton has 3"),
        (torch.float32, math.inf, "differs", "inf where Triton has 3"),
        (torch.float64, 3.0001, "differs", "1e-10 is allowed"),
        (torch.float16, 3.002, "agrees", ""),
        (torch.int64, 2**62 + 3, "differs", f"{2**62 + 3} where Triton has 3"),
        (torch.uint8, 200, "differs", "200 where Triton has 3"),
    ],
)
def test_one_wrong_element_is_found_and_undone(
    jit, spoil, monkeypatch, dtype, value, outcome, words
):
    monkeypatch.setattr(memory, "_CHUNK", 64)
    x = torch.full((100,), 3, dtype=dtype)
    # Huge values that the kernel does not write must not hide the error.
    y = torch.full((300,), 6e4 if dtype.is_floating_point else 9, dtype=dtype)
    spoil(lambda arguments: arguments.y[77:78].fill_(value))
    with tilec.comparing_triton(rounds=1) as report:
        jit(copy)[(2,)](x, y, 100)
    [kernel] = report.kernels
    assert kernel.outcome == outcome and words in kernel.reason and kernel.error > 0
    assert y[:100].equal(x) and words in str(report)


def test_a_write_to_an_input_or_beside_a_view_is_found(jit, spoil):
    x, around = whole(100), whole(200)
    kept, kernel = (x.clone(), around.clone()), jit(copy)
    victims = [around, x]
    spoil(lambda arguments: victims.pop()[:1].add_(7))
    for name in ("'x'", "'y'"):
        with tilec.comparing_triton(rounds=0) as report:
            kernel[(2,)](x, around[50:150], 100)
        assert report.problems[0].reason.startswith(name)
    assert x.equal(kept[0]) and around[:50].equal(kept[1][:50])


def test_equal_nans_and_infinities_agree_and_the_tolerance_can_be_set(jit, spoil):
    x, kernel = torch.tensor([math.nan, math.inf, -math.inf, 1, 1.5]), jit(copy)
    spoil(lambda arguments: arguments.y.mul_(1.01))
    for tolerance, outcome in [(None, "differs"), (0.1, "agrees")]:
        with tilec.comparing_triton(tolerance=tolerance, rounds=0) as report:
            kernel[(1,)](x, torch.zeros(5), 5)
        assert report.kernels[0].outcome == outcome and report.kernels[0].error < 0.01


def test_atomics_add_once(jit):
    def count(bins, totals):
        tl.atomic_add(totals + tl.load(bins + tl.program_id(0)), 1.0)

    bins, totals = torch.randint(5, (37,)), torch.ones(5)
    with tilec.comparing_triton(rounds=2) as report:
        jit(count)[(37,)](bins, totals)
    assert outcomes(report) == [("agrees", 1, 1)]
    assert totals.equal(bins.bincount(minlength=5) + 1.0)


def test_a_result_that_varies_under_triton_is_no_problem(monkeypatch):
    def racy(function, x, y, n, **keywords):
        y.copy_(torch.randperm(n))
        results.append(y.clone())

    results, y = [], torch.zeros(50)
    monkeypatch.setattr(InterpretedFunction, "run", racy)
    with tilec.comparing_triton() as report:
        InterpretedFunction(copy)[(1,)](whole(50), y, 50)
    assert outcomes(report) == [("varies", 1, 1)] and not report.problems
    assert y.equal(results[0])


def test_autotuners_heuristics_and_hooks(jit):
    def bench(launch, quantiles):
        launch()
        return [next(times)] * 3

    times, calls, inner = iter([2, 1]), [], jit(axpy)
    configs = [triton.Config({"BLOCK": size}) for size in (32, 128)]
    tuned = triton.autotune(configs, ["n"], restore_value=["y"], do_bench=bench)(inner)
    kernel = triton.heuristics({"a": lambda arguments: arguments["n"] / 100})(tuned)
    x, y = whole(300), whole(300)
    expected = y + 3 * x
    with tilec.comparing_triton(rounds=2) as report:
        kernel[blocks(300)](x, y, n=300)
        assert y.equal(expected)
        inner.add_pre_run_hook(lambda *args, **keywords: calls.append(y.zero_()))
        kernel[blocks(300)](x, y, n=300)
    assert outcomes(report) == [("agrees", 2, 2)] and report.kernels[0].signature.endswith("128")
    assert y.equal(3 * x) and len(calls) == len(inner.pre_run_hooks) == 1


def test_descriptors_and_tuples(jit):
    # Triton's own launcher cannot take descriptors in a tuple.
    def double(source, target, corner):
        target.store([0, 0], source.load([corner[0], corner[1]]) + target.load([0, 0]))

    x, y = whole(5, 16), whole(5, 16)
    expected, (source, target) = x + y, (TensorDescriptor.from_tensor(t, [8, 16]) for t in (x, y))
    with tilec.comparing_triton(rounds=2) as report:
        jit(double)[(1,)](source, target, (0, 0))
    assert outcomes(report) == [("agrees", 1, 1)] and y.equal(expected)


def test_a_table_of_addresses_is_left_to_triton(jit):
    def bump(table):
        target = tl.load(table).to(tl.pointer_type(tl.float32))
        tl.store(target, tl.load(target) + 1)

    def bump_bits(x):
        target = x.to(tl.pointer_type(tl.int32))
        tl.store(target, tl.load(target) + 1)

    x, y = torch.zeros(1), torch.zeros(1)
    with tilec.comparing_triton(rounds=2) as report:
        jit(bump)[(1,)](torch.tensor([x.data_ptr()]))
        jit(bump_bits)[(1,)](y)
    assert outcomes(report) == [("skipped", 1, 0), ("agrees", 1, 1)]
    assert "no argument" in report.kernels[0].reason
    assert x.item() == y.view(torch.int32).item() == 1


def test_what_tilec_refuses_or_fails_at_is_a_row():
    def asks_the_host(y):
        tl.store(y, tl.load(y) + min(os.getpid(), 1))

    def overruns(y):
        tl.store(y, tl.where(tl.load(y + 1) == 123.25, 0.0, 5.0))

    y, kernel = torch.from_numpy(np.zeros(2, np.float32)[:1]), InterpretedFunction(asks_the_host)
    with tilec.comparing_triton() as report:
        kernel[(1,)](y)
        kernel[(1,)](y)
        assert y.item() == 2
        InterpretedFunction(copy)[(1,)](y, y, 1, launch_cooperative_grid=True)
        InterpretedFunction(overruns)[(1,)](y)
    assert outcomes(report) == [("refused", 2, 0), ("refused", 1, 0), ("failed", 1, 0)]
    assert "test_comparing.py" in report.kernels[0].reason and y.item() == 5
    assert "launch_cooperative_grid" in str(report) and report.problems == report.kernels


def test_tritons_errors_reach_the_program_and_triton_is_restored():
    runs = JITFunction.run, InterpretedFunction.run
    with pytest.raises(TypeError, match="'n'"), tilec.comparing_triton() as report:
        InterpretedFunction(copy)[(1,)](whole(1), whole(1))
    assert runs == (JITFunction.run, InterpretedFunction.run)
    assert str(report) == "no Triton function was launched"
    with pytest.raises(tilec.ArgumentError, match="rounds"), tilec.comparing_triton(rounds=-1):
        pass


def test_autograd_sees_no_write(jit):
    x, y = whole(9).requires_grad_(), torch.zeros(9)
    loss = (x * x).sum()
    with tilec.comparing_triton(rounds=1):
        jit(copy)[(1,)](x, y, 9)
    loss.backward()
    assert x.grad.equal(2 * y)


def test_a_full_gpu_skips_the_launch(monkeypatch):
    def full(self, *contents):
        raise torch.OutOfMemoryError

    for step in ("differences", "copy_changes", "copy"):
        monkeypatch.setattr(memory.Memory, step, full)
        x, y = whole(9), torch.zeros(9)
        with tilec.comparing_triton() as report:
            InterpretedFunction(axpy)[(1,)](x, y, 1.0, 9)
        assert outcomes(report) == [("skipped", 1, 0)] and y.equal(x)


def test_timing_takes_turns_from_the_same_bytes(gpu, monkeypatch):
    def seconds_of(launch, stream, flush):
        launch()
        return {"a": 1, "b": 3}[log[-1]] + 100 * (len(log) < 5)

    log = []
    monkeypatch.setattr(trial.sys.modules["torch"].cuda, "_sleep", lambda _: None, raising=False)
    monkeypatch.setattr(trial, "seconds_of", seconds_of)
    a, b, reset = (lambda name=name: log.append(name) for name in "ab-")
    assert trial.time_in_turn([a, b], reset, trial.Place("torch", 0), 3) == [1, 3]
    assert "".join(log) == "-a-b-b-a-a-b"


def test_the_table():
    def row(name, outcome, launches, *seconds, reason=""):
        fields = name, "/src/ops.py:7", "", (8, 2), launches, launches, outcome, reason, 0.0004
        return tilec.ComparedKernel(*fields, *seconds)

    rows = [row("norm", "agrees", 2, 4e-5, 1e-5), row("scan", "agrees", 10, 2e-5, 2e-5)]
    rows.append(row("sort", "differs", 1, 9e-6, 1e-6, reason="'y' has 1 where Triton has 2"))
    assert str(tilec.Comparison(rows)).splitlines() == [
        "kernel  grid  outcome  launches   error  Triton us  tilec us  ratio",
        "scan    8x2   agrees         10  0.0004       20.0      20.0   1.00",
        "norm    8x2   agrees          2  0.0004       40.0      10.0   4.00",
        "sort    8x2   differs         1  0.0004        9.0       1.0   9.00",
        "",
        "sort (ops.py:7) differs: 'y' has 1 where Triton has 2",
        "kernels: 3; agrees: 2; differs: 1",
        "timed: 2; geometric mean: 2.00; their launches take 0.280 ms under Triton, "
        "0.220 ms under tilec",
    ]


def scale(in_ptr0, out_ptr0, ks0, xnumel, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    mask = index < xnumel
    tl.store(out_ptr0 + index, tl.load(in_ptr0 + index, mask) + ks0, mask)


def test_inductors_launcher():
    """Its own class, with the interpreter in place of the compiled code."""
    from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    def launcher(*args, stream):
        InterpretedFunction(scale)[(3,)](*args, XBLOCK=64)

    types = ["*fp32", "*fp32", "i64", "i32", "constexpr"]
    meta = {
        "signature": dict(zip(JITFunction(scale).arg_names, types, strict=True)),
        "device": DeviceProperties("cuda", 0, 132, 90),
        "constants": {},
        "configs": [{(1,): [["tt.divisibility", 16]], (3,): [["tt.divisibility", 16]]}],
    }
    launcher.config, launcher.store_cubin = triton.Config({"XBLOCK": 64}), False
    arguments = meta, [launcher.config], None, [], True, HeuristicType.POINTWISE
    tuner = CachingAutotuner(JITFunction(scale), *arguments, inductor_meta={"grid_type": "Grid1D"})
    tuner.prepare_for_pickle()
    tuner.launchers, x, y = [launcher], whole(144), torch.zeros(144)
    with tilec.comparing_triton() as report:
        tuner.run(x, y, 32, 144, stream=0)
        tuner._reload_kernel = lambda: SimpleNamespace(fn=JITFunction(scale))
        tuner.run(x, y, 1, 144, stream=0)
    assert outcomes(report) == [("skipped", 1, 0), ("agrees", 1, 1)] and y.equal(x + 1)
    assert report.kernels[1].signature == "*fp32, *fp32:16, i64, i32:16, 64"
    assert report.kernels[1].grid == (3, 1, 1)


def test_a_launch_after_a_graph_break():
    kernel = InterpretedFunction(axpy)

    @torch.compile(backend="eager")
    def step(x, y):
        y = y + 1
        torch._dynamo.graph_break()
        kernel.run(x, y, 2.0, 9, grid=(1,), warmup=False)
        return y

    x = whole(9)
    with tilec.comparing_triton() as report:
        assert step(x, torch.zeros(9)).equal(2 * x + 1)
    assert outcomes(report) == [("agrees", 1, 1)]


@needs_gpu
def test_torch_compile_forward_and_backward():
    kernel = triton.jit(axpy)

    def loss(x, w):
        shift = torch.ones_like(w)
        kernel[(16,)](w.detach(), shift, 2.0, 1000, BLOCK=64)
        return ((x * w + shift).softmax(1) * x).sum()

    x, w = (torch.randn(*s, device="cuda", requires_grad=True) for s in [(300, 1000), (1000,)])
    expected = torch.autograd.grad(loss(x, w), (x, w))
    with tilec.comparing_triton() as report:
        found = torch.autograd.grad(torch.compile(loss)(x, w), (x, w))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
    assert {k.outcome for k in report.kernels} == {"agrees"}, report
    assert sum("fused" in k.name for k in report.kernels) >= 2 and "axpy" in str(report)
    assert all(k.ratio for k in report.kernels)


@needs_gpu
def test_a_captured_launch_is_only_tritons():
    kernel, x, y = triton.jit(axpy), whole(99).cuda(), torch.zeros(99, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with tilec.comparing_triton() as report:
        kernel[blocks(99)](x, y, 1.0, 99)
        with torch.cuda.graph(graph):
            kernel[blocks(99)](x, y, 1.0, 99)
        graph.replay()
    assert outcomes(report) == [("agrees", 2, 1)] and y.equal(2 * x)
