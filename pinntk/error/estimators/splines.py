"""Estimates the error as the network's distance from a solution on adaptive splines."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn, to_first_order
from pinntk.error.formulation import Formulation
from pinntk.error.growth import may_hide_growth
from pinntk.error.quadrature import root_mean_squares
from pinntk.error.splines.mesh_level import MeshLevel
from pinntk.error.splines.refinement import ConvergedLevel
from pinntk.error.thresholds import THRESHOLDS
from pinntk.errors import InputError
from pinntk.problem.conditions import has_a_half_stated_face

_NEGLIGIBLE = 1e-6  # of a field or an unknown


class Splines(Estimator):
    """Solves the whole problem again on ever finer meshes, in up to three coordinates."""

    def turn(self, formulation: Formulation) -> Turn:
        """In three coordinates, copies are quicker unless there is one linear equation."""
        problem = formulation.problem
        is_simple = problem.linear and len(problem.fields) == 1
        return Turn.USUAL if is_simple or len(problem.box.names) < 3 else Turn.LATE

    def is_worth_trying(self, formulation: Formulation, so_far: Sequence[ErrorEstimate]) -> bool:
        """Where a face is short of conditions, all meshes can agree on one of many solutions."""
        built_in = formulation.built_in
        has_more = formulation.roles.data or built_in.ansatz or built_in.face_constraints
        return bool(has_more) or not has_a_half_stated_face(formulation.roles)

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        def is_enough(solved: ConvergedLevel) -> bool:
            is_fine = _is_fine_enough(solved, formulation)
            return is_fine and not may_hide_growth(_estimate(solved, formulation), formulation)

        solved = formulation.spline_solver.solution(is_enough)
        if solved is None:
            return None
        found = _estimate(solved, formulation)
        return to_first_order(found, formulation) if formulation.problem.local else found


def _estimate(solved: ConvergedLevel, formulation: Formulation) -> ErrorEstimate:
    solver, fields = formulation.spline_solver, len(formulation.fields)
    level, margins = solved.level, solved.margins
    distance = _distance(level, formulation)
    if _has_a_condition_with_gaps(formulation):
        open_by = THRESHOLDS.spline_between_points * level.sizes
        margins = margins.copy()
        margins[:fields] += np.minimum(np.linalg.norm(distance, axis=1), open_by)
    pairs = zip(level.unknowns.items(), margins[fields:], strict=True)
    found = ErrorEstimate(
        distance.ravel(),
        relative_residual=level.largest_residual,
        margins=margins[:fields],
        converged=True,
        unknowns={name: (float(value), float(margin)) for (name, value), margin in pairs},
        noise=level.noise,
        noise_std=level.noise_std[:fields],
        steepest=level.steepest,
        on_mesh=_sizes_on_mesh(level, formulation),
    )
    # A solver that is shared has the units of the network that it was made for.
    return found.in_units(solver.norm.units / formulation.units.fields)


def _has_a_condition_with_gaps(formulation: Formulation) -> bool:
    """Whether a condition along a face or a wall is known only at its own points."""
    problem, inside = formulation.problem, formulation.roles.interior
    fixed = (term for term in problem.terms if term.name in problem.held_out.fixed)
    has_one = any(term.name not in inside and term.count > 1 for term in fixed)
    return has_one and len(problem.box.names) > 1


def _distance(level: MeshLevel, formulation: Formulation) -> Float[np.ndarray, "fields points"]:
    """The network less the spline solution, in the solver's units."""
    norm = formulation.spline_solver.norm
    gap = formulation.fields / norm.units[:, None] - level.values
    return norm.project_error(gap.ravel()).reshape(gap.shape)


def _is_fine_enough(solved: ConvergedLevel, formulation: Formulation) -> bool:
    """Whether the splines' own error is small against that of every field and unknown."""
    level, bounds = solved
    fields, points = formulation.fields.shape
    shifts = [abs(level.unknowns[name] - x) for name, x in formulation.stated.unknowns.items()]
    errors = np.append(np.linalg.norm(_distance(level, formulation), axis=1), shifts)
    sizes = np.append(level.sizes, np.abs([*level.unknowns.values()]))
    to_resolve = np.maximum(np.minimum(errors, sizes / 5), level.noise_std)
    sharp = bounds <= THRESHOLDS.spline_margin * to_resolve + _NEGLIGIBLE * sizes
    as_good_as_zero = THRESHOLDS.spline_zero * errors + _NEGLIGIBLE * np.sqrt(points)
    zero = np.maximum(sizes, bounds) <= as_good_as_zero
    return bool(sharp[fields:].all() and (sharp | zero)[:fields].all())


def _sizes_on_mesh(
    level: MeshLevel, formulation: Formulation
) -> Float[np.ndarray, "2 fields"] | None:
    """The root mean square of each field's error and solution, by quadrature over the mesh.

    The mesh follows thin features, which the test points can miss.
    """
    norm, problem = formulation.spline_solver.norm, formulation.spline_solver.spline_problem
    if level.quadrature is None:
        return None
    points, volumes, splines = level.quadrature
    try:
        gains, offsets = problem.ansatz(points)
    except InputError:  # an ansatz may be known at its own points only
        return None
    error = gains * (problem.network(points, formulation.network.model) - splines)
    solution = offsets + gains * splines
    return root_mean_squares(formulation, norm, points, volumes, error.T, solution.T)
