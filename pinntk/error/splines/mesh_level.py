"""The solution on one mesh: its values, its residuals, and how far noisy data can move it."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import scipy.special
from jaxtyping import Float

from pinntk.error.estimate import SteepestPlace
from pinntk.error.norm import ErrorNorm
from pinntk.error.splines.assembly import CollocatedTerm, TermValues
from pinntk.error.splines.solve import Iterate, SplineFit
from pinntk.error.thresholds import THRESHOLDS
from pinntk.training.least_squares.noise import correlation_with_nearest

_DRAWS = 32  # of the noise


@dataclasses.dataclass(frozen=True)
class MeshLevel:
    """The dimensionless solution on one mesh, with what is measured of it.

    Attributes:
        values: the fields at the points where they are judged.
        sizes: the norm of each field's `values`.
        relative_residual: each term's residual, against the parts that should cancel in it.
        noise: the standard deviation of the noise in each data term.
        noise_std: the standard deviation that this gives each field's norm, and then each unknown.
        unfinished: how far one more step of a fit to data would move each of those.
        quantile: the multiple of `noise_std` that covers nearly all draws, from Student's t.
        unnoticed: the share of a smooth change that the terms do not notice.
        quadrature: the mesh's own points, their weights, and the fields there.
    """

    values: Float[np.ndarray, "fields points"]
    sizes: Float[np.ndarray, " fields"]
    unknowns: dict[str, float]
    relative_residual: dict[str, float]
    noise: dict[str, float]
    noise_std: Float[np.ndarray, " fields+unknowns"]
    unfinished: Float[np.ndarray, " fields+unknowns"]
    quantile: float
    unnoticed: float
    steepest: SteepestPlace
    quadrature: tuple[np.ndarray, np.ndarray, np.ndarray] | None

    @property
    def largest_residual(self) -> float:
        return max(self.relative_residual.values())

    def distances(
        self, other: "MeshLevel", norm: ErrorNorm
    ) -> Float[np.ndarray, " fields+unknowns"]:
        """How far each field, and then each unknown, is from that of another level."""
        gaps = norm.project_error((self.values - other.values).ravel()).reshape(self.values.shape)
        shifts = [abs(value - other.unknowns[name]) for name, value in self.unknowns.items()]
        return np.append(np.linalg.norm(gaps, axis=1), shifts)


def mesh_level(
    fit: SplineFit, outputs: CollocatedTerm, norm: ErrorNorm, stated_noise: Mapping[str, float]
) -> MeshLevel:
    """Measures a fit. The `outputs` give the fields where they are judged, one after another."""
    fields = len(norm.units)
    shown = outputs.evaluate(*fit.state)
    own = shown.values[:, :, 0].reshape(fields, -1, fields).diagonal(axis1=0, axis2=2).T
    sizes = norm.sizes(own)
    sizes = np.maximum(sizes, 1e-2 * sizes.max())
    table = outputs.matrix(shown.slopes)

    def moves(steps: np.ndarray) -> np.ndarray:
        """The root mean square over `steps` of the change of each field and each unknown."""
        weights, shifts = np.split(steps, [table.shape[1]])
        squares = norm.project_error(table @ weights) ** 2
        by_field = squares.reshape(fields, -1, steps.shape[1]).sum(axis=1)
        return np.sqrt(np.vstack([by_field, shifts**2]).mean(axis=1))

    residuals: dict[str, float] = {}
    noise: dict[str, float] = {}
    variance = np.zeros(fields + len(fit.state.unknowns))
    degrees = 1e6  # of freedom, of the least known noise that matters
    for number, (rows, tangent) in enumerate(zip(fit.rows, fit.tangents, strict=True)):
        if not rows.gauge and (not rows.measured or _is_structured(rows, tangent)):
            residual = _relative_residual(rows, tangent, sizes)
            residuals[rows.name] = max(residual, residuals.get(rows.name, 0))
        if rows.measured:
            steps, noise[rows.name], spare = _bootstrap(fit, number, stated_noise.get(rows.name, 0))
            added = moves(steps) ** 2
            variance += added
            if added.max() > THRESHOLDS.noise_share * variance.max():
                degrees = min(degrees, spare)
    change = _smooth_change(fit, sizes)[:, None]
    recovered = fit.solver.solve(fit.solver.times(change))
    values = shown.residuals.reshape(fields, -1)
    inside = max(fit.rows, key=lambda one: (not one.measured, len(one.points)))
    there = _with_slopes(inside, fit.state.weights)
    quadrature = inside.points, inside.volumes, there[:, :, -1].copy()
    return MeshLevel(
        values=values,
        sizes=np.linalg.norm(norm.project(values.ravel()).reshape(values.shape), axis=1),
        unknowns=fit.state.unknowns,
        relative_residual=residuals or {"": 0},
        noise=noise,
        noise_std=np.sqrt(variance),
        unfinished=moves(fit.solver.solve(fit.residuals[:, None])) if noise else 0 * variance,
        quantile=scipy.special.stdtrit(max(degrees, 1), (1 + THRESHOLDS.noise_coverage) / 2),
        unnoticed=(moves(recovered - change) / np.maximum(moves(change), 1e-300)).max(),
        steepest=_steepest(inside, there),
        quadrature=None if inside.measured else quadrature,
    )


def _relative_residual(rows: CollocatedTerm, tangent: TermValues, sizes: np.ndarray) -> float:
    """The residual against its parts, in the 1-norm, where a corner counts only for its cell."""
    parts = tangent.slopes * tangent.values[:, None]
    given = np.abs(tangent.residuals - parts.sum(axis=(2, 3)))
    whole = rows.paired_up(np.abs(parts).sum(axis=(2, 3)) + given, 1)
    whole = whole + rows.smooth_response(tangent.slopes) @ sizes / 4
    volumes = rows.volumes[: len(whole)]
    left = volumes @ np.abs(rows.paired_up(tangent.residuals))
    return float((left / np.maximum(volumes @ whole, 1e-300)).max())


def _is_structured(rows: CollocatedTerm, tangent: TermValues) -> bool:
    """Whether the misfits of a data term resemble their neighbours', as noise does not."""
    misfits = rows.paired_up(tangent.residuals)
    if len(misfits) < THRESHOLDS.fewest_noisy_data or not misfits.any():
        return False
    misfits = misfits / np.maximum(np.linalg.norm(misfits, axis=0), 1e-300)  # whatever their units
    places = rows.points[: len(misfits)] / [np.ptp(edges) for edges in rows.space.breaks]
    return correlation_with_nearest(places, misfits) > THRESHOLDS.noise_correlation


