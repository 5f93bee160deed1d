"""Finds the fields that the terms fix only up to an additive constant, which is called a level.

The pressure of an incompressible flow is the common case: only its gradient enters, so any constant
may be added to it, or any function of the time and the problem's parameters.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float
from numpy.polynomial import legendre

from pinntk.error.residuals import LinearisedSystem

_UNNOTICED = 1e-10  # the response of dimensionless rows that counts as none
_DEGREE = 8  # of the polynomials that are tried along a coordinate


class FreeLevels(NamedTuple):
    """The shifts of the fields that no term notices.

    Each row of `constants` has a number to add to every field. The number for a field may also
    vary with the time or with parameters, and `drifts` marks those coordinates.
    """

    constants: Float[np.ndarray, "shifts fields"]
    drifts: Bool[np.ndarray, "fields dim"]

    @classmethod
    def none(cls, fields: int) -> "FreeLevels":
        return cls(np.zeros((0, fields)), np.zeros((fields, 0), bool))

    @property
    def drifting(self) -> Bool[np.ndarray, " fields"]:
        """The fields whose level may vary along some coordinate."""
        return np.asarray(self.drifts.any(axis=1))

    @property
    def shifted(self) -> Bool[np.ndarray, " fields"]:
        """The fields that have a free level."""
        return self.constants.any(axis=0) | self.drifting


def free_levels(
    system: LinearisedSystem, axes: Sequence[int], units: np.ndarray, excluded: Collection[int]
) -> FreeLevels:
    """The free levels of a dimensionless `system`, in `units`, but for the `excluded` fields.

    `axes` are those of the time and of the parameters.
    """
    gains = np.asarray(system.outputs.atoms.coefficients, np.float64)[:, :, 0]
    gains = gains.reshape(system.fields, -1, system.fields).sum(axis=2)
    # Under an ansatz whose factor varies, a shift of the network is no shift of the field.
    plain = np.ptp(gains, axis=1) <= 1e-6 * np.abs(gains).max(axis=1)
    plain[list(excluded)] = False
    used = np.flatnonzero(plain & system.rows.sizes().any(axis=(0, 2)))
    constants = np.zeros((0, system.fields))
    if len(used):
        null = _echelon(_null_space(_responses(system, [], 0)[:, used, 0]))
        constants = np.zeros((null.shape[1], system.fields))
        constants[:, used] = np.where(np.abs(null.T) > 1e-8, null.T, 0) * gains[used, 0]
    return FreeLevels(constants * units, _drifts(system, axes, used))


def _drifts(
    system: LinearisedSystem, axes: Sequence[int], fields: np.ndarray
) -> Bool[np.ndarray, "fields dim"]:
    """Along which of the `axes` the level of each of these `fields` is free to vary.

    It is enough that most polynomials are free, since a condition at a moment or two, such as an
    initial pressure, leaves the other times free. It also fixes any function of a parameter alone.
    So an axis is then tried again, in products with one along which the level drifts.
    """
    drifts = np.zeros((system.fields, len(system.bounds)), bool)

    def seek(along: list[int], degree: int) -> None:
        if len(along) < len(system.bounds):
            responses = _responses(system, along, degree)
            for field in fields:
                if 2 * _null_space(responses[:, field]).shape[1] > responses.shape[2]:
                    drifts[field, along] = True

    for axis in axes:
        seek([axis], _DEGREE)
    for first, second in itertools.combinations(axes, 2):
        if (drifts[:, first] != drifts[:, second]).any():
            seek([first, second], _DEGREE // 2)
    return drifts


def _responses(
    system: LinearisedSystem, axes: Sequence[int], degree: int
) -> Float[np.ndarray, "rows fields polynomials"]:
    """Each row applied to products of Legendre polynomials along `axes`, up to this `degree`."""
    atoms = system.rows.atoms
    points = np.asarray(atoms.points, np.float64)
    coefficients = np.asarray(atoms.coefficients, np.float64)
    table = np.zeros((len(atoms), system.fields, (degree + 1) ** len(axes)))
    for k, index in enumerate(atoms.indices):
        if sum(index) > sum(index[axis] for axis in axes):  # this derivative of them all is zero
            continue
        products = np.ones((len(atoms), 1))
        for axis in axes:
            low, high = system.bounds[axis]
            derived = legendre.legder(np.eye(degree + 1), index[axis], 2 / (high - low))
            values = legendre.legval(2 * (points[:, axis] - low) / (high - low) - 1, derived).T
            products = (products[:, :, None] * values[:, None]).reshape(len(atoms), -1)
        table += coefficients[:, :, k, None] * products[:, None]
    rows = system.rows.all_weights() @ table.reshape(len(atoms), -1)
    return rows.reshape(-1, *table.shape[1:])


def _null_space(responses: Float[np.ndarray, "rows shifts"]) -> Float[np.ndarray, "shifts null"]:
    padded = np.vstack([responses, np.zeros((responses.shape[1],) * 2)])
    _, singular, directions = scipy.linalg.svd(padded, full_matrices=False)
    return directions[singular < _UNNOTICED].T


def _echelon(basis: Float[np.ndarray, "fields null"]) -> Float[np.ndarray, "fields null"]:
    """The basis of the same space in which each column has a 1 for a field that no other moves."""
    if not basis.size:
        return basis
    leading = scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    return basis @ np.linalg.inv(basis[leading])
