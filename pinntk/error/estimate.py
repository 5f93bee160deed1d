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
from pinntk.error.splines.mesh_level import Level
from pinntk.error.splines.refinement import Ladder, Solved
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
    posed: Formulation, kernel: FiniteKernel, ladder: Callable[[], Ladder]
) -> ErrorEstimate:
    """The error of the network, in the fields' own units.

    The splines come first where held-out points can miss a spike, and where first order can miss an
    unknown by far.
    """
    probes, spiked = posed.dimensionless, bool(posed.spikes)
    splines_first = spiked or (probes.unknowns and len(probes.bounds) <= 3)

    def by_splines() -> ErrorEstimate | None:
        found = _by_splines(ladder(), posed)
        return _trusted(found, posed, False) if found and posed.problem.local else found

    def dimensionless() -> ErrorEstimate:
        if splines_first and (found := by_splines()):
            return found
        if smooth := by_polynomials(probes, posed.norm):
            smooth = _trusted(smooth, posed, spiked)
            if smooth.confirmed:
                return smooth
        if not splines_first and (found := by_splines()):
            return found
        rough = _trusted(_by_process(posed, smooth), posed, spiked)
        if rough.confirmed:
            return rough
        tangent = posed.norm.of(_by_tangent(posed, kernel))
        high = max(rough, tangent, key=lambda one: one.size)  # each errs low
        return dataclasses.replace(high, at_least=rough.unconfirmed(probes.fields).at_least)

    return dimensionless().in_units(posed.units.fields)


def _by_process(posed: Formulation, smooth: ErrorEstimate | None) -> ErrorEstimate:
    """The Gaussian process, confirmed by its own predictions or by the polynomials' estimate."""
    probes = posed.dimensionless
    rough = posed.norm.of(by_process(probes))
    if rough.leftover < _PREDICTED:
        return rough.within(0.5, probes.fields)
    if smooth and smooth.leftover < _NEARLY_SOLVED:
        # A process errs low: it calls noise what an improbable error would explain.
        low, rough = sorted((rough, smooth), key=lambda one: one.size)
        if np.linalg.norm(rough.total - low.total) < rough.size / 3:
            return rough.within(0.5, probes.fields)
    return rough


def _by_tangent(posed: Formulation, kernel: FiniteKernel) -> ErrorEstimate:
    """The network's kernel is in the study's units, so only the equations are scaled for it."""
    probes = posed.dimensionless
    rows = rescaled(probes.rows, np.ones(len(probes.rows)), 1 / posed.units.network)
    found = by_tangent(dataclasses.replace(probes, rows=rows, outputs=posed.probes.outputs), kernel)
    return found.in_units(1 / posed.units.fields)


def ladder_key(posed: Formulation) -> Hashable:
    """What a ladder depends on beyond the problem: the model's constraints, and the spikes."""
    built = posed.built_in.guarantees, posed.constraints, posed.stated.idle - {""}
    free = posed.norm.counts.any(axis=1).tobytes(), posed.norm.forbidden is None
    return built, free, _foci(posed)


def _foci(posed: Formulation) -> tuple[tuple[int, float, float], ...]:
    return tuple(
        (axis, float(one.place[axis]), float(width) / 2)
        for one in posed.spikes
        for axis, width in enumerate(one.widths)
    )


def ladder_for(posed: Formulation) -> Ladder:
    """The splines for this problem. Those that owe nothing to the network serve its others too."""
    solutions, key = posed.network.reference.solutions, ladder_key(posed)
    known = solutions.get(key)
    if known and known.posing.units.resembles(posed.units):
        return known
    unknowns = dict(posed.stated.unknowns)
    found = Ladder(posed.posing, posed.norm, _foci(posed), posed.network.model, unknowns)
    if found.ignores_the_network:
        solutions.keep(key, found)
    return found


def _trusted(found: ErrorEstimate, posed: Formulation, spiked: bool) -> ErrorEstimate:
    """A linearised problem confirms only a small correction, and less sharply."""
    if found.margins is None or (posed.problem.linear and not spiked):
        return found
    fields = len(posed.fields)
    network = posed.norm.project((posed.fields / posed.units.fields[:, None]).ravel())
    share = found.size / (np.linalg.norm(network) or 1e-300)
    shifts = [margin > _LINEAR * abs(value) for value, margin in found.unknowns.values()]
    if spiked or share > _LINEAR or any(shifts):
        return found.unconfirmed(fields)
    return dataclasses.replace(found, margins=found.margins + 5 * share * found.size)


def _by_splines(ladder: Ladder, posed: Formulation) -> ErrorEstimate | None:
    """The distance from the first level that is sharp enough for every field and unknown."""
    units, fields = ladder.norm.units, len(posed.fields)  # perhaps those of another network
    unknowns = posed.stated.unknowns

    def error(level: Level) -> np.ndarray:
        gap = posed.fields / units[:, None] - level.values
        return ladder.norm.project_error(gap.ravel()).reshape(gap.shape)

    def enough(solved: Solved) -> bool:
        level, doubts = solved
        shifts = [abs(level.unknowns[name] - value) for name, value in unknowns.items()]
        errors = np.append(np.linalg.norm(error(level), axis=1), shifts)
        sizes = np.append(level.sizes, np.abs([*level.unknowns.values()]))
        allowed = _SHARP * np.maximum(np.minimum(errors, sizes / 5), level.scatter)
        sharp = doubts <= allowed + _NEGLIGIBLE * sizes
        negligible = _NEGLIGIBLE * np.sqrt(posed.fields.shape[1])
        zero = np.maximum(sizes, doubts) <= _RESOLVED * errors + negligible
        return bool(sharp[fields:].all() and (sharp | zero)[:fields].all())

    if not (solved := ladder.solution(enough)):
        return None
    level, margins = solved.level, solved.margins
    pairs = zip(level.unknowns.items(), margins[fields:], strict=True)
    found = ErrorEstimate(
        error(level).ravel(),
        {},
        level.worst,
        "splines",
        margins[:fields],
        unknowns={name: (float(value), float(margin)) for (name, value), margin in pairs},
        noise=level.noise,
        steepest=level.steepest,
        between=_between(ladder, level, posed),
        scatter=level.scatter[:fields],
    )
    return found.in_units(units / posed.units.fields)


def _between(ladder: Ladder, level: Level, posed: Formulation) -> np.ndarray | None:
    """The size of each field's error and solution over the level's own cells.

    These follow the thin features, which the test points can miss.
    """
    norm, posing = ladder.norm, ladder.posing
    if level.dense is None or norm.forbidden is not None:
        return None
    points, volumes, splines = level.dense
    try:
        gains, offsets = posing.ansatz(points)
    except InputError:  # an ansatz may be known at its own points only
        return None
    counts = Support.everywhere(points, len(posed.fields))
    if not norm.support.is_whole:
        counts = support(posing.roles, points)
    dense = norm.on(counts).without(counts.on_wall | ~norm.counts.any(axis=1))
    error, solution = (
        gains * (posing.network(points, posed.network.model) - splines),
        offsets + gains * splines,
    )
    shares = dense.counts * volumes / np.maximum(dense.counts @ volumes, 1e-300)[:, None]
    squares = [
        dense.project(part.T.ravel()).reshape(shares.shape) ** 2 for part in (error, solution)
    ]
    return np.sqrt((shares * np.array(squares)).sum(axis=2))
