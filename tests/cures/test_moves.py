import numpy as np
import pytest

import pinntk
from pinntk.cures import moves
from pinntk.cures.recipe import recipe
from pinntk.cures.trials import Trial, residual_power
from pinntk.diagnosis.waves import residual_waves
from pinntk.errors import InputError
from pinntk.study.experiment import Experiment

HEALTHY = {"score": 1e-4, "has_front": True, "growth": 1.0, "overfitted": []}
HEALTHY |= {"waves": {}, "scales": {}}


def heat(start="sin(pi*x)", **more):
    terms = {
        "pde": {"equation": "u_t = u_xx", "points": 32, "weight": 5},
        "start": {"equation": f"u = {start}", "on": "t = 0", "points": 16},
        "ends": more.get("ends", {"equation": "u = 0", "on": "boundary", "points": 16}),
    }
    study = {"domain": {"x": [0, 1], "t": [0, 1]}, "terms": terms, "target": 1e-5}
    return Experiment(pinntk.load_study(study))


@pytest.mark.parametrize(
    ("start", "waves"),
    [
        ("sin(pi*x)", {}),
        ("sin(24*pi*x)", {"x": 12}),
        ("exp(-((x - 0.5)/0.01)^2)", {}),
        ("sign(x - 0.4)", {}),
    ],
)
def test_a_wave_in_the_conditions_is_found_and_a_spike_or_a_jump_is_none(start, waves):
    assert residual_waves(heat(start).problem) == waves


def test_the_recipe_follows_the_waves_and_leaves_the_weights_to_gauss_newton():
    plain = heat("sin(24*pi*x)")
    study = plain.replace(recipe(plain)).study
    assert study.network_set.description(None).stretch == {"x": 18}
    assert study.terms["pde"].weight == 1 and study.training.adaptive
    ring = heat("sin(24*pi*x)", ends={"periodic": "x", "match": ["u", "u_x"], "points": 16})
    network = ring.replace(recipe(ring)).study.network_set.description(None)
    assert (network.periodic, network.harmonics, network.stretch) == (("x",), 12, {})


@pytest.mark.parametrize(
    ("symptoms", "key"),
    [
        ({"has_front": False}, "network.architecture"),
        ({"score": 1e-2, "growth": 30}, "training.windows"),
        ({"overfitted": ["pde"]}, "terms.pde.points"),
        ({}, "network.width"),
    ],
)
def test_the_first_move_answers_the_symptom(symptoms, key):
    first = next(moves.for_symptoms(heat(), HEALTHY | symptoms))
    assert key in first.overrides


def test_every_move_for_a_lost_run_is_a_valid_study_that_ends_on_the_users_problem():
    start = heat().replace(recipe(heat()))
    lost = HEALTHY | {"score": 1.0, "waves": {"x": 9}}
    studies = [start.replace(m.overrides).checked().study for m in moves.for_symptoms(start, lost)]
    assert any(study.training.continuation > 1 for study in studies)
    assert any(study.network_set.description(None).stretch for study in studies)
    assert all([*study.training.stages.values()][-1].continuation == 1 for study in studies)


def test_a_partition_comes_first_only_for_many_waves():
    start = heat().replace(recipe(heat()))
    lost = HEALTHY | {"score": 1.0}
    move = moves.before_more_steps(start, lost | {"scales": {"x": 20}})
    study = start.replace(move.overrides).checked().study
    assert study.network.subdomains == {"x": 20} and not study.training.adaptive
    for few_or_too_many in ({"x": 10}, {"x": 4, "t": 4}, {"x": 40, "t": 40}):
        outcome = lost | {"scales": few_or_too_many}
        assert list(moves.for_symptoms(start, outcome)) == list(moves.for_symptoms(start, lost))


def test_the_expected_score_follows_a_power_law_that_flattens():
    assert residual_power(np.arange(1.0, 3001) ** -8) == pytest.approx(4, rel=1e-2)
    short = Trial(heat().replace({"training.steps": 10}), "", {"score": 0.16})
    outcome = {"score": 0.01, "residual_power": 4}
    long = Trial(heat().replace({"training.steps": 20}), "", outcome, short, longer=True)
    assert long.expected_score(10) == pytest.approx(0.01 / 10**2)


def test_a_stretch_is_a_factor_on_one_coordinate():
    bounds = {"x": (0, 1), "t": (0, 1)}
    plain = pinntk.as_model(pinntk.Network(depth=1, width=4), bounds)
    stretched = pinntk.as_model(pinntk.Network(depth=1, width=4, stretch={"x": 3}), bounds)
    assert stretched(np.array([0.1, 0.7])) == pytest.approx(plain(np.array([0.3, 0.7])))
    with pytest.raises(InputError, match="'y' is not one of the coordinates"):
        pinntk.as_model(pinntk.Network(stretch={"y": 3}), bounds)
    with pytest.raises(InputError, match="harmonics"):
        pinntk.as_model(pinntk.Network(stretch={"x": 3}, periodic="x"), bounds)


@pytest.mark.parametrize(
    ("k", "parts", "is_built_in"),
    [
        ("2 + cos(2*pi*x)", None, True),
        ("1 + x", None, False),
        ("where(x < 0.5, 1, 10)", None, False),
        ("where(x < 0.5, 1e-9, 1e-8)", None, False),
        ("1", "x < 0.5", False),
        ("1", "abs(x - 0.5) < 0.2", True),
    ],
)
def test_a_ring_is_built_in_only_where_a_periodic_network_closes_it(k, parts, is_built_in):
    terms = {
        "pde": {"equation": "u - k*u_xx = sin(2*pi*x)", "points": 16},
        "ring": {"periodic": "x", "match": ["u", "k*u_x"]},
    }
    study = {"domain": {"x": [0, 1]}, "define": {"k": k}, "terms": terms}
    if parts:
        terms["joint"] = {"equation": ["jump(u) = 0", "jump(dn(u)) = 0"], "on": "part"}
        study["shapes"] = {"part": {"inside": parts}}
        sides = {"a": "part", "b": "domain - part"}
        study["networks"] = {name: {"fields": ["u"], "on": on} for name, on in sides.items()}
    experiment = Experiment(pinntk.load_study(study))
    assert bool(experiment.replace(recipe(experiment)).networks.periodic) == is_built_in
