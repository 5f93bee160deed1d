"""A changed study as a file, with the comments of the file that it came from."""

import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from pinntk.problems.formats import names_a_file
from pinntk.results.folders import CURED_MARK
from pinntk.studies.loading import Source, examples, load_study, tables_of
from pinntk.studies.study import Study

_FILE_KEYS = ("points", "table", "polygon", "mesh", "file")


class Draft:
    """A study as its source stated it when this was made, whatever becomes of that file."""

    def __init__(self, source: Source) -> None:
        text = None if isinstance(source, Study | Mapping) else _text(os.fspath(source))
        if text:
            self._table, self._origin = tables_of(source, {})
        else:
            study = load_study(source)
            self._table, self._origin = study.model_dump(exclude_defaults=True), study.folder
        self._text = text.partition("\n")[2] if text and text.startswith(CURED_MARK) else text or ""

    def text(self, overrides: list[Mapping[str, Any]], folder: Path) -> str | None:
        """For a file in `folder`, after each of `overrides`. None if it holds Python functions."""
        table, document = self._table, tomlkit.parse(self._text)
        for changes in overrides:
            table = tables_of(table, changes, self._origin)[0]
        try:
            _update(document, _moved(table, (), self._origin, folder))
        except (TypeError, ValueError):
            return None
        return tomlkit.dumps(document)


def _text(name: str) -> str | None:
    """A pipe cannot be read again."""
    return Path(name).read_text("utf-8-sig") if os.path.isfile(name) else examples().get(name)


def _moved(value: Any, keys: tuple[str, ...], origin: Path, folder: Path) -> Any:
    """With the names of data files as seen from `folder`."""
    if isinstance(value, Mapping):
        if "columns" in keys:
            return dict(value)
        given = ((key, item) for key, item in value.items() if item is not None)
        return {key: _moved(item, (*keys, key), origin, folder) for key, item in given}
    if isinstance(value, list | tuple):
        return [_moved(item, (*keys, ""), origin, folder) for item in value]
    named = len(keys) > 2 and keys[-1] in _FILE_KEYS and isinstance(value, str | os.PathLike)
    if not (named or (keys[0] == "exact" and len(keys) == 2 and names_a_file(value))):
        return value.tolist() if hasattr(value, "tolist") else value
    if os.path.isabs(path := os.path.expanduser(value)):
        return os.fspath(value)
    return Path(os.path.relpath((origin / path).resolve(), folder.resolve())).as_posix()


def _update(document: MutableMapping[str, Any], table: Mapping[str, Any]) -> None:
    for key in [key for key in document if key not in table]:
        del document[key]
    for key, value in table.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), MutableMapping):
            _update(document[key], value)
        elif key not in document or document[key] != value:
            document[key] = value
