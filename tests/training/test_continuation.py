import numpy as np
import pytest

import pinntk
from pinntk.errors import InputError
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train

NEWTON = {"optimizer": "gauss-newton", "steps": 25}
STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {
        "pde": {"equation": "u_x - u_xx/8 = 0", "points": 64},
        "ends": {"equation": "u = x", "on": "boundary"},
    },
    "network": {"depth": 1, "width": 12, "parameterization": "standard", "scale_inputs": True},
    "training": NEWTON | {"continuation": 4, "then": [NEWTON]},
}


@pytest.mark.parametrize("equation", ["u_x - u_xx/8 = 0", "(1 + u^2)*(u_x - u_xx/8) = 0"])
def test_a_stage_solves_the_smoother_problem_and_the_last_the_users_own(equation):
    experiment = Experiment(pinntk.load_study(STUDY, {"terms.pde.equation": equation}))
    run = train(experiment)
    x = np.linspace(0, 1, 9)
    for state, rate in zip(run.states[1:], (2, 8), strict=True):
        model = experiment.model.with_params(state[0])
        values = [model(point[None])[0] for point in x]
        np.testing.assert_allclose(values, np.expm1(rate * x) / np.expm1(rate), atol=2e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training.then": []}, "training.continuation.*must follow"),
        ({"training.then.0.steps": 0}, "training.continuation.*must follow"),
        ({"training.then.0.continuation": 2}, "training.then.0.continuation.*must follow"),
        ({"terms.pde.equation": "u_x = 1"}, "no equation is of second order"),
    ],
)
def test_a_continuation_that_makes_no_sense_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Experiment(pinntk.load_study(STUDY, changes)).checked()
