"""The kernels that come with the compiler, imported as a user would, against NumPy."""

import numpy as np
import pytest
from harness import DEVICES, SIMULATORS, assert_rounded, assert_same, normal, poisoned

# The examples try the same forms on the simulator's other target.
pytestmark = pytest.mark.parametrize("device", [d for d in DEVICES if d != SIMULATORS[1]], ids=str)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


SMALL = {"BM": 64, "BN": 64, "BK": 64}


def test_a_feed_forward_block(run, rng):
    source = """
        from tilec import linear as layers
        from tilec.norms import rmsnorm

        @graph
        def block(ids: i32[M], table: f16[V, K], norm: f16[K], w: f16[2, N, K], down: f16[K, N],
                  bias: f16[K], x: f16[M, K], normed: f16[M, K], hidden: f16[M, N], y: f16[M, K],
                  total: f16[M, K], logits: f32[M, V]):
            layers.embedding(ids, table, x)
            rmsnorm(x, norm, normed)
            layers.swiglu(normed, w[0], w[1], hidden)
            layers.linear_bias(hidden, down, bias, y)
            layers.add(x, y, total)
            layers.linear(total, table, logits)
    """
    m, k, n, v = 5, 72, 88, 37
    ids = np.int32([36, 0, 7, 37, 7])
    shapes = {"table": (v, k), "norm": k, "w": (2, n, k), "down": (k, n), "bias": k}
    given = {name: normal(rng, shape, "f16") / np.float16(4) for name, shape in shapes.items()}
    outputs = {name: poisoned((m, k), "f16") for name in ("x", "normed", "y", "total")}
    outputs |= {"hidden": poisoned((m, n), "f16"), "logits": poisoned((m, v), "f32")}
    got = run(source, defines=SMALL | {"K": k, "N": n}, ids=ids, **given, **outputs)
    table, norm, w, down, bias = wide(*given.values())
    x, normed, y, total, hidden, _ = wide(*(got[name] for name in outputs))
    assert_same(x, np.vstack([table, np.zeros(k)])[ids])
    assert_rounded(got["normed"], x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * norm, 1e-5)
    gate, up = normed @ w[0].T, normed @ w[1].T
    assert_rounded(got["hidden"], gate / (1 + np.exp(-gate)) * up, 1e-5)
    assert_rounded(got["y"], hidden @ down.T + bias, 1e-5)
    assert_rounded(got["total"], x + y)
    assert_rounded(got["logits"], total @ table.T, 1e-5)


def test_layernorm_and_softmax(run, rng):
    x, w, bias = (normal(rng, shape, "bf16") for shape in [(3, 301), 301, 301])
    y = poisoned(x.shape, "bf16")
    exact, scale, shift = wide(x, w, bias)
    assert_rounded(run("from tilec.norms import softmax", x=x, y=y)["y"], softmax(exact), 1e-7)
    exact -= exact.mean(1, keepdims=True)
    got = run("from tilec.norms import layernorm", x=x, w=w, bias=bias, y=y)["y"]
    assert_rounded(got, exact / np.sqrt(exact.var(1, keepdims=True) + 1e-5) * scale + shift, 1e-5)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_in_place(run, rng, interleaved):
    depth = 24
    x, positions = normal(rng, (3, 35, depth), "f32"), np.int32([0, 17, 90000])
    frequencies = (10000 ** -np.linspace(0, 1, depth // 2)).astype(np.float32)
    defines = {"T": "f32", "D": depth, "INTERLEAVED": interleaved}
    arrays = {"x": x, "positions": positions, "frequencies": frequencies, "y": "@x"}
    got = run("from tilec.rotary import rotary", defines=defines, **arrays)["x"]
    halves = np.s_[..., : depth // 2], np.s_[..., depth // 2 :]
    real, imaginary = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else halves
    angles = (positions.astype(np.float32)[:, None] * frequencies).astype(np.float64)
    turned = (x[real] + 1j * x[imaginary]) * np.exp(1j * angles)[:, None]
    assert_rounded(got[real], turned.real, 1e-5)
    assert_rounded(got[imaginary], turned.imag, 1e-5)


def attention(q, k, v, is_seen):
    k, v = (np.repeat(array, q.shape[1] // k.shape[1], 1) for array in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    return softmax(np.where(is_seen, scores, -np.inf)) @ v


@pytest.mark.parametrize("causal", [False, True])
def test_attention(run, rng, causal):
    q = normal(rng, (2, 4, 67, 32), "f16")
    k, v = (normal(rng, (2, 2, 90, 32), "f16") for _ in range(2))
    defines = {"T": "f16", "D": 32, "CAUSAL": causal, "BM": 64, "BN": 64}
    source = "from tilec.attention import attention"
    got = run(source, defines=defines, q=q, k=k, v=v, o=poisoned(q.shape, "f16"))["o"]
    assert_rounded(got, attention(*wide(q, k, v), np.tri(67, 90, 23 if causal else 90)), 1e-3)


def test_decoding_ignores_the_rest_of_the_cache(run, rng):
    lengths, room = np.int32([150, 1, 0, 999]), 200
    q = normal(rng, (4, 36, 32), "f16")
    k, v = (normal(rng, (4, 2, room, 32), "f16") for _ in range(2))
    is_seen = np.arange(room) < np.maximum(lengths, 1)[:, None]
    exact = attention(*wide(q[:, :, None], k, v), is_seen[:, None, None])[:, :, 0]
    exact[lengths == 0] = 0
    for b, length in enumerate(lengths):
        k[b, :, length:] = v[b, :, length:] = np.nan
    source = "from tilec.attention import decode_attention"
    arrays = {"q": q, "k": k, "v": v, "lengths": lengths, "o": poisoned(q.shape, "f16")}
    assert_rounded(
        run(source, defines={"T": "f16", "D": 32, "PARTS": 2}, **arrays)["o"], exact, 1e-3
    )
