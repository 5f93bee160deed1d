"""How a result is stored: strict JSON and plain arrays, with no pickle."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pinntk.errors import InputError
from pinntk.results import folders
from pinntk.results.record import FORMAT, as_json


@dataclasses.dataclass(frozen=True, repr=False)
class Stored:
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz."""

    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def json(self) -> str:
        return as_json(self.summary)

    def write_data(self, folder: Path) -> None:
        # The summary comes last, so that it never speaks of arrays that could not be written.
        folders.write_arrays(folder / "arrays.npz", self.arrays)
        folders.write_text(folder / "summary.json", self.json() + "\n")


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    try:
        summary = json.loads(path.read_bytes())
        version, _ = summary["format"], summary["versions"]["pinntk"]
    except OSError as error:
        raise InputError(f"{folder}: it holds no result: {path.name}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: it is damaged, or pinntk did not write it") from None
    if version != FORMAT:
        raise InputError(
            f"{path}: it has format {version!r}, and this pinntk reads format {FORMAT}; upgrade it"
        )
    return summary


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    path = folder / "arrays.npz"
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: it cannot be read: {error}") from None
