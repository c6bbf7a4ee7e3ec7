"""Turns torch.compile off for a while.

It takes a Triton launch into its graph and gives that to Triton's compiler, past any replacement.
"""

import contextlib
import warnings
from typing import Any

from .._errors import Error
from .imports import DYNAMO, once_imported


def _eager_stance(dynamo: Any) -> Any:
    if not hasattr(dynamo, "set_stance"):
        message = "before PyTorch 2.6, Triton still runs the launches under torch.compile"
        warnings.warn(message, stacklevel=1)
        return contextlib.nullcontext()
    try:
        return dynamo.set_stance("force_eager")
    except RuntimeError as error:
        raise Error(
            "enter replacing_triton() outside the function that torch.compile has"
        ) from error


def without_torch_compile() -> contextlib.AbstractContextManager[None]:
    """Compiled functions run as plain Python within it, even those that have run before."""
    return once_imported(DYNAMO, _eager_stance)
