"""The faces and the initial derivatives that an equation could need, and no term states."""

from collections.abc import Collection

import numpy as np

from pinntk.geometry.box import Face
from pinntk.problem.roles import Roles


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
    return [f"{problem.fields[f]}{'_' * bool(n)}{'t' * n} at t = {first:g}" for f, n in lacking]


def bare_faces(roles: Roles, built_in: Collection[Face]) -> list[Face]:
    """Those across which an equation differentiates, and on which no term has a point."""
    problem, covered = roles.problem, set(built_in)
    box, sides = problem.box, problem.box.high - problem.box.low
    used = {index for name in roles.equations for row in roles.slopes(name) for _, index in row}
    axes = [a for a in range(len(sides)) if a != box.time and any(index[a] for index in used)]
    faces = [Face(a, high) for a in axes if a not in problem.region.axes for high in (False, True)]
    for term in (term for term in problem.terms if term.name not in roles.interior):
        for face in faces:
            on = (
                abs(np.asarray(term.points)[:, face.axis] - box.position(face))
                < 1e-6 * sides[face.axis]
            )
            named = face in (problem.statements[term.name].faces or ())
            covered |= {face} if named or on.mean() > 0.1 else set()
    return [face for face in faces if face not in covered]
