"""What a job gives back, and how it is stored: strict JSON and plain arrays, with no pickle."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pinntk.errors import InputError

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Result:
    """`summary` is the content of summary.json, and `arrays` that of arrays.npz."""

    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def json(self) -> str:
        return json.dumps(self.summary, indent=1, allow_nan=False)

    def write_data(self, folder: Path) -> None:
        (folder / "summary.json").write_text(self.json() + "\n", "utf-8")
        np.savez(folder / "arrays.npz", allow_pickle=False, **self.arrays)


def plain(value: Any) -> Any:
    """`value` as strict JSON data: what is not finite is None, and a function is its name."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return f"<{getattr(value, '__qualname__', type(value).__name__)}>"


def output_folder(path: str | os.PathLike[str]) -> Path:
    """Make sure, before any computing, that a result can go in `path` and destroy nothing."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder}: this folder cannot be written")
    taken = [
        name for name in ("summary.json", "arrays.npz", "report.html") if (folder / name).exists()
    ]
    if taken and not _is_ours(folder / "summary.json"):
        raise InputError(
            f"{folder / taken[0]}: pinntk did not write this file; choose another folder"
        )
    return folder


def _is_ours(summary: Path) -> bool:
    try:
        return "pinntk" in json.loads(summary.read_bytes())["versions"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
