"""The programs: public packages' own layers, called as their users do, forward and backward.

The list was fixed before any of it was timed. Add to it, but take nothing out for being slow.
Each program takes a number of tokens, and imports its package only when it runs.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Program = Callable[[int], None]
WIDTH, HIDDEN, VOCABULARY = 4096, 14336, 32000
HEADS, HEAD = 16, 128  # Of linear attention.
SEQUENCE = 2048


def normal(*shape: int, scale: float = 1, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.empty(shape, dtype=dtype).normal_(0, scale)


def backward(outputs: Any) -> None:
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    wanted = [output for output in outputs if getattr(output, "requires_grad", False)]
    torch.autograd.backward(wanted, [torch.randn_like(output) for output in wanted])


class Fixed:
    """An argument that gets no gradient."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def with_gradient(value: Any) -> Any:
    if isinstance(value, Fixed):
        return value.tensor
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return value.requires_grad_().clone() if is_float else value  # Some layers work in place.


def call(
    path: str, arguments: Callable[[int], tuple[Any, ...]], trains: bool = True, **keywords: Any
) -> Program:
    def program(tokens: int) -> None:
        module, name = path.rsplit(".", 1)
        function = getattr(importlib.import_module(module), name)
        outputs = function(*map(with_gradient, arguments(tokens)), **keywords)
        if trains:
            backward(outputs)

    return program


