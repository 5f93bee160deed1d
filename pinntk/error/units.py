"""Makes a problem dimensionless, so that no estimate depends on the units of a field or equation.

Each field is divided by its typical size, and each equation by its response to fields of that size.
A field whose solution is zero has no size of its own. It gets the one at which it would balance the
other parts of its equations, as in the order-of-magnitude analysis of a boundary layer.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from pinntk.error.basis import row_sizes
from pinntk.error.residuals import FEWEST_ROWS, LinearisedSystem
from pinntk.operators.functionals import Functionals

_ROUND_OFF = 1e-12  # of the largest of its kind, below which a row or a source counts as zero


class Units(NamedTuple):
    """The typical sizes of the `fields`, and of the `network`'s outputs before any ansatz."""

    fields: Float[np.ndarray, " fields"]
    network: Float[np.ndarray, " fields"]

    def resembles(self, other: "Units") -> bool:
        """Whether the fields' sizes against one another are the same within a factor of 10."""
        return bool(np.ptp(np.log10(self.fields / other.fields)) < 1)


@dataclasses.dataclass(frozen=True)
class Balance:
    """The sizes of the parts of each equation, as root mean squares over its points.

    `of_value` and `of_derivatives` are its responses to a field of size 1 that varies on the scale
    of the domain, and `sources` is the size of its right side. Terms of data are left out, since
    their right side may be noise.
    """

    of_value: Float[np.ndarray, "equations fields"]
    of_derivatives: Float[np.ndarray, "equations fields"]
    sources: Float[np.ndarray, " equations"]

    @classmethod
    def of(cls, system: LinearisedSystem) -> "Balance":
        atoms = system.rows.atoms
        gains = _gains(system)
        waves = np.prod((np.pi / np.ptp(system.bounds, axis=1)) ** np.array(atoms.indices), axis=1)
        parts = system.rows.sizes() * waves
        derived = np.array(atoms.indices).any(axis=1)
        stated = np.ones(len(system.rows), bool)
        for name, at in system.blocks.items():
            measured = name in system.data_terms and at.stop - at.start >= FEWEST_ROWS
            if measured and not parts[at][:, :, derived].any():
                stated[at] = False
        tables = (
            parts[:, :, ~derived].sum(axis=2) / gains,
            parts[:, :, derived].sum(axis=2) / gains,
            system.targets[:, None],
        )
        of_value, of_derivatives, sources = (
            _by_equation(table[stated], system.equations[stated]) for table in tables
        )
        return cls(of_value, of_derivatives, sources[:, 0])

    def implied_size(self, field: int, sizes: np.ndarray, variations: np.ndarray) -> float:
        """The size at which `field` balances the rest of its equations, or 0 if they have none.

        The other fields have these `sizes`, and vary by these `variations`. Each equation gives a
        size, and the lower median is taken: an equation that hardly feels the field would excuse
        any error in it.
        """
        others = np.arange(len(sizes)) != field
        rest = self.of_value @ (sizes * others) + self.of_derivatives @ (variations * others)
        own = self.of_value[:, field] + self.of_derivatives[:, field]
        implied = np.sort((rest + self.sources)[own > 0] / own[own > 0])
        implied = implied[implied > _ROUND_OFF * implied.max(initial=sizes[field])]
        return float(implied[(len(implied) - 1) // 2]) if len(implied) else 0.0

    def driven(self, sizes: np.ndarray) -> Bool[np.ndarray, " fields"]:
        """The fields that cannot be zero, since an equation in one of them alone has a source."""
        responses = self.of_value + self.of_derivatives
        alone = (responses > 0) & ((responses > 0).sum(axis=1, keepdims=True) == 1)
        forced = self.sources[:, None] > _ROUND_OFF * responses * sizes
        return (alone & forced & (sizes > 0)).any(axis=0)


def units_of(system: LinearisedSystem, sizes: Float[np.ndarray, " fields"]) -> Units:
    """The units for a network whose fields have these `sizes`.

    A field whose solution may be zero is noise in the network, so it gets at least the size that
    its equations imply.
    """
    balance = Balance.of(system)
    units = sizes.copy()
    if system.fields > 1:
        for field in np.flatnonzero(~balance.driven(sizes)).tolist():
            units[field] = max(sizes[field], balance.implied_size(field, sizes, sizes))
    units[~(units > 0)] = 1.0
    return Units(units, units / _gains(system))


def dimensionless(
    system: LinearisedSystem, units: Units, met: Bool[np.ndarray, " rows"]
) -> LinearisedSystem:
    """Rewrites `system` in `units`, with each equation scaled to a typical response of 1.

    The rows that are `met` by an ansatz are round-off, which must not be scaled up.
    """
    wavenumbers = np.pi / np.ptp(system.bounds, axis=1)
    responses = row_sizes(system.rows, wavenumbers) @ units.network
    labels = np.unique(system.equations, return_inverse=True)[1]
    typical = _by_equation(responses[:, None], labels)[labels, 0]
    alive = (responses > _ROUND_OFF * typical) & ~met
    factors = np.divide(1, typical, out=np.zeros(len(typical)), where=alive)
    by_output = np.repeat(1 / units.fields, len(system.outputs) // system.fields)
    return dataclasses.replace(
        system,
        rows=_rescaled(system.rows, factors, units.network),
        residuals=factors * system.residuals,
        targets=factors * system.targets,
        outputs=_rescaled(system.outputs, by_output, units.network),
        values=by_output * system.values,
    )


def _rescaled(rows: Functionals, by_row: np.ndarray, by_field: np.ndarray) -> Functionals:
    """Multiplies `rows` by a factor for each row and one for each field."""
    known = jax.device_get(rows)
    by_atom = np.append(by_row, np.ones(known.extra))
    coefficients = known.atoms.coefficients * by_atom[:, None, None] * by_field[:, None]
    kind = known.atoms.coefficients.dtype
    atoms = dataclasses.replace(known.atoms, coefficients=coefficients.astype(kind))
    sensitivities = (known.sensitivities * by_row[:, None]).astype(kind)
    values = (known.weights.values * by_row[known.weights.rows]).astype(kind)
    weights = dataclasses.replace(known.weights, values=values)
    return jax.device_put(Functionals(atoms, weights, sensitivities))


def _gains(system: LinearisedSystem) -> Float[np.ndarray, " fields"]:
    """The typical factor by which an ansatz multiplies each output of the network, or 1."""
    squares = np.asarray(system.outputs.atoms.coefficients, np.float64)[:, :, 0] ** 2
    gains = np.sqrt(squares.mean(axis=0) * system.fields)
    return np.where(gains > 0, gains, 1.0)


def _by_equation(table: np.ndarray, equations: np.ndarray) -> Float[np.ndarray, "equations parts"]:
    """The root mean square of each column of `table` over the rows of each equation."""
    _, labels, counts = np.unique(equations, return_inverse=True, return_counts=True)
    squares = np.zeros((len(counts), table.shape[1]))
    np.add.at(squares, labels, table**2)
    return np.sqrt(squares / counts[:, None])
