"""Imports vLLM's files of kernels without the server round them, its binaries or dependencies."""

import functools
import importlib.util
import math
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import torch
import triton

ATTENTION, MOE = "vllm.v1.attention.ops", "vllm.model_executor.layers.fused_moe"
_REAL = {
    f"{ATTENTION}.chunked_prefill_paged_decode",
    f"{ATTENTION}.prefix_prefill",
    f"{ATTENTION}.triton_attention_helpers",
    f"{ATTENTION}.triton_decode_attention",
    f"{ATTENTION}.triton_merge_attn_states",
    f"{ATTENTION}.triton_prefill_attention",
    f"{ATTENTION}.triton_reshape_and_cache_flash",
    f"{ATTENTION}.triton_unified_attention",
    f"{MOE}.fused_batched_moe",
    f"{MOE}.fused_moe",
    f"{MOE}.moe_fused_mul_sum",
}


def _answers() -> dict[str, dict[str, Any]]:
    """What the real files ask of the others, as vLLM answers it on Hopper."""
    platform = MagicMock()
    platform.is_rocm.return_value = platform.is_xpu.return_value = False
    platform.fp8_dtype.return_value = torch.float8_e4m3fn
    platform.has_device_capability = lambda least: least <= 90
    platform.is_device_capability = platform.is_device_capability_family = lambda n: n == 90
    return {
        "vllm.envs": {"VLLM_BATCH_INVARIANT": False, "VLLM_TUNED_CONFIG_FOLDER": None},
        "vllm.platforms": {"current_platform": platform},
        "vllm.platforms.rocm": {"use_rocm_custom_paged_attention": lambda *_: False},
        "vllm.triton_utils": {"triton": triton, "tl": triton.language},
        "vllm.utils.math_utils": {"RCP_LN2": 1 / math.log(2)},
        "vllm.utils.torch_utils": {"is_quantized_kv_cache": lambda name: name.startswith("fp8")},
        "vllm.v1.kv_cache_interface": {"KVQuantMode": MagicMock(NONE=0)},
        "vllm.model_executor.layers.quantization.utils.quant_utils": {
            "get_fp8_min_max": lambda: (-448.0, 448.0)
        },
        f"{MOE}.lora_experts_mixin": {"LoRAExpertsMixin": type("Mixin", (), {})},
        f"{MOE}.modular_kernel": {"FusedMoEExpertsModular": object},
        f"{MOE}.utils": {"normalize_batched_scales_shape": lambda scales, _: scales},
    }


class _Importer:
    """Every module of vLLM that is not listed as real is a mock."""

    def __init__(self) -> None:
        if not (spec := PathFinder.find_spec("vllm")) or not spec.submodule_search_locations:
            raise ModuleNotFoundError("No module named 'vllm'")
        self._root = Path(next(iter(spec.submodule_search_locations))).parent
        self._answers = _answers()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in _REAL:
            path = self._root / f"{name.replace('.', '/')}.py"
            return importlib.util.spec_from_file_location(name, path)
        is_vllm = name.partition(".")[0] == "vllm"
        return ModuleSpec(name, self, is_package=True) if is_vllm else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        mock = MagicMock()
        vars(module).update(self._answers.get(module.__name__, {}), __getattr__=mock.__getattr__)


@functools.cache
def _install() -> None:
    sys.meta_path.insert(0, _Importer())


def module(name: str) -> Any:
    _install()
    return importlib.import_module(name)
