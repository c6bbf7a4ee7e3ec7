"""A launch never takes a pointer to stay clear of an element that it reaches."""

import importlib.util
import itertools
import os
import random
import re

import numpy as np
from test_overlap import variants

import tilec

KERNEL = """
import triton
import triton.language as tl

@triton.jit(do_not_specialize=["a", "b", "n"])
def gather(x, y, a, b, n):
    p, i, j = tl.program_id(0), tl.arange(0, 4)[:, None], tl.arange(0, 4)[None, :]
    moved, total = j * 0, tl.zeros((4, 4), tl.float32)
    for k in range(0, n, 2):
        u = {u}
        total += tl.load(x + ({offset} + 0 * i + 0 * j), {mask}, 0.0)
        moved += b
    tl.store(y + tl.arange(0, 4), tl.sum(total, 0))
"""
LEAVES = ["p", "i", "j", "k", "a", "b", "moved", "(0 * p + 3)"]
FORMS = ["(X + X)", "(X + X)", "(X - X)", "(X * X)", "(X * -2)", "(X * b)", "(X // 3)", "(X % 5)"]
FORMS += ["(X // n)", "(X % n)", "(X >> 1)", "(X & 6)", "tl.minimum(X, X)", "tl.maximum(X, X)"]
MASKS = ["u < a", "u >= b", "i < n", "j <= a", "n > i + p"]


def expression(chooser, depth, leaves):
    if not depth or chooser.random() < 0.15:
        return chooser.choice(leaves)
    return re.sub("X", lambda _: expression(chooser, depth - 1, leaves), chooser.choice(FORMS))


class Integers(np.ndarray):
    """They divide as a kernel's do."""

    def __floordiv__(self, other):
        return (self - self % other) / other

    def __mod__(self, other):
        return np.fmod(self, other)

    def __truediv__(self, other):
        return np.floor_divide(self, other)


def reached(parts, programs, a, b, n):
    found = set()
    for p, k in itertools.product(range(programs), range(0, n, 2)):
        values = dict(p=p, k=k, a=a, b=b, n=n, moved=k // 2 * b)
        values["i"], values["j"] = np.indices((4, 4))
        names = {name: np.full((4, 4), v).view(Integers) for name, v in values.items()}
        names["tl"] = np
        names["u"] = eval(parts["u"], names)
        found |= set(eval(parts["offset"], names)[eval(parts["mask"], names)].tolist())
    return found


def test_random_offsets(gpu, tmp_path):
    memory, middle, proofs = gpu.torch(np.zeros(1 << 18, np.float32)), 1 << 17, 0
    for seed in range(count := int(os.environ.get("TILEC_FOOTPRINTS", "10"))):
        chooser = random.Random(seed)
        parts = {
            "u": f"({expression(chooser, 1, LEAVES)} + 0 * j)",
            "offset": expression(chooser, 2, [*LEAVES, "u", "u", "i", "j"]),
            "mask": " & ".join(f"({mask})" for mask in chooser.sample(MASKS, 2)),
        }
        (path := tmp_path / f"k{seed}.py").write_text(KERNEL.format(**parts))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        known = tilec.from_triton(module.gather).warmup(memory, memory, 2, 2, 2)
        for a, b, n in itertools.product((-3, 2, 7), (-2, 1, 3), (1, 6)):
            places = reached(parts, 3, a, b, n)

            def is_fast(place, call=(a, b, n, 3, 1, 1), known=known):
                y = memory[middle + place // 4 * 4 :]
                names = variants(known, memory[middle:], y, *call)
                return not re.search("ordered|general", names[0])

            assert not places or not (is_fast(min(places)) or is_fast(max(places))), (
                parts,
                a,
                b,
                n,
            )
            proofs += is_fast(100_000)
    assert proofs > 6 * count
