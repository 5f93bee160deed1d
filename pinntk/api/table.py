"""The pandas table of a comparison or a sweep, with its report and its runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pinntk.api.result import Result
from pinntk.errors import InputError
from pinntk.results import files, names
from pinntk.results.folder import RunFolder
from pinntk.results.record import Json, as_json
from pinntk.results.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_COLUMNS = (
    *("cause", "ranked_by", "findings", "reliable", "success", "verdict", "run"),
    *("problem", "eigenvalues_of"),
    *("effective_rank_is_lower_bound", "condition_number_is_lower_bound"),
)


class Table(pd.DataFrame):
    """The outcome of `compare` or `sweep`: a DataFrame with the rows of results.csv.

    Those two functions and `load` make it. Its `summary` is the content of summary.json, and
    `result(row)` gives the whole result of a run. What pandas derives from it, such as a selection
    of rows, is a plain DataFrame.

    Example:
        >>> import pinntk
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> table = pinntk.compare(study, vary={"network.w_std": [1.0, 2.0]}, seeds=1)
        >>> sorted(table["network.w_std"])
        [1.0, 2.0]
    """

    _metadata = ["summary", "_store", "_code"]  # noqa: RUF012 (pandas declares attributes so)

    @classmethod
    def of(
        cls, summary: dict[str, Any], store: Store, model: Any = None, ansatz: Any = None
    ) -> "Table":
        """The table of a summary whose runs are in `store`. For the last two, see `load`."""
        frame = pd.DataFrame(summary["table"])
        empty = [key for key in frame if frame[key].isna().all() and key not in _TEXT_COLUMNS]
        table = cls(frame.astype(dict.fromkeys(empty, float)))
        table.summary, table._store = summary, store
        table._code = {"model": model, "ansatz": ansatz}
        return table

    def result(self, row: int | str, *, model: Any = None, ansatz: Any = None) -> Result:
        """The whole result of one run.

        Args:
            row: the label of the run's row, or its key in the `run` column.
            model: as for `load`, and by default what was given to that.
            ansatz: likewise.
        """
        key = row if isinstance(row, str) else self.at[row, "run"]
        found = self._store.find(key) if isinstance(key, str) else None
        if found is None:
            raise InputError(f"row {row}: it has no stored run")
        if model is None and found.own_model:
            model = self._code["model"]
        if ansatz is None:
            ansatz = self._code["ansatz"]
        return Result.of(found, own_model=model, ansatz=ansatz)

    def json(self) -> str:
        """The summary as the text of summary.json."""
        return as_json(self.summary)

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from pinntk.report.figures import table_figures

        return {name: drawn.figure for name, drawn in table_figures(self.summary).items()}

    def html(self) -> str:
        """The self-contained report."""
        from pinntk.report.html import table_page

        return table_page(self.summary)

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return html and f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the runs, summary.json, results.csv and report.html; return the report's path.

        Args:
            folder: where to write. Another result that is there is moved to a subfolder,
                `earlier-1` or the next such.
        """
        from pinntk.study.used_columns import without_unused_columns

        self._keep(RunFolder(folder), without_unused_columns)
        return Path(folder, names.REPORT)

    def _keep(
        self, folder: RunFolder, edited: Callable[[Json], Json] = lambda study: study
    ) -> None:
        """Writes the table and its runs, with each of their studies `edited`."""
        if folder.path is None:
            return
        folder.prepare(names.TABLE_FILES)
        Store(folder.path).take(files.run_keys(self.summary), self._store, edited)
        summary = self.summary | {"study": edited(self.summary["study"])}
        texts = {names.TABLE: _as_csv(summary), names.REPORT: self.html()}
        folder.write(files.Stored(summary, {}), final=True, extra=lambda: texts)


def keep_so_far(folder: RunFolder, summary: dict[str, Any]) -> None:
    """Writes the table of the runs that are done, while others are still to come."""
    table = files.Stored(summary, {})
    folder.write(table, final=False, extra=lambda: {names.TABLE: _as_csv(summary)})


def _as_csv(summary: dict[str, Any]) -> str:
    inert = files.inert
    rows = [{inert(key): inert(cell) for key, cell in row.items()} for row in summary["table"]]
    return str(pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n"))
