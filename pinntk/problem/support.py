"""The support of each field: the part of the domain in which some equation uses it.

A rod of two materials may have a field for each, under equations that are masked to its half. What
such a field does in the other half is neither an error nor a second solution.
"""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry.sampling import Points, covered
from pinntk.problem.roles import Roles, generic_slopes
from pinntk.problem.terms import LossTerm

# A nonlinear term uses a field if it has a slope in it for fields of any of these sizes.
_TRIED_SIZES = (1.0, 1e3, -1.0)
# A user's cloud of points has gaps by chance, so one that covers this share covers the domain.
_WHOLE = 0.75
_FEWEST_POINTS = 3  # of a cloud; fewer are a condition at a joint


@dataclasses.dataclass(frozen=True)
class Support:
    """The points at which each field is judged, and which of them count.

    They are the test points, except for a field that only the terms on a wall use, such as an
    unknown flux. That field is `on_wall`, and has as many points of the wall instead.
    """

    points: Float[np.ndarray, "fields points dim"]
    counts: Bool[np.ndarray, "fields points"]
    on_wall: Bool[np.ndarray, " fields"]

    @classmethod
    def everywhere(cls, points: Points, fields: int) -> "Support":
        repeated = np.broadcast_to(points, (fields, *points.shape))
        return cls(repeated, np.ones((fields, len(points)), bool), np.zeros(fields, bool))

    @property
    def is_whole(self) -> bool:
        return bool(self.counts.all() and not self.on_wall.any())

    def near(self, clouds: list[Points]) -> "Support":
        """The part in which each field has points of its cloud close by, if it has a cloud."""
        counts = self.counts.copy()
        for field, (cloud, points) in enumerate(zip(clouds, self.points, strict=True)):
            if len(cloud) and counts[field].any():
                sides = np.maximum(np.ptp(points, axis=0), 1e-300)
                distances = KDTree(cloud / sides).query(points / sides)[0]
                counts[field] &= distances <= 2 * np.median(distances[counts[field]])
        return dataclasses.replace(self, counts=counts)

    def take(self, which: np.ndarray) -> "Support":
        """The support at some of its points."""
        return Support(self.points[:, which], self.counts[:, which], self.on_wall)


def support(roles: Roles, points: Points) -> Support:
    """The support of a problem's fields among `points`.

    A field that no equation or wall uses counts everywhere, since only data can then be meant to
    determine it.
    """
    problem = roles.problem
    whole = Support.everywhere(points, len(problem.fields))
    try:
        counts = _used_by_equations(roles, points)
    except InputError:  # a term is not defined at these points
        return whole
    places, on_wall = whole.points.copy(), whole.on_wall.copy()
    for field in np.flatnonzero(~counts.any(axis=1)).tolist():
        counts[field] = True
        if len(wall := _wall_points(roles, field)):
            places[field] = np.resize(wall, points.shape)
            on_wall[field] = True
    return Support(places, counts, on_wall)


def _used_by_equations(roles: Roles, points: Points) -> Bool[np.ndarray, "fields points"]:
    problem = roles.problem
    used = np.zeros((len(problem.fields), len(points)), bool)
    # A little off each point, so that a coefficient with a zero right there does not hide it.
    nudged = points + 1e-9 * (points.mean(axis=0) - points)
    clouds = []
    for term in problem.terms:
        if term.name in roles.drawn(roles.interior):
            used |= _uses(problem.term_at(term.name, nudged, None, {}), roles).T
        elif term.name in roles.equations and term.count >= _FEWEST_POINTS:
            clouds.append(term)
    for term, reached in zip(clouds, _reached(clouds, points, roles), strict=True):
        used[_uses(term, roles).any(axis=0)] |= reached
    return used


def _reached(clouds: list[LossTerm], points: Points, roles: Roles) -> list[np.ndarray]:
    """For equations at the user's own points, the masks of the `points` at which each holds.

    Where the clouds lie side by side, or leave a gap, a point belongs to the nearest of them.
    """
    box = roles.problem.box
    sides, own = box.high - box.low, [np.asarray(term.points, float) for term in clouds]
    inside = [_among(cloud, points, roles) for cloud in own]
    distances = [KDTree(cloud / sides).query(points / sides)[0] for cloud in own]
    found = []
    for mask, distance in zip(inside, distances, strict=True):
        nearest, beyond = np.ones(len(points), bool), ~mask
        for other, its_distance in zip(inside, distances, strict=True):
            if (mask & other).sum() < min(mask.sum(), other.sum()) / 2:
                nearest &= distance <= its_distance
            beyond &= ~other
        found.append((mask | beyond) & nearest)
    return found


def _uses(term: LossTerm, roles: Roles) -> Bool[np.ndarray, "points fields"]:
    unknowns = roles.problem.unknowns
    slopes = np.array([generic_slopes(term, unknowns, size) for size in _TRIED_SIZES])
    if np.isfinite(slopes).any():
        slopes = np.nan_to_num(slopes)
    used = (slopes != 0).any(axis=(0, 2, 4))
    if term.gains is not None:  # where an ansatz fixes the field, its slopes say nothing
        used |= np.asarray(term.gains) == 0
    return used


def _among(cloud: Points, points: Points, roles: Roles) -> Bool[np.ndarray, " points"]:
    inside = covered(roles.problem.box, points, cloud)
    if cloud.shape[1] == 1:
        inside &= (cloud.min() <= points[:, 0]) & (points[:, 0] <= cloud.max())
    return np.ones(len(points), bool) if inside.mean() > _WHOLE else inside


def _wall_points(roles: Roles, field: int) -> Points:
    """The points of the terms on walls that use a field, if no interior term uses it."""
    problem = roles.problem
    users = [term for term in problem.held_out.terms if field in roles.fields_of(term.name)]
    if not users or any(term.name in roles.interior for term in users):
        return np.empty((0, len(problem.box.names)))
    points = np.concatenate([np.asarray(term.points, float) for term in users])
    return np.random.default_rng(0).permutation(points)
