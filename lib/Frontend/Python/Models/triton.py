import _tilec
import triton.language as _tl

__version__ = "3.6.0"
aggregate = _tilec.aggregate
cdiv = _tl.cdiv
constexpr_function = _tilec.compile_time


def next_power_of_2(n):
    return 0 if isinstance(n, int) and n < 1 else _tl.next_power_of_2(n)


def jit(fn=None, debug=None, **options):
    return (lambda fn: jit(fn, debug)) if fn is None else _tilec.jitted(fn, debug)


def autotune(configs, key=None, prune_configs_by=None, *hooks, **options):
    return lambda fn: _tilec.with_configs(fn, configs, prune_configs_by)


def heuristics(values):
    return lambda fn: _tilec.with_heuristics(fn, values)


def Config(kwargs, num_warps=4, num_stages=3, num_ctas=1, maxnreg=None, pre_hook=None, **others):
    return _tilec.record(
        kwargs=kwargs,
        num_warps=num_warps,
        num_stages=num_stages,
        num_ctas=num_ctas,
        maxnreg=maxnreg,
        pre_hook=pre_hook,
    )
