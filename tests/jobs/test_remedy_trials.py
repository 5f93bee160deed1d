"""`analyse --try-remedies` judges a remedy by the cure's own rule."""

import math

import pytest

import pinntk
from pinntk.jobs import remedy_trials
from pinntk.results.record import Finding
from pinntk.study.experiment import Experiment

FIT = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = sin(30*x)", "points": 6}},
    "exact": {"u": "sin(30*x)"},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"steps": 5, "checkpoints": 2},
}


@pytest.mark.parametrize(
    ("by_seed", "helped"),
    [([0.8], False), ([0.05], True), ([0.3, 0.35], True), ([0.3, math.inf], False)],
)
def test_a_remedy_gets_a_second_seed_only_for_a_moderate_gain(by_seed, helped, monkeypatch):
    def outcome(experiment, overrides, trained=None):
        score = by_seed[experiment.seed] if overrides else 0.9
        return remedy_trials.Outcome("finished", score, score)

    monkeypatch.setattr(remedy_trials, "outcome", outcome)
    found = Finding(kind="k", evidence="", remedy="", numbers={}, overrides={"network.width": 9})
    _, tried = remedy_trials.try_remedies(Experiment(pinntk.load_study(FIT)), [found], None)
    assert tried.helped == helped and len(tried.by_seed) == len(by_seed)


def test_a_trial_seeks_its_step_as_the_original_does():
    for seed in range(3):  # the infinite-width rate is the larger in some
        error = pinntk.sweep(FIT, seed=seed)["relative_l2_error"][0]
        outcome = remedy_trials.outcome(Experiment(pinntk.load_study(FIT), seed), {})
        assert outcome.error == pytest.approx(error, 1e-9)
