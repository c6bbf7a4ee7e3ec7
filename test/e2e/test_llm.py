"""examples/llm on random checkpoints, against NumPy. test_llm_real.py has real weights."""

import json

import numpy as np
import pytest
from checkpoints import (
    COMMON,
    NARROW,
    ODD,
    TOKENIZER,
    WIDE,
    four_bit_weights,
    generate,
    llm,
    logits_of,
    needs_llm,
    random_weights,
    save,
)
from harness import CPU, GPUS, SIMULATORS

pytestmark = needs_llm


@pytest.mark.parametrize("device", [CPU, SIMULATORS[1], GPUS[0]], ids=str)
@pytest.mark.parametrize(
    "sizes, types, four_bits",
    [
        (NARROW, ["bf16"], False),
        (WIDE, ["f32", "f16"], False),
        (ODD, ["bf16"], False),
        (NARROW | {"tie_word_embeddings": False}, ["bf16"], True),
    ],
    ids=["narrow", "wide", "odd", "four_bits"],
)
def test_logits_of_two_sequences(tmp_path, rng, device, sizes, types, four_bits):
    config, steps = COMMON | sizes, 3 if device.kind == "sim" else 8
    if four_bits and device.kind != "sim":
        config["intermediate_size"] = 2176  # Rows so long have larger groups.
    weights = (four_bit_weights if four_bits else random_weights)(rng, config)
    save(tmp_path, config, weights, types)
    # But on the simulator, one is read in two steps, and has several parts of the cache.
    lengths = [7 if device.kind == "sim" else 140, 3]
    prompts = ["".join(map(chr, rng.integers(48, 123, length))) for length in lengths]
    flags = [f"--tokens={steps}", f"--logits={tmp_path}/logits", *["--four-bits"] * four_bits]
    results = generate(tmp_path, *flags, *prompts, device=device.kind)
    rows = np.fromfile(tmp_path / "logits", np.float32).reshape(-1, config["vocab_size"])
    *read, written = np.split(rows, np.cumsum([length - 1 for length in lengths]))
    for i, (prompt, new) in enumerate(results):
        assert prompt == list(map(ord, prompts[i]))
        assert new == written[i::2].argmax(1).tolist() and len(new) == steps
        exact = logits_of(config, weights, prompt + new[:-1])
        errors = np.abs(np.vstack([read[i], written[i::2]]) - exact)
        assert errors.max() < 0.1 and errors.mean() < 0.01  # Matmuls and the cache are in bf16.


@pytest.fixture
def folder(tmp_path, rng):
    save(tmp_path, COMMON | NARROW, random_weights(rng, COMMON | NARROW))
    return tmp_path


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_sampling(folder):
    def written(*flags):
        return [new for _, new in generate(folder, "--tokens=12", *flags, "a", "a")]

    greedy, hot = written(), "--temperature=3"
    assert greedy[0] == greedy[1]
    assert written(hot, "--top-k=1") == written(hot, "--top-p=0.001") == greedy
    for flags in [[hot], [hot, "--top-k=100"], [hot, "--top-k=9", "--top-p=0.9"]]:
        drawn = written(*flags)
        assert drawn == written(*flags) != written(*flags, "--seed=1")
        assert greedy[0] != drawn[0] != drawn[1]


def test_a_text_ends_at_its_end_token_or_the_context(folder):
    flags = ["--temperature=3", "--tokens=9", "abc", "x" * 198]
    (_, short), (_, long) = generate(folder, *flags)
    assert (len(short), len(long)) == (9, 3)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [999, short[4]]}))
    assert generate(folder, *flags)[0][1] == short[: short.index(short[4])]


def test_a_chat_keeps_its_history(folder):
    specials = [{"id": 128, "content": "<|im_start|>"}, {"id": 129, "content": "<|im_end|>"}]
    edit(folder / "tokenizer.json", added_tokens=specials)
    flags = ["--tokens=4", f"--logits={folder}/logits"]
    (first, answer), (second, _) = generate(
        folder, "--chat", *flags, input="\ufeffhi\r\n\r\nmore\n".encode()
    )
    assert first == [128, *b"userhi", 129, 128, *b"assistant"]
    assert second == [*first, *answer, 129, 128, *b"usermore", 129, 128, *b"assistant"]
    assert (folder / "logits").stat().st_size == (len(second) + 3) * 131 * 4  # Each ran once.


@pytest.mark.parametrize(
    "changes, words, message",
    [
        ({"model_type": "gpt2"}, ["a"], "unsupported model: its 'model_type'"),
        ({"head_dim": 256}, ["a"], "heads have 256 elements"),
        ({"num_key_value_heads": 2}, ["a"], "the same number of queries"),
        ({"intermediate_size": 77}, ["--four-bits", "a"], "multiples of 32"),
        ({"mlp_bias": True}, ["a"], "have biases"),
        ({"rope_scaling": {"type": "yarn"}}, ["a"], 'scaled by "yarn"'),
        ({"vocab_size": "many"}, ["a"], "'vocab_size' must be a positive number"),
        ({"intermediate_size": 192}, ["a"], "gate_proj.weight' does not agree with config.json"),
        ({"num_hidden_layers": 3}, ["a"], "no tensor 'model.layers.2."),
        ({"vocab_size": 80}, ["z"], "the id 122, which the model lacks"),
        ({}, ["a" * 201], "201 tokens, but the context holds 200"),
        ({}, [""], "a prompt is empty"),
        ({}, [b"\xff"], "not UTF-8"),
        ({}, ["--chat"], "ChatML"),
        ({}, ["--top-k=-1", "a"], "--top-k takes a number from 0 to"),
    ],
)
def test_refusals(folder, changes, words, message):
    edit(folder / "config.json", **changes)
    assert message in llm(folder, *words, status=1)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for size in [0, 5, 100, len(whole) - 1]:
        (folder / name).write_bytes(whole[:size])
        assert name in llm(folder, "a", status=1)
    (folder / name).unlink()
    assert name in llm(folder, "a", status=1)


def test_files_as_windows_saves_them(folder):
    before = generate(folder, "--tokens=4", "abc")
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=2)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert generate(folder, "--tokens=4", "abc") == before


def test_another_kind_of_tokenizer_is_refused(folder):
    edit(folder / "tokenizer.json", normalizer={"type": "NFKC"})
    assert "unsupported step" in llm(folder, "a", status=1)
    edit(folder / "tokenizer.json", normalizer=None, model=TOKENIZER["model"] | {"type": "Unigram"})
    assert "must be BPE" in llm(folder, "a", status=1)
