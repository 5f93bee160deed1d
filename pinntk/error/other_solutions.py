"""Looks for other solutions of a nonlinear problem than the one that the network is near.

The splines start from multiples of the network. Newton's method mostly leads them back to the known
solution, which ends that search. Where it converges to something else, that is another solution.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from pinntk.error.accuracy import Accuracy
from pinntk.error.splines.mesh_level import MeshLevel
from pinntk.error.thresholds import THRESHOLDS

_MULTIPLES = 4.0, 16.0, 0.25, -1.0
_MOST_LEVELS = 5

Fields = Float[np.ndarray, "fields points"]


def other_solutions(accuracy: Accuracy) -> list[Fields]:
    """The other solutions that were found, at the test points. There may be more."""
    estimate, formulation = accuracy.estimate, accuracy.formulation
    if not estimate.confirmed:
        return []
    met = [] if estimate.elsewhere is None else [estimate.elsewhere]
    found = [
        one for one in met if distance(one, accuracy.best, accuracy) > THRESHOLDS.other_solution
    ]
    if not formulation.may_have_branches or formulation.problem.local or formulation.roles.data:
        return found
    for multiple in _MULTIPLES:
        solution = _solved_from(multiple, accuracy, [accuracy.best, *found])
        if solution is not None:
            found.append(solution)
    return found


def _solved_from(multiple: float, accuracy: Accuracy, known: list[Fields]) -> Fields | None:
    """The solution that the splines reach from a `multiple` of the network, unless it is known."""
    solver = dataclasses.replace(accuracy.spline_solver, model=accuracy.network.times(multiple))

    def is_known(level: MeshLevel) -> bool:
        fields = level.values * solver.norm.units[:, None]
        return any(distance(fields, one, accuracy) < THRESHOLDS.other_solution for one in known)

    if any(map(is_known, itertools.islice(solver.levels(), _MOST_LEVELS))):
        return None
    solved = solver.solution(lambda _: True, _MOST_LEVELS)
    return solved and solved.level.values * solver.norm.units[:, None]


def distance(other: Fields, solution: Fields, accuracy: Accuracy) -> float:
    """How far the judged fields of an `other` solution are from `solution`, against its size."""
    norm, weights = accuracy.formulation.norm, accuracy.field_weights[:, None]
    size = np.linalg.norm(weights * norm.visible(solution))
    other = accuracy.network.reference.signed(other, solution)
    return float(np.linalg.norm(weights * norm.visible(other - solution)) / (size or 1e-300))
