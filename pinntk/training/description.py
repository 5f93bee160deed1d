"""The `[training]` table."""

import math
from typing import Annotated, Any

import pydantic

from pinntk import limits
from pinntk.settings import Integer, Real, Settings
from pinntk.training.controls import WEIGHTINGS
from pinntk.training.optimizers import OPTIMIZERS


def _rate(value: Any) -> Any:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if value != "auto" and not (number and 0 < value < float("inf")):
        raise ValueError(f'expected a positive number or "auto", not {value!r}')
    return float(value) if number else value


class Training(Settings):
    """`learning_rate="auto"` is 1e-3 for Adam, and for gd comes from the kernel's rates.

    L-BFGS and Gauss–Newton find their own steps. The step falls smoothly to `decay` times its start
    over the run. `checkpoints` is the most times that the kernel and the error are measured.
    """

    optimizer: Annotated[str, OPTIMIZERS.one_of()] = "gd"
    learning_rate: Annotated[Any, pydantic.PlainValidator(_rate)] = "auto"
    steps: Integer = pydantic.Field(default=2000, ge=0, le=limits.STEPS)
    decay: Real = pydantic.Field(default=1.0, gt=0, le=1)
    weighting: Annotated[str, WEIGHTINGS.one_of("none")] = "none"
    weight_every: Integer = pydantic.Field(default=100, ge=1)
    resample_every: Integer = pydantic.Field(default=0, ge=0)
    checkpoints: Integer = pydantic.Field(default=20, ge=2, le=1000)

    @property
    def method(self) -> Any:
        """The optimiser's class."""
        return OPTIMIZERS.load(self.optimizer)

    @property
    def stated_rate(self) -> float | None:
        """None if the optimiser has no learning rate, or if it has to be sought."""
        automatic = self.learning_rate == "auto" or self.method.finds_its_steps
        return self.method.automatic_step if automatic else self.learning_rate

    @property
    def weights(self) -> Any:
        """The control of the weighting, or None."""
        name = self.weighting
        return None if name == "none" else WEIGHTINGS.load(name)(self.weight_every)

    def factors(self, objective: Any, state: Any) -> Any:
        """What the weighting gives each term at `state`."""
        return self.weights.update(objective, state) if self.weights else objective.factors

    @property
    def moves(self) -> bool:
        """Whether the objective changes during the run."""
        return bool(self.weights or self.resample_every)

    @property
    def decay_per_step(self) -> float:
        return self.decay ** (1 / max(self.steps, 1))

    def mean_decay_from(self, step: int) -> float:
        """The mean step size from `step` to the end, as a share of the first."""
        first = self.decay_per_step**step
        if math.isclose(first, self.decay):
            return self.decay
        return (first - self.decay) / math.log(first / self.decay)
