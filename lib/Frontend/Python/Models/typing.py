TYPE_CHECKING = False


class NamedTuple:
    """Classes.c knows it by its name."""
