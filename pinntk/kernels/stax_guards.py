"""Guards that refuse the `stax` layers whose kernels are silently wrong.

A `kernel_fn` is a black box. A marked layer therefore reports itself whenever its kernel is
evaluated, and is otherwise unchanged.
"""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from pinntk.util.devices import is_traced


@dataclasses.dataclass(frozen=True)
class Hazard:
    """A way in which a layer's kernel is wrong."""

    from_order: int  # the lowest order of derivative at which the kernel is wrong
    reason: str
    below_variance: float | None = None  # if it arises only where the layer's input is this small


_found: contextvars.ContextVar[list[Hazard] | None] = contextvars.ContextVar("found", default=None)

_USE_OURS = "Use pinntk.stax.Tanh, Swish, Sigmoid or Softplus, or Elementwise with a closed form"
_NO_VARIANCE = (
    "the variance of its input, which vanishes at the origin. Give the layer before it a bias, "
    "with b_std > 0"
)
_KINK = Hazard(
    1,
    "its activation has a kink, so its NTK has no derivative on the diagonal, where "
    "neural-tangents returns a number all the same. Use a smooth one, such as Erf, Gelu or Tanh",
)
# layer → the hazard of a layer made with these arguments, if it has one
MARKED: dict[str, Callable[[dict[str, Any]], Hazard | None]] = {
    **dict.fromkeys(("Relu", "LeakyRelu", "Abs", "Sign"), lambda _: _KINK),
    "ABRelu": lambda given: None if given["a"] == given["b"] else _KINK,
    "RectifiedMonomial": lambda _: Hazard(
        1, "RectifiedMonomial's derivatives are wrong on the diagonal. Use a smooth activation"
    ),
    "ElementwiseNumerical": lambda _: Hazard(
        0,
        "ElementwiseNumerical's quadrature has no error control, and its derivatives are wrong by "
        f"orders of magnitude on the diagonal. {_USE_OURS}",
    ),
    "Hermite": lambda _: Hazard(
        0, "Hermite assumes inputs of unit variance. Use Polynomial or Monomial"
    ),
    "Gelu": lambda given: (
        Hazard(0, "Gelu(approximate=True) returns the kernel of the exact Gelu. Use Gelu()")
        if given["approximate"]
        else None
    ),
    "Polynomial": lambda _: Hazard(0, f"Polynomial divides by {_NO_VARIANCE}", 1e-12),
    "LayerNorm": lambda given: Hazard(
        0, f"LayerNorm's eps stands in for {_NO_VARIANCE}", 1e3 * given["eps"]
    ),
    "FanInProd": lambda _: Hazard(
        0,
        "FanInProd treats its branches as independent, which is wrong when they share a layer. "
        "Use the finite-width kernel",
    ),
}


@contextlib.contextmanager
def hazards() -> Iterator[list[Hazard]]:
    """Collect the hazards of the layers whose kernels are evaluated inside this context."""
    found: list[Hazard] = []
    token = _found.set(found)
    try:
        yield found
    finally:
        _found.reset(token)


def _arises(hazard: Hazard, inputs: Any) -> bool:
    if hazard.below_variance is None:
        return True
    variance = getattr(inputs, "cov1", None)
    if variance is None or is_traced(variance):
        return False
    return bool(variance.min() <= hazard.below_variance)


def marked(name: str, make: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap the layer constructor `make`, so that its layers report their hazard."""

    @functools.wraps(make)
    def make_marked(*args: Any, **options: Any) -> Any:
        init_fn, apply_fn, kernel_fn = make(*args, **options)
        given = inspect.signature(make).bind(*args, **options)
        given.apply_defaults()
        hazard = MARKED[name](given.arguments)

        @functools.wraps(kernel_fn)
        def reporting(inputs: Any, *others: Any, **keywords: Any) -> Any:
            found = _found.get()
            if hazard and found is not None and _arises(hazard, inputs):
                found.append(hazard)
            return kernel_fn(inputs, *others, **keywords)

        return init_fn, apply_fn, reporting

    return make_marked
