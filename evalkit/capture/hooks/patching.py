"""Temporary patches to other libraries' classes, also to libraries that are not imported yet."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A class or an object, the name of one of its methods, and what makes the replacement from the original.
Hook = tuple[object, str, Callable[[Any], Any]]

_lock = threading.Lock()
_users: Counter[tuple[object, str]] = Counter()
# None where the method was inherited.
_originals: dict[tuple[object, str], Any] = {}


@contextmanager
def patch(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replace a method inside the block. Overlapping runs share the patch, so `wrap` must suit any run."""
    key = owner, name
    with _lock:
        if not _users[key]:
            _originals[key] = vars(owner).get(name)
            setattr(owner, name, wrap(_originals[key] or getattr(owner, name)))
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                if original := _originals.pop(key):
                    setattr(owner, name, original)
                else:
                    delattr(owner, name)


@contextmanager
def when_imported(names: Sequence[str], then: Callable[[ModuleType], None]) -> Iterator[None]:
    """Call `then` with each module: now if it is loaded, or else when it is imported inside the block."""
    finder = _ImportWatcher(names, then)
    sys.meta_path.insert(0, finder)
    try:
        for name in names:
            if module := sys.modules.get(name):
                then(module)
        yield
    finally:
        sys.meta_path.remove(finder)


class _ImportWatcher:
    def __init__(self, names: Sequence[str], then: Callable[[ModuleType], None]) -> None:
        self._names = names
        self._then = then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names or self not in (finders := list(sys.meta_path)):
            return None
        later = finders[finders.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_notify(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name and self in sys.meta_path:
                    self._then(module)

            spec.loader.exec_module = load_and_notify  # type: ignore[method-assign]
        return spec
