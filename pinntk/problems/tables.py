"""A user's table of numbers, and a function that is interpolated from one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pydantic

from pinntk.errors import InputError, located, suggestion
from pinntk.operators.columns import as_name, matched
from pinntk.problems import reading
from pinntk.settings import OneOrMore, Settings

if TYPE_CHECKING:
    from pinntk.operators.interpolation import Interpolant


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
    `file`, and never opens the file again. `names` stand in for a file's header.
    """

    file: Annotated[str | None, pydantic.BeforeValidator(_path)] = None
    names: Annotated[tuple[str, ...] | None, OneOrMore] = None
    decimal: Literal[".", ","] | None = None
    columns: Annotated[Any, pydantic.PlainValidator(_columns)] = pydantic.Field(None, repr=False)
    commas: DecimalCommas | None = pydantic.Field(None, repr=False)

    @pydantic.model_serializer(mode="wrap")
    def _dump(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key != "commas"}

    @pydantic.model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.file is None and self.columns is None:
            raise ValueError("a table needs a `file`")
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
        return self.rows * len(self.columns)

    def read(self, folder: Path, coordinates: Sequence[str]) -> "DataTable":
        """This table with its `columns`. The names of the `coordinates` mark a file's header."""
        if self.columns is not None or self.file is None:
            return self
        with located(self.file):
            path = folder / os.path.expanduser(self.file)
            columns, shown = reading.from_file(path, coordinates, self.names, self.decimal)
        commas = shown and DecimalCommas(**shown)
        return self.model_copy(update={"columns": columns, "commas": commas})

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
    """

    table: Annotated[Any, pydantic.PlainValidator(as_table)]
    interpolation: Literal["nearest", "linear", "cubic", "quintic"]
    column: str | None = None

    def interpolant(
        self, name: str, label: str, coordinates: Sequence[str], fields: Sequence[str]
    ) -> "Interpolant":
        from pinntk.operators.interpolation import interpolant  # a study is read without JAX

        table, column = self.table, self.column or name
        with located(table.label):
            headers = table.headers([column, *coordinates], fields)
            others = [header for header in table.columns if header not in headers.values()]
            if column not in headers and self.column is None:
                every = table.headers([*others[:1], *coordinates], fields)
                if len(others) != 1 or len(every) < len(table.columns):
                    raise InputError(
                        f"it has {reading.listed(table.columns)}, and no {name!r}; say which holds "
                        'the values, with column = "..."'
                    )
                column = others[0]
        found = table.take([column], coordinates, fields)
        with located(table.label):
            if not (names := [x for x in coordinates if x in found]):
                raise InputError(f"no column is one of the coordinates {', '.join(coordinates)}")
            points = np.column_stack([found[x] for x in names])
            return interpolant(label, self.interpolation, names, points, found[column])
