"""What drives a problem: the residuals of its terms when the fields are zero or constant."""

from typing import cast

import jax
import numpy as np
import sympy

from pinntk.errors import InputError
from pinntk.operators.pointwise import Unknowns
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply

_NUDGE = 16  # rounding errors, by which a point is moved to measure a formula's round-off
_MARGIN = 100  # times that round-off, which a forcing must exceed


def is_homogeneous(problem: Problem) -> bool:
    """Whether fields of zero meet every term, at its training points and between them.

    A forcing is compared with its own round-off, so the answer does not depend on units.
    """
    pairs = zip(problem.terms, problem.held_out.terms, strict=True)
    # Linear terms come first, since their forcing is known without compiling anything.
    for trained, held_out in sorted(pairs, key=lambda pair: not pair[0].pointwise.linear):
        largest = np.max([np.abs(_forcing(problem, term)).max() for term in (trained, held_out)])
        if largest == 0:
            if _has_an_unseen_source(problem, trained.name):
                return False
        elif not largest <= _MARGIN * _round_off(problem, trained.name):
            return False
    return True


def sources(problem: Problem, name: str) -> list[sympy.Expr]:
    """The residuals of a term's formulas for fields of zero and unknowns of one, if they vary."""
    scope = problem.scope
    formulas = cast(list[sympy.Expr], problem.statements[name].residuals)
    given = dict.fromkeys([*scope.field_symbols, *scope.summed], sympy.S.Zero)
    given |= dict.fromkeys(scope.unknowns.values(), sympy.S.One)
    at_zero = [formula.xreplace(given) for formula in formulas]
    return [part for part in at_zero if not (part.is_number or part.has(sympy.zoo, sympy.nan))]


def of_constants(terms: list[LossTerm], unknowns: Unknowns, fields: np.ndarray) -> list[np.ndarray]:
    """The residuals of each equation of each term, for fields that are these constants."""
    found = cheaply(_of_constants, terms, unknowns, fields.astype(float_type()))
    pairs = zip(terms, found, strict=True)
    return [row for term, r in pairs for row in np.asarray(r, np.float64).reshape(-1, term.count)]


@jax.jit
def _of_constants(terms: list[LossTerm], unknowns: Unknowns, fields: jax.Array) -> list[jax.Array]:
    return [term.residuals(lambda x: fields, unknowns) for term in terms]


def _has_an_unseen_source(problem: Problem, name: str) -> bool:
    """Whether a term that is unforced at all its points still states a source inside the domain."""
    stated = problem.stated[name]
    if stated.on or stated.periodic or stated.has_own_points or callable(stated.equation):
        return False
    return bool(sources(problem, name))


def _forcing(problem: Problem, term: LossTerm) -> np.ndarray:
    if not term.pointwise.linear:
        return -np.asarray(term.linearise(None, problem.unknowns)[1])
    offsets = np.asarray(term.pointwise.data[1])
    if problem.statements[term.name].paired:
        return offsets - np.asarray(term.sums[0].summands.data[1])
    return offsets


def _round_off(problem: Problem, name: str) -> float:
    """The largest change of a term's forcing between points that are a few rounding errors apart.

    A forcing that is nothing but round-off, as sin(πx) is at x = 1, changes by its own size or
    more. Both sets of points are moved, since a step may lie exactly on the stated ones.
    """
    points, normals, columns = problem.placed(name, problem.stated[name])
    ends = np.array([problem.box.low, problem.box.high])
    # Formulas are evaluated in double precision, whatever the precision in force.
    precision = float_type() if callable(problem.stated[name].equation) else np.dtype("float64")
    inwards = np.sign(ends.mean(axis=0) - points)
    nudge = _NUDGE * np.finfo(precision.name).eps * np.abs(ends).max(axis=0) * inwards
    try:
        near, far = (
            _forcing(problem, problem.term_at(name, points + times * nudge, normals, columns))
            for times in (1, 2)
        )
    except InputError:  # the term is known at its own points only
        return 0.0
    return float(np.abs(far - near).max())
