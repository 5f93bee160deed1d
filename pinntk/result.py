"""What the jobs give back, and how it is read from a folder again. It needs no JAX."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pinntk.errors import InputError
from pinntk.results import folders, record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pinntk.table import Table


@dataclasses.dataclass(frozen=True, repr=False)
class Result(record.Result):
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz.

    `result["trust"]` is short for `result.summary["trust"]`.
    """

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


def load(folder: str | os.PathLike[str]) -> "Result | Table":
    """The `Result` of the run in `folder`, or the `Table` of its comparison or sweep."""
    path = Path(folder)
    summary = record.read_summary(path)
    if summary.get("job") in ("compare", "sweep"):
        from pinntk.results.store import Store
        from pinntk.table import Table

        return Table.of(summary, Store(path))
    return Result(summary, record.read_arrays(path))


def redraw(folder: Path) -> "Result | Table":
    """Write the report of the result in `folder` again, from what is stored."""
    try:
        found = load(folder)
        folders.output_folder(folder, ["report.html"])
        folders.write_text(folder / "report.html", found.html())
    except KeyError as error:
        raise InputError(f"{folder}: the result is damaged: it has no {error}") from None
    return found
