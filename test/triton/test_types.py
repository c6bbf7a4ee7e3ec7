"""Expressions have the types and shapes that Triton's own front end gives them."""

import ast
import itertools

import pytest
import triton
import triton.language as tl
from command import lower, write
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

TYPES = "int1 int8 int16 int32 int64 uint8 uint16 uint32 uint64 float8e4nv float8e5".split()
TYPES += "float16 bfloat16 float32 float64".split()
LITERALS = ["True", "3", "-3", "300", "2**31", "2**40", "0.5", "1e300", "three", "half"]
PREAMBLE = [
    "three, half = 3, 0.5",
    *(f"{t} = tl.full([32, 32], 1, tl.float32).to(tl.{t})" for t in TYPES),
    "row = tl.arange(0, 32)",
    "block = tl.make_block_ptr(p, (n, n), (n, 1), (0, 0), (32, 16), (1, 0))",
    "described = tl.make_tensor_descriptor(p, [n, n], [n, 1], [16, 32])",
]
OPERANDS = [*itertools.product(TYPES, TYPES + LITERALS), *itertools.product(LITERALS, TYPES)]


def binary(*forms):
    return [form.format(a, b) for form in forms for a, b in OPERANDS]


def unary(*forms, types=TYPES):
    return [form.format(t) for form in forms for t in types]


# Triton's front end also types some arithmetic on 8-bit floats that it cannot compile.
GROUPS = {
    "sums": binary("{} + {}", "{} * {}"),
    "quotients": [e for e in binary("{} / {}", "{} // {}", "{} % {}") if e.count("float8") < 2],
    "bits": binary("{} & {}", "{} << {}", "{} >> {}"),
    "choices": binary("tl.where(int1, {}, {})", "tl.maximum({}, {})", "min({}, {})"),
    "functions": unary(
        *"-{} ~{} tl.abs({}) tl.exp({}) tl.sqrt({}) tl.sigmoid({}) tl.floor({})".split(),
        *"tl.zeros_like({}) tl.clamp({},0,1) {}.T tl.ravel({})".split(),
    ),
    "reductions": unary(
        *"tl.sum({},0) tl.sum({}) tl.max({},1) {}.min(0,keep_dims=True) tl.cumsum({},0)".split(),
        *"tl.argmax({},0) tl.max({},0,True)[0] tl.max({},0,True)[1] tl.sort({})".split(),
        *"tl.sum({},0,dtype=tl.float64) tl.xor_sum({},1) tl.cumprod({},1) tl.softmax({})".split(),
        types=[t for t in TYPES if "float8" not in t],
    ),
    "narrow floats": [
        *unary("tl.fdiv({0},{0})", "tl.join({0},{0})"),
        *unary("tl.cumsum({},0)", "tl.cumprod({},1)", "tl.sum({},0)", types=TYPES[9:11]),
    ],
    "literals": unary(
        *(f"float16*tl.{name}({{}})" for name in "exp log sqrt erf floor abs sigmoid".split()),
        *"float16*tl.fma({0},{0},{0}) float16*tl.where(True,{0},{0})".split(),
        *"float16*tl.add({0},{0}) float16*tl.fdiv({0},{0})".split(),
        types=["0.5", "half"],
    ),
    "products": [
        f"tl.dot({a}, {b}{more})"
        for a, b in itertools.product(TYPES, TYPES)
        for more in ["", ", out_dtype=tl.float16", ", input_precision='tf32x3'"]
    ],
    "others": [
        *"tl.program_id(0) tl.num_programs(1) row n+1 n*2**30 three/2 three*half".split(),
        *"n[:,None] row[None,:,:] tl.sum(row,0,keep_dims=True).item()".split(),
        *"tl.load(p) tl.load(p+row) tl.load(block) described.load([0,0]) p.to(tl.int64)".split(),
        *"tl.load(p+row[:,None],row[None,:]<n) tl.load(p.to(tl.pointer_type(tl.uint8)))".split(),
        *"tl.expand_dims(row,(0,-1)) tl.reshape(int8,2,16,32).trans() tl.join(row,row)".split(),
        *"tl.full((),1,tl.int8) tl.where(n>0,1,2) tl.where(n>0,1,2.0) tl.maximum(1,2)".split(),
        *"float16*tl.sqrt(2.0) float16*(1/3) float16.to(block.dtype.element_ty)".split(),
        *"row.to((p+row).dtype.element_ty) row.to(float16.type.element_ty)".split(),
        *"tl.load(tl.broadcast_to(p+row[None],(2,32)).T)".split(),
    ],
}


@tl.core.builtin
def record_types(group, _semantic=None, _generator=None):
    for line in PREAMBLE:
        _generator.visit(ast.parse(line).body[0])
    for text in GROUPS[group.value]:
        try:
            value = _semantic.to_tensor(_generator.visit(ast.parse(text, mode="eval").body))
        except Exception:  # Triton refuses it, so any type will do.
            continue
        found[text] = (str(value.dtype), tuple(length.value for length in value.shape))
    raise StopIteration  # What was refused has left IR that is not valid.


@triton.jit
def probe(p, n, GROUP: tl.constexpr):
    record_types(GROUP)


found = {}


def triton_types(group):
    target = GPUTarget("cuda", 90, 32)
    backend, context = make_backend(target), ir.context()
    options = backend.parse_options({"sanitize_overflow": False})
    ir.load_dialects(context)
    backend.load_dialects(context)
    found.clear()
    source = ASTSource(probe, {"p": "*fp16", "n": "i32", "GROUP": "constexpr"}, {"GROUP": group})
    codegen = backend.get_codegen_implementation(options)
    with pytest.raises(triton.CompilationError):
        source.make_ir(target, options, codegen, backend.get_module_map(), context)
    return dict(found)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("group", GROUPS)
def test_types_match(group, tmp_path):
    expected = triton_types(group)
    assert len(expected) >= (len(GROUPS[group]) if group == "others" else 20)
    lines = list(PREAMBLE)
    for text, (dtype, shape) in expected.items():
        lines.append(f"v = {text}; tl.static_assert((str(v.dtype), v.shape) == {dtype, shape})")
    body = "".join(f"    {line}\n" for line in lines)
    path = write(tmp_path / "types.py", f"@triton.jit\ndef kernel(p, n):\n{body}")
    lower(path, "--signature", "*fp16, i32")
