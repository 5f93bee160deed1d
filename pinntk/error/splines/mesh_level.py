"""What one fit says: the solution, how well it meets the terms, and how far noise moves it."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import scipy.special
from jaxtyping import Float
from scipy.spatial import KDTree

from pinntk.error.estimate import SteepestPlace
from pinntk.error.norm import ErrorNorm
from pinntk.error.splines.assembly import CollocatedTerm, TermValues
from pinntk.error.splines.solve import Iterate, SplineFit

_DRAWS = 32  # of the noise
_COVERAGE = 0.99
_ALIKE = 0.6  # the correlation of neighbouring misfits, beyond which they are no noise
_ENOUGH_DATA = 16


@dataclasses.dataclass(frozen=True)
class MeshLevel:
    """`leftover` has each term's residual, against the size of the parts that should cancel in it.

    `noise` is each term of data's own, and `scatter` the spread that it gives each field, in the
    norm over the outputs, and then each unknown. `reach` such spreads cover 99% of cases. `free` is
    the share of a smooth change that the rows do not notice. `steepest` has the place and the size
    of the largest slope, in ranges of the solution over sides of the domain, and the share of the
    domain that has half of the squared slope. `dense` has points that follow the thin features,
    their volumes, and the fields there.
    """

    values: Float[np.ndarray, "fields points"]
    sizes: Float[np.ndarray, " fields"]  # the norm of each field's `values`
    unknowns: dict[str, float]
    relative_residual: dict[str, float]
    noise: dict[str, float]
    noise_std: Float[np.ndarray, " fields+unknowns"]
    quantile: float
    free: float
    steepest: SteepestPlace
    quadrature: tuple[np.ndarray, np.ndarray, np.ndarray] | None

    @property
    def largest_residual(self) -> float:
        return max(self.relative_residual.values())

    def distances(
        self, other: "MeshLevel", norm: ErrorNorm
    ) -> Float[np.ndarray, " fields+unknowns"]:
        gaps = norm.project_error((self.values - other.values).ravel()).reshape(self.values.shape)
        shifts = [abs(value - other.unknowns[name]) for name, value in self.unknowns.items()]
        return np.append(np.linalg.norm(gaps, axis=1), shifts)


def level_of(
    fit: SplineFit, outputs: CollocatedTerm, norm: ErrorNorm, stated_noise: Mapping[str, float]
) -> MeshLevel:
    """`outputs` give one field at each of their points, by field and then by point."""
    shown, fields = outputs.tangent(*fit.state), len(norm.units)
    own = shown.values[:, :, 0].reshape(fields, -1, fields).diagonal(axis1=0, axis2=2).T
    sizes = norm.sizes(own)
    sizes = np.maximum(sizes, 1e-2 * sizes.max())
    table = outputs.matrix(shown.slopes)

    def moves(steps: np.ndarray) -> np.ndarray:
        """The root mean square over `steps` of the change of each field and each unknown."""
        weights, shifts = np.split(steps, [table.shape[1]])
        by_field = (
            (norm.project_error(table @ weights) ** 2).reshape(fields, -1, len(steps.T)).sum(1)
        )
        return np.sqrt(np.vstack([by_field, shifts**2]).mean(axis=1))

    relative_residual, noise = dict[str, float](), dict[str, float]()
    variance, fewest = np.zeros(fields + len(fit.state.unknowns)), np.inf
    ends = np.cumsum([0, *map(len, fit.scales)])
    for k, (rows, tangent) in enumerate(zip(fit.rows, fit.tangents, strict=True)):
        if not rows.gauge and (not rows.measured or _is_structured(rows, tangent)):
            relative_residual[rows.name] = max(
                _leftover(rows, tangent, sizes), relative_residual.get(rows.name, 0)
            )
        if rows.measured:
            steps, noise[rows.name], spare = _noisy(fit, slice(*ends[k : k + 2]), k, stated_noise)
            variance += (own := moves(steps) ** 2)
            fewest = min(fewest, spare) if own.max() > 0.1 * variance.max() else fewest
    change = _smooth(fit, sizes)[:, None]
    lost = moves(fit.solver.solve(fit.solver.times(change)) - change) / np.maximum(
        moves(change), 1e-300
    )
    quantile = scipy.special.stdtrit(max(min(fewest, 1e6), 1), (1 + _COVERAGE) / 2)
    values, unknowns = shown.residuals.reshape(fields, -1), fit.state.unknowns
    inside = max(fit.rows, key=lambda one: (not one.measured, len(one.points)))
    there = _with_slopes(inside, fit.state.weights)
    return MeshLevel(
        values,
        np.linalg.norm(norm.project(values.ravel()).reshape(values.shape), axis=1),
        unknowns,
        relative_residual or {"": 0},
        noise,
        np.sqrt(variance),
        quantile,
        lost.max(),
        _steepest(inside, there),
        None if inside.measured else (inside.points, inside.volumes, there[:, :, -1].copy()),
    )


def _leftover(rows: CollocatedTerm, tangent: TermValues, sizes: np.ndarray) -> float:
    """In the 1-norm, in which a corner or a jump counts for no more than its cell."""
    parts = tangent.slopes * tangent.values[:, None]
    given = np.abs(tangent.residuals - parts.sum(axis=(2, 3)))
    whole = rows.fold(np.abs(parts).sum(axis=(2, 3)) + given, 1)
    whole = whole + rows.smooth_response(tangent.slopes) @ sizes / 4
    volumes = rows.volumes[: len(whole)]
    left = volumes @ np.abs(rows.fold(tangent.residuals))
    return float((left / np.maximum(volumes @ whole, 1e-300)).max())


def _is_structured(rows: CollocatedTerm, tangent: TermValues) -> bool:
    misfits = rows.fold(tangent.residuals)
    if len(misfits) < _ENOUGH_DATA or not misfits.any():
        return False
    misfits = misfits / np.maximum(np.linalg.norm(misfits, axis=0), 1e-300)  # whatever their units
    places = rows.points[: len(misfits)] / [np.ptp(edges) for edges in rows.space.breaks]
    nearest = KDTree(places).query(places, k=2)[1]
    nearest = np.where(nearest[:, 1] == np.arange(len(places)), nearest[:, 0], nearest[:, 1])
    return bool(np.sum(misfits * misfits[nearest]) > _ALIKE * np.sum(misfits**2))


def _noisy(
    fit: SplineFit, at: slice, number: int, stated: Mapping[str, float]
) -> tuple[np.ndarray, float, float]:
    """Steps that new noise in one term would cause, its size, and the spare rows.

    Each datum's misfit stands for its own noise, enlarged by the share that the fit has absorbed.
    """
    residuals, scales, random = fit.residuals, fit.scales[number], np.random.default_rng(0)
    count, sides = len(scales), np.zeros((len(residuals), _DRAWS))
    # Orthogonal draws have a far smaller sampling error than independent ones, and few data none.
    draws = np.linalg.qr(random.standard_normal((max(count, _DRAWS), min(count, _DRAWS))))[0]
    draws = (draws if count > _DRAWS else draws.T) * np.sqrt(max(count, _DRAWS))
    sides[at] = draws
    absorbed = np.sum(fit.solver.times(fit.solver.solve(sides))[at] * draws) / _DRAWS
    spare, given = count - absorbed, stated.get(fit.rows[number].name, 0)
    misfits = np.abs(residuals[at]) * np.sqrt(count / max(spare, 0.5))
    sides[at] = draws * np.maximum(misfits, given * scales)[:, None]
    size = np.sqrt(np.mean((misfits / np.where(scales > 0, scales, np.inf)) ** 2))
    return fit.solver.solve(sides), max(float(size), given), np.inf if given >= size else spare


def _smooth(fit: SplineFit, sizes: np.ndarray) -> np.ndarray:
    """A step that changes every field and unknown smoothly, by about its own size."""
    space, random = fit.rows[0].space, np.random.default_rng(0)
    places = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in space.shape), indexing="ij"), -1)
    waves = random.uniform(2, 5, (len(space.shape), space.fields))
    state = Iterate(np.zeros(space.size), fit.state.unknowns)
    state.weights[space.numbers] = np.where(sizes > 0, sizes, 1) * np.cos(places @ waves + 1)
    return np.append(state.weights, [value or 1.0 for value in state.unknowns.values()])


def _with_slopes(
    rows: CollocatedTerm, weights: np.ndarray
) -> Float[np.ndarray, "points fields dim+1"]:
    """The slope along each axis, and then the value."""
    dimension = len(rows.space.shape)
    indices = tuple(map(tuple, np.eye(dimension + 1, dimension, dtype=int).tolist()))
    return rows.space.at(rows.points, indices).values(weights, indices)


def _steepest(rows: CollocatedTerm, table: np.ndarray) -> SteepestPlace:
    sides = [np.ptp(edges) for edges in rows.space.breaks]
    squares = ((table[:, :, :-1] * sides) ** 2).sum(axis=(1, 2)) * (rows.volumes > 0)
    order = np.argsort(-squares)
    held, volumes = np.cumsum((squares * rows.volumes)[order]), np.cumsum(rows.volumes[order])
    slope = np.sqrt(squares.max()) / (np.ptp(table[:, :, -1], axis=0).max() or np.inf)
    return SteepestPlace(
        rows.points[order[0]],
        float(slope),
        float(volumes[np.searchsorted(held, held[-1] / 2)] / volumes[-1]),
    )
