"""python3 -m bench.llm: one token of examples/llm, on random weights of real models' sizes."""

import argparse
import collections
import functools
import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import tilec

from .workload import EXAMPLES

SOURCE = EXAMPLES / "llm" / "model.tile"


@dataclass(frozen=True)
class Model:
    layers: int
    width: int
    hidden: int
    heads: int
    groups: int
    vocabulary: int
    context: int  # The token is the last of so many.


MODELS = {
    "135m": Model(30, 576, 1536, 9, 3, 49152, context=256),
    "1b": Model(16, 2048, 8192, 32, 8, 128256, context=1024),
    "8b": Model(32, 4096, 14336, 32, 8, 128256, context=2048),
}
CASES = [name + bits for name in MODELS for bits in ("", "/4")]


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(0, deviation)


def weights(*shape: int, four_bits: bool) -> Tensor:
    """In bf16, or packed as products.tile says."""
    *rows, depth = shape
    if not four_bits:
        return normal(*shape, deviation=depth**-0.5)
    codes, groups = depth // 8, depth // (32 if depth % 128 or depth < 2048 else 128)
    words = torch.empty(*rows, codes + groups + -groups % 4, dtype=torch.int32, device="cuda")
    words.random_(-(2**31), 2**31)
    step_and_least = torch.tensor([0.2, -1.5]) * depth**-0.5
    words[..., codes:] = step_and_least.bfloat16().view(torch.int32).item()
    return words.view(torch.uint32)


def inputs_for(case: str, batch: int) -> dict[str, Tensor]:
    name, _, bits = case.partition("/")
    m = MODELS[name]
    head = m.width // m.heads
    matrix = functools.partial(weights, four_bits=bool(bits))
    index = functools.partial(torch.full, (batch,), dtype=torch.int32, device="cuda")
    return {
        "tokens": index(1),
        "sequences": torch.arange(batch, dtype=torch.int32, device="cuda"),
        "positions": index(m.context - 1),
        "logits": torch.full((batch, m.vocabulary), torch.nan, device="cuda"),
        "embeddings": normal(m.vocabulary, m.width),
        "gains": torch.ones(2 * m.layers + 1, m.width, device="cuda"),
        "frequencies": 1e4 ** -torch.linspace(0, 1, head // 2, device="cuda"),
        "qkv": matrix(m.layers, m.heads + 2 * m.groups, head, m.width),
        "out": matrix(m.layers, m.width, m.width),
        "gate_up": matrix(m.layers, m.hidden, 2, m.width),
        "down": matrix(m.layers, m.width, m.hidden),
        "output": matrix(m.vocabulary, m.width),
        "keys": normal(m.layers, batch, m.groups, m.context, head),
        "values": normal(m.layers, batch, m.groups, m.context, head),
    }


def capture(step: Callable[[], object]) -> torch.cuda.CUDAGraph:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph


def milliseconds(graph: torch.cuda.CUDAGraph, reset: Callable[[], object], rounds: int) -> float:
    """The median on the GPU's clock. An untimed replay hides the time to queue each timed one."""
    samples: list[float] = []
    for _ in range(rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for event in (None, start):
            reset()
            if event:
                event.record()
            graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end))
    return statistics.median(samples)


def print_timeline(graph: torch.cuda.CUDAGraph) -> None:
    """Kernels overlap, so each is charged the time from the end of the one before to its own."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    kernels = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    kernels.sort(key=lambda kernel: kernel.time_range.end)
    costs = collections.defaultdict(list)
    for before, kernel in itertools.pairwise(kernels):
        costs[before.name, kernel.name].append(kernel.time_range.end - before.time_range.end)
    for (_, name), times in costs.items():
        print(f"  {len(times):3} x {statistics.median(times):7.2f} us  {name}")


def measure(module: tilec.Module, case: str, options: argparse.Namespace) -> None:
    inputs = inputs_for(case, options.batch)
    step = functools.partial(
        module["step4" if "/" in case else "step"],
        **inputs,
        eps=1e-5,
        temperature=options.temperature,
        seed=1,
        top_k=options.top_k,
        top_p=options.top_p,
    )
    reset = functools.partial(inputs["positions"].copy_, inputs["positions"].clone())
    graph = capture(step)
    time = milliseconds(graph, reset, options.rounds)
    if not inputs["logits"].isfinite().all():
        raise SystemExit(f"{case}: some logits are not finite")
    streamed = ("qkv", "out", "gate_up", "down", "output", "keys", "values")
    gigabytes = sum(inputs[name].nbytes for name in streamed) / 1e9
    print(f"{case:7} {time:7.3f} ms a step {gigabytes:7.3f} GB {gigabytes / time:6.3f} TB/s")
    if options.timeline:
        reset()
        print_timeline(graph)


def parse_options(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.llm", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--source", default=SOURCE, help="another model.tile, or its .tmod")
    parser.add_argument("--batch", type=int, default=1, help="sequences, each with a token")
    parser.add_argument("--switch", action="append", default=[], metavar="NAME=NUMBER")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--timeline", action="store_true", help="print each kernel's time")
    options = parser.parse_args(words)
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    return options


def main() -> None:
    options = parse_options()
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU")
    print(torch.cuda.get_device_name())
    switches = {name: int(value) for name, value in (s.split("=") for s in options.switch)}
    module = tilec.load(options.source, switches=switches)
    for case in options.cases or CASES:
        measure(module, case, options)


if __name__ == "__main__":
    main()
