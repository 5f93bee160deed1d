"""The normals that a user gives with their own points."""

import numpy as np

from pinntk.data.table import DataTable
from pinntk.errors import InputError
from pinntk.geometry.shapes.base import Points, unit_length
from pinntk.operators.expressions import symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.pointwise import tabulate
from pinntk.problem.description import Term
from pinntk.problem.statement import Statement


def own_normals(
    term: Term, statement: Statement, scope: Scope, points: Points, known: Points | None
) -> Points | None:
    """The unit normals at a user's own points.

    They are those that the term states, or else the region's if those are `known`, or else the
    columns nx, ny, … of its table.
    """
    names = list(scope.coordinates)
    table = term.points
    space = scope.space
    given = term.normals
    if given is None:
        needed = callable(term.equation) or statement.symbols & set(scope.normals)
        wanted = [f"n{names[axis]}" for axis in space]
        if known is not None or not needed or not isinstance(table, DataTable):
            return known
        if len(table.headers(wanted, scope.fields)) < len(wanted) or not wanted:
            return None
        given = tuple(f"data({name})" for name in wanted)
    if isinstance(given, tuple):
        formulas = [scope.scalar(formula) for formula in given]
        symbols = set().union(*map(symbols_of, formulas))
        if symbols - {*scope.coordinates.values(), *scope.columns}:
            raise InputError("they may depend on the coordinates and on the points' columns only")
        used = sorted(scope.columns[symbol] for symbol in symbols & set(scope.columns))
        columns = table.take(used, [], scope.fields) if isinstance(table, DataTable) else {}
        given = tabulate(scope, formulas, points, None, columns)
    if np.shape(given) != (len(points), len(space)):
        raise InputError(
            f"expected [{', '.join(f'n{names[axis]}' for axis in space)}] at each of "
            f"{len(points):,} points, not shape {np.shape(given)}"
        )
    normals = np.zeros_like(points)
    normals[:, space] = unit_length(np.asarray(given))
    lacking = np.isnan(normals).any(axis=1)
    if lacking.any():
        raise InputError(f"that of point {lacking.argmax() + 1} is zero, or is not finite")
    return normals
