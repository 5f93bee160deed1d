"""Reads a result from its folder again. It needs no JAX."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pinntk.errors import InputError
from pinntk.result import Result
from pinntk.results import files, folders
from pinntk.results.store import Store

if TYPE_CHECKING:
    from pinntk.table import Table


def load(folder: str | os.PathLike[str]) -> "Result | Table":
    """The `Result` of the run in `folder`, or the `Table` of its comparison or sweep."""
    path = Path(folder)
    summary = files.read_summary(path)
    if summary.get("job") in ("compare", "sweep"):
        from pinntk.table import Table

        return Table.of(summary, Store(path))
    return Result(summary, files.read_arrays(path))


def redraw(folder: Path) -> "Result | Table":
    """Write the report of the result in `folder` again, from what is stored."""
    try:
        found = load(folder)
        folders.output_folder(folder, ["report.html"])
        folders.write_text(folder / "report.html", found.html())
    except KeyError as error:
        raise InputError(f"{folder}: the result is damaged: it has no {error}") from None
    return found
