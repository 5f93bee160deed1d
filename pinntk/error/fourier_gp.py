"""Gaussian-process regression of a network's error on its held-out residuals.

The error e satisfies L e = r. Under a prior with kernel k, its posterior mean is k Lᵀ (L k Lᵀ + σ²
I)⁻¹ r. The prior has random Fourier features (Rahimi and Recht, 2007) with a Matérn spectrum, so it
does not share the network's bias against high frequencies. Its corner frequency and σ maximise the
marginal likelihood (Rasmussen and Williams, 2006, chapter 5).
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.error.basis import cosines, design, runs
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.residuals import LinearisedSystem
from pinntk.linalg.device import Matrix, algebra
from pinntk.linalg.matrices import times

_FEATURES = 1200
_MOST_ROWS = 1000  # of one term
_MOST_ROWS_BEYOND_THREE = 400  # coordinates, where the features resolve only a rough error anyway
_TOP_FREQUENCY = {1: 600.0, 2: 120.0}  # radians across the domain; 30 in more dimensions
_NOISES = 10.0 ** np.arange(-12, -2)


def posterior_error(system: LinearisedSystem) -> ErrorEstimate:
    """The posterior mean of the error."""
    system = system.thinned(_MOST_ROWS if len(system.bounds) <= 3 else _MOST_ROWS_BEYOND_THREE)
    system = system.fitting_in_memory(4 * system.fields * system.cell_count * _FEATURES, squares=4)
    radii, waves, phases = random_waves(np.ptp(system.bounds, axis=1))
    crowding = min(len(system.bounds), 3) / 2

    basis = system.basis(lambda *_: cosines(waves, phases))
    features = design(system.rows, basis)
    fits = []
    tail = system.rows.order + 1.5 + crowding
    for corner in np.geomspace(3, radii[-1] / 3, 4):
        amplitudes = np.sqrt(radii**crowding / (1 + (radii / corner) ** 2) ** tail)
        amplitudes = np.tile(amplitudes, features.shape[1] // _FEATURES)
        fits.append(_fit(features, amplitudes, system))
    _, weights = max(fits, key=lambda fit: fit[0])
    parts = (system.outputs.take(np.r_[at]) for at in runs(len(system.outputs)))
    errors = np.vstack([times(design(part, basis), weights) for part in parts]).T
    by_term = dict(zip(system.blocks, errors, strict=True))
    return ErrorEstimate(errors.sum(axis=0), by_term)


def random_waves(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features' frequencies in radians across the domain, their wave vectors and phases."""
    dimension, random = len(sides), np.random.default_rng(0)
    # Denser at high frequencies in more dimensions, where there are more modes to cover.
    quantiles = ((np.arange(_FEATURES) + 0.5) / _FEATURES) ** (2 / min(dimension, 3))
    radii = _TOP_FREQUENCY.get(dimension, 30.0) * quantiles
    directions = random.standard_normal((_FEATURES, dimension))
    waves = radii[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True) / sides
    return radii, waves, random.uniform(0, 2 * np.pi, _FEATURES)


def _fit(
    features: Matrix, amplitudes: np.ndarray, system: LinearisedSystem
) -> tuple[float, Float[np.ndarray, "features terms"]]:
    """The log marginal likelihood at the best σ, and the weights by term."""
    slopes = np.asarray(system.rows.sensitivities)
    table, norms = _table(features, amplitudes, slopes)
    norms = np.asarray(norms)
    count = len(amplitudes)
    scale = np.ones(len(norms))
    for rows in system.blocks.values():
        scale[rows] = np.maximum(norms[rows], 1e-3 * norms[rows].max())
    # Rows that an ansatz or an embedding makes vanish say nothing.
    alive = np.flatnonzero(norms > 1e-12 * norms.max())
    if not system.residuals[alive].any():
        return 0.0, np.zeros((count, len(system.blocks)))
    sides = system.by_term()[alive] / scale[alive, None]
    evidence, weights = map(np.asarray, _regressed(table, alive, scale[alive], sides))
    weights = weights[:count] * amplitudes[:, None]
    return float(evidence - np.log(scale[alive]).sum()), weights


@algebra
def _table(xp: Any, features: Any, amplitudes: Any, slopes: Any) -> tuple[Any, Any]:
    """The features, with a column for each unknown, and the norms of the rows."""
    table, sizes = features * amplitudes, xp.linalg.norm(slopes, axis=0)
    table = xp.hstack([table, slopes * xp.linalg.norm(table) / xp.where(sizes > 0, sizes, 1)])
    return table, xp.linalg.norm(table, axis=1)


@algebra
def _regressed(xp: Any, table: Any, alive: Any, scale: Any, sides: Any) -> tuple[Any, Any]:
    table = table[alive] / scale[:, None]
    eigenvalues, vectors = xp.linalg.eigh(table @ table.T)
    components = vectors.T @ sides
    variances = xp.maximum(eigenvalues, 0) + _NOISES[:, None]
    total = components.sum(axis=1)
    misfit = xp.mean(total**2 / variances, axis=1)
    evidence = -(len(table) * xp.log(misfit) + xp.log(variances).sum(axis=1)) / 2
    best = variances[evidence.argmax()]
    solved = vectors @ (components / best[:, None])
    return evidence.max(), table.T @ solved
