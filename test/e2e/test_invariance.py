"""--batch-invariant: a row's bits in every batch, the values, and what is refused."""

import re

import numpy as np
import pytest
from harness import COMPILED, CPU, EXAMPLES, GPUS, HOPPER, ROOT, normal, poisoned
from tunings import fingerprint_of

FLAG = "--batch-invariant"

PRODUCT = """
@kernel(grid=(cdiv(M, BM), cdiv(N, 64)))
def product(x: bf16[M, K], w: bf16[N, K], y: f32[M, N], BM: const = 64, BK: const = 64):
    m, n, acc = program_id(0) * BM, program_id(1) * 64, zeros((BM, 64), f32)
    for k in range(0, K, BK):
        acc += x[m : m + BM, k : k + BK] @ w[n : n + 64, k : k + BK].T
    y[m : m + BM, n : n + 64] = acc
"""

ROWS = """
def step(decay, state, next_decay, next_state):
    return decay * next_decay, state * next_decay + next_state

def both(total, squares, next_total, next_squares):
    return total + next_total, squares + next_squares

@kernel(grid=(M,))
def rows(x: f32[M, 300], y: f32[M, 3, 300]):
    m = program_id(0)
    row = x[m, :]
    y[m, 0, :] = cumsum(row, reverse=True) + sum(row)
    y[m, 1, :] = associative_scan((row * 0.1, row), 0, step)[1]
    y[m, 2, :] = reduce((row, row * row), 0, both)[1]
"""


def same_bits(a, b):
    return np.array_equal(a.view(np.uint32), b.view(np.uint32))


@pytest.mark.parametrize("device", [CPU, *COMPILED], ids=str)
def test_a_row_of_a_product_keeps_its_bits_only_if_asked(run, device, rng):
    x, w = normal(rng, (250, 4096), "bf16"), normal(rng, (64, 4096), "bf16")

    def product(rows, *flags):
        return run(PRODUCT, *flags, x=rows, w=w, y=poisoned((len(rows), 64), "f32"))["y"]

    whole = product(x, FLAG)
    np.testing.assert_allclose(whole, x.astype(float) @ w.astype(float).T, atol=5e-3)
    assert same_bits(product(x[77:78], FLAG), whole[77:78])
    assert same_bits(product(x[77:78], FLAG, "--offset=x=1", "--pad=w=3"), whole[77:78])
    if device in (CPU, *HOPPER):  # Other targets may add in that order by default too.
        assert not same_bits(product(x[77:78]), whole[77:78])


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_a_long_sum_is_the_tree_of_its_windows(run, rng):
    source = """
    @kernel(grid=(M,))
    def total(x: f32[M, N], y: f32[M]):
        y[program_id(0)] = sum(x[program_id(0), :])
    """
    for length, flags in (20000, []), (1000, ["--offset=x=1"]):
        x = normal(rng, (3, length), "f32")
        windows = np.pad(x, [(0, 0), (0, -length % 8192)]).reshape(3, -1, 8192)
        terms = np.cumsum(windows, axis=1)[:, -1]
        while terms.shape[1] > 1:
            terms = terms[:, ::2] + terms[:, 1::2]
        assert same_bits(run(source, FLAG, *flags, x=x, y=poisoned(3, "f32"))["y"], terms[:, 0])


