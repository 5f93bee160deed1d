"""What an estimate of a network's error starts from, and what it gives."""

import dataclasses
import math
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Float, Int

from pinntk.operators.functionals import Functionals, concatenate
from pinntk.util.memory import ESTIMATE, memory_budget
from pinntk.util.sampling import spread_rows

FEWEST_ROWS = 16  # of a term that has a shape; the ends of an interval have none
_TOO_HIGH = 3.0  # the factor by which an estimate that is not confirmed may exceed the error


@dataclasses.dataclass(frozen=True)
class LinearisedSystem:
    """The terms at held-out points, linearised about a network u: `residuals` = L u − `targets`.

    The error is wanted at the `outputs`, which give `values` for u. The `tied` terms are at their
    training points after all, as data are. The model meets the `idle` ones whatever its parameters.
    `equations` numbers the rows by the equation that they come from.
    """

    rows: Functionals
    residuals: Float[np.ndarray, " rows"]
    targets: Float[np.ndarray, " rows"]
    blocks: Mapping[str, slice]
    outputs: Functionals
    values: Float[np.ndarray, " outputs"]
    bounds: Float[np.ndarray, "dim 2"]
    data_terms: frozenset[str]
    met_terms: frozenset[str]
    unknowns: Mapping[str, float]  # in the order of the rows' sensitivities
    equations: Int[np.ndarray, " rows"]

    @property
    def fields(self) -> int:
        return self.rows.atoms.coefficients.shape[1]

    @property
    def data_spans(self) -> tuple[tuple[int, int], ...]:
        return tuple(
            (at.start, at.stop) for name, at in self.blocks.items() if name in self.data_terms
        )

    def by_term(self) -> Float[np.ndarray, "rows terms"]:
        """Each term's residuals, with zeros in the rows of the others."""
        split = np.zeros((len(self.residuals), len(self.blocks)))
        for column, at in enumerate(self.blocks.values()):
            split[at, column] = self.residuals[at]
        return split

    def with_met(
        self, rows: Functionals, targets: Float[np.ndarray, " more"]
    ) -> "LinearisedSystem":
        """With further rows that u meets exactly, in a last block with an empty name."""
        start = self.blocks[""].start if "" in self.blocks else len(self.rows)
        return dataclasses.replace(
            self,
            rows=concatenate([self.rows, rows]),
            residuals=np.append(self.residuals, np.zeros(len(rows))),
            targets=np.append(self.targets, targets),
            blocks={**self.blocks, "": slice(start, len(self.rows) + len(rows))},
            equations=np.append(self.equations, self.equations.max() + 1 + np.arange(len(rows))),
            met_terms=self.met_terms | {""},
        )

    def without_growth(self, time: int) -> "LinearisedSystem":
        """With no term of order zero in a row that has a derivative in time.

        Such terms make a solution grow or decay, but decide nothing of which conditions it needs.
        """
        atoms, rows = self.rows.atoms, self.rows
        slopes, indices = np.array(atoms.coefficients), np.array(atoms.indices)
        evolving = slopes[:, :, indices[:, time] > 0].any(axis=(1, 2))
        slopes[evolving] *= indices.any(axis=1)
        atoms = dataclasses.replace(atoms, coefficients=jax.device_put(slopes))
        return dataclasses.replace(self, rows=dataclasses.replace(rows, atoms=atoms))

    def within(self, room: int) -> "LinearisedSystem":
        """With the longest terms thinned until there are at most `room` rows in all."""
        counts = np.sort([at.stop - at.start for at in self.blocks.values()])
        shares = (room - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
        return self.thinned(max(int(shares.max()), 1))

    def fitting(self, columns: int, squares: int = 0) -> "LinearisedSystem":
        """With so few rows that `columns` numbers for each, and `squares` square matrices, fit."""
        room = max(ESTIMATE, memory_budget() // 2) / 8
        return self.within(int(2 * room / (columns + math.sqrt(columns**2 + 4 * squares * room))))

    def thinned(self, most: int) -> "LinearisedSystem":
        """With at most `most` rows of each term."""
        kept, blocks = spread_rows(self.blocks, most)
        return dataclasses.replace(
            self,
            rows=self.rows.take(kept),
            residuals=self.residuals[kept],
            targets=self.targets[kept],
            equations=self.equations[kept],
            blocks=blocks,
        )


@dataclasses.dataclass(frozen=True)
class ErrorEstimate:
    """The estimated error at the outputs, and its parts by the term whose residual causes them.

    `leftover` is the share of the residual that it fails to explain. `margins` bound its distance
    from the true error, in the norm over each field's outputs; without them it is not confirmed,
    and may be far off. Then each field's error is still likely to be `at_least` so large in that
    norm. `unknowns` has an estimate and a margin for each, `noise` that of each term of data, and
    `scatter` the norm by which that noise is expected to move each field. `between` has the root
    mean square of each field's error and solution over the region, with what lies between the
    outputs.
    """

    total: Float[np.ndarray, " outputs"]
    by_term: dict[str, Float[np.ndarray, " outputs"]]
    relative_residual: float
    method: str
    margins: Float[np.ndarray, " fields"] | None = None
    at_least: Float[np.ndarray, " fields"] | float = 0.0
    unknowns: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    noise: dict[str, float] = dataclasses.field(default_factory=dict)
    noise_std: Float[np.ndarray, " fields"] | float = 0.0
    steepest: tuple[np.ndarray, float, float] | None = None  # as in a level of splines
    between: Float[np.ndarray, "2 fields"] | None = None

    @property
    def confirmed(self) -> bool:
        return self.margins is not None

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.total))

    def sizes(self, fields: int) -> Float[np.ndarray, " fields"]:
        """The norm of each field's part."""
        return np.linalg.norm(self.total.reshape(fields, -1), axis=1)

    def within(self, share: float, fields: int) -> "ErrorEstimate":
        """Confirmed, to this share of itself. A field may have all of the doubt."""
        return dataclasses.replace(self, margins=np.full(fields, share * self.size))

    def unconfirmed(self, fields: int) -> "ErrorEstimate":
        """Without margins, so that it only bounds the error from below."""
        return dataclasses.replace(self, margins=None, at_least=self.sizes(fields) / _TOO_HIGH)

    def in_units(self, units: Float[np.ndarray, " fields"]) -> "ErrorEstimate":
        """A dimensionless estimate, for fields that have these `units`."""
        by_output = np.repeat(units, len(self.total) // len(units))
        return dataclasses.replace(
            self,
            total=by_output * self.total,
            by_term={name: by_output * part for name, part in self.by_term.items()},
            margins=None if self.margins is None else units * self.margins,
            at_least=units * self.at_least,
            noise_std=units * self.noise_std,
            between=None if self.between is None else units * self.between,
        )
