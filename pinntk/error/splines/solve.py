"""Finds the spline and the unknowns that meet some terms best.

Each Gauss–Newton step δ minimises ‖S (r + J δ)‖, for the residuals r, their Jacobian J and row
scales S. It is halved until the residual falls (Nocedal and Wright, Numerical Optimization, 10.3).
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from pinntk.error.splines.assembly import CollocatedTerm, TermValues
from pinntk.error.splines.least_squares import LeastSquares
from pinntk.error.splines.space import SplineSpace
from pinntk.error.thresholds import THRESHOLDS
from pinntk.operators.pointwise import Pointwise, affine_rule

# How strongly soft rows respond to a smooth change, against the others. Data that are many enough
# to show their noise get the second, so that it bends no equation. A few data must pull harder, or
# the splines would hide that they contradict the other terms.
_SOFT, _SOFT_WITH_NOISE = 0.05, 0.005
_GIVING_WAY = 100.0, 5.0, 0.2
_SETTLED = 0.01  # the share of the squared residual that a step is still expected to remove
_HALVINGS, _CORRECTIONS = 8, 3


class Iterate(NamedTuple):
    """The weights of the splines and the values of the unknowns, at one step of the solver."""

    weights: np.ndarray
    unknowns: dict[str, float]

    def moved(self, step: np.ndarray) -> "Iterate":
        weights, shifts = np.split(step, [len(self.weights)])
        pairs = zip(self.unknowns.items(), shifts, strict=True)
        return Iterate(self.weights + weights, {name: value + by for (name, value), by in pairs})


@dataclasses.dataclass(frozen=True)
class SplineFit:
    """The terms at one iterate, with the factored Jacobian of the last step and its row scales."""

    rows: Sequence[CollocatedTerm]
    state: Iterate
    tangents: list[TermValues]
    scales: list[np.ndarray]
    solver: LeastSquares

    @property
    def residuals(self) -> np.ndarray:
        """The scaled residuals of all terms."""
        pairs = zip(self.rows, self.tangents, strict=True)
        return np.concatenate(self.scales) * np.concatenate(
            [rows.paired_up(tangent.residuals).ravel() for rows, tangent in pairs]
        )

    @property
    def loss(self) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.sum(self.residuals**2))

    def moved(self, step: np.ndarray) -> "SplineFit":
        """The terms after a `step`, with the same Jacobian and scales."""
        state = self.state.moved(step)
        tangents = [one.evaluate(*state) for one in self.rows]
        return dataclasses.replace(self, state=state, tangents=tangents)


def gauss_newton(
    rows: Sequence[CollocatedTerm], state: Iterate, steps: int, softness: float | None = None
) -> SplineFit:
    """The fit after at most so many `steps`. Raises `LinAlgError` if a term is not finite.

    A `softness` sets how strongly the soft rows respond to a smooth change, against the others.
    """
    tangents = [one.evaluate(*state) for one in rows]
    linear = all(one.rule.linear for one in rows)
    for _ in range(1 if linear else steps):
        if not all(np.isfinite(part).all() for tangent in tangents for part in tangent):
            raise np.linalg.LinAlgError("the terms are not finite")
        fit = _linearised(rows, state, tangents, softness)
        residuals = fit.residuals
        step = fit.solver.solve(-residuals[:, None])[:, 0]
        before = residuals @ residuals
        predicted = np.sum((residuals + fit.solver.times(step)) ** 2)
        for share in 0.5 ** np.arange(_HALVINGS):
            tried = _corrected(fit, share * step, before)
            if (after := tried.loss) <= before:
                break
        else:
            return fit
        fit, state, tangents = tried, tried.state, tried.tangents
        if after - predicted < _SETTLED * after or before - after < _SETTLED * after / 10:
            break
    return fit


def _corrected(fit: SplineFit, step: np.ndarray, to_beat: float) -> SplineFit:
    """The fit after a `step`, with corrections of second order if that alone is no better.

    Beside soft data, the least curvature of the equations outweighs all that a step gains, and
    halved steps would only creep. This is the Maratos effect (Nocedal and Wright, 15.5).
    """
    tried = fit.moved(step)
    promised = fit.residuals + fit.solver.times(step)
    for _ in range(_CORRECTIONS if any(one.soft for one in fit.rows) else 0):
        if not to_beat < tried.loss < np.inf:
            break
        tried = tried.moved(fit.solver.solve((promised - tried.residuals)[:, None])[:, 0])
    return tried


def _linearised(
    rows: Sequence[CollocatedTerm],
    state: Iterate,
    tangents: list[TermValues],
    softness: float | None,
) -> SplineFit:
    """Factors the Jacobian, with rows of norm 1. That weighs cells as finite elements do."""
    matrices, scales, responses = [], [], []
    for one, tangent in zip(rows, tangents, strict=True):
        matrices.append(one.matrix(tangent.slopes))
        norms = np.sqrt(matrices[-1].power(2).sum(axis=1)).reshape(-1, one.rule.equations)
        norms = np.maximum(norms, 1e-3 * np.median(norms, axis=0))
        scales.append(np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0).ravel())
        scales[-1] *= one.emphasis
        responses.append(
            np.linalg.norm(scales[-1] * one.smooth_response(tangent.slopes).sum(-1).ravel())
        )
    pairs = zip(responses, rows, strict=True)
    firm = [response for response, one in pairs if response and not (one.soft or one.gauge)]
    for k, one in enumerate(rows):
        if one.soft and firm and responses[k]:
            if one.rule.equations == 1:  # every datum counts the same, whatever its cell
                scales[k] = np.full(len(scales[k]), np.median(scales[k]))
            can_be_noisy = one.measured and len(one.points) >= THRESHOLDS.fewest_noisy_data
            usual = _SOFT_WITH_NOISE if can_be_noisy else _SOFT
            scales[k] *= min((softness or usual) * min(firm) / responses[k], 1)
    scale = np.concatenate(scales)
    count = len(state.unknowns)
    sparse = scipy.sparse.vstack(matrices, format="csr")
    sparse.data *= np.repeat(scale, np.diff(sparse.indptr))
    parts = zip(rows, tangents, scales, strict=True)
    dense = np.vstack([one.paired_up(t.by_unknown).reshape(len(s), count) for one, t, s in parts])
    return SplineFit(rows, state, tangents, scales, LeastSquares(sparse, scale[:, None] * dense))


def projected(space: SplineSpace, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weights of the spline that is nearest to `values` at `points`."""
    index = ((0,) * points.shape[1],)
    one = dataclasses.replace(space, fields=1)
    rows = CollocatedTerm(
        "", one, points, np.ones(len(points)), Pointwise((), affine_rule, index, 1, 1)
    )
    sparse = scipy.sparse.vstack(
        [rows.matrix(np.ones((len(points), 1, 1, 1))), 1e-4 * scipy.sparse.eye_array(one.size)],
        "csr",
    )
    sides = np.pad(values, ((0, one.size), (0, 0)))
    return LeastSquares(sparse, np.zeros((len(sides), 0))).solve(sides).ravel()


def through_the_data(rows: Sequence[CollocatedTerm], state: Iterate) -> Iterate:
    """A start that follows the data, with the unknowns that suit it.

    At first the equations only smooth the fit, so the unknowns of `state` may be far off. Then the
    data give way step by step.
    """
    for softness in _GIVING_WAY:
        state = gauss_newton(rows, state, 4, softness).state
    return state


def march(rows: Sequence[CollocatedTerm], state: Iterate, time: int, stages: int) -> Iterate:
    """Solves up to ever later times, so that Newton's method stays on the right branch."""
    space, weights = rows[0].space, state.weights
    edges = space.breaks[time]
    numbers = np.moveaxis(space.numbers, time, 0)
    for end in np.unique(np.linspace(0, len(edges) - 1, stages + 1).round().astype(int))[1:-1]:
        kept = ((one, one.points[:, time] <= edges[end]) for one in rows)
        early = [one.where(mask) for one, mask in kept if mask.any()]
        weights = gauss_newton(early, Iterate(weights, {}), 5).state.weights
        held = end + (space.degree - 1) // 2  # the function whose middle is at that time
        weights[numbers[held + 1 :]] = weights[numbers[held]]
    return Iterate(weights, {})
