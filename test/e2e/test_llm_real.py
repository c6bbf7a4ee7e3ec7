"""examples/llm against Hugging Face's own packages, and on SmolLM2's real weights."""

import json

import numpy as np
import pytest
from checkpoints import (
    COMMON,
    NARROW,
    WIDE,
    generate,
    llm,
    logits_of,
    needs_llm,
    random_weights,
    save,
)

pytestmark = needs_llm
REASON = "no transformers; TILEC_PYTORCH=1 installs it"

TEXTS = [
    "Hello, world! It's 2024, and I'd pay $1,234.56.",
    "  naïve café, Straße, привет мир, 你好，世界 ½ ٣ 🙂👍🏽\u00a0end ",  # noqa: RUF001
    "def f(x):\r\n\tif x:\n\n        return 'y'\x04   \n",
    "<|im_start|>user\n hi<|im_end|><|im_end|> <|im_ <s> a<s>b",
]
STORY = (
    "The river rises in the mountains of the north and flows for six hundred kilometres to the "
    "sea. For centuries it was the main road of the country: grain, timber and salt went down "
    "it in flat boats, and the towns along its banks grew rich on the tolls. When the railway "
    "came, the trade left the water within a generation, and many of those towns have not grown."
)


@pytest.fixture(scope="module")
def smol():
    hub = pytest.importorskip("huggingface_hub", reason=REASON)
    try:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        return hub.snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"cannot download SmolLM2: {type(error).__name__}")


def their_logits(folder, ids):
    torch = pytest.importorskip("torch", reason=REASON)
    transformers = pytest.importorskip("transformers", reason=REASON)
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


def log_softmax(logits):
    logits = logits - logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def test_smol_logits_and_the_cost_of_four_bits(smol, tmp_path):
    def run(*flags):
        [(prompt, new)] = generate(smol, "--tokens=4", f"--logits={tmp_path}/f", *flags, STORY)
        logits = np.fromfile(tmp_path / "f", np.float32).reshape(len(prompt) + 3, -1)
        return prompt, new, logits

    def perplexity(logits):
        return np.exp(-log_softmax(logits)[range(len(prompt) - 1), prompt[1:]].mean())

    prompt, new, ours = run()
    theirs = their_logits(smol, prompt + new[:-1])
    assert new == theirs[-4:].argmax(1).tolist()
    np.testing.assert_allclose(ours, theirs, atol=0.6)
    assert perplexity(ours) == pytest.approx(perplexity(theirs), rel=0.01)
    assert perplexity(run("--four-bits")[2]) < 1.75 * perplexity(theirs)


def test_smol_chats(smol):
    question = "What is the capital of France?"
    transformers = pytest.importorskip("transformers", reason=REASON)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol)
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    words = [smol, "--chat", "--system=Be brief.", "--tokens=20"]
    [(prompt, new)] = generate(*words, input=question.encode())
    assert prompt == tokenizer.encode(text)
    assert "Paris" in tokenizer.decode(new) == llm(*words, input=question.encode()).strip()


def check_ids(folder):
    tokenizers = pytest.importorskip("tokenizers", reason=REASON)
    theirs = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    ours = [prompt for prompt, _ in generate(folder, "--tokens=0", *TEXTS)]
    assert ours == [theirs.encode(text).ids for text in TEXTS]
    return theirs


def test_smol_token_ids(smol):
    check_ids(smol)


LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.mark.parametrize("kind", ["llama 3", "llama 2", "llama 2, as saved today"])
def test_other_llamas_tokenizers(tmp_path, rng, kind):
    """Each is trained here, in the form that those models have."""
    t = pytest.importorskip("tokenizers", reason=REASON)
    pre, is_on_bytes = t.pre_tokenizers, kind == "llama 3"
    made = t.Tokenizer(t.models.BPE(ignore_merges=is_on_bytes, byte_fallback=not is_on_bytes))
    if is_on_bytes:
        split = pre.Split(t.Regex(LLAMA_3_WORDS), "isolated")
        made.pre_tokenizer = pre.Sequence(
            [split, pre.ByteLevel(add_prefix_space=False, use_regex=False)]
        )
        made.decoder = t.decoders.ByteLevel()
    elif kind == "llama 2":
        steps = [t.normalizers.Prepend("▁"), t.normalizers.Replace(" ", "▁")]
        made.normalizer = t.normalizers.Sequence(steps)
    else:
        made.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    alphabet = pre.ByteLevel.alphabet() if is_on_bytes else []
    trainer = t.trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>"], initial_alphabet=alphabet
    )
    made.train_from_iterator([STORY, TEXTS[0], TEXTS[1][:30]], trainer)
    made.post_processor = t.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    saved = json.loads(made.to_str())
    vocabulary = saved["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}

    config = COMMON | NARROW | {"vocab_size": len(vocabulary)}
    save(tmp_path, config, random_weights(rng, config))
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    theirs = check_ids(tmp_path)
    if not is_on_bytes:
        theirs.decoder = t.decoders.Sequence(
            [t.decoders.Replace("▁", " "), t.decoders.ByteFallback()]
        )
    words = [tmp_path, "--temperature=9", "--tokens=60", "a"]
    [(_, new)] = generate(*words)
    # The two may count bad bytes in other ways, so only the letters are compared.
    letters = [theirs.decode([token], skip_special_tokens=False) for token in new]
    assert [c for c in llm(*words)[:-1] if c.isascii()] == [
        c for c in "".join(letters) if c.isascii()
    ]


def test_the_numpy_reference_is_a_llama(tmp_path, rng):
    config, ids = COMMON | WIDE, list(range(50))
    save(tmp_path, config, weights := random_weights(rng, config), ["f32"])
    np.testing.assert_allclose(
        logits_of(config, weights, ids), their_logits(tmp_path, ids), atol=1e-4
    )
