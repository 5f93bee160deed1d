"""The `evaluate` job: a trained model's fields, or formulas of them, at any points."""

import csv
import dataclasses
import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import sympy
from jaxtyping import Float

from pinntk.data.table import as_table, is_table
from pinntk.errors import InputError, located
from pinntk.geometry.sampling import Points
from pinntk.networks.trained import TrainedModel
from pinntk.operators.functions import require_finite
from pinntk.problem.space import Space
from pinntk.results.files import inert
from pinntk.training.objective import residuals
from pinntk.util.masks import require_unmasked
from pinntk.util.precision import computing
from pinntk.util.progress import track

Formulas = str | Sequence[str] | None
Block = tuple[Points, Float[np.ndarray, "columns points"]]

_log = logging.getLogger(__name__)
_VALUES_AT_ONCE = 2**16


@dataclasses.dataclass(frozen=True)
class Values:
    """A table of formulas at points. Its `blocks` are computed as they are read, once.

    `outside` counts the points that are not in the region. Their values are NaN.
    """

    headers: list[str]
    points: Points
    outside: int
    blocks: Iterator[Block]

    def write(self, file: BinaryIO) -> None:
        """Writes the table as CSV, with empty cells for NaN."""
        header = io.StringIO()
        cells = [inert(" ".join(name.split())) for name in self.headers]
        csv.writer(header, lineterminator="\n").writerow(cells)
        file.write(header.getvalue().encode())
        for points, values in self.blocks:
            rows = io.BytesIO()
            np.savetxt(rows, np.hstack([points, values.T]), "%.17e", ",")
            file.write(rows.getvalue().replace(b"nan", b""))


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Computes formulas of a trained `model` at points of its `space`."""

    model: TrainedModel
    space: Space

    def predict(self, points: Any, of: Formulas = None) -> np.ndarray:
        """The fields, or formulas `of` them, at `points`; see `Result.predict`."""
        table = self.table(points, of)
        values = np.concatenate([values for _, values in table.blocks], axis=1)
        if table.outside:
            count = len(table.points)
            _log.warning(
                f"{table.outside:,} of {count:,} points lie outside the region, and get NaN."
            )
        return values if len(values) > 1 else values[0]

    def table(self, given: Any, of: Formulas) -> Values:
        """The values of formulas at points. Some points may lie in holes, but not all."""
        columns = self._columns(of)
        points = self._points(given)
        snapped = self.space.box.snapped(points, None)
        inside = self.space.region.holds(snapped)
        if not inside.any():
            with located("points"):
                self.space.region.require_inside(snapped)
        headers = [*self.space.box.names, *(name for name, _ in columns)]
        outside = int(np.count_nonzero(~inside))
        return Values(headers, points, outside, self._blocks(points, inside, columns))

    def _columns(self, of: Formulas) -> list[tuple[str, sympy.Expr]]:
        """The header and the formula of each column. A vector and a complex value have several."""
        columns: list[tuple[str, sympy.Expr]] = []
        for text in [of] if isinstance(of, str) else of or self.space.fields:
            with located(f"the formula {text!r:.60}"):
                if not isinstance(text, str):
                    raise InputError('expected a formula in quotes, such as "u_x"')
                parts = self.space.scope.components(text)
            names = [f"{text}[{k}]" for k in range(len(parts))] if parts[1:] else [text]
            if parts[1:] and not isinstance(self.space.scope.value(text), tuple):
                names = [f"re({text})", f"im({text})"]
            columns += zip(names, parts, strict=True)
        return columns

    def _points(self, given: Any) -> Points:
        box = self.space.box
        with located("points"):
            if is_table(given) or isinstance(given, str):
                table = as_table(given).read(Path(), box.names)
                found = table.take(box.names, (), self.space.fields)
                given = np.column_stack([found[name] for name in box.names])
            require_unmasked(given)
            try:
                points = np.atleast_1d(np.asarray(given, float))
            except (TypeError, ValueError):
                raise InputError("expected an array of numbers, or named columns") from None
            if points.ndim == 1:  # several points of one coordinate, or one of several
                points = points[:, None] if len(box.names) == 1 else points[None]
            if points.shape[1:] != (len(box.names),) or not points.size:
                names = ", ".join(box.names)
                raise InputError(f"expected points, each as [{names}], not shape {points.shape}")
            box.require_inside(box.snapped(points, None))
        return points

    def _blocks(
        self, points: Points, inside: np.ndarray, columns: list[tuple[str, sympy.Expr]]
    ) -> Iterator[Block]:
        most = max(_VALUES_AT_ONCE // len(columns) // len(self.space.fields), 64)
        # A power of two: the least that holds all points, or the greatest up to `most`.
        size = 2 ** min((len(points) - 1).bit_length(), most.bit_length() - 1)
        starts = range(0, len(points), size)
        for start in track(starts, "Evaluating") if starts[1:] else starts:
            block, held = points[start : start + size], inside[start : start + size]
            values = np.full((len(columns), len(block)), np.nan, self.model.precision)
            if held.any():
                values[:, held] = self._at(block[held], columns, size)
            yield block, values

    def _at(
        self, points: Points, columns: list[tuple[str, sympy.Expr]], size: int
    ) -> Float[np.ndarray, "columns points"]:
        """The columns at `points`, which are padded to `size` so that few sizes are compiled."""
        model = self.model
        padded = self.space.box.snapped(np.resize(points, (size, points.shape[1])), None)
        with computing(model.precision), located(", ".join(name for name, _ in columns)):
            term = self.space.term_of([part for _, part in columns], padded)
            (values,) = residuals(model.network, [term], (model.params, model.unknowns))
            table = np.reshape(np.asarray(values), (len(columns), size))[:, : len(points)]
            require_finite(table.T, points, self.space.box.names)
        return table
