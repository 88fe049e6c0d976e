"""Lets a package export a name whose module is imported only when the name is used."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_exports(package: dict[str, Any], modules: dict[str, str]) -> Callable[[str], object]:
    """A module `__getattr__`. `package` is its globals, and `modules` says where each name is."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(importlib.import_module(modules[name], package["__name__"]), name)
        return package[name]

    package["__dir__"] = lambda: sorted({*package, *modules})
    return find
