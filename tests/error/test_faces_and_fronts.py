"""Faces that are short of conditions, and fronts that are found without a mesh."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.error.quadrature import steepest_place
from pinntk.problem.conditions import has_a_half_stated_face
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot


@pytest.mark.parametrize(
    ("outlet", "is_short"), [(["p = 0"], True), (["p = u_x", "v = 0"], False)], ids=str
)
def test_an_outlet_needs_a_condition_for_each_velocity(outlet, is_short):
    flow = ["p_x = laplace(u)", "p_y = laplace(v)", "u_x + v_y = 0"]
    walls = ["x = 0", "y = 0", "y = 1"]
    terms = {
        "flow": {"equation": flow, "points": 16},
        "walls": {"equation": ["u = y*(1 - y)", "v = 0"], "on": walls, "points": 12},
        "outlet": {"equation": outlet, "on": "x = 1", "points": 4},
    }
    study = {"fields": ["u", "v", "p"], "domain": {"x": [0, 1], "y": [0, 1]}, "terms": terms}
    assert has_a_half_stated_face(Experiment(pinntk.load_study(study)).plan.roles) is is_short


def test_a_front_is_found_in_four_coordinates():
    def front(width, x):
        return jnp.tanh((x[1] - 0.6) / width)

    terms = {"pde": {"equation": "u_y = x", "points": 16}}
    study = {"domain": {"x": [0, 1], "y": [0, 2], "z": [0, 1], "w": [0, 1]}, "terms": terms}
    now = Snapshot.at_start(Experiment(pinntk.load_study(study), own_model=(front, np.array(0.02))))
    place, slope, share = steepest_place(now.network.model, now.accuracy.formulation)
    # Half of the integral of sech⁴ lies within 0.347 of its middle.
    assert place[1] == pytest.approx(0.6, abs=1e-3) and slope == pytest.approx(50, rel=0.01)
    assert share == pytest.approx(0.347 * 0.02, rel=0.05)
