"""A term with its formulas read, before it has points, and the size that it will have."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array

from pinntk.data.extents import excess_of, is_miniature
from pinntk.data.table import DataTable
from pinntk.errors import InputError, located
from pinntk.geometry.box import Box, Face
from pinntk.geometry.joints import Joint
from pinntk.geometry.pieces import Pieces
from pinntk.geometry.region import Parts, Region, faces_in
from pinntk.geometry.sampling import Points, total
from pinntk.operators import functions, integrals
from pinntk.operators import indices as multi
from pinntk.operators.columns import as_name
from pinntk.operators.expressions import CONSTANTS, symbols_of
from pinntk.operators.foreign import Foreign
from pinntk.operators.foreign_integral import ForeignIntegral
from pinntk.operators.formulas import Scope
from pinntk.operators.integrals import Integral, Sides, Summed, Tested
from pinntk.operators.pointwise import Columns
from pinntk.operators.syntax import Node, parse
from pinntk.operators.weak_form import require_a_flux, weak_residuals
from pinntk.problem.description import Term
from pinntk.problem.joint_terms import NOTHING_MEETS, has_sides, on_both_sides, read_joint
from pinntk.problem.moving_steps import require_no_moving_step
from pinntk.problem.table_checks import extents_of, require_domain_units, require_no_misnamed_face
from pinntk.util import limits


@dataclasses.dataclass(frozen=True)
class Statement:
    """A loss term with its formulas read, but without points.

    Its rows are the `residuals`, which are formulas or a JAX function, minus the formulas of
    `right`. It holds on the boundary's `parts`, or else inside. A `paired` one is periodic.

    Attributes:
        sums: the integrals and the jumps in the residuals.
        joint: the wall between two networks that the `parts` name, if they name no boundary.
        nodes: the nodes along each axis of a quadrature, if the term states them.
        spacing: the distance between its points, as a share of the domain's sides.
        axes: the axes along which its rows differ, if it states nothing but totals.
    """

    name: str
    residuals: list[sympy.Expr] | functions.Operator
    right: Sequence[sympy.Expr] = ()
    weight: float = 1.0
    parts: Parts = None
    paired: bool = False
    sums: Mapping[sympy.Symbol, Summed] = dataclasses.field(default_factory=dict)
    joint: Joint | None = None
    nodes: int | None = None
    spacing: float = 1.0
    axes: frozenset[int] | None = None

    @classmethod
    def of(cls, name: str, formulas: list[sympy.Expr], scope: Scope) -> "Statement":
        """The statement whose residuals are these `formulas`."""
        sums = scope.sums_in(formulas)
        found = cls(name, formulas, sums=sums, axes=_axes_of_totals(formulas, sums, scope))
        outer = {integrals.outer(x) for x in scope.coordinates.values()}
        others = integrals.of_kind(sums, Sides, Tested).values()
        if any(symbols_of(f) & outer for f in [*formulas, *(one.summand for one in others)]):
            raise InputError("outer(...) means the row's own point, and so belongs in an integral")
        return found

    @property
    def has_a_quadrature(self) -> bool:
        return bool(integrals.of_kind(self.sums, Integral, Tested))

    @property
    def is_total(self) -> bool:
        """Whether it only states integrals across the region, as a normalisation does."""
        return self.axes is not None

    @property
    def has_one_row(self) -> bool:
        """Whether each of its equations is the same at all of its points."""
        only = (self.faces or []) if len(self.parts or ()) == 1 else []
        return self.axes is not None and self.axes <= {face.axis for face in only}

    @property
    def faces(self) -> list[Face] | None:
        return faces_in(self.parts)

    @property
    def symbols(self) -> frozenset[sympy.Symbol]:
        """The symbols of its formulas: fields, coordinates, columns, normals and unknowns."""
        formulas = self.right if callable(self.residuals) else self.residuals
        summands = (one.summand for one in self.sums.values())
        return frozenset().union(*map(symbols_of, [*formulas, *summands]))

    def from_table(self, table: DataTable, scope: Scope, region: Region) -> tuple[Points, Columns]:
        """A table's points, and the columns that the formulas name.

        A term on a single face needs no column for that face's coordinate.
        """
        used = sorted(scope.columns[symbol] for symbol in self.symbols & set(scope.columns))
        # Another term's table may have made a column of what is the normal here.
        used = [x for x in used if x not in scope.normal_names or table.headers([x], scope.fields)]
        box = region.box
        only = (self.faces or []) if len(self.parts or ()) == 1 else []
        fixed = {box.names[face.axis]: box.position(face) for face in only}
        needed = [*(x for x in box.names if x not in fixed), *used]
        columns = table.take(needed, list(fixed), scope.fields)
        given = [columns.get(x, np.full(table.rows, fixed.get(x, 0.0))) for x in box.names]
        points = (self.joint or region).snapped(np.column_stack(given), self.parts)
        with located(table.label):
            face = {x: position for x, position in fixed.items() if x not in columns}
            require_no_misnamed_face(table, list(columns), face, scope.fields)
            extents = extents_of(table, columns, box.bounds, scope.fields)
            try:
                region.require_inside(points)
            except InputError as error:
                raise InputError(f"{error}{excess_of(extents)}") from None
            if used or is_miniature(extents):  # points with no data may crowd into a thin layer
                require_domain_units(table, columns, box.bounds, scope.fields, is_measured=True)
        return points, columns


def read_term(
    name: str,
    term: Term,
    scope: Scope,
    region: Region,
    definitions: Mapping[str, Any],
    pieces: Pieces | None,
) -> Statement:
    """The statement of a term, with each fault refused under the key that has it."""
    with located(f"terms.{name}.weight"):
        weight = scope.constant(term.weight)
        if not weight > 0:
            raise InputError(f"it must be positive, not {weight:g}")
    parts: Parts = None
    paired = term.periodic is not None
    if term.periodic is not None:
        with located(f"terms.{name}.periodic"):
            axis = region.box.axis(term.periodic)
            parts = [Face(axis, high=False)]
            region.require_periodic(axis)
    with located(f"terms.{name}.{'match' if paired else 'equation'}"):
        texts = term.equation or term.match or scope.fields
        if callable(texts):
            texts = [term.rhs] if isinstance(term.rhs, str) else []
        if isinstance(term.points, DataTable):
            _refuse_two_meanings(texts, term.points, scope, definitions)
        if not callable(term.equation):
            residuals = _residuals(texts, term, scope)
            require_no_moving_step(residuals, scope)
        else:
            residuals = []
            right = [part for text in texts for part in scope.components(text)]
            if any(map(scope.is_live, right)) or scope.sums_in(right):
                raise InputError("rhs cannot involve a field, an unknown or an integral")
    joint = None
    if term.on is not None:
        with located(f"terms.{name}.on"):
            parts, joint = _place(term.on, residuals, scope, region, pieces)
    if isinstance(term.equation, ForeignIntegral):
        sums = term.equation.sums(*scope.coordinates.values())
        return Statement(name, term.equation, weight=weight, sums=sums, nodes=term.nodes)
    if callable(term.equation):
        plain = right or isinstance(term.equation, Foreign)
        operator = term.equation if plain else _minus(term.equation, term.rhs)
        return Statement(name, operator, right, weight, parts)
    with located(f"terms.{name}.{'match' if paired else 'equation'}"):
        if joint:
            residuals = on_both_sides(residuals, scope, joint)
        elif has_sides(residuals, scope):
            raise InputError(f"it has a jump, and lies on no wall. {NOTHING_MEETS}")
        found = Statement.of(name, residuals, scope)
    if term.nodes and not found.has_a_quadrature:
        raise InputError(f"terms.{name}.nodes: the term has no integral, and is not in weak form")
    spacing = max(_count(term.points, None, region.box), 1) ** (-1 / len(region.box.names))
    return dataclasses.replace(
        found,
        weight=weight,
        parts=parts,
        paired=paired,
        joint=joint,
        nodes=term.nodes,
        spacing=spacing,
    )


def _residuals(texts: Sequence[str], term: Term, scope: Scope) -> list[sympy.Expr]:
    """The residuals of a term's formulas, in the form that it asks for."""
    if term.form == "strong":
        found = expressions(texts, scope, equations=term.periodic is None)
        if term.periodic is not None and scope.sums_in(found):
            raise InputError("a periodic term matches values at points, and no integral or jump")
        return found
    if not 0 < len(scope.space) <= 3:
        raise InputError('form = "weak" needs one, two or three coordinates of space')
    found = [residual for text in texts for residual in weak_residuals(text, scope)]
    require_a_flux(found, scope)
    if any(scope.symbols_within(residual) & {*scope.columns, *scope.normals} for residual in found):
        raise InputError(
            'form = "weak" integrates between the points, where no column or normal is known; '
            "make the column a table in [define]"
        )
    return found


