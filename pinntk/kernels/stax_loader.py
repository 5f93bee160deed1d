"""The loading of `neural_tangents.stax` on current JAX, without TensorFlow."""

import functools
import importlib
import importlib.util
import sys
from types import ModuleType

from pinntk.kernels import stax_guards


@functools.cache
def load() -> ModuleType:
    """Import `neural_tangents.stax`, with guards on the layers whose kernels are wrong.

    The package's own `__init__` imports TensorFlow, then fails in a module that `stax` does not
    need. So the package is registered without running it, unless it is there already.
    """
    if "neural_tangents" in sys.modules:
        return importlib.import_module("neural_tangents.stax")
    spec = importlib.util.find_spec("neural_tangents")
    if spec is None:
        raise ModuleNotFoundError("pinntk needs neural-tangents 0.6.5", name="neural_tangents")
    sys.modules["neural_tangents"] = importlib.util.module_from_spec(spec)
    stax = importlib.import_module("neural_tangents.stax")
    # From here on a plain import finds this module too, so it gets `pinntk.stax`'s guards.
    for name in stax_guards.MARKED:
        setattr(stax, name, stax_guards.marked(name, getattr(stax, name)))
    return stax
