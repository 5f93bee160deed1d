"""What a control states. A weighting needs only the `sizes` of the terms."""

import abc
import dataclasses
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from pinntk.training.objective import Objective, Trainable


@dataclasses.dataclass(frozen=True)
class Control(abc.ABC):
    """Acts on the host, at the start of its stage and then once in `every` steps.

    Its whole effect follows from its memory, a tree of arrays, so a saved run needs no objective.
    """

    every: int

    @abc.abstractmethod
    def init(self, objective: Objective) -> Any: ...

    @abc.abstractmethod
    def update(self, objective: Objective, state: Trainable, memory: Any) -> Any: ...

    @abc.abstractmethod
    def apply(self, objective: Objective, memory: Any) -> Objective: ...


class Weighting(Control):
    """Gives each term the factor Σ sizes / size. One of size zero, up to round-off, gets 1."""

    @abc.abstractmethod
    def sizes(self, objective: Objective, state: Trainable) -> Float[ArrayLike, " terms"]: ...

    def init(self, objective: Objective) -> Any:
        return objective.factors

    def update(self, objective: Objective, state: Trainable, memory: Any = None) -> np.ndarray:
        sizes = np.asarray(self.sizes(objective, state))
        alive = sizes > np.finfo(sizes.dtype).eps * sizes.sum()
        return np.where(alive, sizes.sum() / np.where(alive, sizes, 1), 1)

    def apply(self, objective: Objective, memory: Any) -> Objective:
        return dataclasses.replace(objective, factors=memory)
