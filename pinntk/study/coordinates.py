"""The names in a study's `[domain]`, where one key such as x1-x100 may stand for many."""

import re
from collections.abc import Mapping
from typing import Any

from pinntk.errors import InputError
from pinntk.util import limits

_RANGE = re.compile(r"(?P<stem>\w*?[^\W\d])(?P<first>[0-9]{1,9})[-–](?P=stem)?(?P<last>[0-9]{1,9})")


def names_in(key: Any) -> list[Any]:
    """The names that a key stands for: x1, x2 and x3 for "x1-x3", and otherwise the key itself."""
    found = _RANGE.fullmatch(key) if isinstance(key, str) else None
    if not found:
        return [key]
    first, last = int(found["first"]), int(found["last"])
    if not 0 <= last - first < limits.DIMENSION:
        raise InputError(f"{key} must count upwards, over at most {limits.DIMENSION} coordinates")
    return [f"{found['stem']}{number}" for number in range(first, last + 1)]


def listed_domain(domain: Any) -> Any:
    """A `[domain]` table with a key for each coordinate."""
    if not isinstance(domain, Mapping):
        return domain
    listed = {}
    for key, ends in domain.items():
        for name in names_in(key):
            if name in listed:
                raise InputError(f"{key} states the coordinate {name} a second time")
            listed[name] = ends
    return listed


def listed_names(given: Any) -> Any:
    """A name or a list of names, with every range among them written out."""
    keys = [given] if isinstance(given, str) else given
    if not isinstance(keys, list | tuple):
        return given
    return [name for key in keys for name in names_in(key)]
