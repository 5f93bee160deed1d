"""A user's table of numbers, and a function that is interpolated from one."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pydantic

from pinntk.data import columns as reading
from pinntk.data import formats, misnamed, units
from pinntk.data.formats.source import Gaps, Source, Use
from pinntk.errors import InputError, located, suggestion
from pinntk.operators.columns import as_name, loosely, matched_beside
from pinntk.util.settings import OneOrMore, Positive, Real, Settings

if TYPE_CHECKING:
    from pinntk.operators.interpolation import Interpolant

_READING_KEYS = ("rename", "sheet", "axes", "parameters")
_DUMPED_IF_SET = ("commas", "gaps", "units", "scale", *_READING_KEYS)
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?!\.\.\.")(?:[^"\\]|\\.)*")""")


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _columns(value: Any) -> Any:
    return None if value is None else reading.from_memory(value)


class DecimalCommas(Settings):
    """The evidence that a file has decimal commas, and its reading without that evidence.

    The columns `shown_by` prove it, but count only if one is in use. `otherwise` has the other
    columns as they are read if none is.
    """

    shown_by: tuple[str, ...]
    otherwise: Annotated[Any, pydantic.PlainValidator(reading.from_memory)]


class DataTable(Settings):
    """A table of numbers in a study: where its file is, how to read it, and its columns.

    `columns` maps each header to its numbers, or to the reason why it has none, so a column of
    remarks does no harm until a formula names it. A study fills `columns` from `file`, and opens
    that again only for a column that its dump left out.

    `names` stand in for a file's header, and `rename` maps its names to the study's. `sheet` is a
    workbook's, `axes` is the order of a grid's coordinates, and `parameters` choose among the
    solutions in a COMSOL export. `scale` converts coordinates to the domain's units. `commas`,
    `gaps` and `units` are what the reader found; see `Content`.
    """

    file: Annotated[str | None, pydantic.BeforeValidator(_path)] = None
    names: Annotated[tuple[str, ...] | None, OneOrMore] = None
    decimal: Literal[".", ","] | None = None
    rename: dict[str, str] | None = None
    sheet: str | None = None
    axes: Annotated[tuple[str | tuple[str, ...], ...] | None, OneOrMore] = None
    parameters: dict[str, Real | str] | None = None
    scale: dict[str, Positive] | None = None
    columns: Annotated[Any, pydantic.PlainValidator(_columns)] = pydantic.Field(None, repr=False)
    commas: DecimalCommas | None = pydantic.Field(None, repr=False)
    gaps: Gaps | None = pydantic.Field(None, repr=False)
    units: dict[str, str] | None = pydantic.Field(None, repr=False)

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
        self,
        folder: Path,
        coordinates: Sequence[str],
        column: str | None = None,
        use: Use | None = None,
    ) -> "DataTable":
        """This table with its `columns`. The names of the `coordinates` mark a file's header."""
        if stray := [name for name in self.scale or () if name not in coordinates]:
            raise InputError(
                f"scale: {stray[0]!r} is not one of the coordinates {', '.join(coordinates)}"
            )
        if self.columns is not None or self.file is None:
            return self
        keys = {key: getattr(self, key) for key in ("names", "decimal", *_READING_KEYS)}
        path = folder / os.path.expanduser(self.file)
        with located(self.file):
            try:
                content = formats.read(Source(path, coordinates, column, **keys, use=use or Use()))
            except InputError as error:
                raise error.quoting(*_QUOTED.findall(str(error))) from None
        commas = content.commas and DecimalCommas(**content.commas)
        read = {"columns": content.columns, "commas": commas, "gaps": content.gaps}
        if content.units:
            read["units"] = content.units
        return self.model_copy(update=read)

    def completed(
        self, folder: Path, coordinates: Sequence[str], column: str | None, use: Use
    ) -> "DataTable":
        """This stored table with its unused columns read again, if its file is unchanged."""
        try:
            whole = self.model_copy(update={"columns": None}).read(folder, coordinates, column, use)
        except InputError:  # the column that is wanted is then reported as missing
            return self
        if whole.only(use.fields, list(self.columns)).columns != self.columns:
            return self
        return whole

    def only(self, fields: Sequence[str], *requests: Sequence[str]) -> "DataTable":
        """This table with just the columns that `take` would give for each list of names."""
        kept: reading.Columns = {}
        for names in requests:
            try:
                headers = list(self.headers(names, fields).values())
            except InputError:  # two columns fit one name, and `take` is to say so again
                headers = [h for h in self.columns if loosely(h) in map(loosely, names)]
            columns = self._read_as(headers)
            kept = {header: columns[header] for header in headers} | kept
        return self.model_copy(
            update={
                "columns": {header: kept[header] for header in self.columns if header in kept},
                "commas": None,
                "gaps": {h: column for h, column in (self.gaps or {}).items() if h in kept} or None,
                "units": {h: unit for h, unit in (self.units or {}).items() if h in kept} or None,
            }
        )

    def unit_of(self, header: str) -> str | None:
        """The unit that the table states for a column, if it states any."""
        return (self.units or {}).get(header) or units.in_header(header)

    def without_gaps(self, header: str) -> "DataTable":
        """This table with only the rows at which one column has a value."""
        if not self.gaps or header not in self.gaps:
            return self
        kept = [value is not None for value in self.gaps[header]]
        columns = {
            key: column if isinstance(column, str) else list(itertools.compress(column, kept))
            for key, column in (self._read_as([]) | {header: self.gaps[header]}).items()
        }
        return self.model_copy(update={"columns": columns, "commas": None, "gaps": None})

    def headers(self, names: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
        """The header of each of `names` that has one."""
        return matched_beside(fields, names, list(self.columns))

    def take(
        self, needed: Sequence[str], optional: Sequence[str], fields: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """The columns that the `needed` names mean, and those of `optional` that are there."""
        with located(self.label):
            headers = self.headers([*needed, *optional], fields)
            for name in needed:
                if name not in headers:
                    raise self._lack_of(name, headers.values(), fields)
            columns = self._read_as(headers.values())
            for header in headers.values():
                if isinstance(columns[header], str):
                    raise InputError(f"column {header!r}: {columns[header]}")
        scale = self.scale or {}
        return {name: np.array(columns[h]) * scale.get(name, 1.0) for name, h in headers.items()}

    def spare(self, names: Sequence[str], fields: Sequence[str]) -> dict[str, np.ndarray | None]:
        """The columns that neither `names` nor `fields` mean. One that is not numbers is None."""
        used = self.headers(names, fields).values()
        return {
            header: None if isinstance(column, str) else np.array(column)
            for header, column in self._read_as(used).items()
            if header not in used and as_name(header) not in fields
        }

    def _lack_of(self, name: str, used: Iterable[str], fields: Sequence[str]) -> InputError:
        free = [h for h in self.columns if h not in used and as_name(h) not in fields]
        hint = suggestion(name, map(as_name, free)) or f"; it has {reading.listed(self.columns)}"
        if found := misnamed.by_name(free, [name]):
            hint = f", but there is {found[0]!r}; {misnamed.remedy(*found, self.file)}"
        return InputError(f"there is no column {name!r}{hint}").quoting(hint)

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
    """The table of a file's name, of `DataTable`'s keys, of a DataFrame or of a dict of columns."""
    if isinstance(value, DataTable):
        return value
    if isinstance(value, str | os.PathLike):
        return DataTable(file=os.fspath(value))
    if isinstance(value, Mapping) and (
        {"file", "columns"} & set(value) or any(isinstance(v, str) for v in value.values())
    ):
        return DataTable.model_validate(value)
    table = DataTable(columns=value)
    found = reading.units_in_memory(value)
    return table.model_copy(update={"units": found}) if found else table


class Sample(NamedTuple):
    """The rows of a tabulated function: its `coordinates`, its `values` and the `spare` columns."""

    coordinates: dict[str, np.ndarray]
    values: np.ndarray
    spare: dict[str, np.ndarray | None]

    @property
    def points(self) -> np.ndarray:
        return np.column_stack(list(self.coordinates.values()))


class Interpolated(Settings):
    """A function of those coordinates that `table` has columns for, or of the stated `coordinates`.

    Its values are in `column`: by default the one of its own name, or else the only other one.
    With no `interpolation` it is known at the table's points only.
    """

    table: Annotated[Any, pydantic.PlainValidator(as_table)]
    interpolation: Literal["nearest", "linear", "cubic", "quintic"] | None = None
    column: str | None = None
    coordinates: Annotated[tuple[str, ...] | None, OneOrMore] = pydantic.Field(None, min_length=1)

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key != "coordinates"}

    def interpolant(
        self, name: str, label: str, coordinates: Sequence[str], fields: Sequence[str]
    ) -> "Interpolant":
        """The function `name`, which messages call `label`, ready to be evaluated."""
        from pinntk.operators.interpolation import interpolant  # a study is read without JAX

        sample = self.sample(name, coordinates, fields)
        names = list(sample.coordinates)
        method = self.interpolation
        if label == f"exact.{name}" and not np.ptp(sample.points, axis=0).all():
            method = None  # a reference at one time, or along one line, is compared at its points
        with located(self.table.label):
            try:
                return interpolant(label, method, names, sample.points, sample.values)
            except InputError as error:
                lacking = [x for x in coordinates if x not in names]
                found = misnamed.by_repeats(sample.points, sample.spare, lacking)
                if found is None or self.coordinates:
                    raise
                raise InputError(f"{self.misnaming(*found, sample)}. As it is, {error}") from None

    def sample(self, name: str, coordinates: Sequence[str], fields: Sequence[str]) -> Sample:
        """The rows of the table at which the function `name` has a value."""
        with located(self.table.label):
            if stray := [x for x in self.coordinates or () if x not in coordinates]:
                raise InputError(f"coordinates: the domain has no {stray[0]!r}")
            column = self.value_column(name, coordinates, fields)
            header = self.table.headers([column, *coordinates], fields).get(column, column)
        table = self.table.without_gaps(header)
        optional = () if self.coordinates else coordinates
        found = table.take([column, *(self.coordinates or ())], optional, fields)
        own = {x: found[x] for x in coordinates if x in found}
        if not own:
            raise InputError(
                f"{table.label}: no column is one of the coordinates {', '.join(coordinates)}"
            )
        return Sample(own, found[column], table.spare(list(found), fields))

    def value_column(self, name: str, coordinates: Sequence[str], fields: Sequence[str]) -> str:
        """The name or the header of the column that holds the values of the function `name`."""
        table = self.table
        if self.column:
            return self.column
        headers = table.headers([name, *coordinates], fields)
        if name in headers:
            return name
        usable = [header for header, column in table.columns.items() if column != reading.NO_ARRAY]
        others = [header for header in usable if header not in headers.values()]
        every = table.headers([*others[:1], *coordinates], fields)
        taken = self.interpolation is None and any(as_name(other) in fields for other in others)
        found = misnamed.by_name(others, [x for x in coordinates if x not in headers])
        if len(others) != 1 or len(every) < len(usable) or taken or found:
            shown = reading.listed(table.columns)
            hint = f"; and of {found[0]!r}, {misnamed.remedy(*found, table.file)}" if found else ""
            raise InputError(
                f'it has {shown}, and no {name!r}; say which holds the values, with column = "..."'
                + hint
            ).quoting(shown, hint)
        return others[0]

    def with_used_columns(
        self, name: str, coordinates: Sequence[str], fields: Sequence[str]
    ) -> "Interpolated":
        """This function with a table that has only the columns that it reads."""
        try:
            column = self.value_column(name, coordinates, fields)
        except InputError:  # which is reported when the function is built
            column = name
        names = [column, *(self.coordinates or coordinates)]
        return self.model_copy(update={"table": self.table.only(fields, names)})

    def misnaming(self, header: str, coordinate: str, sample: Sample) -> str:
        """The message for an unused column that seems to be a coordinate."""
        own = ", ".join(f'"{x}"' for x in sample.coordinates)
        return (
            f"it has no column for the coordinate {coordinate!r}, and its column {header!r} is not "
            f"used; {misnamed.remedy(header, coordinate, self.table.file)}. If the values do not "
            f'depend on {coordinate}, give coordinates = [{own}] beside table = "..."'
        )
