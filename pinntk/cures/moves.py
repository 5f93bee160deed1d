"""What to try next: the remedies of the findings, and changes that often help any PINN."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pinntk import limits
from pinntk.estimates.bases import row_sizes
from pinntk.problems.terms import blocks
from pinntk.cures.changes import data_terms
from pinntk.results.record import Json
from pinntk.studies.setup import Setup

_CYCLES = 1.5  # across the domain
_ROWS = {1: 256}  # of the equations, by dimension
_MANY_ROWS, _EDGE_ROWS, _MOST_ROWS = 1536, 256, 4096
_NETWORK = {"depth": 3, "width": 24, "parameterization": "standard", "scale_inputs": True}
_WARMING = {
    "optimizer": "soap",
    "learning_rate": 3e-3,
    "steps": 1000,
    "schedule": "cosine",
    "batch": 256,
}
_NEWTON = {"optimizer": "gauss-newton", "steps": 60}


class Move(NamedTuple):
    """`forecast` is its error, where a kernel foretells one."""

    overrides: dict[str, Any]
    reason: str
    forecast: float | None = None


def recipe(setup: Setup) -> Move:
    """SOAP finds the weights and the features, and Gauss–Newton the digits."""
    study, problem, roles = setup.study, setup.problem, setup.plan.roles
    periodic = [
        term.periodic
        for term in study.terms.values()
        if term.periodic and set(study.fields) <= set(term.match or study.fields)
    ]
    network = _NETWORK | {"periodic": list(dict.fromkeys([*study.network.periodic, *periodic]))}
    found: dict[str, Any] = {"network": network}
    dimension, data = len(study.domain), data_terms(setup)
    for term in problem.terms:
        inside = term.name in roles.interior
        rows = _ROWS.get(dimension, _MANY_ROWS) if inside else _EDGE_ROWS
        count = max(rows // term.pointwise.equations, 64)
        if inside and dimension == 1:  # where points are cheap, and may be many for a reason
            count = min(max(count, term.count), _MOST_ROWS)
        if term.name not in data and (inside or dimension > 1):
            found[f"terms.{term.name}.points"] = count if inside else min(count, 4 * term.count)
        if study.terms[term.name].batch:
            found[f"terms.{term.name}.batch"] = None
    found |= {f"terms.{name}.weight": weight for name, weight in _weights(setup).items()}
    many = max(map(len, (t for t in problem.terms if t.name in data)), default=0) > _MOST_ROWS
    large = setup.own_model is not None and setup.model.size > 10**6
    last = {"optimizer": "lbfgs", "steps": 1000} if large else _NEWTON
    found["training"] = _WARMING | {"then": [last | ({"batch": 2048} if many else {})]}
    reason = "A strong start for most problems: SOAP with balanced terms, then Gauss–Newton."
    return Move(found, reason)


def _weights(setup: Setup) -> dict[str, float]:
    """Under these, every term answers a short wave in the error alike, whatever its units."""
    waves = 2 * np.pi * _CYCLES / np.ptp(setup.problem.region.bounds, axis=0)
    squares = np.asarray(row_sizes(setup.rows, waves), np.float64).sum(axis=1) ** 2
    sizes = {name: squares[at].mean() for name, at in blocks(setup.problem.terms).items()}
    return {name: float(f"{1 / size:.1g}") for name, size in sizes.items() if 1e-30 < size < np.inf}


def remedies(findings: Sequence[Json]) -> list[Move]:
    """Those with the lowest forecast first, and then the others in the findings' order."""
    moves = [
        Move(f["overrides"], f"The remedy for {f['kind']}.", f["numbers"].get("forecast"))
        for f in findings
    ]
    return sorted(moves, key=lambda move: 1.0 if move.forecast is None else move.forecast)


def usual(setup: Setup, error: float, overfitted: Sequence[str]) -> Iterator[Move]:
    """In the order in which they tend to help at this `error`."""
    settings, network, lost = setup.study.training, setup.study.network, error > 0.1
    if overfitted:
        yield Move(_denser(setup, overfitted), "The loss is far higher between the points.")
    halved = {f"{place}.steps": -(-table.steps // 2) for place, table in settings.stages.items()}
    if setup.problem.box.time is not None:
        for factor in (4, 16)[: 1 + lost]:
            windows = {"training.windows": factor * settings.windows}
            yield Move(halved | windows, "Each network has a shorter time to cover.")
    if lost and not network.fourier_scales:
        for scale in (1.0, 3.0):
            waves = {"network.fourier_scales": [scale], "network.scale_inputs": True}
            yield Move(waves, "Fourier features learn fine detail as fast as coarse.")
    if not settings.adaptive:
        yield Move({"training.adaptive": True}, "Points go where the residual is large.")
    wider = {"network.width": min(network.width * 3 // 2, limits.WIDTH)}
    denser = _denser(setup, setup.plan.roles.interior)
    yield Move(wider | denser, "A wider network on more points can hold more detail.")
    if network.nonlinearity == "tanh":
        yield Move({"network.activation": "sin"}, "Sine units suit a solution of waves.")


def _denser(setup: Setup, names: Sequence[str]) -> dict[str, Any]:
    terms = (term for term in setup.problem.terms if term.name in names)
    return {f"terms.{term.name}.points": min(2 * term.count, limits.POINTS) for term in terms}
