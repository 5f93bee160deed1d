"""A constant is blamed only where it really meets the terms, whatever the run has seen before."""

import jax.numpy as jnp
import pytest

import pinntk
from pinntk.diagnosis.causes import mistakes
from pinntk.problem.forcing import is_homogeneous
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

LINE, SQUARE, STRIP = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}, {"x": [0, 1], "t": [0, 1]}


def study(domain, equation, edge="u = 0", start=None):
    terms = {
        "pde": {"equation": equation, "points": 12},
        "edge": {"equation": edge, "on": "boundary", "points": 8 if len(domain) > 1 else 2},
    }
    if start:
        terms["start"] = {"equation": start, "on": "t = 0", "points": 4}
    return {"domain": domain, "terms": terms, "network": {"depth": 1, "width": 4}}


def set_up(*arguments, **more):
    return Experiment(pinntk.load_study(study(*arguments, **more)))


@pytest.mark.parametrize(
    ("domain", "equation", "edge", "homogeneous"),
    [
        (LINE, "-u_xx = 3*u", "u = 0", True),
        (LINE, "-u_xx = u^3", "u = 40*sin(3*pi*x)", True),  # round-off at both ends
        (SQUARE, "laplace(u) = exact_zero", "u = x*y*(1 - x)*(1 - y)", True),
        (LINE, "-u_xx = sin(900*x)", "u = 0", False),
        (LINE, "-u_xx = 1e-20", "u = 0", False),
        (LINE, "-u_xx = 0", "u = 1e-18*(x == 1)", False),
        (LINE, "-u_xx = 1e9*(abs(x - 0.613) < 1e-9)", "u = 0", False),
    ],
)
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_zero_solves_a_problem_only_if_nothing_forces_it(
    domain, equation, edge, homogeneous, precision
):
    zero = "(sin(x + y) - sin(x)*cos(y) - cos(x)*sin(y))"
    with computing(precision):
        problem = set_up(domain, equation.replace("exact_zero", zero), edge).problem
        assert is_homogeneous(problem) == homogeneous


@pytest.mark.parametrize(
    ("arguments", "term"),
    [
        ((LINE, "-u_xx = 400*exp(-((x - 0.613)/0.001)^2)"), "pde"),
        ((SQUARE, "-laplace(u) = 1e3*((x - 0.3)^2 + (y - 0.62)^2 < 0.015^2)"), "pde"),
        ((SQUARE, "laplace(u) = 0", "u = y*(abs(x - 0.613) < 0.002)"), "edge"),
        ((STRIP, "u_t = u_xx", "u = 0", "u = exp(-((x - 0.613)/0.001)^2)"), "start"),
    ],
)
def test_narrow_data_that_the_points_miss_get_more_points(arguments, term):
    experiment = set_up(*arguments)
    (finding,) = mistakes(experiment)
    assert finding.cause == "point-source" and f"terms.{term}.points" in finding.overrides
    assert Snapshot.at_start(experiment).accuracy.loss_at(0) < 1e-24
    assert Snapshot.at_start(experiment.replace(finding.overrides)).accuracy.loss_at(0) > 1e-4


def line(p, x):
    return p[0] + p[1] * x[0]


def causes(found):
    return [finding["cause"] for finding in found["findings"]]


def test_a_constant_solution_is_named_whatever_was_seen_before():
    stated = study(LINE, "u_xx = (u - 3)*(u - 5)", "dn(u) = 0")
    model, followed = (line, jnp.array([5.002, 0.0])), pinntk.Monitor(stated)
    followed((line, jnp.array([0.0, 2.0])), 0)
    for monitor in (followed, pinntk.Monitor(stated)):
        assert causes(monitor(model, 10))[0] == "trivial-solution"


def test_a_solution_that_varies_little_is_no_constant():
    stated = study(LINE, "u*u_xx = 0", "u = 300 + x")
    found = pinntk.Monitor(stated)((line, jnp.array([300.0, 1.0])), 10)
    assert found["diagnosis"]["verdict"] == "success" and not causes(found)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize(("slope", "constant"), [(1e-4, True), (0.8, False)])
def test_the_units_of_one_field_do_not_decide_whether_it_is_constant(unit, slope, constant):
    equations = ["u_xx = 2 - u - w^2", "unit*w_xx = unit*(w - u*w^2)"]
    stated = study(LINE, equations, ["dn(u) = 0", "dn(v) = 0"])
    stated |= {"fields": ["u", "v"], "define": {"unit": unit, "w": "v/unit"}}

    def fields(p, x):
        return jnp.stack([p[0], unit * p[1] * (x[0] - 0.4)])

    experiment = Experiment(
        pinntk.load_study(stated), own_model=(fields, jnp.array([2.001, slope]))
    )
    constants = Snapshot.at_start(experiment).accuracy.well_posedness.constants
    assert (constants is not None) == constant
