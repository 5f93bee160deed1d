"""Spare points change nothing but round-off, and let nearby counts share one program."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.training import loop
from pinntk.training.lanes import shape_of
from pinntk.training.padding import padded, round_count
from pinntk.util.precision import computing

SYSTEM = {
    "fields": ["u", "v"],
    "domain": {"x": [0, 1], "t": [0, 1]},
    "unknowns": {"k": 0.5},
    "terms": {
        "pde": {"equation": ["u_t + k*u*v_x = x", "v_t = u_xx"], "points": 11},
        "start": {"equation": "u = sin(x)", "on": "t = 0", "points": 3, "weight": 7},
        "ends": {"periodic": "x", "points": 5},
    },
    "network": {"depth": 1, "width": 4},
    "training": {"optimizer": "adam", "steps": 60, "checkpoints": 2},
}


def experiment(**overrides):
    return Experiment(pinntk.load_study(SYSTEM, overrides))


@pytest.mark.parametrize("changes", [{}, {"ansatz": {"v": "x*net"}}])
def test_the_loss_and_its_gradient_are_those_of_the_stated_points(changes):
    with computing():
        _, state, objective, *_ = experiment(**changes).start
        rounded = padded(objective)
        assert [term.count for term in rounded.terms] == [16, 8, 8]
        found, expected = (
            ravel_pytree(jax.jit(jax.value_and_grad(one, has_aux=True))(state))[0]
            for one in (rounded, objective)
        )
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def test_the_weights_of_the_rows_give_the_same_loss():
    with computing():
        _, state, objective, *_ = experiment().start
        rounded = padded(objective)
        rows = rounded.residuals(state)
        loss = rounded.row_weights(state) @ np.concatenate(rows) ** 2
        assert loss == pytest.approx(float(objective(state)[0]), rel=1e-12)
        expected = objective.mean_squares(state, objective.residuals(state))
        np.testing.assert_allclose(rounded.mean_squares(state, rows), expected, rtol=1e-12)


def test_a_run_has_the_history_that_it_has_without_spare_points(monkeypatch):
    with computing():
        run = train(experiment())
        monkeypatch.setattr(loop, "padded", lambda objective: objective)
        np.testing.assert_allclose(run.history, train(experiment()).history, rtol=1e-11)
    assert [term.count for term in run.last.objective.terms] == [11, 3, 5]


def test_nearby_counts_have_one_shape():
    with computing():
        few, more = (
            padded(experiment(**{"terms.pde.points": count}).start.objective) for count in (9, 16)
        )
    assert shape_of(few) == shape_of(more)


def test_a_large_objective_keeps_its_size():
    with computing():
        objective = experiment(**{"terms.pde.points": 999, "network.width": 999}).start.objective
        assert padded(objective) is objective


def test_a_round_count_adds_few_points():
    counts = np.arange(1, 5000)
    rounded = np.array([round_count(int(count)) for count in counts])
    assert (rounded >= counts).all() and (rounded - counts < np.maximum(8, counts / 4)).all()
    assert sorted(set(rounded[256:512])) == [320, 384, 448, 512]
