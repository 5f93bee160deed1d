"""A partition and random features are offered where they fit, and following the offer helps."""

import pytest
import sympy

import pinntk
from pinntk.diagnosis.partitions import partitioned
from pinntk.diagnosis.remedies import more_points
from pinntk.diagnosis.waves import fastest_waves
from pinntk.study.experiment import Experiment

FEATURES = {"architecture": "random-features", "depth": 1, "width": 128, "scale_inputs": True}


def poisson(solution, **tables):
    """The study of −u″ = f on [0, 1] that has this `solution`."""
    source = -sympy.diff(sympy.sympify(solution), "x", 2)
    terms = {
        "pde": {"equation": f"-u_xx = {source}", "points": 256},
        "ends": {"equation": f"u = {solution}", "on": "boundary"},
    }
    return {
        "domain": {"x": [0, 1]},
        "exact": {"u": solution},
        "terms": terms,
        "network": {"depth": 2, "width": 16, "scale_inputs": True},
        "training": {"optimizer": "adam", "steps": 300},
    } | tables


def followed(study):
    """The first finding on a study that fails, and the true error after its remedy."""
    result = pinntk.analyse(study)
    assert result["error"]["relative_l2"] > 0.1
    finding = result["findings"][0]
    return finding, pinntk.analyse(study, overrides=finding["overrides"])["error"]["relative_l2"]


@pytest.mark.parametrize(
    ("source", "waves"),
    [
        ("sin(60*pi*x)", {"x": 30}),
        ("sin(2*pi*x) + sin(4*pi*x) + sin(12*pi*x) + sin(48*pi*x)", {"x": 24}),
        ("sin(16*pi*x)*sin(24*pi*y)", {"x": 8, "y": 12}),
        ("sin(x)^2 + cos(x)^2 + y", {}),
        ("exp(-((x - 0.5)/0.01)^2)", {}),
        ("sign(x - 0.4)", {}),
    ],
)
def test_the_finest_scale_is_that_of_waves_and_not_of_a_spike_or_a_jump(source, waves):
    terms = {"pde": {"equation": f"u_xx + u_yy = {source}", "points": 32}}
    study = pinntk.load_study({"domain": {"x": [0, 1], "y": [0, 1]}, "terms": terms})
    assert fastest_waves(Experiment(study).problem) == waves


def test_no_partition_is_offered_whose_points_cannot_be_drawn():
    study = poisson("sin(40*pi*x)")
    assert partitioned(Experiment(pinntk.load_study(study)), {"x": 20})
    listed = pinntk.load_study(study, {"terms.pde.points": [0.1, 0.5, 0.9]})
    assert not partitioned(Experiment(listed), {"x": 20})


def test_more_points_are_enough_for_every_subdomain():
    network = {"architecture": "partition", "subdomains": 64, "depth": 1, "width": 4}
    experiment = Experiment(pinntk.load_study(poisson("x", network=network)))
    assert more_points(experiment, ["pde"]).overrides == {"terms.pde.points": 64 * 32}


@pytest.mark.slow
def test_a_slow_and_a_fast_mode_are_offered_a_partition_that_solves_them():
    finding, error = followed(poisson("sin(2*pi*x) + 0.1*sin(44*pi*x)"))
    assert finding["overrides"]["network"]["subdomains"] == {"x": 22}
    assert error < 1e-3


@pytest.mark.slow
def test_random_features_under_adam_are_offered_the_solve_alone_if_that_is_enough():
    finding, error = followed(poisson("sin(4*pi*x)", network=FEATURES))
    assert finding["cause"] == "iterated-solve" and "network" not in finding["overrides"]
    assert error < 1e-3


@pytest.mark.slow
def test_random_features_that_are_too_smooth_are_offered_steeper_ones():
    solved = {"optimizer": "gauss-newton", "steps": 3}
    finding, error = followed(poisson("sin(40*pi*x)", network=FEATURES, training=solved))
    assert finding["cause"] == "poor-features"
    assert error < 1e-3
