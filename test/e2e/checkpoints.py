"""Small random Llamas, saved as Hugging Face does, and what NumPy says that they compute."""

import json
import struct
import subprocess

import numpy as np
import pytest
from harness import BUILD, DTYPES

LLM = BUILD / "bin/llm"
needs_llm = pytest.mark.skipif(not LLM.exists(), reason="no Jansson or PCRE2, so no examples/llm")

NARROW = {
    "hidden_size": 64,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "tie_word_embeddings": True,
}
WIDE = {
    "hidden_size": 192,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "tie_word_embeddings": False,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}
# Its heads are padded, and more queries share one than a program takes.
ODD = {
    "hidden_size": 50,
    "intermediate_size": 77,
    "num_attention_heads": 17,
    "num_key_value_heads": 1,
    "head_dim": 22,
    "tie_word_embeddings": True,
}
COMMON = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "intermediate_size": 128,
    "vocab_size": 131,
    "max_position_embeddings": 200,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
}
# A token's id is its character's code.
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"type": "BPE", "vocab": {chr(code): code for code in range(33, 127)}, "merges": []},
}


def random_weights(rng, config):
    """They are exact in bf16, and so in f32."""
    width, hidden, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    shapes |= {} if config["tie_word_embeddings"] else {"lm_head": shapes["model.embed_tokens"]}
    for i in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return {
        f"{name}.weight": (rng.standard_normal(shape) / np.sqrt(shape[-1]) + (len(shape) == 1))
        .astype(DTYPES["bf16"])
        .astype(np.float64)
        for name, shape in shapes.items()
    }


def safetensors(weights, type_name):
    header, data = {}, b""
    for name, array in weights.items():
        start, data = len(data), data + array.astype(DTYPES[type_name]).tobytes()
        header[name] = {
            "dtype": type_name.upper(),
            "shape": array.shape,
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save(folder, config, weights, types=("bf16",)):
    """It has a file of weights for each type."""
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    index = {}
    for i, type_name in enumerate(types):
        file = f"model-{i}.safetensors" if len(types) > 1 else "model.safetensors"
        part = dict(list(weights.items())[i :: len(types)])
        (folder / file).write_bytes(safetensors(part, type_name))
        index |= dict.fromkeys(part, file)
    if len(types) > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))


def frequencies(config):
    plain = config["rope_theta"] ** -(np.arange(0, config["head_dim"], 2) / config["head_dim"])
    if not (rope := config.get("rope_scaling")):
        return plain
    waves = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    ends = rope["low_freq_factor"], rope["high_freq_factor"]
    return plain * np.interp(waves, ends, [1 / rope["factor"], 1])


def four_bit_weights(rng, config):
    """Every 32 in a row of a matrix span 16 even levels, so 4 bits hold them exactly."""
    weights = random_weights(rng, config)
    for name, w in weights.items():
        if w.ndim == 2:
            codes = rng.integers(16, size=w.shape)
            codes[:, 3::32], codes[:, 20::32] = 0, 15
            step = 2.0 ** np.round(np.log2(w.std() / 5) + rng.integers(-1, 1, (len(w), 1)))
            weights[name] = (codes - rng.integers(7, 9, (len(w), 1))) * step
    return weights


def logits_of(config, weights, ids):
    head, count = config["head_dim"], len(ids)
    turns = np.exp(1j * np.outer(np.arange(count), frequencies(config)))

    def norm(x, name):
        scale = np.sqrt((x * x).mean(1, keepdims=True) + config["rms_norm_eps"])
        return x / scale * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T

    def heads(x, is_turned):
        x = x.reshape(count, -1, head).swapaxes(0, 1)
        z = (x[..., : head // 2] + 1j * x[..., head // 2 :]) * (turns if is_turned else 1)
        return np.concatenate([z.real, z.imag], 2).repeat(
            config["num_attention_heads"] // len(x), 0
        )

    x = weights["model.embed_tokens.weight"][ids]
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(linear(h, f"{layer}.self_attn.{c}_proj"), c != "v") for c in "qkv")
        p = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(head)) * np.tri(count)
        h = (p / p.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + linear(h, f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = linear(h, f"{layer}.mlp.gate_proj"), linear(h, f"{layer}.mlp.up_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    x = norm(x, "model.norm")
    is_tied = config["tie_word_embeddings"]
    return x @ weights["model.embed_tokens.weight"].T if is_tied else linear(x, "lm_head")


def llm(folder, *words, device="cpu", status=0, **options):
    command = ["env", f"TILEC_DEVICE={device}", LLM, folder, *words]
    result = subprocess.run(command, capture_output=True, timeout=600, **options)
    assert result.returncode == status, result.stderr.decode(errors="replace")
    return (result.stderr if status else result.stdout).decode(errors="replace")


def generate(folder, *words, **options):
    """The ids of each prompt, and of what follows it."""
    lines = llm(folder, "--ids", *words, **options).splitlines()
    return [[list(map(int, part.split())) for part in line.split("|")] for line in lines]
