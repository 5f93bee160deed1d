"""The files that a study was read from."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from pinntk.study.schema import Study


def input_files(source: Any, study: Study) -> list[Path]:
    """The study's own file, if `source` names one, and its data files."""
    found = [study.folder / os.path.expanduser(name) for name in _file_names(study)]
    if isinstance(source, str | os.PathLike):
        found.append(Path(source))
    return found


def _file_names(part: Any) -> Iterator[str]:
    if isinstance(part, pydantic.BaseModel):
        part = dict(part)
    if not isinstance(part, Mapping):
        return
    if isinstance(part.get("file"), str):
        yield part["file"]
        return
    for value in part.values():
        yield from _file_names(value)
