"""The terms of a problem at held-out points, linearised about a network."""

import dataclasses
import math
from collections.abc import Callable, Mapping

import jax
import numpy as np
from jaxtyping import Float, Int

from pinntk.error.basis import Basis
from pinntk.error.cells import Cells
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.util.memory import ESTIMATE, memory_budget
from pinntk.util.sampling import spread_rows

FEWEST_ROWS = 16  # that can show a pattern in a term's residual; an interval's ends cannot


@dataclasses.dataclass(frozen=True)
class LinearisedSystem:
    """The linear system L u = y that a problem's terms become about a network u.

    The network's error e solves L e = r, where r = L u − y, to first order if the terms are
    nonlinear.

    Attributes:
        rows: L, at held-out points.
        residuals: r.
        targets: y.
        blocks: the rows of each term. The model's hard constraints have the empty name.
        outputs: the rows that give the fields at the points where the error is wanted.
        values: the `outputs` applied to u.
        bounds: the box that holds the region.
        data_terms: the terms that exist only at their training points, so none is held out.
        met_terms: the terms that the model meets by construction.
        unknowns: the unknown constants, in the order of the rows' sensitivities.
        equations: for each row, the number of the equation that it comes from.
        cells: the cells within which the solution is smooth, if there are several.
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
    unknowns: Mapping[str, float]
    equations: Int[np.ndarray, " rows"]
    cells: Cells | None = None

    @property
    def cell_count(self) -> int:
        return len(self.cells) if self.cells else 1

    def basis(self, on_cell: Callable[[Float[np.ndarray, "dim 2"], float], Basis]) -> Basis:
        """The basis that is made `on_cell` from the bounds of each, and its share of the region."""
        return self.cells.basis(on_cell) if self.cells else on_cell(self.bounds, 1.0)

    @property
    def fields(self) -> int:
        return self.rows.atoms.coefficients.shape[1]

    @property
    def data_spans(self) -> tuple[tuple[int, int], ...]:
        """The first and the last-plus-one row of each data term."""
        return tuple(
            (at.start, at.stop) for name, at in self.blocks.items() if name in self.data_terms
        )

    def by_term(self) -> Float[np.ndarray, "rows terms"]:
        """Each term's residuals, with zeros in the rows of the others."""
        split = np.zeros((len(self.residuals), len(self.blocks)))
        for column, at in enumerate(self.blocks.values()):
            split[at, column] = self.residuals[at]
        return split

    def with_constraints(
        self, rows: Functionals, targets: Float[np.ndarray, " more"]
    ) -> "LinearisedSystem":
        """This system with more rows that u meets exactly, in the block of hard constraints."""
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
        """This system without the undifferentiated fields in any row that has a derivative in time.

        Such parts make a solution grow or decay, but do not decide which conditions it needs.
        """
        atoms, rows = self.rows.atoms, self.rows
        slopes, indices = np.array(atoms.coefficients), np.array(atoms.indices)
        evolving = slopes[:, :, indices[:, time] > 0].any(axis=(1, 2))
        slopes[evolving] *= indices.any(axis=1)
        atoms = dataclasses.replace(atoms, coefficients=jax.device_put(slopes))
        return dataclasses.replace(self, rows=dataclasses.replace(rows, atoms=atoms))

    def limited_to(self, room: int) -> "LinearisedSystem":
        """This system with its longest terms thinned, to at most `room` rows in all."""
        counts = np.sort([at.stop - at.start for at in self.blocks.values()])
        shares = (room - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
        return self.thinned(max(int(shares.max()), 1))

    def fitting_in_memory(self, columns: int, squares: int = 0) -> "LinearisedSystem":
        """This system thinned until `columns` numbers a row, and `squares` square matrices, fit."""
        room = max(ESTIMATE, memory_budget() // 2) / 8
        # The root n of squares·n² + columns·n = room.
        rows = 2 * room / (columns + math.sqrt(columns**2 + 4 * squares * room))
        return self.limited_to(int(rows))

    def thinned(self, most: int) -> "LinearisedSystem":
        """This system with at most `most` rows of each term."""
        kept, blocks = spread_rows(self.blocks, most)
        return dataclasses.replace(
            self,
            rows=self.rows.take(kept),
            residuals=self.residuals[kept],
            targets=self.targets[kept],
            equations=self.equations[kept],
            blocks=blocks,
        )
