"""Finds the conditions that a user's own model meets on a wall, whatever its parameters.

Take the fields and their derivatives up to some order at one point, which is the model's jet there.
As the parameters are drawn at random, the jet fills a linear space. A hard constraint shows as a
space with fewer dimensions on a wall than inside the domain, and the combinations of the jet that
do not move are the conditions. That covers fixed values, slopes, Robin conditions and slip walls,
on walls of any shape.

A combination that moves at no point at all is a constraint of the whole domain, as for a flow that
is free of divergence by construction, or a coefficient that does not depend on time.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from pinntk.geometry.box import Face
from pinntk.geometry.region import Region
from pinntk.geometry.sampling import Points
from pinntk.networks.model import Model
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.pointwise import Pointwise, affine_rule
from pinntk.util.devices import placed
from pinntk.util.precision import float_type

_POINTS = 128  # on each wall, and in each compiled call
_SPARE_DRAWS = 4  # of the parameters, beyond the length of a jet
_LONGEST_JET = 128
# Against the jet's spread inside the domain. A wall's position may be known in float32 only.
_FIXED = 1e-6


class HardConstraint(NamedTuple):
    """A built-in condition: a model fixes combinations of derivatives up to `order` on a `wall`.

    The wall is a face of the box, "boundary" for all walls of a region that shapes cut from it, or
    None for the whole domain.
    """

    wall: Face | str | None
    order: int


@dataclasses.dataclass(frozen=True, eq=False)
class HardConstraints:
    """The search for the hard constraints of `model` in `region`."""

    model: Model
    region: Region

    def found(self, order: int, walls: list[Face | str | None]) -> list[HardConstraint]:
        """The conditions on derivatives up to `order` that the model always meets on `walls`."""
        dimension = len(self.region.box.names)
        if math.comb(dimension + order, order) > _LONGEST_JET:
            return []
        tried = (HardConstraint(wall, order) for wall in walls)
        return [one for one in tried if self.rule(one, self.points(one.wall))[0].any()]

    def fixes(self, constraint: HardConstraint, field: int, index: multi.Index) -> bool:
        """Whether this derivative of this field is itself fixed on most of the wall."""
        indices = multi.up_to(constraint.order, len(index))
        entry = field * len(indices) + indices.index(index)
        on_wall, inside = (
            np.abs(self._jets(points, indices)[1][:, :, entry]).max(axis=1)
            for points in (self.points(constraint.wall), self._inside)
        )
        return bool(np.median(on_wall) <= self._tolerance * inside.max())

    def points(self, wall: Face | str | None) -> Points:
        """Points that are spread over a wall, or over the domain."""
        parts = None if wall is None else [wall]
        return self.region.sample(parts, _POINTS, "sobol", np.random.default_rng(0))[0]

    def rule(
        self, constraint: HardConstraint, points: Points
    ) -> tuple[Bool[np.ndarray, " points"], Pointwise]:
        """Which of `points` the constraint holds at, and its residuals at these as a rule."""
        indices = multi.up_to(constraint.order, points.shape[1])
        present, changes = self._jets(points, indices)
        inside = self._jets(self._inside, indices)[1]
        spread = np.sqrt(np.mean(inside**2, axis=(0, 1)))
        # What never moves is measured against the field's own value.
        by_field = spread.reshape(-1, len(indices))
        least = _FIXED * by_field[:, :1] * self._wavenumbers(indices)
        scale = np.where(by_field > least, by_field, least / _FIXED).ravel()
        scale[scale == 0] = 1.0
        if constraint.wall is None:
            common = self._fixed((inside / scale).reshape(1, -1, len(scale)))
            rows = np.repeat(common, len(points), axis=0)
        else:
            rows = self._on_wall(changes / scale, inside / scale, constraint.order)
        held = np.asarray(rows.any(axis=(1, 2)))
        rows = rows[held][:, rows.any(axis=(0, 2))] / scale
        offsets = -np.einsum("pej,pj->pe", rows, present[held])
        slopes = rows.reshape(*rows.shape[:2], len(by_field), len(indices))
        rule = Pointwise((slopes, offsets), affine_rule, indices, len(by_field), rows.shape[1])
        return held, rule

    def _on_wall(self, changes: np.ndarray, inside: np.ndarray, order: int) -> np.ndarray:
        rows = self._fixed(changes)
        usual = np.median(self._fixed(inside).any(axis=2).sum(axis=1))
        # A model with a few parameters has a thin jet everywhere, which is no constraint.
        rows[rows.any(axis=2).sum(axis=1) <= usual] = 0
        if order == 0:
            still = np.abs(changes).max(axis=1) <= self._tolerance
            still &= np.median(np.abs(inside).max(axis=1), axis=0) > self._tolerance
            plain = ~rows.any(axis=(1, 2))
            rows[plain] = still[plain, :, None] * np.eye(changes.shape[2])
        return rows

    def _fixed(self, changes: Float[np.ndarray, "points draws jet"]) -> np.ndarray:
        """The combinations of the jet that no draw changes at each point, padded with zero rows."""
        _, singular, directions = np.linalg.svd(changes, full_matrices=False)
        still = singular <= self._tolerance * np.sqrt(changes.shape[1])
        directions[np.abs(directions) < self._tolerance] = 0
        return directions * still[:, :, None]

    @property
    def _tolerance(self) -> float:
        return max(_FIXED, 100 * float(np.finfo(float_type()).eps))

    def _wavenumbers(self, indices: multi.Indices) -> np.ndarray:
        return np.prod(np.ptp(self.region.bounds, axis=0) ** -np.array(indices, float), axis=1)

    @functools.cached_property
    def _inside(self) -> Points:
        return self.points(None)

    def _jets(self, points: Points, indices: multi.Indices) -> tuple[np.ndarray, np.ndarray]:
        """The model's jet as [points, jet], and its changes as [points, draws, jet].

        A point at which a derivative is not finite, as at a corner, gets changes that fix nothing.
        """
        present = _jets_of(self.model, points, indices)
        random = np.random.default_rng(0)
        draws = present.shape[1] + _SPARE_DRAWS
        moved = [_jets_of(perturbed(self.model, random), points, indices) for _ in range(draws)]
        changes = np.stack(moved, axis=1) - present[:, None]
        broken = ~np.isfinite(changes).all(axis=(1, 2))
        typical = np.abs(changes[~broken]).max(axis=(0, 1), initial=0)
        changes[broken] = typical * random.standard_normal(changes[broken].shape)
        return np.nan_to_num(present), changes


def perturbed(model: Model, random: np.random.Generator) -> Model:
    """A copy of `model` with other parameters, drawn near its own."""

    def moved(weights: Array) -> Array:
        return placed(np.asarray(weights) + random.normal(0, 0.1, weights.shape))

    return model.with_params(jax.tree.map(moved, model.params))


def _jets_of(model: Model, points: Points, indices: multi.Indices) -> np.ndarray:
    chunks = np.resize(points, (math.ceil(len(points) / _POINTS), _POINTS, points.shape[1]))
    jets = np.concatenate([_jet(model, placed(chunk), indices) for chunk in chunks], dtype=float)
    return jets[: len(points)]


@functools.partial(jax.jit, static_argnums=2)
def _jet(model: Model, points: Array, indices: multi.Indices) -> Float[Array, "points jet"]:
    return jax.vmap(lambda x: derivatives(model, x, indices).T.ravel())(points)
