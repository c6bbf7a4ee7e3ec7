"""What torch.compile makes of a training step of models from `transformers`."""

import functools
import importlib
from typing import Any

import torch

from .calls import SEQUENCE, VOCABULARY, Program, normal


@functools.cache
def compiled_model(kind: str, head: str, sizes: tuple[tuple[str, Any], ...]) -> Any:
    """Two layers hold every kernel that more would. The weights are random."""
    transformers = importlib.import_module("transformers")
    given = {name: list(size) if isinstance(size, tuple) else size for name, size in sizes}
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=2, **given)
    config.use_cache = False
    config.problem_type = "single_label_classification"  # The first step would else set it.
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    return torch.compile(model.bfloat16().train(), dynamic=False)


def training_step(kind: str, head: str, length: int, **sizes: Any) -> Program:
    def program(tokens: int) -> None:
        model = compiled_model(kind, head, tuple(sizes.items()))
        batch = max(tokens // 2 // length, 1)
        if head == "ImageClassification":
            loss = model(normal(batch, 3, 224, 224), labels=torch.randint(2, (batch,))).loss
        else:
            ids = torch.randint(model.config.vocab_size, (batch, min(length, tokens)))
            loss = model(ids, labels=ids).loss
        loss.backward()
        model.zero_grad()

    return program


def programs() -> dict[str, Program]:
    grouped = {"hidden_size": 2048, "intermediate_size": 8192, "vocab_size": VOCABULARY}
    grouped |= {"num_attention_heads": 16, "num_key_value_heads": 8}
    return {
        "llama": training_step("llama", "CausalLM", SEQUENCE, **grouped),
        "qwen3": training_step("qwen3", "CausalLM", SEQUENCE, **grouped),
        "gemma2": training_step("gemma2", "CausalLM", SEQUENCE, **grouped),
        "gpt2": training_step("gpt2", "CausalLM", 1024),
        "gpt_neox": training_step(
            "gpt_neox",
            "CausalLM",
            SEQUENCE,
            hidden_size=2048,
            intermediate_size=8192,
            num_attention_heads=16,
        ),
        "bert": training_step("bert", "MaskedLM", 512),
        "t5": training_step("t5", "Seq2SeqLM", 512, num_decoder_layers=2, decoder_start_token_id=0),
        "vit": training_step("vit", "ImageClassification", 64),
        "convnext": training_step(
            "convnext",
            "ImageClassification",
            64,
            num_stages=2,
            depths=(1, 1),
            hidden_sizes=(96, 192),
        ),
        "resnet": training_step(
            "resnet", "ImageClassification", 64, depths=(1, 1), hidden_sizes=(256, 512)
        ),
    }
