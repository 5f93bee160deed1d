"""Opening a stored result: to use it, to draw it again, or to evaluate its model."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinntk.api.result import Result, unfinished_stage
from pinntk.errors import InputError, located
from pinntk.results import files, names
from pinntk.results.folder import RunFolder
from pinntk.results.store import Store

if TYPE_CHECKING:
    from pinntk.api.table import Table

_log = logging.getLogger(__name__)


def load(
    folder: str | os.PathLike[str], *, model: Any = None, ansatz: Mapping[str, Any] | None = None
) -> "Result | Table":
    """The `Result` of the run in `folder`, or the `Table` of its comparison or sweep.

    Args:
        folder: A folder that a job or `save` wrote.
        model: Your own network, trained or not, if the run trained one. Code is never stored, so
            it is needed again to evaluate the stored weights.
        ansatz: Likewise the Python functions in the study's ansatz, by field.

    Example:
        >>> import pinntk, tempfile
        >>> study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": 4}}}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = pinntk.spectrum(study).save(folder)
        ...     pinntk.load(folder)["rows"]
        {'fit': 4}
    """
    return _opened(RunFolder(folder), model, ansatz)


def _opened(folder: RunFolder, model: Any = None, ansatz: Any = None) -> "Result | Table":
    found = folder.read()
    if files.is_table(found.summary):
        from pinntk.api.table import Table

        return Table.of(found.summary, Store(folder.path), model, ansatz)
    return Result(found.summary, found.arrays, own_model=model, ansatz=ansatz)


def redraw(path: Path, kinds: Sequence[str] = ()) -> "Result | Table":
    """Write the report of the result in `path` again, and its figures in files of these `kinds`."""
    folder = RunFolder(path)
    figures: dict[str, bytes] = {}
    try:
        found = _opened(folder)
        for kind in dict.fromkeys(kinds):
            from pinntk.report.exports import figure_files

            figures |= figure_files(found, kind)
        page = found.html()
    except KeyError as error:
        place = f"{path}: its summary.json or arrays.npz"
        raise InputError(f"{place} is damaged: it has no {error}") from None
    folder.add(figures | {names.REPORT: page.encode(errors="replace")})
    if kinds:
        count = sum(name.endswith(".csv") for name in figures)
        _log.info("Wrote %d figures and their numbers in %s.", count, path / names.FIGURES)
    return found


def evaluate(folder: Path, points: Path, out: Path, of: list[str], model: Any) -> dict[str, Any]:
    """Write the trained fields, or formulas `of` them, at `points`. Gives the command's JSON."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out: the file's name must end in .csv, unlike {out}")
    result = load(folder, model=model)
    if not isinstance(result, Result):
        raise InputError(
            f"{folder}: it holds a table of runs, and no trained model of its own; name one run, "
            f"as {folder / 'runs' / 'RUN'} with RUN from the `run` column of results.csv"
        )
    if out.exists() and points.exists() and out.samefile(points):
        raise InputError(f"--out: {out} is the file of points; write elsewhere")
    stored_at = (folder / names.SUMMARY).stat().st_mtime
    if any(p.stat().st_mtime > stored_at for p in folder.glob(f"{names.CHECKPOINTS}/*")):
        _log.warning(
            "A run in %s has not finished. This is the last result that was stored there.", folder
        )
    with located(str(folder)):
        evaluator = result._evaluator
    table = evaluator.table(points, of)
    with RunFolder(out.parent).output(out.name) as file:
        table.write(file)
    return {
        "format": 1,
        "out": str(out),
        "rows": len(table.points),
        "outside": table.outside,
        "columns": table.headers,
        "step": evaluator.model.step,
        "pilot": bool(result["training"].get("pilot")),
        "unfinished": unfinished_stage(result.summary),
        "precision": result["precision"],
    }
