import _tilec

cache = _tilec.cached


def lru_cache(maxsize=128, typed=False):
    return cache if maxsize is None or isinstance(maxsize, int) else cache(maxsize)


def wraps(wrapped):
    return lambda wrapper: _tilec.renamed(wrapper, wrapped.__name__)


def partial(function, /, *arguments, **keywords):
    return lambda *more, **others: function(*arguments, *more, **(keywords | others))


def reduce(function, items, *initial):
    result, *rest = *initial, *items
    for item in rest:
        result = function(result, item)
    return result
