"""Checks of a study's tables against its domain, and the notes on how they were understood."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pinntk.data import misnamed
from pinntk.data.extents import Bounds, Extent, described, possibly_converted, require_same_units
from pinntk.data.table import DataTable, Interpolated, Sample
from pinntk.errors import InputError, located
from pinntk.problem.description import Term

_NOTED_COVER = 0.75  # of a side's length
_NOTED_REACH = 2.0  # times the domain's greatest distance from zero


def require_fitting_tables(
    definitions: Mapping[str, Any], exact: Mapping[str, Any], bounds: Bounds, fields: Sequence[str]
) -> None:
    """Refuses a table in `[define]` or `[exact]` that misnames a coordinate or has other units."""
    for place, name, function in _tabulated(definitions, exact):
        with located(f"{place}.{name}"):
            sample = function.sample(name, list(bounds), fields)
            with located(function.table.label):
                if function.coordinates is None:
                    _require_no_misnamed(function, sample, bounds, place == "exact")
                require_domain_units(function.table, sample.coordinates, bounds, fields)


def table_notes(
    definitions: Mapping[str, Any], exact: Mapping[str, Any], bounds: Bounds, fields: Sequence[str]
) -> list[str]:
    """Notes on how the tables in `[define]` and `[exact]` were understood."""
    notes = []
    for place, name, function in _tabulated(definitions, exact):
        table = function.table
        column = function.value_column(name, list(bounds), fields)
        if function.column is None and column != name:
            notes.append(
                f"{place}.{name} is taken from the column {column!r} of {table.label}, which has "
                f"none called {name}."
            )
        sample = function.sample(name, list(bounds), fields)
        extents = extents_of(table, sample.coordinates, bounds, fields)
        if beyond := [extent for extent in extents if extent.reach > _NOTED_REACH]:
            notes.append(
                f"Most of {place}.{name} lies outside the domain, so check its units: it has "
                f"{described(beyond)}."
            )
        if place != "exact":
            continue
        if partial := [extent for extent in extents if extent.covered < _NOTED_COVER]:
            notes.append(f"exact.{name} covers a part of the domain: it has {described(partial)}.")
        lacking = [x for x in bounds if x not in sample.coordinates]
        if lacking and function.coordinates is None:
            notes.append(
                f"exact.{name} is taken as constant along {' and '.join(lacking)}, for which "
                f"{table.label} has no column."
            )
    return notes


def data_notes(terms: Mapping[str, Term], bounds: Bounds, fields: Sequence[str]) -> list[str]:
    """A note for each term whose table would fill the domain after a change of units."""
    notes = []
    for name, term in terms.items():
        if isinstance(term.points, DataTable):
            unscaled = [x for x in bounds if x not in (term.points.scale or {})]
            columns = term.points.take([], unscaled, fields)
            if doubtful := possibly_converted(extents_of(term.points, columns, bounds, fields)):
                notes.append(
                    f"terms.{name} covers a small part of the domain, as points in other units "
                    f"would: it has {described(doubtful)}."
                )
    return notes


def require_domain_units(
    table: DataTable,
    columns: Mapping[str, np.ndarray],
    bounds: Bounds,
    fields: Sequence[str],
    is_measured: bool = False,
) -> None:
    """Refuses `columns` in other units than the domain's, unless the table states their `scale`."""
    unstated = {name: c for name, c in columns.items() if name not in (table.scale or {})}
    require_same_units(extents_of(table, unstated, bounds, fields), is_measured)


def require_no_misnamed_face(
    table: DataTable, names: Sequence[str], face: Mapping[str, float], fields: Sequence[str]
) -> None:
    """Refuses to lay rows on a `face` when an unused column says that they lie elsewhere."""
    spare = table.spare(names, fields)
    for x, position in face.items():
        elsewhere = [h for h, c in spare.items() if c is not None and not np.allclose(c, position)]
        if found := misnamed.by_name(elsewhere, [x]):
            raise InputError(
                f"it has no column for the coordinate {x!r}, so its rows would lie at {x} = "
                f"{position:g}, unlike those of its unused column {found[0]!r}; "
                f"{misnamed.remedy(*found, table.file)}, and if not, give it another name"
            )


def extents_of(
    table: DataTable, columns: Mapping[str, np.ndarray], bounds: Bounds, fields: Sequence[str]
) -> list[Extent]:
    """The extents of those `columns` of the table that are coordinates."""
    headers = table.headers(list(columns), fields)
    headers = {x: headers.get(x, x) for x in bounds if x in columns}
    return [
        Extent(x, header, np.unique(columns[x]), *bounds[x], table.unit_of(header))
        for x, header in headers.items()
    ]


def _tabulated(
    definitions: Mapping[str, Any], exact: Mapping[str, Any]
) -> Iterator[tuple[str, str, Interpolated]]:
    for place, entries in (("define", definitions), ("exact", exact)):
        for name, entry in entries.items():
            if isinstance(entry, Interpolated):
                yield place, name, entry


def _require_no_misnamed(
    function: Interpolated, sample: Sample, bounds: Bounds, is_reference: bool
) -> None:
    """Refuses a table that lacks a coordinate, if an unused column seems to hold it."""
    lacking = [x for x in bounds if x not in sample.coordinates]
    if not lacking:
        return
    spare = sample.spare
    if not is_reference:  # a snapshot of one time may well serve as a function of space
        spare = {header: c for header, c in spare.items() if c is None or np.ptp(c)}
    found = misnamed.by_name(spare, lacking)
    numeric = {header: column for header, column in spare.items() if column is not None}
    explaining = (
        (header, x)
        for x in lacking
        for header, column in numeric.items()
        if misnamed.stands_in(header, column, x, bounds[x])
        or misnamed.explains(column, sample.points, sample.values, bounds[x])
    )
    found = found or next(explaining, None)
    if found:
        raise InputError(function.misnaming(*found, sample))
