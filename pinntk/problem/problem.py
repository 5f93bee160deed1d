"""From the stated domain, definitions and terms to loss terms at points."""

import copy
import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array, Float

from pinntk.data.table import DataTable, Interpolated
from pinntk.errors import InputError, cause_of, located
from pinntk.geometry.carved import Carved
from pinntk.geometry.sampling import Points, between
from pinntk.operators import functions, pointwise
from pinntk.operators import indices as multi
from pinntk.operators.ansatz import constrained, gains
from pinntk.operators.expressions import evaluate
from pinntk.operators.foreign import Foreign, OnHost
from pinntk.operators.formulas import Formula, Scope
from pinntk.operators.functionals import Functionals
from pinntk.operators.interpolation import Interpolant, Tabulated
from pinntk.operators.syntax import is_name
from pinntk.problem.description import Term
from pinntk.problem.layers import layer_notes
from pinntk.problem.normals import own_normals
from pinntk.problem.references import own_points, reference_notes
from pinntk.problem.regions import read_box, read_region
from pinntk.problem.rounding import rounding_notes, sites
from pinntk.problem.shape_checks import require_sound_shapes
from pinntk.problem.shapes import ShapeTable
from pinntk.problem.statement import Statement, expressions, read_term, require_within_limits
from pinntk.problem.table_checks import require_fitting_tables, table_notes
from pinntk.problem.terms import Fields, LossTerm
from pinntk.util.devices import placed

_HELD_OUT_DRAW = 2**31


class HeldOut(NamedTuple):
    """The `tied` terms stay at their training points. The `unchecked` among them say why."""

    terms: list[LossTerm]
    tied: list[str]
    unchecked: dict[str, str]

    @property
    def notes(self) -> list[str]:
        return [
            f"The term {name} could not be checked between its training points, so its held-out "
            f"loss is that of training and an error may hide there: {cause}."
            for name, cause in self.unchecked.items()
        ]


