"""Which method estimates a network's error: the cheapest that can confirm its own result."""

import dataclasses
from collections.abc import Callable

import numpy as np

from pinntk.estimates.collocation import by_polynomials
from pinntk.estimates.correction import by_process
from pinntk.estimates.probes import ErrorEstimate, Probes
from pinntk.estimates.structure import Guarantee
from pinntk.estimates.tangent import by_tangent
from pinntk.kernels.finite import FiniteKernel
from pinntk.networks.model import Model
from pinntk.splines.ladder import Ladder, Solved
from pinntk.splines.posing import Posing
from pinntk.studies.setup import Setup

_LINEAR = 0.05  # of the network's size: a correction for which first order will do
_SHARP = 0.15  # of the error: a margin that needs no finer level
_NEGLIGIBLE = 1e-6
_PREDICTED = 0.05  # the process's leftover that confirms it
_NEARLY_SOLVED = 0.1
_UNCONFIRMED = 3.0  # by which an estimate that is not confirmed is taken to be too high at most


def estimate(
    setup: Setup,
    probes: Probes,
    kernel: FiniteKernel,
    solution: np.ndarray,
    ladder: Callable[[], Ladder],
) -> ErrorEstimate:
    """Held-out points can miss a spike, and first order can miss an unknown by far."""
    spiked = any(one.kind == "spike" for one in setup.features)
    splines_first = spiked or (probes.unknowns and len(probes.bounds) <= 3)

    def by_splines() -> ErrorEstimate | None:
        found = _by_splines(
            ladder(), solution, probes, None if setup.study.ansatz else kernel.model
        )
        return _trusted(found, setup, solution, False) if found and setup.problem.local else found

    if splines_first and (found := by_splines()):
        return found
    smooth = by_polynomials(probes)
    if smooth and (smooth := _trusted(smooth, setup, solution, spiked)).confirmed:
        return smooth
    if not splines_first and (found := by_splines()):
        return found
    rough = by_process(probes)
    if rough.leftover < _PREDICTED:
        rough = rough.within(0.5, probes.fields)
    elif smooth and smooth.leftover < _NEARLY_SOLVED:
        # A process errs low: it calls noise what an improbable error would explain.
        low, rough = sorted((rough, smooth), key=lambda one: one.size)
        if np.linalg.norm(rough.total - low.total) < rough.size / 3:
            rough = rough.within(0.5, probes.fields)
    if (rough := _trusted(rough, setup, solution, spiked)).confirmed:
        return rough
    high = max(rough, by_tangent(probes, kernel), key=lambda one: one.size)  # each errs low
    return dataclasses.replace(high, at_least=rough.size / _UNCONFIRMED)


def ladder_key(setup: Setup, probes: Probes) -> tuple[tuple[Guarantee, ...], frozenset[str]]:
    """What a model has built in, and the terms that this meets. A ladder depends on both."""
    return setup.guarantees, probes.idle - {""}


def ladder_for(setup: Setup, model: Model, probes: Probes) -> Ladder:
    """One that owes nothing to the network is kept for the study's other networks."""
    if (key := ladder_key(setup, probes)) in setup.solved:
        return setup.solved[key]
    foci = [
        (axis, float(one.place[axis]), float(width) / 2)
        for one in setup.features
        for axis, width in enumerate(one.widths if one.kind == "spike" else ())
    ]
    posing = Posing(setup.problem, setup.model, *key)
    found = Ladder(posing, setup.solution_term, foci, model, dict(probes.unknowns))
    return setup.solved.setdefault(key, found) if found.ignores_the_network else found


def _trusted(
    found: ErrorEstimate, setup: Setup, solution: np.ndarray, spiked: bool
) -> ErrorEstimate:
    """A linearised problem confirms only a small correction, and less sharply."""
    if found.margins is None or (setup.problem.linear and not spiked):
        return found
    share = found.size / (np.linalg.norm(solution) or 1e-300)
    shifts = [margin > _LINEAR * abs(value) for value, margin in found.unknowns.values()]
    if spiked or share > _LINEAR or any(shifts):
        return dataclasses.replace(found, margins=None, at_least=found.size / _UNCONFIRMED)
    sizes = np.linalg.norm(found.total.reshape(len(found.margins), -1), axis=1)
    return dataclasses.replace(found, margins=found.margins + 5 * share * sizes)


def _by_splines(
    ladder: Ladder, solution: np.ndarray, probes: Probes, model: Model | None
) -> ErrorEstimate | None:
    """`model` gives the fields, unless an ansatz stands between."""
    fields = probes.fields

    def enough(solved: Solved) -> bool:
        level = solved.level
        shifts = [abs(level.unknowns[name] - value) for name, value in probes.unknowns.items()]
        errors = np.append(np.linalg.norm(solution - level.values.ravel()), shifts)
        sizes = np.append(np.linalg.norm(level.values), np.abs([*level.unknowns.values()]))
        doubts, noise = (
            np.append(np.linalg.norm(a[:fields]), a[fields:])
            for a in (solved.doubts, level.scatter)
        )
        allowed = _SHARP * np.maximum(np.minimum(errors, sizes / 5), noise) + _NEGLIGIBLE * sizes
        return bool((doubts <= allowed).all())

    if not (solved := ladder.solution(enough)):
        return None
    level, margins = solved.level, solved.margins
    pairs = zip(level.unknowns.items(), margins[fields:], strict=True)
    between = 0.0
    if model and level.dense and level.values.any():
        points, volumes, values = level.dense
        squares = ((ladder.posing.network(points, model) - values) ** 2, values**2)
        between = float(np.sqrt(np.divide(*(volumes @ part.sum(axis=1) for part in squares))))
    return ErrorEstimate(
        solution - level.values.ravel(),
        {},
        level.worst,
        "splines",
        margins[:fields],
        unknowns={name: (float(value), float(margin)) for (name, value), margin in pairs},
        noise=level.noise,
        steepest=level.steepest,
        between=between,
        scatter=float(np.linalg.norm(level.scatter[:fields])),
    )
