"""Which variants of a comparison solve the same problem, and so can be ranked against each other.

A problem is its equations and conditions, with their domain, their definitions and their data.
Weights, drawn points, weak forms, starting values, the network and its training are ways of
solving it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pinntk.study.digest import digest
from pinntk.study.schema import Study

_SPACE = ("fields", "domain", "parameters", "shapes", "region", "lowest")
_WAYS_OF_SOLVING = ("weight", "batch", "form", "nodes")
_OF_DRAWN_POINTS = ("points", "sampling")
_NAME = re.compile(r"[^\W\d]\w*")


class Statement(NamedTuple):
    """Digests of a study's `equations`, and of its `ansatz` and `exact` solution if it has them."""

    equations: str
    ansatz: str | None
    exact: str | None
    has_conditions: bool


def statement_of(study: Study) -> Statement:
    """What a study states about its problem."""
    dump = study.model_dump()
    define = dump["define"]
    terms, weights = {}, []
    for name, term in sorted(dump["terms"].items()):
        drawn = () if study.terms[name].has_own_points else _OF_DRAWN_POINTS
        terms[name] = {k: v for k, v in term.items() if k not in (*_WAYS_OF_SOLVING, *drawn)}
        weights.append(term["weight"])
    stated = [terms, sorted(dump["unknowns"]), *(dump[key] for key in _SPACE)]
    if "exact" in _names_in(stated, define):
        stated.append(dump["exact"])

    # A definition counts, unless it serves only a way of solving the problem or of checking that.
    aids = _names_in([weights, dump["ansatz"], dump["about"], dump["exact"]], define)
    counted = (define.keys() - aids) | _names_in(stated, define)

    def with_definitions(table: Any, names: set[str]) -> str:
        used = [(name, define[name]) for name in sorted(names & define.keys())]
        return digest(_without_spaces([table, used]))[0]

    ansatz, exact = (
        with_definitions(dump[key], _names_in(dump[key], define)) if dump[key] else None
        for key in ("ansatz", "exact")
    )
    has_conditions = any(term.on or term.periodic for term in study.terms.values())
    return Statement(with_definitions(stated, counted), ansatz, exact, has_conditions)


def problem_numbers(statements: Sequence[Statement | None]) -> list[int | None]:
    """The number of each statement's problem, counted from 0 in the order of their appearance.

    An ansatz may hold conditions that no term states. So variants with different ones solve the
    same problem only if they state the same exact solution, or if the terms are known to suffice
    because they have conditions and some variant does without an ansatz.
    """
    known = [one for one in statements if one]
    complete = {one.equations for one in known if one.has_conditions and not one.ansatz}
    solutions = {(one.equations, one.ansatz): one.exact for one in known if one.exact}

    def key(one: Statement) -> tuple[str, str | None]:
        if one.equations in complete:
            return one.equations, None
        return one.equations, solutions.get((one.equations, one.ansatz), one.ansatz)

    numbers = {found: number for number, found in enumerate(dict.fromkeys(map(key, known)))}
    return [numbers[key(one)] if one else None for one in statements]


def _names_in(part: Any, define: Mapping[str, Any]) -> set[str]:
    """The names in the formulas of a `part` of a study, and in the definitions that these use."""
    found: set[str] = set()
    unread = [part]
    while unread:
        words = {word for text in _texts(unread.pop()) for word in _NAME.findall(text)}
        new = (words | {word.rpartition("_")[0] for word in words}) - found  # k_x uses k
        unread += [define[name] for name in new & define.keys()]
        found |= new
    return found


def _texts(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, Mapping | list | tuple):
        for item in part.values() if isinstance(part, Mapping) else part:
            yield from _texts(item)


def _without_spaces(part: Any) -> Any:
    """A part of a study in which `u = 0` and `u=0` are alike, and so are 1 and 1.0."""
    if isinstance(part, Mapping):
        return {key: _without_spaces(item) for key, item in part.items()}
    if isinstance(part, list | tuple):
        return [_without_spaces(item) for item in part]
    if isinstance(part, str):
        return "".join(part.split())
    return float(part) if isinstance(part, int) else part
