"""What a control states. A weighting needs only the `sizes` of the terms."""

import abc
import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from pinntk.training.objective import Objective, Trainable

_NOTHING = 1e-30  # the square of a coefficient that is round-off, as sin(πx) is at 1


@dataclasses.dataclass(frozen=True)
class Control(abc.ABC):
    """Acts on the host once in `every` steps of its stage, or never if that is 0.

    Its whole effect follows from its memory, a tree of arrays, so a saved run needs no objective.
    """

    every: int

    def is_due(self, taken: int) -> bool:
        return bool(self.every and taken) and not taken % self.every

    @abc.abstractmethod
    def init(self, objective: Objective, state: Trainable) -> Any: ...

    def update(self, objective: Objective, state: Trainable, memory: Any) -> Any:
        return memory

    @abc.abstractmethod
    def apply(self, objective: Objective, memory: Any) -> Objective: ...


@dataclasses.dataclass(frozen=True)
class Weighting(Control):
    """Aims each term at the factor Σ sizes / size. One of size zero, up to round-off, gets 1.

    An update keeps the share `smoothing` of the factors before it.
    """

    smoothing: float = 0.0

    @abc.abstractmethod
    def sizes(self, objective: Objective, state: Trainable) -> Float[ArrayLike, " terms"]: ...

    def is_due(self, taken: int) -> bool:
        return bool(self.every) and not taken % self.every

    def init(self, objective: Objective, state: Trainable) -> Any:
        return objective.factors

    def update(self, objective: Objective, state: Trainable, memory: Any) -> np.ndarray:
        aims = self.aims(_drawn(objective) if objective.controls else objective, state)
        return (self.smoothing * memory + (1 - self.smoothing) * aims).astype(aims.dtype)

    def aims(self, objective: Objective, state: Trainable) -> np.ndarray:
        sizes = np.asarray(self.sizes(objective, state))
        total, epsilon = sizes.sum(dtype=np.float64), np.finfo(sizes.dtype).eps
        alive = sizes > epsilon * total
        if not alive.all():  # small beside the others is not yet zero
            alive |= (sizes > _NOTHING * total) & ~_is_met(objective, state, epsilon)
        return np.where(alive, total / np.where(alive, sizes, 1), 1).astype(sizes.dtype)

    def apply(self, objective: Objective, memory: Any) -> Objective:
        return dataclasses.replace(objective, factors=memory)


def _is_met(objective: Objective, state: Trainable, epsilon: float) -> np.ndarray:
    """Whether each term's residuals are round-off beside the outputs, also for other weights."""
    state = jax.tree.map(
        lambda p: p + np.cos(np.arange(p.size, dtype=p.dtype)).reshape(p.shape) / 9, state
    )
    points = np.concatenate([term.points[:64] for term in objective.terms])
    size = np.abs(_outputs(objective.kernel.model.with_params(state[0]), points)).max()
    pairs = zip(objective.terms, objective.residuals(state), strict=True)
    # A periodic pair may compare derivatives, which are larger than the outputs.
    return np.array(
        [np.abs(r).max() <= (1e3 if t.paired else 16) * epsilon * size for t, r in pairs]
    )


_outputs = jax.jit(lambda model, points: jax.vmap(model)(points))
_drawn = jax.jit(lambda objective: objective.at(objective.step))
