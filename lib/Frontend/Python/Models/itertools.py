def product(*lists, repeat=1):
    rows = [()]
    for items in [list(items) for items in lists] * repeat:
        rows = [(*row, item) for row in rows for item in items]
    return iter(rows)


def chain(*lists):
    return (item for items in lists for item in items)
