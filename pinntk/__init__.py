"""How physics-informed neural networks train, explained by their neural tangent kernel.

Names load on first use, so importing pinntk is quick and changes no JAX setting.
"""

import lazy_loader

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
