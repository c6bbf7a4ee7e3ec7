"""Kernels whose rows are independent, with sums that round, for the test of batch invariance."""

from dataclasses import dataclass, field, replace

from .case import Alias, Buffer, Case, Parameter
from .choices import Choices
from .elements import BF16, E4M3, F16, F32, U8, Element
from .program import generate

UNALIGNED = [1, 0, 3, 4]  # Offsets and pads, in elements.
WELFORD = """\
def welford(mean, squares, count, next_mean, next_squares, next_count):
    step, both = next_mean - mean, count + next_count
    share = next_count / both
    return mean + step * share, squares + next_squares + step * step * count * share, both
"""


@dataclass
class Draft:
    """A function of M rows. Its results are f32, in which every rounding shows."""

    choose: Choices
    rows: int
    lines: list[str] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)

    def view(self, name: str, element: Element, **sizes: int) -> None:
        """`M` is the batch. Another size is a dimension, unless its name starts with `_`."""
        texts = [str(size) if key[0] == "_" else key for key, size in sizes.items()]
        self.declarations.append(f"{name}: {element}[{', '.join(texts)}]")
        shape, contents = tuple(sizes.values()), "real" if element.is_float else "wild"
        buffer = Buffer(name, element, shape, contents, is_written=name[0] == "y")
        self.buffers.append(replace(buffer, rows=tuple(range(self.rows)) * ("M" in sizes)))

    def function(self, decorator: str, constants: str = "") -> str:
        header = f"def test({', '.join([*self.declarations, constants])}):"
        return "\n".join([decorator, header, *(f"    {line}" for line in self.lines), ""])


