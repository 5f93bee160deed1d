"""Estimates a network's error from its residuals, with no exact solution.

The error e of a solution satisfies L e = r, to first order for a nonlinear L. Polynomials solve
that where they can. Elsewhere a Gaussian process does, which does not share the network's bias
against high frequencies: random Fourier features with a Matérn spectrum, whose corner frequency and
noise are chosen by evidence. Where neither does, the network's own tangent space is tried too.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from pinntk.estimates.bases import design, pieces
from pinntk.estimates.collocation import SOLVED, by_polynomials
from pinntk.estimates.probes import FEWEST_ROWS, ErrorEstimate, Probes
from pinntk.estimates.tangent import by_tangent
from pinntk.kernels.finite import FiniteKernel
from pinntk.operators.indices import Index

_FEATURES = 1200
_MOST_ROWS = 1000  # of one term
_TOP_FREQUENCY = {1: 600.0, 2: 120.0}  # radians across the domain; 30 in more dimensions
_NOISES = 10.0 ** np.arange(-12, -2)
_NEARLY_SOLVED = 0.1
_PREDICTED = 0.05  # the process's leftover, on rows left out one at a time, that confirms it


def estimate_error(probes: Probes, kernel: FiniteKernel) -> ErrorEstimate:
    """Every method errs low where it fails, so the largest counts if none is `confirmed`."""
    found = _by_bases(probes)
    return found if found.confirmed else max(found, by_tangent(probes, kernel), key=_size)


def _size(fit: ErrorEstimate) -> float:
    return float(np.linalg.norm(fit.total))


def _by_bases(probes: Probes) -> ErrorEstimate:
    """It is `confirmed` if either method explains the residual, or if the two agree."""
    smooth = by_polynomials(probes)
    if smooth and smooth.leftover < SOLVED:
        return dataclasses.replace(smooth, confirmed=True)
    fields = probes.rows.atoms.coefficients.shape[1]
    rough = _by_process(probes.thinned(_MOST_ROWS).fitting(4 * fields * _FEATURES, squares=4))
    if rough.leftover < _PREDICTED:
        return dataclasses.replace(rough, confirmed=True)
    # A process errs low: it calls noise what an improbable error would explain.
    if smooth and smooth.leftover < _NEARLY_SOLVED:
        low, high = sorted((rough, smooth), key=_size)
        agree = np.linalg.norm(high.total - low.total) < _size(high) / 3
        return dataclasses.replace(high, confirmed=bool(agree))
    return rough


def _by_process(probes: Probes) -> ErrorEstimate:
    radii, waves, phases = _waves(np.ptp(probes.bounds, axis=1))
    crowding = min(len(probes.bounds), 3) / 2

    def basis(points: np.ndarray, index: Index) -> np.ndarray:
        return np.prod(waves**index, axis=1) * np.cos(
            points @ waves.T + phases + sum(index) * np.pi / 2
        )

    features, fits = design(probes.rows, basis), []
    tail = probes.rows.order + 1.5 + crowding
    for corner in np.geomspace(3, radii[-1] / 3, 4):
        amplitudes = np.sqrt(radii**crowding / (1 + (radii / corner) ** 2) ** tail)
        fits.append((*_fit((features * amplitudes).reshape(len(features), -1), probes), amplitudes))
    _, weights, leftover, amplitudes = max(fits, key=lambda fit: fit[0])
    weights = weights.reshape(-1, _FEATURES, len(probes.blocks)) * amplitudes[:, None]
    parts = (probes.outputs.take(np.r_[at]) for at in pieces(len(probes.outputs)))
    errors = np.vstack([np.tensordot(design(part, basis), weights) for part in parts]).T
    return ErrorEstimate(
        errors.sum(axis=0), dict(zip(probes.blocks, errors, strict=True)), leftover
    )


def frequency_profile(
    points: Float[np.ndarray, "points dim"], values: np.ndarray, sides: Float[np.ndarray, " dim"]
) -> Float[np.ndarray, "bands 2"]:
    """For bands of cycles across the domain, the strongest wave's share of `values`²."""
    radii, waves, _ = _waves(sides)
    power = np.abs(np.exp(1j * waves @ points.T) @ values / len(values)) ** 2
    shares = np.minimum(2 * power / (np.mean(values**2) or 1), 1)
    bands = np.round(4 * np.log2(np.maximum(radii / (2 * np.pi), 0.5)))
    return np.array([(2 ** (band / 4), shares[bands == band].max()) for band in np.unique(bands)])


def _waves(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Radians across the domain, wave vectors and phases."""
    dimension, random = len(sides), np.random.default_rng(0)
    # Denser at high frequencies in more dimensions, where there are more modes to cover.
    quantiles = ((np.arange(_FEATURES) + 0.5) / _FEATURES) ** (2 / min(dimension, 3))
    radii = _TOP_FREQUENCY.get(dimension, 30.0) * quantiles
    directions = random.standard_normal((_FEATURES, dimension))
    waves = radii[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True) / sides
    return radii, waves, random.uniform(0, 2 * np.pi, _FEATURES)


def _fit(
    table: np.ndarray, probes: Probes
) -> tuple[float, Float[np.ndarray, "features terms"], float]:
    """The log evidence at the best noise, each term's share of the weights, and the leftover."""
    count, scale = table.shape[1], np.ones(len(table))
    sensitivities = np.asarray(probes.rows.sensitivities)
    sizes = np.linalg.norm(sensitivities, axis=0)
    table = np.hstack(
        [table, sensitivities * np.linalg.norm(table) / np.where(sizes > 0, sizes, 1)]
    )
    norms = np.linalg.norm(table, axis=1)
    crowded = np.zeros(len(table), bool)
    for rows in probes.blocks.values():
        scale[rows] = np.maximum(norms[rows], 1e-3 * norms[rows].max())
        crowded[rows] = rows.stop - rows.start >= FEWEST_ROWS
    # Rows that an ansatz or an embedding makes vanish say nothing.
    alive = norms > 1e-12 * norms.max()
    if not (alive.any() and probes.residuals[alive].any()):
        return 0.0, np.zeros((count, len(probes.blocks))), 0.0
    table = table[alive] / scale[alive, None]
    eigenvalues, vectors = np.linalg.eigh(table @ table.T)
    components = vectors.T @ (probes.by_term()[alive] / scale[alive, None])
    variances, total = np.maximum(eigenvalues, 0) + _NOISES[:, None], components.sum(axis=1)
    misfit = np.mean(total**2 / variances, axis=1)
    evidence = -(len(table) * np.log(misfit) + np.log(variances).sum(axis=1)) / 2
    best = variances[evidence.argmax()]
    solved = vectors @ (components / best[:, None])
    left_out = solved.sum(axis=1) / (vectors**2 @ (1 / best))  # each row, from all the others
    leftover = float(np.linalg.norm(left_out[crowded[alive]]) / np.linalg.norm(total))
    return float(evidence.max() - np.log(scale[alive]).sum()), (table.T @ solved)[:count], leftover
