"""The forecast against real training of a network that leaves its kernel."""

import dataclasses

import numpy as np

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

NETWORK = {"depth": 2, "width": 12, "parameterization": "standard"}


def trained(study):
    experiment = Experiment(pinntk.load_study({"network": NETWORK} | study))
    return Snapshot.after(experiment, runs.train(experiment))


def test_legs_follow_gradient_descent_where_a_frozen_kernel_loses_it():
    terms = {"fit": {"equation": "u = sin(3*x)", "points": 24}}
    training = {"optimizer": "gd", "learning_rate": 0.02, "steps": 3000}
    end = trained({"domain": {"x": [-1, 1]}, "terms": terms, "training": training})
    forecaster = end.at_pilot.forecaster
    misses = [
        abs(np.log(one.remaining.losses()[0][-1] / end.history.losses[-1]))
        for one in (forecaster, dataclasses.replace(forecaster, outputs=None))
    ]
    assert misses[0] < np.log(2) and misses[0] < misses[1] / 2


def test_an_unknown_that_is_still_wrong_is_forecast_to_arrive():
    terms = {
        "ode": {"equation": "u_t = -k*u", "points": 24},
        "seen": {"equation": "u = exp(-2*t)", "points": 12},
    }
    training = {"optimizer": "adam", "learning_rate": 3e-3, "steps": 2500}
    study = {"domain": {"t": [0, 1]}, "terms": terms, "unknowns": {"k": 0.5}}
    end = trained(study | {"training": training})
    early = assess(end.at_pilot, forecast=True)
    assert abs(early.unknowns["k"]["value"] - 2) > 0.2 > abs(end.network.unknowns["k"] - 2)
    assert early.present.verdict.name == "failure" and early.verdict.name == "success"
