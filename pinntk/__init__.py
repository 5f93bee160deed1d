"""How physics-informed neural networks train, explained by their neural tangent kernel.

Names load on first use, so importing pinntk is quick and changes no JAX setting.
"""

import typing

import lazy_loader

# `__init__.pyi` lists the public names.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> typing.Any:
    if name not in __all__:
        return _load(name)
    from pinntk.util.random_states import kept_random_states

    with kept_random_states():  # since importing JAX and Flax draws random numbers
        return _load(name)
