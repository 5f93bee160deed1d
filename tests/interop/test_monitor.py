"""What a monitor keeps between calls must not change what it says of the present model."""

import re

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pinntk
from pinntk.interop.advice import OptaxDialect, Progress, PyTorchDialect
from pinntk.results.record import Finding
from pinntk.training.description import StageTable

DOMAIN = {"x": [0, 1]}
FIT = {"equation": "u = 1 + 2*x", "points": 8}


def line(params, x):
    return params[0] + params[1] * x[0]


def wave(params, x):
    return params[0] * jnp.sin(params[1] * x[0])


def model(*params, apply=line):
    return apply, np.array(params, float)


def causes(said):
    return [finding["cause"] for finding in said["findings"]]


def code_in(remedy):
    return re.findall("`([^`]+)`", remedy)


def cube(params, x):
    return wave(params, x) ** 3 - x[0]


@pytest.mark.parametrize(
    "study",
    [
        {"domain": DOMAIN, "terms": {"fit": {"equation": "u^3 = x", "points": 6}}},
        pinntk.Residuals({"fit": cube}, {"fit": np.linspace(0, 1, 6)}, DOMAIN),
    ],
)
def test_drift_is_that_of_the_network_and_not_of_the_points(study):
    monitor, random = pinntk.Monitor(study), np.random.default_rng(0)
    x = random.uniform(size=6)

    def kernel(a, k):
        slopes = 3 * (a * np.sin(k * x)) ** 2 * np.array([np.sin(k * x), a * x * np.cos(k * x)])
        return slopes.T @ slopes

    monitor(model(1, 2, apply=wave), 1, points={"fit": x})
    assert monitor(model(1, 2, apply=wave), 2, points={"fit": x[::-1]})["drift"] < 1e-9
    moved = monitor(model(1.2, 2.5, apply=wave), 3, points={"fit": random.uniform(size=6)})
    expected = np.linalg.norm(kernel(1.2, 2.5) - kernel(1, 2)) / np.linalg.norm(kernel(1, 2))
    assert moved["drift"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("terms", "earlier", "present"),
    [
        (
            {
                "pde": {"equation": "u_xx = (u - 3)*(u + 1)", "points": 8},
                "walls": {"equation": "dn(u) = 0", "on": "boundary"},
            },
            (0.5, 4),
            (3.002, 0),
        ),
        ({"fit": FIT}, (1 + 1e-12, 2), (1.01, 2)),
    ],
)
def test_a_monitor_that_saw_another_model_agrees_with_diagnose(terms, earlier, present):
    study = {"domain": DOMAIN, "terms": terms}
    monitor, alone = pinntk.Monitor(study), pinntk.diagnose(study, model(*present))
    monitor(model(*earlier), 0)
    record = monitor(model(*present), 100)
    assert record["diagnosis"]["verdict"] == alone["diagnosis"]["verdict"]
    assert record["diagnosis"]["error_range"] == pytest.approx(alone["diagnosis"]["error_range"])
    assert causes(record) == causes(alone)


@pytest.mark.parametrize(("steps", "verdict"), [(2, "failure"), (400, "success")])
def test_analyse_diagnose_and_a_monitor_agree_on_one_model(steps, verdict):
    study = {
        "domain": DOMAIN,
        "terms": {"fit": FIT},
        "training": {"steps": steps, "checkpoints": 2},
    }
    trained = pinntk.analyse(study, model=model(-3, -3))
    others = pinntk.diagnose(study, trained.model), pinntk.Monitor(study)(trained.model, steps)
    for other in others:
        assert other["diagnosis"]["verdict"] == trained["diagnosis"]["verdict"] == verdict
        assert other["diagnosis"]["error_range"] == pytest.approx(
            trained["diagnosis"]["error_range"]
        )


