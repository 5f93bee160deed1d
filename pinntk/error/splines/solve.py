"""The spline and the unknowns that meet some rows best, by Gauss–Newton steps."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from pinntk.error.splines.assembly import CollocatedTerm, TermValues
from pinntk.error.splines.least_squares import LeastSquares
from pinntk.error.splines.space import SplineSpace
from pinntk.operators.pointwise import Pointwise, affine_rule

_SOFT = 0.05  # how strongly soft rows answer a smooth change, against the others
_SETTLED = 0.01  # the share of the squared residual that a step is still expected to remove
_HALVINGS = 8


class Iterate(NamedTuple):
    weights: np.ndarray
    unknowns: dict[str, float]

    def moved(self, step: np.ndarray) -> "Iterate":
        weights, shifts = np.split(step, [len(self.weights)])
        pairs = zip(self.unknowns.items(), shifts, strict=True)
        return Iterate(self.weights + weights, {name: value + by for (name, value), by in pairs})


@dataclasses.dataclass(frozen=True)
class SplineFit:
    """`solver` is that of the last step, on rows that have been multiplied by `scales`."""

    rows: Sequence[CollocatedTerm]
    state: Iterate
    tangents: list[TermValues]
    scales: list[np.ndarray]
    solver: LeastSquares

    @property
    def residuals(self) -> np.ndarray:
        pairs = zip(self.rows, self.tangents, strict=True)
        return np.concatenate(self.scales) * np.concatenate(
            [rows.fold(tangent.residuals).ravel() for rows, tangent in pairs]
        )


def fitted(rows: Sequence[CollocatedTerm], state: Iterate, steps: int) -> SplineFit:
    """Raises `LinAlgError` where the terms are not finite at `state`."""
    tangents, linear = [one.tangent(*state) for one in rows], all(one.rule.linear for one in rows)
    for _ in range(1 if linear else steps):
        if not all(np.isfinite(part).all() for tangent in tangents for part in tangent):
            raise np.linalg.LinAlgError("the terms are not finite")
        fit = _linearised(rows, state, tangents)
        residuals = fit.residuals
        step = fit.solver.solve(-residuals[:, None])[:, 0]
        before, hoped = residuals @ residuals, np.sum((residuals + fit.solver.times(step)) ** 2)
        for share in 0.5 ** np.arange(_HALVINGS):
            moved = state.moved(share * step)
            tried = dataclasses.replace(
                fit, state=moved, tangents=[r.tangent(*moved) for r in rows]
            )
            with np.errstate(over="ignore", invalid="ignore"):
                if (after := np.sum(tried.residuals**2)) <= before:
                    break
        else:
            return fit
        fit, state, tangents = tried, tried.state, tried.tangents
        if after - hoped < _SETTLED * after or before - after < _SETTLED * after / 10:
            break
    return fit


def _linearised(
    rows: Sequence[CollocatedTerm], state: Iterate, tangents: list[TermValues]
) -> SplineFit:
    """Each row gets a norm of 1, which weighs a cell by its size as finite elements do."""
    matrices, scales, answers = [], [], []
    for one, tangent in zip(rows, tangents, strict=True):
        matrices.append(one.matrix(tangent.slopes))
        norms = np.sqrt(matrices[-1].power(2).sum(axis=1)).reshape(-1, one.rule.equations)
        norms = np.maximum(norms, 1e-3 * np.median(norms, axis=0))
        scales.append(np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0).ravel())
        scales[-1] *= one.emphasis
        answers.append(
            np.linalg.norm(scales[-1] * one.smooth_response(tangent.slopes).sum(-1).ravel())
        )
    pairs = zip(answers, rows, strict=True)
    firm = min(
        (answer for answer, one in pairs if answer and not (one.soft or one.gauge)), default=0
    )
    for k, one in enumerate(rows):
        if one.soft and firm and answers[k]:
            scales[k] = (
                np.full(len(scales[k]), np.median(scales[k]))
                if one.rule.equations == 1
                else scales[k]
            )
            scales[k] *= min(_SOFT * firm / answers[k], 1)
    scale, count = np.concatenate(scales), len(state.unknowns)
    sparse = scipy.sparse.vstack(matrices, format="csr")
    sparse.data *= np.repeat(scale, np.diff(sparse.indptr))
    parts = zip(rows, tangents, scales, strict=True)
    dense = np.vstack([one.fold(t.by_unknown).reshape(len(s), count) for one, t, s in parts])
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


def marched(rows: Sequence[CollocatedTerm], state: Iterate, time: int, stages: int) -> Iterate:
    """Solved up to ever later times, so that Newton's method stays on the right branch."""
    space, weights = rows[0].space, state.weights
    edges, numbers = space.breaks[time], np.moveaxis(space.numbers, time, 0)
    for end in np.unique(np.linspace(0, len(edges) - 1, stages + 1).round().astype(int))[1:-1]:
        kept = ((one, one.points[:, time] <= edges[end]) for one in rows)
        early = [one.where(mask) for one, mask in kept if mask.any()]
        weights = fitted(early, Iterate(weights, {}), 5).state.weights
        held = end + (space.degree - 1) // 2  # the function whose middle is at that time
        weights[numbers[held + 1 :]] = weights[numbers[held]]
    return Iterate(weights, {})
