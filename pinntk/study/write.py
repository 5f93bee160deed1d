"""A changed study as a file, with the comments of the file that it came from."""

import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from pinntk.data.formats import names_a_file
from pinntk.data.table import is_table
from pinntk.results.files import CURED_HEADING
from pinntk.study.load import Source, examples, load_study, tables_of, validated
from pinntk.study.schema import Study
from pinntk.study.used_columns import TABLE_KEYS
from pinntk.util.text_files import decoded

_FILE_KEYS = ("points", "table", "polygon", "mesh", "file")


class Draft:
    """A copy of a study's text, from which changed versions are written.

    It is taken at once, so it does not matter what later becomes of the study's file.
    """

    def __init__(self, source: Source) -> None:
        text = None if isinstance(source, Study | Mapping) else _text(os.fspath(source))
        self._stated: dict[str, Any] | Study
        if text:
            self._stated, self._origin = tables_of(source, {})
        else:
            self._stated = load_study(source)
            self._origin = self._stated.folder
        self._text = text or ""
        if self._text.startswith(CURED_HEADING):
            self._text = self._text.partition("\n")[2]

    def text(self, overrides: list[Mapping[str, Any]], folder: Path) -> str | None:
        """The study after each of `overrides`, as a file in `folder`; None if it holds code."""
        document = tomlkit.parse(self._text)
        table, _ = tables_of(self._stated, {})
        for changes in overrides:
            table = tables_of(table, changes, self._origin)[0]
        if isinstance(self._stated, Study):
            table = validated(table, self._origin).model_dump(exclude_defaults=True)
        else:
            _drop_unused_columns(table, self._origin)
        try:
            _update(document, _moved(table, (), self._origin, folder))
        except (TypeError, ValueError):
            return None
        return tomlkit.dumps(document)


def _drop_unused_columns(table: dict[str, Any], origin: Path) -> None:
    """Removes unused columns from the tables that are written out in the study itself."""
    places = [
        (part, name, key)
        for part, key in TABLE_KEYS.items()
        for name, entry in table.get(part, {}).items()
        if isinstance(entry, Mapping) and _holds_columns(entry.get(key))
    ]
    if places:
        dump = validated(table, origin).model_dump(exclude_defaults=True)
        for part, name, key in places:
            used = dump[part][name][key]
            is_bare = list(used) == ["columns"] and "columns" not in table[part][name][key]
            table[part][name][key] = used["columns"] if is_bare else used


def _holds_columns(value: Any) -> bool:
    if isinstance(value, Mapping) and "file" in value:
        return "columns" in value
    return is_table(value) and not isinstance(value, str | os.PathLike)


def _text(name: str) -> str | None:
    """The text of a study file or an example; None for a pipe, which cannot be read again."""
    return decoded(Path(name).read_bytes()) if os.path.isfile(name) else examples().get(name)


def _moved(value: Any, keys: tuple[str, ...], origin: Path, folder: Path) -> Any:
    """A copy of `value` with the names of its data files as seen from `folder`."""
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
    path = os.path.expanduser(value)
    if os.path.isabs(path):
        return os.fspath(value)
    return Path(os.path.relpath((origin / path).resolve(), folder.resolve())).as_posix()


def _update(document: MutableMapping[str, Any], table: Mapping[str, Any]) -> None:
    """Makes a TOML `document` equal to `table`, and keeps the comments of what stays."""
    for key in [key for key in document if key not in table]:
        del document[key]
    for key, value in table.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), MutableMapping):
            _update(document[key], value)
        elif key not in document or document[key] != value:
            document[key] = value
