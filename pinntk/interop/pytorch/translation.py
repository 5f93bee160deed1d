"""Sorts a user's PyTorch term by the points that each of its residuals depends on.

A residual that depends on one point is a differential operator there. One that compares two
opposite points of the domain is a periodic condition. Any other is refused.
"""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry.box import Box
from pinntk.geometry.region import Region
from pinntk.interop.placement import snapped
from pinntk.interop.pytorch.operator import BoundOperator, Operator
from pinntk.interop.pytorch.reach import NONE, SEVERAL, Reach, generic_unknowns
from pinntk.interop.pytorch.stand_in import ELSEWHERE, nearest
from pinntk.interop.pytorch.term import Term
from pinntk.operators import indices as multi
from pinntk.util import limits

_COUPLED = (
    "one of its residuals depends on several points, as a mean, a sum or an integral does. Return "
    "the residual at each point, before it is squared and averaged. Two points may be compared "
    "only in a periodic condition that is a term of its own, and has constant coefficients"
)
_SQUARED = "it returns squared residuals, which pinntk would square again. Return r, and not r**2"
_DETACHED = (
    "its gradient is not that of its values, so training would not follow its kernel. Remove any "
    "detach, no_grad or item, and give each autograd.grad create_graph=True"
)


@dataclasses.dataclass(frozen=True)
class Translation:
    """A term as the sum of its `operators`.

    That is one, or for a condition that is `periodic` in a coordinate, one for each end.
    """

    operators: list[Operator]
    periodic: str | None = None

    def periodic_table(self, box: Box, fields: tuple[str, ...]) -> dict[str, Any]:
        """The table of the periodic term that it is."""
        low = self.operators[0]
        formulas = []
        for slopes in _at_zero(low).slopes[0]:
            parts = [
                f"({float(slopes[field, k])!r})*{_derivative(fields[field], low.indices[k], box)}"
                for field, k in np.argwhere(slopes)
            ]
            formulas.append(" + ".join(parts))
        return {"periodic": self.periodic, "match": formulas, "points": len(low.points)}


def translated(term: Term, given: np.ndarray, box: Box, fields: int) -> Translation:
    """The translation of a term that is trained at the points `given`."""
    sites = _sites(term, given, box, fields)
    reach = Reach(term, given, sites, fields)
    if not reach.has_true_slopes():
        raise InputError(_DETACHED)
    by_row = reach.site_of_each_row()

    def bound(places: np.ndarray) -> BoundOperator:
        return BoundOperator(term, snapped(sites[places], box), fields, given, sites, places)

    if (by_row != SEVERAL).all():
        own = nearest(sites, given)[0]
        places = _by_point(by_row, own)
        is_at_its_points = np.array_equal(sites[places], given) and len(given) > 1
        operator = (is_at_its_points and _free(term, given, fields)) or bound(places)
        if operator.is_a_square():
            raise InputError(_SQUARED)
        return Translation([operator])

    inside = snapped(sites, box)
    for axis, name in enumerate(box.names):
        ends = [inside[:, axis] == end[axis] for end in (box.low, box.high)]
        by_end = [reach.site_of_each_row(among) for among in ends]
        is_paired = np.min(by_end) >= 0
        if is_paired and (reach.site_of_each_row(~(ends[0] | ends[1])) == NONE).all():
            low, high = (bound(_by_point(rows)) for rows in by_end)
            if _are_periodic(low, high, axis):
                return Translation([low, high], name)
    raise InputError(_COUPLED)


def _sites(term: Term, given: np.ndarray, box: Box, fields: int) -> np.ndarray:
    """The distinct points at which a term calls the module: its own, or some on the edge."""
    called_at = term.watched(given, fields)[0]
    if not len(called_at):
        raise InputError("it never calls the module that was given. Call that, and not a copy")
    numbers, is_own = nearest(given, called_at)
    others = snapped(called_at[~is_own], box)
    is_inside = ((box.low <= others) & (others <= box.high)).all()
    if not (is_inside and Region(box).on_edge(others).all()):
        raise InputError(ELSEWHERE)
    return np.unique(np.concatenate([given[numbers[is_own]], others]), axis=0)


def _by_point(by_row: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
    """The site of each point, if the rows are several equations at the same points, or of each row.

    `own` are the sites of the given points, which are tried first. A row that depends on no site,
    as under a mask, goes with any.
    """
    if own is not None and not len(by_row) % len(own):
        table = by_row.reshape(-1, len(own))
        if ((table == own) | (table == NONE)).all() and len(table) <= limits.EQUATIONS:
            return own
    for equations in range(min(len(by_row), limits.EQUATIONS), 1, -1):
        if not len(by_row) % equations:
            table = by_row.reshape(equations, -1)
            if (table == table[0]).all():
                return np.maximum(table[0], 0)
    return np.maximum(by_row, 0)


def _free(term: Term, given: np.ndarray, fields: int) -> Operator | None:
    """The term as an operator for any points, unless it holds data for its own."""
    for batch in (None, len(given)):
        with contextlib.suppress(InputError):
            operator = Operator(term, given, fields, batch)
            if operator.is_the_same_anywhere():
                return operator
    return None


def _are_periodic(low: Operator, high: Operator, axis: int) -> bool:
    """Whether the sum of these is L u at one end less L u at the other, with the same constants."""
    if not (low.linear and high.linear and low._shape == high._shape):
        return False
    starts, ends = (np.delete(end.points, axis, axis=1) for end in (low, high))
    if starts.shape != ends.shape or not np.allclose(starts, ends, rtol=1e-9, atol=0):
        return False
    first, second = _at_zero(low), _at_zero(high)
    is_constant = np.allclose(first.slopes, first.slopes[0], rtol=1e-12, atol=0)
    is_opposite = np.allclose(first.slopes, -second.slopes, rtol=1e-12, atol=0)
    return is_constant and is_opposite and not first.residuals.any()


def _at_zero(operator: Operator) -> Any:
    zero = np.zeros((len(operator.points), operator.fields, len(operator.indices)))
    return operator.tangent(operator.keys(operator.points), zero, generic_unknowns(operator.code))


def _derivative(field: str, index: multi.Index, box: Box) -> str:
    for name, order in zip(box.names, index, strict=True):
        field = f"diff({field}, {name}, {order})" if order else field
    return field
