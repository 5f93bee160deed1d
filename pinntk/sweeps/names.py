"""Short names for the problems of a comparison, and for the variants of each problem.

A name has only what tells its bearer from the others. A varied table counts key by key.
"""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pinntk.results.values import label

Values = Mapping[str, Any]  # by the dotted key that is varied


def with_short_studies(values: Sequence[Values], titles: Sequence[str | None]) -> list[Values]:
    """The variants' `values`, with each study's path replaced by its title or its file's name.

    The first of those two that tells all the studies apart is taken.
    """
    paths = dict.fromkeys(one["study"] for one in values if "study" in one)
    if not paths:
        return list(values)
    stems = {p: PurePath(p).stem if p.endswith(".toml") else p for p in paths}
    titled = {one["study"]: title for one, title in zip(values, titles, strict=True) if title}
    files = {path: title for path, title in titled.items() if path.endswith(".toml")}
    for names in (stems | files, stems):
        if len(set(names.values())) == len(paths):
            return [{**one, "study": names[one["study"]]} for one in values]
    return list(values)


def variant_names(variants: Sequence[Values]) -> list[str]:
    """A name for each of the variants of one problem."""
    flat = [_flat(values) for values in variants]
    shared = _shared(flat) if len(flat) > 1 else {}
    own = [{key: value for key, value in one.items() if key not in shared} for one in flat]
    # A table that states only what all the others do would be left with no name.
    pairs = zip(own, flat, strict=True)
    return _numbered_if_alike([label(some or whole, "=") for some, whole in pairs])


def problem_names(problems: Sequence[Sequence[Values]]) -> list[str]:
    """A name for each problem, from the values that all its variants have, and not all others."""
    shared = [_shared([_flat(values) for values in variants]) for variants in problems]
    everywhere = _shared(shared)
    own = [{key: value for key, value in one.items() if key not in everywhere} for one in shared]
    names = [label(one, "=") if one else f"problem {number}" for number, one in enumerate(own, 1)]
    return _numbered_if_alike(names)


def _flat(values: Values) -> dict[str, Any]:
    """The values with every table spelt out in dotted keys, and an architecture first."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            names = sorted(value, key=lambda name: name != "architecture")
            flat |= _flat({f"{key}.{name}": value[name] for name in names})
        else:
            flat[key] = value
    return flat


def _shared(tables: Sequence[Values]) -> dict[str, Any]:
    """The entries that all the tables have."""
    first = tables[0].items() if tables else ()
    return {k: value for k, value in first if all(k in t and t[k] == value for t in tables)}


def _numbered_if_alike(names: list[str]) -> list[str]:
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]
