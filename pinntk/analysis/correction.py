"""Estimates a network's error from its residuals, with no exact solution.

The error e of a solution satisfies L e = r, to first order for a nonlinear L. We solve that with a
Gaussian process that does not share the network's bias against high frequencies: random
Fourier features with a Matérn spectrum, whose corner frequency and noise are chosen by evidence.
"""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
from jaxtyping import Float

from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import Index

_FEATURES = 1200
_TOP_FREQUENCY = {1: 600.0, 2: 120.0}  # radians across the domain; 30 in more dimensions
_NOISES = 10.0 ** np.arange(-12, -2)

Basis = Callable[[Float[np.ndarray, "points dim"], Index], Float[np.ndarray, "points functions"]]


def design(rows: Functionals, basis: Basis) -> Float[np.ndarray, "rows fields functions"]:
    """Each row applied to each function of `basis`, taken as each field in turn."""
    points, coefficients = (
        np.asarray(a, np.float64) for a in (rows.atoms.points, rows.atoms.coefficients)
    )
    applied = sum(
        coefficients[:, :, k, None] * basis(points, index)[:, None]
        for k, index in enumerate(rows.atoms.indices)
    )
    whole = np.asarray(applied)[: len(rows)]
    np.add.at(whole, np.asarray(rows.owners), np.asarray(applied)[len(rows) :])
    return whole


@dataclasses.dataclass(frozen=True)
class Correction:
    """The estimated error at the outputs, split by the term whose residual causes it."""

    by_term: dict[str, Float[np.ndarray, " outputs"]]

    @property
    def total(self) -> Float[np.ndarray, " outputs"]:
        return np.sum(list(self.by_term.values()), axis=0)


def estimate_error(
    rows: Functionals,
    residuals: Float[np.ndarray, " rows"],
    blocks: Mapping[str, slice],
    outputs: Functionals,
    sides: Float[np.ndarray, " dim"],
) -> Correction:
    radii, waves, phases = _waves(sides)
    crowding = min(len(sides), 3) / 2

    def basis(points: np.ndarray, index: Index) -> np.ndarray:
        return np.prod(waves**index, axis=1) * np.cos(
            points @ waves.T + phases + sum(index) * np.pi / 2
        )

    features, fits = design(rows, basis), []
    tail = rows.order + 1.5 + crowding
    for corner in np.geomspace(3, radii[-1] / 3, 4):
        amplitudes = np.sqrt(radii**crowding / (1 + (radii / corner) ** 2) ** tail)
        table = (features * amplitudes).reshape(len(rows), -1)
        fits.append((*_fit(table, np.asarray(rows.sensitivities), residuals, blocks), amplitudes))
    _, weights, amplitudes = max(fits, key=lambda fit: fit[0])
    weights = weights.reshape(-1, _FEATURES, len(blocks)) * amplitudes[:, None]
    errors = np.einsum("nfk,fkt->tn", design(outputs, basis), weights, optimize=True)

    return Correction(dict(zip(blocks, errors, strict=True)))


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
    table: np.ndarray, sensitivities: np.ndarray, residuals: np.ndarray, blocks: Mapping[str, slice]
) -> tuple[float, Float[np.ndarray, "features terms"]]:
    """The log evidence at the best noise and amplitude, and each term's share of the weights."""
    count, scale = table.shape[1], np.ones(len(table))
    sizes = np.linalg.norm(sensitivities, axis=0)
    table = np.hstack(
        [table, sensitivities * np.linalg.norm(table) / np.where(sizes > 0, sizes, 1)]
    )
    norms = np.linalg.norm(table, axis=1)
    for rows in blocks.values():
        scale[rows] = np.maximum(norms[rows], 1e-3 * norms[rows].max())
    # Rows that an ansatz or an embedding makes vanish say nothing.
    alive = norms > 1e-12 * norms.max()
    if not (alive.any() and residuals[alive].any()):
        return 0.0, np.zeros((count, len(blocks)))
    table = table[alive] / scale[alive, None]
    split = np.zeros((len(alive), len(blocks)))
    for column, rows in enumerate(blocks.values()):
        split[rows, column] = residuals[rows]
    eigenvalues, vectors = np.linalg.eigh(table @ table.T)
    components = vectors.T @ (split[alive] / scale[alive, None])
    variances = np.maximum(eigenvalues, 0) + _NOISES[:, None]
    misfit = np.mean(components.sum(axis=1) ** 2 / variances, axis=1)
    evidence = -(len(table) * np.log(misfit) + np.log(variances).sum(axis=1)) / 2
    weights = table.T @ (vectors @ (components / variances[evidence.argmax()][:, None]))
    return float(evidence.max() - np.log(scale[alive]).sum()), weights[:count]
