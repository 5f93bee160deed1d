"""What an estimate of a network's error starts from, and what it gives."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from pinntk.budgets import ESTIMATE
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.resources import memory_budget
from pinntk.thinning import spread_rows

FEWEST_ROWS = 16  # of a term that has a shape; the ends of an interval have none


@dataclasses.dataclass(frozen=True)
class Probes:
    """The terms at held-out points, linearised about a network u: `residuals` = L u − `targets`.

    The error is wanted at the `outputs`, which give `values` for u. The `tied` terms are at their
    training points after all, as data are. The model meets the `idle` ones whatever its parameters.
    """

    rows: Functionals
    residuals: Float[np.ndarray, " rows"]
    targets: Float[np.ndarray, " rows"]
    blocks: Mapping[str, slice]
    outputs: Functionals
    values: Float[np.ndarray, " outputs"]
    bounds: Float[np.ndarray, "dim 2"]
    tied: frozenset[str]
    idle: frozenset[str]

    @property
    def tied_spans(self) -> tuple[tuple[int, int], ...]:
        return tuple((at.start, at.stop) for name, at in self.blocks.items() if name in self.tied)

    def by_term(self) -> Float[np.ndarray, "rows terms"]:
        """Each term's residuals, with zeros in the rows of the others."""
        split = np.zeros((len(self.residuals), len(self.blocks)))
        for column, at in enumerate(self.blocks.values()):
            split[at, column] = self.residuals[at]
        return split

    def with_met(self, rows: Functionals, targets: Float[np.ndarray, " more"]) -> "Probes":
        """With further rows that u meets exactly, as a block with an empty name."""
        return dataclasses.replace(
            self,
            rows=concatenate([self.rows, rows]),
            residuals=np.append(self.residuals, np.zeros(len(rows))),
            targets=np.append(self.targets, targets),
            blocks={**self.blocks, "": slice(len(self.rows), len(self.rows) + len(rows))},
            idle=self.idle | {""},
        )

    def within(self, room: int) -> "Probes":
        """With the longest terms thinned until there are at most `room` rows in all."""
        counts = np.sort([at.stop - at.start for at in self.blocks.values()])
        shares = (room - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
        return self.thinned(max(int(shares.max()), 1))

    def fitting(self, columns: int, squares: int = 0) -> "Probes":
        """With so few rows that `columns` numbers for each, and `squares` square matrices, fit."""
        room = max(ESTIMATE, memory_budget() // 2) / 8
        return self.within(int(2 * room / (columns + math.sqrt(columns**2 + 4 * squares * room))))

    def thinned(self, most: int) -> "Probes":
        """With at most `most` rows of each term."""
        kept, blocks = spread_rows(self.blocks, most)
        return dataclasses.replace(
            self,
            rows=self.rows.take(kept),
            residuals=self.residuals[kept],
            targets=self.targets[kept],
            blocks=blocks,
        )


@dataclasses.dataclass(frozen=True)
class ErrorEstimate:
    """The estimated error at the outputs, and its parts by the term whose residual causes them.

    `leftover` is the share of the residual that it fails to explain. One that is not `confirmed`
    may be far too small.
    """

    total: Float[np.ndarray, " outputs"]
    by_term: dict[str, Float[np.ndarray, " outputs"]]
    leftover: float
    confirmed: bool = False
