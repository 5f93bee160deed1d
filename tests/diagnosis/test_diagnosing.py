import shlex
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.diagnosis.remedies import Remedy
from pinntk.jobs import remedy_trials
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.load import parse_override
from pinntk.study.snapshot import Snapshot

# One shape throughout, so that it compiles once. No test gives the diagnosis an exact solution.
BASE = {
    "domain": {"x": [0, 1]},
    "terms": {
        "pde": {"equation": "-u_xx = pi^2*sin(pi*x)", "points": 64},
        "ends": {"equation": "u = 0", "on": "boundary"},
    },
    "network": {"depth": 1, "width": 32, "parameterization": "standard", "scale_inputs": True},
    "training": {"optimizer": "adam", "learning_rate": 0.01, "steps": 2000},
}


def diagnosed(**changes):
    experiment = Experiment(
        pinntk.load_study(BASE, {k.replace("__", "."): v for k, v in changes.items()})
    )
    run = runs.train(experiment, [0, experiment.study.training.steps])
    summary, findings, _ = diagnose(assess(Snapshot.after(experiment, run), forecast=True))
    return experiment, run, types.SimpleNamespace(summary=summary.to_json(), findings=findings)


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings]


def outcome(experiment, run):
    return remedy_trials.outcome(experiment, {}, Snapshot.after(experiment, run))


def true_error(experiment, run, solution):
    return outcome(experiment.replace({"exact.u": solution}), run).error


def test_a_problem_that_trains_well_gets_no_finding():
    experiment, run, found = diagnosed()
    assert true_error(experiment, run, "sin(pi*x)") < 0.01
    assert found.summary["success"] and not found.findings


def test_a_quick_diagnosis_has_the_verdict_without_the_kernels_modes():
    experiment, run, whole = diagnosed()
    summary, findings, arrays = diagnose(assess(Snapshot.after(experiment, run)), quick=True)
    assert summary.verdict == whole.summary["verdict"] == "success" and not findings
    assert whole.summary["rows"] and not summary.rows and "loss_by_rate" not in arrays


def test_spectral_bias_is_located_estimated_and_cured():
    experiment, run, found = diagnosed(
        terms__pde__equation="-u_xx = (12*pi)^2*sin(12*pi*x)",
        terms__pde__points=128,
        network__depth=2,
        network__scale_inputs=False,
        training__learning_rate=1e-3,
        training__steps=4000,
    )
    bias = found.findings[kinds(found).index("spectral-bias")]
    x, network = jnp.arange(256) / 256, experiment.model.with_params(run.states[-1][0])
    curvature = jax.jit(jax.vmap(jax.grad(jax.grad(lambda y: network(y[None])[0]))))(x)
    residual = curvature + (12 * np.pi) ** 2 * np.sin(12 * np.pi * x)
    peak = np.abs(np.fft.rfft(residual)).argmax()
    assert bias.numbers["peak_cycles"] == pytest.approx(peak, rel=0.1)
    error = true_error(experiment, run, "sin(12*pi*x)")
    assert error > 0.5 and found.summary["estimated_error"] == pytest.approx(error, rel=0.05)
    known = experiment.replace({"exact.u": "sin(12*pi*x)"})
    assert remedy_trials.outcome(known, overrides=bias.overrides).error < 0.1


def test_badly_scaled_units_are_an_imbalance_that_weights_cure():
    # Starved ends leave the slope to chance, which cannot suit both signs.
    failures = 0
    for slope in (3, -3):
        experiment, run, found = diagnosed(
            terms__pde__equation="-1e5*u_xx = 1e5*pi^2*sin(pi*x)",
            terms__ends__equation=f"u = {slope}*x",
        )
        known = experiment.replace({"exact.u": f"{slope}*x + sin(pi*x)"})
        original = outcome(known, run)
        assert found.summary["success"] == (original.error < 0.1)
        if original.error > 0.1:
            tried = remedy_trials.outcome(known, overrides=found.findings[0].overrides)
            assert kinds(found)[0] == "imbalance" and tried.error < 0.05
            failures += 1
    assert failures


