"""An Optax state is forecast only if it is that of an optimiser whose steps pinntk knows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from flax.training.train_state import TrainState

import pinntk
from pinntk.interop.observer import Observer
from pinntk.interop.optax_state import with_state
from pinntk.interop.optimizer_facts import UnknownOptimizer
from pinntk.interop.subject import Subject
from pinntk.jobs.diagnose import forecast_of
from pinntk.study.load import load_study

RATE = 0.02
X = np.linspace(0.02, 0.98, 10)[:, None]
STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = 3*cos(4*x)", "points": 10}},
    "training": {"optimizer": "adam", "learning_rate": RATE, "steps": 500},
}
START = dict(zip("wbv", np.random.default_rng(3).normal(size=(3, 5)), strict=True))
SAME_STATE_AS_ADAM = {
    "adamax": optax.adamax(RATE),
    "radam": optax.radam(RATE),
    "yogi": optax.yogi(RATE),
    "b2": optax.adam(RATE, b2=0.95),
    "eps": optax.adam(RATE, eps=0.1),
}
ANOTHER_STATE = {
    "clipped": optax.chain(optax.clip_by_global_norm(1.0), optax.adam(RATE)),
    "rescaled": optax.chain(optax.adam(RATE), optax.ema(0.5)),
    "adamw": optax.adamw(RATE),
    "adabelief": optax.adabelief(RATE),
    "amsgrad": optax.amsgrad(RATE),
    "lion": optax.lion(RATE),
    "muon": optax.contrib.muon(RATE),
    "momentum": optax.sgd(RATE, 0.9),
    "multi-steps": optax.MultiSteps(optax.adam(RATE), 2),
    "injected b2": optax.inject_hyperparams(optax.adam)(RATE, b2=0.99),
}


def apply(params, x):
    return jnp.tanh(params["w"] * x[0] + params["b"]) @ params["v"]


def loss(params, x):
    return jnp.mean((jax.vmap(apply, (None, 0))(params, x) - 3 * jnp.cos(4 * x[:, 0])) ** 2)


@functools.partial(jax.jit, static_argnums=(0, 2))
def trained(optimizer, steps, new_points=False):
    def step(number, pair):
        x = jax.random.uniform(jax.random.key(number), X.shape) if new_points else X
        updates, state = optimizer.update(jax.grad(loss)(pair[0], x), pair[1], pair[0])
        return optax.apply_updates(pair[0], updates), state

    return jax.lax.fori_loop(0, steps, step, (START, optimizer.init(START)))


def subject_of(state, params=START, **training):
    study = load_study(STUDY | {"training": STUDY["training"] | training})
    return with_state(Subject(study, (apply, params), points={"fit": X}), state)


def looked_at(optimizer, steps, observer=None, new_points=False):
    params, state = trained(optimizer, steps, new_points)
    subject = subject_of(state, params)
    return (observer or Observer()).observe(subject)[0], subject


@pytest.mark.parametrize("name", ANOTHER_STATE)
def test_a_state_of_another_structure_is_not_read_as_adams(name):
    facts = subject_of(ANOTHER_STATE[name].init(START)).optimizer
    assert facts.method is UnknownOptimizer and facts.no_forecast and facts.moments is None


@pytest.mark.parametrize("name", SAME_STATE_AS_ADAM)
def test_a_state_of_adams_type_is_told_apart_by_its_values(name):
    snapshot, subject = looked_at(SAME_STATE_AS_ADAM[name], 40)
    assert forecast_of(snapshot, subject) is None
    assert "not forecast, since its" in snapshot.experiment.notes[-1]


@pytest.mark.parametrize("new_points", [False, True])
def test_plain_adam_keeps_its_memory(new_points):
    observer, adam = Observer(), optax.adam(RATE)
    for steps in (1, 40, 150, 400):
        snapshot, _ = looked_at(adam, steps, observer, new_points)
        assert not snapshot.experiment.notes and snapshot.checkpoint.optimizer_state is not None


def test_a_shorter_memory_shows_between_two_calls_also_with_new_points():
    observer, adam = Observer(), optax.adam(RATE, b2=0.96)
    looked_at(adam, 30, observer, new_points=True)
    assert (
        "fallen faster" in looked_at(adam, 200, observer, new_points=True)[0].experiment.notes[-1]
    )


@pytest.mark.parametrize(
    "optimizer",
    [
        *SAME_STATE_AS_ADAM.values(),
        ANOTHER_STATE["clipped"],
        optax.nadam(RATE),
        optax.adam(RATE, b1=0.8),
        optax.adam(RATE, eps=1e-7),
        optax.adamw(RATE),
        optax.sign_sgd(RATE),
    ],
)
def test_a_transformation_is_told_apart_by_its_updates(optimizer):
    held = TrainState.create(apply_fn=apply, params=START, tx=optimizer)
    assert subject_of(held).optimizer.method is UnknownOptimizer
    stated = subject_of(held.opt_state, optimizer=optimizer, learning_rate="auto")
    assert stated.optimizer.method is UnknownOptimizer


@pytest.mark.parametrize(("rule", "name"), [(optax.adam, "adam"), (optax.sgd, "gd")])
def test_a_transformation_gives_its_schedule(rule, name):
    schedule = optax.warmup_cosine_decay_schedule(0.0, 0.05, 20, 300)
    holder = nnx.Optimizer(nnx.Linear(1, 1, rngs=nnx.Rngs(0)), rule(schedule), wrt=nnx.Param)
    facts, steps = subject_of(holder).optimizer, np.array([0, 7, 20, 150, 400])
    assert facts.method == name and not facts.no_forecast
    np.testing.assert_allclose(facts.step_sizes(steps), schedule(steps), rtol=1e-6, atol=1e-12)


def test_a_schedule_that_the_study_lacks_is_not_forecast_as_a_constant():
    state = optax.adam(optax.cosine_decay_schedule(RATE, 500)).init(START)
    assert "schedule" in subject_of(state).optimizer.no_forecast
    assert not subject_of(state, schedule="cosine").optimizer.no_forecast


def test_wrappers_that_change_no_update_are_seen_through():
    injected = optax.inject_hyperparams(optax.adam)(0.004)
    for optimizer in (optax.apply_if_finite(injected, 3), optax.chain(injected)):
        facts = subject_of(optimizer.init(START)).optimizer
        assert facts.method == "adam" and facts.learning_rate == pytest.approx(0.004)


def test_muon_is_accepted_where_the_study_states_it():
    facts = subject_of(ANOTHER_STATE["muon"].init(START), optimizer="muon").optimizer
    assert facts.method is None and facts.moments is None and not facts.no_forecast


def test_a_result_without_a_forecast_says_why_and_opens_again(tmp_path):
    params, state = trained(ANOTHER_STATE["clipped"], 40)
    pinntk.diagnose(STUDY, (apply, params), optimizer_state=state, out=tmp_path / "out")
    result = pinntk.load(tmp_path / "out", model=(apply, START))
    assert result["forecast"] is None and "optimizer" not in result["spectra"]
    assert any("not that of plain Adam" in note for note in result["notes"])
    assert result.predict([0.3])[0] == pytest.approx(apply(params, [0.3]))
