"""From the stated domain, definitions and terms to loss terms at points."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.errors import InputError, located
from pinntk.operators import functions, pointwise
from pinntk.operators.ansatz import constrained
from pinntk.operators.expressions import evaluate
from pinntk.operators.formulas import Formula, Scope
from pinntk.operators.functionals import Functionals
from pinntk.operators.syntax import is_name
from pinntk.problems.description import Term
from pinntk.problems.domain import Box, Face
from pinntk.problems.sampling import Points, held_out, sample
from pinntk.problems.terms import Fields, LossTerm

_HELD_OUT_DRAW = 2**31


class Problem:
    """`terms` are the loss terms, in the order of `stated`, in the precision in force."""

    def __init__(
        self,
        domain: Mapping[str, tuple[Formula, Formula]],
        stated: Mapping[str, Term],
        fields: Sequence[str] = ("u",),
        definitions: Mapping[str, Formula] | None = None,
        exact: Mapping[str, Any] | None = None,
        unknowns: Mapping[str, float] | None = None,
        sampling_seed: int = 0,
        ansatz: Mapping[str, Any] | None = None,
    ) -> None:
        definitions, self._exact, self.fields = definitions or {}, exact or {}, tuple(fields)
        self.unknowns = {name: jnp.asarray(np.float64(v)) for name, v in (unknowns or {}).items()}
        _check_names(domain=domain, fields=fields, define=definitions, unknowns=self.unknowns)
        self._ansatz = ansatz or {}
        _check_fields(fields, exact=self._exact, ansatz=self._ansatz)
        formulas = {name: f for name, f in self._exact.items() if not callable(f)}
        self.scope = Scope(list(domain), fields, definitions, list(self.unknowns), formulas)
        self.box = _box(domain, self.scope)
        for name in definitions:
            self.scope.named(name)
        for name in formulas:
            self.scope.exact(self.fields.index(name))
        self.stated, self.definitions = dict(stated), list(definitions)
        self.sampling_seed = sampling_seed
        self.terms = [self._term(name, term) for name, term in stated.items()]

    def redrawn(self, draw: int) -> list[LossTerm]:
        """The terms at as many new points. A user's own points stay, and a grid becomes Sobol."""
        return [
            self._term(
                name,
                term.changed(sampling="random" if term.sampling == "random" else "sobol"),
                draw,
            )
            for name, term in self.stated.items()
        ]

    def held_out(self) -> list[LossTerm]:
        """The terms at points that are not trained on, where the points are not the user's own."""
        terms, dimension = [], len(self.box.names)
        for name, term in self.stated.items():
            if isinstance(term.points, int | dict):
                free = dimension - bool(term.on or term.periodic)
                count = 512 if dimension == 1 else 128 if free == 1 else max(800, 4 * dimension)
                term = term.changed(points=count, sampling="sobol")
            terms.append(self._term(name, term, _HELD_OUT_DRAW))
        return terms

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

    def rows(self, operator: str | functions.Operator, points: Any) -> tuple[Functionals, Array]:
        """Rows L and offsets c, such that a linear formula or `operator(u, x)` is L u + c."""
        points = self._own_points(points)
        stated = operator if callable(operator) else [operator]
        term = self._at("operator", stated, points, self.box.normals(points, None), equations=False)
        if not term.pointwise.linear:
            raise InputError("the operator must be linear in the fields")
        rows, targets = term.linearise()
        return rows, -targets

    def solution_term(self, points: Points) -> LossTerm:
        """A term whose residuals are the fields at `points`, by field and then by point."""
        return self._at("solution", self.fields, points, None, equations=False)

    def solution_rows(self, points: Points) -> Functionals:
        return self.solution_term(points).linearise()[0]

    def test_points(self) -> Points:
        """Where solutions are shown and errors measured, apart from the training points."""
        inside = [term for term in self.stated.values() if not (term.on or term.periodic)]
        own = inside and all(isinstance(term.points, list) for term in inside)
        cloud = np.concatenate([np.asarray(term.points) for term in self.terms]) if own else None
        return held_out(self.box, cloud)

    def exact(self, points: Points) -> Float[np.ndarray, "fields points"] | None:
        """The exact solution, with NaN for a field that has none; None if no field has one."""
        if not self._exact:
            return None
        values = np.full((len(self.fields), len(points)), np.nan)
        for name, given in self._exact.items():
            field = self.fields.index(name)
            with located(f"exact.{name}"):
                if callable(given):
                    column = np.asarray(jax.vmap(given)(jnp.asarray(points)))
                    if column.size != len(points) or np.iscomplexobj(column):
                        raise InputError("the function must give one real number at each point")
                else:
                    column = pointwise.tabulate(self.scope, [self.scope.exact(field)], points)
                functions.require_finite(column, points, self.box.names)
            values[field] = column.ravel()
        return values

    def _term(self, name: str, term: Term, draw: int = 0) -> LossTerm:
        with located(f"terms.{name}.weight"):
            weight = self.scope.constant(term.weight)
            if not weight > 0:
                raise InputError(f"it must be positive, not {weight:g}")
        faces = None
        if term.on is not None:
            with located(f"terms.{name}.on"):
                faces = self.box.faces(term.on, self.scope)
        if term.periodic is not None:
            with located(f"terms.{name}.periodic"):
                faces = [Face(self.box.axis(term.periodic), high=False)]
        with located(f"terms.{name}.points"):
            if isinstance(term.points, list):
                points = self._own_points(term.points)
                normals = self.box.normals(points, faces)
            else:
                # Seeded by its name, so that no term moves when another is added or changed.
                random = np.random.default_rng(
                    [self.sampling_seed, zlib.crc32(name.encode()), draw]
                )
                points, normals = sample(self.box, faces, term.points, term.sampling, random)
        if term.periodic is None:
            with located(f"terms.{name}.equation"):
                stated = (
                    _minus(term.equation, term.rhs) if callable(term.equation) else term.equation
                )
                return self._at(name, stated, points, normals, weight)
        axis = self.box.axis(term.periodic)
        partners = points.copy()
        partners[:, axis] = self.box.high[axis]
        with located(f"terms.{name}.match"):
            both, matched = np.concatenate([points, partners]), term.match or self.fields
            return self._at(name, matched, both, None, weight, equations=False, paired=True)

    def _at(
        self,
        name: str,
        stated: Sequence[str] | functions.Operator,
        points: Points,
        normals: Points | None,
        weight: float = 1.0,
        *,
        equations: bool = True,
        paired: bool = False,
    ) -> LossTerm:
        if callable(stated):
            arguments = len(self.fields), normals, self.unknowns, self.box.time
            rule = functions.from_function(stated, points, *arguments)
        else:
            read = self.scope.residuals if equations else self.scope.components
            expressions = []
            for text in stated:
                expressions += (parts := read(text))
                live = {*self.scope.field_symbols, *self.scope.unknowns.values()}
                if not any(part.free_symbols & live for part in parts):
                    raise InputError(
                        f"{text!r} involves none of the fields {', '.join(self.fields)}"
                    )
            rule = pointwise.from_expressions(self.scope, expressions, points, normals)
        if self._ansatz:
            rule = constrained(rule, self._ansatz, self.scope, points)
        if rule.linear or not callable(stated):
            functions.require_finite(rule.data, points, self.box.names)
        return LossTerm(jnp.asarray(points), rule, jnp.asarray(np.float64(weight)), name, paired)

    def _own_points(self, given: Any) -> Points:
        points, names = np.array(given, float), self.box.names
        points = points[:, None] if points.ndim == 1 and len(names) == 1 else points
        if points.ndim != 2 or points.shape[1] != len(names):
            raise InputError(f"expected a list of points, each as [{', '.join(names)}]")
        self.box.require_inside(points)
        return points


def _minus(operator: functions.Operator, rhs: float | Callable[[Array], Any]) -> functions.Operator:
    def residual(u: Any, x: Array, normal: Array, unknowns: Any, time: int | None) -> Array:
        left = functions.call(operator, u, x, normal=normal, unknowns=unknowns, time=time)
        right = jnp.ravel(jnp.asarray(rhs(x) if callable(rhs) else rhs))
        if right.size not in (1, left.size):
            raise InputError(f"rhs gives {right.size} values for {left.size} equation(s)")
        return left - right

    return residual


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


def _box(domain: Mapping[str, tuple[Formula, Formula]], scope: Scope) -> Box:
    for name, ends in domain.items():
        with located(f"domain.{name}"):
            low, high = map(scope.constant, ends)
            if not low < high:
                raise InputError(f"the low end, {low:g}, must be below the high end, {high:g}")
        scope.box[scope.coordinates[name]] = low, high
    return Box(tuple(domain), *np.array(list(scope.box.values())).T)
