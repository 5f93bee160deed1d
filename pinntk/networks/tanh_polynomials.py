"""Polynomials of tanh as sums of error functions or of Gaussians, whose kernels are known.

tanh is an average of error functions of all widths (see `activations`), and each polynomial of
tanh is a sum of its derivatives. By the heat equation, two derivatives of an error function are one
in its variance. So an odd polynomial is again a sum of error functions, with weights of both signs,
and an even one is a constant plus a sum of Gaussians. Least squares find the weights.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.special
from numpy.polynomial import Chebyshev, hermite_e

from pinntk.networks.activations import Mixture

_DEVIATIONS = np.geomspace(0.13, 4.5, 48)
_POINTS = 20 * np.linspace(0, 1, 600) ** 2  # beyond which tanh is 1
_FITTED_DERIVATIVES = 8
_SLOPE_OF_TANH = Chebyshev([0.5, 0, -0.5])  # 1 − t²


class Fitted(NamedTuple):
    """A `mixture`, and its relative `error` in one floating-point type, round-off included."""

    mixture: Mixture
    error: float


def as_mixture(polynomial: Chebyshev, dtype: np.dtype) -> Fitted:
    """The function z ↦ polynomial(tanh z) as a `Mixture`. The polynomial must be odd or even."""
    is_odd = polynomial.degree() % 2 == 1
    order, offset = (1, 0.0) if is_odd else (2, float(polynomial(1)))
    rest, blocks, targets = polynomial - offset, [], []
    for derivative in range(_FITTED_DERIVATIVES):
        values = rest(np.tanh(_POINTS))
        size = np.abs(values).max()
        blocks.append(_smoothed_relus(order + derivative) / size)
        targets.append(values / size)
        rest = rest.deriv() * _SLOPE_OF_TANH
    matrix, target = np.vstack(blocks), np.concatenate(targets)
    norms = np.linalg.norm(matrix, axis=0)
    weights = np.linalg.lstsq(matrix / norms, target, rcond=1e-14)[0] / norms
    round_off = np.finfo(dtype).eps * (np.abs(matrix) @ np.abs(weights)).max()
    error = np.abs(matrix @ weights - target).max() + round_off
    return Fitted(Mixture(_DEVIATIONS**2, {order: weights}, offset, about=0.7), float(error))


def _smoothed_relus(order: int) -> np.ndarray:
    """The derivative ψ⁽ᵖ⁾ of this order, with a row for each point and a column for each width."""
    y = _POINTS[:, None] / _DEVIATIONS
    if order == 1:
        return scipy.special.ndtr(y) - 0.5
    hermite = hermite_e.HermiteE.basis(order - 2)(-y)
    return hermite * np.exp(-(y**2) / 2) / math.sqrt(2 * math.pi) / _DEVIATIONS ** (order - 1)
