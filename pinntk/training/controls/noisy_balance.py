"""The weights that Gauss–Newton takes where a study has measurements, and states no weights."""

import dataclasses
from typing import Any

import numpy as np

from pinntk.training.controls.balance import Balance
from pinntk.training.least_squares.noise import neighbour_correlation
from pinntk.training.objective import Objective, Trainable, drawn

_LOWERING, _MOST_LOWERINGS = 100.0, 2
_MOSTLY_NOISE = 0.5  # the correlation between the misfits of neighbouring points


@dataclasses.dataclass(frozen=True)
class NoisyBalance(Balance):
    """A balance under which the `measured` terms give way once their misfit is mostly noise.

    The equations and the conditions are exact. At equal weight, a fit would bend them to follow the
    noise, which biases the solution and its unknowns.
    """

    measured: tuple[str, ...] = ()

    can_end_a_stall = True

    def update(self, objective: Objective, state: Trainable, control_state: Any) -> np.ndarray:
        batch = drawn(objective, objective.step)
        aims = self.aims(batch, state)
        misfits = [np.asarray(rows, np.float64) for rows in batch.residuals(state)]
        losses = control_state * np.array([np.mean(rows**2) for rows in misfits])
        of_exact_terms = losses[[term.name not in self.measured for term in batch.terms]].sum()

        lowerings = np.zeros(len(aims))
        for k, term in enumerate(batch.terms):
            if term.name not in self.measured or not of_exact_terms:
                continue
            if neighbour_correlation(term, misfits[k]) < _MOSTLY_NOISE:
                so_far = _lowerings(aims[k], control_state[k]) if objective.step else 0
                lowerings[k] = np.clip(so_far + (losses[k] > of_exact_terms), 0, _MOST_LOWERINGS)
        return (aims / _LOWERING**lowerings).astype(aims.dtype)

    def ends_a_stall(self, before: Any, after: Any) -> bool:
        return bool((_lowerings(before, after) > 0).any())


def _lowerings(higher: Any, lower: Any) -> Any:
    """How many times a factor has been lowered, to the nearest whole number."""
    return np.round(np.log(higher / lower) / np.log(_LOWERING))
