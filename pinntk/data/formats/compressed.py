"""A text table in a compressed file: .gz, .bz2, .xz, or a .zip that holds nothing else."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinntk.data.columns import listed
from pinntk.data.formats.source import Content, Source, read_as
from pinntk.data.formats.text import from_text, text_of
from pinntk.errors import InputError


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a folder of its own to every archive.
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise InputError(f"a .zip must hold one file, and this has {listed(names) or 'none'}")
        return archive.open(names[0])


_OPEN: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def read(source: Source) -> Content:
    """The columns of the text table in a compressed file."""
    source.refuse("sheet", "axes")
    suffix = source.path.suffix.lower()
    with read_as(f"a {suffix} file"), _OPEN[suffix](source.path) as file:
        text = text_of(file)
    return from_text(text, source)
