"""The set-up that a cure starts from: a small network, and Gauss–Newton on adaptive points.

It has no warm-up by Adam, since the first steps of Gauss–Newton are heavily damped and do the same.
"""

from typing import Any

import numpy as np

from pinntk.cures import overrides
from pinntk.diagnosis.waves import residual_waves
from pinntk.problem.problem import Problem
from pinntk.study.experiment import Experiment
from pinntk.training.optimizers.gauss_newton import GaussNewton

REASON = "A strong start: a small network, and Gauss–Newton on adaptive points."
OWN_REASON = "Gauss–Newton on adaptive points, from your own weights."
STEPS = 60
POINTS_AMONG_OWN = 2000  # for an equation whose region is known only from the user's points

_WIDTH, _WIDTH_OF_A_SYSTEM = 20, 24
# With fewer than about four rows for each parameter, the network goes wrong between the points.
_ROWS, _ROWS_ON_A_LINE = 3600, 1024
_ROWS_ON_A_CURVE, _ROWS_ON_A_SURFACE = 256, 800
_FEWEST_POINTS = 8
_MOST_NODES = 6000  # of a term's integrals, since the kernel at infinite width costs their square
_MOST_DATA, _BATCH = 4096, 2048
_ROUND_OFF = 1e-4  # even in float32


def recipe(experiment: Experiment) -> dict[str, Any]:
    """The overrides that give the recipe. They differ between problems only in sizes."""
    study = experiment.study
    periodic = [
        term.periodic
        for name, term in study.terms.items()
        if term.periodic and _can_be_built_in(name, experiment.problem)
    ]
    width = _WIDTH if len(study.fields) == 1 else _WIDTH_OF_A_SYSTEM
    found = experiment.networks.with_small_networks(width, periodic)
    found |= _points(experiment, built_in=periodic if found else [])
    # Unit weights leave their balance to Gauss–Newton.
    found |= {f"terms.{t.name}.weight": 1.0 for t in experiment.problem.terms}
    found |= {f"terms.{name}.batch": None for name, term in study.terms.items() if term.batch}
    found = overrides.permitted(found, experiment)
    networks = experiment.replace(found).networks
    detail = networks.with_detail(residual_waves(experiment.problem), experiment.problem.box.bounds)
    # A fast wave is learnt only after a long plateau, which must not pass for a failure.
    return found | detail | {"training": newton(experiment, 2 * STEPS if detail else STEPS)}


def newton(experiment: Experiment, steps: int) -> dict[str, Any]:
    """A stage of Gauss–Newton, on adaptive points unless that would draw observations anew."""
    roles, data = experiment.plan.roles, overrides.data_terms(experiment)
    stage: dict[str, Any] = {"optimizer": "gauss-newton", "steps": steps}
    if roles.drawn(roles.interior) and not roles.drawn(data):
        # This is stated, since its default varies with the steps, and a trial may get more of them.
        stage["adaptive"] = {"every": GaussNewton.steps_on_one_draw}
    if any(len(term) > _MOST_DATA for term in experiment.problem.terms if term.name in data):
        stage["batch"] = _BATCH
    return stage


def _can_be_built_in(name: str, problem: Problem) -> bool:
    """Whether a periodic term matches all fields, and any periodic network meets it.

    It does not if the ends have different networks, or if it matches fluxes of two materials.
    """
    stated, box, pieces = problem.stated[name], problem.box, problem.space.pieces
    if not set(problem.fields) <= set(stated.match or problem.fields):
        return False
    (term,) = (one for one in problem.terms if one.name == name)
    axis, low = box.axis(str(stated.periodic)), np.asarray(term.points, np.float64)
    high = np.where(np.arange(low.shape[1]) == axis, box.high, low)
    if pieces and pieces.differ(low, high).any():
        return False

    def misfits(cycles: float) -> np.ndarray:
        phase = f"{2 * np.pi * cycles}*({stated.periodic} - {box.low[axis]})"
        wave = f"2 + sin(1 + {phase}/{box.high[axis] - box.low[axis]})"
        state = problem.state(dict.fromkeys(problem.fields, wave))
        return np.abs(term.residuals(state, problem.unknowns))

    # Each row is held against its own misfit of an open wave, since the rows differ in their units.
    return bool((misfits(cycles=1) <= _ROUND_OFF * misfits(cycles=0.3)).all())


def _points(experiment: Experiment, built_in: list[str]) -> dict[str, int]:
    """The count of each term's points. The network is periodic in the `built_in` coordinates."""
    study, roles = experiment.study, experiment.plan.roles
    inside = [*roles.equations, *roles.constraints]
    equations = sum(t.pointwise.equations for t in experiment.problem.terms if t.name in inside)
    dimension, found = len(study.domain), {}
    for term in experiment.problem.terms:
        if term.name in inside and dimension == 1:  # where there may be many for a reason
            count = max(_ROWS_ON_A_LINE // equations, min(term.count, _ROWS))
        elif term.name in inside:
            count = _ROWS // equations
        elif dimension == 1 or experiment.problem.statements[term.name].is_total:
            continue
        elif study.terms[term.name].periodic in built_in:
            count = _FEWEST_POINTS
        else:
            count = _ROWS_ON_A_CURVE if dimension == 2 else _ROWS_ON_A_SURFACE
        if experiment.problem.statements[term.name].has_a_quadrature:
            count = min(count, max(_MOST_NODES * term.count // term.node_count, term.count))
        found[f"terms.{term.name}.points"] = max(count, _FEWEST_POINTS)
    return found
