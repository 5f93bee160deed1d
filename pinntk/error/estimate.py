"""Which method estimates a network's error: the cheapest that can confirm its own result.

Every method works on the dimensionless problem, so none depends on the units of the fields.
"""

import dataclasses
from collections.abc import Callable, Hashable

import numpy as np

from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import by_process
from pinntk.error.gauss_newton import by_tangent
from pinntk.error.legendre import by_polynomials
from pinntk.error.residuals import ErrorEstimate
from pinntk.error.splines.mesh_level import MeshLevel
from pinntk.error.splines.refinement import ConvergedLevel, SplineSolver
from pinntk.error.units import rescaled
from pinntk.errors import InputError
from pinntk.kernels.finite import FiniteKernel
from pinntk.problem.support import Support, support

_LINEAR = 0.05  # of the network's size: a correction for which first order will do
_SHARP = 0.15  # of the error: a margin that needs no finer level
_NEGLIGIBLE = 1e-6
_RESOLVED = 0.01  # of a field's error, within which its solution counts as zero
_PREDICTED = 0.05  # the process's leftover that confirms it
_NEARLY_SOLVED = 0.1


def estimate(
    formulation: Formulation, kernel: FiniteKernel, spline_solver: Callable[[], SplineSolver]
) -> ErrorEstimate:
    """The error of the network, in the fields' own units.

    The splines come first where held-out points can miss a spike, and where first order can miss an
    unknown by far.
    """
    system, spiked = formulation.dimensionless, bool(formulation.spikes)
    splines_first = spiked or (system.unknowns and len(system.bounds) <= 3)

    def by_splines() -> ErrorEstimate | None:
        found = _by_splines(spline_solver(), formulation)
        return _trusted(found, formulation, False) if found and formulation.problem.local else found

    def dimensionless() -> ErrorEstimate:
        if splines_first and (found := by_splines()):
            return found
        if smooth := by_polynomials(system, formulation.norm):
            smooth = _trusted(smooth, formulation, spiked)
            if smooth.confirmed:
                return smooth
        if not splines_first and (found := by_splines()):
            return found
        rough = _trusted(_by_process(formulation, smooth), formulation, spiked)
        if rough.confirmed:
            return rough
        tangent = formulation.norm.of(_by_tangent(formulation, kernel))
        high = max(rough, tangent, key=lambda one: one.size)  # each errs low
        return dataclasses.replace(high, at_least=rough.unconfirmed(system.fields).at_least)

    return dimensionless().in_units(formulation.units.fields)


def _by_process(formulation: Formulation, smooth: ErrorEstimate | None) -> ErrorEstimate:
    """The Gaussian process, confirmed by its own predictions or by the polynomials' estimate."""
    system = formulation.dimensionless
    rough = formulation.norm.of(by_process(system))
    if rough.relative_residual < _PREDICTED:
        return rough.within(0.5, system.fields)
    if smooth and smooth.relative_residual < _NEARLY_SOLVED:
        # A process errs low: it calls noise what an improbable error would explain.
        low, rough = sorted((rough, smooth), key=lambda one: one.size)
        if np.linalg.norm(rough.total - low.total) < rough.size / 3:
            return rough.within(0.5, system.fields)
    return rough


def _by_tangent(formulation: Formulation, kernel: FiniteKernel) -> ErrorEstimate:
    """The network's kernel is in the study's units, so only the equations are scaled for it."""
    system = formulation.dimensionless
    rows = rescaled(system.rows, np.ones(len(system.rows)), 1 / formulation.units.network)
    found = by_tangent(
        dataclasses.replace(system, rows=rows, outputs=formulation.system.outputs), kernel
    )
    return found.in_units(1 / formulation.units.fields)


def spline_key(formulation: Formulation) -> Hashable:
    """What a ladder depends on beyond the problem: the model's constraints, and the spikes."""
    built = (
        formulation.built_in.face_constraints,
        formulation.constraints,
        formulation.stated.met_terms - {""},
    )
    free = formulation.norm.counts.any(axis=1).tobytes(), formulation.norm.forbidden is None
    return built, free, _foci(formulation)


def _foci(formulation: Formulation) -> tuple[tuple[int, float, float], ...]:
    return tuple(
        (axis, float(one.place[axis]), float(width) / 2)
        for one in formulation.spikes
        for axis, width in enumerate(one.widths)
    )


