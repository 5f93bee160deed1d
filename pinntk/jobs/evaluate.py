"""The `evaluate` job: a trained model's fields, or formulas of them, at any points."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from pinntk.errors import InputError, located
from pinntk.geometry.sampling import Points
from pinntk.masks import require_unmasked
from pinntk.networks.trained import TrainedModel
from pinntk.operators.functions import require_finite
from pinntk.problems.problem import Problem
from pinntk.problems.tables import as_table, is_table
from pinntk.progress import track
from pinntk.resources import computing
from pinntk.results import folders
from pinntk.training.objective import residuals

Formulas = str | Sequence[str] | None

_VALUES_AT_ONCE = 2**16


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`problem` has the study's names, domain and ansatz, and needs no terms."""

    model: TrainedModel
    problem: Problem

    def predict(self, points: Any, of: Formulas = None) -> np.ndarray:
        columns = self._columns(of)
        values = np.concatenate([v for _, v in self._chunks(self._points(points), columns)], axis=1)
        return values if len(columns) > 1 else values[0]

    def write(self, points: Any, of: Formulas, out: Path) -> tuple[int, list[str]]:
        """Writes a table, and gives its number of rows and its headers."""
        columns, places = self._columns(of), self._points(points)
        headers = [*self.problem.box.names, *(name for name, _ in columns)]
        blocks = (np.hstack([x, values.T]) for x, values in self._chunks(places, columns))
        folders.write_values(out, headers, blocks)
        return len(places), headers

    def _columns(self, of: Formulas) -> list[tuple[str, sympy.Expr]]:
        """A vector has a column for each component."""
        columns: list[tuple[str, sympy.Expr]] = []
        for text in [of] if isinstance(of, str) else of or self.problem.fields:
            with located(f"the formula {text!r:.60}"):
                if not isinstance(text, str):
                    raise InputError('expected a formula in quotes, such as "u_x"')
                parts = self.problem.scope.components(text)
            names = [f"{text}[{k}]" for k in range(len(parts))] if parts[1:] else [text]
            columns += zip(names, parts, strict=True)
        return columns

    def _points(self, given: Any) -> Points:
        box = self.problem.box
        with located("points"):
            if is_table(given) or isinstance(given, str):
                table = as_table(given).read(Path(), box.names)
                found = table.take(box.names, (), self.problem.fields)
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
            self.problem.region.require_inside(box.snapped(points, None))
        return points

    def _chunks(
        self, points: Points, columns: list[tuple[str, sympy.Expr]]
    ) -> Iterator[tuple[Points, Float[np.ndarray, "columns points"]]]:
        """Chunks are filled up to one size, a power of two, so that few sizes are ever compiled."""
        model, most = (
            self.model,
            max(_VALUES_AT_ONCE // len(columns) // len(self.problem.fields), 64),
        )
        size = min(1 << (len(points) - 1).bit_length(), 1 << most.bit_length() - 1)
        starts = range(0, len(points), size)
        for start in track(starts, "Evaluating") if starts[1:] else starts:
            chunk = points[start : start + size]
            padded = self.problem.box.snapped(np.resize(chunk, (size, chunk.shape[1])), None)
            with computing(model.precision), located(", ".join(name for name, _ in columns)):
                term = self.problem.term_of([part for _, part in columns], padded)
                (values,) = residuals(model.network, [term], (model.params, model.unknowns))
                table = np.reshape(np.asarray(values), (len(columns), size))[:, : len(chunk)]
                require_finite(table.T, chunk, self.problem.box.names)
            yield chunk, table
