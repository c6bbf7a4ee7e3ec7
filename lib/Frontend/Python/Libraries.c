// Libraries.c: Triton's modules, and models of the others that kernels' files
// lean on.
//
// The models describe a host with Triton 3.6, the target's GPU and no
// environment variables. They hold only what commonly decides a kernel's
// constants.
#include "Python.h"
#include "Triton/Triton.h"

#include <string.h>

static const char builtinsSource[] =
    "__name__ = 'kernels'\n"
    "def __sms__(): return 132 if __arch__() == 90 else 108\n"
    "def list(items=()): return [item for item in items]\n"
    "def tuple(items=()): return [item for item in items]\n"
    "def reversed(items): return list(items)[::-1]\n"
    "def filter(keep, items): return [item for item in items if keep(item)]\n"
    "def map(apply, items): return [apply(item) for item in items]\n"
    "def any(items): return len([0 for item in items if item]) > 0\n"
    "def all(items): return len([0 for item in items if not item]) == 0\n"
    "def pow(base, exp): return base ** exp\n"
    "def divmod(a, b): return a // b, a % b\n"
    "def sum(items, start=0):\n"
    "  for item in items: start += item\n"
    "  return start\n"
    "def sorted(items, key=None, reverse=False):\n"
    "  items = list(items)\n"
    "  keys = map(key, items) if key is not None else items\n"
    "  order = []\n"
    "  for i in range(len(keys)):\n"
    "    n = len([j for j in order\n"
    "             if (keys[j] >= keys[i] if reverse else keys[j] <= "
    "keys[i])])\n"
    "    order = order[:n] + [i] + order[n:]\n"
    "  return [items[i] for i in order]\n"
    "def enumerate(items, start=0):\n"
    "  items = list(items)\n"
    "  return [(start + i, items[i]) for i in range(len(items))]\n"
    "def zip(*lists, strict=False):\n"
    "  lists = map(list, lists)\n"
    "  count = min(map(len, lists))\n"
    "  return [[items[i] for items in lists] for i in range(count)]\n";

static const char mathSource[] =
    "import triton.language as _tl\n"
    "pi, e = 3.141592653589793, 2.718281828459045\n"
    "tau, inf, nan = 2 * pi, float('inf'), float('nan')\n"
    "def sqrt(x): return _tl.sqrt(x)\n"
    "def exp(x): return _tl.exp(x)\n"
    "def log2(x): return _tl.log2(x)\n"
    "def log10(x): return _tl.log10(x)\n"
    "def log(x, base=None):\n"
    "  return _tl.log(x) if base is None else _tl.log(x) / _tl.log(base)\n"
    "def sin(x): return _tl.sin(x)\n"
    "def cos(x): return _tl.cos(x)\n"
    "def tanh(x): return _tl.tanh(x)\n"
    "def floor(x): return int(_tl.floor(x))\n"
    "def ceil(x): return int(_tl.ceil(x))\n"
    "def fabs(x): return abs(float(x))\n"
    "def pow(x, y): return float(x) ** y\n"
    "def isnan(x): return x != x\n"
    "def isinf(x): return abs(x) == inf\n"
    "def gcd(a, b): return gcd(b, a % b) if b else abs(a)\n"
    "def prod(items, start=1):\n"
    "  for item in items: start *= item\n"
    "  return start\n";

static const char tritonSource[] =
    "from triton.language import cdiv, next_power_of_2\n"
    "__version__ = '3.6.0'\n"
    "def jit(fn=None, **options): return fn or jit\n"
    "def autotune(*arguments, **options): return jit\n"
    "heuristics, constexpr_function = autotune, jit\n"
    "def Config(kwargs, num_warps=4, num_stages=3, num_ctas=1, maxnreg=None,\n"
    "           pre_hook=None, **others):\n"
    "  return __record__(kwargs=kwargs, num_warps=num_warps,\n"
    "      num_stages=num_stages, num_ctas=num_ctas, pre_hook=pre_hook)\n";

static const char runtimeSource[] =
    "from triton import Config, autotune, heuristics\n"
    "from triton.language.target_info import current_target as _target\n"
    "class driver:\n"
    "  class active:\n"
    "    get_current_target = _target\n"
    "    def get_current_device(): return 0\n"
    "    class utils:\n"
    "      def get_device_properties(device):\n"
    "        return {'max_shared_mem': 232448 if __arch__() == 90 else "
    "166912,\n"
    "                'multiprocessor_count': __sms__(),\n"
    "                'max_num_regs': 65536, 'warpSize': 32}\n";

static const char jitSource[] = "from triton import jit, constexpr_function\n";

