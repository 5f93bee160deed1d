"""Loads `neural_tangents.stax` on current JAX, without TensorFlow."""

import functools
import importlib
import importlib.util
import sys
from types import ModuleType


@functools.cache
def load() -> ModuleType:
    """The package's own `__init__` imports TensorFlow, then fails in a module that `stax` does not
    need. So the package is registered without running it, unless it is there already."""
    if "neural_tangents" not in sys.modules:
        spec = importlib.util.find_spec("neural_tangents")
        if spec is None:
            raise ModuleNotFoundError("pinntk needs neural-tangents 0.6.5", name="neural_tangents")
        sys.modules["neural_tangents"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("neural_tangents.stax")
