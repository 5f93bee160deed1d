"""Which way in time a problem is solved: away from the conditions that it states."""

import enum

import numpy as np

from pinntk.problem.roles import Roles


class Direction(enum.Enum):
    """The way in time that a field evolves: from its first time, its last, or both."""

    forwards = enum.auto()
    backwards = enum.auto()
    inwards = enum.auto()


def directions(roles: Roles) -> list[Direction]:
    """The direction of each field. One with no condition of its own follows the others."""
    fields = range(len(roles.problem.fields))
    if roles.problem.box.time is None:
        return [Direction.forwards for _ in fields]
    needed = roles.time_orders(roles.equations)
    first, last = (_stated(roles, high) for high in (False, True))
    found = {}
    for field in fields:
        order = max((n for f, n in needed if f == field), default=0)
        if not order or not (first[field] or last[field]):
            continue
        if first[field] >= order or not last[field]:
            found[field] = Direction.forwards
        elif last[field] >= order or not first[field]:
            found[field] = Direction.backwards
        else:
            found[field] = Direction.inwards
    if found:
        backwards = set(found.values()) == {Direction.backwards}
    else:
        backwards = _diffuses_backwards(roles)
    usual = Direction.backwards if backwards else Direction.forwards
    return [found.get(field, usual) for field in fields]


def runs_backwards(roles: Roles) -> bool:
    """Whether every field evolves from the last time to the first."""
    return set(directions(roles)) == {Direction.backwards}


def _stated(roles: Roles, high: bool) -> list[int]:
    """The number of time derivatives of each field that a term or an ansatz fixes at one end."""
    problem = roles.problem
    orders = roles.time_orders(roles.at_end(high))
    if any(term.gains is not None for term in problem.terms):
        inside = problem.test_points()[::16]
        at_end = inside.copy()
        at_end[:, problem.box.axis("t")] = problem.box.bounds["t"][high]
        usual, there = (np.abs(problem.space.gains(some)).max(axis=0) for some in (inside, at_end))
        orders |= {(int(field), 0) for field in np.flatnonzero(there < 1e-6 * usual)}
    return [sum(f == field for f, _ in orders) for field in range(len(problem.fields))]


def _diffuses_backwards(roles: Roles) -> bool:
    """Whether an equation is like u_t + u_xx = 0, which is well posed from the last time only.

    That decides where the conditions are built into the user's own model.
    """
    time = roles.problem.box.axis("t")
    for row in (row for name in roles.equations for row in roles.slopes(name)):
        rates = {f: slope for (f, index), slope in row.items() if sum(index) == index[time] == 1}
        for (field, index), slope in row.items():
            curves = sum(index) == max(index) == 2 and not index[time]
            if curves and slope * rates.get(field, 0) > 0:
                return True
    return False
