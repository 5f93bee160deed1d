"""How a result is stored: strict JSON and plain arrays, with no pickle."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from pinntk.errors import InputError
from pinntk.results import folders, pairing
from pinntk.results.record import FORMAT, Record, as_json


@dataclasses.dataclass(frozen=True, repr=False)
class Stored:
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz."""

    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, record: Record, *more: Any) -> Self:
        return cls(_signed(record.to_json(), record.arrays), record.arrays, *more)

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def json(self) -> str:
        return as_json(self.summary)

    def write_data(self, folder: Path) -> None:
        # The summary comes last, so that it never speaks of arrays that could not be written.
        folders.write_arrays(folder / "arrays.npz", self.arrays)
        folders.write_text(
            folder / "summary.json", as_json(_signed(self.summary, self.arrays)) + "\n"
        )


def _signed(summary: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The summary of an earlier release has no checksum, and stays as it is."""
    return summary | {pairing.KEY: pairing.checksum(arrays)} if pairing.KEY in summary else summary


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    try:
        summary = json.loads(path.read_bytes())
        version, _ = summary["format"], summary["versions"]["pinntk"]
    except OSError as error:
        cause = f"{path.name}: {error.strerror}"
        if (folder / folders.CHECKPOINTS).is_dir():
            cause = "its run has not finished. If it was interrupted, the same command goes on"
        raise InputError(f"{folder}: it holds no result: {cause}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: it is damaged, or pinntk did not write it") from None
    if version != FORMAT:
        raise InputError(
            f"{path}: it has format {version!r}, and this pinntk reads format {FORMAT}; upgrade it"
        )
    return summary


def read_record(folder: Path, summary: dict[str, Any]) -> Record:
    try:
        record = Record.from_json(summary, read_arrays(folder / "arrays.npz"))
    except pydantic.ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / 'summary.json'}: it is damaged at {key}") from None
    if not pairing.belong_together(summary, record.arrays):
        raise InputError(
            f"{folder / 'arrays.npz'}: it does not belong to the summary.json beside it: it is "
            "another run's, or one of them was changed"
        )
    return record


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: array.view() for name, array in archive.items()}
    except Exception as error:  # damage can raise nearly anything in the readers of zip and .npy
        raise InputError(f"{path}: it cannot be read: {error}") from None
