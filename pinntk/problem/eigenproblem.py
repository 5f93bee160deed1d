"""What sets an eigenvalue problem apart: the signs that no term fixes, and its normalisation.

Both are found by giving the terms random values for the fields, and then multiples of those.
"""

import itertools
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from pinntk.errors import InputError, suggestion
from pinntk.problem.problem import Problem
from pinntk.problem.terms import LossTerm
from pinntk.util.devices import placed
from pinntk.util.precision import float_type
from pinntk.util.sampling import sample

_PROBED_POINTS = 32
_MOST_FIELDS = 6  # of which every choice of signs is tried
_FACTOR = -2.7

_Probe = Callable[[Float[np.ndarray, " fields"] | float, float], np.ndarray]


def free_signs(problem: Problem) -> Float[np.ndarray, "choices fields"]:
    """The choices of a sign for each field that turn a solution into another. The first is all +.

    There are others only in a problem that is normalised by an integral, such as that of u².
    """
    count, found = len(problem.fields), [np.ones(len(problem.fields))]
    totals = (term for term in problem.terms if problem.statements[term.name].is_total)
    if all(term.pointwise.linear for term in totals):
        return np.array(found)
    probes = [_probe(term, problem) for term in problem.terms]
    outputs = _probe(problem.solution_term(problem.test_points()[:_PROBED_POINTS]), problem)
    choices = itertools.product((1, -1), repeat=count) if count <= _MOST_FIELDS else [[-1] * count]
    for signs in (np.array(signs, float) for signs in choices if min(signs) < 0):
        keeps_the_loss = all(_agree(abs(f(signs, 1)), abs(f(1, 1))).all() for f in probes)
        if keeps_the_loss and _agree(outputs(signs, 1), signs[:, None] * outputs(1, 1)).all():
            found.append(signs)
    return np.array(found)


def nearest_signs(
    choices: Float[np.ndarray, "choices fields"], exact: np.ndarray, solution: np.ndarray
) -> Float[np.ndarray, "fields 1"]:
    """Those of the `free_signs` that bring the `exact` fields nearest to a `solution`."""
    overlaps = np.nansum(np.reshape(exact * solution, (choices.shape[1], -1)), axis=1)
    return choices[np.argmax(choices @ overlaps), :, None]


def normalisation(problem: Problem) -> tuple[str, int]:
    """The term and the number of the one equation that fixes the size of an eigenfunction.

    A problem is refused unless all its other equations have the form (A − E B) u = 0, where E is
    the unknown that it asks the `lowest` value of.
    """
    name = problem.lowest or ""
    if name not in problem.unknowns:
        hint = suggestion(name, problem.unknowns) or f"; add it there, as {name} = 1"
        raise InputError(f"lowest: {name!r} is not one of the [unknowns]{hint}")
    if len(problem.unknowns) > 1:
        raise InputError(f"lowest: the eigenvalue {name} must be the only one of the [unknowns]")
    found, is_used = [], False
    for term in problem.terms:
        probe = _probe(term, problem)
        is_homogeneous = _agree(probe(_FACTOR, 1), _FACTOR * probe(1, 1))
        is_fixed = _agree(probe(1, 1), probe(1, 2))
        if not _agree(probe(1, 1) + probe(1, 3), 2 * probe(1, 2)).all():
            raise InputError(
                f"lowest: terms.{term.name} must be linear in {name}; for a square such as "
                f"{name}^2, make that square the unknown"
            )
        if not is_homogeneous.all() and (term.count > 1 or not is_fixed[~is_homogeneous].all()):
            raise InputError(
                f"lowest: terms.{term.name} is nonlinear in the fields or has a source, and only a "
                "linear eigenvalue problem has a lowest state that pinntk can find. Leave `lowest` "
                f"out, and start {name} near the value that you seek"
            )
        found += [(term.name, int(number)) for number in np.flatnonzero(~is_homogeneous)]
        is_used |= not is_fixed.all()
    if not is_used:
        raise InputError(f"lowest: no term uses {name}")
    if len(found) != 1:
        raise InputError(
            "lowest: exactly one equation must fix the size of the state, such as "
            f'"integral({problem.fields[0]}^2) = 1", and the study has {len(found)}'
        )
    return found[0]


def _probe(term: LossTerm, problem: Problem) -> _Probe:
    """The residuals by equation, for multiples of some random fields and of random unknowns."""
    term, random = term.take(sample(term.count, _PROBED_POINTS)), np.random.default_rng(0)
    values, tables = term.tables(
        lambda indices, at: random.uniform(0.2, 0.8, (len(at), len(problem.fields), len(indices)))
    )
    unknowns = {name: random.uniform(0.5, 1) for name in problem.unknowns}

    def residuals(of_fields: np.ndarray | float, of_unknowns: float) -> np.ndarray:
        factors = np.reshape(of_fields, (-1, 1))
        scaled = [placed(factors * np.asarray(table)) for table in (values, *tables)]
        moved = {name: placed(np.float64(of_unknowns * k)) for name, k in unknowns.items()}
        return np.asarray(term.of_tables(scaled[0], scaled[1:], moved), np.float64).T

    return residuals


def _agree(one: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, " equations"]:
    """Whether two tables of residuals are the same in each equation, but for round-off."""
    sizes = np.abs(one).max(axis=1) + np.abs(other).max(axis=1)
    return np.abs(one - other).max(axis=1) <= 100 * np.finfo(float_type()).eps * sizes
