"""How much an evolution amplifies a small residual, as it does at an unstable state.

A function that stays at such a state nearly meets every term, while the true solution leaves it.
Least squares cannot tell the two apart, since the initial values differ by next to nothing.
"""

import numpy as np
from jaxtyping import Complex, Float
from scipy.spatial import KDTree

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.geometry.box import Face
from pinntk.operators.indices import order
from pinntk.problem.terms import LossTerm, linearise

DOUBT = "The network stays near an unstable state, which a tiny residual would make it leave"
_MOST_EXPONENT = 100.0

ByOrder = Complex[np.ndarray, "orders points equations fields"]  # by the order in time


def amplification(formulation: Formulation) -> float:
    """The factor by which a change of the initial values grows, or 1 if that factor is modest."""
    if not formulation.starts:
        return 1.0
    exponent = max((_exponent(system, formulation) for system in _systems(formulation)), default=0)
    factor = float(np.exp(min(exponent, _MOST_EXPONENT)))
    return factor if factor > THRESHOLDS.unstable_growth else 1.0


def may_hide_growth(found: ErrorEstimate, formulation: Formulation) -> bool:
    """Whether an estimate puts the solution near the network, at a state that it might leave.

    Only splines meet the terms so exactly that their residual, once amplified, can rule that out.
    """
    network = np.linalg.norm(formulation.fields / formulation.units.fields[:, None])
    if found.size > THRESHOLDS.same_branch * network:
        return False
    factor = amplification(formulation)
    residual = found.relative_residual if found.converged else 1
    return factor > 1 and factor * residual > THRESHOLDS.least_margin


def _systems(formulation: Formulation) -> list[list[LossTerm]]:
    """The terms that fix the fields together. Terms for several regions stand each alone."""
    problem, roles, time = formulation.problem, formulation.roles, formulation.problem.box.axis("t")
    terms = [t for t in problem.held_out.terms if t.name in roles.equations + roles.constraints]
    evolving = [t for t in terms if any(index[time] for index in t.pointwise.indices)]
    for system in (terms, evolving):
        if evolving and sum(term.pointwise.equations for term in system) <= len(problem.fields):
            return [system]
    return [[term] for term in evolving]


def _exponent(system: list[LossTerm], formulation: Formulation) -> float:
    """The largest integral in time of the rate at which the smoothest change grows.

    It is taken at the points of the first term. Each other term is read at its nearest point.
    """
    box = formulation.problem.box
    time, sides = box.axis("t"), box.high - box.low
    highest = max(index[time] for term in system for index in term.pointwise.indices)
    points, parts = np.asarray(system[0].points), []
    for term in system:
        nearest = KDTree(np.asarray(term.points) / sides).query(points / sides)[1]
        parts.append(_coefficients(term, highest, formulation)[:, nearest])
    times = points[:, time]
    rates = _largest_rates(np.concatenate(parts, axis=2))[np.argsort(times)]
    return float(np.cumsum(rates).max() * np.ptp(times) / len(times))


def _coefficients(term: LossTerm, highest: int, formulation: Formulation) -> ByOrder:
    """The term's slopes in each derivative in time of the smoothest change, up to the `highest`."""
    network, time = formulation.network, formulation.problem.box.axis("t")
    atoms = linearise([term], network.model, network.state[1])[0].atoms
    slopes = np.nan_to_num(np.asarray(atoms.coefficients, np.float64)[: len(term)])
    by_point = slopes.reshape(-1, term.count, *slopes.shape[1:]).swapaxes(0, 1)

    waves = 1j * _smoothest_wave(formulation)
    by_order = np.zeros((highest + 1, *by_point.shape[:-1]), complex)
    for k, index in enumerate(atoms.indices):
        in_space = (*index[:time], 0, *index[time + 1 :])
        by_order[index[time]] += np.prod(waves**in_space) * by_point[..., k]
    return by_order


def _largest_rates(by_order: ByOrder) -> np.ndarray:
    """At each point, the largest real part of a λ for which exp(λ t) solves these equations."""
    *lower, leading = _of_one_order(_without_static_fields(by_order))
    fields, size = leading.shape[2], len(lower) * leading.shape[2]
    companion = np.tile(np.eye(size, k=fields, dtype=complex), (len(leading), 1, 1))
    companion[:, -fields:] = -np.linalg.pinv(leading) @ np.concatenate(lower, axis=2)
    return np.linalg.eigvals(np.nan_to_num(companion)).real.max(axis=1)


def _without_static_fields(by_order: ByOrder) -> ByOrder:
    """Eliminates a field such as a flux, by the equations that have no derivative in time."""
    in_time = np.asarray(by_order[1:].any(axis=(0, 1)))
    equations, fields = ~in_time.any(axis=1), ~in_time.any(axis=0)
    static, found = by_order[0][:, equations], by_order.copy()
    found[0] -= by_order[0][..., fields] @ np.linalg.pinv(static[..., fields]) @ static
    return found


def _of_one_order(by_order: ByOrder) -> ByOrder:
    """Writes each field that evolves at a lower order as a derivative, which adds only λ = 0."""
    found = by_order.copy()
    for field in range(by_order.shape[-1]):
        is_used = by_order[..., field].any(axis=(1, 2))
        if own := np.flatnonzero(is_used).max(initial=0):
            found[..., field] = np.roll(by_order[..., field], len(by_order) - 1 - own, axis=0)
    return found


def _smoothest_wave(formulation: Formulation) -> Float[np.ndarray, " coordinates"]:
    """The wavenumbers of the smoothest change. Fixed walls make it a half-wave."""
    problem, box = formulation.problem, formulation.problem.box
    found = np.zeros(len(box.names))
    of_values = (term for term in problem.terms if not order(term.pointwise.indices))
    parts = (part for term in of_values for part in problem.statements[term.name].parts or ())
    for part in parts:
        faces = [part] if isinstance(part, Face) else box.walls
        for axis in {face.axis for face in faces} - {box.time}:
            found[axis] = np.pi / (box.high[axis] - box.low[axis])
    return found
