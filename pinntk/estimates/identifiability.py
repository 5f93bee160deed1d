"""Looks for a change of the fields or the unknowns that no term notices."""

import dataclasses
import math
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.estimates.bases import design, polynomials, row_sizes
from pinntk.estimates.probes import Probes
from pinntk.linalg.device import algebra, triangle
from pinntk.operators import indices as multi

_MOST_FUNCTIONS = 160
_MOST_DEGREE = 20


@dataclasses.dataclass(frozen=True)
class Freedom:
    """The change that moves the scaled residuals least, by `response` times its own size."""

    response: float
    outputs: Float[np.ndarray, " outputs"]
    unknowns: Float[np.ndarray, " unknowns"]
    exact: bool = False  # the response is round-off


def undetermined(probes: Probes) -> Freedom | None:
    """A polynomial change with no response, or with one that keeps falling as the degree rises.

    The weakest response of a problem that is merely stiff levels off.
    """
    dimension, blocks = len(probes.bounds), probes.blocks
    room = min(_MOST_FUNCTIONS, max(at.stop - at.start for at in blocks.values()) // 3)
    degrees = [n for n in range(_MOST_DEGREE + 1) if math.comb(dimension + n, n) <= max(room, 1)]
    best, coarser = (_weakest(probes, n) for n in (degrees[-1], degrees[-1] * 3 // 4))
    exact = best.response < max(1e-9, 10 * np.finfo(probes.rows.atoms.points.dtype).eps)
    falling = best.response < min(1e-4, coarser.response / 10)
    return dataclasses.replace(best, exact=bool(exact)) if exact or falling else None


def _weakest(probes: Probes, degree: int) -> Freedom:
    rows, blocks, outputs, bounds = probes.rows, probes.blocks, probes.outputs, probes.bounds
    basis = polynomials(np.array(multi.up_to(degree, len(bounds))), bounds)
    # Units must not matter: scale each row, and then each field, by the size of its coefficients.
    sizes = row_sizes(rows, 2 / np.ptp(bounds, axis=1))
    scale = np.where(sizes.any(axis=1), sizes.sum(axis=1), 1)
    by_field = (sizes / scale[:, None]).max(axis=0)
    for at in blocks.values():
        scale[at] *= math.sqrt(at.stop - at.start)
    values = design(outputs, basis)
    singular, directions = _directions(values)
    seen = int((np.asarray(singular) > 1e-7 * np.asarray(singular)[0]).sum())
    slopes = np.asarray(rows.sensitivities, np.float64) / scale[:, None]
    slopes /= np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), 1)
    units = np.repeat(np.where(by_field > 0, by_field, 1), values.shape[1] // len(by_field))
    tables = design(rows, basis), units, scale, slopes, values
    response, change, unknowns = _least(*tables, singular, directions, seen=seen)
    return Freedom(float(response), np.asarray(change), np.asarray(unknowns))


@algebra
def _directions(xp: Any, values: Any) -> tuple[Any, Any]:
    return xp.linalg.svd(triangle(xp, values / math.sqrt(len(values))), full_matrices=False)[1:]


@algebra
def _least(
    xp: Any,
    responses: Any,
    units: Any,
    scale: Any,
    slopes: Any,
    values: Any,
    singular: Any,
    directions: Any,
    seen: int,
) -> tuple[Any, Any, Any]:
    unit = directions[:seen].T / singular[:seen]  # changes of unit size at the outputs
    table = xp.hstack([responses / units @ unit / scale[:, None], slopes])
    table = xp.vstack([table, xp.zeros((max(table.shape[1] - len(table), 0), table.shape[1]))])
    _, singular, directions = xp.linalg.svd(triangle(xp, table))
    return singular[-1], values @ (unit @ directions[-1, :seen]), directions[-1, seen:]
