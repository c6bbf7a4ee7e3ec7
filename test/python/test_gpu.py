"""The package with the real PyTorch and CuPy, where they and a GPU are there."""

import threading
from pathlib import Path

import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tilec

EXAMPLES = Path(__file__).parents[2] / "examples"
AXPY = """
@kernel(grid=(cdiv(N, 256),))
def axpy(x: T[N], y: f32[N], a: f32, T: const = f32):
    i = program_id(0) * 256
    y[i : i + 256] = x[i : i + 256].to(f32) * a + y[i : i + 256]
"""


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="no PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy", reason="no CuPy")
    if not cupy.is_available():
        pytest.skip("no GPU")
    return cupy


@triton.jit
def axpy(x, y, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) * a + tl.load(y + i, mask=i < n), mask=i < n)


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


@pytest.fixture(params=["tile", "triton"])
def launch(request):
    if request.param == "tile":
        return tilec.load_source(AXPY).axpy
    kernel = tilec.from_triton(triton.jit(axpy.fn))
    return lambda x, y, a: kernel[blocks](x, y, a, len(x), BLOCK=256)


def test_gemm(torch):
    gemm = tilec.load(EXAMPLES / "gemm.tile", BM=128, BN=128, BK=64).gemm
    for m, n, k in [(200, 264, 136), (201, 263, 135), (512, 512, 64)]:
        a, b = (torch.randint(-1, 2, s, device="cuda").bfloat16() for s in [(m, k), (k, n)])
        c = torch.full((m, n), torch.nan, dtype=torch.bfloat16, device="cuda")
        gemm(a, b, c)
        assert torch.equal(c.float(), a.float() @ b.float())
    with pytest.raises(tilec.ArgumentError, match="'b' holds f16, but needs bf16"):
        gemm(a, b.half(), c)
    with pytest.raises(tilec.ArgumentError, match="'c' is in host memory"):
        gemm(a, b, c.cpu())


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_fp8(torch, name):
    x = torch.randn(1001, device="cuda").to(getattr(torch, name))
    y = torch.zeros(1001, device="cuda")
    tilec.load_source(AXPY, T=x.dtype).axpy(x, y, 1)
    assert torch.equal(y, x.float())


def test_launches_follow_the_current_stream(torch, launch):
    x, y = torch.zeros(2, 1008, device="cuda")
    launch(x, y, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(1)
        launch(x, y, 2.0)
        launch(x[1:], y[1:], 3.0)
        assert y.tolist() == [2] + [5] * 1007


class Exported:
    """A tensor, as an array of another library that works on this stream."""

    def __init__(self, tensor, stream):
        fields = {"version": 3, "stream": stream.cuda_stream}
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | fields


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_launch_is_in_order_on_the_stream_of_each_array(torch, is_mixed):
    axpy, (x, y) = tilec.load_source(AXPY).axpy, torch.zeros(2, 1001, device="cuda")
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    axpy(Exported(x, first), Exported(y, first), 1.0)
    for cycles in [(100_000_000, 1), (1, 100_000_000)]:
        x.zero_(), y.zero_(), torch.cuda.synchronize()
        for tensor, stream, delay in zip([x, y], [first, second], cycles, strict=True):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(delay)
                tensor.fill_(1)
        with torch.cuda.stream(first):
            axpy(x if is_mixed else Exported(x, first), Exported(y, second), 2.0)
        with torch.cuda.stream(second):
            assert y.tolist() == [3] * 1001


def test_cupy_beside_pytorch(torch, cupy, launch):
    x, y = cupy.zeros(1001, cupy.float32), torch.zeros(1001, device="cuda")
    launch(x, y, 1.0), x.fill(0), torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(100_000_000)
            y.fill_(1)
        launch(y, x, 2.0)
        assert x.tolist() == [2] * 1001


@triton.jit
def product(a, b, c, k):
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, k, 64):
        left = tl.load(a + i[:, None] * k + start + i, mask=start + i < k, other=0)
        right = tl.load(b + (start + i[:, None]) * 64 + i, mask=start + i[:, None] < k, other=0)
        total += tl.dot(left, right)
    tl.store(c + i[:, None] * 64 + i, total)


