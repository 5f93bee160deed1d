"""The pandas table of a comparison or a sweep, with its report and its runs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pinntk.errors import InputError
from pinntk.result import Result
from pinntk.results import folders
from pinntk.results.folders import inert
from pinntk.results.record import as_json
from pinntk.results.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_COLUMNS = ("cause", "ranked_by", "findings", "reliable", "success", "verdict", "run")


class Table(pd.DataFrame):
    """A DataFrame with the rows of results.csv. `summary` is the content of summary.json.

    What pandas derives from it, such as a selection of rows, is a plain DataFrame.
    """

    _metadata = ["summary", "_store"]  # noqa: RUF012 (pandas' way to declare attributes)

    @classmethod
    def of(cls, summary: dict[str, Any], store: Store) -> "Table":
        frame = pd.DataFrame(summary["table"])
        empty = [key for key in frame if frame[key].isna().all() and key not in _TEXT_COLUMNS]
        table = cls(frame.astype(dict.fromkeys(empty, float)))
        table.summary, table._store = summary, store
        return table

    def result(self, row: int | str, *, model: Any = None, ansatz: Any = None) -> Result:
        """The whole result of a run, given the label of its row or its key in the `run` column.

        `model` and `ansatz` are those of `load`.
        """
        key = row if isinstance(row, str) else self.at[row, "run"]
        if not (found := isinstance(key, str) and self._store.get(key)):
            raise InputError(f"row {row}: it has no stored run")
        return Result.of(found)._with_code(model, ansatz)

    def json(self) -> str:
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
        """Write the runs, summary.json, results.csv and report.html; return the report's path."""
        path = Path(folder)
        store = Store(path)
        store.require_writable()
        if store.runs != self._store.runs:
            listed = [key for found in self.summary.get("variants", []) for key in found["runs"]]
            for key in listed or [row["run"] for row in self.summary["table"] if row["run"]]:
                if found := self._store.get(key):
                    store.put(key, found)
        write_table(path, self.summary)
        folders.write_text(path / "report.html", self.html())
        return path / "report.html"


def write_table(folder: Path, summary: dict[str, Any]) -> None:
    rows = [{inert(key): inert(cell) for key, cell in row.items()} for row in summary["table"]]
    text = pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")
    folders.write_text(folder / "summary.json", as_json(summary) + "\n")
    folders.write_text(folder / "results.csv", text)
