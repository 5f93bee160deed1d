"""Finds by trial the faces on which a model is fixed or periodic, whatever its parameters."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pinntk.error.hard_constraints import perturbed
from pinntk.geometry.region import Region
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, Functionals, concatenate, differences, single_point
from pinntk.util.devices import placed
from pinntk.util.programs.choice import cheaply

_POINTS, _MOST_POINTS = {1: 4, 2: 96, 3: 96}, 512  # on a face, by the number of coordinates
_STEP = 1e-3  # of an axis, for finite differences


class FaceConstraint(NamedTuple):
    """A condition that a model has built in on the faces across one `axis`.

    The `field` is fixed at the low (0) or the high (1) `end`, or is periodic if `end` is None.
    """

    field: int
    axis: int
    end: int | None


def find_face_constraints(model: Model, region: Region) -> list[FaceConstraint]:
    """The faces on which a field's value is fixed, and the axes along which it is periodic."""
    moved = perturbed(model, np.random.default_rng(0))
    found = []
    inside = [np.asarray(values_of(m, _inside(region))) for m in (model, moved)]
    slack = 1e3 * np.finfo(inside[0].dtype).eps * np.abs(inside).max(axis=(0, 1))
    # The walls are nothing special to a field that no parameter moves.
    movable = np.flatnonzero(np.abs(inside[0] - inside[1]).max(axis=0) > slack)
    for axis in range(len(region.box.names)):
        faces = _faces(region, axis)
        now, later = (np.array([values_of(m, face) for face in faces]) for m in (model, moved))
        for field in map(int, movable):
            fixed = np.abs(now - later)[:, :, field].max(axis=1) <= slack[field]
            found += [FaceConstraint(field, axis, int(end)) for end in np.flatnonzero(fixed)]
            matches = np.abs(later[0] - later[1])[:, field].max() <= slack[field]
            # A saturated network matches at both ends too, but only by being flat.
            varies = np.abs(later[0] - inside[1])[:, field].max() > slack[field]
            if matches and varies and not fixed.any() and _slopes_match(moved, region, axis, field):
                found.append(FaceConstraint(field, axis, None))
    return found


def _slopes_match(model: Model, region: Region, axis: int, field: int) -> bool:
    """Whether a field leaves one end of an axis as it comes to the other. An even one does not."""
    low, high = _faces(region, axis)
    step = _STEP * (high - low)
    start, first, second, last = (
        np.asarray(values_of(model, points))[:, field]
        for points in (low, low + step, low + 2 * step, high - step)
    )
    # Across the joint, the second difference is then no larger than it is just beside the joint.
    across = np.abs(first - 2 * start + last).max()
    beside = np.abs(second - 2 * first + start).max()
    return bool(across <= 10 * beside + 1e3 * np.finfo(start.dtype).eps * np.abs(start).max())


def built_in_conditions(
    model: Model, region: Region, known: Sequence[FaceConstraint], order: int, unknowns: int
) -> tuple[Functionals, Float[np.ndarray, " rows"]] | None:
    """The `known` constraints as rows L and values y, with L u = y for any parameters.

    A periodic field is taken to have periodic derivatives below `order`, as an embedding gives.
    """
    found = []
    for field, axis, end in known:
        faces = _faces(region, axis)
        held = [region.holds(face) for face in faces]
        values = np.asarray(values_of(model, faces[end or 0]))
        rows = functools.partial(_derivative_rows, np.eye(values.shape[1])[field], unknowns)
        if end is not None:
            found.append((rows([faces[end][held[end]]], ()), values[held[end], field]))
        else:
            pairs = [face[held[0] & held[1]] for face in faces]
            zeros = np.zeros(len(pairs[0]))
            found += [(rows(pairs, (axis,) * n), zeros) for n in range(max(order, 1))]
    found = [one for one in found if len(one[1])]
    if not found:
        return None
    return concatenate([rows for rows, _ in found]), np.concatenate([y for _, y in found])


def _inside(region: Region) -> np.ndarray:
    dimension = len(region.box.names)
    shape = _POINTS.get(dimension, _MOST_POINTS), dimension
    return np.random.default_rng(1).uniform(region.bounds[0], region.bounds[1], shape)


def _faces(region: Region, axis: int) -> list[np.ndarray]:
    across = np.arange(len(region.box.names)) == axis
    return [np.where(across, end, _inside(region)) for end in region.bounds[:, axis]]


def _derivative_rows(
    field: np.ndarray, unknowns: int, faces: list[np.ndarray], axes: tuple[int, ...]
) -> Functionals:
    """The derivative in `axes` of a one-hot `field` on one face, less that on any second."""
    count, dimension = faces[0].shape
    coefficients = placed(np.tile(field[:, None], (count, 1, 1)))
    atoms = Atoms(placed(faces[0]), coefficients, (multi.from_axes(axes, dimension),))
    if len(faces) > 1:
        return differences(atoms, faces[1]).with_unknowns(unknowns)
    return single_point(atoms, unknowns)


def is_piecewise_linear(model: Model, bounds: Float[np.ndarray, "dim 2"]) -> bool:
    """Whether the model has no curvature at random points, as a ReLU network has none."""
    points, directions = np.random.default_rng(0).uniform(
        bounds[:, 0], bounds[:, 1], (2, 16, len(bounds))
    )
    return not np.asarray(cheaply(_curvatures, model, points, directions)).any()


def values_of(model: Model, points: ArrayLike) -> Float[Array, "points fields"]:
    """The model's outputs at `points`."""
    return cheaply(_values_of, model, points)


@jax.jit
def _values_of(model: Model, points: Array) -> Array:
    return jax.vmap(model)(points)


@jax.jit
def _curvatures(model: Model, points: Array, directions: Array) -> Float[Array, "points fields"]:
    def slopes(x: Array) -> Array:
        return jax.jvp(jax.vmap(model), (x,), (directions,))[1]

    return jax.jvp(slopes, (points,), (directions,))[1]