def _length(d: Draft, longest: int) -> int:
    length = d.choose.between("length", 1 + longest // 8, longest)
    return length + -length % 16 * d.choose.chance("whole vectors", 0.85)


def _change_rows(d: Draft, keep: str) -> None:
    """Of the tile `t`, along its last axis. `keep` lines a total up with its row."""
    steps = {
        f"t - sum(t, -1){keep} * 0.01": 3,
        f"t * rsqrt(sum(t * t, -1){keep} + 1)": 3,
        f"exp(t - max(t, -1){keep}) / sum(exp(t - max(t, -1){keep}), -1){keep}": 2,
        "cumsum(t, -1)": 1,
        "cumsum(t, -1, reverse=True)": 0.5,
        f"t + reduce((t, t * 0, t * 0 + 1), -1, welford)[1]{keep}": 1,
    }
    for _ in d.choose.repeat("step", [0, 3, 2]):
        d.lines.append(f"t = {d.choose.weighted('step', steps)}")


def _rows(d: Draft) -> str:
    length = _length(d, d.choose.weighted("longest", {40: 2, 700: 3, 9000: 3, 40000: 1}))
    sizes = {"M": d.rows, d.choose.weighted("size", {"N": 2, "_": 1}): length}
    d.view("x", d.choose.pick("element", [BF16, F32, F16]), **sizes)
    d.view("y", F32, **sizes)
    height = d.choose.weighted("height", {1: 3, 4: length < 1000})
    place = "m" if height == 1 else f"m : m + {height}"
    d.lines += [f"m = program_id(0) * {height}", f"t = x[{place}, :].to(f32) * 1.1"]
    _change_rows(d, "[:, None]" * (height > 1))
    d.lines.append(f"y[{place}, :] = t")
    return WELFORD + d.function(f"@kernel(grid=(cdiv(M, {height}),))")


def _running_total(d: Draft) -> str:
    d.view("x", d.choose.pick("element", [BF16, F32]), M=d.rows, K=_length(d, 5000))
    d.view("y", F32, M=d.rows)
    step = d.choose.pick("step", [256, 1024, 96])
    d.lines += ["m, total = program_id(0), f32(0)", f"for k in range(0, K, {step}):"]
    d.lines += [f"    total += sum(x[m, k : k + {step}].to(f32) * 1.1)", "y[m] = total"]
    return d.function("@kernel(grid=(M,))")


def _product(d: Draft) -> str:
    element = d.choose.weighted("element", {BF16: 5, F16: 2, F32: 1, E4M3: 1})
    depth, width = _length(d, d.choose.pick("depth", [6000, 1200, 200])), _length(d, 100)
    form = d.choose.weighted("form", {"rows": 3, "columns": 2, "codes": element.bits == 16})
    d.view("x", element, M=d.rows, K=depth)
    if form == "columns":
        d.view("w", element, K=depth, N=width)
    else:
        d.view("w", U8 if form == "codes" else element, N=width, K=depth)
    d.view("y", F32, M=d.rows, N=width)
    right = "w[k : k + BK, n : n + BN]" if form == "columns" else "w[n : n + BN, k : k + BK]"
    right = f"({right}.to({element}) * 0.01)" if form == "codes" else right
    scale = d.choose.weighted("scale", {"": 5, " * (1.1 + k * 0.001)": 1})
    d.lines += ["m, n, t = program_id(0) * BM, program_id(1) * BN, zeros((BM, BN), f32)"]
    d.lines += ["for k in range(0, K, BK):"]
    d.lines += [
        f"    t += (x[m : m + BM, k : k + BK] @ {right}{'.T' * (form != 'columns')}){scale}"
    ]
    if d.choose.chance("epilogue", 0.25):
        _change_rows(d, "[:, None]")
    d.lines.append("y[m : m + BM, n : n + BN] = t")
    choices = {"BM": "tune(128, 64, 16)", "BN": "tune(64, 32)", "BK": "tune(64, 128)"}
    tuned = d.choose.pick("tuned", ["", *choices])
    constants = [f"{name}: const = {choices[name] if name == tuned else 64}" for name in choices]
    return WELFORD + d.function("@kernel(grid=(cdiv(M, BM), cdiv(N, BN)))", ", ".join(constants))


def _attention(d: Draft) -> str:
    depth, length = d.choose.pick("depth", [64, 32]), _length(d, 400)
    d.view("q", BF16, M=d.rows, _=depth)
    d.view("k", BF16, L=length, _=depth)
    d.view("v", BF16, L=length, _=depth)
    d.view("y", F32, M=d.rows, _=depth)
    d.lines += [
        "m, top, total = program_id(0) * BM, full((BM,), -inf, f32), zeros((BM,), f32)",
        f"queries, t = q[m : m + BM, :], zeros((BM, {depth}), f32)",
        "for n in range(0, L, BN):",
        "    s = where((n + arange(BN) < L)[None, :], queries @ k[n : n + BN, :].T * 0.1, -inf)",
        "    new = maximum(top, max(s, 1))",
        "    p, decay, top = exp(s - new[:, None]), exp(top - new), new",
        "    total = total * decay + sum(p, 1)",
        "    t = t * decay[:, None] + p.to(bf16) @ v[n : n + BN, :]",
        "y[m : m + BM, :] = t / total[:, None]",
    ]
    tiles = [("64", "64"), ("16", "32"), ("tune(128, 64)", "64"), ("64", "tune(128, 32)")]
    constants = "BM: const = {}, BN: const = {}".format(*d.choose.pick("tiles", tiles))
    return d.function("@kernel(grid=(cdiv(M, BM),))", constants)


def _layer(d: Draft) -> str:
    """A graph, in which fusion would go by the batch."""
    depth, width = d.choose.pick("depth", [64, 512]), d.choose.pick("width", [64, 48])
    d.view("x", BF16, M=d.rows, _=depth)
    d.view("g", BF16, _=depth)
    d.view("w", BF16, _n=width, _k=depth)
    d.view("y", F32, M=d.rows, _=width)
    d.lines += [f"normed, t = empty_like(x), empty((M, {width}), f32)", "rmsnorm(x, g, normed)"]
    d.lines += ["linear(normed, w, t, BM=64, BN=64, BK=64)", "softmax(t, y)"]
    imports = "from tilec.linear import linear\nfrom tilec.norms import rmsnorm, softmax\n"
    return imports + d.function("@graph")


def _moved(choose: Choices, case: Case, rows: tuple[int, ...], amounts: list[int]) -> Case:
    """The same call on some of the rows, at other addresses and strides."""
    moved: list[Parameter] = []
    for p in case.parameters:
        if isinstance(p, Buffer):
            shape = (len(rows), *p.shape[1:]) if p.rows else p.shape
            offset, pad = choose.pick("offset", amounts), choose.pick("pad", amounts)
            p = replace(p, shape=shape, offset=offset, pad=pad * (len(shape) > 1))
            p = replace(p, rows=rows) if p.rows else p
        moved.append(p)
    return replace(case, parameters=moved)


def _with_rounding(case: Case) -> Case:
    """Any random kernel, on floats whose sums are not exact."""
    for buffer in case.buffers:
        if buffer.contents == "small" and buffer.element.is_float:
            buffer.contents = "real"
    kept = [s for s in case.switches if not s.startswith(("general", "split", "tail", "chunk"))]
    return replace(case, switches=kept)


def generate_calls(choose: Choices) -> list[Case]:
    """Calls of one kernel, which must agree on the rows that they share with the first."""
    forms = {"rows": _rows, "total": _running_total, "product": _product}
    forms |= {"attention": _attention, "layer": _layer}
    weights = {"rows": 4, "total": 1, "product": 4, "attention": 2, "layer": 1, "any": 4}
    form = choose.weighted("form", weights)
    while form == "any":
        case = generate(choose)
        has_aliases = any(isinstance(p, Alias) for p in case.parameters)
        if not (case.racing_lines or case.shares_buffers or has_aliases):
            case = _with_rounding(case)
            return [case, _moved(choose, case, (), UNALIGNED)]
    most = 9 if form in ("rows", "total") else 400
    d = Draft(choose, choose.between("rows", most // 3, most))
    target = choose.weighted("target", {"sm_90a": 6, "sm_80": 1.5, "sm_120": 0.5})
    source = forms[form](d)
    whole = Case(source, [*d.buffers], [], target, [], d.rows)
    count = choose.between("rows", 1, min(d.rows, choose.pick("few", [2, 40])))
    rows = tuple(choose.order("row", d.rows)[:count])
    return [whole, _moved(choose, whole, rows, [0]), _moved(choose, whole, rows, UNALIGNED)]
