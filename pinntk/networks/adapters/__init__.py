"""Models of other libraries. Each adapter gives an NNX module or `(apply, params)`.

A library is imported only when a model of its own arrives.
"""

from typing import Any

from pinntk.networks.adapters.arguments import with_one_argument
from pinntk.networks.embedding import Bounds
from pinntk.util.settings import Catalogue

ADAPTERS = Catalogue(__name__, {"torch": "pytorch:convert", "equinox": "equinox:convert"})


def libraries(value: Any) -> set[str]:
    """The top-level packages that define the class of `value` and its bases."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def adapted(model: Any, domain: Bounds | int, seed: int) -> Any:
    """A model of any library as one of JAX that takes its coordinates in a single argument."""
    for library in libraries(model) & set(ADAPTERS):
        return ADAPTERS.load(library)(model, domain)
    return with_one_argument(model, domain if isinstance(domain, int) else len(domain), seed)


def notes_on(model: Any) -> tuple[str, ...]:
    """What a user should know of how their model is read."""
    if "torch" not in libraries(model) or not hasattr(model, "named_modules"):
        return ()
    from pinntk.networks.adapters.torch_state import notes_on_mode

    return notes_on_mode(model)
