"""What each term is in its problem."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.cures import overrides
from pinntk.study.experiment import Experiment


@pytest.mark.parametrize(
    ("equation", "role"),
    [
        ("p = 2*u", "constraints"),
        ("p*u = 1 + x", "constraints"),
        ("u = exact(u)", "data"),
        ("u + p = exact(u + p)", "data"),
        ("u = exp(2*x)", "data"),
    ],
)
def test_an_algebraic_equation_is_no_data(equation, role):
    terms = {"pde": {"equation": "u_x = p", "points": 8}, "it": {"equation": equation, "points": 8}}
    study = {"domain": {"x": [0, 1]}, "fields": ["u", "p"], "terms": terms}
    experiment = Experiment(
        pinntk.load_study(study | {"exact": {"u": "exp(2*x)", "p": "2*exp(2*x)"}})
    )
    assert experiment.plan.roles.equations == ["pde"] and getattr(experiment.plan.roles, role) == [
        "it"
    ]
    more = {"terms.it.points": 64, "training.adaptive": True}
    assert overrides.permitted(more, experiment) == ({} if role == "data" else more)


def test_a_monitor_counts_the_points_on_a_source_anew_at_each_call():
    terms = {
        "pde": {"equation": "u_x = 500*exp(-((x - 0.61)/0.001)^2)", "points": 16},
        "start": {"equation": "u = 1", "on": "x = 0"},
    }
    monitor = pinntk.Monitor({"domain": {"x": [0, 1]}, "terms": terms})
    model, spread = ((lambda p, x: p + 0 * x), jnp.ones(())), np.linspace(0, 1, 16)

    def causes(step, points):
        return [one["cause"] for one in monitor(model, step, points={"pde": points})["findings"]]

    assert "point-source" in causes(1, spread)
    assert "point-source" not in causes(2, np.append(spread, np.linspace(0.608, 0.612, 40)))
