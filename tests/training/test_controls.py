"""Batches, points, weights and the methods for time, against their definitions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.training import loop
from pinntk.training.controls.pseudo_time import paired
from pinntk.training.lanes import Lanes
from pinntk.training.objective import Objective
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint

START = np.array([0.5, 0.4, -0.3])
KERNEL = pinntk.finite_kernel(
    pinntk.as_model((lambda p, t: p[0] + p[1] * t[0] + p[2] * t[0] ** 2, START), 1), 1
)


def decay(points=12, equation="u_t + 2*u = 0", **keys):
    terms = {
        "ode": pinntk.Term(equation=equation, points=points, **keys),
        "start": pinntk.Term(equation="u = 1", on="t = 0"),
    }
    return Problem({"t": (0, 1)}, terms)


def slopes(t):
    """Of u and of the equation's residual, in the parameters."""
    values = np.stack([t**0, t, t**2], axis=1)
    return values, 2 * values + np.stack([0 * t, t**0, 2 * t], axis=1)


def begun(problem, rate=0.02, state=START, **keys):
    start = Checkpoint(0, (state, {}), Objective.of(KERNEL, problem.terms))
    return Plan(pinntk.Training(**keys), problem).run(start, rate)


def drawn(run, steps):
    """The times of the equation's points in each step."""
    objective = run.prepare(0)[1]
    return np.asarray(jax.vmap(lambda n: objective.at(n).terms[0].points[:, 0])(jnp.arange(steps)))


def test_every_point_is_as_likely_to_be_in_a_batch_and_none_is_there_twice():
    batches = drawn(begun(decay(13), batch=5), 4000)
    assert batches.shape == (4000, 5) and (np.diff(np.sort(batches)) > 0).all()
    shares = np.unique(batches, return_counts=True)[1] / 4000
    np.testing.assert_allclose(shares, np.full(13, 5 / 13), atol=4 * np.sqrt(0.25 / 4000))
    assert drawn(begun(decay(13, batch=3), batch=5), 4000).shape == (4000, 3)


def test_causal_weights_fall_with_the_loss_at_earlier_times():
    run = begun(problem := decay(), causal={"epsilon": 0.7, "chunks": 3})
    loop.advance([run], [0, 2])
    vector, rows = START, slopes(np.sort(problem.terms[0].points[:, 0]))[1]
    for _ in range(2):
        r = rows @ vector
        losses = (r**2).reshape(3, 4).mean(axis=1)
        weights = np.repeat(np.exp(-0.7 * (np.cumsum(losses) - losses)), 4)
        vector = vector - 0.04 * (rows.T @ (weights * r) / 12 + [vector[0] - 1, 0, 0])
    np.testing.assert_allclose(run.last.state[0], vector, rtol=1e-12)
    assert run.history[-1] == pytest.approx(np.mean((rows @ vector) ** 2) + (vector[0] - 1) ** 2)


def test_pseudo_time_pulls_towards_the_step_before_and_adapts_its_omega():
    keys = {"batch": 5, "pseudo_time": {"omega": 3, "every": 2}}
    loop.advance([run := begun(decay(), **keys)], [0, 4])
    vector, before, omega = START, START, 3
    for step, times in enumerate(drawn(begun(decay(), **keys), 4)):
        values, rows = slopes(times)
        moved = values @ (vector - before)
        pull = (rows + omega * values).T @ (rows @ vector + omega * moved) / 5
        if step == 2:
            omega = 0.9 * omega + 0.1 * np.linalg.norm(rows @ (vector - before)) / np.linalg.norm(
                moved
            )
        before, vector = vector, vector - 0.04 * np.add(pull, [vector[0] - 1, 0, 0])
    np.testing.assert_allclose(run.last.state[0], vector, rtol=1e-6)


def test_pseudo_time_pairs_each_equation_with_its_field_and_damps():
    flow = ["p_y = v_xx + v_yy", "u_x + v_y = 0", "u_xx + u_yy = p_x"]
    terms = {"flow": pinntk.Term(equation=flow, points=4)}
    problem = Problem({"x": (0, 1), "y": (0, 1)}, terms, fields=("u", "v", "p"))
    assert paired(Roles(problem)) == {"flow": [(1, 1), (2, 1), (0, -1)]}


