"""How a result is stored: strict JSON and plain arrays, with no pickle."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from pinntk.errors import InputError
from pinntk.results import disk, names
from pinntk.results.migrations import migrate
from pinntk.results.record import FORMAT, Record, as_json

CHECKSUM = "arrays_checksum"  # the key that ties a summary to its arrays
VERSION_COLUMN = "pinntk_version"  # the last of results.csv, and of a figure's numbers
FIGURE_MAKER = "pinntk report"  # in the metadata of a figure
CURED_HEADING = "# Written by pinntk cure."


@dataclasses.dataclass(frozen=True, repr=False)
class Stored:
    """A result as it is stored: the content of summary.json, and that of arrays.npz."""

    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, record: Record, *more: Any, **named: Any) -> Self:
        """The result that a record makes. The other arguments are a subclass's own fields."""
        return cls(_signed(record.to_json(), record.arrays), record.arrays, *more, **named)

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def json(self) -> str:
        """The summary as the text of summary.json."""
        return as_json(self.summary)


def is_table(summary: Mapping[str, Any]) -> bool:
    """Whether a summary is that of many runs, and so has no arrays of its own."""
    return summary.get("job") in ("compare", "sweep")


def run_keys(summary: Mapping[str, Any]) -> list[str]:
    """The names, in runs/, of the runs that a table was made from."""
    listed = [key for variant in summary.get("variants", []) for key in variant["runs"]]
    return listed or [row["run"] for row in summary["table"] if row.get("run")]


def inert(cell: Any) -> Any:
    """A cell made safe for a CSV file: a spreadsheet would run "-u_xx", but not "'-u_xx"."""
    runnable = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runnable else cell


def names_of(result: Stored) -> list[str]:
    """The files that `write` makes."""
    return [names.SUMMARY] if is_table(result.summary) else [names.ARRAYS, names.SUMMARY]


def write(draft: Path, result: Stored) -> None:
    """Writes a result's data in a new folder, which no reader sees yet."""
    if not is_table(result.summary):
        disk.write_arrays(draft / names.ARRAYS, result.arrays)
    disk.write_text(draft / names.SUMMARY, as_json(_signed(result.summary, result.arrays)) + "\n")


def read(folder: Path) -> Stored:
    """The result in a folder, checked against its checksum."""
    summary = read_summary(folder)
    return Stored(summary, {} if is_table(summary) else read_record(folder, summary).arrays)


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        total = zlib.crc32(array.data, zlib.crc32(f"{name}{array.shape}".encode(), total))
    return total


def _signed(summary: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Enters the checksum of `arrays` in a summary, unless that was stored without one."""
    return summary | {CHECKSUM: _checksum(arrays)} if CHECKSUM in summary else summary


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary in a folder, brought up to date if an earlier pinntk stored it."""
    path = folder / names.SUMMARY
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format"]
        if "pinntk" not in summary["versions"]:
            raise KeyError("pinntk")
        if version == FORMAT:
            migrate(summary)
    except OSError as error:
        cause = f"{path.name}: {error.strerror}"
        if (folder / names.CHECKPOINTS).is_dir():
            cause = "its run has not finished. If it was interrupted, the same command goes on"
        raise InputError(f"{folder}: it holds no result: {cause}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: it is damaged, or pinntk did not write it") from None
    if version != FORMAT:
        raise InputError(
            f"{path}: it has format {version!r}, and this pinntk reads format {FORMAT}; upgrade it"
        )
    return summary


def read_record(folder: Path, summary: dict[str, Any]) -> Record:
    """The record of a `summary`, with the arrays that lie beside it in `folder`."""
    try:
        record = Record.from_json(summary, read_arrays(folder / names.ARRAYS))
    except pydantic.ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / names.SUMMARY}: it is damaged at {key}") from None
    if CHECKSUM in summary and summary[CHECKSUM] != _checksum(record.arrays):
        raise InputError(
            f"{folder / names.ARRAYS}: it does not belong to the summary.json beside it: it is "
            "another run's, or one of them was changed"
        )
    return record


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, read without pickle."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: array.view() for name, array in archive.items()}
    except Exception as error:  # damage can raise nearly anything in the readers of zip and .npy
        raise InputError(f"{path}: it cannot be read: {error}") from None
