"""A problem: a space, and the loss terms that a study states, placed at their points."""

import copy
import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.data.table import DataTable
from pinntk.errors import InputError, cause_of, located, suggestion
from pinntk.geometry.region import Region
from pinntk.geometry.sampling import Points, between
from pinntk.operators import indices as multi
from pinntk.operators import pointwise
from pinntk.operators.expressions import evaluate
from pinntk.operators.foreign import Foreign
from pinntk.operators.formulas import Formula
from pinntk.operators.interpolation import Tabulated
from pinntk.operators.syntax import parse
from pinntk.problem.description import Term
from pinntk.problem.exact import ExactSolution, reference_notes
from pinntk.problem.joint_checks import joint_notes, require_joined
from pinntk.problem.layers import layer_notes
from pinntk.problem.normals import own_normals
from pinntk.problem.parts import with_small_parts
from pinntk.problem.rounding import rounding_notes, sites
from pinntk.problem.shape_checks import require_sound_shapes, tiny_shape_notes
from pinntk.problem.space import SPACE_TABLES, Space
from pinntk.problem.statement import read_term, require_within_limits
from pinntk.problem.table_checks import data_notes, require_fitting_tables, table_notes
from pinntk.problem.terms import Fields, LossTerm
from pinntk.problem.value_units import require_agreeing_units, unit_notes, units_in_use

_HELD_OUT_DRAW = 2**31  # a number that no draw of training points reaches
# Held-out points of a term: in a problem of one coordinate, on a curve, and on anything larger.
_IN_ONE_DIMENSION, _ON_A_CURVE, _ELSEWHERE = 512, 320, 2400
_OF_TOTALS = 64  # such as a mass at each time
_NODES = 40_000  # that the held-out points of a term would have under the quadrature of training


class HeldOut(NamedTuple):
    """A problem's loss terms at points that are not trained on.

    The terms named in `fixed` have no other points than those of training. `unchecked` has those
    of them that could not be evaluated elsewhere, each with the cause.
    """

    terms: list[LossTerm]
    fixed: list[str]
    unchecked: dict[str, str]

    @property
    def notes(self) -> list[str]:
        """A warning for each term that could not be checked between its training points."""
        return [
            f"The term {name} could not be checked between its training points, so its held-out "
            f"loss is that of training and an error may hide there: {cause}."
            for name, cause in self.unchecked.items()
        ]