def _place(
    on: Sequence[str],
    residuals: list[sympy.Expr],
    scope: Scope,
    region: Region,
    pieces: Pieces | None,
) -> tuple[Parts, Joint | None]:
    """The parts that `on` names. A term with no jump is on a joint only if they bound nothing."""
    if has_sides(residuals, scope):
        return list(on), read_joint(on, scope, region, pieces)
    try:
        return region.parts(on, scope), None
    except InputError:
        if residuals and pieces:
            with contextlib.suppress(InputError):
                return list(on), read_joint(on, scope, region, pieces)
        raise


def _axes_of_totals(
    residuals: Sequence[sympy.Expr], sums: Mapping[sympy.Symbol, Summed], scope: Scope
) -> frozenset[int] | None:
    """The axes along which totals vary, or None if a row also depends on where it is along them."""
    own = frozenset().union(*map(symbols_of, residuals))
    totals = [(nodes, summand) for nodes, summand in sums.values() if isinstance(nodes, Integral)]
    if not sums or len(totals) < len(sums) or own & {*scope.field_symbols, *scope.columns}:
        return None
    found, integrated = set(), set()
    for nodes, summand in totals:
        integrated |= set(nodes.axes)
        read = own.union(*map(symbols_of, nodes.limits))
        for axis, x in enumerate(scope.coordinates.values()):
            if axis not in nodes.axes or x in read or integrals.outer(x) in symbols_of(summand):
                found.add(axis)
    return None if found & integrated else frozenset(found)


