"""A user's Optax transformation as an optimiser. Its P is not known, so it is not forecast."""

import functools
from typing import Any

import optax

from pinntk.training.optimizers.base import Optimizer


def optimizer_of(given: Any) -> type[Optimizer] | None:
    """The optimiser class for what a user gave, or None if that is no optimiser.

    They may give a transformation, or a function from a schedule to one, such as `optax.adamw`.
    """
    if isinstance(given, type) and issubclass(given, Optimizer):
        return given
    built = isinstance(given, optax.GradientTransformation)
    if not built and callable(given):
        try:
            made = given(optax.constant_schedule(1e-3))
        except Exception as error:  # the user's code, so any kind
            raise ValueError(
                f"called with a schedule as its learning rate, it raised {error!r}"
            ) from None
        if not isinstance(made, optax.GradientTransformation):
            raise ValueError(f"it gives a {type(made).__name__}, not an Optax transformation")
    return _subclass(given, built) if built or callable(given) else None


@functools.cache  # so that its runs share a batch and a compilation
def _subclass(given: Any, built: bool) -> type[Optimizer]:
    class Own(Optimizer):
        label = (
            "your Optax transformation" if built else getattr(given, "__name__", "your optimiser")
        )
        finds_its_steps = built
        automatic_step = None if built else 1e-3
        parameter_copies = 30

        def transformation(self) -> optax.GradientTransformationExtraArgs:
            return optax.with_extra_args_support(given if built else given(self.schedule))

    Own.__qualname__ = Own.label
    return Own
