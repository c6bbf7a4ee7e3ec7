"""Random graphs of small kernels, each with what NumPy makes of it.

Every matrix is square and f32, so any call can take any of them. Calls work in place, reuse
temporaries and take arguments that are one array, wherever the language allows that.
"""

from dataclasses import dataclass

import numpy as np

BLOCKED = """
@kernel(grid=(cdiv(M, {a}), cdiv(N, {b})))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    m, n = program_id(0) * {a}, program_id(1) * {b}
    u, v = x[m : m + {a}, n : n + {b}], z[m : m + {a}, n : n + {b}]
    y[m : m + {a}, n : n + {b}] = {value}
"""
ROWS = """
@kernel(grid=(M,))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    i = program_id(0)
    u, v = x[i, :], z[i, :]
    y[i, :] = {value}
"""
BANDS = """
@kernel(grid=(cdiv(M, {a}),))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    m = program_id(0) * {a}
    u, v = x[m : m + {a}, :], z[m : m + {a}, :]
    y[m : m + {a}, :] = {value}
"""
COLUMNS = """
@kernel(grid=(cdiv(N, {b}),))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    n = program_id(0) * {b}
    u, v = x[:, n : n + {b}], z[:, n : n + {b}]
    y[:, n : n + {b}] = u - sum(v, 0) / M
"""
FLAT = """
@kernel(grid=(cdiv(N, {a} * {b}),))
def {name}(x: f32[N], z: f32[N], w: f32[K], y: f32[N]):
    i = program_id(0) * {a} * {b}
    y[i : i + {a} * {b}] = cos(x[i : i + {a} * {b}]) + z[i : i + {a} * {b}]
"""
CHUNKS = """
@kernel(grid=(M,))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    i, total = program_id(0), 0.0
    for n in range(0, N, {b}):
        total += sum(load(x[i, n : n + {b}], other=1)) - {b}
    for n in range(0, N, {b}):
        y[i, n : n + {b}] = x[i, n : n + {b}] * z[i, n : n + {b}] + total / N
"""
PRODUCT = """
@kernel(grid=(cdiv(M, 16), cdiv(N, {b})))
def {name}(x: f32[M, K], z: f32[N, K], w: f32[N], y: f32[M, N]):
    m, n, acc = program_id(0) * 16, program_id(1) * {b}, zeros((16, {b}))
    for k in range(0, K, 16):
        acc += x[m : m + 16, k : k + 16] @ z[n : n + {b}, k : k + 16].T
    y[m : m + 16, n : n + {b}] = acc / K
"""
TWO_RESULTS = """
@kernel(grid=(M,))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N], other: f32[M, N]):
    i = program_id(0)
    u, v = x[i, :], z[i, :]
    y[i, :] = u + v
    other[i, :] = sin(u + v)
"""
PATCHED = """
@kernel(grid=(M,))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N], other: f32[M, N]):
    i = program_id(0)
    for n in range(0, N, {b}):
        y[i, n : n + {b}] = x[i, n : n + {b}] + z[i, n : n + {b}]
    other[i, 0] = 5
"""
STRIDING = """
@kernel(grid=(min(M, 5),))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    for i in range(program_id(0), M, num_programs(0)):
        y[i, :] = x[i, :] * w[i] - sum(z[i, :]) / N
"""
RUNS = """
@kernel(grid=(cdiv(M, 3),))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    for r in range(3):
        i = program_id(0) * 3 + r
        for n in range(0, N, {b}):
            y[i, n : n + {b}] = {value}
"""
INDEXED = """
@kernel(grid=(cdiv(M, 4), cdiv(N, {b})))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    i, j = (program_id(0) * 4 + arange(4))[:, None], program_id(1) * {b} + arange({b})
    store(y[i, j], x[i, j] - load(z[i, j], mask=j < N - 1, other=2), mask=(i < M) & (j < N))
"""
NUMBERED = """
@kernel(grid=(cdiv(M, {a}) * cdiv(N, {b}){value},))
def {name}(x: f32[M, N], z: f32[M, N], w: f32[N], y: f32[M, N]):
    m, n = program_id(0) // cdiv(N, {b}) * {a}, program_id(0) % cdiv(N, {b}) * {b}
    y[m : m + {a}, n : n + {b}] = abs(x[m : m + {a}, n : n + {b}]) - z[m : m + {a}, n : n + {b}]
"""


def shifted(x, rows, columns):
    return np.pad(x, ((0, 1), (0, 1)))[rows : rows + len(x), columns : columns + len(x)]


def rows(x):
    return np.arange(len(x))[:, None]


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@dataclass(frozen=True)
class Kind:
    source: str
    value: str
    numpy: object  # Takes x, z and w.
    apart: str = ""  # The inputs that must not be the output.
    other: object = None  # Gives a second output, from its old contents and the first.