class Problem:
    """The loss terms of a PDE problem at their training points, in the precision in force.

    `stated` has each term as the user wrote it, `statements` has it with its formulas read, and
    `terms` has it at its points, all in one order. The other `tables` are those of `Space`.
    `exact(points)` gives the exact solution, if one is stated. `lowest` names the unknown, if
    any, of which the lowest value is sought.
    """

    _fineness = 0  # of the quadrature that training uses

    def __init__(
        self,
        domain: Mapping[str, tuple[Formula, Formula]],
        stated: Mapping[str, Term],
        *positional: Any,
        sampling_seed: int = 0,
        lowest: str | None = None,
        **tables: Any,
    ) -> None:
        keys = "fields define exact unknowns sampling_seed ansatz shapes region".split()  # noqa
        tables |= dict(zip(keys, positional, strict=False))
        sampling_seed = tables.pop("sampling_seed", sampling_seed)
        data = [term.points for term in stated.values() if isinstance(term.points, DataTable)]
        columns = [header for table in data for header in table.columns]
        self.space = space = Space(domain, columns=columns, seeks_cuts=True, **tables)
        self.scope, self.box, self.region = space.scope, space.box, space.region
        self.fields = space.fields
        self.stated = dict(stated)
        self.sampling_seed, self.lowest = sampling_seed, lowest
        require_fitting_tables(space.define, space.exact, self.box.bounds, self.fields)
        self.exact = ExactSolution(space)
        self.statements = {
            name: read_term(name, term, self.scope, self.region, space.define, space.pieces)
            for name, term in stated.items()
        }
        if shapes := self._shapes_to_check():
            require_sound_shapes(*shapes)
        require_joined(space, list(self.statements.values()))
        counted = [(self.statements[name], term.points) for name, term in stated.items()]
        require_within_limits(counted, self.scope, self.box, bool(space.ansatz))
        places = {name: self.placed(name, term) for name, term in stated.items()}
        self.terms = [self.term_at(name, *where) for name, where in places.items()]
        self.exact_points = [points for points, _, _ in places.values()]  # in double precision
        self._units = units_in_use(space, stated, self.statements)
        require_agreeing_units(self._units)

    @classmethod
    def of(cls, study: Any) -> "Problem":
        """The problem of a `Study`."""
        tables = {key: getattr(study, key) for key in SPACE_TABLES}
        tables |= {"sampling_seed": study.sampling_seed, "lowest": study.lowest}
        return cls(study.domain, study.terms, **tables)

    def _shapes_to_check(self) -> tuple[Region, set[str]] | None:
        """The region and the shapes that are named, unless another framework made the region."""
        foreign = any(isinstance(term.equation, Foreign) for term in self.stated.values())
        if foreign or not self.region.shapes:
            return None
        parts = (part for one in self.statements.values() for part in one.parts or ())
        named = {node.text for one in self.space.parts.values() for node in parse(one.on).walk()}
        named |= {*self.space.shapes_in_formulas, *(one for one in parts if isinstance(one, str))}
        return self.region, named

    @property
    def unknowns(self) -> dict[str, Array]:
        """The value of each unknown constant."""
        return self.space.unknowns

    @property
    def linear(self) -> bool:
        """Whether every term is linear in the fields, and free of unknowns."""
        return all(term.pointwise.linear for term in self.terms)

    @property
    def is_pointwise(self) -> bool:
        """Whether one network gives each field, and no term has an integral or a weak form."""
        return not (self.space.pieces or any(one.sums for one in self.statements.values()))

    @property
    def has_a_quadrature(self) -> bool:
        return any(statement.has_a_quadrature for statement in self.statements.values())

    @property
    def local(self) -> dict[str, Foreign]:
        """The equations that are known only to first order about the network, by their terms."""
        equations = {name: term.equation for name, term in self.stated.items()}
        return {name: one for name, one in equations.items() if getattr(one, "local", False)}

    @property
    def calls_back(self) -> bool:
        """Whether some term runs the code of another framework in every step."""
        equations = (term.equation for term in self.stated.values())
        return any(isinstance(one, Foreign) and not (one.linear or one.local) for one in equations)

    @property
    def notes(self) -> list[str]:
        """What a reader of any result should know about its terms and its points."""
        trained = np.concatenate(self.exact_points)
        notes = self.layer_notes + rounding_notes(trained, self.box)
        notes += table_notes(self.space.define, self.space.exact, self.box.bounds, self.fields)
        notes += data_notes(self.stated, self.box.bounds, self.fields) + unit_notes(self._units)
        if shapes := self._shapes_to_check():
            notes += tiny_shape_notes(*shapes, max(term.count for term in self.terms))
        notes += joint_notes(self.space, list(self.statements.values()))
        if self.exact.scattered:
            notes += reference_notes(self.exact.scattered, self.test_points(), trained, self.box)
        return notes

    @functools.cached_property
    def layer_notes(self) -> list[str]:
        """Warnings of coefficients that step outside the divergence, where no flux is matched."""
        points = dict(zip(self.stated, self.exact_points, strict=True))
        return layer_notes(self.scope, list(self.statements.values()), points)

    @property
    def sites(self) -> np.ndarray:
        """A label for each point that the rows read, which is shared only by true repeats."""
        firsts, partners = [], []
        for term, points in zip(self.terms, self.exact_points, strict=True):
            repeats = term.pointwise.equations, 1
            firsts.append(np.tile(points[: term.count], repeats))
            partners.append(np.tile(points[term.count :], repeats))
            if self.statements[term.name].sums:
                atoms = term.linearise(None, self.unknowns)[0].atoms
                partners.append(np.asarray(atoms.points, np.float64)[len(term) :])
        return sites(np.concatenate(firsts + partners), self.box)

    @functools.cached_property
    def definitions(self) -> list[str]:
        """The names in `[define]`, without those whose table covers only a part of the domain."""
        points = self.test_points()

        def covers(name: str) -> bool:
            tables = self.space.interpolants(self.scope.components(name), points)
            return not any(np.isnan(table.function(at)).any() for table, at in tables)

        return list(filter(covers, self.space.define))

    @functools.cached_property
    def held_out(self) -> HeldOut:
        """The terms at points that are not trained on, where they have such points.

        Their quadratures are finer than those of training, which a network can learn to cheat.
        """
        found = HeldOut([], self._with_fixed_points(), {})
        for (name, term), trained in zip(self.stated.items(), self.terms, strict=True):
            count = self._held_out_counts[name]
            if isinstance(term.points, int | dict):
                term = term.changed(points=count, sampling="sobol")
            elif term.has_own_points and name not in found.fixed:
                fresh = between(np.asarray(trained.points, float), count, self.box)
                fresh = np.clip(fresh, self.box.low, self.box.high)
                term = term.changed(points=fresh[self.region.holds(fresh)])
            try:
                points, normals, columns = self.placed(name, term, _HELD_OUT_DRAW)
                is_spread = not (term.has_own_points or self.statements[name].is_total)
                if self.space.pieces and is_spread and not (term.on or term.periodic):
                    points = with_small_parts(points, self.space.pieces, self.region)
                    normals = normals if normals is None else self.region.normals(points, None)
                found.terms.append(self.term_at(name, points, normals, columns, finer=1))
            except InputError as error:
                found.terms.append(trained)
                found.fixed.append(name)
                found.unchecked[name] = cause_of(error)
        return found

    @functools.cached_property
    def _held_out_counts(self) -> dict[str, int]:
        return {term.name: self._held_out_count(term) for term in self.terms}

    def _held_out_count(self, trained: LossTerm) -> int:
        stated, dimension = self.stated[trained.name], len(self.box.names)
        if self.statements[trained.name].is_total:
            return _OF_TOTALS
        if dimension == 1:
            return _IN_ONE_DIMENSION
        count = _ON_A_CURVE if dimension == 2 and (stated.on or stated.periodic) else _ELSEWHERE
        return max(min(count, _NODES * trained.count // trained.node_count), _ON_A_CURVE)

    def with_finer_quadrature(self) -> "Problem":
        """A copy of the problem with about twice the nodes, in training and held out alike."""
        _ = self._held_out_counts  # computed first, so that the copy has the same points
        finer = copy.copy(self)
        vars(finer).pop("held_out", None)
        finer._fineness += 1
        finer.terms = [
            finer.term_at(name, *self.placed(name, stated)) if self.statements[name].sums else term
            for term, (name, stated) in zip(self.terms, self.stated.items(), strict=True)
        ]
        return finer

    def _with_fixed_points(self) -> list[str]:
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

    def test_points(self) -> Points:
        """The points at which solutions are shown and errors are measured.

        They are those of a scattered exact solution, or else lie apart from those of training.
        """
        points = self.exact.own_points()
        if points is None:
            points = self.region.test_points(self.cloud)
        return self.exact.without_rim(points)

    @property
    def cloud(self) -> Points | None:
        """The points of all terms, if the problem is posed only among them."""
        inside = [term for term in self.stated.values() if not (term.on or term.periodic)]
        is_cloud = inside and all(term.has_own_points for term in inside)
        return np.concatenate(self.exact_points) if is_cloud else None

    def state(self, formulas: Mapping[str, Any]) -> Fields:
        """The fields as a JAX function of the point, from a formula or a function for each."""
        self.space.require_fields(about=formulas)
        parts = []
        for name in self.fields:
            given = formulas.get(name)
            with located(f"about.{name}"):
                parts.append(given if callable(given) else self._as_function(given))
        return jax.tree_util.Partial(
            lambda x: jnp.stack([jnp.reshape(f(x), ()) + 0 * x[0] for f in parts])
        )

    def _as_function(self, formula: Formula | None) -> Callable[[Array], Any]:
        if formula is None:
            raise InputError("every field needs a formula")
        coordinates = list(self.scope.coordinates.values())
        expression = self.scope.scalar(formula)
        if expression.free_symbols - set(coordinates):
            raise InputError("it may depend on the coordinates only")
        if expression.has(Tabulated):
            # JAX would step over a table's kinks and past its ends, which `tabulate` refuses.
            for term in (term for term in self.terms if not term.pointwise.linear):
                axes = map(multi.to_axes, term.pointwise.indices)
                needed = [self.scope.derivative(expression, each) for each in axes]
                pointwise.tabulate(self.scope, needed, np.asarray(term.points, float))
        return lambda x: evaluate(
            expression, dict(zip(coordinates, x, strict=True)), jnp, jax.scipy.special
        )

    def with_unknowns(self, values: Mapping[str, Array]) -> "Problem":
        """A copy of the problem in which some of the unknown constants have other values."""
        other = copy.copy(self)
        other.space = copy.copy(self.space)
        other.space.unknowns = self.unknowns | dict(values)
        return other

    def trained_at(self, points: Mapping[str, Any]) -> "Problem":
        """A copy of the problem whose named terms are at the points that the user trains on.

        Those terms still hold wherever they are stated. A periodic one takes either end's points.
        """
        terms = {term.name: term for term in self.terms}
        for name, given in points.items():
            if name not in terms:
                raise InputError(f"points: the study has no term {name!r}{suggestion(name, terms)}")
            with located(f"points[{name!r}]"):
                terms[name] = self._moved_to(name, as_points(given, self.box.names))
        moved = copy.copy(self)
        moved.terms = list(terms.values())
        moved.exact_points = [
            np.vstack([term.points, term.sums[0].places], dtype=np.float64)
            if self.statements[name].paired
            else np.asarray(term.points, np.float64)
            for name, term in terms.items()
        ]
        return moved

    def _moved_to(self, name: str, points: Points) -> LossTerm:
        stated, statement = self.stated[name], self.statements[name]
        if statement.symbols & set(self.scope.columns):
            raise InputError("this term reads columns of its own table, so give the points there")
        normals = None
        if stated.periodic:
            ends = np.repeat(self.box.bounds[stated.periodic], len(points))
            points = np.tile(points, (2, 1))
            points[:, self.box.axis(stated.periodic)] = ends
        elif not isinstance(stated.equation, Foreign):
            points = (statement.joint or self.region).snapped(points, statement.parts)
            self.region.require_inside(points)
            normals = (statement.joint or self.region).normals(points, statement.parts)
        return self.term_at(name, points, normals, {})

    def placed(
        self, name: str, term: Term, draw: int = 0
    ) -> tuple[Points, Points | None, pointwise.Columns]:
        """A term's points in the numbered `draw`, their normals, and the columns that it names."""
        statement = self.statements[name]
        columns: pointwise.Columns = {}
        where = statement.joint or self.region
        if statement.has_one_row and not term.has_own_points:
            term = term.changed(points=1, sampling="sobol")
        with located(f"terms.{name}.points"):
            # Seeded by its name, so that no term moves when another is added or changed.
            random = np.random.default_rng([self.sampling_seed, zlib.crc32(name.encode()), draw])
            how = term.points, term.sampling, random
            if isinstance(term.points, DataTable):
                points, columns = statement.from_table(term.points, self.scope, self.region)
            elif isinstance(term.points, list):
                points = self.space.points_inside(term.points)
                points = statement.joint.snapped(points, None) if statement.joint else points
            elif term.periodic is not None:
                points = self.region.sample_pairs(self.box.axis(term.periodic), *how)
            else:
                points, normals = where.sample(statement.parts, *how)
            if term.has_own_points:
                normals = where.normals(points, statement.parts)
        if term.has_own_points:
            with located(f"terms.{name}.normals"):
                normals = own_normals(term, statement, self.scope, points, normals)
        if term.periodic is not None:
            axis = self.box.axis(term.periodic)
            partners = points.copy()
            partners[:, axis] = self.box.high[axis]
            with located(f"terms.{name}.points: at the high end of {term.periodic}"):
                self.region.require_inside(partners)
            points = np.concatenate([points, partners])
            normals = None
            columns = {key: np.tile(column, 2) for key, column in columns.items()}
        return points, normals, columns

    def term_at(
        self,
        name: str,
        points: Points,
        normals: Points | None,
        columns: pointwise.Columns,
        finer: int = 0,
    ) -> LossTerm:
        """The stated term of this name at these points, with its nodes doubled `finer` times."""
        statement, fineness = self.statements[name], self._fineness + finer
        with located(f"terms.{name}.{'match' if statement.paired else 'equation'}"):
            term = self.space.term(statement, points, normals, columns, fineness=fineness)
            gains = self.space.gains(points[: term.count]) if self.space.ansatz else None
        return dataclasses.replace(term, gains=gains)

    def bare(self, name: str) -> LossTerm:
        """A term as a function of the fields themselves, without the ansatz."""
        if not self.space.ansatz:
            return self.terms[list(self.stated).index(name)]
        where = self.placed(name, self.stated[name])
        return self.space.term(self.statements[name], *where, with_ansatz=False)

    def solution_term(self, points: Points) -> LossTerm:
        """A term whose residuals are the fields at `points`, by field and then by point."""
        return self.space.solution_term(points)


def as_points(given: Any, names: tuple[str, ...]) -> Points:
    """A user's points as [count, coordinates], in double precision.

    They may be an array, a tensor, or a tuple with one of those for each coordinate.
    """
    is_listed = isinstance(given, tuple | list) and len(given) == len(names)
    try:
        if is_listed and all(_is_a_column(part, len(names)) for part in given):
            given = np.column_stack([np.ravel(_as_array(part)) for part in given])
        points = _as_array(given)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim == 1 and len(names) == 1:
        points = points[:, None]
    if points.shape[1:] != (len(names),) or not points.size or not np.isfinite(points).all():
        raise InputError(
            f"expected finite numbers of shape [count, {len(names)}]: {', '.join(names)}"
        )
    return points


def _as_array(given: Any) -> np.ndarray:
    plain = given.detach().cpu().double().numpy() if hasattr(given, "detach") else given
    return np.array(plain, np.float64)


def _is_a_column(part: Any, dimension: int) -> bool:
    """Whether one of so many parts of a user's points has a coordinate of each, and is no point."""
    return hasattr(part, "detach") or (hasattr(part, "shape") and part.shape != (dimension,))
