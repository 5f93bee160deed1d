import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.error.estimators.linear_refinement import LinearRefinement
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot

SMALL = {"depth": 2, "width": 8, "parameterization": "standard", "scale_inputs": True}
FRONT = {
    "domain": {"x": [-1, 1]},
    "exact": {"u": "-tanh(20*x)"},
    "terms": {
        "pde": {"equation": "u - u_xx/400 + u^3 = exact(u - u_xx/400 + u^3)", "points": 600},
        "ends": {"equation": "u = exact(u)", "on": "boundary"},
    },
    "network": SMALL,
    "training": {"optimizer": "gauss-newton", "steps": 40},
}
SWING = {
    "domain": {"t": [0, 6]},
    "exact": {"u": "cos(3*t)"},
    "terms": {
        "ode": {"equation": "u_tt + 9*u = 0", "points": 600},
        "start": {"equation": ["u = 1", "u_t = 0"], "on": "t = 0"},
    },
    "network": SMALL,
    "training": {"optimizer": "gauss-newton", "steps": 35, "windows": 3},
}


def trained(study, changes=None):
    experiment = Experiment(pinntk.load_study(study, changes))
    return Snapshot.after(experiment, train(experiment))


def true_error(snapshot):
    experiment = snapshot.experiment
    return (snapshot.network.fields - experiment.problem.exact(experiment.test_points)).ravel()


@pytest.mark.parametrize("study", [FRONT, SWING], ids=["front", "windows"])
def test_a_refined_copy_finds_a_small_error_point_by_point(study):
    snapshot = trained(study)
    formulation, true = snapshot.accuracy.formulation, true_error(snapshot)
    found = LinearRefinement()(formulation).in_units(formulation.units.fields)
    assert np.abs(true).max() < 1e-3
    assert np.linalg.norm(found.total - true) < min(found.margins[0], 0.1 * np.linalg.norm(true))


def test_a_copy_confirms_nothing_where_it_cannot_lower_the_residual():
    jump = {"terms.pde.equation": "u - u_xx = 1 + sign(x - 0.3)/1000", "exact.u": "1"}
    accuracy = trained(FRONT, jump).accuracy
    assert accuracy.refiner.rich.left > 0.1
    assert not LinearRefinement()(accuracy.formulation).confirmed


def test_data_are_not_refined():
    seen = {"equation": "u = y", "points": {"x": [0.1, 0.2], "y": [-0.96, -1.0]}}
    experiment = Experiment(pinntk.load_study(FRONT, {"terms.seen": seen}))
    assert Snapshot.at_start(experiment).accuracy.refiner.plain is None


def test_the_estimate_counts_a_front_that_lies_between_the_test_points():
    study = {
        "domain": {"x": [-1, 1], "y": [0, 1]},
        "terms": {"fit": {"equation": "u + u_y = tanh(300*x)", "points": 64}},
    }
    study["terms"]["start"] = {"equation": "u = tanh(300*x)", "on": "y = 0", "points": 16}

    def shifted(shift, point):
        return jnp.tanh(300 * (point[0] - shift))

    experiment = Experiment(pinntk.load_study(study), own_model=(shifted, jnp.array(1e-6)))
    assessment = assess(Snapshot.at_start(experiment))
    # The error is 300e-6 sech²(300 x), whose mean square over [−1, 1] is (300e-6)² · 2 / 900.
    assert assessment.error == pytest.approx(300e-6 * np.sqrt(2 / 900), rel=0.1)


@pytest.mark.parametrize(
    ("equation", "is_bare"),
    [("u_xx + u_x/x = 4", False), ("x*u_xx + u_x = 4*x", False), ("u_xx + u_x = 4", True)],
)
def test_a_face_at_which_the_equation_is_singular_needs_no_condition(equation, is_bare):
    terms = {
        "pde": {"equation": equation, "points": 32},
        "end": {"equation": "u = 1", "on": "x = 1"},
    }
    study = pinntk.load_study({"domain": {"x": [0, 1]}, "terms": terms, "network": SMALL})
    assert Snapshot.at_start(Experiment(study)).accuracy.formulation.has_a_bare_wall == is_bare


def test_a_term_that_is_not_finite_at_fresh_points_gives_no_copy():
    root = {"terms.pde.equation": "u_xx = sqrt(u)", "terms.pde.points": 16}
    line = (lambda p, x: p[0] + p[1] * x), jnp.array([0.9, 1.0])  # negative below x = -0.9
    experiment = Experiment(pinntk.load_study(FRONT, root), own_model=line)
    assert Snapshot.at_start(experiment).accuracy.refiner.plain is None
