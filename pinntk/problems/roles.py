"""What each term is to a method of training: an equation, an initial condition, or neither."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from pinntk.geometry.box import Face
from pinntk.operators.indices import order
from pinntk.operators.pointwise import Pointwise
from pinntk.problems.problem import Problem
from pinntk.resources import placed
from pinntk.thinning import sample

_PROBED_POINTS = 64


@dataclasses.dataclass(frozen=True)
class Roles:
    problem: Problem

    @functools.cached_property
    def interior(self) -> list[str]:
        """The terms that are not on the edge of the domain."""
        problem, found = self.problem, []
        for term, stated in zip(problem.terms, problem.stated.values(), strict=True):
            on_edge = stated.has_own_points and (
                stated.normals is not None
                or problem.statements[term.name].symbols & set(problem.scope.normals)
                or problem.region.on_edge(np.asarray(term.points, float)).all()
            )
            if not (stated.on or stated.periodic or on_edge):
                found.append(term.name)
        return found

    @property
    def equations(self) -> list[str]:
        """The interior terms that take a derivative."""
        terms = (term for term in self.problem.terms if term.name in self.interior)
        return [term.name for term in terms if order(term.pointwise.indices)]

    def drawn(self, names: list[str]) -> list[str]:
        """Those whose points pinntk chooses."""
        return [name for name in names if not self.problem.stated[name].has_own_points]

    def at_end(self, high: bool) -> list[str]:
        """The terms that state the fields at the first time, or at the last."""
        time, found = self.problem.box.time, []
        for term in self.problem.terms if time is not None else ():
            parts = self.problem.statements[term.name].parts
            if Face(time or 0, high) in (parts or ()) or (
                not parts and self.on_end(term.points, high).all()
            ):
                found.append(term.name)
        return found

    def on_end(self, points: Any, high: bool) -> Bool[np.ndarray, " n"]:
        box = self.problem.box
        time, points = box.axis("t"), np.asarray(points)
        return points[:, time] == points.dtype.type(box.position(Face(time, high)))

    def slopes(self, name: str) -> list[dict[tuple[int, tuple[int, ...]], float]]:
        """For each equation of a term, its typical slope in each (field, derivative) in it."""
        term = self.problem.bare(name)
        rule = term.take(sample(term.count, _PROBED_POINTS)).pointwise
        unknowns = {key: jnp.where(v == 0, 0.1, v) for key, v in self.problem.unknowns.items()}
        table = np.nan_to_num(np.asarray(_slopes(rule, unknowns)))
        sizes = np.copysign(np.abs(table).mean(axis=0), table.sum(axis=0))
        return [
            {(int(f), rule.indices[k]): float(row[f, k]) for f, k in np.argwhere(row)}
            for row in sizes
        ]

    def time_orders(self, names: list[str]) -> set[tuple[int, int]]:
        """Each (field, order in time) in these terms."""
        time = self.problem.box.axis("t")
        rows = (row for name in names for row in self.slopes(name))
        return {(field, index[time]) for row in rows for field, index in row}


@jax.jit
def _slopes(rule: Pointwise, unknowns: dict[str, jax.Array]) -> jax.Array:
    shape = len(jax.tree.leaves(rule)[0]), rule.fields, len(rule.indices)
    return rule.slopes(placed(np.random.default_rng(0).uniform(0.2, 0.8, shape)), unknowns)[0]
