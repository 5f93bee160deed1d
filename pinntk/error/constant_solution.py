"""Finds a constant that meets every term, so that the terms fix no useful solution."""

import functools

import numpy as np
import scipy.optimize

from pinntk.error.approximation import Approximation
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.problem.forcing import is_homogeneous, of_constants
from pinntk.problem.terms import term_losses
from pinntk.util.precision import float_type


def loss_at(formulation: Formulation, constants: np.ndarray | float) -> float:
    """The loss of fields that are these constants, or NaN if the model cannot be them."""
    network, problem = formulation.network, formulation.problem
    if formulation.built_in.ansatz:
        offsets = network.reference.solution_term.linearise()[1]
        if np.any(constants) or np.any(offsets):
            return np.nan
    if formulation.built_in.may_have_any and "" in formulation.system.blocks:
        fixed = np.abs(formulation.system.targets[formulation.system.blocks[""]]).max()
        if fixed > THRESHOLDS.fixed_value * np.abs(network.fields).max():
            return np.nan
    fields = constants + np.zeros(len(problem.fields))
    residuals = of_constants(problem.terms, problem.unknowns, fields)
    return sum(term_losses(problem.terms, np.concatenate(residuals)).values())


def zero_solves(formulation: Formulation) -> bool:
    """Whether fields of zero meet every term, and no narrow source hides between the points."""
    return (
        not formulation.spikes
        and np.isfinite(loss_at(formulation, 0))
        and is_homogeneous(formulation.problem)
    )


def constant_solution(formulation: Formulation) -> np.ndarray | None:
    """Zeros if they solve the problem, or else the constant solution that the network is at.

    A nonlinear equation has constant solutions other than zero, which attract training. One that
    evolves from complete conditions has only one solution, and a constant that a condition or data
    state is the one that was asked for. Neither is a fault.
    """
    if zero_solves(formulation):
        return np.zeros(len(formulation.fields))
    if formulation.problem.linear or formulation.spikes or _states_a_value(formulation):
        return None
    constants = _constants_near(formulation.network)
    if constants is None or formulation.starts or formulation.ends:
        return None
    return constants if np.isfinite(loss_at(formulation, constants)) else None


def _states_a_value(formulation: Formulation) -> bool:
    """Whether a condition or a term of data gives a field a value other than zero."""
    roles, terms = formulation.roles, formulation.problem.terms
    stating = [t for t in terms if t.name not in roles.equations + roles.constraints]
    stating = [t for t in stating if not formulation.problem.statements[t.name].paired]
    zeros = np.zeros(len(formulation.fields))
    return bool(stating) and any(
        r.any() for r in of_constants(stating, formulation.problem.unknowns, zeros)
    )


def _constants_near(network: Approximation) -> np.ndarray | None:
    """The constants near the network's fields that meet every equation up to round-off, if any.

    Each field is measured by its own mean, and each equation by its residual when a field is
    halved, so that no unit matters. A solution that only varies little, as a temperature in kelvin
    does, has no such constants.
    """
    means = network.fields.mean(axis=1)
    flat = network.fields.std(axis=1) < THRESHOLDS.flat_field * np.abs(means)
    if not flat.any():
        return None
    residuals = functools.partial(of_constants, network.problem.terms, network.state[1])
    means = np.where(flat, means, 0)
    halved = (means * (1 - unit / 2) for unit in np.eye(len(means))[flat])
    changes = [_sizes(residuals(other), residuals(means)) for other in halved]
    scales = np.nan_to_num(changes, posinf=0).max(axis=0)

    def scaled(shifts: np.ndarray) -> np.ndarray:
        pairs = zip(residuals(means * (1 + shifts)), scales, strict=True)
        return np.concatenate([[0.0], *(rows / scale for rows, scale in pairs if scale)])

    if not np.abs(scaled(0 * means)).max() < 1:
        return None
    epsilon = float(np.finfo(float_type()).eps)
    fit = scipy.optimize.least_squares(
        lambda factors: scaled(factors - 1),
        np.ones(len(means)),
        diff_step=epsilon**0.5,
        bounds=(1 - THRESHOLDS.flat_field, 1 + THRESHOLDS.flat_field),
        gtol=epsilon,
    )
    constants = means * fit.x
    if not (_sizes(residuals(constants)) <= epsilon**0.5 * scales).all():
        return None
    for field in np.flatnonzero(~flat):
        size = np.eye(len(means))[field] * np.abs(network.fields[field]).max()
        if not _is_negligible(residuals(constants + size), residuals(constants + 2 * size), scales):
            return None
    return constants


def _is_negligible(once: list[np.ndarray], twice: list[np.ndarray], scales: np.ndarray) -> bool:
    """Whether a field is as good as zero, from the residuals at `once` and `twice` its size.

    It must hardly move the equations that have a scale, and move the others in proportion.
    """
    bends = _sizes(twice, [2 * rows for rows in once])
    share = THRESHOLDS.flat_field
    small = np.where(scales > 0, _sizes(once) <= share * scales, bends <= share * _sizes(once))
    return bool(small.all())


def _sizes(equations: list[np.ndarray], others: list[np.ndarray] | None = None) -> np.ndarray:
    """The largest residual of each equation, or its largest distance from that in `others`."""
    pairs = zip(equations, others or [np.zeros(1)] * len(equations), strict=True)
    return np.array([np.abs(rows - other).max() for rows, other in pairs])
