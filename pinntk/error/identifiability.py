"""Looks for a change of the fields or the unknowns that no term notices.

With A the linearised terms and B the error norm, both applied to polynomials, the weakest response
is the least of ‖A c‖ / ‖B c‖. That is the smallest generalised singular value of (A, B), which is
found from an orthonormal basis of the stacked matrix (Golub and Van Loan, Matrix Computations).
"""

import dataclasses
import math
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.error.basis import Basis, design, highest_degree, polynomials, row_sizes
from pinntk.error.norm import TRIED_FUNCTIONS, ErrorNorm
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS
from pinntk.linalg.device import algebra, triangle
from pinntk.operators import indices as multi

_MOST_DEGREE, _SMOOTH_DEGREE = 20, 2
_RESOLVED = 1e-11  # of the largest singular value; weaker polynomials vanish wherever it matters
_MOST_CHANGES = 64


@dataclasses.dataclass(frozen=True)
class NullSpace:
    """Changes of the solution that the terms do not notice, as columns with the weakest first.

    `changes` are their parts in the fields at the outputs, and `shifts` those in the unknowns. The
    weakest moves the scaled residuals by `response` times its own size. It is `exact` if that is
    round-off.
    """

    response: float
    changes: Float[np.ndarray, "outputs changes"]
    shifts: Float[np.ndarray, "unknowns changes"]
    exact: bool = False

    def involves(self, fields: int) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the fields and of the unknowns that take part in these changes."""
        by_field = self.changes.reshape(fields, -1, self.changes.shape[1])
        sizes = np.sqrt(np.mean(by_field**2, axis=1) / fields)
        least = THRESHOLDS.null_share
        return sizes.max(axis=1) > least, np.abs(self.shifts).max(axis=1) > least


def find_null_space(
    system: LinearisedSystem,
    norm: ErrorNorm,
    ignored: np.ndarray | None = None,
    suspected: bool = False,
) -> NullSpace | None:
    """A polynomial change with no response, or with one that keeps falling as the degree rises.

    The weakest response of a problem that is merely stiff levels off. A change counts by its size
    in `norm` and in the unknowns, without those of the mask `ignored`. Where a free change is
    `suspected`, as at a wall with no condition, a larger response and a slower fall will do.
    """
    counted = np.ones(len(system.unknowns), bool) if ignored is None else ~ignored
    best = _weakest(system, norm, counted, _degree(system))
    if best.response < _round_off(system):
        return dataclasses.replace(best, exact=True)
    weak, fall = THRESHOLDS.null_response, THRESHOLDS.null_fall
    if suspected:
        weak, fall = THRESHOLDS.suspected_null_response, THRESHOLDS.suspected_null_fall
    if best.response >= weak:
        return None
    coarser = _weakest(system, norm, counted, _degree(system) * 3 // 4)
    return best if best.response < coarser.response / fall else None


def find_smooth_null_space(
    system: LinearisedSystem, norm: ErrorNorm, ignored: np.ndarray | None = None
) -> NullSpace | None:
    """A change of low degree that has no response at all."""
    counted = np.ones(len(system.unknowns), bool) if ignored is None else ~ignored
    best = _weakest(system, norm, counted, min(_degree(system), _SMOOTH_DEGREE))
    return dataclasses.replace(best, exact=True) if best.response < _round_off(system) else None


def weakest_change(system: LinearisedSystem, norm: ErrorNorm) -> NullSpace:
    """The polynomial change with the weakest response, however strong that is."""
    return _weakest(system, norm, np.ones(len(system.unknowns), bool), _degree(system))


def _degree(system: LinearisedSystem) -> int:
    """The highest degree whose polynomials are at most a third as many as the rows of a term."""
    dimension = len(system.bounds)
    room = min(TRIED_FUNCTIONS, max(at.stop - at.start for at in system.blocks.values()) // 3)
    return min(highest_degree(dimension, room), _MOST_DEGREE)


def _round_off(system: LinearisedSystem) -> float:
    return max(1e-9, 10 * float(np.finfo(system.rows.atoms.points.dtype).eps))


def _weakest(
    system: LinearisedSystem, norm: ErrorNorm, counted: np.ndarray, degree: int
) -> NullSpace:
    rows, bounds = system.rows, system.bounds

    def on_cell(own: np.ndarray, share: float) -> Basis:
        """A small cell has few rows, among which a high degree could hide."""
        lowered = max(int(degree * min(2 * share, 1) ** (1 / len(own))), min(degree, 1))
        return polynomials(np.array(multi.up_to(lowered, len(own))), own)

    basis = system.basis(on_cell)
    sizes = row_sizes(rows, 2 / np.ptp(bounds, axis=1))
    scale = np.where(sizes.any(axis=1), sizes.sum(axis=1), 1)
    for at in system.blocks.values():
        scale[at] *= math.sqrt(at.stop - at.start)
    slopes = np.asarray(rows.sensitivities, np.float64) / scale[:, None]
    slopes /= np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), 1)
    tables = design(rows, basis), scale, slopes, design(system.outputs, basis)
    responses, changes, shifts = map(
        np.asarray, _least(*tables, norm.counts.ravel(), norm.shifts, counted)
    )
    nearly_as_weak = min(100 * responses[0], THRESHOLDS.null_response)
    weak = responses <= max(nearly_as_weak, _round_off(system), responses[0])
    return NullSpace(float(responses[0]), changes[:, weak], shifts[:, weak])


@algebra
def _least(
    xp: Any,
    responses: Any,
    scale: Any,
    slopes: Any,
    values: Any,
    counts: Any,
    levels: Any,
    counted: Any,
) -> tuple[Any, Any, Any]:
    """The weakest responses, with their changes at the outputs and in the unknowns."""
    values = values * counts[:, None]
    values = values - levels @ (levels.T @ values)
    functions, unknowns = values.shape[1], len(counted)
    terms = triangle(xp, xp.hstack([responses / scale[:, None], slopes]))
    seen = triangle(xp, values / math.sqrt(len(values)))
    seen = xp.block(
        [
            [seen, xp.zeros((len(seen), unknowns))],
            [xp.zeros((unknowns, functions)), xp.diag(counted.astype(float))],
        ]
    )
    stacked = xp.vstack([terms, seen])
    lengths = xp.linalg.norm(stacked, axis=0)
    lengths = xp.where(lengths > _RESOLVED, lengths, xp.inf)  # a level leaves only round-off
    _, singular, directions = xp.linalg.svd(stacked / lengths, full_matrices=False)
    resolved = singular > _RESOLVED * singular[0]
    orthonormal = directions.T / lengths[:, None] / xp.where(resolved, singular, xp.inf)
    # What is not resolved gets the largest response, so that it is never the weakest.
    table = xp.vstack([terms @ orthonormal, xp.diag(1.0 - resolved)])
    _, cosines, weakest = xp.linalg.svd(table, full_matrices=False)
    cosines, weights = cosines[::-1][:_MOST_CHANGES], orthonormal @ weakest[::-1][:_MOST_CHANGES].T
    ratios = cosines / xp.sqrt(xp.maximum(1 - cosines**2, 1e-16))
    return ratios, values @ weights[:functions], weights[functions:] * counted[:, None]
