def parse(text):
    """A release of numbers alone. Zeros at its end make no difference."""
    numbers = [int(part) for part in text.split(".")]
    return tuple(numbers + [0] * (8 - len(numbers)))


Version = parse
