"""Recognising pinntk's files by their content, in a folder whose manifest does not list them.

Earlier releases wrote no manifest, and a copy of a folder may have lost it. Content cannot show
that a file was never edited, so a result's file that is recognised here is moved aside when it is
in the way, and never deleted.
"""

import json
import re
import zipfile
from pathlib import Path

import numpy as np

from pinntk.results import disk, names
from pinntk.results.files import CURED_HEADING, FIGURE_MAKER, VERSION_COLUMN

_START_BYTES = 100_000
_SUMMARY_START = b'{\n "format": 1,\n "job": "'
_JOB = re.compile(
    rb'{\s "format": 1,\s "job": "(analyse|spectrum|solve|compare|sweep|cure|diagnose)"'
)
# What earlier releases put in their archives, and the unusual length of their .npy headers.
_ZIP_COMMENT = b"pinntk"
_NPY_START = np.lib.format.magic(1, 0) + (438).to_bytes(2, "little")


def files_of_result(folder: Path) -> list[str]:
    """The names of the files that make up the result in `folder`, with its figures."""
    job = _job(folder / names.SUMMARY)
    if job is None:
        return []
    found = [name for name in names.RUN_FILES if is_ours(folder / name)]
    if job == "cure":
        found.append(names.CURED)
    if job in ("compare", "sweep"):
        found.append(names.TABLE)
    for path in sorted(folder.glob(f"{names.FIGURES}/*")):
        name = f"{names.FIGURES}/{path.name}"
        if names.FIGURE.fullmatch(name) and is_ours(path):
            found.append(name)
    return found


def is_ours(path: Path) -> bool:
    """Whether `path` is empty, or begins as pinntk's files of its kind do."""
    if not disk.is_plain_file(path):
        return False
    start = _start(path)
    if not start:
        return True
    match path.suffix:
        case ".json":
            return _job(path) is not None
        case ".npz":
            return start.startswith(b"PK") and _is_our_archive(path)
        case ".html":
            return " · pinntk</title>".encode() in start
        case ".csv":
            header = start.partition(b"\n")[0].rstrip()
            return header.endswith(f",{VERSION_COLUMN}".encode())
        case ".toml":
            return start.startswith(CURED_HEADING.encode())
        case ".pdf" | ".svg" | ".png":
            return FIGURE_MAKER.encode() in path.read_bytes()
    return False


def is_kernel_matrix(path: Path) -> bool:
    """Whether an earlier release's `kernel` command wrote this file."""
    return _start(path).startswith(_NPY_START)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _job(path: Path) -> str | None:
    """The job that a summary names: "" if it is cut short before that, None if it is not ours."""
    if not path.is_file():
        return None
    start = _start(path)
    if named := _JOB.match(start):
        return named[1].decode()
    if _SUMMARY_START.startswith(start[: len(_SUMMARY_START)]) and len(start) < 40:
        return ""
    try:
        summary = json.loads(path.read_bytes())
        if "pinntk" in summary["versions"] and "format" in summary:
            return str(summary.get("job", ""))
    except (ValueError, KeyError, TypeError):
        pass
    return None


def _is_our_archive(path: Path) -> bool:
    if _job(path.with_name(names.SUMMARY)) not in (None, "compare", "sweep"):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _ZIP_COMMENT
    except zipfile.BadZipFile:
        return False
