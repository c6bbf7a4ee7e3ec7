"""Forms that dequantise: bit fields of integers become floats, which are then scaled."""

from .elements import BF16, F16, F32, I8, I16, I32, I64, U8, U16, U32, Element
from .forms import narrower_shape, value, value_form
from .kernel import Kernel, Shape, Value, is_static


def _field(k: Kernel, word: Value) -> str:
    bits = word.element.bits
    width = k.choose.pick("width", [n for n in (4, 2, 1, 3, 7, 8, 10, 12) if n < bits])
    shift = k.choose.between("shift", 0, bits - width)
    masked = f"({word} >> {shift} & {(1 << width) - 1})"
    forms = {
        masked: 4,
        f"({word} << {bits - width - shift} >> {bits - width})": 2,
        f"({masked} - {k.choose.pick('bias', [8, 1, 100])})": 2,
        f"({masked} - ({word} & 3))": 1,
    }
    return k.choose.weighted("field", forms)


@value_form(lambda k, shape: 2 * (bool(shape) and is_static(shape)))
def dequantised(k: Kernel, shape: Shape, element: Element) -> Value:
    stored = k.choose.pick("word", [U8, I32, I8, U32, I16, U16, I64])
    is_joined = int(shape[-1]) % 2 == 0 and k.choose.chance("joined", 0.7)
    packed = (*shape[:-1], int(shape[-1]) // 2) if is_joined else shape
    # Loaded integers are small, so a product spreads their bits.
    source = value(k, packed, stored)
    word = k.let(
        f"{source} * {stored}({0x5D3B6E95C7A1F24B % (1 << stored.bits - 1)})", packed, stored
    )
    text = f"interleave({_field(k, word)}, {_field(k, word)})" if is_joined else _field(k, word)
    element = k.choose.pick("float", [BF16, F16, F32])
    codes = k.let(
        f"{text}.to({element}) - {k.choose.pick('centre', [8, 0, 0.5, 300])}", shape, element
    )
    if k.choose.chance("unscaled", 0.3):
        return codes
    shared = narrower_shape(k, shape) if k.choose.chance("any", 0.3) else (*shape[:-1], 1)
    scale, offset = value(k, shared, element), value(k, shared, element)
    forms = [
        f"fma({codes}, {scale}, {offset})",
        f"({codes}.to(f32) * {scale}).to({element})",
        f"{codes} * {scale} + {offset}",
    ]
    return k.let(k.choose.pick("scaling", forms), shape, element)
