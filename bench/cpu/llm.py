"""Times examples/llm on the CPU, beside llama.cpp. See docs/internals/benchmarks.md."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file

# llama.cpp's type for each of ours. Q4_1 has a step and a least value for each 32 codes.
WEIGHTS = {"bf16": ([], "BF16"), "4 bits": (["--four-bits"], "Q4_1")}
PROMPT = "The river rises in the hills, and runs down through the town to the sea. "


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench.cpu.llm", description=__doc__)
    parser.add_argument("model", type=Path, help="a folder as Hugging Face saves it")
    parser.add_argument("llama", type=Path, help="the folder of llama-bench and llama-quantize")
    parser.add_argument("--only", default="", metavar="PATTERN", help="keep the cases it is in")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each candidate gets")
    parser.add_argument("--tokens", type=int, default=32, help="that are written in a turn")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the GGUF files")
    parser.add_argument("--build", type=Path, default=Path("build"), help="where tilec was built")
    return parser.parse_args()


def run(*words: object) -> "subprocess.CompletedProcess[str]":
    environment = {**os.environ, "TILEC_DEVICE": "cpu"}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"error: {words[0]} failed\n{done.stderr}")
    return done


def write_gguf(model: Path, path: Path) -> None:
    """For timing only: it has no vocabulary, and its rotary pairs are Hugging Face's."""
    config = json.loads((model / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(model.glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            name = names.get_name(name, try_suffixes=[".weight"])
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor.float().numpy())
            else:
                bits = tensor.bfloat16().view(torch.uint8).numpy()
                writer.add_tensor(name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_of(options: argparse.Namespace, folder: Path, kind: str) -> Path:
    path = folder / f"{kind}.gguf"
    if not path.exists() and kind == "BF16":
        write_gguf(options.model, path)
    elif not path.exists():
        whole = gguf_of(options, folder, "BF16")
        run(options.llama / "llama-quantize", "--pure", whole, path, kind)
    return path


def run_tilec(command: list[object], reads: bool, tokens: int) -> tuple[int, float]:
    """How many tokens it read or wrote, and how many a second."""
    printed = run(*command, "--tokens", 1 if reads else tokens, PROMPT * (8 if reads else 1)).stderr
    count, rate = re.findall(r"(\d+)(?: tokens)?, ([\d.]+) a second", printed)[not reads]
    return int(count), float(rate)


def run_llama(command: list[object], reads: bool, count: int) -> float:
    counts = "-p", count * reads, "-n", count * (not reads)
    return float(json.loads(run(*command, *counts, "-r", 1, "-o", "json").stdout)[0]["avg_ts"])


def measure(
    ours: Callable[[], tuple[int, float]], peer: Callable[[int], float], rounds: int
) -> tuple[float, float]:
    turns = [(rate, peer(count)) for count, rate in (ours() for _ in range(rounds))]
    return statistics.median(t[0] for t in turns), statistics.median(t[1] for t in turns)


def main() -> None:
    options = parse_arguments()
    print("Tokens a second. Ratios above 1 are in tilec's favour.\n")
    print("| Case | Threads | tilec | llama.cpp | Ratio |\n|---|---|---|---|---|")
    cases = [(w, reads) for w in WEIGHTS for reads in (True, False)]
    with tempfile.TemporaryDirectory() as name:
        for weights, reads in cases:
            case = f"{weights}, {'reading' if reads else 'writing'}"
            if not re.search(options.only, case):
                continue
            flags, kind = WEIGHTS[weights]
            path = gguf_of(options, options.keep or Path(name), kind)
            for threads in options.threads:
                tilec = [options.build / "bin/llm", options.model, *flags, "--threads", threads]
                llama = [options.llama / "llama-bench", "-m", path, "-t", threads]
                ours, peer = measure(
                    partial(run_tilec, tilec, reads, options.tokens),
                    partial(run_llama, llama, reads),
                    options.rounds,
                )
                row = f"| {case} | {threads} | {ours:.0f} | {peer:.0f} | {ours / peer:.2f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
