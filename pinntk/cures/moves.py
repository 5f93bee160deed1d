"""What to try next: the remedies of the findings, and changes that often help any PINN."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pinntk.cures.overrides import data_terms
from pinntk.error.basis import row_sizes
from pinntk.problem.terms import blocks
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.util import limits

_CYCLES = 1.5  # across the domain
_ROWS = {1: 256}  # of the equations, by dimension
_MANY_ROWS, _EDGE_ROWS, _MOST_ROWS = 1024, 256, 4096
_NEWTON = {"optimizer": "gauss-newton", "steps": 100}
_SOAP = {
    "optimizer": "soap",
    "learning_rate": 3e-3,
    "steps": 2000,
    "schedule": "cosine",
    "batch": 256,
}


class Move(NamedTuple):
    """A change to try, the `reason` for it, and the error that a kernel may `forecast` for it."""

    overrides: dict[str, Any]
    reason: str
    forecast: float | None = None


def recipe(experiment: Experiment) -> Move:
    """A strong first set-up, which is the same for every problem but for its terms' sizes."""
    study, problem, roles = experiment.study, experiment.problem, experiment.plan.roles
    periodic = [
        term.periodic
        for term in study.terms.values()
        if term.periodic and set(study.fields) <= set(term.match or study.fields)
    ]
    dimension, data = len(study.domain), data_terms(experiment)
    large = dimension > 2 or len(study.fields) > 1
    found = study.networks.with_small_sine_networks(24 if large else 20, periodic)
    for term in problem.terms:
        inside = term.name in roles.interior
        rows = _ROWS.get(dimension, _MANY_ROWS) if inside else _EDGE_ROWS
        rows = rows * 3 // 2 if large else rows
        count = max(rows // term.pointwise.equations, 64)
        if inside and dimension == 1:  # where points are cheap, and may be many for a reason
            count = min(max(count, term.count), _MOST_ROWS)
        if term.name not in data and (inside or dimension > 1):
            found[f"terms.{term.name}.points"] = count if inside else min(count, 4 * term.count)
        if study.terms[term.name].batch:
            found[f"terms.{term.name}.batch"] = None
    found |= {f"terms.{name}.weight": weight for name, weight in _weights(experiment).items()}
    many = max(map(len, (t for t in problem.terms if t.name in data)), default=0) > _MOST_ROWS
    found["training"] = _NEWTON | ({"batch": 2048} if many else {})
    return Move(found, "A strong start: a small sine network, balanced terms and Gauss–Newton.")


def _weights(experiment: Experiment) -> dict[str, float]:
    """Weights under which all terms respond alike to a short wave, whatever their units."""
    waves = 2 * np.pi * _CYCLES / np.ptp(experiment.problem.region.bounds, axis=0)
    squares = np.asarray(row_sizes(experiment.rows, waves), np.float64).sum(axis=1) ** 2
    sizes = {name: squares[at].mean() for name, at in blocks(experiment.problem.terms).items()}
    return {name: float(f"{1 / size:.1g}") for name, size in sizes.items() if 1e-30 < size < np.inf}


def remedies(findings: Sequence[Json]) -> list[Move]:
    """The remedies of the findings as moves, with the lowest forecast of the error first."""
    moves = [
        Move(f["overrides"], f"The remedy for {f['kind']}.", f["numbers"].get("forecast"))
        for f in findings
    ]
    return sorted(moves, key=lambda move: 1.0 if move.forecast is None else move.forecast)


def usual(experiment: Experiment, error: float, overfitted: Sequence[str]) -> Iterator[Move]:
    """The moves that often help any PINN, in the order that tends to be best at this `error`."""
    settings, networks, lost = experiment.study.training, experiment.study.networks, error > 0.1
    denser = Move(_denser(experiment, overfitted), "The loss is far higher between the points.")
    if overfitted and not lost:
        yield denser
    halved = {f"{place}.steps": -(-table.steps // 2) for place, table in settings.stages.items()}
    if experiment.problem.box.time is not None:
        windows = {"training.windows": 4 * settings.windows}
        yield Move(halved | windows, "Each network has a shorter time to cover.")
    faster = networks.with_faster_sines(4)
    if lost and faster:
        yield Move(faster, "Faster sines learn finer detail.")
    if lost and experiment.problem.box.time is not None:
        windows = {"training.windows": 16 * settings.windows}
        yield Move(halved | windows, "Each network has a far shorter time to cover.")
    if overfitted and lost:
        yield denser
    wider = networks.with_more_width(1.5)
    if smooth := networks.with_tanh_for_sines():
        yield Move(smooth, "Tanh units suit fronts and smooth slopes better than sines.")
    if not settings.adaptive:
        yield Move({"training.adaptive": True}, "Points go where the residual is large.")
    wider |= _denser(experiment, list(experiment.study.terms))
    yield Move(wider, "A wider network on more points can hold more detail.")
    if settings.optimizer == "gauss-newton" and not settings.then:
        warm = {"windows": settings.windows, "then": [_NEWTON | {"steps": settings.steps}]}
        yield Move({"training": _SOAP | warm}, "Small steps first can find a better valley.")


def _denser(experiment: Experiment, names: Sequence[str]) -> dict[str, Any]:
    terms = (term for term in experiment.problem.terms if term.name in names)
    return {f"terms.{term.name}.points": min(2 * term.count, limits.POINTS) for term in terms}