static const char targetSource[] =
    "def current_target():\n"
    "  return __record__(backend='cuda', arch=__arch__(), warp_size=32)\n"
    "def cuda_capability_geq(major, minor=0):\n"
    "  return __arch__() >= 10 * major + minor\n"
    "def is_cuda(): return True\n"
    "def is_hip(): return False\n"
    "is_hip_cdna3 = is_hip_cdna4 = is_hip\n";

static const char languageSource[] =
    "import triton.language as _tl\n"
    "TRITON_MAX_TENSOR_NUMEL = 1 << 20\n"
    "pi32_t = _tl.pointer_type(_tl.int32)\n"
    "def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):\n"
    "  _tl.static_assert(c0.dtype == _tl.uint32, 'counters must be uint32')\n"
    "  key = k1.to(_tl.uint64) << 32 | k0.to(_tl.uint32)\n"
    "  return _tl.philox(key, c0, c1, c2, c3, n_rounds)\n"
    "class PropagateNan:\n"
    "  NONE, ALL = False, True\n"
    "def _log2(n): return 1 + _log2(n >> 1) if n > 1 else 0\n"
    "def _is_power_of_two(n): return n > 0 and n & (n - 1) == 0\n"
    "def _unwrap_if_constexpr(value): return value\n";

// Older releases kept libdevice's functions here.
static const char languageMathSource[] =
    "from triton.language.extra.libdevice import max, min, round\n";

static const char libdeviceSource[] =
    "from triton.language import maximum as max, minimum as min, tanh as "
    "_tanh\n"
    "def fast_tanhf(x): return _tanh(x, precision='fast')\n";

// A launch already waits for the stream's previous kernel where it must.
static const char cudaSource[] = "def gdc_wait(): pass\n"
                                 "def gdc_launch_dependents(): pass\n";

static const char torchSource[] =
    "import torch\n"
    "from triton.language import tensor as Tensor\n"
    "half, float, double = torch.float16, torch.float32, torch.float64\n"
    "short, int, long = torch.int16, torch.int32, torch.int64\n"
    "def finfo(type):\n"
    "  bits, eps, tiny, most = {\n"
    "      torch.float8_e4m3fn: (8, 2.0 ** -3, 2.0 ** -6, 448.0),\n"
    "      torch.float8_e5m2: (8, 2.0 ** -2, 2.0 ** -14, 57344.0),\n"
    "      torch.float16: (16, 2.0 ** -10, 2.0 ** -14, 65504.0),\n"
    "      torch.bfloat16: (16, 2.0 ** -7, 2.0 ** -126, 255 * 2.0 ** 120),\n"
    "      torch.float32: (32, 2.0 ** -23, 2.0 ** -126, 16777215 * 2.0 ** "
    "104),\n"
    "      torch.float64: (64, 2.0 ** -52, 2.0 ** -1022, "
    "1.7976931348623157e308),\n"
    "  }[type]\n"
    "  return __record__(bits=bits, eps=eps, tiny=tiny, smallest_normal=tiny,\n"
    "                    min=-most, max=most)\n"
    "def iinfo(type):\n"
    "  if type == torch.uint8: return __record__(bits=8, min=0, max=255)\n"
    "  bits = {torch.int8: 8, torch.int16: 16, torch.int32: 32,\n"
    "          torch.int64: 64}[type]\n"
    "  return __record__(bits=bits, min=-1 << bits - 1, max=~(-1 << bits - "
    "1))\n"
    "class version:\n"
    "  hip, xpu, cuda = None, None, '13.0'\n"
    "class cuda:\n"
    "  def is_available(): return True\n"
    "  def current_device(): return 0\n"
    "  def device_count(): return 1\n"
    "  def get_device_properties(device=None):\n"
    "    return __record__(name=get_device_name(), major=__arch__() // 10,\n"
    "        minor=0, multi_processor_count=__sms__(), warp_size=32)\n"
    "  def get_device_capability(device=None): return __arch__() // 10, 0\n"
    "  def get_device_name(device=None):\n"
    "    return 'NVIDIA H100' if __arch__() == 90 else 'NVIDIA A100'\n"
    "class xpu:\n"
    "  def is_available(): return False\n"
    "npu = mps = xpu\n";

static const char osSource[] = "def getenv(key, default=None): return default\n"
                               "environ = {}\n";

static const char operatorSource[] = "def lt(a, b): return a < b\n"
                                     "def le(a, b): return a <= b\n"
                                     "def gt(a, b): return a > b\n"
                                     "def ge(a, b): return a >= b\n"
                                     "def eq(a, b): return a == b\n"
                                     "def mul(a, b): return a * b\n";

static const char itertoolsSource[] =
    "def product(*lists):\n"
    "  if not lists: return [()]\n"
    "  rests = product(*lists[1:])\n"
    "  return [(item,) + rest for item in lists[0] for rest in rests]\n";

static const char versionSource[] =
    "def parse(text): return (map(int, text.split('.')) + (0, 0))[:3]\n"
    "Version = parse\n";

