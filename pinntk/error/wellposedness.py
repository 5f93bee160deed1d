"""Whether the terms of a problem have one solution, many or none."""

import dataclasses
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pinntk.error.consistency import Incompatibility, find_incompatibility, has_a_thin_layer
from pinntk.error.constant_solution import constant_solution
from pinntk.error.formulation import Formulation
from pinntk.error.identifiability import NullSpace
from pinntk.error.thresholds import THRESHOLDS
from pinntk.problem.roles import Roles


@dataclasses.dataclass(frozen=True)
class WellPosedness:
    """The checks of well-posedness, on the problem as it is linearised about one network.

    `judged` is the mask of the fields that matter, and `trained` says whether the network is.
    `is_solved` says whether refined copies have met all terms, and may have to train them first.
    """

    formulation: Formulation
    judged: np.ndarray
    trained: bool
    is_solved: Callable[[], bool]

    @property
    def roles(self) -> Roles:
        return self.formulation.roles

    @property
    def starts(self) -> bool:
        """Whether the problem evolves from initial conditions that are all there."""
        return self.formulation.starts

    @property
    def ends(self) -> bool:
        """Whether the problem evolves backwards, from terminal conditions that are all there."""
        return self.formulation.ends

    @cached_property
    def constants(self) -> np.ndarray | None:
        """The constant that meets every term, if there is one."""
        return constant_solution(self.formulation)

    @property
    def contradictory(self) -> bool:
        """Whether no function meets the terms together."""
        return bool(self.incompatibility or self.misfit)

    @property
    def undetermined(self) -> np.ndarray:
        """The mask of the fields that have many solutions."""
        return self.formulation.undetermined[0]

    @property
    def null_space(self) -> NullSpace | None:
        """The changes that no term notices, if they involve a judged field or an unknown."""
        fields, unknowns = self.formulation.undetermined
        matters = (fields & self.judged).any() or unknowns.any()
        return self.formulation.null_space if matters else None

    @cached_property
    def incompatibility(self) -> Incompatibility | None:
        """The smooth residual that no function removes, if there is one."""
        problem, system = self.formulation.problem, self.formulation.dimensionless
        if problem.unknowns or (self.roles.data and not problem.linear):
            return None  # about a wrong network, a nonlinear equation need not fit its data
        found = self.formulation.shared("incompatibility", lambda: find_incompatibility(system))
        if found is None:
            return None
        if self.starts and not find_incompatibility(system.without_growth(problem.box.axis("t"))):
            return None
        if has_a_thin_layer(system) and (self.starts or len(problem.box.names) > 1):
            return None  # the splines may stagnate only because they cannot resolve that layer
        if len(problem.box.names) > 3:  # where there are no splines to ask
            return found
        # Cells that follow a thin layer or a small hole go on lowering the residual.
        return found if self.formulation.spline_solver.stagnant() else None

    @cached_property
    def misfit(self) -> dict[str, float]:
        """The data that the equations cannot follow, whatever the unknowns, and by how much."""
        data = self.roles.data
        if self.formulation.problem.linear or not (data and self.roles.equations and self.trained):
            return {}  # from a random start, the solver can settle far from the data
        level = None if self.is_solved() else self.formulation.spline_solver.stagnant()
        if level is None:
            return {}
        shares = level.relative_residual
        others = max(share for name, share in shares.items() if name not in data)
        least = np.maximum(THRESHOLDS.data_misfit, THRESHOLDS.data_misfit_factor * others)
        return {name: share for name, share in shares.items() if name in data and share > least}
