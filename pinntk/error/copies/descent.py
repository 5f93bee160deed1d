"""Trains one copy by Gauss–Newton on fresh points, a round of steps at a time."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from pinntk.error.copies.fresh_terms import FreshTerms
from pinntk.error.copies.noisy_data import NoisyData
from pinntk.error.copies.weights import balanced, up_to
from pinntk.kernels.finite import FiniteKernel
from pinntk.networks.model import Model
from pinntk.operators.pointwise import Unknowns
from pinntk.training.least_squares.linear_problems import LinearProblem, Solver, linear_problem
from pinntk.training.least_squares.residuals import WeightedResiduals
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.util.deadline import check_deadline
from pinntk.util.programs.choice import seldom

_DRAWS_IN_A_ROUND, _STEPS_ON_A_DRAW = 2, 2
_STEPS_IN_A_ROUND = _DRAWS_IN_A_ROUND * _STEPS_ON_A_DRAW
_HORIZONS, _STEPS_ON_A_HORIZON = 10, 3
_FIRST_DAMPING = 1e-6  # lower than in training, since a copy is small and its rows are balanced
_PATIENCE, _GAIN = 3, 1.3  # a descent is spent if so many rounds gain less than this factor


@dataclasses.dataclass(frozen=True)
class Copy:
    """A network that was trained to be nearer to the solution, and how well it meets the terms.

    Attributes:
        residuals: at the points of `FreshTerms.checks`.
        scales: the factors that balance those rows. They are zero where the misfit is noise.
        noisy: the terms whose misfit is noise.
    """

    model: Model
    unknowns: Unknowns
    residuals: Float[np.ndarray, " rows"]
    scales: Float[np.ndarray, " rows"]
    noisy: frozenset[str]

    def size_of(self, residuals: np.ndarray) -> float:
        """The balanced norm of any `residuals` at the same points, or infinity if it has none."""
        size = float(np.linalg.norm(self.scales * residuals))
        return size if np.isfinite(size) else np.inf

    @property
    def residual(self) -> float:
        return self.size_of(self.residuals)


class Descent:
    """The training of one copy of the model of `kernel`, from these `unknowns`.

    `copies` has the copy at the end of each round. Descents with other `seed`s get other points.
    """

    def __init__(
        self, terms: FreshTerms, kernel: FiniteKernel, unknowns: Unknowns, seed: int
    ) -> None:
        self.terms = terms
        self.state: Trainable = kernel.model.params, unknowns
        self.objective = Objective.of(kernel, terms.first)
        self.damping = _FIRST_DAMPING
        self.copies: list[Copy] = []
        self.data = NoisyData(terms.measured)
        self._draws = itertools.count(10_000 * seed)

    @property
    def last(self) -> Copy:
        return self.copies[-1]

    @property
    def is_spent(self) -> bool:
        """Whether the last few rounds have hardly lowered the residual."""
        sizes = [self.last.size_of(copy.residuals) for copy in self.copies]
        earlier, recent = sizes[:-_PATIENCE], sizes[-_PATIENCE:]
        return sizes[-1] == np.inf or (bool(earlier) and _GAIN * min(recent) > min(earlier))

    @seldom(None)
    def advance(self) -> None:
        """Takes one round of steps, and adds its copy."""
        check_deadline()  # and not within the round, whose state would then have no copy
        for number in range(_DRAWS_IN_A_ROUND):
            self._redraw(and_balance=number == 0)
            for _ in range(_STEPS_ON_A_DRAW):
                self._step()
        self.copies.append(self._checked())
        if self.objective.factors.min() < 1 and self.last.residual < np.inf:
            residuals, _, solve = self.linearised()
            self.data.count_spare(residuals, solve)

    @seldom(None)
    def march(self) -> None:
        """Trains on ever later times, which keeps an evolution on its true branch."""
        box = self.terms.network.problem.box
        for end in np.linspace(*box.bounds["t"], _HORIZONS + 1)[1:-1]:
            check_deadline()
            self._redraw(and_balance=True)
            self.objective = up_to(self.objective, box.axis("t"), end)
            for _ in range(_STEPS_ON_A_HORIZON):
                self._step()

    def _redraw(self, and_balance: bool) -> None:
        self.objective = self.terms.redrawn(self.objective, self.state, next(self._draws))
        if and_balance:
            self.objective = balanced(self.objective, self.state, self.terms.network)

    def _step(self) -> None:
        self._weigh_data()
        self.data.steps += bool(self.objective.factors.min() < 1)
        optimizer = GaussNewton()
        self.state, damping, _ = optimizer.step(self.objective, self.state, self.damping)
        if not optimizer.stalled(damping):  # a stall is not kept, since new points may end it
            self.damping = float(damping)

    def _weigh_data(self) -> None:
        if self.terms.measured:
            factors, self.damping = self.data.factors(self._balanced(self.objective), self.damping)
            self.objective = dataclasses.replace(self.objective, factors=factors)

    def _balanced(self, objective: Objective) -> WeightedResiduals:
        """The residuals of `objective`, with no further factor on any term."""
        ones = np.ones_like(objective.factors)
        return WeightedResiduals(dataclasses.replace(objective, factors=ones), self.state)

    def linearised(self) -> tuple[WeightedResiduals, LinearProblem, Solver]:
        """The residuals and the least-squares problem of the last copy, with a solver for it.

        A mode of rate λ is fitted to the share 1 − exp(−k λ / μ) by k steps with the damping μ.
        One step with the damping μ / 2k does nearly the same, so that is the solver's.
        """
        self._weigh_data()
        residuals = WeightedResiduals(self.objective, self.state)
        problem = linear_problem(residuals, seed=0)
        if not 0 < problem.trace < np.inf:
            raise FloatingPointError("a term is not finite at one of the fresh points")
        steps = max(self.data.steps_in_one, _STEPS_IN_A_ROUND)
        damping = self.damping * problem.trace / (2 * steps)
        while (solve := problem.solver(damping)) is None:
            damping *= 10
        return residuals, problem, solve

    def _checked(self) -> Copy:
        checks = self.terms.checks
        found = self._balanced(dataclasses.replace(self.objective, terms=checks, held_out=()))
        scales, noisy = found.roots.astype(np.float64), set()
        for name, rows in self.data.suspects(found):
            if self._has_settled(found, rows):
                noisy.add(name)
                scales[rows] = 0
        model = self.objective.kernel.model.with_params(self.state[0])
        return Copy(model, self.state[1], found.stated.astype(np.float64), scales, frozenset(noisy))

    def _has_settled(self, found: WeightedResiduals, rows: slice) -> bool:
        """Whether the last round has hardly lowered the misfit of these rows."""
        if not self.copies:
            return False
        before = np.linalg.norm(found.roots[rows] * self.last.residuals[rows])
        return bool(_GAIN * np.linalg.norm(found.present[rows]) > before)
