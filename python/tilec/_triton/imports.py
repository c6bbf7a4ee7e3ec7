"""Acts on a module once it is imported. Some of PyTorch's take seconds, and may never be needed."""

import contextlib
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

DYNAMO = "torch._dynamo"


class _Watcher:
    def __init__(self, name: str, on_import: Callable[[Any], object]) -> None:
        self._name, self._on_import = name, on_import

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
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


@contextlib.contextmanager
def once_imported(
    name: str, context_for: Callable[[Any], contextlib.AbstractContextManager[Any]]
) -> Iterator[None]:
    """Enters the module's context as soon as the module is there, and leaves it at the end."""
    with contextlib.ExitStack() as stack:

        def enter(module: Any) -> None:
            stack.enter_context(context_for(module))

        if name in sys.modules:
            enter(sys.modules[name])
        else:
            sys.meta_path.insert(0, watcher := _Watcher(name, enter))
            stack.callback(sys.meta_path.remove, watcher)
        yield
