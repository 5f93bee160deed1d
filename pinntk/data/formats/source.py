"""What the reader of a format is given, and what it gives back."""

import contextlib
import dataclasses
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinntk.data.columns import Columns, listed
from pinntk.errors import InputError
from pinntk.operators.columns import matched
from pinntk.util import limits

Gaps = dict[str, list[float | None]]

_MEANT_FOR = {
    "decimal": "text and .xlsx files",
    "sheet": ".xlsx files",
    "axes": ".mat and .npz files",
    "parameters": "COMSOL's exports",
}


class Content(NamedTuple):
    """The `columns` that a reader found in a file.

    Attributes:
        commas: the columns which show that the file has decimal commas, and how the others read
            without them, as the arguments of `DecimalCommas`.
        gaps: the columns whose only fault is NaN at points outside a solver's geometry.
        units: the units that the file states outside its columns' headers.
    """

    columns: Columns
    commas: dict[str, Any] | None = None
    gaps: Gaps | None = None
    units: dict[str, str] | None = None


class Use(NamedTuple):
    """What a study wants of a file, beside its coordinates.

    `names` are those that it looks for among the columns. With `all_coordinates` it wants whole
    points, so a coordinate that the file states once, as in `t = 0.5`, holds for every row.
    """

    names: Sequence[str] = ()
    fields: Sequence[str] = ()
    all_coordinates: bool = False


@dataclasses.dataclass(frozen=True)
class Source:
    """A file to read, with the study's `coordinates` and the reading keys of `DataTable`.

    `column` is the header of the values, if the study states one.
    """

    path: Path
    coordinates: Sequence[str]
    column: str | None = None
    names: Sequence[str] | None = None
    decimal: str | None = None
    rename: Mapping[str, str] | None = None
    sheet: str | None = None
    axes: Sequence[str | Sequence[str]] | None = None
    parameters: Mapping[str, float | str] | None = None
    use: Use = dataclasses.field(default_factory=Use)

    @property
    def marks(self) -> list[str]:
        """The names by which the header is found: the coordinates, and the file's own for them."""
        renamed = (old for old, new in (self.rename or {}).items() if new in self.coordinates)
        return [*self.coordinates, *renamed]

    def refuse(self, *keys: str) -> None:
        """Refuses any of these `keys` that is stated, since this format would ignore it."""
        for key in keys:
            if getattr(self, key):
                raise InputError(f"`{key}` is for {_MEANT_FOR[key]}, and has no meaning here")

    def renamed(self, headers: Sequence[str]) -> list[str]:
        """The `headers` under the names that `rename` gives them."""
        rename = self.rename or {}
        distinct = list(dict.fromkeys(headers))
        found = matched(rename, distinct)
        if stray := [old for old in rename if old not in found]:
            raise InputError(
                f"rename: there is no {stray[0]!r}, only {listed(distinct)}; the file's own name "
                'comes first, as in rename = {usol = "u"}'
            )
        new = {header: rename[old] for old, header in found.items()}
        after = [new.get(header, header) for header in distinct]
        if twice := [name for name in new.values() if after.count(name) > 1]:
            raise InputError(f"rename: two would be called {twice[0]!r}; rename the other too")
        return [new.get(header, header) for header in headers]


def require_bytes(count: int) -> None:
    if count > limits.DATA_BYTES:
        raise InputError(
            f"a data file may have at most {limits.DATA_BYTES:,} bytes once it is decompressed"
        )


def require_unpacked(path: Path) -> None:
    """Refuses a zip archive that would be too large once it is unpacked."""
    with zipfile.ZipFile(path) as archive:
        require_bytes(sum(member.file_size for member in archive.infolist()))


@contextlib.contextmanager
def read_as(kind: str) -> Iterator[None]:
    """Turns whatever a library's reader raises on a damaged file into an `InputError`."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        raise InputError(
            f"it is damaged or cut short, or it is not {kind} ({error!s:.80})"
        ) from None


def with_gaps(rest: list[float] | str, missing: np.ndarray) -> list[float | None] | None:
    """A column with None where it is `missing`, if that is somewhere and the `rest` are numbers."""
    if isinstance(rest, str) or not rest or not missing.any():
        return None
    column = np.full(len(missing), None)
    column[~missing] = rest
    return column.tolist()