def test_a_solution_in_small_units_is_rescaled():
    experiment, _, found = diagnosed(terms__pde__equation="-1e9*u_xx = 1e4*pi^2*sin(pi*x)")
    assert kinds(found)[0] == "imbalance" and found.findings[0].overrides["ansatz.u"] == "7e-06*net"
    known = experiment.replace({"exact.u": "1e-5*sin(pi*x)"})
    original, tried = remedy_trials.try_remedies(known, found.findings[:1], None)
    assert tried.helped and max(tried.by_seed) < 0.05 and original.error > 1


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        (
            {"terms__pde__equation": "-u_xx = 250*sin(5*pi*x)", "terms__pde__points": 3},
            "undersampling",
        ),
        ({"terms__pde__equation": "-u_xx = 2*u"}, "trivial-solution"),
        ({"terms__ends__on": "x = 0"}, "unidentifiable"),
        ({"terms__pde__equation": "-u_xx = k", "unknowns__k": 1}, "unidentifiable"),
        ({"training__learning_rate": 1e3}, "unstable-step"),
        (  # the units saturate, and the loss then stands still
            {
                "terms__pde__equation": "-u_xx = 40*sin(2*pi*x)",
                "terms__pde__points": 128,
                "network__depth": 2,
                "network__scale_inputs": False,
                "training__learning_rate": 0.5,
            },
            "saturation",
        ),
    ],
)
def test_each_cause_is_named_first(changes, kind):
    assert kinds(diagnosed(**changes)[2])[0] == kind


def test_points_of_the_users_own_are_probed_between():
    *_, found = diagnosed(
        terms__pde__equation="-u_xx = 250*sin(5*pi*x)", terms__pde__points=[0.05, 0.45, 0.95]
    )
    assert "undersampling" in kinds(found) and not found.summary["success"]


def test_conditions_that_a_model_has_built_in_are_not_missed():
    def pinned(p, x):
        return x[0] * (1 - x[0]) * (p[0] + p[1] * x[0])

    study = {**BASE, "terms": {"pde": {"equation": "-u_xx = 2", "points": 8}}}
    record = pinntk.Monitor(study)((pinned, jnp.array([1.01, 0.0])), 2000)
    assert record["diagnosis"]["estimated_error"] == pytest.approx(0.01, rel=1e-3)
    assert record["diagnosis"]["success"] and not record["findings"]


def test_a_periodic_embedding_is_a_condition_and_needs_no_weight():
    periodic = {"network__periodic": "x", "terms__pde__equation": "u - u_xx = 40*sin(2*pi*x)"}
    for ends in ({"equation": "u_xx = u - 40*sin(2*pi*x)", "points": 2}, {"periodic": "x"}):
        experiment, run, found = diagnosed(**periodic, terms__ends=ends)
        error = true_error(experiment, run, "40*sin(2*pi*x)/(1 + 4*pi^2)")
        assert found.summary["estimated_error"] == pytest.approx(error, rel=0.01)
        assert not found.findings
    assert Snapshot.at_start(experiment).linearisation.balanced_weights() == {"pde": 1, "ends": 1}


def test_a_relu_model_and_a_constant_solution_are_named():
    kinked = (lambda p, x: jax.nn.relu(x[0] - p) @ p), jnp.array([0.3, 0.6])
    assert pinntk.Monitor(BASE)(kinked, 2000)["findings"][0]["kind"] == "rough-activation"
    study = {**BASE, "terms": {"pde": {"equation": "u_xx = (u - 1)*(u - 2)", "points": 8}}}
    monitor, line = pinntk.Monitor(study), lambda p, x: p[0] + p[1] * x
    monitor((line, jnp.array([0.0, 1.0])), 0)
    assert monitor((line, jnp.array([2.0, 0])), 9)["findings"][0]["kind"] == "trivial-solution"


def test_a_remedy_survives_the_shell():
    overrides = {
        "network.fourier_scales": [3.0],
        "terms.my ends.weight": 1e8,
        "training.optimizer": "gd",
    }
    words = shlex.split(str(Remedy(overrides)))
    assert dict(map(parse_override, words[1::2])) == overrides
    dotted = BASE | {"terms": {"b.c.": BASE["terms"]["ends"]}}
    assert pinntk.load_study(dotted, {"terms.b.c..weight": 3}).terms["b.c."].weight == 3


def test_a_monitor_follows_a_users_own_loop():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(1, 16, rngs=rngs), nnx.tanh, nnx.Linear(16, 1, rngs=rngs))
    study = {**BASE, "terms": {"fit": {"equation": "u = x^2", "points": 20, "sampling": "grid"}}}
    monitor, x = pinntk.Monitor(study), jnp.linspace(0, 1, 20)[:, None]
    optimizer = nnx.Optimizer(model, optax.adam(0.02), wrt=nnx.Param)

    def loss(model):
        return jnp.mean((model(x) - x**2) ** 2)

    @nnx.jit
    def steps(model, optimizer):
        optimizer.update(model, nnx.grad(loss)(model))

    first = monitor(model, 0)
    for _ in range(300):
        steps(model, optimizer)
    last = monitor(model, 2000)
    assert last["loss"]["fit"] == pytest.approx(float(loss(model)), rel=1e-9)
    assert first["drift"] == 0 < last["drift"]
    error = np.sqrt(loss(model) / jnp.mean(x**4))
    assert last["diagnosis"]["estimated_error"] == pytest.approx(error, rel=0.3)
    assert jax.tree.leaves(nnx.state(model))[0].dtype == np.float32
