"""The units that a study's tables state for their values.

A study has no units of its own, so none can be converted. Each one that is in use is named in a
note, and two tables that give one field in different units are refused.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sympy

from pinntk.data import units
from pinntk.data.table import DataTable, Interpolated
from pinntk.errors import InputError
from pinntk.operators.columns import as_name
from pinntk.operators.interpolation import Tabulated
from pinntk.problem.description import Term
from pinntk.problem.space import Space
from pinntk.problem.statement import Statement


class UnitInUse(NamedTuple):
    """The `unit` of a column that the study reads at `place`, and the `fields` that it equals."""

    place: str
    column: str
    table: str
    unit: str
    fields: set[str]

    def __str__(self) -> str:
        return f"{self.place} reads {as_name(self.column)!r} of {self.table} in {self.unit}"


def units_in_use(
    space: Space, stated: Mapping[str, Term], statements: Mapping[str, Statement]
) -> list[UnitInUse]:
    """The units of the columns of values that the terms, `[define]` and `[exact]` read."""
    found = []

    def add(place: str, table: DataTable, name: str, fields: set[str]) -> None:
        header = table.headers([name, *space.box.names], space.fields).get(name)
        unit = None if header is None else table.unit_of(header)
        # In u(s), the brackets hold a coordinate.
        if header and unit and unit not in space.box.names and name not in space.box.names:
            found.append(UnitInUse(place, header, table.label, unit, fields))

    for part, entries in (("define", space.define), ("exact", space.exact)):
        for name, entry in entries.items():
            if isinstance(entry, Interpolated):
                place = f"{part}.{name}"
                fields = {name} if part == "exact" else _fields_set_to(place, space, statements)
                column = entry.value_column(name, space.box.names, space.fields)
                add(place, entry.table, column, fields)
    for name, term in stated.items():
        if isinstance(term.points, DataTable):
            for symbol in sorted(statements[name].symbols & set(space.scope.columns), key=str):
                pairs = _equalities(space, statements[name])
                fields = {field for field, value in pairs if value == symbol}
                add(f"terms.{name}", term.points, space.scope.columns[symbol], fields)
    return found


def require_agreeing_units(in_use: list[UnitInUse]) -> None:
    """Refuses two columns that equal the same field, and are clearly in different units."""
    for count, later in enumerate(in_use):
        for earlier in in_use[:count]:
            shared = sorted(earlier.fields & later.fields)
            if shared and units.differ(earlier.unit, later.unit):
                raise InputError(
                    f"{later.place}: {shared[0]} is given in two units, and none is converted: "
                    f"{earlier}, and {later}. Convert one of the tables, or multiply its column "
                    "by the factor in the equation that reads it"
                )


def unit_notes(in_use: list[UnitInUse]) -> list[str]:
    """A note that names each unit in use, if there is any."""
    if not in_use:
        return []
    listed = "; ".join(map(str, in_use))
    return [f"No unit is converted, so the study's own numbers must agree with these: {listed}."]


def _equalities(space: Space, statement: Statement) -> Iterator[tuple[str, sympy.Expr]]:
    """Candidate pairs (field, value) for which an equation of the term says field = value."""
    formulas = [] if callable(statement.residuals) else statement.residuals
    for residual in formulas:
        for symbol in residual.free_symbols & set(space.scope.field_symbols):
            field, derivative = space.scope.field_symbols[symbol]
            if not any(derivative):
                yield space.fields[field], symbol - residual
                yield space.fields[field], symbol + residual


def _fields_set_to(label: str, space: Space, statements: Mapping[str, Statement]) -> set[str]:
    """The fields that some equation sets equal to the interpolated table of this `label`."""
    return {
        field
        for statement in statements.values()
        for field, value in _equalities(space, statement)
        if isinstance(value, Tabulated) and value.interpolant.label == label
    }
