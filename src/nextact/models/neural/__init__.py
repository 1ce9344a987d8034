"""The survey's landmark methods, on one trainer. Everything here needs the extra `torch`."""

from importlib import import_module

import lazy_loader

from nextact.errors import needs_extra

# The modules are listed in __init__.pyi, and each is imported on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with needs_extra("torch", f"{__name__}.{name}"):
        if name in __all__:
            import_module("torch")
        return _load(name)
