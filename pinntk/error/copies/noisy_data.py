"""Keeps a copy from following the noise in data, while it meets the equations ever better.

Let σ² be the variance of one weighted datum's noise. A step with the damping μ is then a Bayesian
update in which each parameter has the prior variance σ² / μ. The data's weight is lowered along
with μ, so that this prior variance starts as that of the parameters themselves. It shrinks from
step to step, so that all steps together are worth a bounded number of such updates.
"""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from pinntk.error.thresholds import THRESHOLDS
from pinntk.problem.terms import blocks
from pinntk.training.least_squares.linear_problems import Solver
from pinntk.training.least_squares.noise import determined_by, neighbour_correlation
from pinntk.training.least_squares.residuals import WeightedResiduals

_WITHIN_NOISE = 1.5  # times a term's stated noise
_FULL_STEPS = 8  # after which the prior variance of a step has halved
# Data with less weight would no longer hold a copy in place, so the damping rises instead.
_LEAST_FACTOR = 1e-3


@dataclasses.dataclass
class NoisyData:
    """What one descent knows of the noise in the `measured` terms, each with its stated noise.

    Attributes:
        steps: the number of steps in which some data were taken for noisy.
        spare: by term, the number of its rows less the parameters that they determine.
    """

    measured: Mapping[str, float]
    steps: int = 0
    spare: dict[str, float] = dataclasses.field(default_factory=dict)

    def suspects(self, residuals: WeightedResiduals) -> Iterator[tuple[str, slice]]:
        """The terms whose misfit is within their stated noise or has no pattern, and their rows."""
        terms = residuals.objective.terms
        for term, rows in zip(terms, blocks(terms).values(), strict=True):
            if term.name not in self.measured:
                continue
            allowed = _WITHIN_NOISE * self.measured[term.name]
            is_within = np.mean(residuals.stated[rows] ** 2) < allowed**2
            correlation = neighbour_correlation(term, residuals.present[rows])
            if is_within or correlation < THRESHOLDS.noise_correlation:
                yield term.name, rows

    def factors(self, balanced: WeightedResiduals, damping: float) -> tuple[np.ndarray, float]:
        """The factor on each term's weight for a step, and the relative damping to take it with."""
        objective = balanced.objective
        trace = sum(term.pointwise.equations for term in objective.terms)
        of_parameters = np.mean(balanced.position[: objective.kernel.model.size] ** 2)
        allowed = damping * trace * of_parameters * self._share(self.steps)

        factors = {term.name: 1.0 for term in objective.terms}
        for name, rows in self.suspects(balanced):
            estimated = np.sum(balanced.present[rows] ** 2) / self.spare_of(name, rows)
            stated = np.mean(balanced.roots[rows] ** 2) * self.measured[name] ** 2
            factors[name] = allowed / max(estimated, stated, allowed)
        raised = max(_LEAST_FACTOR / min(factors.values()), 1)
        found = np.minimum(raised * np.array([*factors.values()]), 1)
        return found.astype(objective.factors.dtype), raised * damping

    @property
    def steps_in_one(self) -> float:
        """How many steps like the latest would move a copy as far as all so far have."""
        return sum(map(self._share, range(self.steps + 1))) / self._share(self.steps)

    def count_spare(self, residuals: WeightedResiduals, solve: Solver) -> None:
        """Measures how much of the noise the fit absorbs, since its misfit is smaller by that."""
        random = np.random.default_rng(0)
        for name, rows in self.suspects(residuals):
            determined = determined_by(rows, residuals, solve, random)
            self.spare[name] = max(rows.stop - rows.start - determined, 1)

    def spare_of(self, name: str, rows: slice) -> float:
        return self.spare.get(name, rows.stop - rows.start)

    @staticmethod
    def _share(step: int) -> float:
        """The prior variance of a step, as a share of the first one's."""
        return 1 / (1 + (step / _FULL_STEPS) ** 2)
