"""The spectrum of a residual that is known at scattered points, in any number of coordinates."""

from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.error.fourier_gp import random_waves
from pinntk.linalg.device import algebra


def frequency_profile(
    points: Float[np.ndarray, "points dim"], values: np.ndarray, sides: Float[np.ndarray, " dim"]
) -> Float[np.ndarray, "bands 2"]:
    """A spectrum of `values`: each band's cycles across the domain, and its top wave's power."""
    waves = _waves(len(sides))
    unit = values / (np.sqrt(np.mean(values**2)) or 1)
    single = (a.astype(np.float32) for a in (waves, (points - points[0]) / sides, unit))
    shares = np.minimum(2 * np.asarray(_power(*single), np.float64), 1)
    cycles = np.linalg.norm(waves, axis=1) / (2 * np.pi)
    bands = np.round(4 * np.log2(np.maximum(cycles, 0.5)))
    return np.array([(2 ** (band / 4), shares[bands == band].max()) for band in np.unique(bands)])


def _waves(dimension: int) -> Float[np.ndarray, "waves dim"]:
    """The wave vectors to try, in radians across the domain.

    In many coordinates a random direction is almost never near a given one. So waves along single
    axes and within planes of two axes are tried too.
    """
    waves = random_waves(np.ones(dimension))[1]
    if dimension <= 2:
        return waves
    random, found = np.random.default_rng(0), [waves]
    for axes in (1, 2):
        narrow = np.pad(random_waves(np.ones(2))[1][:, :axes] / 2, ((0, 0), (0, dimension - axes)))
        found.append(random.permuted(narrow, axis=1))
    return np.vstack(found)


@algebra
def _power(xp: Any, waves: Any, points: Any, values: Any) -> Any:
    angles = waves @ points.T
    return sum((wave(angles) @ values / len(values)) ** 2 for wave in (xp.cos, xp.sin))
