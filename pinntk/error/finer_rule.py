"""Checks an estimate of the error against a finer quadrature.

An estimate rests on the held-out terms, whose integrals have about twice the nodes of training. If
the residuals still move under twice as many again, the error is estimated anew on those.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.error.estimate import ErrorEstimate
from pinntk.errors import InputError
from pinntk.problem.terms import blocks

_SETTLED = 1e-5  # the change of a term's residuals, against their size, that moves no estimate
_CAUTION = 3  # the factor on the difference between two rules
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
        if _has_settled(network, finer):
            return found
        again = estimate(finer)
    except InputError:  # such as more nodes than a study may have
        again = ErrorEstimate(found.total)
    if again.margins is None:
        return dataclasses.replace(found.unconfirmed(fields), converged=False, doubt=_DOUBT)

    moved = np.linalg.norm((again.total - found.total).reshape(fields, -1), axis=1)
    unknowns = {}
    for name, (value, margin) in again.unknowns.items():
        earlier, _ = found.unknowns.get(name, (value, 0))
        unknowns[name] = value, margin + _CAUTION * abs(value - earlier)
    margins = again.margins + _CAUTION * moved
    return dataclasses.replace(again, margins=margins, unknowns=unknowns, plausible=None)


def _has_settled(network: Approximation, finer: Approximation) -> bool:
    ours, theirs = network.held_out_residuals, finer.held_out_residuals
    if finer.problem.held_out.unchecked or ours.shape != theirs.shape:
        raise InputError("the held-out terms have no finer quadrature")
    round_off = 100 * np.finfo(np.asarray(network.problem.terms[0].points).dtype).eps
    floor = round_off * np.sqrt(np.mean(network.fields**2))
    return all(
        np.abs(ours[at] - theirs[at]).max() <= _SETTLED * np.abs(ours[at]).max() + floor
        for at in blocks(network.problem.held_out.terms).values()
    )