def test_a_term_with_the_weight_zero_is_left_out_for_that_call():
    wrong = {"equation": "u = 5*k", "points": [[0.5]]}
    monitor = pinntk.Monitor(
        {"domain": DOMAIN, "terms": {"fit": FIT, "odd": wrong}, "unknowns": {"k": 1.0}}
    )
    assert len(monitor(model(0, 0), 0)["eigenvalues"]) == 9
    assert "the study's own k = 1" in monitor(model(0, 0), 1)["notes"][0]
    record = monitor(model(1, 2), 2, {"k": 2.0}, weights={"odd": 0.0}, loss=0.0)
    assert record["diagnosis"]["verdict"] == "success" and not record["findings"]
    assert len(record["eigenvalues"]) == 8 and record["loss"]["odd"] == pytest.approx(64)
    assert "without odd" in record["notes"][0]
    for weights, message in (
        ({"odd": -1.0}, "weight of odd is -1"),
        ({"fit": np.nan}, "weight of fit is nan"),
        ({"fit": np.inf}, "weight of fit is inf"),
        ({"fit": 0, "odd": 0}, r"every term \(fit, odd\)"),
    ):
        with pytest.raises(pinntk.InputError, match=message):
            monitor(model(1, 2), 3, {"k": 2.0}, weights=weights)


def test_the_weights_of_residual_functions_are_checked():
    def study(**weights):
        terms, points = {"fit": line, "off": line}, {"fit": [0.2, 0.6], "off": [0.4]}
        return pinntk.Residuals(terms, points, DOMAIN, weights=weights).study(model(1, 2))

    assert list(study(off=0).terms) == ["fit"]
    with pytest.raises(pinntk.InputError, match="did you mean 'fit'"):
        study(fits=3)


def test_a_step_that_is_too_large_gets_one_that_converges_and_the_losses_are_as_observed():
    terms = {"fit": {"equation": "300*u = 900*x", "points": 8}}
    monitor = pinntk.Monitor({"domain": DOMAIN, "terms": terms})
    x = np.linspace(0, 1, 8)
    rows = 300 * np.column_stack([np.ones(8), x])

    def descent(rate, steps):
        params = np.zeros(2)
        for _ in range(steps):
            params = params - rate * 2 * rows.T @ (rows @ params - 900 * x) / 8
        return params

    for step in (0, 4, 9):
        record = monitor((line, descent(2e-5, step)), step, points={"fit": x}, learning_rate=2e-5)
    assert causes(record) == ["unstable-step"]
    (argument,) = code_in(record["findings"][0]["remedy"])
    advised = eval(f"dict({argument})")["learning_rate"]
    np.testing.assert_allclose(descent(advised, 2000), [0, 3], atol=1e-6)

    result = monitor.report()
    assert result.arrays["loss_steps"].tolist() == [0, 4, 9]
    observed = [each["loss"]["fit"] for each in monitor.records]
    np.testing.assert_allclose(result.arrays["loss_history"], observed)
    assert result["training"]["stopped_at"] == 9

    record = monitor(model(np.nan, 0), 12, points={"fit": x}, learning_rate=3e-5)
    assert record["status"] == "diverged" and "3e-05" in record["findings"][0]["evidence"]


def remedy(dialect, overrides, scheduled=False, **table):
    finding = Finding(kind="", evidence="", remedy="--set", numbers={}, overrides=overrides)
    table = StageTable(**{"optimizer": "adam", "learning_rate": 0.05, "steps": 600} | table)
    return dialect.remedy(finding, Progress(table, 100, scheduled))


@pytest.mark.parametrize(
    "schedule",
    [
        {},
        {"decay": 0.1},
        {"schedule": "cosine"},
        {"schedule": "cosine", "decay": 0.2, "warmup": 50},
    ],
)
def test_another_learning_rate_for_optax_keeps_the_schedule(schedule):
    (argument,) = code_in(remedy(OptaxDialect(), {"training.learning_rate": 0.002}, **schedule))
    rate = eval(f"dict({argument})", {"optax": optax})["learning_rate"]
    steps = np.array([0, 20, 50, 333, 600])
    expected = 0.002 * StageTable(steps=600, **schedule).profile.share(steps, np)
    np.testing.assert_allclose(rate(steps) if schedule else rate, expected, rtol=1e-5, atol=1e-12)


