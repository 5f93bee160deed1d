"""Where a problem is posed and what its names mean, apart from any loss term."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from jaxtyping import Array, Float

from pinntk.data.table import Interpolated
from pinntk.errors import InputError, located
from pinntk.geometry.indicators import indicator
from pinntk.geometry.sampling import Points
from pinntk.operators import ansatz as hard_constraints
from pinntk.operators import functions, pointwise
from pinntk.operators.expressions import Inside
from pinntk.operators.foreign import Foreign
from pinntk.operators.foreign_integral import ForeignIntegral
from pinntk.operators.formulas import Formula, Scope
from pinntk.operators.functionals import Functionals
from pinntk.operators.interpolation import Interpolant, Tabulated
from pinntk.operators.pointwise import Pointwise
from pinntk.operators.syntax import is_name
from pinntk.problem.foreign_sums import foreign_rule
from pinntk.problem.node_sums import NodeSums
from pinntk.problem.nodes import NodePlacer
from pinntk.problem.parts import Part, is_joint, read_pieces
from pinntk.problem.regions import read_box, read_region, samples_of
from pinntk.problem.shapes import ShapeTable
from pinntk.problem.statement import Statement, expressions
from pinntk.problem.summed_rules import summed_rule
from pinntk.problem.terms import LossTerm, in_pairs
from pinntk.util.devices import placed

SPACE_TABLES = (
    "fields",
    "define",
    "exact",
    "unknowns",
    "ansatz",
    "shapes",
    "region",
    "parameters",
    "complex",
    "parts",
)


class Space:
    """The domain of a problem, its fields, and the names that its formulas may use.

    That is all that it takes to evaluate formulas of a model at points. The arguments are a
    study's tables of the same names. `columns` are the headers of the terms' tables, which
    formulas may name too. With `seeks_cuts`, a derivative across a branch cut is refused.

    `scope` reads formulas, `box` is the domain, and `region` is what the shapes leave of it.
    `pieces` says which network gives a field at a point, if some networks hold on `parts` alone.
    """

    def __init__(
        self,
        domain: Mapping[str, tuple[Formula, Formula]],
        *,
        fields: Sequence[str] = ("u",),
        define: Mapping[str, Formula | Interpolated] | None = None,
        exact: Mapping[str, Any] | None = None,
        unknowns: Mapping[str, float] | None = None,
        ansatz: Mapping[str, Any] | None = None,
        shapes: Mapping[str, ShapeTable] | None = None,
        region: str | None = None,
        parameters: Sequence[str] = (),
        complex: Sequence[str] = (),
        parts: Mapping[str, tuple[str, tuple[int, ...]]] | None = None,
        columns: Sequence[str] = (),
        seeks_cuts: bool = False,
    ) -> None:
        self.fields = tuple(fields)
        self.define = define or {}
        self.exact = exact or {}
        self.ansatz = ansatz or {}
        self.unknowns = {name: placed(np.float64(v)) for name, v in (unknowns or {}).items()}
        taken = {"complex": [*complex, "I"] if complex else [], "domain": domain, "fields": fields}
        _require_distinct(**taken, define=self.define, unknowns=self.unknowns)
        self.require_fields(exact=self.exact, ansatz=self.ansatz)
        exact_formulas = {name: given for name, given in self.exact.items() if not callable(given)}
        self.scope = Scope(
            list(domain),
            fields,
            _with_interpolants("define", self.define, list(domain), fields),
            list(self.unknowns),
            _with_interpolants("exact", exact_formulas, list(domain), fields),
            list(columns),
            parameters,
            complex,
        )
        self.scope.seeks_cuts = seeks_cuts
        self.box = read_box(domain, self.scope)
        self.region = read_region(region, shapes or {}, self.box, self.scope)
        self.parts = {place: Part(*part) for place, part in (parts or {}).items()}
        self.pieces = read_pieces(self.parts, self.fields, self.region)
        self.shapes_in_formulas: dict[str, sympy.Expr] = {}
        self._tell_scope_of_shapes()
        for name in self.define:  # so that a faulty definition is refused even if it is unused
            self.scope.named(name)

    @classmethod
    def of(cls, study: Any) -> "Space":
        """The space of a `Study`."""
        return cls(study.domain, **{key: getattr(study, key) for key in SPACE_TABLES})

    def _tell_scope_of_shapes(self) -> None:
        scope, region = self.scope, self.region
        scope.encloses, scope.shaped_axes = region.encloses, set(region.axes)
        scope.shapes = {name: functools.partial(self._indicator, name) for name in region.shapes}
        if self.pieces:
            scope.is_joint = functools.partial(is_joint, self.pieces, region)
            scope.shaped_axes |= set(self.pieces.axes)

    def _indicator(self, name: str) -> sympy.Expr:
        """The expression that is 1 in the shape of this name, and 0 elsewhere."""
        if name not in self.shapes_in_formulas:
            shape = self.region.shapes[name]
            keys = {"holds": staticmethod(indicator(shape)), "samples": samples_of(shape, self.box)}
            function = type(f"shape {name}", (Inside,), keys)
            self.shapes_in_formulas[name] = function(*self.scope.coordinates.values())
        return self.shapes_in_formulas[name]

    def require_fields(self, **tables: Mapping[str, Any]) -> None:
        """Refuses a table that has a key which is not the name of a field."""
        for table, names in tables.items():
            for name in names:
                if name not in self.fields:
                    fields = ", ".join(self.fields)
                    raise InputError(f"{table}.{name}: not one of the fields {fields}")

    def points_inside(self, given: Any) -> Points:
        """A user's list of points as an array. A point outside the region is refused."""
        names = self.box.names
        points = np.array(given, float)
        if points.ndim == 1 and len(names) == 1:
            points = points[:, None]
        if points.ndim != 2 or points.shape[1] != len(names):
            raise InputError(f"expected a list of points, each as [{', '.join(names)}]")
        self.region.require_inside(points)
        return points

    def interpolants(
        self, formulas: Sequence[sympy.Expr], points: Points
    ) -> list[tuple[Interpolant, Points]]:
        """The interpolated tables in `formulas`, each with `points` in its own coordinates."""
        tables = {part.interpolant for formula in formulas for part in formula.atoms(Tabulated)}
        return [(table, points[:, list(map(self.box.axis, table.names))]) for table in tables]

    def gains(self, points: Points) -> Float[Array, "points fields"]:
        """The slope of each field in the network's output, which is 1 without an ansatz."""
        return hard_constraints.gains(self.ansatz, self.scope, points)

    def rows(self, operator: str | functions.Operator, points: Any) -> tuple[Functionals, Array]:
        """Rows L and offsets c, such that a linear formula or `operator(u, x)` is L u + c."""
        points = self.points_inside(points)
        if callable(operator):
            statement = Statement("operator", operator)
        else:
            statement = Statement.of("operator", expressions([operator], self.scope), self.scope)
        term = self.term(statement, points, self.region.normals(points, None))
        if not term.pointwise.linear:
            raise InputError("the operator must be linear in the fields")
        rows, targets = term.linearise()
        return rows, -targets

    def solution_term(self, points: Points) -> LossTerm:
        """A term whose residuals are the fields at `points`, by field and then by point."""
        return self.term(Statement("solution", expressions(self.fields, self.scope)), points)

    def term_of(self, formulas: list[sympy.Expr], points: Points) -> LossTerm:
        """A term whose residuals are `formulas` at `points`, by formula and then by point."""
        statement = Statement.of("formulas", formulas, self.scope)
        if statement.symbols & set(self.scope.normals):
            return self.term(statement, points, self.region.normals(points, None))
        return self.term(statement, points)

    def term(
        self,
        statement: Statement,
        points: Points,
        normals: Points | None = None,
        columns: pointwise.Columns | None = None,
        with_ansatz: bool = True,
        fineness: int = 0,
    ) -> LossTerm:
        """The loss term that imposes `statement` at `points`.

        The second half of a periodic term's points are the partners of the first. Each step of
        `fineness` about doubles the nodes of any quadrature.
        """

        def constrain(rule: Pointwise, points: Points) -> Pointwise:
            if not (self.ansatz and with_ansatz):
                return rule
            return hard_constraints.constrained(rule, self.ansatz, self.scope, points)

        stated, weight = statement.residuals, placed(np.float64(statement.weight))
        sums: tuple[NodeSums, ...] = ()
        if isinstance(stated, ForeignIntegral):
            count = (statement.nodes or stated.nodes) * 2**fineness
            rule, sums = foreign_rule(stated, points, self.unknowns, count)
        elif statement.sums and not callable(stated):
            where = statement, points, normals, columns or {}, fineness
            placer = NodePlacer(self.scope, self.region, self.pieces, *where)
            rule, sums = summed_rule(stated, placer, constrain)
        else:
            rule = constrain(self._rule(statement, points, normals, columns), points)
        if rule.linear or not callable(stated):
            functions.require_finite(rule.data, points, self.box.names)
        term = LossTerm(placed(points), rule, weight, statement.name, sums)
        return in_pairs(term) if statement.paired else term

    def _rule(
        self,
        statement: Statement,
        points: Points,
        normals: Points | None,
        columns: pointwise.Columns | None,
    ) -> Pointwise:
        """The residuals of a statement that reads the fields at its own points alone."""
        stated = statement.residuals
        if isinstance(stated, Foreign):
            rule = stated.at(points, self.unknowns)
        elif callable(stated):
            arguments = len(self.fields), normals, self.unknowns, self.scope
            rule = functions.from_function(stated, points, *arguments)
        else:
            rule = pointwise.from_expressions(self.scope, stated, points, normals, columns)
        if right := list(statement.right):
            if len(right) not in (1, rule.equations):
                raise InputError(f"rhs gives {len(right)} values for {rule.equations} equation(s)")
            values = pointwise.tabulate(self.scope, right, points, normals, columns)
            functions.require_finite(values, points, self.box.names)
            rule = pointwise.minus(rule, values)
        return rule


def _with_interpolants(
    table: str, given: Mapping[str, Any], coordinates: list[str], fields: Sequence[str]
) -> dict[str, Any]:
    """The entries of `[define]` or `[exact]`, with each table of data turned into a function."""
    formulas = dict(given)
    for name, formula in given.items():
        if isinstance(formula, Interpolated):
            with located(f"{table}.{name}"):
                formulas[name] = formula.interpolant(name, f"{table}.{name}", coordinates, fields)
    return formulas


def _require_distinct(**tables: Any) -> None:
    """Refuses a name that formulas cannot spell, or that two tables both define."""
    seen: dict[str, str] = {}
    for table, names in tables.items():
        for name in names:
            if not is_name(name):
                raise InputError(f"{table}: {name!r} cannot be a name; use letters, digits and _")
            if name in seen:
                raise InputError(f"{table}: the name {name!r} is already used in {seen[name]}")
            seen[name] = table
