"""Lower weights for the few rows at which an equation's coefficients blow up."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.operators.indices import Index
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective, StepControl
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree

_HIGHEST = 30.0  # times the median size of an equation's rows
_SWITCHED_OFF = 1e-10  # of the size that a hundredth of them exceed


class Peak(NamedTuple):
    """The largest row of a `term`, at a `place` where it is some `factor` above the usual size.

    `derivative` has the largest coefficient there. The equation has so many `rows` above their
    ceiling, and they make up this `share` of its squared coefficients.
    """

    term: str
    derivative: tuple[int, Index]  # a field, and its orders along the axes
    place: Float[np.ndarray, " dim"]
    factor: float
    rows: int
    share: float


@pytree
@dataclasses.dataclass(frozen=True)
class Ceiling(StepControl):
    """A step control that scales a row down until its coefficients are under a ceiling.

    Near a pole or an axis, a factor such as 1/r² makes a few rows outweigh all others together,
    and least squares then fits those rows alone. At a joint, the flux of a stiff material would
    outweigh the value likewise, so its equations share the lowest ceiling. Scaling a row does not
    change the solution.

    Attributes:
        ceilings: by term, the largest size that a row of each equation keeps.
        lengths: the sides of the domain, in which derivatives are measured.
        unknowns: the values at which the coefficients are taken.
    """

    ceilings: dict[str, Any]
    lengths: Any
    unknowns: dict[str, Any]

    @classmethod
    def where_needed(cls, roles: Roles) -> tuple["Ceiling", ...]:
        """The control for a problem, or none if all of its rows are under their ceilings."""
        problem, ceilings = roles.problem, {}
        dtype = problem.terms[0].weight.dtype
        lengths = np.asarray(problem.box.high - problem.box.low, dtype)
        unknowns = {name: np.asarray(k or 1, dtype) for name, k in problem.unknowns.items()}
        for term in problem.terms:
            is_joint = problem.statements[term.name].joint is not None
            if not (is_joint or term.name in roles.equations) or _has_constant_coefficients(term):
                continue
            sizes = np.asarray(cheaply(_row_sizes, term, lengths, unknowns))
            materials = _materials(term, problem)
            usual = [max(_typical(rows[own]) for own in materials) for rows in sizes]
            highest = [min(usual)] * len(usual) if is_joint else [_HIGHEST * one for one in usual]
            ceiling = np.array(highest, dtype)[:, None]
            if (sizes > ceiling).any():
                ceilings[term.name] = ceiling
        return (cls(ceilings, lengths, unknowns),) if ceilings else ()

    def highest(self, term: LossTerm) -> "Peak":
        """The row of a `term` that is furthest above its ceiling."""
        parts = np.asarray(_part_sizes(term, self.lengths, self.unknowns), np.float64)
        heights = parts.sum(axis=(2, 3)) / self.ceilings[term.name].T
        point, equation = np.unravel_index(heights.argmax(), heights.shape)
        field, index = np.unravel_index(parts[point, equation].argmax(), parts.shape[2:])
        over = heights[:, equation] > 1
        return Peak(
            term=term.name,
            derivative=(int(field), term.pointwise.indices[index]),
            place=np.asarray(term.points)[point],
            factor=_HIGHEST * heights.max(),
            rows=int(over.sum()),
            share=np.sum(heights[over, equation] ** 2) / np.sum(heights[:, equation] ** 2),
        )

    def weigh(self, objective: Objective, rows: list[Array]) -> list[Any]:
        return [self._factors(t) if t.name in self.ceilings else 1 for t in objective.terms]

    def _factors(self, term: LossTerm) -> Float[Array, " rows"]:
        sizes, ceiling = _row_sizes(term, self.lengths, self.unknowns), self.ceilings[term.name]
        return jnp.ravel(ceiling / jnp.maximum(sizes, ceiling)) ** 2


def _has_constant_coefficients(term: LossTerm) -> bool:
    """Whether all rows of each equation are alike, which is seen without compiling anything."""
    is_plain = term.pointwise.linear and not term.sums
    return is_plain and not np.ptp(np.asarray(term.pointwise.data[0]), axis=0).any()


def _materials(term: LossTerm, problem: Problem) -> list[np.ndarray]:
    """The masks of a term's points in each network's part. A stiff material is no pole."""
    if problem.space.pieces is None:
        return [np.ones(term.count, bool)]
    parts = problem.space.pieces(np.asarray(term.points, np.float64))
    return [(parts == part).all(axis=1) for part in np.unique(parts, axis=0)]


def _typical(sizes: np.ndarray) -> float:
    """The median size of an equation's rows, without those at which a mask switches it off."""
    in_force = sizes[sizes > _SWITCHED_OFF * np.quantile(sizes, 0.99)]
    return float(np.median(in_force)) if len(in_force) else 1.0


@jax.jit
def _row_sizes(
    term: LossTerm, lengths: Array, unknowns: dict[str, Any]
) -> Float[Array, "equations points"]:
    """The sum of the parts of each row."""
    return _part_sizes(term, lengths, unknowns).sum(axis=(2, 3)).T


@jax.jit
def _part_sizes(
    term: LossTerm, lengths: Array, unknowns: dict[str, Any]
) -> Float[Array, "points equations fields indices"]:
    """|coefficient| / length^order of each derivative, where the fields and derivatives are 1."""
    rule = term.pointwise
    ones = jnp.ones((len(term.points), rule.fields, len(rule.indices)), term.points.dtype)
    coefficients = jnp.nan_to_num(term.local_tangent(ones, unknowns)[1], posinf=0, neginf=0)
    per_length = jnp.prod(lengths ** -np.array(rule.indices, term.points.dtype), axis=1)
    return jnp.abs(coefficients * per_length)
