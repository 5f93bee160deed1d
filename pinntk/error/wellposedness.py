"""Whether the terms have one solution, many or none."""

import dataclasses
from functools import cached_property

import numpy as np

from pinntk.error.consistency import Clash, clash, has_a_thin_layer
from pinntk.error.identifiability import Freedom
from pinntk.operators.indices import order
from pinntk.problem.roles import Roles
from pinntk.study.snapshot import Inspection

_SMALL_HOLE = 0.1  # the share of a clash on curved walls, which a singularity may explain


@dataclasses.dataclass(frozen=True)
class Posedness:
    """Judged on the problem as linearised about the network `now`."""

    now: Inspection

    @property
    def roles(self) -> Roles:
        return self.now.experiment.plan.roles

    @property
    def starts(self) -> bool:
        """Whether it evolves from initial conditions that are all there."""
        return self.now.posed.starts

    @property
    def undetermined(self) -> np.ndarray:
        """The mask of the fields that have many solutions."""
        return self.now.posed.undetermined[0]

    @property
    def freedom(self) -> Freedom | None:
        """A free change, if a judged field or an unknown has many solutions."""
        fields, unknowns = self.now.posed.undetermined
        matters = (fields & self.now.judged).any() or unknowns.any()
        return self.now.posed.freedom if matters else None

    @cached_property
    def clash(self) -> Clash | None:
        now, problem = self.now, self.now.experiment.problem
        probes = now.posed.dimensionless
        if problem.unknowns or (self.roles.data and not problem.linear):
            return None  # about a wrong network, a nonlinear equation need not fit its data
        if not (found := now.posed.shared("clash", lambda: clash(probes))):
            return None
        if self.starts and not clash(probes.without_growth(problem.box.axis("t"))):
            return None
        walls = [
            term.name
            for term in problem.terms
            if problem.region.axes
            and term.name not in self.roles.interior
            and not order(term.pointwise.indices)
        ]
        doubtful = has_a_thin_layer(probes) or sum(found.by_term[n] for n in walls) > _SMALL_HOLE
        if len(problem.box.names) > 3:
            return None if doubtful else found
        # Cells that follow a thin layer or a small hole go on lowering the residual.
        return found if now.ladder.stagnant() and not (doubtful and self.starts) else None

    @cached_property
    def misfit(self) -> dict[str, float]:
        """The data that the equations cannot follow, whatever the unknowns, and by how much."""
        now = self.now
        data = self.roles.data
        untrained = now.state is now.experiment.start.state and now.experiment.own_model is None
        if now.experiment.problem.linear or not data or not self.roles.equations or untrained:
            return {}  # from a random start, the solver can settle far from the data
        if not (level := now.ladder.stagnant()):
            return {}
        firm = max(share for name, share in level.leftover.items() if name not in data)
        left = {name: share for name, share in level.leftover.items() if name in data}
        return {name: share for name, share in left.items() if share > np.maximum(0.02, 3 * firm)}