def test_adaptive_points_have_the_density_of_the_residual():
    keys = {"adaptive": {"every": 1, "pool": 40, "power": 2, "floor": 0}}
    run = begun(decay(400), state=np.array([-0.5, 1.0, 0]), **keys)  # so that r = 2 t
    times = run.prepare(0)[1].terms[0].points, run.prepare(1)[1].terms[0].points
    assert times[1].shape == (400, 1) and len(np.unique(times[1])) == 400
    assert [np.mean(t) for t in times] == pytest.approx([1 / 2, 3 / 4], abs=0.03)


def test_smoothed_weights_move_a_share_of_the_way():
    sharp, smooth = (
        begun(decay(), weighting="gradient-norm", weight_smoothing=share).prepare(0)[1].factors
        for share in (0, 0.9)
    )
    np.testing.assert_allclose(smooth, 0.9 + 0.1 * sharp)
    assert (sharp > 1).all()


def test_a_batch_of_runs_with_every_method_equals_its_runs_alone():
    keys = {"optimizer": "soap", "steps": 5, "batch": 6, "warmup": 2, "schedule": "cosine"}
    keys |= {"causal": True, "pseudo_time": {"every": 2}, "adaptive": {"every": 3}, "windows": 2}
    keys |= {"then": [{"optimizer": "muon", "steps": 2}]}
    starts = [(0.01, START), (0.03, -START)]
    together, alone = ([begun(decay(), *each, **keys) for each in starts] for _ in range(2))
    loop.advance(together, [0, 14], "", Lanes(2))
    for batched, run in zip(together, alone, strict=True):
        loop.advance([run], [0, 14])
        assert run.status == "finished"
        np.testing.assert_allclose(batched.history, run.history, rtol=1e-7)


HEAT = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "terms": {
        "pde": {"equation": "u_t = u_xx", "points": 8},
        "start": {"equation": "u = x", "on": "t = 0", "points": 4},
    },
}
STEADY = {"domain": {"x": [0, 1]}, "terms": {"pde": {"equation": "u_xx = 1", "points": 8}}}
OWN_POINTS = {"terms.pde.points": [[0.5, 0.1], [0.2, 0.3]]}


@pytest.mark.parametrize(
    ("study", "changes", "message"),
    [
        (STEADY, {"training.causal": True}, "training.causal: .* no coordinate named t"),
        (STEADY, {"training.windows": 2}, "training.windows: .* no coordinate named t"),
        (STEADY, {"training.then": [{"causal": True, "optimizer": "adam"}]}, "then.0.causal"),
        (STEADY, {"training.optimizer": "lbfgs", "training.batch": 2}, "batch: L-BFGS needs"),
        (STEADY, {"training.optimizer": "lbfgs", "terms.pde.batch": 2}, "terms.pde.batch"),
        (STEADY, {"training.optimizer": "gauss-newton", "training.warmup": 2}, "no learning rate"),
        (STEADY, {"training.steps": 5, "training.warmup": 6}, "warmup: 6 steps are more"),
        (STEADY, {"training.weight_smoothing": 0.9}, "no weights to smooth"),
        (STEADY, {"training.then": [{"windows": 2}]}, "then.0.windows: .* all stages"),
        (STEADY, {"training.then": [{"steps": 2}]}, "then.0.learning_rate"),
        (STEADY, {"training.causal": "yes"}, "causal: expected true, false or a table"),
        (HEAT, {"training.causal": True, "terms.pde.equation": "u_xx = t"}, "derivative in t"),
        (HEAT, {"training.windows": 2, "terms.pde.equation": "u_tt = u_xx"}, "takes u_t from"),
        (HEAT, {"training.windows": 2, "network.periodic": "t"}, "periodic in t"),
        (HEAT, {"training.windows": 2, "terms.start.on": ["t = 0", "t = 1"]}, "the last time"),
        (HEAT, {"training.windows": 2} | OWN_POINTS, "none lies in the window from t = 0.5"),
        (HEAT, {"training.adaptive": True} | OWN_POINTS, "adaptive: it draws new points"),
        (HEAT, {"training.pseudo_time": True} | OWN_POINTS, "state a batch"),
    ],
)
def test_what_makes_no_sense_is_refused_before_any_kernel(study, changes, message, monkeypatch):
    monkeypatch.setattr("pinntk.study.experiment.Experiment.gram", None)
    with pytest.raises(pinntk.InputError, match=message):
        pinntk.analyse(study, overrides=changes)
