"""The package with the real PyTorch, on the CPU and on a GPU."""

import numpy as np
import pytest
import triton
import triton.language as tl

import tilec
from tilec._triton import inductor
from tilec._triton.function import JitKernel

torch = pytest.importorskip("torch", reason="no PyTorch; TILEC_PYTORCH=1 installs it")

TWICE = """
@kernel(grid=(1,))
def twice(x: T[N], y: f32[N], T: const = f32):
    y[0:64] = 2 * x[0:64].to(f32)
"""


@triton.jit
def twice(x, y, n):
    i = tl.arange(0, 64)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n, other=0.5), mask=i < 2)


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def place(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    with torch.device(request.param):
        yield request.param


@pytest.fixture
def kernel():
    """It has run before, so on a GPU it takes its shortcut."""
    kernel = tilec.load_source(TWICE).twice
    kernel(torch.ones(2), torch.ones(2))
    return kernel


def test_a_slice_of_bf16():
    x, y = torch.randint(-4, 5, (38,)).bfloat16()[1:], torch.full((37,), torch.nan)
    tilec.load_source(TWICE, T=torch.bfloat16).twice(x, y)
    assert torch.equal(y, 2 * x.float())


def test_backward_notices_that_a_saved_tensor_was_written(kernel):
    weight, read, written = torch.ones(2, requires_grad=True), torch.ones(2), torch.ones(3)
    losses = (weight * read).sum(), (weight * written[:2]).sum()
    kernel(read, written[1:])
    losses[0].backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        losses[1].backward()


def test_gradients_are_never_dropped(kernel):
    weight, y = torch.ones(2, requires_grad=True), torch.zeros(2)
    for arguments in [(weight, y), (y, weight), (weight * 2, y)]:
        with pytest.raises(tilec.ArgumentError, match="requires a gradient.*no_grad.*detach"):
            kernel(*arguments)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(tilec.ArgumentError, match="forward-mode"):
        kernel(torch._make_dual(torch.ones(2), torch.ones(2), level=0), y)
    assert y.tolist() == [0, 0] and y._version == 0

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            kernel(x.contiguous(), result := torch.empty_like(x))
            return result

        backward = forward

    (Twice.apply(weight) + weight).sum().backward()
    assert weight.grad.tolist() == [3, 3]
    with torch.no_grad():
        kernel(weight, weight)
    with torch.inference_mode():
        kernel(weight, y := torch.empty(2))
    assert y.tolist() == [4, 4]


def test_a_lazy_negation_is_refused(kernel):
    with pytest.raises(tilec.ArgumentError, match="not a plain strided tensor"):
        kernel(torch.tensor([1j]).conj().imag, torch.zeros(1))


def test_tritons_functions_leave_autograd_alone():
    x, y = torch.ones(2, requires_grad=True), torch.zeros(2)
    for _ in range(2):
        tilec.from_triton(twice)[1,](x, y, 2)
    assert y.tolist() == [2, 2] and y._version == 0


def test_an_empty_tensor_is_a_null_pointer():
    for empty in [torch.zeros(0), torch.zeros(0, device="cpu")] * 2:
        tilec.from_triton(twice)[1,](empty, y := torch.zeros(2), 0)
        assert y.tolist() == [1, 1]


def test_no_launch_gets_past_the_replacement_under_torch_compile(monkeypatch):
    launches, launch = [], JitKernel.launch
    monkeypatch.setattr(JitKernel, "launch", lambda *args: launches.append(launch(*args)))
    kernel, x, y = triton.jit(twice.fn), torch.ones(2), torch.zeros(2)

    def in_a_skipped_frame():
        kernel[1,](y, y, 2)

    def step():
        kernel[1,](x + 1, y, 2)
        torch.compiler.disable(in_a_skipped_frame, recursive=False)()

    for _ in range(2):  # The first block may be the one to import Dynamo.
        with tilec.replacing_triton():
            torch.compile(step, backend="eager")()
    assert y.tolist() == [8, 8] and len(launches) == 4


def add_one(in_ptr0, out_ptr0, ks0, xnumel, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(out_ptr0 + index, tl.load(in_ptr0 + index, index < xnumel) + ks0, index < xnumel)


def gather_add(in_ptr0, out_ptr0, ks0, xnumel, XBLOCK: tl.constexpr):
    for start in range(0, xnumel, XBLOCK):
        index = start + tl.arange(0, XBLOCK)
        place = tl.load(in_ptr0 + index, index < xnumel).to(tl.int32)
        tl.store(out_ptr0 + index, tl.load(in_ptr0 + place, index < xnumel) + ks0, index < xnumel)


def inductors(function):
    """Inductor's own class, with a stand-in for Triton's compiled code."""
    from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    def launcher(*args, stream):
        args[1].fill_(-1)

    function, types = triton.jit(function), ["*fp32", "*fp32", "i64", "i32", "constexpr"]
    meta = {
        "signature": dict(zip(function.arg_names, types, strict=True)),
        "device": DeviceProperties("cuda", 0, 132, 90),
        "constants": {},
        "configs": [{(0,): [["tt.divisibility", 16]]}],
    }
    launcher.config, launcher.store_cubin = triton.Config({"XBLOCK": 64}), False
    arguments = meta, [launcher.config], None, [], True, HeuristicType.POINTWISE
    tuner = CachingAutotuner(function, *arguments, inductor_meta={"grid_type": "Grid1D"})
    tuner.launchers = [launcher]
    return tuner


def test_inductors_launches_go_to_tilec_or_are_announced():
    tuner, x, y = inductors(add_one), torch.arange(150.0), torch.zeros(150)
    with tilec.replacing_triton():
        tuner.run(x, y, 3, 150, stream=0)
        assert y.equal(x + 3)
        with pytest.warns(tilec.CompileWarning, match="Triton runs add_one in place of tilec"):
            inductors(add_one).run(x.to(torch.complex64), y, 3, 150, stream=0)
        assert y.eq(-1).all()


@pytest.mark.parametrize(("function", "has_footprints"), [(add_one, True), (gather_add, False)])
def test_inductors_kernel_is_prepared_once(function, has_footprints, request, monkeypatch):
    tuner = inductors(function)
    blocks = [tilec.replacing_triton() for _ in range(3)]
    gpu = request.getfixturevalue("gpu")
    for block, n in zip(blocks, (150, 1, 77), strict=True):
        x, y = gpu.torch(np.arange(n, dtype=np.float32)), gpu.torch(np.zeros(200, np.float32))
        with block:
            tuner.run(x, y[3:], n - 2, n, stream=0x5000 + n)
        assert y.numpy().tolist() == [0] * 3 + [*range(n - 2, 2 * n - 2)] + [0] * (197 - n)
        assert gpu.stream == 0x5000 + n
        monkeypatch.setattr(JitKernel, "_resolve", None)
        if has_footprints:  # They show that the pointers are apart.
            monkeypatch.setattr(type(x), "untyped_storage", None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.filterwarnings("error::tilec.CompileWarning")
def test_a_compiled_step_runs_on_tilec(monkeypatch):
    def loss(x, w):
        return ((x * w).softmax(1) * x).sum()

    inductor._launchers.cache_clear()  # They would outlast an earlier test.
    prepared, prepare = [], JitKernel.prepared
    monkeypatch.setattr(JitKernel, "prepared", lambda *a: prepared.append(a) or prepare(*a))
    x, w = (torch.randn(*s, device="cuda", requires_grad=True) for s in [(300, 1000), (1000,)])
    expected = torch.autograd.grad(loss(x, w), (x, w))
    with tilec.replacing_triton():
        found = torch.autograd.grad(torch.compile(loss)(x, w), (x, w))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
    assert len(prepared) >= 2
