"""The matching of names in formulas to the column headers of a user's table."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from pinntk.errors import InputError

_UNIT = re.compile(r"(?<=\S)\s*[(\[（［][^()\[\]（）［］]*[)\]）］]$")


def as_name(header: str) -> str:
    """A header as a formula would spell it: "Heat flux (W)" is Heat_flux."""
    return "_".join(_UNIT.sub("", " ".join(header.split())).split())


def loosely(header: str) -> str:
    """A header without its unit or its case, for the loosest comparison with a name."""
    return unicodedata.normalize("NFC", as_name(header)).casefold()


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, as_name, loosely)


def matched(names: Iterable[str], headers: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to the header that it means, leaving out those that match none.

    Closer matches go first and take their column, so `t` never falls back on a `T` that is in use.
    """
    names = list(dict.fromkeys(names))
    found: dict[str, str] = {}
    for spelling in _SPELLINGS:
        free: dict[str, list[str]] = {}
        for header in headers:
            if header not in found.values():
                free.setdefault(spelling(header), []).append(header)
        wanted = [name for name in names if name not in found and spelling(name) in free]
        for name in wanted:
            fitting = free[spelling(name)]
            rivals = [other for other in wanted if spelling(other) == spelling(name)]
            if len(fitting) > 1:
                raise InputError(
                    f"{name!r} could mean the column {fitting[0]!r} or {fitting[1]!r}; rename one"
                )
            if len(rivals) > 1:
                raise InputError(
                    f"the column {fitting[0]!r} could be {rivals[0]!r} or {rivals[1]!r}; rename it"
                )
            found[name] = fitting[0]
    return found


def matched_beside(
    fields: Sequence[str], names: Sequence[str], headers: Sequence[str]
) -> dict[str, str]:
    """Map `names` to headers as `matched` does, but keep the columns of `fields` for the fields.

    The column of a field `T` is not taken for `t`, unless every header in use is capitalised.
    """
    free = [h for h in headers if {h, as_name(h)} & {*names} or as_name(h) not in fields]
    found = matched(names, free)
    capitalised = not any(header[0].islower() for header in found.values())
    return matched(names, headers) if capitalised else found
