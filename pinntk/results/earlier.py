"""What a result needs in order to open from the subfolder that it is moved to."""

import os
import shutil
from collections.abc import Iterator, MutableMapping, MutableSequence
from pathlib import Path
from typing import Any


def copy_run(source: Path, target: Path) -> None:
    """Copies the folder of a sweep's run, with hard links where the file system has them."""
    shutil.copytree(source, target, symlinks=True, copy_function=_link_or_copy)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def study_from_subfolder(path: Path) -> bytes:
    """The study file at `path`, with the names of its data files as seen from a subfolder."""
    import tomlkit

    content = path.read_bytes()
    try:
        document = tomlkit.parse(content.decode("utf-8-sig"))
    except ValueError:  # an edit has broken it, so it names no files
        return content
    changed = False
    for table, key, text in list(_strings(document)):
        if Path(text).suffix and not os.path.isabs(text) and os.path.isfile(path.parent / text):
            table[key] = f"../{text}"
            changed = True
    return tomlkit.dumps(document).encode() if changed else content


def _strings(table: Any) -> Iterator[tuple[Any, Any, str]]:
    """Each string in nested tables and lists, with the table or list and the key that hold it."""
    for key, value in table.items() if isinstance(table, MutableMapping) else enumerate(table):
        if isinstance(value, str) and key != "title":
            yield table, key, str(value)
        elif isinstance(value, MutableMapping | MutableSequence):
            yield from _strings(value)
