"""How a new result stands to the one that a folder holds, which decides whether it replaces it.

Two results are of the same run if they state the same study, seed and precision, and agree in
every number that both have. That is judged by their content and not by a key of their inputs. So
it also holds for what no key can cover: Python functions, the weights of a user's own model, and
a device whose sums differ from one run to the next.
"""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.results import files
from pinntk.results.files import Stored

UNFINISHED_CURE = (
    "This is the best result so far of a cure that has not ended. The same command goes on."
)

_RUN_KEYS = ("job", "seed", "precision", "numerics", "own_model", "seeds", "varied")
_INCIDENTAL_KEYS = ("study", "notes", "device", "versions", "cure", files.CHECKSUM)


class Relation(enum.Enum):
    """What the new result is to the stored one."""

    equal = enum.auto()
    ahead = enum.auto()  # a later stage of the same run
    behind = enum.auto()  # an earlier stage of the same run
    different = enum.auto()


def relation(new: Stored, stored: Stored) -> Relation:
    """Whether `new` is the stored result again, another stage of its run, or another run."""
    if any(new.summary.get(key) != stored.summary.get(key) for key in _RUN_KEYS):
        return Relation.different
    if new["job"] == "cure":
        if any(new["cure"][key] != stored["cure"][key] for key in ("target", "minutes")):
            return Relation.different
        if _is_on_the_way(new, stored):
            return Relation.behind
        if _is_on_the_way(stored, new):
            return Relation.ahead
    if _untitled(new["study"]) != _untitled(stored["study"]):
        return Relation.different
    match _holds_all_of(new, stored), _holds_all_of(stored, new):
        case True, True:
            return Relation.equal
        case True, False:
            return Relation.ahead
        case False, True:
            return Relation.behind
    return Relation.different


def _untitled(study: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in study.items() if key != "title"}


def _is_on_the_way(early: Stored, late: Stored) -> bool:
    """Whether `early` is an unfinished cure, and `late` began with the very same trials."""
    if UNFINISHED_CURE not in early["notes"]:
        return False
    first, second = _trials(early), _trials(late)
    return first == second[: len(first)]


def _trials(cure: Stored) -> list[tuple[Any, ...]]:
    trials = cure["cure"]["trials"]
    return [(trial["overrides"], trial["status"], trial["estimated_error"]) for trial in trials]


def _holds_all_of(whole: Stored, part: Stored) -> bool:
    if files.is_table(part.summary):
        return set(files.run_keys(part.summary)) <= set(files.run_keys(whole.summary))
    found = {key: value for key, value in part.summary.items() if key not in _INCIDENTAL_KEYS}
    if not _contains(whole.summary, found):
        return False
    return all(_same_bits(array, whole.arrays.get(name)) for name, array in part.arrays.items())


def _contains(whole: Any, part: Any) -> bool:
    """Whether the JSON data `whole` agree with `part` wherever that has a value."""
    if part is None or part == []:
        return True
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_contains(whole.get(key), value) for key, value in part.items())
    return bool(part == whole)


def _same_bits(one: Any, other: Any) -> bool:
    if other is None:
        return False
    one, other = np.asarray(one), np.asarray(other)
    return one.shape == other.shape and one.tobytes() == other.tobytes()
