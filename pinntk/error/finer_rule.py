"""Checks an estimate of the error against a finer quadrature.

An estimate rests on the held-out terms, whose integrals have about twice the nodes of training. If
the residuals still move under twice as many again, the error is estimated anew on those. A narrow
peak can hide from all of these rules alike, so a few rows are also checked on a dense one.
"""

import dataclasses
import math
import operator
from collections.abc import Callable

import jax
import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.error.estimate import ErrorEstimate
from pinntk.errors import InputError
from pinntk.operators import integrals
from pinntk.operators.integrals import Integral
from pinntk.problem.nodes import refinement
from pinntk.problem.terms import blocks
from pinntk.util.precision import float_type
from pinntk.util.sampling import sample

_SETTLED = 1e-5  # the change of a term's residuals, against their size, that moves no estimate
_CAUTION = 3  # the factor on the difference between two rules
_DENSE = {1: 4096, 2: 50_000, 3: 100_000}  # the nodes of a dense rule, by the number of axes
_DENSE_ROWS = 4
_DOUBT = "The integrals change under a finer quadrature (raise `nodes`)"


def under_a_finer_rule(network: Approximation) -> Approximation:
    """The same function, as a solution of its problem with about twice the nodes."""
    finer = network.reference.with_finer_quadrature
    return dataclasses.replace(network, reference=finer, problem=finer.problem)


def allowing_for_the_rule(
    found: ErrorEstimate,
    network: Approximation,
    estimate: Callable[[Approximation], ErrorEstimate],
) -> ErrorEstimate:
    """An estimate whose margins also hold what a finer quadrature changes in a new `estimate`."""
    if found.margins is None or not network.problem.has_a_quadrature:
        return found
    fields = len(network.fields)
    try:
        finer = under_a_finer_rule(network)
        if _has_a_hidden_peak(network):
            return _in_doubt(found)
        if _has_settled(network, finer):
            return found
        again = estimate(finer)
    except InputError:  # such as more nodes than a study may have
        return _in_doubt(found)
    if again.margins is None:
        return _in_doubt(found)

    moved = np.linalg.norm((again.total - found.total).reshape(fields, -1), axis=1)
    unknowns = {}
    for name, (value, margin) in again.unknowns.items():
        earlier, _ = found.unknowns.get(name, (value, 0))
        unknowns[name] = value, margin + _CAUTION * abs(value - earlier)
    margins = again.margins + _CAUTION * moved
    return dataclasses.replace(again, margins=margins, unknowns=unknowns, plausible=None)


def _in_doubt(found: ErrorEstimate) -> ErrorEstimate:
    return dataclasses.replace(found, margins=None, at_least=0.0, converged=False, doubt=_DOUBT)


def _has_a_hidden_peak(network: Approximation) -> bool:
    """Whether a dense rule moves some integral by more than the last doubling did."""
    problem = network.reference.problem
    for held in problem.held_out.terms:
        kinds = integrals.of_kind(problem.statements[held.name].sums, Integral).values()
        axes = max((len(one.nodes.axes) for one in kinds), default=0)  # type: ignore[union-attr]
        if axes not in _DENSE:
            continue
        growth = _DENSE[axes] / max(sums.width for sums in held.sums)
        steps = 1 + round(math.log(growth, refinement(axes) ** axes))
        if steps <= 2:
            continue
        where = problem.placed(held.name, problem.stated[held.name])
        some = sample(len(where[0]), _DENSE_ROWS)
        points, normals, columns = jax.tree.map(operator.itemgetter(some), where)
        terms = [problem.term_at(held.name, points, normals, columns, n) for n in (1, 2, steps)]
        usual, finer, dense = network.residuals(terms)
        allowed = np.abs(finer - usual).max() + np.abs(usual).max() / 100
        if np.abs(dense - finer).max() > allowed + _round_off(network):
            return True
    return False


def _round_off(network: Approximation) -> float:
    return float(1e3 * np.finfo(float_type()).eps * np.sqrt(np.mean(network.fields**2)))


def _has_settled(network: Approximation, finer: Approximation) -> bool:
    ours, theirs = network.held_out_residuals, finer.held_out_residuals
    if finer.problem.held_out.unchecked or ours.shape != theirs.shape:
        raise InputError("the held-out terms have no finer quadrature")
    return all(
        np.abs(ours[at] - theirs[at]).max()
        <= _SETTLED * np.abs(ours[at]).max() + _round_off(network)
        for at in blocks(network.problem.held_out.terms).values()
    )
