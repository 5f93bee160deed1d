"""A user's table of numbers, and a function that is interpolated from one."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pydantic

from pinntk.errors import InputError, located, suggestion
from pinntk.operators.columns import as_name, matched
from pinntk.problems import formats, reading
from pinntk.problems.formats.source import Gaps, Source
from pinntk.settings import OneOrMore, Real, Settings

if TYPE_CHECKING:
    from pinntk.operators.interpolation import Interpolant

_READING_KEYS = ("rename", "sheet", "axes", "parameters")
_DUMPED_IF_SET = ("commas", "gaps", *_READING_KEYS)


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _columns(value: Any) -> Any:
    return None if value is None else reading.from_memory(value)


class DecimalCommas(Settings):
    """The columns that show a file to have decimal commas, which counts only if one is in use.

    `otherwise` has the other columns that would then be read differently.
    """

    shown_by: tuple[str, ...]
    otherwise: Annotated[Any, pydantic.PlainValidator(reading.from_memory)]


class DataTable(Settings):
    """`columns` maps each header to its numbers, or to the reason why it has none to use.

    So a column of remarks does no harm until a formula names it. A study fills `columns` from
    `file`, and never opens the file again. `names` stand in for a file's header, and `rename` maps
    its names to the study's. `sheet` is a workbook's, `axes` is the order of a grid's coordinates,
    and `parameters` choose among the solutions in a COMSOL export. `gaps` has the columns that are
    NaN in holes, which serve as functions but not as a term's data.
    """

    file: Annotated[str | None, pydantic.BeforeValidator(_path)] = None
    names: Annotated[tuple[str, ...] | None, OneOrMore] = None
    decimal: Literal[".", ","] | None = None
    rename: dict[str, str] | None = None
    sheet: str | None = None
    axes: Annotated[tuple[str | tuple[str, ...], ...] | None, OneOrMore] = None
    parameters: dict[str, Real | str] | None = None
    columns: Annotated[Any, pydantic.PlainValidator(_columns)] = pydantic.Field(None, repr=False)
    commas: DecimalCommas | None = pydantic.Field(None, repr=False)
    gaps: Gaps | None = pydantic.Field(None, repr=False)

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            key: value for key, value in dump(self).items() if value or key not in _DUMPED_IF_SET
        }

    @pydantic.model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.file is None and self.columns is None:
            raise ValueError("a table needs a `file`")
        if self.file is None and (keys := [key for key in _READING_KEYS if getattr(self, key)]):
            raise ValueError(f"`{keys[0]}` says how to read a `file`, and this table has none")
        return self

    @property
    def label(self) -> str:
        return self.file or "the table"

    @property
    def rows(self) -> int:
        columns = [*self.columns.values(), *self._read_as([]).values()]
        return max((len(c) for c in columns if not isinstance(c, str)), default=0)

    @property
    def cells(self) -> int:
        faults = sum(isinstance(column, str) for column in self.columns.values())
        return self.rows * (len(self.columns) - faults + len(self.gaps or ()))

    def read(
        self, folder: Path, coordinates: Sequence[str], column: str | None = None
    ) -> "DataTable":
        """This table with its `columns`. The names of the `coordinates` mark a file's header."""
        if self.columns is not None or self.file is None:
            return self
        keys = {key: getattr(self, key) for key in ("names", "decimal", *_READING_KEYS)}
        with located(self.file):
            path = folder / os.path.expanduser(self.file)
            columns, shown, gaps = formats.read(Source(path, coordinates, column, **keys))
        commas = shown and DecimalCommas(**shown)
        return self.model_copy(update={"columns": columns, "commas": commas, "gaps": gaps})

    def without_gaps(self, header: str) -> "DataTable":
        """The rows at which this column has a value."""
        if not self.gaps or header not in self.gaps:
            return self
        kept = [value is not None for value in self.gaps[header]]
        columns = {
            key: column if isinstance(column, str) else list(itertools.compress(column, kept))
            for key, column in (self._read_as([]) | {header: self.gaps[header]}).items()
        }
        return self.model_copy(update={"columns": columns, "commas": None, "gaps": None})

    def headers(self, names: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
        """The header of each of `names` that has one.

        The column of a field `T` is not taken for `t`, unless every header in use is capitalised.
        """
        free = [h for h in self.columns if {h, as_name(h)} & {*names} or as_name(h) not in fields]
        found = matched(names, free)
        capitalised = not any(header[0].islower() for header in found.values())
        return matched(names, list(self.columns)) if capitalised else found

    def take(
        self, needed: Sequence[str], optional: Sequence[str], fields: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """The columns that the `needed` names mean, and those of `optional` that are there."""
        with located(self.label):
            headers = self.headers([*needed, *optional], fields)
            for name in needed:
                if name not in headers:
                    free = [as_name(h) for h in self.columns if h not in headers.values()]
                    hint = suggestion(name, set(free) - set(fields))
                    hint = hint or f"; it has {reading.listed(self.columns)}"
                    raise InputError(f"there is no column {name!r}{hint}")
            columns = self._read_as(headers.values())
            for header in headers.values():
                if isinstance(fault := columns[header], str):
                    raise InputError(f"column {header!r}: {fault}")
        return {name: np.array(columns[header]) for name, header in headers.items()}

    def _read_as(self, used: Iterable[str]) -> reading.Columns:
        """The columns, with the decimal mark that those in use show."""
        if self.commas is None or set(used) & set(self.commas.shown_by):
            return self.columns
        return self.columns | self.commas.otherwise


def is_table(value: Any) -> bool:
    """Whether `value` is a file's name or has named columns, unlike counts or bare points."""
    if isinstance(value, Mapping):
        return isinstance(value.get("file"), os.PathLike) or any(
            np.iterable(item) and (not isinstance(item, str) or is_table(item) or key == "file")
            for key, item in value.items()
        )
    if isinstance(value, str):
        return any(letter.isalpha() for letter in value) and any(sign in value for sign in "./\\")
    return isinstance(value, DataTable | os.PathLike) or reading.has_headers(value)


def as_table(value: Any) -> DataTable:
    """From a file's name, a table of `DataTable`'s keys, a DataFrame, or a dict of columns."""
    if isinstance(value, DataTable):
        return value
    if isinstance(value, str | os.PathLike):
        return DataTable(file=os.fspath(value))
    if isinstance(value, Mapping) and (
        {"file", "columns"} & set(value) or any(isinstance(v, str) for v in value.values())
    ):
        return DataTable.model_validate(value)
    return DataTable(columns=value)


class Interpolated(Settings):
    """A function of those coordinates that `table` has columns for.

    Its values are in `column`: by default the one of its own name, or else the only other one.
    With no `interpolation` it is known at the table's points only.
    """

    table: Annotated[Any, pydantic.PlainValidator(as_table)]
    interpolation: Literal["nearest", "linear", "cubic", "quintic"] | None = None
    column: str | None = None

    def interpolant(
        self, name: str, label: str, coordinates: Sequence[str], fields: Sequence[str]
    ) -> "Interpolant":
        from pinntk.operators.interpolation import interpolant  # a study is read without JAX

        with located(self.table.label):
            column = self.column or self._default_column(name, coordinates, fields)
            header = self.table.headers([column, *coordinates], fields).get(column, column)
        found = self.table.without_gaps(header).take([column], coordinates, fields)
        with located(self.table.label):
            if not (names := [x for x in coordinates if x in found]):
                raise InputError(f"no column is one of the coordinates {', '.join(coordinates)}")
            points = np.column_stack([found[x] for x in names])
            return interpolant(label, self.interpolation, names, points, found[column])

    def _default_column(self, name: str, coordinates: Sequence[str], fields: Sequence[str]) -> str:
        table = self.table
        if name in (headers := table.headers([name, *coordinates], fields)):
            return name
        usable = [header for header, column in table.columns.items() if column != reading.NO_ARRAY]
        others = [header for header in usable if header not in headers.values()]
        every = table.headers([*others[:1], *coordinates], fields)
        taken = self.interpolation is None and any(as_name(other) in fields for other in others)
        if len(others) != 1 or len(every) < len(usable) or taken:
            raise InputError(
                f"it has {reading.listed(table.columns)}, and no {name!r}; say which holds the "
                'values, with column = "..."'
            )
        return others[0]