def _bootstrap(fit: SplineFit, number: int, stated: float) -> tuple[np.ndarray, float, float]:
    """The steps that new noise in one term would cause, its size, and its degrees of freedom.

    This is the wild bootstrap (Wu, 1986). Each datum's misfit stands for its own noise, enlarged by
    √(n / (n − tr H)), since the fit has absorbed a part. H is the hat matrix of the n data.
    """
    residuals, scales = fit.residuals, fit.scales[number]
    count = len(scales)
    start = sum(map(len, fit.scales[:number]))
    at = slice(start, start + count)
    # Orthogonal draws have a far smaller sampling error than independent ones, and few data none.
    shape = max(count, _DRAWS), min(count, _DRAWS)
    draws = np.linalg.qr(np.random.default_rng(0).standard_normal(shape))[0]
    draws = (draws if count > _DRAWS else draws.T) * np.sqrt(shape[0])
    sides = np.zeros((len(residuals), _DRAWS))
    sides[at] = draws
    spare = count - np.sum(fit.solver.times(fit.solver.solve(sides))[at] * draws) / _DRAWS
    misfits = np.abs(residuals[at]) * np.sqrt(count / max(spare, 0.5))
    sides[at] = draws * np.maximum(misfits, stated * scales)[:, None]
    size = np.sqrt(np.mean((misfits / np.where(scales > 0, scales, np.inf)) ** 2))
    return fit.solver.solve(sides), max(float(size), stated), np.inf if stated >= size else spare


def _smooth_change(fit: SplineFit, sizes: np.ndarray) -> np.ndarray:
    """A step that changes every field and unknown smoothly, by about its own size."""
    space = fit.rows[0].space
    places = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in space.shape), indexing="ij"), -1)
    waves = np.random.default_rng(0).uniform(2, 5, (len(space.shape), space.fields))
    state = Iterate(np.zeros(space.size), fit.state.unknowns)
    state.weights[space.numbers] = np.where(sizes > 0, sizes, 1) * np.cos(places @ waves + 1)
    return np.append(state.weights, [value or 1.0 for value in state.unknowns.values()])


def _with_slopes(
    rows: CollocatedTerm, weights: np.ndarray
) -> Float[np.ndarray, "points fields dim+1"]:
    """Each field's slope along each axis, and then its value, at the term's points."""
    dimension = len(rows.space.shape)
    indices = tuple(map(tuple, np.eye(dimension + 1, dimension, dtype=int).tolist()))
    return rows.space.at(rows.points, indices).values(weights, indices)


def _steepest(rows: CollocatedTerm, table: np.ndarray) -> SteepestPlace:
    sides = [np.ptp(edges) for edges in rows.space.breaks]
    return SteepestPlace.among(rows.points, rows.volumes, table[..., :-1] * sides, table[..., -1])
