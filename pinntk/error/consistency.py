"""Looks for terms that no function meets together.

Least squares then leaves a residual that is orthogonal to all that the terms can do, as the
constant is to the Laplacian between insulated walls. It is smooth, and more polynomials do not
change it. The residual of a solution that is merely hard to represent is rough, or keeps falling.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from pinntk.error.legendre import polynomial_fits
from pinntk.error.residuals import FEWEST_ROWS, LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS
from pinntk.operators import indices as multi

_DEGREE = 5


@dataclasses.dataclass(frozen=True)
class Incompatibility:
    """The `share` of the right sides that is left, and its parts by term and by row."""

    share: float
    by_term: dict[str, float]
    points: Float[np.ndarray, "rows dim"]
    left: Float[np.ndarray, " rows"]
    blocks: dict[str, slice]


def find_incompatibility(system: LinearisedSystem) -> Incompatibility | None:
    # A fine basis can hide a clash in a corner between the rows, so a coarse pair is tried too.
    counts = {1: (12, 24, 64), 2: (48, 120, 560), 3: (48, 120, 560)}.get(
        len(system.bounds), (120, 560)
    )
    system, coarse = system.fitting_in_memory(5 * counts[-1]), None
    points = np.asarray(system.rows.atoms.points, np.float64)[: len(system.rows)]
    for fine in polynomial_fits(system, counts):
        if fine.share < THRESHOLDS.incompatible_residual:
            return None
        change = np.linalg.norm(fine.left - coarse.left) if coarse else np.inf
        settled = change < THRESHOLDS.incompatible_change * np.linalg.norm(fine.left)
        if settled and _smooth_share(system, points, fine.left) >= THRESHOLDS.incompatible_smooth:
            break
        coarse = fine
    else:
        return None
    squares = fine.left**2 / (fine.left @ fine.left)
    by_term = {name: float(squares[at].sum()) for name, at in system.blocks.items()}
    return Incompatibility(fine.share, by_term, points, fine.left, dict(system.blocks))


def has_a_thin_layer(system: LinearisedSystem) -> bool:
    """Whether an equation's highest derivatives hardly count on the scale of the domain."""
    indices = np.array(system.rows.atoms.indices)
    sizes = np.abs(np.asarray(system.rows.atoms.coefficients, np.float64)).sum(axis=1)
    sizes = sizes * np.prod((8 / np.ptp(system.bounds, axis=1)) ** indices, axis=1)
    orders = np.where(sizes > 0, indices.sum(axis=1), -1)
    highest = (sizes * (orders == orders.max(axis=1, keepdims=True))).sum(axis=1)
    return bool(np.mean(highest < THRESHOLDS.thin_layer * sizes.sum(axis=1)) > 0.1)


def _smooth_share(system: LinearisedSystem, points: np.ndarray, left: np.ndarray) -> float:
    """Each equation of each term on each face is fitted apart."""
    unit = 2 * (points - system.bounds[:, 0]) / np.ptp(system.bounds, axis=1) - 1
    used = np.asarray(system.rows.atoms.coefficients)[: len(left)].reshape(len(left), -1) != 0
    terms = np.repeat(
        np.arange(len(system.blocks)), [a.stop - a.start for a in system.blocks.values()]
    )
    kinds = np.column_stack([terms, np.trunc(unit * (1 + 1e-6)), used])
    groups, held = np.unique(kinds, axis=0, return_inverse=True)[1], 0.0
    powers = np.array(multi.up_to(_DEGREE if unit.shape[1] < 4 else 2, unit.shape[1]))
    for group in np.unique(groups):
        x, y = unit[groups == group], left[groups == group]
        if len(y) >= FEWEST_ROWS:
            varying = ~powers[:, np.ptp(x, axis=0) < 1e-6].any(axis=1)
            lowest = powers[varying][np.argsort(powers[varying].sum(axis=1))][: len(y) // 5]
            table = np.prod(x[:, None] ** lowest, axis=2)
            y = table @ np.linalg.lstsq(table, y)[0]
        elif list(system.blocks)[terms[groups == group][0]] in system.data_terms and len(y) > 2:
            y = 0 * y  # a few measurements may just be noisy
        held += y @ y
    return held / (left @ left)
