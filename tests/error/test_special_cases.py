"""Small problems that show why each special case in the estimate of the error is needed."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.error.consistency import find_incompatibility
from pinntk.error.estimators.polynomials import Polynomials
from pinntk.error.interval import error_range
from pinntk.error.legendre import polynomial_fits
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

NAMES = [f"x{letter}" for letter in "abcdefghijkl"]


def term(equation, on=None):
    return {"equation": equation, "points": 32} | ({"on": on} if on else {})


def around_a_hole(dimension, radius):
    names = NAMES[:dimension]
    faces = [f"{name} = {end}" for name in names for end in (-1, 1)]
    return {
        "domain": {name: [-1, 1] for name in names},
        "shapes": {"hole": {"ball": dict.fromkeys(names, 0), "radius": radius}},
        "region": "domain - hole",
        "terms": {
            "pde": term("laplace(u) = 0"),
            "outer": term("u = 0", faces),
            "inner": term("u = 1", "hole"),
        },
    }


# Polynomials cannot solve these, and would take each for a contradiction or for many solutions.
SOUND = {
    "fast growth": {
        "domain": {"t": [0, 1]},
        "terms": {"ode": term("u_t = 40*u"), "start": term("u = 1", "t = 0")},
    },
    "thin layer": {
        "domain": {name: [0, 1] for name in NAMES[:4]},
        "terms": {"pde": term("u_xa = 1e-4*laplace(u)"), "walls": term("u = xa", "boundary")},
    },
    "small hole": around_a_hole(4, 0.1),
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_problem_is_not_blamed(case):
    study = pinntk.load_study(SOUND[case] | {"network": {"depth": 1, "width": 4}})
    checks = Snapshot.at_start(Experiment(study)).accuracy.well_posedness
    assert checks.null_space is None and checks.incompatibility is None


def test_an_error_is_confirmed_beyond_ten_coordinates():
    study = {
        "domain": {name: [0, 1] for name in NAMES},
        "terms": {"pde": term("laplace(u) = 2"), "walls": term("u = xa + xb^2", "boundary")},
    }
    model = (lambda shift, x: x[0] + x[1] ** 2 + shift), jnp.array(0.05)
    accuracy = Snapshot.at_start(Experiment(pinntk.load_study(study), own_model=model)).accuracy
    low, high = error_range(accuracy)
    assert accuracy.estimate.method == "refinement" and low < 0.05 / np.sqrt(13 / 15) < high < 0.1


def test_high_degrees_that_hide_a_missing_outflow_in_a_corner_confirm_nothing():
    terms = {
        "pde": {"equation": "laplace(u) = 0", "points": 32},
        "inlet": {"equation": "u_x = 12*y*(1 - y)", "on": "x = 0", "points": 8},
        "outlet": {"equation": "u_x = 1", "on": "x = 2", "points": 8},
        "banks": {"equation": "u_y = 0", "on": ["y = 0", "y = 1"], "points": 8},
        "gauge": {"equation": "u = 0", "points": [[1, 0.5]]},
    }
    study = pinntk.load_study({"domain": {"x": [0, 2], "y": [0, 1]}, "terms": terms})
    line = (lambda p, x: p[0] * (x[0] - 1) + p[1] * jnp.sin(x.sum())), jnp.array([1.5, 0.1])
    formulation = Snapshot.at_start(Experiment(study, own_model=line)).accuracy.formulation
    (finest,) = polynomial_fits(formulation.dimensionless, [1000])
    assert finest.best.relative_residual < 2e-3 < 1 < finest.between
    assert Polynomials()(formulation) is None
    assert find_incompatibility(formulation.dimensionless).by_term["pde"] > 0.8


def test_a_layer_that_no_mesh_resolves_is_no_contradiction():
    terms = {
        "pde": term(["u_xx/H + b_x = -G", "b_xx/H + u_x = 0"]),
        "plates": term(["u = 0", "b = 0"], "boundary"),
    }
    study = {"domain": {"x": [-1, 1], "H": [150, 400], "G": [0.5, 1.5]}, "terms": terms}
    study |= {"fields": ["u", "b"], "parameters": ["H", "G"], "network": {"depth": 1, "width": 4}}
    accuracy = Snapshot.at_start(Experiment(pinntk.load_study(study))).accuracy
    assert find_incompatibility(accuracy.formulation.dimensionless)
    assert not accuracy.well_posedness.contradictory