def spline_solver_for(formulation: Formulation) -> SplineSolver:
    """The splines for this problem. Those that owe nothing to the network serve its others too."""
    solutions, key = formulation.network.reference.solutions, spline_key(formulation)
    known = solutions.get(key)
    if known and known.spline_problem.units.resembles(formulation.units):
        return known
    unknowns = dict(formulation.stated.unknowns)
    found = SplineSolver(
        formulation.spline_problem,
        formulation.norm,
        _foci(formulation),
        formulation.network.model,
        unknowns,
    )
    if found.ignores_the_network:
        solutions.keep(key, found)
    return found


def _trusted(found: ErrorEstimate, formulation: Formulation, spiked: bool) -> ErrorEstimate:
    """A linearised problem confirms only a small correction, and less sharply."""
    if found.margins is None or (formulation.problem.linear and not spiked):
        return found
    fields = len(formulation.fields)
    network = formulation.norm.project(
        (formulation.fields / formulation.units.fields[:, None]).ravel()
    )
    share = found.size / (np.linalg.norm(network) or 1e-300)
    shifts = [margin > _LINEAR * abs(value) for value, margin in found.unknowns.values()]
    if spiked or share > _LINEAR or any(shifts):
        return found.unconfirmed(fields)
    return dataclasses.replace(found, margins=found.margins + 5 * share * found.size)


def _by_splines(spline_solver: SplineSolver, formulation: Formulation) -> ErrorEstimate | None:
    """The distance from the first level that is sharp enough for every field and unknown."""
    units, fields = (
        spline_solver.norm.units,
        len(formulation.fields),
    )  # perhaps those of another network
    unknowns = formulation.stated.unknowns

    def error(level: MeshLevel) -> np.ndarray:
        gap = formulation.fields / units[:, None] - level.values
        return spline_solver.norm.project_error(gap.ravel()).reshape(gap.shape)

    def enough(solved: ConvergedLevel) -> bool:
        level, error_bounds = solved
        shifts = [abs(level.unknowns[name] - value) for name, value in unknowns.items()]
        errors = np.append(np.linalg.norm(error(level), axis=1), shifts)
        sizes = np.append(level.sizes, np.abs([*level.unknowns.values()]))
        allowed = _SHARP * np.maximum(np.minimum(errors, sizes / 5), level.noise_std)
        sharp = error_bounds <= allowed + _NEGLIGIBLE * sizes
        negligible = _NEGLIGIBLE * np.sqrt(formulation.fields.shape[1])
        zero = np.maximum(sizes, error_bounds) <= _RESOLVED * errors + negligible
        return bool(sharp[fields:].all() and (sharp | zero)[:fields].all())

    if not (solved := spline_solver.solution(enough)):
        return None
    level, margins = solved.level, solved.margins
    pairs = zip(level.unknowns.items(), margins[fields:], strict=True)
    found = ErrorEstimate(
        error(level).ravel(),
        {},
        level.largest_residual,
        "splines",
        margins[:fields],
        unknowns={name: (float(value), float(margin)) for (name, value), margin in pairs},
        noise=level.noise,
        steepest=level.steepest,
        between=_between(spline_solver, level, formulation),
        noise_std=level.noise_std[:fields],
    )
    return found.in_units(units / formulation.units.fields)


def _between(
    spline_solver: SplineSolver, level: MeshLevel, formulation: Formulation
) -> np.ndarray | None:
    """The size of each field's error and solution over the level's own cells.

    These follow the thin features, which the test points can miss.
    """
    norm, spline_problem = spline_solver.norm, spline_solver.spline_problem
    if level.dense is None or norm.forbidden is not None:
        return None
    points, volumes, splines = level.dense
    try:
        gains, offsets = spline_problem.ansatz(points)
    except InputError:  # an ansatz may be known at its own points only
        return None
    counts = Support.everywhere(points, len(formulation.fields))
    if not norm.support.is_whole:
        counts = support(spline_problem.roles, points)
    dense = norm.on(counts).without(counts.on_wall | ~norm.counts.any(axis=1))
    error, solution = (
        gains * (spline_problem.network(points, formulation.network.model) - splines),
        offsets + gains * splines,
    )
    shares = dense.counts * volumes / np.maximum(dense.counts @ volumes, 1e-300)[:, None]
    squares = [
        dense.project(part.T.ravel()).reshape(shares.shape) ** 2 for part in (error, solution)
    ]
    return np.sqrt((shares * np.array(squares)).sum(axis=2))