def _count(given: Any, faces: list[Face] | None, box: Box) -> int:
    """The number of points that a term's `points` give."""
    if isinstance(given, DataTable | list):
        return given.rows if isinstance(given, DataTable) else len(given)
    return total(box, faces, given)


def expressions(texts: Sequence[str], scope: Scope, equations: bool = False) -> list[sympy.Expr]:
    """The residuals of equations, or else the components of formulas."""
    found = []
    for text in texts:
        parts = scope.residuals(text) if equations else scope.components(text)
        found += parts
        if not any(map(scope.is_live, parts)):
            left, *right = "".join(text.split()).split("=")
            fields = ", ".join(scope.fields)
            hint = f"; a column of that name is data({left})" if right == [left] else ""
            raise InputError(f"{text!r} involves none of the fields {fields}{hint}")
    return found


def require_within_limits(
    terms: Sequence[tuple[Statement, Any]], scope: Scope, box: Box, ansatz: bool
) -> None:
    """Refuse too many points, or too many coefficients at them, before any is drawn."""
    points = numbers = 0
    for statement, given in terms:
        count = _count(given, statement.faces, box)
        points += count
        sides = 2 if statement.paired else 1
        numbers += count * sides * _numbers_at_a_point(statement, scope, ansatz)
        for size, most, what in (
            (count, limits.POINTS, "points"),
            (points, limits.STUDY_POINTS, "points, with those of the terms above,"),
            (numbers, limits.STUDY_NUMBERS, "coordinates and coefficients, over all points,"),
        ):
            if size > most:
                raise InputError(
                    f"terms.{statement.name}.points: {size:,} {what} are more than the limit of "
                    f"{most:,}"
                )


def _numbers_at_a_point(statement: Statement, scope: Scope, ansatz: bool) -> int:
    if callable(statement.residuals):  # which is measured against the memory budget instead
        return len(scope.coordinates)
    used = statement.symbols & set(scope.field_symbols)
    indices = multi.ordered(scope.field_symbols[symbol][1] for symbol in used)
    mixed = len(multi.lower_set(indices)) if ansatz else 0
    by_index = len(scope.fields) * (len(statement.residuals) + mixed)
    return len(scope.coordinates) + by_index * len(indices)


def _refuse_two_meanings(
    texts: Sequence[str], table: DataTable, scope: Scope, definitions: Mapping[str, Any]
) -> None:
    """Refuses a name in `texts` that is both a column and a constant of the study."""
    taken = {*definitions, *scope.unknowns, *CONSTANTS} - {*scope.fields, *scope.coordinates}
    used = set().union(*(_names(parse(text)) for text in texts))
    for name in sorted(used & taken & set(map(as_name, table.columns))):
        if not _share_column(getattr(definitions.get(name), "table", None), table, name):
            raise InputError(
                f"{name!r} is ambiguous: it is a column of {table.label}, and a name of the "
                f"study too; write data({name}) for the column, or rename one of them"
            )


def _share_column(one: DataTable | None, other: DataTable, name: str) -> bool:
    """Whether the column `name` is the same in both, as when they are read from one file."""
    headers = [header for header in other.columns if as_name(header) == name]
    return one is not None and all(one.columns.get(h) == other.columns[h] for h in headers)


def _names(node: Node) -> set[str]:
    """The names in a formula, other than those that data(...) marks as columns."""
    if node.kind == "name":
        return {node.text}
    return set() if node.text == "data" else set().union(*map(_names, node.operands))


def _minus(operator: functions.Operator, rhs: float | Callable[[Array], Any]) -> functions.Operator:
    def residual(
        u: Any, x: Array, normal: Array, unknowns: Any, time: int | None, space_axes: Any
    ) -> Array:
        offered = {"normal": normal, "unknowns": unknowns, "time": time, "space_axes": space_axes}
        left = functions.call(operator, u, x, **offered)
        right = jnp.ravel(jnp.asarray(rhs(x) if callable(rhs) else rhs))
        if right.size not in (1, left.size):
            raise InputError(f"rhs gives {right.size} values for {left.size} equation(s)")
        return left - right

    return residual
