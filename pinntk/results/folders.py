"""Writing results: each file whole or not at all, and never over one that pinntk did not write."""

import contextlib
import csv
import io
import json
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pinntk.errors import InputError

RUN_FILES = ("summary.json", "arrays.npz", "report.html")
TABLE_FILES = ("summary.json", "results.csv", "report.html")
LAST_COLUMN = "pinntk_version"
CHECKPOINTS = "checkpoints"
MAKER = "pinntk report"  # in the metadata of a figure
CURED, CURED_MARK = "cured.toml", "# Written by pinntk cure."

_ZIP_COMMENT = b"pinntk"
# A .npy header may have any padding, so an unusual length marks our files and troubles no reader.
_NPY_HEADER = 438
_NPY_START = np.lib.format.magic(1, 0) + _NPY_HEADER.to_bytes(2, "little")
# A table of values has room for no mark but its numbers, with one digit more than they need.
_VALUE, _VALUES = "%.17e", re.compile(rb"(-?\d\.\d{17}e[+-]\d+[,\n])+")
_SUMMARY_START = re.compile(
    rb'{\s "format": 1,\s "job": "(analyse|spectrum|solve|compare|sweep|cure|diagnose)"'
)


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


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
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


def write_values(path: Path, headers: Sequence[str], blocks: Iterable[np.ndarray]) -> None:
    first = io.StringIO()
    csv.writer(first, lineterminator="\n").writerow(inert(" ".join(h.split())) for h in headers)
    with replacing(path) as file:
        file.write(first.getvalue().encode())
        for block in blocks:
            np.savetxt(file, block, _VALUE, ",")


def inert(cell: Any) -> Any:
    """A spreadsheet would run text such as "-u_xx" as a formula, but not after an apostrophe."""
    runnable = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runnable else cell


def drop_checkpoints(folder: Path, key: str) -> None:
    """Those of one run. Others, of interrupted runs, stay."""
    shutil.rmtree(folder / CHECKPOINTS / key, ignore_errors=True)
    with contextlib.suppress(OSError):
        (folder / CHECKPOINTS).rmdir()


def _require_ours(path: Path) -> None:
    if os.path.lexists(path) and not _is_ours(path):
        raise InputError(f"{path}: pinntk did not write this file; move it, or write elsewhere")


def _is_ours(path: Path) -> bool:
    """Whether `path` is empty, or has the mark of our files of its kind, even if cut short."""
    try:
        with path.open("rb") as file:
            start = file.read(100_000)
        if path.suffix in (".pdf", ".svg", ".png"):
            return not start or MAKER.encode() in path.read_bytes()
        if path.suffix == ".json" and start:
            return _is_our_summary(path, start)
        if path.suffix == ".npz" and start:
            return _is_our_archive(path, start)
    except (OSError, ValueError, KeyError, TypeError):
        return False
    header, _, rows = start.partition(b"\n")
    marked = {
        ".html": " · pinntk</title>".encode() in start,
        ".csv": header.rstrip().endswith(f",{LAST_COLUMN}".encode())
        or bool(_VALUES.fullmatch(rows[: rows.rfind(b"\n") + 1])),
        ".toml": start.startswith(CURED_MARK.encode()),
        ".npy": start.startswith(_NPY_START),
    }
    return not start or marked[path.suffix.lower()]


def _is_our_summary(path: Path, start: bytes) -> bool:
    if _SUMMARY_START.match(start) or b'{\n "format": 1,\n "job": "'.startswith(start[:25]):
        return True
    summary = json.loads(path.read_bytes())
    return "pinntk" in summary["versions"] and "format" in summary


def _is_our_archive(path: Path, start: bytes) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.comment == _ZIP_COMMENT:
            return True
    # A damaged archive has lost its comment, and the first results of format 1 have none.
    familiar = re.match(rb"PK.{28}(row_points|test_points|kernel_)", start, re.DOTALL)
    return bool(familiar) and _is_ours(path.with_name("summary.json"))
