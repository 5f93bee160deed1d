"""The terms on which copies of a network are trained, and those on which they are checked."""

import dataclasses
import functools

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.problem.draws import Draws
from pinntk.problem.terms import LossTerm
from pinntk.training.controls.adaptive import Adaptive
from pinntk.training.objective import Objective, Trainable
from pinntk.util.devices import placed

# Rows of all equations together, and points of one condition, by the number of coordinates.
_ROWS, _ROWS_ELSEWHERE = {1: 600}, 1800
_POINTS, _POINTS_ELSEWHERE = {1: 1, 2: 160}, 600
_MANY_COORDINATES = 40
_MOST_NODES = 40_000  # of the equations' integrals
_POOL = 3  # candidates for each point of an equation
_FIRST_DRAW = 2**29  # a number that no draw of training points reaches


@dataclasses.dataclass(frozen=True)
class FreshTerms:
    """A source of the terms of a `network`'s problem, each with the weight 1.

    Data and conditions at the user's own points stay there. An equation at such points is trained
    between them and checked at them. Every other term is drawn anew.
    """

    network: Approximation

    @functools.cached_property
    def measured(self) -> dict[str, float]:
        """The terms that may be noisy, each with the standard deviation that the study states.

        A condition or an equation that a formula states is exact, whatever its misfit looks like.
        """
        problem, roles, found = self.network.problem, self.network.reference.roles, {}
        for name, term in problem.stated.items():
            reads_a_column = problem.statements[name].symbols & set(problem.scope.columns)
            is_reading = name in roles.data or (reads_a_column and name not in roles.equations)
            if term.noise or (term.has_own_points and is_reading):
                found[name] = term.noise
        return found

    @functools.cached_property
    def _fixed(self) -> set[str]:
        """The terms that are known at their training points alone."""
        held_out, roles = self.network.problem.held_out, self.network.reference.roles
        return {*self.measured, *roles.data, *held_out.fixed}

    @functools.cached_property
    def checks(self) -> list[LossTerm]:
        """The terms at points on which no copy is trained, where they have such points."""
        problem = self.network.problem
        pairs = zip(problem.held_out.terms, problem.terms, strict=True)
        return [_unweighted(held if held.name in self._drawn else own) for held, own in pairs]

    @functools.cached_property
    def first(self) -> list[LossTerm]:
        """The terms that stay where they are, with the others at any points."""
        problem = self.network.problem
        pairs = zip(problem.held_out.terms, problem.terms, strict=True)
        return [_unweighted(own if own.name in self._fixed else held) for held, own in pairs]

    def redrawn(self, objective: Objective, state: Trainable, draw: int) -> Objective:
        """The objective at new points, which crowd where the equations' residual is large."""
        draw += _FIRST_DRAW
        if self._adaptive.names:
            chosen = self._adaptive.update(objective, state, (draw, None))
            objective = self._adaptive.apply(objective, chosen)
        conditions = [self._draws.term(name, draw, by) for name, by in self._conditions.items()]
        terms = objective.with_terms(conditions).terms
        return dataclasses.replace(
            objective,
            terms=list(map(_unweighted, terms)),
            held_out=list(map(_unweighted, objective.held_out)),
        )

    @property
    def _share(self) -> float:
        """The share of the usual rows. Each costs more with every coordinate."""
        return min(max(_MANY_COORDINATES / len(self.network.problem.box.names), 0.5), 1)

    @functools.cached_property
    def _draws(self) -> Draws:
        return Draws(self.network.reference.problem)

    @functools.cached_property
    def _drawn(self) -> list[str]:
        names = self.network.reference.roles.drawn(list(self.network.problem.stated))
        return [name for name in names if name not in self._fixed]

    @functools.cached_property
    def _adaptive(self) -> Adaptive:
        problem, inside = self._draws.problem, self.network.reference.roles.interior
        names = [name for name in self._drawn if name in inside]
        stated = sum(len(term) for term in problem.terms if term.name in names)
        scale = self._share * _ROWS.get(len(problem.box.names), _ROWS_ELSEWHERE) / max(stated, 1)
        nodes = sum(term.node_count for term in problem.terms if term.name in names)
        scale = min(scale, _MOST_NODES / max(nodes, 1))
        return Adaptive(0, self._draws, names, scale, _POOL, power=1.0, floor=1.0)

    @functools.cached_property
    def _conditions(self) -> dict[str, float]:
        """The drawn conditions, each with the factor on its stated points."""
        problem = self._draws.problem
        points = self._share * _POINTS.get(len(problem.box.names), _POINTS_ELSEWHERE)
        return {
            term.name: 1 if points == 1 else points / term.count / term.pointwise.equations**0.5
            for term in problem.terms
            if term.name in self._drawn and term.name not in self._adaptive.names
        }


def _unweighted(term: LossTerm) -> LossTerm:
    return dataclasses.replace(term, weight=placed(np.float64(1)))
