"""What a model's build guarantees or rules out, whatever its parameters. It is found by trial."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.geometry.region import Region
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, Functionals, concatenate

_POINTS = 96  # on a face
_MOST_AXES = 4


def built_in_conditions(
    model: Model, region: Region, order: int, unknowns: int
) -> tuple[Functionals, Float[np.ndarray, " rows"]] | None:
    """Rows L and values y with L u = y for any parameters: fixed faces, and periodic axes.

    A periodic field is taken to have periodic derivatives below `order`, as an embedding gives.
    """
    random, bounds = np.random.default_rng(0), region.bounds.T
    dimension = len(bounds)
    moved = model.with_params(
        jax.tree.map(lambda p: p + random.normal(0, 0.1, p.shape).astype(p.dtype), model.params)
    )
    inside = random.uniform(
        bounds[:, 0], bounds[:, 1], (_POINTS if dimension > 1 else 1, dimension)
    )
    both = [np.asarray(_values(m, inside)) for m in (model, moved)]
    slack = 1e3 * np.finfo(both[0].dtype).eps * np.abs(both).max(axis=(0, 1))
    found = []
    for axis in range(min(dimension, _MOST_AXES)):
        faces = [np.where(np.arange(dimension) == axis, end, inside) for end in bounds[axis]]
        now, later = (np.array([_values(m, face) for face in faces]) for m in (model, moved))
        held = [region.holds(face) for face in faces]
        for field, tiny in enumerate(slack):
            rows = _Rows(field, len(slack), unknowns)
            fixed = np.abs(now - later)[:, :, field].max(axis=1) <= tiny
            found += [
                (rows.at([faces[k][held[k]]], ()), now[k, held[k], field])
                for k in np.flatnonzero(fixed)
            ]
            if not fixed.any() and np.abs(later[0] - later[1])[:, field].max() <= tiny:
                pairs = [face[held[0] & held[1]] for face in faces]
                zeros = np.zeros(len(pairs[0]))
                found += [(rows.at(pairs, (axis,) * n), zeros) for n in range(max(order, 1))]
    if not (found := [one for one in found if len(one[1])]):
        return None
    return concatenate([rows for rows, _ in found]), np.concatenate([y for _, y in found])


class _Rows:
    def __init__(self, field: int, fields: int, unknowns: int) -> None:
        self._field, self._unknowns = np.eye(fields)[field], unknowns

    def at(self, faces: list[np.ndarray], axes: tuple[int, ...]) -> Functionals:
        """The field's derivative in `axes` on one face, less that on a second."""
        count, dimension = faces[0].shape
        signs = np.repeat([1.0, -1.0][: len(faces)], count)
        coefficients = jnp.asarray(np.outer(signs, self._field)[:, :, None])
        index = multi.from_axes(axes, dimension)
        atoms = Atoms(jnp.asarray(np.concatenate(faces)), coefficients, (index,))
        owners = jnp.arange(count * (len(faces) - 1))
        return Functionals(atoms, owners, jnp.zeros((count, self._unknowns)))


def is_piecewise_linear(model: Model, bounds: Float[np.ndarray, "dim 2"]) -> bool:
    """Whether the model has no curvature at random points, as a ReLU network has none."""
    points, directions = np.random.default_rng(0).uniform(
        bounds[:, 0], bounds[:, 1], (2, 16, len(bounds))
    )
    return not np.asarray(_curvatures(model, points, directions)).any()


@jax.jit
def _values(model: Model, points: Array) -> Float[Array, "points fields"]:
    return jax.vmap(model)(points)


@jax.jit
def _curvatures(model: Model, points: Array, directions: Array) -> Float[Array, "points fields"]:
    def slopes(x: Array) -> Array:
        return jax.jvp(jax.vmap(model), (x,), (directions,))[1]

    return jax.jvp(slopes, (points,), (directions,))[1]
