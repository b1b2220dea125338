"""make, for coding-agent benchmarks."""

import importlib
from types import ModuleType

__version__ = "0.4.0.dev0"


def __getattr__(name: str) -> ModuleType:
    """`loopscore.api` is there after `import loopscore`, and loaded only if it is used."""
    if name == "api":
        return importlib.import_module("loopscore.api")
    raise AttributeError(name)
