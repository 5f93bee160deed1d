"""Looks for a change of the fields or the unknowns that no term notices."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float

from pinntk.estimates.bases import design, polynomials, row_sizes
from pinntk.estimates.probes import Probes
from pinntk.operators import indices as multi

_MOST_FUNCTIONS = 160
_MOST_DEGREE = 20


@dataclasses.dataclass(frozen=True)
class Freedom:
    """The change that moves the scaled residuals least, by `response` times its own size."""

    response: float
    outputs: Float[np.ndarray, " outputs"]
    unknowns: Float[np.ndarray, " unknowns"]


def undetermined(probes: Probes) -> Freedom | None:
    """A polynomial change with no response, or with one that keeps falling as the degree rises.

    The weakest response of a problem that is merely stiff levels off.
    """
    dimension, blocks = len(probes.bounds), probes.blocks
    room = min(_MOST_FUNCTIONS, max(at.stop - at.start for at in blocks.values()) // 3)
    degrees = [n for n in range(_MOST_DEGREE + 1) if math.comb(dimension + n, n) <= max(room, 1)]
    best, coarser = (_weakest(probes, n) for n in (degrees[-1], degrees[-1] * 3 // 4))
    exact = best.response < max(1e-9, 10 * np.finfo(probes.rows.atoms.points.dtype).eps)
    return best if exact or best.response < min(1e-4, coarser.response / 10) else None


def _weakest(probes: Probes, degree: int) -> Freedom:
    rows, blocks, outputs, bounds = probes.rows, probes.blocks, probes.outputs, probes.bounds
    basis = polynomials(np.array(multi.up_to(degree, len(bounds))), bounds)
    # Units must not matter: scale each row, and then each field, by the size of its coefficients.
    sizes = row_sizes(rows, 2 / np.ptp(bounds, axis=1))
    scale = np.where(sizes.any(axis=1), sizes.sum(axis=1), 1)
    by_field = (sizes / scale[:, None]).max(axis=0)
    for at in blocks.values():
        scale[at] *= math.sqrt(at.stop - at.start)
    responses = design(rows, basis) / np.where(by_field > 0, by_field, 1)[:, None]
    values = design(outputs, basis).reshape(len(outputs), -1)
    _, singular, directions = np.linalg.svd(values / math.sqrt(len(values)), full_matrices=False)
    seen = singular > 1e-7 * singular[0]
    unit = directions[seen].T / singular[seen]  # changes of unit size at the outputs
    slopes = np.asarray(rows.sensitivities, np.float64) / scale[:, None]
    slopes /= np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), 1)
    table = np.hstack([responses.reshape(len(rows), -1) @ unit / scale[:, None], slopes])
    table = np.vstack([table, np.zeros((max(table.shape[1] - len(table), 0), table.shape[1]))])
    _, singular, directions = np.linalg.svd(table, full_matrices=False)
    change, unknowns = np.split(directions[-1], [unit.shape[1]])
    return Freedom(float(singular[-1]), values @ unit @ change, unknowns)
