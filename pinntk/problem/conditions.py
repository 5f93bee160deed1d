"""The faces and the initial derivatives that an equation could need, and no term states."""

import contextlib
from collections.abc import Collection, Sequence

import numpy as np
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry.box import Face
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.problem.statement import expressions
from pinntk.util.sampling import sample

_TRIED_POINTS, _WALL_POINTS = 32, 256
_NEAR = 0.1  # of the domain's sides
_NEIGHBOURS = 4  # from which the spacing of points is measured


def missing_at_start(roles: Roles, built_in: Collection[tuple[int, int]]) -> list[str]:
    """The initial conditions that are needed and not stated, such as "u_t at t = 0".

    The model itself fixes those that are `built_in`, each given as (field, order in time).
    """
    problem = roles.problem
    if problem.box.time is None or any(term.periodic == "t" for term in problem.stated.values()):
        return []
    orders = roles.time_orders(roles.equations)
    needed = {(field, lower) for field, order in orders for lower in range(order)}
    stated = roles.time_orders(roles.at_end(high=False)) | set(built_in)
    # A condition at the last time may stand in for one at the first.
    lacking = sorted(needed - stated)[len(roles.time_orders(roles.at_end(high=True))) :]
    first = problem.box.bounds["t"][0]
    return [f"{_derivative(problem.fields[f], n)} at t = {first:g}" for f, n in lacking]


def too_few_in_time(roles: Roles, built_in: Collection[tuple[int, int]] | None) -> bool:
    """Whether an evolution has fewer conditions in time than its order, and nothing in their place.

    The conditions are only counted, since one on u_t may stand for one on a second field v = u_t.
    Data or an algebraic equation may make up for any number of them.
    """
    problem = roles.problem
    stated = roles.at_end(high=False) + roles.at_end(high=True)
    if roles.data or roles.constraints or set(problem.held_out.fixed) - set(stated):
        return False
    time = problem.box.axis("t")
    rows = [row for name in roles.equations for row in roles.slopes(name)]
    if any(not any(map(sum, (index for _, index in row))) for row in rows):  # an algebraic one
        return False
    by_equation = sum(max((index[time] for _, index in row), default=0) for row in rows)
    orders = roles.time_orders(roles.equations)
    by_field = len({(field, lower) for field, order in orders for lower in range(order)})
    given = sum(len(roles.slopes(name)) for name in stated) + len(built_in or ())
    return given < min(by_equation, by_field)


def fixed_by_ansatz(roles: Roles, points: np.ndarray) -> set[tuple[int, int]]:
    """Each (field, order in time) that an ansatz fixes at the first or at the last time."""
    problem, found = roles.problem, set()
    time = problem.box.axis("t")
    points = points[sample(len(points), _TRIED_POINTS)]

    def response(formula: str, at: np.ndarray) -> float:
        slopes = problem.space.term_of(expressions([formula], problem.scope), at).pointwise.data[0]
        return float(np.abs(slopes).max())

    for field, order in roles.time_orders(roles.equations):
        for lower in range(order):
            formula = _derivative(problem.fields[field], lower)
            for end in problem.box.bounds["t"]:
                moved = np.where(np.arange(points.shape[1]) == time, end, points)
                with contextlib.suppress(InputError):  # the ansatz is not defined there
                    if response(formula, moved) <= 1e-9 * response(formula, points):
                        found.add((field, lower))
    return found


def _derivative(field: str, order: int) -> str:
    """The name of a field's derivative in time, such as "u_tt"."""
    return f"{field}_{'t' * order}" if order else field


def bare_faces(roles: Roles, built_in: Collection[Face]) -> list[Face]:
    """The faces across which an equation differentiates, and on which no term has a point."""
    problem = roles.problem
    across = [axis for axis, orders in _orders_by_axis(roles).items() if any(orders.values())]
    axes = [axis for axis in across if axis not in problem.region.axes]
    faces = [Face(axis, high) for axis in axes for high in (False, True)]
    return [face for face in faces if face not in built_in and not _conditions_on(face, roles)]


def has_a_half_stated_face(roles: Roles) -> bool:
    """Whether a face has conditions, but fewer than the fields that are of second order across it.

    The usual case is an outlet at which only the pressure is given.
    """
    for axis, orders in _orders_by_axis(roles).items():
        needed = sum(order > 1 for order in orders.values())
        if any(0 < _conditions_on(Face(axis, high), roles) < needed for high in (False, True)):
            return True
    return False


def _orders_by_axis(roles: Roles) -> dict[int, dict[int, int]]:
    """For each axis of space, the highest order in which the equations differentiate each field."""
    used = {key for name in roles.equations for row in roles.slopes(name) for key in row}
    return {
        axis: dict(sorted((field, index[axis]) for field, index in used))
        for axis in roles.problem.box.space
    }


def _conditions_on(face: Face, roles: Roles) -> int:
    """The number of equations in all terms that name this face, or have many points on it."""
    problem, count = roles.problem, 0
    side = np.ptp(problem.box.bounds[problem.box.names[face.axis]])
    for term, points in zip(problem.terms, problem.exact_points, strict=True):
        if term.name in roles.interior:
            continue
        gaps = np.abs(points[:, face.axis] - problem.box.position(face))
        is_named = face in (problem.statements[term.name].faces or ())
        if is_named or np.mean(gaps < 1e-6 * side) > 0.1:
            count += term.pointwise.equations
    return count


def bare_share(problem: Problem, conditions: Sequence[np.ndarray]) -> float:
    """The share of a region's boundary that is far from the points of each of its `conditions`.

    A wall on which an ansatz fixes a field is not bare.
    """
    box, random = problem.box, np.random.default_rng(0)
    wall = problem.region.sample(["boundary"], _WALL_POINTS, "sobol", random)[0]
    bare = np.ones(len(wall), bool)
    space = box.space
    sides = (box.high - box.low)[space]
    for points in conditions:
        if box.time is not None:  # an initial condition is none on a wall
            points = points[points[:, box.time] > box.low[box.time]]
        if len(points):
            bare &= ~_is_among(wall[:, space] / sides, np.unique(points[:, space] / sides, axis=0))
    gains = np.abs(np.asarray(problem.solution_term(wall).pointwise.data[0])).sum(axis=(2, 3))
    return float(np.mean(bare & (gains > 1e-6 * gains.max(axis=0, initial=1e-6)).all(axis=1)))


def _is_among(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each of `places` is near one of `points`, for the spacing that these have there.

    The spacing is a local one, since the points on a small hole are far denser than the others.
    """
    tree = KDTree(points)
    distances, nearest = tree.query(places)
    if len(points) <= 2 * _NEIGHBOURS:
        return distances <= _NEAR
    spacings = tree.query(points[nearest], k=_NEIGHBOURS + 1)[0][:, -1]
    return distances <= np.maximum(_NEAR, 2 * spacings)