def batches(tokens: int) -> tuple[int, int]:
    return max(tokens // SEQUENCE, 1), min(tokens, SEQUENCE)


def rows(tokens: int, width: int = WIDTH) -> Tensor:
    return normal(*batches(tokens), width)


def logits(tokens: int) -> Tensor:
    return normal(tokens // 2, VOCABULARY)


def labels(tokens: int) -> Tensor:
    return torch.randint(VOCABULARY, (tokens // 2,))


def projection(tokens: int) -> tuple[Tensor, Tensor]:
    return normal(tokens // 2, WIDTH // 2), normal(VOCABULARY, WIDTH // 2, scale=0.02)


def rotary(tokens: int, *leading: int) -> tuple[Any, ...]:
    batch, length = batches(tokens)
    q, k = (normal(batch, length, heads, 128).transpose(1, 2) for heads in (32, 8))
    angles = normal(*leading, batch, length, 64).repeat(*[1] * len(leading), 1, 1, 2)
    return q, k, Fixed(angles.cos()), Fixed(angles.sin())


def liger() -> dict[str, Program]:
    def weight() -> Tensor:
        return normal(WIDTH)

    layers: dict[str, Callable[[int], tuple[Any, ...]]] = {
        "rms_norm": lambda t: (rows(t), weight(), 1e-6),
        "fused_add_rms_norm": lambda t: (rows(t), rows(t), weight(), 1e-6),
        "layer_norm": lambda t: (rows(t), weight(), weight(), 1e-6),
        "poly_norm": lambda t: (rows(t), normal(3), normal()),
        "group_norm": lambda t: (
            normal(t // 64, 256, 1024),
            normal(256),
            normal(256),
            256,
            32,
            1e-6,
        ),
        "dyt": lambda t: (rows(t), normal(1), weight(), weight()),
        "swiglu": lambda t: (rows(t, HIDDEN), rows(t, HIDDEN)),
        "geglu": lambda t: (rows(t, HIDDEN), rows(t, HIDDEN)),
        "relu_squared": lambda t: (rows(t, HIDDEN),),
        "rope": rotary,
        "qwen2vl_mrope": lambda t: (*rotary(t, 3), [16, 24, 24]),
        "softmax": lambda t: (rows(t),),
        "sparsemax": lambda t: (rows(t).float(),),
        "cross_entropy": lambda t: (logits(t), labels(t)),
        "fused_linear_cross_entropy": lambda t: (*projection(t), labels(t)),
        "fused_linear_jsd": lambda t: (*projection(t), *map(Fixed, projection(t))),
        "kl_div": lambda t: (logits(t).log_softmax(1), Fixed(logits(t).softmax(1))),
        "jsd": lambda t: (logits(t).log_softmax(1), Fixed(logits(t).log_softmax(1))),
        "tvd": lambda t: (logits(t).softmax(1), Fixed(logits(t).softmax(1))),
        "multi_token_attention": lambda t: (
            normal(t // 64, 4, 256, 256),
            normal(4, 4, 3, 3),
            None,
            1,
            1,
        ),
        "fused_neighborhood_attention": lambda t: tuple(normal(1, 8, t // 8, 64) for _ in "qkv"),
    }
    prefix = "liger_kernel.transformers.functional.liger_"
    return {name: call(prefix + name, arguments) for name, arguments in layers.items()}


def heads(kinds: str) -> Callable[[int], tuple[Tensor, ...]]:
    """The arguments of one of FLA's operators, from a letter for each."""

    def arguments(tokens: int) -> tuple[Tensor, ...]:
        shape = *batches(tokens), HEADS
        makers = {
            "x": lambda: normal(*shape, HEAD),
            "n": lambda: F.normalize(normal(*shape, HEAD), dim=-1),  # Of length 1.
            "s": lambda: F.normalize(normal(*shape, HEAD), dim=-1) / 2,
            "G": lambda: F.logsigmoid(normal(*shape, HEAD, dtype=torch.float32)) / 16,  # Decays.
            "g": lambda: F.logsigmoid(normal(*shape, dtype=torch.float32)) / 16,  # One for a head.
            "b": lambda: normal(*shape).sigmoid(),
            "u": lambda: normal(HEADS, HEAD),
        }
        return tuple(makers[kind]() for kind in kinds)

    return arguments


def fla_layer(name: str, *sizes: int, inputs: int = 1, **keywords: Any) -> Program:
    def program(tokens: int) -> None:
        layer = getattr(importlib.import_module("fla.modules"), name)(*sizes, **keywords)
        backward(layer.bfloat16()(*(with_gradient(rows(tokens)) for _ in range(inputs))))

    return program


def fla() -> dict[str, Program]:
    operators = {
        "gla.chunk_gla": "xxxG",
        "gla.fused_recurrent_gla": "xxxG",
        "simple_gla.chunk_simple_gla": "xxxg",
        "simple_gla.parallel_simple_gla": "xxxg",
        "retention.chunk_retention": "xxx",
        "retention.fused_recurrent_retention": "xxx",
        "linear_attn.chunk_linear_attn": "nnx",
        "delta_rule.chunk_delta_rule": "nnxb",
        "delta_rule.fused_recurrent_delta_rule": "nnxb",
        "gated_delta_rule.chunk_gated_delta_rule": "nnxgb",
        "kda.chunk_kda": "nnxGb",
        "comba.chunk_comba": "nnxngb",
        "rwkv6.chunk_rwkv6": "xxxGu",
        "rwkv7.chunk_rwkv7": "xGnxss",
        "attn.parallel_attn": "xxx",
        "forgetting_attn.parallel_forgetting_attn": "xxxg",
    }
    programs = {p.split(".")[1]: call(f"fla.ops.{p}", heads(k)) for p, k in operators.items()}
    return programs | {
        "chunk_hgrn": call("fla.ops.hgrn.chunk_hgrn", lambda t: (rows(t), F.logsigmoid(rows(t)))),
        "rms_norm": fla_layer("RMSNorm", WIDTH),
        "layer_norm": fla_layer("LayerNorm", WIDTH, bias=True),
        "group_norm": fla_layer("GroupNorm", 32, WIDTH),
        "gated_norm": fla_layer("FusedRMSNormGated", WIDTH, inputs=2),
        "l2_norm": fla_layer("L2Norm"),
        "short_convolution": fla_layer("ShortConvolution", WIDTH, 4),
        "gated_mlp": fla_layer("GatedMLP", WIDTH),
    }


@functools.cache
def compiled_model(kind: str, head: str, sizes: tuple[tuple[str, int], ...]) -> Any:
    """Two layers hold every kernel that more would. The weights are random."""
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=2, **dict(sizes))
    config.use_cache = False
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    return torch.compile(model.bfloat16().train(), dynamic=False)


def training_step(kind: str, head: str, length: int, **sizes: int) -> Program:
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


def inductor() -> dict[str, Program]:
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
    }


PROGRAMS = {
    f"{group.__name__}/{name}": program
    for group in (liger, fla, inductor)
    for name, program in group().items()
}
