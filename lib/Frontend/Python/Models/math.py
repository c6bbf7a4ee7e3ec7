import _tilec
import triton.language as _tl

# All that `import *` binds.
_exported = """
acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist e erf erfc
exp exp2 expm1 fabs factorial floor fma fmod frexp fsum gamma gcd hypot inf isclose isfinite isinf
isnan isqrt lcm ldexp lgamma log log10 log1p log2 modf nan nextafter perm pi pow prod radians
remainder sin sinh sqrt sumprod tan tanh tau trunc ulp
""".replace("\n", " ")

pi, e = 3.141592653589793, 2.718281828459045
tau, inf, nan = 2 * pi, float("inf"), float("nan")


def _checked(result, x):
    """Python raises an exception where C gives no finite number."""
    if isinstance(result, float) and isfinite(x) and not isfinite(result):
        _tilec.refuse("this is outside the function's domain or range")
    return result


def isnan(x):
    return x != x


def isinf(x):
    return abs(x) == inf


def isfinite(x):
    return abs(x) < inf


def sqrt(x):
    return _checked(_tl.sqrt(x), x)


def exp(x):
    return _checked(_tl.exp(x), x)


def log2(x):
    return _checked(_tl.log2(x), x)


def log10(x):
    return _checked(_tl.log10(x), x)


def log(x, base=None):
    return _checked(_tl.log(x), x) if base is None else log(x) / log(base)


def sin(x):
    return _tl.sin(x)


def cos(x):
    return _tl.cos(x)


def tanh(x):
    return _tl.tanh(x)


def floor(x):
    return int(_tl.floor(x))


def ceil(x):
    return int(_tl.ceil(x))


def fabs(x):
    return abs(float(x))


def pow(x, y):
    return float(x) ** y


def gcd(a, b):
    return gcd(b, a % b) if b else abs(a)


def prod(items, start=1):
    for item in items:
        start = start * item
    return start