def test_a_schedule_that_only_the_users_code_has_is_kept():
    said = remedy(OptaxDialect(), {"training.learning_rate": 0.002}, scheduled=True)
    assert said.startswith("Keep your schedule") and "0.002" in said


EVERY_KIND = [
    {
        "training.optimizer": "gauss-newton",
        "training.steps": 77,
        "training.schedule": "exponential",
    },
    {
        "training.windows": 4,
        "training.steps": 150,
        "training.then": [{"optimizer": "gauss-newton"}],
    },
    {"training.schedule": "cosine", "training.decay": 1.0, "training.batch": 32},
    {"training.optimizer": "adam", "training.learning_rate": 0.001},
    {"training.weighting": "gradient-norm", "training.weight_smoothing": 0.9},
    {"terms.a.b.weight": 35.0, "terms.pde.points": 512, "training.adaptive": True},
    {"unknowns.k": 40.0, "ansatz.u": "2e+03*net", "training.then.0.steps": 900},
    {"training.resample_every": 25, "training.causal": True},
]


@pytest.mark.parametrize("overrides", EVERY_KIND)
@pytest.mark.parametrize("library", ["optax", "torch"])
def test_every_override_is_worded_and_the_code_runs(library, overrides):
    names = {library: pytest.importorskip(library)}
    if library == "torch":
        torch = names["torch"]
        names["optimizer"] = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    said = remedy(OptaxDialect() if library == "optax" else PyTorchDialect(), overrides)
    assert "--set" not in said
    for code in code_in(said):
        assert eval(f"dict({code})" if re.match(r"\w+=", code) else code, names)
    if "gauss-newton" in str(overrides):
        assert "lbfgs" in said.lower() and "cosine" not in said
    if overrides.get("training.optimizer") != "gauss-newton":
        numbers = [v for v in overrides.values() if type(v) in (int, float) and v != 1]
        assert all(f"{number:g}" in said for number in numbers)


def test_float32_parameters_are_judged_with_their_own_round_off():
    far = {"domain": {"x": [1e6, 1e6 + 1]}, "terms": {"fit": FIT | {"equation": "u = x - 1e6"}}}
    near = {"domain": DOMAIN, "terms": {"fit": FIT | {"equation": "u = x"}}}

    def cancelling(params, x):
        return (params[0] + params[1] * x[0]) - params[2]

    for study, apply, params in ((far, line, [-1e6, 1]), (near, cancelling, [4e6, 1, 4e6])):
        assert pinntk.diagnose(study, (apply, np.float64(params)))["diagnosis"]["success"]
        result = pinntk.diagnose(study, (apply, np.float32(params)))
        assert not result["diagnosis"]["success"] and causes(result) == ["precision"]
        assert "jax_enable_x64" in result["findings"][0]["remedy"]
    assert pinntk.diagnose(near, (line, np.float32([0, 1])))["diagnosis"]["success"]


def test_a_float32_pytorch_module_is_told_to_use_float64():
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(1, 1)
    module.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([-1e6])})
    far = {"domain": {"x": [1e6, 1e6 + 1]}, "terms": {"fit": FIT | {"equation": "u = x - 1e6"}}}
    (finding,) = pinntk.diagnose(far, module)["findings"]
    assert "float32" in finding["evidence"]
    exec(*code_in(finding["remedy"]), {"model": module})
    assert pinntk.diagnose(far, module)["diagnosis"]["success"]


def test_lbfgs_in_float32_is_told_that_round_off_hides_the_slow_modes():
    def faint(params, x):
        return params[0] + 1e-5 * params[1:].sum() * x[0]

    training = {"optimizer": "lbfgs", "steps": 2000}
    study = {"domain": DOMAIN, "terms": {"fit": FIT}, "training": training}
    for kind, expected in ((np.float32, True), (np.float64, False)):
        record = pinntk.Monitor(study)((faint, kind([2, 0, 0, 0, 0])), 2000)
        assert ("precision" in causes(record)) == expected
