"""The library's sampling, against the probabilities that it promises."""

import numpy as np
import pytest
from harness import CPU, GPUS, assert_same, normal, poisoned
from test_graphs import ONE_OF_EACH


@ONE_OF_EACH
@pytest.mark.parametrize("kernel", ["greedy", "sample"])
def test_the_likeliest_token(run, rng, kernel):
    logits = normal(rng, (3, 9001), "f32")
    logits[1, [4101, 8190]], logits[2] = 9, -np.inf
    given = (
        {"steps": np.int32([0, 1, 2]), "temperature": 0, "seed": 1} if kernel != "greedy" else {}
    )
    source = f"from tilec.sampling import {kernel}"
    got = run(source, defines={"V": 9001}, logits=logits, tokens=poisoned(3, "i32"), **given)
    assert_same(got["tokens"], logits.argmax(1))


def draw(run, logits, **limits):
    steps, tokens = np.arange(len(logits), dtype=np.int32) % 7, poisoned(len(logits), "i32")
    source, logits = "from tilec.sampling import sample", logits.astype(np.float32)
    return run(source, logits=logits, steps=steps, tokens=tokens, seed=2**63 + 5, **limits)[
        "tokens"
    ]


@pytest.mark.parametrize("device", [CPU, GPUS[0]], ids=str)
@pytest.mark.parametrize(
    "limits, kept",
    [
        ({}, 7),
        ({"top_k": 4}, 4),
        ({"top_p": 0.8}, 4),
        ({"top_k": 5, "top_p": 0.8}, 3),
        ({"top_k": 6}, 6),
    ],
)
def test_tokens_are_drawn_with_their_probabilities(run, limits, kept):
    draws, temperature = 400, 0.5
    chances = np.zeros(8200)  # Some of the tokens share a lane.
    chances[[0, 4096, 8192, 5, 4101, 77, 8199]] = 0.1, 0.3, 0.05, 0.25, 0.2, 0.04, 0.06
    with np.errstate(divide="ignore"):
        logits = np.tile(temperature * np.log(chances) + 3, (draws, 1))
    tokens = draw(run, logits, temperature=temperature, **limits)
    chances[chances.argsort()[:-kept]] = 0
    expected = draws * chances / chances.sum()
    counts = np.bincount(tokens, minlength=len(chances))
    assert np.all(np.abs(counts - expected) <= 3.5 * np.sqrt(expected)), counts[counts > 0]


@ONE_OF_EACH
@pytest.mark.parametrize("limits", [{"top_k": 300}, {"top_p": 0.07}])
def test_top_k_and_top_p_reach_far(run, rng, device, limits):
    """The logits are nearly equal, so about 300 of them take part."""
    ranks = rng.permutation(4300)
    draws = 4 if device.kind in ("sim", "interpreter") else 200
    drawn = ranks[draw(run, np.tile(ranks * -1e-6, (draws, 1)), temperature=1, **limits)]
    assert 301 * 1e-4 ** (1 / draws) <= drawn.max() <= 301
