"""Rows whose coefficients blow up must not drown the others under Gauss–Newton."""

import numpy as np
import pytest

import pinntk
from pinntk.error.exact import solution_error
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.training.controls.ceiling import Ceiling


def posed(left, length=1.0, **training):
    terms = {
        "pde": {"equation": f"{left} = exact({left})", "points": 256},
        "ends": {"equation": "u = exact(u)", "on": "boundary"},
    }
    study = {
        "domain": {"x": [0, length]},
        "exact": {"u": f"sin(5*x/{length})"},
        "terms": terms,
        "network": {"depth": 2, "width": 8, "parameterization": "standard", "scale_inputs": True},
        "training": {"optimizer": "gauss-newton", "steps": 25} | training,
    }
    return Experiment(pinntk.load_study(study))


def factors(experiment):
    controls = Ceiling.where_needed(experiment.plan.roles)
    return [np.asarray(one.weigh(experiment.start.objective, [])[0]) for one in controls]


@pytest.mark.parametrize("left", ["(1 + 9*x)*u_xx", "1e6*u_xx + u*u_x", "u_xx + exp(-900*x^2)*u"])
def test_bounded_coefficients_keep_their_weights(left):
    assert not factors(posed(left))


@pytest.mark.parametrize("length", [1.0, 1e-3])
def test_a_row_is_scaled_to_thirty_times_the_median_in_any_units(length):
    experiment = posed("u_xx - u/x^2", length)
    sizes = 1 + (length / np.ravel(experiment.problem.terms[0].points)) ** 2
    (found,) = factors(experiment)
    np.testing.assert_allclose(np.sqrt(found) * sizes, np.minimum(sizes, 30 * np.median(sizes)))


def test_an_equation_under_a_narrow_mask_is_not_scaled_away():
    (found,) = factors(posed("exp(-900*(x - 0.5)^2)*u_xx"))
    assert found.min() > 1e-6


def test_a_stage_that_keeps_the_balanced_weights_keeps_the_ceiling():
    stages = posed("u_xx - u/x^2", then=[{"optimizer": "lbfgs", "steps": 2}]).plan.stages(1.0)
    assert [[type(c) for c in stage.step_controls] for stage in stages] == [[Ceiling]] * 2


def test_a_stated_weighting_is_left_as_it_is():
    (stage,) = posed("u_xx - u/x^2", weighting="none").plan.stages(1.0)
    assert not stage.step_controls


def test_a_pole_hides_the_error_neither_from_training_nor_from_a_refined_copy():
    experiment = posed("u_xx/x^4")
    snapshot = Snapshot.after(experiment, train(experiment))
    points, network = experiment.test_points, snapshot.network
    error = solution_error(network.fields, experiment.problem.exact(points))["relative_l2"]
    refined = network.values(snapshot.accuracy.refiner.plain.model, points)
    assert error < 1e-2
    assert solution_error(network.fields, refined)["relative_l2"] == pytest.approx(error, rel=0.2)


def test_the_report_marks_a_pole():
    study = posed("(u_xx + 25*u)/x^4", optimizer="adam", steps=20).study
    result = pinntk.analyse(study)
    assert "pole" in [finding["cause"] for finding in result["findings"]]
    assert "The mark is on the pole" in result.html()
