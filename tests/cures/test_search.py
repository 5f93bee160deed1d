"""The order of a search's trials, with a runner that reads their errors from a table."""

import time

import pytest

import pinntk
from pinntk.cures import costs, moves, recipe
from pinntk.cures.runner import TrialRunner
from pinntk.cures.search import Search
from pinntk.cures.trials import Trial
from pinntk.study.experiment import Experiment

STUDY = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "terms": {
        "pde": {"equation": "u_t - u_xx = 1", "points": 32},
        "start": {"equation": "u = 0", "on": "t = 0", "points": 16},
        "walls": {"equation": "u = 0", "on": "boundary", "points": 16},
    },
    "training": {"optimizer": "adam", "steps": 1_000_000},
    "target": 1e-7,
}


@pytest.mark.parametrize(
    ("error", "has_front", "growth", "second"),
    [
        (1e-2, False, 100.0, moves.SINES),
        (1e-2, True, 100.0, moves.WINDOWS),
        (1e-2, True, 1.0, "The same, with more steps."),
        (1e-5, False, 100.0, "The same, with more steps."),
        (0.5, True, 100.0, "The same, with more steps."),
    ],
)
def test_sines_and_windows_come_before_more_steps_only_far_from_the_target(
    error, has_front, growth, second, tmp_path, monkeypatch
):
    outcome = {"status": "finished", "stalled": False, "residual_power": 8, "seconds": 1}
    outcome |= {"score": error, "estimated_error": error, "has_front": has_front}
    outcome |= {"growth": growth, "waves": {}, "scales": {}, "overfitted": []}
    monkeypatch.setattr(TrialRunner, "outcome", lambda *_: outcome)
    monkeypatch.setattr(TrialRunner, "_check", lambda _: {"findings": [], "seconds": 1})
    monkeypatch.setattr("pinntk.cures.search._MOST_TRIALS", 2)
    experiment = Experiment(pinntk.load_study(STUDY), checkpoints=tmp_path)
    search = Search(TrialRunner(experiment, time.monotonic(), 10), 600, lambda: None)
    search.run()
    assert [trial.reason for trial in search.trials] == [recipe.REASON, second]


def test_compiling_is_paid_once_for_a_new_set_up_and_not_for_each_step():
    first = Experiment(pinntk.load_study(STUDY))
    nominal = costs.seconds(first)
    outcome = {"nominal_seconds": nominal, "training_seconds": 30, "seconds": 35}

    def real_seconds(experiment):
        """Those of the steps, of which the first trial took 20."""
        return 20 * costs.affordable(105, experiment, [(first, outcome)], compiling=10) / nominal

    assert real_seconds(first) == pytest.approx(0.85 * 100)
    assert real_seconds(first.replace({"network.width": 8})) == pytest.approx(0.85 * 90)


@pytest.mark.parametrize(("high", "kept_back"), [(None, 60), (2e-3, 0)])
def test_time_is_kept_for_a_second_solver_if_the_copy_confirms_nothing(high, kept_back, tmp_path):
    experiment = Experiment(pinntk.load_study(STUDY), checkpoints=tmp_path)
    runner = TrialRunner(experiment, time.monotonic(), estimating=60)
    runner.once("check", lambda: {"findings": [], "seconds": 1})
    search = Search(runner, 600, lambda: None)
    before = search._room(experiment)
    search.best = Trial(experiment, "", {"residual_left": 0.1, "error_range": [0, high]})
    assert before - search._room(experiment) == pytest.approx(0.85 * kept_back)


@pytest.mark.parametrize(
    ("optimizer", "room", "factor"),
    [("adam", 4, 4), ("gauss-newton", 4, 2), ("gauss-newton", 0.5, 0.5)],
)
def test_the_later_steps_of_gauss_newton_cost_more(optimizer, room, factor):
    experiment = Experiment(pinntk.load_study(STUDY, {"training.optimizer": optimizer}))
    assert costs.most_steps(experiment, room * costs.seconds(experiment)) == pytest.approx(factor)
