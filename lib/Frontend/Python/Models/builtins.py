"""Those of Python's own functions that HostBuiltins.c leaves out."""


class object:
    pass


def list(items=()):
    return [item for item in items]


def tuple(items=()):
    return (*items,)


def iter(items):
    return (item for item in items)


def reversed(items):
    if not isinstance(items, list):
        items = list(items)
    return (items[i] for i in range(len(items) - 1, -1, -1))


def filter(keep, items):
    return (item for item in items if (item if keep is None else keep(item)))


def map(apply, *lists):
    return (apply(*items) for items in zip(*lists, strict=False))


def enumerate(items, start=0):
    return zip(range(start, 2**62), items, strict=False)


def any(items):
    return next((True for item in items if item), False)


def all(items):
    return next((False for item in items if not item), True)


def pow(base, exp):
    return base**exp


def divmod(a, b):
    return a // b, a % b


def sum(items, start=0):
    for item in items:
        start = start + item
    return start


def sorted(items, key=None, reverse=False):
    items = list(items)
    keys = items if key is None else [key(item) for item in items]
    order = []
    for i in range(len(keys)):
        n = len(order)
        while n and (keys[order[n - 1]] < keys[i] if reverse else keys[i] < keys[order[n - 1]]):
            n -= 1
        order.insert(n, i)
    return [items[i] for i in order]
