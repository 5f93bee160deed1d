"""The base classes of controls and of weightings. A new weighting needs only its `sizes`."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from pinntk.training.objective import Objective, Trainable, drawn

_NOTHING = 1e-30  # the square of a coefficient that is round-off, as sin(πx) is at 1


@dataclasses.dataclass(frozen=True)
class Control(abc.ABC):
    """A change to the objective, which is made on the host once in `every` steps (never, if 0).

    Its whole effect follows from its `control_state`, a tree of arrays. So a checkpoint stores
    that, and not the objective.
    """

    every: int

    can_end_a_stall: ClassVar[bool] = True  # whether `ends_a_stall` can be true

    def is_due(self, taken: int) -> bool:
        """Whether it acts once its stage has `taken` so many steps."""
        return bool(self.every and taken) and not taken % self.every

    @abc.abstractmethod
    def init(self, objective: Objective, state: Trainable) -> Any:
        """The control's state at the start of its stage."""

    def update(self, objective: Objective, state: Trainable, control_state: Any) -> Any:
        """The control's state after it has acted."""
        return control_state

    def ends_a_stall(self, before: Any, after: Any) -> bool:
        """Whether a stalled optimiser starts again after this change of the control's state."""
        return self.can_end_a_stall

    @abc.abstractmethod
    def apply(self, objective: Objective, control_state: Any) -> Objective:
        """The objective as the control makes it in this state."""


@dataclasses.dataclass(frozen=True)
class Weighting(Control):
    """A control that balances the terms, by the factor Σ sizes / size on each one's weight.

    A term whose size is zero, up to round-off, gets the factor 1. The factors are its state, and
    an update keeps the share `smoothing` of the old ones.
    """

    smoothing: float = 0.0

    @abc.abstractmethod
    def sizes(self, objective: Objective, state: Trainable) -> Float[ArrayLike, " terms"]:
        """The size of each term, by the measure that the factors are to make equal."""

    def is_due(self, taken: int) -> bool:
        return bool(self.every) and not taken % self.every

    def init(self, objective: Objective, state: Trainable) -> Any:
        return objective.factors

    def update(self, objective: Objective, state: Trainable, control_state: Any) -> np.ndarray:
        aims = self.aims(drawn(objective, objective.step), state)
        return (self.smoothing * control_state + (1 - self.smoothing) * aims).astype(aims.dtype)

    def aims(self, objective: Objective, state: Trainable) -> np.ndarray:
        """The factors that balance the terms at `state`, before any smoothing."""
        sizes = np.asarray(self.sizes(objective, state))
        total = sizes.sum(dtype=np.float64)
        epsilon = np.finfo(sizes.dtype).eps
        alive = sizes > epsilon * total
        if not alive.all():  # small beside the others is not yet zero
            alive |= (sizes > _NOTHING * total) & ~_is_met(objective, state, epsilon)
        return np.where(alive, total / np.where(alive, sizes, 1), 1).astype(sizes.dtype)

    def apply(self, objective: Objective, control_state: Any) -> Objective:
        return dataclasses.replace(objective, factors=control_state)


def _is_met(objective: Objective, state: Trainable, epsilon: float) -> np.ndarray:
    """Whether the model meets each term by construction, and so also with other parameters."""
    state = jax.tree.map(
        lambda p: p + np.cos(np.arange(p.size, dtype=p.dtype)).reshape(p.shape) / 9, state
    )
    points = np.concatenate([term.points[:64] for term in objective.terms])
    size = np.abs(_outputs(objective.kernel.model.with_params(state[0]), points)).max()
    pairs = zip(objective.terms, objective.residuals(state), strict=True)
    # A periodic pair or a jump may compare high derivatives, which are far larger than the outputs.
    return np.array(
        [np.abs(r).max() <= (epsilon**0.5 if t.sums else 16 * epsilon) * size for t, r in pairs]
    )


_outputs = jax.jit(lambda model, points: jax.vmap(model)(points))