KINDS = [
    Kind(BLOCKED, "sin(u) + v", lambda x, z, w: np.sin(x) + z),
    Kind(BLOCKED, "cos(u) * w[n : n + {b}]", lambda x, z, w: np.cos(x) * w),
    Kind(BLOCKED, "u + w[m : m + {a}][:, None]", lambda x, z, w: x + w[:, None]),
    Kind(
        BLOCKED,
        "where((m + arange({a}))[:, None] > n + arange({b}), u, v)",
        lambda x, z, w: np.where(np.tri(len(x), k=-1), x, z),
    ),
    Kind(BLOCKED, "x[n : n + {b}, m : m + {a}].T - v", lambda x, z, w: x.T - z, "x"),
    Kind(
        BLOCKED,
        "x[m : m + {a}, n + 1 : n + 1 + {b}] + v",
        lambda x, z, w: shifted(x, 0, 1) + z,
        "x",
    ),
    Kind(BLOCKED, "x[0, n : n + {b}] + v", lambda x, z, w: x[0] + z, "x"),
    Kind(ROWS, "x[i + 1, :] - v", lambda x, z, w: shifted(x, 1, 0) - z, "x"),
    Kind(ROWS, "x[M - 1 - i, :] + i / M", lambda x, z, w: x[::-1] + rows(x) / len(x), "x"),
    Kind(ROWS, "x[i, N - 1 - arange(N)] + v", lambda x, z, w: x[:, ::-1] + z),
    Kind(
        ROWS,
        "u * rsqrt(sum(u * u) / N + 0.5) * w[:]",
        lambda x, z, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5) * w,
    ),
    Kind(ROWS, "exp(u - max(u)) / sum(exp(u - max(u))) + v", lambda x, z, w: softmax(x) + z),
    Kind(BANDS, "u - max(v, 1)[:, None]", lambda x, z, w: x - z.max(1, keepdims=True)),
    Kind(COLUMNS, "", lambda x, z, w: x - z.mean(0)),
    Kind(INDEXED, "", lambda x, z, w: x - np.where(np.arange(len(x)) < len(x) - 1, z, 2)),
    Kind(NUMBERED, "", lambda x, z, w: np.abs(x) - z),
    Kind(NUMBERED, " + 3", lambda x, z, w: np.abs(x) - z),
    Kind(TWO_RESULTS, "", lambda x, z, w: x + z, other=lambda old, y: np.sin(y)),
    Kind(PATCHED, "", lambda x, z, w: x + z, other=lambda old, y: np.c_[[5] * len(y), old[:, 1:]]),
    Kind(STRIDING, "", lambda x, z, w: x * w[:, None] - z.mean(1, keepdims=True)),
    Kind(RUNS, "cos(x[i, n : n + {b}]) + i / M", lambda x, z, w: np.cos(x) + rows(x) / len(x)),
    Kind(RUNS, "x[i, n : n + {b}] + r", lambda x, z, w: x + rows(x) % 3),
    Kind(FLAT, "", lambda x, z, w: np.cos(x) + z),
    Kind(CHUNKS, "", lambda x, z, w: x * z + x.mean(1, keepdims=True) - 1),
    Kind(PRODUCT, "", lambda x, z, w: x @ z.T / len(x), "xz"),
    Kind(PRODUCT, "", lambda x, z, w: x @ z.T / len(x), "xz"),
]
PARAMETERS, TEMPORARIES = "abcd", ("s", "t", "u")


@dataclass(frozen=True)
class Chain:
    source: str
    arguments: dict  # As Tilec.run takes them.
    expected: dict


def apply(arrays, w, kind, x, z, y, other):
    arrays[y] = kind.numpy(arrays[x], arrays[z], w.astype(np.float64))
    if kind.other:
        arrays[other] = kind.other(arrays[other], arrays[y])


def random_chain(seed, loops=False):
    """With `loops`, some of its calls are in a run-time loop, which makes them twice."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 7, 16, 21, 33]))
    memory = {name: name for name in (*PARAMETERS, *TEMPORARIES)}
    if rng.random() < 0.5:
        first, second = sorted(rng.choice(list(PARAMETERS), 2, replace=False))
        memory[second] = first
    arguments = {
        name: rng.standard_normal((size, size), np.float32) if own == name else f"@{own}"
        for name, own in memory.items()
        if name in PARAMETERS
    }
    w = rng.standard_normal(size, np.float32)
    arrays = {name: a.astype(np.float64) for name, a in arguments.items() if memory[name] == name}
    arrays["u"] = np.zeros((size, size))

    initial, steps = dict(arrays), []
    kernels, calls, last, count = {}, [], "a", rng.integers(2, 7)
    while len(calls) < count:
        readable = [name for name in memory if memory[name] in arrays]
        x, z = rng.choice(readable, 2)
        x = last if rng.random() < 0.7 else x
        is_output = len(calls) == count - 1 or rng.random() < 0.25
        y = rng.choice(list(PARAMETERS if is_output else TEMPORARIES))
        kind = KINDS[rng.integers(len(KINDS))]
        if any(memory[{"x": x, "z": z}[name]] == memory[y] for name in kind.apart):
            continue
        if kind not in kernels:
            blocks = {"a": rng.choice([1, 4, 16]), "b": rng.choice([16, 32])}
            name, value = f"k{len(kernels)}", kind.value.format(**blocks)
            kernels[kind] = name, kind.source.format(name=name, value=value, **blocks)
        shape = ".reshape(-1)" * (kind.source is FLAT)
        other = rng.choice(readable)
        last_arguments = f"{y}, {other}" if kind.other else f"{y}{shape}"
        calls.append(f"    {kernels[kind][0]}({x}{shape}, {z}{shape}, w, {last_arguments})\n")
        steps.append((kind, *(memory[name] for name in (x, z, y, other))))
        apply(arrays, w, *steps[-1])
        last = y

    if loops:
        first, end = rng.integers(count // 2), count - rng.integers(count // 2)
        calls[first:end] = ["    for _ in range(trips):\n", *("    " + c for c in calls[first:end])]
        arrays = initial
        for step in steps[:end] + steps[first:]:
            apply(arrays, w, *step)

    views = ", ".join(f"{name}: f32[N, N]" for name in PARAMETERS)
    source = "".join(text for _, text in kernels.values())
    source += f"\n@graph\ndef chain({views}, w: f32[N], trips: i32 = 2):\n"
    source += "    s, t, u = empty_like(a), empty((N, N)), zeros_like(a)\n" + "".join(calls)
    expected = {name: arrays[name] for name in PARAMETERS if memory[name] == name}
    return Chain(source, arguments | {"w": w}, expected)