class Problem:
    """`terms` are the loss terms, in the order of `stated`, in the precision in force."""

    def __init__(
        self,
        domain: Mapping[str, tuple[Formula, Formula]],
        stated: Mapping[str, Term],
        fields: Sequence[str] = ("u",),
        definitions: Mapping[str, Formula | Interpolated] | None = None,
        exact: Mapping[str, Any] | None = None,
        unknowns: Mapping[str, float] | None = None,
        sampling_seed: int = 0,
        ansatz: Mapping[str, Any] | None = None,
        shapes: Mapping[str, ShapeTable] | None = None,
        region: str | None = None,
    ) -> None:
        definitions, self._exact, self.fields = definitions or {}, exact or {}, tuple(fields)
        self.unknowns = {name: placed(np.float64(v)) for name, v in (unknowns or {}).items()}
        _check_names(domain=domain, fields=fields, define=definitions, unknowns=self.unknowns)
        self._ansatz = ansatz or {}
        _check_fields(fields, exact=self._exact, ansatz=self._ansatz)
        formulas = {name: f for name, f in self._exact.items() if not callable(f)}
        tables = [term.points for term in stated.values() if isinstance(term.points, DataTable)]
        self.scope = Scope(
            list(domain),
            fields,
            _interpolated("define", definitions, list(domain), fields),
            list(self.unknowns),
            _interpolated("exact", formulas, list(domain), fields),
            [header for table in tables for header in table.columns],
        )
        self.scope.seeks_cuts = bool(stated)  # with no terms, it only gives values at points
        self.box = read_box(domain, self.scope)
        self._table_notes: list[str] = []
        if stated:  # a stored model is evaluated without terms, whatever its study is refused for
            tabulated = definitions, self._exact, self.box.bounds, self.fields
            require_fitting_tables(*tabulated)
            self._table_notes = table_notes(*tabulated)
        self.region = read_region(region, shapes or {}, self.box, self.scope)
        self.scope.encloses = self.region.encloses
        for name in definitions:
            self.scope.named(name)
        self._solutions = [self.scope.exact(self.fields.index(name)) for name in formulas]
        known = {part.interpolant for f in self._solutions for part in f.atoms(Tabulated)}
        self._scattered = sorted((t for t in known if t.scattered), key=lambda t: t.label)
        self.stated, self._definitions = dict(stated), list(definitions)
        self.sampling_seed = sampling_seed
        self.statements = {
            name: read_term(name, term, self.scope, self.region, definitions)
            for name, term in stated.items()
        }
        self._check_shapes()
        counted = [(self.statements[name], term.points) for name, term in stated.items()]
        require_within_limits(counted, self.scope, self.box, bool(ansatz))
        places = {name: self.placed(name, term) for name, term in stated.items()}
        self.terms = [self.term_at(name, *where) for name, where in places.items()]
        self.exact_points = [points for points, _, _ in places.values()]  # in double precision

    def _check_shapes(self) -> None:
        """Checks shapes that the user has stated for these terms.

        A stored model is evaluated without terms, and another framework has its own geometry.
        """
        foreign = any(isinstance(term.equation, Foreign) for term in self.stated.values())
        if isinstance(self.region, Carved) and self.stated and not foreign:
            parts = (part for one in self.statements.values() for part in one.parts or ())
            require_sound_shapes(self.region, {part for part in parts if isinstance(part, str)})

    @property
    def notes(self) -> list[str]:
        """What a reader of any result should know about its terms and its points."""
        trained = np.concatenate(self.exact_points)
        notes = rounding_notes(trained, self.box) + self._table_notes
        if self._scattered:
            notes += reference_notes(self._scattered, self.test_points(), trained, self.box)
        return self.layer_notes + notes

    @functools.cached_property
    def layer_notes(self) -> list[str]:
        """Warnings of coefficients that step outside the divergence, where no flux is matched."""
        points = dict(zip(self.stated, self.exact_points, strict=True))
        return layer_notes(self.scope, list(self.statements.values()), points)

    @property
    def sites(self) -> np.ndarray:
        """For each atom of the terms' rows, a number for its point as it was before rounding."""
        sides = [
            [np.tile(half, (term.pointwise.equations, 1)) for half in np.split(x, 1 + term.paired)]
            for term, x in zip(self.terms, self.exact_points, strict=True)
        ]
        partners = [half for side in sides for half in side[1:]]
        return sites(np.concatenate([side[0] for side in sides] + partners), self.box)

    @functools.cached_property
    def definitions(self) -> list[str]:
        """The defined names, without those whose table covers only a part of the domain."""

        def covers(name: str) -> bool:
            parts = self.scope.components(name)
            return not any(np.isnan(t.function(x)).any() for t, x in self._tables(parts, points))

        points = self.test_points()
        return list(filter(covers, self._definitions))

    @functools.cached_property
    def held_out(self) -> HeldOut:
        """The terms at points that are not trained on, where they have such points."""
        found, dimension = HeldOut([], self._tied(), {}), len(self.box.names)
        for (name, term), trained in zip(self.stated.items(), self.terms, strict=True):
            free = dimension - bool(term.on or term.periodic)
            count = 512 if dimension == 1 else 320 if free == 1 else 2400
            if isinstance(term.points, int | dict):
                term = term.changed(points=count, sampling="sobol")
            elif term.has_own_points and name not in found.tied:
                fresh = between(np.asarray(trained.points, float), count, self.box)
                fresh = np.clip(fresh, self.box.low, self.box.high)
                term = term.changed(points=fresh[self.region.holds(fresh)])
            try:
                found.terms.append(self._term(name, term, _HELD_OUT_DRAW))
            except InputError as error:
                found.terms.append(trained)
                found.tied.append(name)
                found.unchecked[name] = cause_of(error)
        return found

    def _tied(self) -> list[str]:
        """The terms that hold at the user's own points only: data, and conditions.

        An equation of the highest order that names no column also holds between its points.
        """
        orders = {term.name: multi.order(term.pointwise.indices) for term in self.terms}

        def holds_between(term: LossTerm) -> bool:
            stated, symbols = self.stated[term.name], self.statements[term.name].symbols
            local = stated.on or stated.periodic or stated.normals is not None
            local = local or bool(symbols & {*self.scope.columns, *self.scope.normals})
            inside = not self.region.on_edge(np.asarray(term.points, float)).all()
            leading = orders[term.name] == max(orders.values()) > 0
            return leading and inside and len(term.points) >= 3 and not local

        own = [term for term in self.terms if self.stated[term.name].has_own_points]
        return [term.name for term in own if not holds_between(term)]

    def state(self, formulas: Mapping[str, Any]) -> Fields:
        """The fields as a JAX function of the point, from a formula or a function for each."""
        _check_fields(self.fields, about=formulas)
        coordinates = list(self.scope.coordinates.values())

        def read(name: str) -> Callable[[Array], Any]:
            given = formulas.get(name)
            if callable(given):
                return given
            with located(f"about.{name}"):
                if given is None:
                    raise InputError("every field needs a formula")
                expression = self.scope.scalar(given)
                if expression.free_symbols - set(coordinates):
                    raise InputError("it may depend on the coordinates only")
                if expression.has(Tabulated):  # JAX would step over its kinks and past its ends
                    for term in (term for term in self.terms if not term.pointwise.linear):
                        axes = map(multi.to_axes, term.pointwise.indices)
                        needed = [self.scope.derivative(expression, each) for each in axes]
                        pointwise.tabulate(self.scope, needed, np.asarray(term.points, float))
            return lambda x: evaluate(
                expression, dict(zip(coordinates, x, strict=True)), jnp, jax.scipy.special
            )

        parts = [read(name) for name in self.fields]
        return jax.tree_util.Partial(
            lambda x: jnp.stack([jnp.reshape(f(x), ()) + 0 * x[0] for f in parts])
        )

    @property
    def linear(self) -> bool:
        return all(term.pointwise.linear for term in self.terms)

    def with_unknowns(self, values: Mapping[str, Array]) -> "Problem":
        other = copy.copy(self)
        other.unknowns = self.unknowns | dict(values)
        return other

    @property
    def local(self) -> bool:
        """Whether some term is known only to first order about the network."""
        return any(getattr(term.equation, "local", False) for term in self.stated.values())

    def rows(self, operator: str | functions.Operator, points: Any) -> tuple[Functionals, Array]:
        """Rows L and offsets c, such that a linear formula or `operator(u, x)` is L u + c."""
        points = self._own_points(points)
        stated = operator if callable(operator) else expressions([operator], self.scope)
        term = self._at(Statement("operator", stated), points, self.region.normals(points, None))
        if not term.pointwise.linear:
            raise InputError("the operator must be linear in the fields")
        rows, targets = term.linearise()
        return rows, -targets

    def solution_term(self, points: Points) -> LossTerm:
        """A term whose residuals are the fields at `points`, by field and then by point."""
        return self._at(Statement("solution", expressions(self.fields, self.scope)), points, None)

    def term_of(self, formulas: list[sympy.Expr], points: Points) -> LossTerm:
        """The same for any formulas."""
        statement = Statement("formulas", formulas)
        on_walls = statement.symbols & set(self.scope.normals)
        return self._at(statement, points, self.region.normals(points, None) if on_walls else None)

    def test_points(self) -> Points:
        """Where solutions are shown and errors measured: a scattered reference's own points, or
        else points apart from those of training."""
        if (points := own_points(self._scattered, self.region)) is None:
            inside = [term for term in self.stated.values() if not (term.on or term.periodic)]
            own = inside and all(term.has_own_points for term in inside)
            points = self.region.test_points(np.concatenate(self.exact_points) if own else None)
        # A reference on cell centres or a periodic grid stops just short of the domain's edge.
        rim = np.zeros(len(points), bool)
        for table, at in self._tables(self._solutions, points):
            if (beyond := np.isnan(table.function(at))).any():
                rim |= beyond & table.near(at)
        return points if rim.all() else points[~rim]

    def exact(self, points: Points) -> Float[np.ndarray, "fields points"] | None:
        """The exact solution, with NaN for a field that has none; None if no field has one."""
        if not self._exact:
            return None
        values = np.full((len(self.fields), len(points)), np.nan)
        for name, given in self._exact.items():
            field = self.fields.index(name)
            with located(f"exact.{name}"):
                if isinstance(given, OnHost):
                    column = given(points)
                elif callable(given):
                    column = np.asarray(jax.vmap(given)(jnp.asarray(points)))
                    if column.size != len(points) or np.iscomplexobj(column):
                        raise InputError("the function must give one real number at each point")
                else:
                    column = pointwise.tabulate(self.scope, [self.scope.exact(field)], points)
                functions.require_finite(column, points, self.box.names)
            values[field] = column.ravel()
        return values

    def _term(self, name: str, term: Term, draw: int = 0) -> LossTerm:
        return self.term_at(name, *self.placed(name, term, draw))

    def placed(
        self, name: str, term: Term, draw: int = 0
    ) -> tuple[Points, Points | None, pointwise.Columns]:
        """A term's points, their normals, and the columns that it names."""
        statement = self.statements[name]
        columns: pointwise.Columns = {}
        with located(f"terms.{name}.points"):
            # Seeded by its name, so that no term moves when another is added or changed.
            random = np.random.default_rng([self.sampling_seed, zlib.crc32(name.encode()), draw])
            how = term.points, term.sampling, random
            if isinstance(term.points, DataTable):
                points, columns = statement.from_table(term.points, self.scope, self.region)
            elif isinstance(term.points, list):
                points = self._own_points(term.points)
            elif term.periodic is not None:
                points = self.region.sample_pairs(self.box.axis(term.periodic), *how)
            else:
                points, normals = self.region.sample(statement.parts, *how)
            if term.has_own_points:
                normals = self.region.normals(points, statement.parts)
        if term.has_own_points:
            with located(f"terms.{name}.normals"):
                normals = own_normals(term, statement, self.scope, points, normals)
        if term.periodic is not None:
            axis = self.box.axis(term.periodic)
            partners = points.copy()
            partners[:, axis] = self.box.high[axis]
            with located(f"terms.{name}.points: at the high end of {term.periodic}"):
                self.region.require_inside(partners)
            points, normals = np.concatenate([points, partners]), None
            columns = {key: np.tile(column, 2) for key, column in columns.items()}
        return points, normals, columns

    def term_at(
        self, name: str, points: Points, normals: Points | None, columns: pointwise.Columns
    ) -> LossTerm:
        statement = self.statements[name]
        with located(f"terms.{name}.{'match' if statement.paired else 'equation'}"):
            term = self._at(statement, points, normals, columns)
            scale = self.gains(points) if self._ansatz else None
        return dataclasses.replace(term, gains=scale)

    def gains(self, points: Points) -> Float[Array, "points fields"]:
        """The slopes of the fields in the network's outputs, which an ansatz sets."""
        return gains(self._ansatz, self.scope, points)

    def bare(self, name: str) -> LossTerm:
        """A term as a function of the fields, without the ansatz."""
        if not self._ansatz:
            return self.terms[list(self.stated).index(name)]
        where = self.placed(name, self.stated[name])
        return self._at(self.statements[name], *where, with_ansatz=False)

    def _tables(
        self, formulas: Sequence[sympy.Expr], points: Points
    ) -> list[tuple[Interpolant, Points]]:
        """The interpolants in `formulas`, each with `points` in its own coordinates."""
        tables = {part.interpolant for f in formulas for part in f.atoms(Tabulated)}
        return [(table, points[:, list(map(self.box.axis, table.names))]) for table in tables]

    def _at(
        self,
        statement: Statement,
        points: Points,
        normals: Points | None,
        columns: pointwise.Columns | None = None,
        with_ansatz: bool = True,
    ) -> LossTerm:
        stated, right = statement.residuals, statement.right
        if isinstance(stated, Foreign):
            rule = stated.at(points, self.unknowns)
        elif callable(stated):
            arguments = len(self.fields), normals, self.unknowns, self.box.time
            rule = functions.from_function(stated, points, *arguments)
        else:
            rule = pointwise.from_expressions(self.scope, stated, points, normals, columns)
        if right:
            if len(right) not in (1, rule.equations):
                raise InputError(f"rhs gives {len(right)} values for {rule.equations} equation(s)")
            values = pointwise.tabulate(self.scope, list(right), points, normals, columns)
            functions.require_finite(values, points, self.box.names)
            rule = pointwise.minus(rule, values)
        if self._ansatz and with_ansatz:
            rule = constrained(rule, self._ansatz, self.scope, points)
        if rule.linear or not callable(stated):
            functions.require_finite(rule.data, points, self.box.names)
        weight = placed(np.float64(statement.weight))
        return LossTerm(placed(points), rule, weight, statement.name, statement.paired)

    def _own_points(self, given: Any) -> Points:
        points, names = np.array(given, float), self.box.names
        points = points[:, None] if points.ndim == 1 and len(names) == 1 else points
        if points.ndim != 2 or points.shape[1] != len(names):
            raise InputError(f"expected a list of points, each as [{', '.join(names)}]")
        self.region.require_inside(points)
        return points


def _interpolated(
    table: str, given: Mapping[str, Any], coordinates: list[str], fields: Sequence[str]
) -> dict[str, Any]:
    formulas = dict(given)
    for name, formula in given.items():
        if isinstance(formula, Interpolated):
            with located(f"{table}.{name}"):
                formulas[name] = formula.interpolant(name, f"{table}.{name}", coordinates, fields)
    return formulas


def _check_fields(fields: Sequence[str], **tables: Mapping[str, Any]) -> None:
    for table, names in tables.items():
        if stray := [name for name in names if name not in fields]:
            raise InputError(f"{table}.{stray[0]}: not one of the fields {', '.join(fields)}")


def _check_names(**tables: Any) -> None:
    seen: dict[str, str] = {}
    for table, names in tables.items():
        for name in names:
            if not is_name(name):
                raise InputError(f"{table}: {name!r} cannot be a name; use letters, digits and _")
            if name in seen:
                raise InputError(f"{table}: the name {name!r} is already used in {seen[name]}")
            seen[name] = table
