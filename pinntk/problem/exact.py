"""The exact solution that a study states, and the test points at which it is known.

A solution that is a table of scattered points supplies the test points itself. Between those points
its triangles would span holes and notches, and add an error of their own.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.stats import qmc

from pinntk.errors import InputError, located
from pinntk.geometry.box import Box
from pinntk.geometry.region import Region
from pinntk.geometry.sampling import Points
from pinntk.operators.foreign import OnHost
from pinntk.operators.functions import require_finite
from pinntk.operators.interpolation import ROUNDING, Interpolant, Tabulated
from pinntk.operators.pointwise import tabulate
from pinntk.problem.space import Space
from pinntk.util.sampling import sample

_MOST_POINTS = 4096
_LEAST_SPREAD = 1024  # points, where a table lacks a coordinate


class ExactSolution:
    """The `[exact]` table of a study: a formula, a function or a table for some of the fields."""

    def __init__(self, space: Space) -> None:
        self._space = space
        stated = [name for name, given in space.exact.items() if not callable(given)]
        self._formulas = [space.scope.exact(space.fields.index(name)) for name in stated]
        tables = {part.interpolant for f in self._formulas for part in f.atoms(Tabulated)}
        self.scattered = sorted((t for t in tables if t.scattered), key=lambda t: t.label)

    def __call__(self, points: Points) -> Float[np.ndarray, "fields points"] | None:
        """The values at `points`, with NaN for a field that has none; None if no field has any."""
        space = self._space
        if not space.exact:
            return None
        values = np.full((len(space.fields), len(points)), np.nan)
        for name, given in space.exact.items():
            field = space.fields.index(name)
            with located(f"exact.{name}"):
                if isinstance(given, OnHost):
                    column = given(points)
                elif callable(given):
                    column = np.asarray(jax.vmap(given)(jnp.asarray(points)))
                    if column.size != len(points) or np.iscomplexobj(column):
                        raise InputError("the function must give one real number at each point")
                else:
                    column = tabulate(space.scope, [space.scope.exact(field)], points)
                require_finite(column, points, space.box.names)
            values[field] = column.ravel()
        return values

    def own_points(self) -> Points | None:
        """The points of the coarsest scattered table, where the other tables are known too."""
        region = self._space.region
        for table in sorted(self.scattered, key=lambda t: (-len(t.names), len(t.points), t.label)):
            points = _in_region(table, region)
            if len(points):
                break
        else:
            return None
        for other in self.scattered:
            at = _along(other, points, region.box)
            known = _among(at, other.points)
            if known.mean() < 0.5:
                known = other.near(at) & ~np.isnan(other.function(at))
            if known.any():
                points = points[known]
        return points

    def without_rim(self, points: Points) -> Points:
        """Drops the points just past a table's edge, as where it has only cell centres."""
        rim = np.zeros(len(points), bool)
        for table, at in self._space.interpolants(self._formulas, points):
            beyond = np.isnan(table.function(at))
            if beyond.any():
                rim |= beyond & table.near(at)
        return points if rim.all() else points[~rim]


def reference_notes(
    tables: Sequence[Interpolant], points: Points, trained: Points, box: Box
) -> list[str]:
    """Notes on where scattered `tables` let errors be measured, and on what weakens them."""
    notes, own = [], []
    for table in tables:
        at = np.unique(_along(table, points, box), axis=0)
        if _among(at, table.points).all():
            own.append(
                f"{len(at):,} of the {len(table.points):,} scattered points of {table.label}"
            )
        else:
            notes.append(
                f"{table.label} is interpolated at the test points, which are not its own, so "
                "errors include that of the interpolation."
            )
    if own:
        notes.insert(0, f"Errors are measured at {', and '.join(own)}, and nowhere between them.")
    count = _among(points, trained).sum()
    if count > len(points) / 2:
        notes.append(
            f"{count:,} of the {len(points):,} test points are training points too, so the error "
            "between them may be larger."
        )
    return notes


def _in_region(table: Interpolant, region: Region) -> Points:
    """A bounded number of the table's points, spread along any coordinate that it lacks."""
    box = region.box
    axes = list(map(box.axis, table.names))
    low, high = box.low[axes], box.high[axes]
    own = np.clip(table.points, low, high)
    own = own[(np.abs(own - table.points) <= ROUNDING * (high - low)).all(axis=1)]
    if len(axes) == len(box.names):
        own = own[:, np.argsort(axes)]
        own = own[region.holds(own)]
        return own[sample(len(own), _MOST_POINTS)]
    own = own[sample(len(own), _MOST_POINTS)]
    own = np.repeat(own, math.ceil(_LEAST_SPREAD / max(len(own), 1)), axis=0)
    unit = qmc.Halton(len(box.names), rng=1).random(len(own))
    points = unit * (box.high - box.low) + box.low
    points[:, axes] = own
    return points[region.holds(points)]


def _along(table: Interpolant, points: Points, box: Box) -> Points:
    return points[:, list(map(box.axis, table.names))]


def _among(points: Points, others: Points) -> np.ndarray:
    """Whether each point is one of `others`, but for rounding in a file."""
    scale = np.ptp(np.concatenate([points, others]), axis=0)
    scale[scale == 0] = 1
    return KDTree(others / scale).query(points / scale, p=np.inf)[0] <= ROUNDING
