"""Residual-based adaptive distribution of points (Wu et al., CMAME 403:115671, 2023)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pinntk.problem.draws import Draws
from pinntk.problem.terms import LossTerm
from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable, residuals


@dataclasses.dataclass(frozen=True)
class Adaptive(Control):
    """A control that moves the points of the terms `names` to where the residual r is large.

    It draws `pool` times as many candidates, and keeps each with a chance in proportion to
    |r|^power / mean(|r|^power) + floor. Its state is the number of the draw, and the places among
    the candidates of the chosen points, and of as many that are held out. A term has `scale` times
    its stated points.
    """

    draws: Draws
    names: Sequence[str]
    scale: float
    pool: int
    power: float
    floor: float

    @functools.cached_property
    def _first(self) -> list[LossTerm]:
        return [self.draws.term(name, 0, self.scale) for name in self.names]

    @functools.cached_property
    def _candidates(self) -> Any:
        @functools.lru_cache(1)
        def candidates(draw: int) -> list[LossTerm]:
            return [self.draws.term(name, draw, self.scale * self.pool) for name in self.names]

        return candidates

    def init(self, objective: Objective, state: Trainable) -> Any:
        return 0, [np.tile(np.arange(term.count), (2, 1)) for term in self._first]

    def update(self, objective: Objective, state: Trainable, control_state: Any) -> Any:
        draw = int(control_state[0]) + 1
        chosen = []
        random = np.random.default_rng([self.draws.problem.sampling_seed, draw])
        other = np.random.default_rng([self.draws.problem.sampling_seed, draw, 1])
        found = residuals(objective.kernel.model, self._candidates(draw), state)
        for term, rows in zip(self._first, found, strict=True):
            by_equation = np.asarray(rows, np.float64).reshape(term.pointwise.equations, -1)
            sizes = np.nan_to_num(np.linalg.norm(by_equation, axis=0))
            sizes = (sizes / (sizes.max() or 1)) ** self.power
            chances = sizes / (sizes.mean() or 1) + self.floor + 1e-30
            chances /= chances.sum()
            trained = random.choice(len(sizes), term.count, False, chances)
            chosen.append(np.stack([trained, other.choice(len(sizes), term.count, False, chances)]))
        return draw, chosen

    def apply(self, objective: Objective, control_state: Any) -> Objective:
        draw = int(control_state[0])
        trained = held_out = self._first
        if draw:
            pairs = list(zip(self._candidates(draw), control_state[1], strict=True))
            trained, held_out = ([term.take(chosen[k]) for term, chosen in pairs] for k in (0, 1))
        return dataclasses.replace(objective.with_terms(trained), held_out=held_out)