static const char typingSource[] = "TYPE_CHECKING = False\n";

static const struct {
  const char *name;
  ScopeKind kind;
  const char *source;
} libraries[] = {
    {"builtins", ScopeHost, builtinsSource},
    {"itertools", ScopeHost, itertoolsSource},
    {"math", ScopeHost, mathSource},
    {"operator", ScopeHost, operatorSource},
    {"os", ScopeHost, osSource},
    {"packaging", ScopeHost, ""},
    {"packaging.version", ScopeHost, versionSource},
    {"torch", ScopeHost, torchSource},
    {"triton", ScopeHost, tritonSource},
    {"triton.language", ScopeLanguage, languageSource},
    {"triton.language.core", ScopeLanguage, languageSource},
    {"triton.language.standard", ScopeLanguage, languageSource},
    {"triton.language.math", ScopeLanguage, languageMathSource},
    {"triton.language.random", ScopeLanguage, languageSource},
    {"triton.language.target_info", ScopeHost, targetSource},
    {"triton.language.libdevice", ScopeLibdevice, libdeviceSource},
    {"triton.language.extra", ScopeLanguage, ""},
    {"triton.language.extra.libdevice", ScopeLibdevice, libdeviceSource},
    {"triton.language.extra.cuda", ScopeLanguage, cudaSource},
    {"triton.language.extra.cuda.gdc", ScopeLanguage, cudaSource},
    {"triton.language.extra.cuda.libdevice", ScopeLibdevice, libdeviceSource},
    {"triton.runtime", ScopeHost, runtimeSource},
    {"triton.runtime.jit", ScopeHost, jitSource},
    {"typing", ScopeHost, typingSource},
};

const Value *libraryModule(Lowering *l, const char *name) {
  for (int i = 0; i < COUNT_OF(libraries); i++) {
    if (strcmp(libraries[i].name, name) != 0)
      continue;
    const char *source = libraries[i].source;
    Name interned = internName(l->names, name);
    ModuleSource file = {arenaFormat(l->arena, "<%s>", name), source,
                         strlen(source)};
    return namespaceValue(
        l, interned, parseModuleScope(l, libraries[i].kind, interned, file));
  }
  return NULL;
}

static const struct {
  const char *name, *member;
} types[ElementCount] = {
    [ElementBool] = {"i1", "int1"},
    [ElementI8] = {"i8", "int8"},
    [ElementI16] = {"i16", "int16"},
    [ElementI32] = {"i32", "int32"},
    [ElementI64] = {"i64", "int64"},
    [ElementU8] = {"u8", "uint8"},
    [ElementU16] = {"u16", "uint16"},
    [ElementU32] = {"u32", "uint32"},
    [ElementU64] = {"u64", "uint64"},
    [ElementF8e4m3] = {"fp8e4nv", "float8e4nv"},
    [ElementF8e5m2] = {"fp8e5", "float8e5"},
    [ElementF16] = {"fp16", "float16"},
    [ElementBf16] = {"bf16", "bfloat16"},
    [ElementF32] = {"fp32", "float32"},
    [ElementF64] = {"fp64", "float64"},
};

const char *tritonTypeName(Element element) {
  return isFloatElement(element) ? types[element].name : types[element].member;
}

bool findTritonType(const char *name, Element *element) {
  *element = ElementBool;
  if (!strcmp(name, "u1"))
    return true;
  for (; *element < ElementCount; ++*element)
    if (!strcmp(name, types[*element].name) ||
        !strcmp(name, tritonTypeName(*element)))
      return true;
  return false;
}

// Kernels compare types with these, though no NVIDIA GPU computes in them.
static bool isForeignType(const char *name) {
  return !strcmp(name, "float8e4b8") || !strcmp(name, "float8e4b15") ||
         !strcmp(name, "float8e5b16") || !strcmp(name, "void");
}

const Value *languageMember(Lowering *l, ScopeKind kind, Name name) {
  for (Element element = ElementBool; element < ElementCount; element++)
    if (kind == ScopeLanguage && !strcmp(name, types[element].member))
      return typeValue(l, element);
  if (isForeignType(name))
    return copyValue(
        l, &(Value){ValueString, .string = name, .isForeignType = true});
  // Older releases kept libdevice's functions in triton.language.math.
  const Builtin *own = findBuiltin(arenaFormat(l->arena, "libdevice.%s", name));
  const Builtin *other =
      kind == ScopeLibdevice ? findBuiltin(name) : findTritonBuiltin(name);
  const Builtin *builtin =
      (kind == ScopeLibdevice && own) || !other ? own : other;
  return builtin && !(builtin->flags & IsOnlyMethod)
             ? builtinValue(l, builtin, NULL)
             : NULL;
}
