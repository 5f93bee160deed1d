"""A problem at the points that the user trains on. Its terms still hold where they are stated."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.errors import InputError, located, suggestion
from pinntk.operators.foreign import Foreign
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm


def trained_at(problem: Problem, points: Mapping[str, Any]) -> Problem:
    """A periodic term takes the points of either end."""
    terms = {term.name: term for term in problem.terms}
    for name, given in points.items():
        if name not in terms:
            raise InputError(f"points: the study has no term {name!r}{suggestion(name, terms)}")
        with located(f"points[{name!r}]"):
            terms[name] = _term(problem, name, given)
    moved = copy.copy(problem)
    moved.terms = list(terms.values())
    moved.exact_points = [np.asarray(term.points, np.float64) for term in moved.terms]
    return moved


def as_points(given: Any, names: tuple[str, ...]) -> np.ndarray:
    try:
        points = np.array(
            given.detach().cpu().numpy() if hasattr(given, "detach") else given, np.float64
        )
    except (TypeError, ValueError):
        points = np.empty(0)
    points = points[:, None] if points.ndim == 1 and len(names) == 1 else points
    if points.shape[1:] != (len(names),) or not points.size or not np.isfinite(points).all():
        raise InputError(
            f"expected finite numbers of shape [count, {len(names)}]: {', '.join(names)}"
        )
    return points


def _term(problem: Problem, name: str, given: Any) -> LossTerm:
    stated, statement, region = problem.stated[name], problem.statements[name], problem.region
    points, normals = as_points(given, problem.box.names), None
    if statement.symbols & set(problem.scope.columns):
        raise InputError("this term reads columns of its own table, so give the points there")
    if stated.periodic:
        axis, count = problem.box.axis(stated.periodic), len(points)
        points = np.tile(points, (2, 1))
        points[:, axis] = np.repeat(problem.box.bounds[stated.periodic], count)
    elif not isinstance(stated.equation, Foreign):
        region.require_inside(points := region.snapped(points, statement.parts))
        normals = region.normals(points, statement.parts)
    return problem.term_at(name, points, normals, {})
