"""A kernel is an operator to PyTorch's compiler, its exporter and its autograd."""

import copy
import functools
import pickle
import runpy

import pytest
from harness import EXAMPLES

import tilec

torch = pytest.importorskip("torch")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
on_devices = pytest.mark.parametrize("place", DEVICES)
compiled = functools.partial(torch.compile, fullgraph=True, backend="aot_eager")

SOURCE = """
@kernel(grid=(M,))
def scale(x: T[M, N], y: T[M, N], by: f32 = 2.0, T: const = f32):
    y[program_id(0), :] = x[program_id(0), :] * by

@kernel(grid=(M,))
def scale_backward(grad_y: T[M, N], by: f32, grad_x: T[M, N], T: const = f32):
    grad_x[program_id(0), :] = grad_y[program_id(0), :] * by

@kernel(grid=(M,))
def tally(x: f32[M, N], total: f32[M], first: f32[M + extra, 1], extra: i32):
    total[program_id(0)] += sum(x[program_id(0), :])
    first[program_id(0), 0] = x[program_id(0), 0]
"""


@pytest.fixture(scope="module")
def kernels():
    return tilec.load_source(SOURCE)


@pytest.fixture(scope="module")
def training():
    return runpy.run_path(str(EXAMPLES / "training/train.py"))


def mixed(kernels, x, total):
    y = torch.empty_like(x)
    kernels.scale(x + 1, y, by=3.0)
    return kernels.scale(y.T), kernels.tally(y, total, extra=x.shape[1] - 1)


def check_mixed(function, place, shape):
    x, total = torch.randn(shape, device=place), torch.ones(shape[0], device=place)
    turned, first = function(x, total)
    y = 3 * (x + 1)
    torch.testing.assert_close(turned, 2 * y.T)
    torch.testing.assert_close(first, torch.cat([y[:, :1], y.new_zeros(shape[1] - 1, 1)]))
    torch.testing.assert_close(total, 1 + y.sum(1))


@on_devices
def test_compile_takes_one_graph_for_any_size(kernels, place):
    function = compiled(lambda x, total: mixed(kernels, x, total), dynamic=True)
    check_mixed(function, place, (5, 7))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_mixed(function, place, (9, 4))


def test_compile_tells_kernels_apart(kernels):
    other = tilec.load_source(SOURCE.replace("* by", "* -by")).scale
    function, x = compiled(lambda kernel, x: kernel(x)), torch.ones(2, 3)
    assert [function(kernel, x)[0, 0] for kernel in (kernels.scale, other)] == [2, -2]


@pytest.mark.parametrize("strict", [False, True])
def test_export(kernels, strict, tmp_path):
    class Mixed(torch.nn.Module):
        def forward(self, x, total):
            return mixed(kernels, x, total)

    program = torch.export.export(Mixed(), (torch.zeros(5, 7), torch.zeros(5)), strict=strict)
    torch.export.save(program, tmp_path / "mixed.pt2")
    check_mixed(torch.export.load(tmp_path / "mixed.pt2").module(), "cpu", (5, 7))


@on_devices
def test_opcheck(kernels, place):
    x, total = torch.randn(5, 7, device=place), torch.ones(5, device=place)
    torch.library.opcheck(kernels.scale.op(), (x, torch.empty_like(x), 3.0))
    torch.library.opcheck(kernels.tally.op("first"), (x, total, 2))
    differentiable = kernels.scale.with_backward(kernels.scale_backward)
    torch.library.opcheck(differentiable.op("y"), (x.double().requires_grad_(), 3.0))


@on_devices
@pytest.mark.parametrize("wrap", [lambda model: model, compiled], ids=["eager", "compiled"])
def test_training_gives_pytorchs_losses(training, wrap, place, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: place == "cuda")
    ours, theirs = training["train"](True, 6, wrap), training["train"](False, 6)
    assert ours == pytest.approx(theirs, rel=1e-4) and ours[-1] < 0.8 * ours[0]


def test_a_backward_kernel_takes_any_gradient_and_survives_a_copy(kernels):
    scale = kernels.scale.with_backward(kernels.scale_backward)
    for kernel in (scale, pickle.loads(pickle.dumps(scale)), copy.deepcopy(scale)):
        x = torch.ones(3, 4, requires_grad=True)
        kernel(x, by=5.0).sum().backward()  # Its strides are 0.
        assert x.grad.tolist() == [[5.0] * 4] * 3


def test_no_gradient_is_lost_in_silence(kernels):
    x, scale = torch.ones(3, 4, requires_grad=True), kernels.scale
    with pytest.raises(Exception, match="'x' requires a gradient"):
        compiled(lambda x: scale(x))(x)
    scale = scale.with_backward(kernels.scale_backward)
    with pytest.raises(tilec.ArgumentError, match="leave out 'y'"):
        scale(x, torch.empty(3, 4))
    with pytest.raises(tilec.ArgumentError, match="'grad_y' requires a gradient"):
        torch.autograd.grad(scale(x).square().sum(), x, create_graph=True)
    with pytest.raises(tilec.ArgumentError, match="tally: 'extra' is no parameter of the forward"):
        kernels.scale.with_backward(kernels.tally)
    with pytest.raises(tilec.ArgumentError, match="scale: 'y' is autograd's"):
        kernels.scale.with_backward(kernels.scale)
