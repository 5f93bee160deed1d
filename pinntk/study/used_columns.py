"""Removes unused columns of data from a stored study. Earlier releases stored every column."""

import copy
import logging
from collections.abc import Mapping
from typing import Any

from pinntk.errors import InputError
from pinntk.results.record import Json, is_code, plain
from pinntk.study.load import load_study

TABLE_KEYS = {"terms": "points", "define": "table", "exact": "table", "shapes": "polygon"}

_log = logging.getLogger(__name__)


def without_unused_columns(stored: Json) -> Json:
    """A copy of a summary's `study` whose tables have only the columns that it uses."""
    places = [
        (part, name, key)
        for part, key in TABLE_KEYS.items()
        for name, entry in stored.get(part, {}).items()
        if isinstance(entry, Mapping) and isinstance(entry.get(key), Mapping)
        if "columns" in entry[key]
    ]
    if not places:
        return stored
    tables = {key: stored[key] for key in ("domain", "fields", "unknowns", *TABLE_KEYS)}
    tables["terms"] = {name: _loadable(term) for name, term in stored["terms"].items()}
    try:
        used = load_study(tables).model_dump()
    except InputError as error:
        _log.warning("Any unused columns are saved too, since the study is refused: %s.", error)
        return stored
    study = copy.deepcopy(stored)
    for part, name, key in places:
        study[part][name][key] = plain(used[part][name][key])
    return study


def _loadable(term: Json) -> dict[str, Any]:
    """A stored term, with a stand-in for an equation that was a Python function."""
    return term | {"equation": _stand_in} if is_code(term["equation"]) else term


def _stand_in() -> None:
    """Takes the place of a function that is never called."""
