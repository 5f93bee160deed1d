"""The size of an error over the whole region, where the test points can miss a thin feature."""

import numpy as np
from jaxtyping import Float

from pinntk.error.estimate import SteepestPlace
from pinntk.error.formulation import Formulation
from pinntk.error.norm import ErrorNorm
from pinntk.geometry.sampling import among
from pinntk.networks.model import Model
from pinntk.problem.problem import Problem
from pinntk.problem.support import Support, support

_DENSE_POINTS = 2**14
_STEP = 1e-4  # of a side, for a difference quotient


def dense_points(problem: Problem) -> Float[np.ndarray, "points dim"]:
    """Evenly spread points, of which dozens lie in a front that fills 0.3% of the region."""
    points = problem.region.sample(None, _DENSE_POINTS, "sobol", np.random.default_rng(0))[0]
    return points if problem.cloud is None else among(problem.box, points, problem.cloud)


def steepest_place(model: Model, formulation: Formulation) -> SteepestPlace:
    """Where the dimensionless fields of a `model` are steepest."""
    box, points = formulation.problem.box, dense_points(formulation.problem)

    def values(at: np.ndarray) -> np.ndarray:
        return formulation.network.values(model, at).T / formulation.units.fields

    here, inwards = values(points), np.sign((box.low + box.high) / 2 - points)
    steps = _STEP * np.diag(box.high - box.low)
    slopes = np.stack([values(points + inwards * step) - here for step in steps], axis=2) / _STEP
    return SteepestPlace.among(points, np.ones(len(points)), slopes, here)


def root_mean_squares(
    formulation: Formulation,
    norm: ErrorNorm,
    points: Float[np.ndarray, "points dim"],
    volumes: Float[np.ndarray, " points"] | float,
    *parts: Float[np.ndarray, "fields points"],
) -> Float[np.ndarray, "parts fields"] | None:
    """The size of each field of each of `parts` under `norm`, by quadrature with these `volumes`.

    It is None if the norm is defined at the test points alone.
    """
    if norm.forbidden is not None:
        return None
    counted = Support.everywhere(points, len(formulation.fields))
    if not norm.support.is_whole:
        counted = support(formulation.roles, points)
    there = norm.on(counted).without(counted.on_wall | ~norm.counts.any(axis=1))
    shares = there.counts * volumes
    shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    measured = [there.project(part.ravel()).reshape(shares.shape) for part in parts]
    return np.sqrt((shares * np.square(measured)).sum(axis=2))
