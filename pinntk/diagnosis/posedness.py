"""Whether the terms have one solution, many or none."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pinntk.diagnosis.inspection import Inspection
from pinntk.estimates.consistency import Clash, clash, has_a_thin_layer
from pinntk.estimates.identifiability import Freedom, undetermined
from pinntk.estimates.probes import Probes
from pinntk.geometry.box import Face
from pinntk.operators.indices import order
from pinntk.problems.conditions import bare_faces, missing_at_start
from pinntk.problems.roles import Roles

_SMALL_HOLE = 0.1  # the share of a clash on curved walls, which a singularity may explain


@dataclasses.dataclass(frozen=True)
class Posedness:
    """Judged on the problem as linearised about the network `now`."""

    now: Inspection

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.now.setup.problem)

    @cached_property
    def bare_faces(self) -> list[Face]:
        built = self.now.setup.guarantees
        faces = [
            Face(g.axis, high) for g in built for high in (False, True) if g.end in (None, high)
        ]
        return [] if self.now.setup.study.ansatz else bare_faces(self.roles, faces)

    @cached_property
    def missing_at_start(self) -> list[str]:
        setup = self.now.setup
        built = setup.study.ansatz or any(
            g.axis == setup.problem.box.time for g in setup.guarantees
        )
        return [] if built else missing_at_start(self.roles)

    @property
    def starts(self) -> bool:
        """Whether it evolves from initial conditions that are all there."""
        time = self.now.setup.problem.box.time
        return time is not None and self.now.ladder.posing.evolves and not self.missing_at_start

    def _once(self, name: str, find: Callable[[Probes], Any]) -> Any:
        """A linear problem is the same about every network of the study's own kind."""
        now, setup = self.now, self.now.setup
        if not setup.problem.linear or setup.own_model is not None or setup.study.ansatz:
            return find(now.probes)
        if (key := (name, setup.guarantees, now.probes.idle)) not in setup.solved:
            setup.solved[key] = find(now.probes)
        return setup.solved[key]

    @cached_property
    def freedom(self) -> Freedom | None:
        """A change that merely grows from a tiny start is determined, however faintly."""
        if (found := self._once("freedom", undetermined)) is None or not self.starts:
            return found
        still = undetermined(self.now.probes.without_growth(self.now.setup.problem.box.axis("t")))
        return found if still and (still.exact or self.bare_faces) else None

    @cached_property
    def clash(self) -> Clash | None:
        now, problem = self.now, self.now.setup.problem
        measured = (
            set(self.roles.interior) - set(self.roles.equations) if not problem.linear else ()
        )
        if measured or problem.unknowns or not (found := self._once("clash", clash)):
            return None  # about a wrong network, a nonlinear equation need not fit its data
        if self.starts and not clash(now.probes.without_growth(problem.box.axis("t"))):
            return None
        walls = [
            term.name
            for term in problem.terms
            if problem.region.axes
            and term.name not in self.roles.interior
            and not order(term.pointwise.indices)
        ]
        doubtful = (
            has_a_thin_layer(now.probes) or sum(found.by_term[n] for n in walls) > _SMALL_HOLE
        )
        if len(problem.box.names) > 3:
            return None if doubtful else found
        # Cells that follow a thin layer or a small hole go on lowering the residual.
        return found if now.ladder.stagnant() and not (doubtful and self.starts) else None

    @cached_property
    def misfit(self) -> dict[str, float]:
        """The data that the equations cannot follow, whatever the unknowns, and by how much."""
        now = self.now
        data = set(self.roles.interior) - set(self.roles.equations)
        untrained = now.state is now.setup.start.state and now.setup.own_model is None
        if now.setup.problem.linear or not data or not self.roles.equations or untrained:
            return {}  # from a random start, the solver can settle far from the data
        if not (level := now.ladder.stagnant()):
            return {}
        firm = max(share for name, share in level.leftover.items() if name not in data)
        left = {name: share for name, share in level.leftover.items() if name in data}
        return {name: share for name, share in left.items() if share > np.maximum(0.02, 3 * firm)}