@pytest.mark.parametrize("device", HOPPER, ids=str)
def test_scans_and_folds_in_pairs_have_the_right_values(run, rng):
    x = normal(rng, (2, 300), "f32")
    y = run(ROWS, FLAG, x=x, y=poisoned((2, 3, 300), "f32"))["y"]
    wide = x.astype(float)
    states = wide.copy()
    for i in range(1, 300):
        states[:, i] += states[:, i - 1] * wide[:, i] * 0.1
    suffixes = np.cumsum(wide[:, ::-1], 1)[:, ::-1] + wide.sum(1, keepdims=True)
    squares = np.broadcast_to((wide**2).sum(1, keepdims=True), x.shape)
    np.testing.assert_allclose(y, np.stack([suffixes, states, squares], 1), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("device", [CPU, GPUS[0]], ids=str)
def test_a_sequence_has_the_same_logits_alone(run, rng):
    shapes = {"embeddings": (40, 64), "qkv": (2, 3, 64, 64), "out": (2, 64, 64), "output": (40, 64)}
    shapes |= {"gate_up": (2, 96, 2, 64), "down": (2, 64, 96)}
    shapes |= dict.fromkeys(["keys", "values"], (2, 6, 1, 200, 64))
    model = {name: normal(rng, shape, "bf16") for name, shape in shapes.items()}
    model |= {"gains": normal(rng, (5, 64), "f32") / 8, "frequencies": normal(rng, 32, "f32")}
    model |= {"eps": 1e-5, "temperature": 0, "seed": 0, "top_k": 0, "top_p": 1}

    def logits(*sequences):
        rows = np.array(sequences, np.int32)
        given = {"tokens": rows * 7, "sequences": rows, "positions": rows * 31, **model}
        flags = "--kernel=step", "--no-fuse", FLAG
        empty = poisoned((len(rows), 40), "f32")
        return run(EXAMPLES / "llm/model.tile", *flags, logits=empty, **given)["logits"]

    whole = logits(0, 1, 2, 3, 4, 5)
    assert np.isfinite(whole).all() and same_bits(logits(4), whole[4:5])


def tuned_variants(tilec, source, *flags):
    tilec("compile", tilec.file(source), *flags, "--target=sm_90a", "-o", "out.ptx")
    return set(re.findall(r"\.entry \w+?_(B[KN]\d+)_", (tilec.folder / "out.ptx").read_text()))


def test_only_choices_with_the_same_order_are_kept(tilec):
    deeper = PRODUCT.replace("BK: const = 64", "BK: const = tune(32, 128)")
    assert tuned_variants(tilec, deeper, FLAG) == {"BK128"}
    backwards = deeper.replace("for k in range(0, K, BK):", "for i in range(0, K, BK):").replace(
        "acc +=", "k = K - BK - i\n        acc +="
    )
    assert tuned_variants(tilec, backwards) == {"BK128"}
    assert tuned_variants(tilec, backwards, FLAG) == set()


def test_a_tuning_that_adds_in_another_order_is_left_out(tilec):
    source = """\
@kernel(grid=(M,))
def total(x: f32[M, K], y: f32[M], B: const = tune(64, 128)):
    acc = f32(0)
    for k in range(0, K, B):
        acc += sum(x[program_id(0), k : k + B])
    y[program_id(0)] = acc
"""
    entry = f"kernel total\nsource {fingerprint_of(source)}\ntarget sm_90a\n"
    (tilec.folder / "a.tuning").write_text(
        f"tilec-tuning 1\n{entry}sizes M=1\nconstant B=128\nend\n"
        f"{entry}sizes M=2\nswitch warps=2\nend\n"
    )
    words = tilec.file(source), FLAG, "--tuning=a.tuning", "--target=sm_90a", "-o", "out.ptx"
    assert "warning: the tuning for M == 1 is left out" in tilec("compile", *words).stderr
    assert set(re.findall(r"tuned\d", (tilec.folder / "out.ptx").read_text())) == {"tuned2"}


MATVEC = """
@kernel(grid=(M, N))
def matvec(x: bf16[M, K], w: bf16[N, K], y: f32[M, N]):
    m, n, total = program_id(0), program_id(1), f32(0)
    BODY
    y[m, n] = total
"""
BRANCH = """
@graph
def project(x: bf16[R, K], w: bf16[N, K], y: f32[R, N]):
    if CONDITION:
        matvec(x, w, y)
    else:
        product(x, w, y)
"""
STEPS = """
@graph
def steps(x: bf16[R, K], w: bf16[N, K], y: f32[R, N]):
    for k in range(0, K, R):
        matvec(x[:, k : min(k + R, K)], w[:, k : min(k + R, K)], y)
"""
PARTS = """
@kernel(grid=(M, P))
def parts(x: f32[M, K], t: f32[M, P]):
    m, p, total = program_id(0), program_id(1), f32(0)
    for k in range(p * cdiv(K, P), (p + 1) * cdiv(K, P)):
        total += x[m, k]
    t[m, p] = total

@graph
def totals(x: f32[R, K], y: f32[R, 64]):
    parts(x, y[:, : COUNT])
"""


def matvec(body="total = sum(x[m, :64].to(f32) * w[n, :64])"):
    return MATVEC.replace("BODY", body.replace("\n", "\n    "))


def project(condition):
    return PRODUCT + matvec() + BRANCH.replace("CONDITION", condition)


@pytest.mark.parametrize(
    "source, line, message",
    [
        (project("R <= 4"), "if R <= 4", "the batch's size, R, decides how sums are computed"),
        (
            matvec("if M < 8:\n    total = sum(x[m, :64])"),
            "if M < 8",
            "the batch's size, M, decides how sums are computed",
        ),
        (
            PARTS.replace("COUNT", "min(cdiv(132, R), 64)"),
            "for k in",
            "the batch's size, R, decides where it is cut into parts",
        ),
        (
            matvec("for k in range(0, K, 8 if M < 4 else 1):\n    total += x[m, k]"),
            "for k in",
            "the batch's size, M, decides where it is cut into parts",
        ),
        *(
            (matvec(loop), loop.split("\n")[line], "M, decides where it is cut into parts")
            for line, loop in [
                (0, "for k in range(0, K, M):\n    total += x[m, k]"),
                (1, "k = 0\nwhile k < K:\n    total += x[m, k]\n    k += cdiv(132, M)"),
                (0, "for k in range(K // M):\n    total += x[m, k]\n    if total > 9: break"),
            ]
        ),
        (matvec() + STEPS, "for k in", "R, decides where it is cut into parts"),
        (matvec("atomic_add(y[m, 0], 1.5)"), "atomic_add", "atomic_add of floats is not batch"),
        (
            """
            @kernel(grid=(M,))
            def sums(x: f32[M, 128], y: f32[128], lock: i32[1]):
                while atomic_cas(lock[0], 0, 1) == 1:
                    pass
                y[:] += x[program_id(0), :]
                atomic_xchg(lock[0], 0)
            """,
            "y[:] +=",
            "this update under a lock is not batch-invariant",
        ),
    ],
    ids="graph's-if kernel's-if parts step by-rows while break graph's-loop atomic lock".split(),
)
def test_an_order_that_the_batch_decides_is_refused(tilec, source, line, message):
    words = "compile", tilec.file(source), "--pipeline=...,tile-fix-order", "-o", "out.mlir"
    tilec(*words)
    first, shown, *_ = tilec(*words, FLAG, status=1).stderr.splitlines()
    assert message in first and line in shown


@pytest.mark.parametrize(
    "source",
    [
        project("R <= 4 and not batch_invariant()"),
        project("K <= 64"),
        PARTS.replace("COUNT", "min(cdiv(K, 512), 64)"),
        matvec("for k in range(0, min(M, m % cdiv(M, 8))):\n    total += x[m, k]"),
        matvec("k = m\nwhile k < M * K:\n    total += x[k % M, k // M]\n    k += M"),
    ],
    ids=["constant", "weights", "parts by length", "programs in groups", "interleaved rows"],
)
def test_other_uses_of_sizes_are_taken(tilec, source):
    tilec("compile", tilec.file(source), FLAG, "--pipeline=...,tile-fix-order", "-o", "out.mlir")


@pytest.mark.parametrize("path", sorted(ROOT.glob("library/*.tile")), ids=lambda path: path.stem)
def test_the_library_is_taken(tilec, path):
    tilec("compile", path, FLAG, "--pipeline=...,tile-fix-order", "-o", "out.mlir")
