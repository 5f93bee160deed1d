"""What each term is in its problem: an equation, an algebraic constraint, a condition or data."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from pinntk.geometry.box import Face
from pinntk.operators.indices import order
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm
from pinntk.util.devices import placed
from pinntk.util.sampling import sample

_PROBED_POINTS = 64
_EXACT = re.compile(r"\bexact\s*\(")


@dataclasses.dataclass(frozen=True)
class Roles:
    """The names of a problem's terms, sorted by what they do.

    A term on the edge of the domain is a condition. An `interior` term is one of the differential
    `equations`, one of the algebraic `constraints`, or `data`.
    """

    problem: Problem
    _slopes_by_term: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)

    @functools.cached_property
    def interior(self) -> list[str]:
        """The terms that are not on the edge of the domain, nor on a joint, and are no totals."""
        problem = self.problem
        found = []
        for term, stated in zip(problem.terms, problem.stated.values(), strict=True):
            statement = problem.statements[term.name]
            on_edge = stated.has_own_points and (
                stated.normals is not None
                or statement.symbols & set(problem.scope.normals)
                or problem.region.on_edge(np.asarray(term.points, float)).all()
            )
            if not (stated.on or stated.periodic or on_edge or statement.is_total):
                found.append(term.name)
        return found

    @property
    def equations(self) -> list[str]:
        """The interior terms that take a derivative or an integral."""
        terms = (term for term in self.problem.terms if term.name in self.interior)
        return [
            term.name for term in terms if order(term.pointwise.indices) or self._is_integral(term)
        ]

    def _is_integral(self, term: LossTerm) -> bool:
        """Whether a term is an integral equation. At the user's own points, integrals are data."""
        return bool(term.sums) and not self.problem.stated[term.name].has_own_points

    @functools.cached_property
    def constraints(self) -> list[str]:
        """The algebraic equations, such as p = 2*u, which hold everywhere as an equation does.

        Such a term takes no derivative, has drawn points, and does not read the exact solution.
        It relates two fields, or else it is about a field that no differential equation has.
        """
        algebraic = [name for name in self.drawn(self.interior) if name not in self.equations]
        if not algebraic:
            return []
        evolved = {field for name in self.equations for field in self.fields_of(name)}
        found = []
        for name in algebraic:
            formulas = self.problem.stated[name].equation
            if self.equations and not callable(formulas) and any(map(_EXACT.search, formulas)):
                continue
            relates = any(len({field for field, _ in row}) > 1 for row in self.slopes(name))
            if relates or not self.fields_of(name) <= evolved:
                found.append(name)
        return found

    @property
    def data(self) -> list[str]:
        """The interior terms that are observations, even if the study only counts their points."""
        return [name for name in self.interior if name not in self.equations + self.constraints]

    def fields_of(self, name: str) -> set[int]:
        """The numbers of the fields that a term uses."""
        return {field for row in self.slopes(name) for field, _ in row}

    def drawn(self, names: list[str]) -> list[str]:
        """The terms among `names` whose points pinntk chooses."""
        return [name for name in names if not self.problem.stated[name].has_own_points]

    def at_end(self, high: bool) -> list[str]:
        """The terms that state the fields at the first time, or at the last."""
        time = self.problem.box.time
        if time is None:
            return []
        found = []
        for term in self.problem.terms:
            parts = self.problem.statements[term.name].parts
            is_there = Face(time, high) in parts if parts else self.on_end(term.points, high).all()
            if is_there:
                found.append(term.name)
        return found

    def on_end(self, points: Any, high: bool) -> Bool[np.ndarray, " n"]:
        """Whether each point lies at the first time, or at the last if `high`."""
        box = self.problem.box
        time = box.axis("t")
        points = np.asarray(points)
        return points[:, time] == points.dtype.type(box.position(Face(time, high)))

    def slopes(self, name: str) -> list[dict[tuple[int, tuple[int, ...]], float]]:
        """The typical slope of each of a term's equations, by the (field, derivative) it uses."""
        if name not in self._slopes_by_term:
            self._slopes_by_term[name] = self._typical_slopes(name)
        return self._slopes_by_term[name]

    def _typical_slopes(self, name: str) -> list[dict[tuple[int, tuple[int, ...]], float]]:
        term = self.problem.bare(name)
        some, rule = term.take(sample(term.count, _PROBED_POINTS)), term.pointwise
        table = np.nan_to_num(generic_slopes(some, self.problem.unknowns))
        sizes = np.copysign(np.abs(table).mean(axis=0), table.sum(axis=0))
        return [
            {(int(f), rule.indices[k]): float(row[f, k]) for f, k in np.argwhere(row)}
            for row in sizes
        ]

    def time_orders(self, names: list[str]) -> set[tuple[int, int]]:
        """The pairs (field, order of its time derivative) that these terms use."""
        time = self.problem.box.axis("t")
        rows = (row for name in names for row in self.slopes(name))
        return {(field, index[time]) for row in rows for field, index in row}


def generic_slopes(
    term: LossTerm, unknowns: Mapping[str, Any], size: float = 1.0
) -> Float[np.ndarray, "points equations fields indices"]:
    """The slopes of residuals in the fields' derivatives, at random fields of about this `size`."""
    rule = term.pointwise
    if rule.linear and not term.sums:
        return np.asarray(rule.data[0])
    shape = term.count, rule.fields, len(rule.indices)
    values = size * np.random.default_rng(0).uniform(0.2, 0.8, shape)
    nonzero = {name: placed(np.float64(float(value) or 0.1)) for name, value in unknowns.items()}
    return np.asarray(term.local_tangent(placed(values), nonzero)[1])
