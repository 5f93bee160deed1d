"""What the jobs give back. It needs no JAX until its model is asked for."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pinntk.errors import InputError
from pinntk.results import files, folders

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pinntk.jobs.evaluate import Evaluator
    from pinntk.networks.trained import TrainedModel


@dataclasses.dataclass(frozen=True, repr=False)
class Result(files.Stored):
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz.

    `result["trust"]` is short for `result.summary["trust"]`.
    """

    @property
    def model(self) -> "TrainedModel":
        """The trained fields as a JAX function, with `params`, `unknowns` and `optimizer_state`."""
        return self._evaluator.model

    def predict(self, points: Any, of: str | Sequence[str] | None = None) -> np.ndarray:
        """The trained fields at `points` in the domain, or formulas `of` them such as "u_x".

        `points` has shape [count, dim], or [count] in one dimension, or is a table or a file with
        a column for each coordinate. The result has shape [count], or [outputs, count].
        """
        return self._evaluator.predict(points, of)

    def _with_code(self, model: Any, ansatz: Mapping[str, Any] | None) -> Self:
        """The user's own parts of the model, which are no part of the result's data."""
        vars(self)["_code"] = model, ansatz
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _evaluator(self) -> "Evaluator":
        if not any(name.startswith("model/") for name in self.arrays):
            raise InputError(f"this result holds no trained model: {_why_no_model(self.summary)}")
        from pinntk.jobs.keeping import restored

        return restored(self, *vars(self).get("_code", ()))

    def __repr__(self) -> str:
        from pinntk.report.words import sentences

        return "\n".join(f"{label}: {text}" for label, text in sentences(self.summary))

    def _repr_html_(self) -> str:
        from pinntk.report.html import excerpt

        return excerpt(self.summary)

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from pinntk.report.figures import figures

        return {name: drawn.figure for name, drawn in figures(self).items()}

    def html(self) -> str:
        """The self-contained report."""
        from pinntk.report.html import page

        return page(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write summary.json, arrays.npz and report.html, and return the report's path."""
        path = folders.output_folder(folder)
        self.write_data(path)
        folders.write_text(path / "report.html", self.html())
        return path / "report.html"


def _why_no_model(summary: Mapping[str, Any]) -> str:
    if summary["job"] == "solve":
        return "`solve` trains no network; in Python, query its `posterior`"
    if not (training := summary.get("training")):
        return "no network was trained for it"
    if training["status"] != "finished":
        return f"its run {training['status']}"
    return "it was stored by an earlier pinntk, which kept none; run `analyse` again"
