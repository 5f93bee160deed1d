"""Reads a result from its folder again. It needs no JAX."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinntk.errors import InputError, located
from pinntk.result import Result
from pinntk.results import files, folders
from pinntk.results.store import Store

if TYPE_CHECKING:
    from pinntk.table import Table

_log = logging.getLogger(__name__)


def load(
    folder: str | os.PathLike[str], *, model: Any = None, ansatz: Mapping[str, Any] | None = None
) -> "Result | Table":
    """The `Result` of the run in `folder`, or the `Table` of its comparison or sweep.

    Code is never stored. To evaluate a run of your own `model`, or with Python functions in its
    `ansatz`, give them again.
    """
    path = Path(folder)
    summary = files.read_summary(path)
    if summary.get("job") in ("compare", "sweep"):
        from pinntk.table import Table

        return Table.of(summary, Store(path))
    return Result(summary, files.read_record(path, summary).arrays)._with_code(model, ansatz)


def redraw(folder: Path, figures: str | None = None) -> "Result | Table":
    """Write the report of the result in `folder` again, and its `figures` in that format."""
    try:
        found = load(folder)
        if figures is not None:
            from pinntk.report.exports import write_figures

            written = write_figures(found, figures, folder / "figures")
            _log.info(
                "Wrote %d figures and their numbers in %s.", len(written) // 2, folder / "figures"
            )
        folders.output_folder(folder, ["report.html"])
        folders.write_text(folder / "report.html", found.html())
    except KeyError as error:
        place = f"{folder}: its summary.json or arrays.npz"
        raise InputError(f"{place} is damaged: it has no {error}") from None
    return found


def evaluate(folder: Path, points: Path, out: Path, of: list[str], model: Any) -> dict[str, Any]:
    """Write the trained fields, or formulas `of` them, at `points`. Gives the command's JSON."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out: the file's name must end in .csv, unlike {out}")
    if not isinstance(result := load(folder, model=model), Result):
        raise InputError(
            f"{folder}: it holds a table of runs, and no trained model of its own; name one run, "
            f"as {folder / 'runs' / 'RUN'} with RUN from the `run` column of results.csv"
        )
    if out.exists() and points.exists() and out.samefile(points):
        raise InputError(f"--out: {out} is the file of points; write elsewhere")
    stored_at = (folder / "summary.json").stat().st_mtime
    if any(p.stat().st_mtime > stored_at for p in folder.glob(f"{folders.CHECKPOINTS}/*")):
        _log.warning(
            "A later run in %s has not finished. This is the result from before it.", folder
        )
    with located(str(folder)):
        evaluator = result._evaluator
    folders.output_folder(out.parent, [out.name])
    rows, columns = evaluator.write(points, of, out)
    facts = {"format": 1, "out": str(out), "rows": rows, "columns": columns}
    return facts | {"step": evaluator.model.step, "precision": result["precision"]}
