"""Looks for terms that no function meets together.

By the Fredholm alternative, least squares then leaves a residual in the null space of the adjoint,
as a constant is for the Laplacian between insulated walls. It is smooth, and more polynomials do
not change it. The residual of a solution that is merely hard to represent is rough, or falls.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from pinntk.error.legendre import polynomial_fits
from pinntk.error.residuals import FEWEST_ROWS, LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS
from pinntk.operators import indices as multi

_FUNCTIONS = {1: (12, 24, 64), 2: (48, 120, 200, 320, 560), 3: (48, 120, 560)}  # by dimension
_DEGREE = 5  # of the polynomials that count as smooth


@dataclasses.dataclass(frozen=True)
class Incompatibility:
    """The residual that no function removes from a problem's terms.

    It is `left` in the rows at `points`, and `share` is its norm against the right sides. `by_term`
    splits its square, and `blocks` has each term's rows.
    """

    share: float
    by_term: dict[str, float]
    points: Float[np.ndarray, "rows dim"]
    left: Float[np.ndarray, " rows"]
    blocks: dict[str, slice]


def find_incompatibility(system: LinearisedSystem) -> Incompatibility | None:
    """The smooth residual that least squares leaves at two polynomial degrees, if there is one."""
    # A fine basis can hide the residual in a corner between the rows, so a coarse pair comes first.
    counts = _FUNCTIONS.get(len(system.bounds), (120, 560))
    system = system.fitting_in_memory(5 * counts[-1])
    coarse = None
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
    sizes = system.rows.sizes().sum(axis=1)
    sizes = sizes * np.prod((8 / np.ptp(system.bounds, axis=1)) ** indices, axis=1)
    orders = np.where(sizes > 0, indices.sum(axis=1), -1)
    highest = (sizes * (orders == orders.max(axis=1, keepdims=True))).sum(axis=1)
    faint = highest < THRESHOLDS.thin_layer * sizes.sum(axis=1)
    return bool(faint.mean() > THRESHOLDS.thin_layer_rows)


def _smooth_share(system: LinearisedSystem, points: np.ndarray, left: np.ndarray) -> float:
    """The share of `left`² that low polynomials hold, fitted to each equation on each face."""
    unit = 2 * (points - system.bounds[:, 0]) / np.ptp(system.bounds, axis=1) - 1
    used = system.rows.sizes().reshape(len(left), -1) != 0
    terms = np.repeat(
        np.arange(len(system.blocks)), [a.stop - a.start for a in system.blocks.values()]
    )
    kinds = np.column_stack([terms, np.trunc(unit * (1 + 1e-6)), used])
    groups = np.unique(kinds, axis=0, return_inverse=True)[1]
    held = 0.0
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