def test_a_matmul_of_empty_tensors(torch):
    for k in (64, 0, 0):
        a, b = (torch.ones(shape, device="cuda").half() for shape in [(64, k), (k, 64)])
        c = torch.full((64, 64), torch.nan, device="cuda")
        tilec.from_triton(product)[1,](a, b, c, k)
        assert (c == k).all()


def test_a_function_that_torch_has_compiled_is_replaced_too(torch):
    @torch.compile(backend="aot_eager")
    def compiled(x):
        y = x + 1
        axpy[4,](x, y, 2.0, 1001, BLOCK=256)
        return y

    x, expected = torch.ones(1001, device="cuda"), [4] * 1001
    assert compiled(x).tolist() == expected
    with tilec.replacing_triton(switches={"nothing": 0}), pytest.raises(tilec.CompileError):
        compiled(x)
    with tilec.replacing_triton():
        assert compiled(x).tolist() == expected


def test_even_the_first_launch_can_be_captured(torch, launch):
    x, y = torch.ones(2, 1001, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch(x, y, 2.0)
        launch(x, y, 3.0)
    assert y.tolist() == [1] * 1001
    graph.replay(), graph.replay()
    assert y.tolist() == [11] * 1001


def test_a_new_thread(torch, launch):
    x, y = torch.ones(2, 1001, device="cuda")
    for _ in range(2):
        (thread := threading.Thread(target=launch, args=(x, y, 2.0))).start()
        thread.join()
    assert y.tolist() == [5] * 1001


def test_cupy_under_capture(cupy, launch):
    x, y = cupy.ones((2, 1001), cupy.float32)
    launch(x, y, 1.0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        launch(x, y, 2.0)
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        stream.synchronize()
    assert y.tolist() == [6] * 1001


def test_autotune(torch):
    configs = [triton.Config({"BLOCK": n}, num_warps=1) for n in (1, 512, 2)]
    kernel = tilec.from_triton(triton.autotune(configs, ["n"], restore_value=["y"])(axpy))
    x, y = torch.ones(2, 1 << 20, device="cuda")
    for _ in range(2):
        kernel[blocks](x, y, 2.0, len(x))
    assert torch.equal(y, 5 * x) and kernel.best_config in configs


@triton.jit
def copy(source, target):
    target.store([0, 0], source.load([0, 0]))


def test_descriptors(torch):
    for _ in range(2):
        x, y = torch.randn(2, 24, 64, device="cuda").half()
        tilec.from_triton(copy)[1,](*(TensorDescriptor.from_tensor(t, [32, 64]) for t in (x, y)))
        assert torch.equal(x, y)


@pytest.mark.parametrize("depth", [510, 512])
@pytest.mark.parametrize("order", ['sem="acquire", scope="sys"', ""])
def test_an_operand_that_another_stream_fills_before_an_acquire(torch, order, depth):
    source = f"""
    @kernel(grid=(cdiv(M, 128),))
    def k(ready: i32[1], a: f16[M, K], b: f16[K, 128], y: f32[M, 128]):
        m, acc = program_id(0) * 128, zeros((128, 128), f32)
        while atomic_add(ready[0], 0, {order}) == 0:
            pass
        for k in range(0, K, 64):
            acc += a[m : m + 128, k : k + 64] @ b[k : k + 64, :]
        y[m : m + 128, :] = acc
    """
    kernel = tilec.load_source(source).k
    a, b = (torch.zeros(shape, device="cuda").half() for shape in [(256, depth), (depth, 128)])
    y, ready = torch.empty(256, 128, device="cuda"), torch.empty(1, device="cuda").int()
    waiter, filler = torch.cuda.Stream(), torch.cuda.Stream()
    # Loading a kernel may wait for those that run, so each is launched once beforehand.
    torch.cuda._sleep(1)
    b.fill_(1)
    ready.fill_(1)
    kernel(ready, a, b, y)
    ready.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(waiter):
        kernel(ready, a, b, y)
    with torch.cuda.stream(filler):
        torch.cuda._sleep(50_000_000)
        a.fill_(2)
        ready.fill_(1)
    torch.cuda.synchronize()
    assert torch.equal(y, torch.full_like(y, 2 * depth))
