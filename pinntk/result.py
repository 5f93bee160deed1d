"""What the jobs give back. It needs no JAX."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pinntk.results import files, folders

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, repr=False)
class Result(files.Stored):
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
