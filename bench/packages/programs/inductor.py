"""What torch.compile makes of a training step of models from `transformers`."""

import functools
import importlib
from typing import Any

import torch
from torch import Tensor

from .calls import SEQUENCE, VOCABULARY, normal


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


class TrainingStep:
    def __init__(self, kind: str, head: str, length: int, **sizes: Any) -> None:
        self._head, self._length = head, length
        self.model = functools.partial(compiled_model, kind, head, tuple(sizes.items()))

    def inputs(self, tokens: int) -> tuple[Tensor, Tensor]:
        """Random ones, and their labels."""
        batch = max(tokens // 2 // self._length, 1)
        if self._head == "ImageClassification":
            return normal(batch, 3, 224, 224), torch.randint(2, (batch,))
        ids = torch.randint(self.model().config.vocab_size, (batch, min(self._length, tokens)))
        return ids, ids

    def __call__(self, tokens: int) -> None:
        model, (inputs, labels) = self.model(), self.inputs(tokens)
        model(inputs, labels=labels).loss.backward()
        model.zero_grad()


def programs() -> dict[str, TrainingStep]:
    grouped = {"hidden_size": 2048, "intermediate_size": 8192, "vocab_size": VOCABULARY}
    grouped |= {"num_attention_heads": 16, "num_key_value_heads": 8}
    return {
        "llama": TrainingStep("llama", "CausalLM", SEQUENCE, **grouped),
        "qwen3": TrainingStep("qwen3", "CausalLM", SEQUENCE, **grouped),
        "gemma2": TrainingStep("gemma2", "CausalLM", SEQUENCE, **grouped),
        "gpt2": TrainingStep("gpt2", "CausalLM", 1024),
        "gpt_neox": TrainingStep(
            "gpt_neox",
            "CausalLM",
            SEQUENCE,
            hidden_size=2048,
            intermediate_size=8192,
            num_attention_heads=16,
        ),
        "bert": TrainingStep("bert", "MaskedLM", 512),
        "t5": TrainingStep("t5", "Seq2SeqLM", 512, num_decoder_layers=2, decoder_start_token_id=0),
        "vit": TrainingStep("vit", "ImageClassification", 64),
        "convnext": TrainingStep(
            "convnext",
            "ImageClassification",
            64,
            num_stages=2,
            depths=(1, 1),
            hidden_sizes=(96, 192),
        ),
        "resnet": TrainingStep(
            "resnet", "ImageClassification", 64, depths=(1, 1), hidden_sizes=(256, 512)
        ),
    }
