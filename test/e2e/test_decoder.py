"""examples/decoder against NumPy: the C program, and its graph on each device."""

import os
import subprocess

import numpy as np
import pytest
from harness import BUILD, CPU, DTYPES, EXAMPLES, GPUS, SIMULATORS, poisoned

BF16 = DTYPES["bf16"]
# As in examples/decoder/CMakeLists.txt.
SIZES = {"WIDTH": 136, "HIDDEN": 200, "HEADS": 6, "GROUPS": 2, "HEAD": 32}
WIDTH, HIDDEN, HEADS, GROUPS, HEAD = SIZES.values()
SHAPES = {
    "attention_norm": (WIDTH,),
    "w_qkv": ((HEADS + 2 * GROUPS) * HEAD, WIDTH),
    "w_out": (WIDTH, HEADS * HEAD),
    "mlp_norm": (WIDTH,),
    "w_gate_up": (2 * HIDDEN, WIDTH),
    "w_down": (WIDTH, HIDDEN),
}


def turns(count):
    return np.exp(1j * np.arange(count)[:, None] * 500000.0 ** -(np.arange(0, HEAD, 2) / HEAD))


def layer(x, weights):
    """The outputs, keys and values of a whole sequence."""
    x, w = x.astype(np.float64), {name: a.astype(np.float64) for name, a in weights.items()}

    def norm(x, scale):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * scale

    def rotate(heads):
        turned = (heads[..., : HEAD // 2] + 1j * heads[..., HEAD // 2 :]) * turns(len(x))
        return np.concatenate([turned.real, turned.imag], -1)

    heads = (norm(x, w["attention_norm"]) @ w["w_qkv"].T).reshape(len(x), -1, HEAD).swapaxes(0, 1)
    q, k, v = rotate(heads[:HEADS]), rotate(heads[HEADS:-GROUPS]), heads[-GROUPS:]
    scores = q @ k.repeat(HEADS // GROUPS, 0).swapaxes(1, 2) / np.sqrt(HEAD)
    p = np.exp(scores) * np.tri(len(x))
    attended = p / p.sum(2, keepdims=True) @ v.repeat(HEADS // GROUPS, 0)
    h = x + attended.swapaxes(0, 1).reshape(len(x), -1) @ w["w_out"].T
    gate, up = np.split(norm(h, w["mlp_norm"]) @ w["w_gate_up"].T, 2, 1)
    return h + gate / (1 + np.exp(-gate)) * up @ w["w_down"].T, k, v


def assert_close(got, exact):
    np.testing.assert_allclose(got.astype(np.float64), exact, rtol=2**-6, atol=2**-5)


@pytest.mark.parametrize("device", [CPU, SIMULATORS[1], GPUS[0]], ids=str)
def test_the_program(device, tmp_path):
    prompt, tokens, file = 13, 5, tmp_path / "run.bf16"
    program = BUILD / "bin" / "runtime-decoder"
    words, chosen = [program, str(prompt), str(tokens), file], {"TILEC_DEVICE": device.kind}
    subprocess.run(words, check=True, timeout=300, env=os.environ | chosen)
    shapes = [*SHAPES.values(), *[(prompt + tokens, WIDTH)] * 2]
    parts = np.split(np.fromfile(file, BF16), np.cumsum([np.prod(s) for s in shapes[:-1]]))
    *weights, x, y = map(np.reshape, parts, shapes)
    assert_close(y, layer(x, dict(zip(SHAPES, weights, strict=True)))[0])


@pytest.mark.parametrize(("position", "count"), [(0, 1), (1050, 1), (125, 9)])
def test_a_step_in_place(run, rng, position, count):
    end = position + count
    weights = {
        name: rng.normal(len(s) == 1, s[-1] ** -0.5, s).astype(BF16) for name, s in SHAPES.items()
    }
    x = rng.standard_normal((end, WIDTH)).astype(BF16)
    y, *exact = layer(x, weights)
    caches = {name: poisoned((GROUPS, end + 3, HEAD), "bf16") for name in ("keys", "values")}
    for cache, contents in zip(caches.values(), exact, strict=True):
        cache[:, :position] = contents[:, :position]
    angles = np.stack([turns(end + 3).real, turns(end + 3).imag], 1).astype(np.float32)
    got = run(
        EXAMPLES / "decoder/layer.tile",
        "--kernel=layer",
        defines=SIZES | {"BM": 64, "BN": 64, "BK": 64},
        **weights | caches,
        x=x[position:],
        y="@x",
        angles=angles,
        position=position,
    )
    assert_close(got["x"], y[position:])
    for name, contents in zip(caches, exact, strict=True):
        assert_close(got[name][:, :end], contents)
        assert np.isnan(got[name][:, end:].astype(np.float32)).all()
