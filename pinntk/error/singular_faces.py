"""Finds the faces at which an equation is singular, as at a pole of polar coordinates.

Only some solutions stay bounded there, and that takes the place of a boundary condition.
"""

import numpy as np

from pinntk.error.residuals import LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS
from pinntk.geometry.box import Face

_NEAREST = 0.01  # the share of the points that count as near the face


def is_singular(face: Face, system: LinearisedSystem, equations: list[str]) -> bool:
    """Whether the highest derivative across a face fades there, against the other parts."""
    atoms = system.rows.atoms
    indices = np.array(atoms.indices)
    waves = np.prod((np.pi / np.ptp(system.bounds, axis=1)) ** indices, axis=1)
    rows = np.concatenate([np.r_[system.blocks[name]] for name in equations])
    parts = system.rows.sizes()[rows].sum(axis=1) * waves
    across = indices[:, face.axis]
    leading = parts[:, across == across[parts.any(axis=0)].max()].sum(axis=1)
    shares = leading[leading > 0] / parts[leading > 0].sum(axis=1)
    places = np.asarray(atoms.points)[rows][leading > 0, face.axis]
    distances = np.abs(places - system.bounds[face.axis, int(face.high)])
    near = distances <= np.quantile(distances, _NEAREST)
    return bool(np.median(shares[near]) < THRESHOLDS.singular_face * np.median(shares))
