"""Turns torch.compile off for a while.

It takes a Triton launch into its graph and gives that to Triton's compiler, past any replacement.
"""

import contextlib
import importlib.machinery
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from .._errors import Error

_DYNAMO = "torch._dynamo"


class _DynamoWatcher:
    """Calls back when Dynamo has been imported, which takes seconds and may never be needed."""

    def __init__(self, on_import: Callable[[Any], object]) -> None:
        self._on_import = on_import

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _DYNAMO:
            return None
        # Another watcher may follow, of an outer block, and must get its call first.
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_call(module: ModuleType) -> None:
                load(module)
                self._on_import(module)

            spec.loader.exec_module = load_and_call  # type: ignore[method-assign]
        return spec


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


@contextlib.contextmanager
def without_torch_compile() -> Iterator[None]:
    """Compiled functions run as plain Python within it, even those that have run before."""
    with contextlib.ExitStack() as stack:

        def turn_off(dynamo: Any) -> None:
            stack.enter_context(_eager_stance(dynamo))

        if _DYNAMO in sys.modules:
            turn_off(sys.modules[_DYNAMO])
        else:
            sys.meta_path.insert(0, watcher := _DynamoWatcher(turn_off))
            stack.callback(sys.meta_path.remove, watcher)
        yield
