"""Writing results: each file whole or not at all, and never over one that pinntk did not write."""

import contextlib
import json
import os
import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pinntk.errors import InputError

RUN_FILES = ("summary.json", "arrays.npz", "report.html")
TABLE_FILES = ("summary.json", "results.csv", "report.html")
LAST_COLUMN = "pinntk_version"

_ZIP_COMMENT = b"pinntk"
# A .npy header may have any padding, so an unusual length marks our files and troubles no reader.
_NPY_HEADER = 438
_NPY_START = np.lib.format.magic(1, 0) + _NPY_HEADER.to_bytes(2, "little")


def output_folder(path: str | os.PathLike[str], names: Iterable[str] = RUN_FILES) -> Path:
    """Make sure, before any computing, that `names` can go in `path` and destroy nothing."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"0")
    except OSError as error:
        raise InputError(f"{folder}: this folder cannot be written: {error.strerror}") from None
    for name in names:
        _require_ours(folder / name)
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _require_ours(path)  # again, since it may have appeared during a long job
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = _ZIP_COMMENT


def write_matrix(path: Path, matrix: np.ndarray) -> None:
    matrix = np.ascontiguousarray(matrix)
    header = repr(np.lib.format.header_data_from_array_1_0(matrix)).ljust(_NPY_HEADER - 1) + "\n"
    with replacing(path) as file:
        file.write(_NPY_START + header.encode())
        file.write(matrix.data)


def _require_ours(path: Path) -> None:
    if os.path.lexists(path) and not _is_ours(path):
        raise InputError(f"{path}: pinntk did not write this file; move it, or write elsewhere")


def _is_ours(path: Path) -> bool:
    """Whether `path` is empty, or has the mark that our files of its kind carry."""
    try:
        with path.open("rb") as file:
            start = file.read(100_000)
        if path.suffix == ".json" and start:
            summary = json.loads(path.read_bytes())
            return "pinntk" in summary["versions"] and "format" in summary
        if path.suffix == ".npz" and start:
            return _is_our_archive(path)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        return False
    marked = {
        ".html": " · pinntk</title>".encode() in start,
        ".csv": start.partition(b"\n")[0].rstrip().endswith(f",{LAST_COLUMN}".encode()),
        ".npy": start.startswith(_NPY_START),
    }
    return not start or marked[path.suffix]


def _is_our_archive(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        # The first results of format 1 have no comment.
        familiar = any(name.startswith(("test_points", "kernel_")) for name in archive.namelist())
        return archive.comment == _ZIP_COMMENT or (
            familiar and _is_ours(path.with_name("summary.json"))
        )
