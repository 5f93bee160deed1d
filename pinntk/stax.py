"""The `stax` module of neural-tangents, which cannot be imported directly on current JAX.

It has every layer of the original, and `Tanh`, `Swish`, `Sigmoid` and `Softplus` besides. A layer
whose kernel the original gets silently wrong can be built, but pinntk refuses that kernel.

Examples:
    >>> from pinntk import stax
    >>> init, apply, kernel = stax.serial(stax.Dense(8), stax.Tanh(), stax.Dense(1))
"""

import functools
from typing import Any

from pinntk.kernels import stax_guards, stax_layers, stax_loader

_ADDED = ("Tanh", "Swish", "Sigmoid", "Softplus")


def __getattr__(name: str) -> Any:
    if name in _ADDED:
        return functools.partial(stax_layers.activation, name.lower())
    if name.startswith("_"):
        raise AttributeError(name)
    original = getattr(stax_loader.load(), name)
    return stax_guards.marked(name, original) if name in stax_guards.MARKED else original


def __dir__() -> list[str]:
    return [*_ADDED, *(name for name in dir(stax_loader.load()) if not name.startswith("_"))]
