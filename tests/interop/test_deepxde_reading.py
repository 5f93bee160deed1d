"""What the bridge reads from a DeepXDE model, and the advice that it gives back."""

import re

import numpy as np
import pytest

import pinntk
from pinntk.interop.advice import Progress
from pinntk.interop.observer import Observer
from pinntk.interop.optimizer_facts import UnknownOptimizer, study_as_trained
from pinntk.operators.indices import to_axes
from pinntk.results.record import Finding
from pinntk.study.experiment import Experiment

torch, dde = pytest.importorskip("torch"), pytest.importorskip("deepxde")

from pinntk.interop.deepxde import on_pytorch  # noqa: E402
from pinntk.interop.deepxde.reader import Reading  # noqa: E402

DECAYS = [
    ("step", 4, 0.5),
    ("cosine", 12, 1e-5),
    ("inverse time", 3, 0.7),
    ("exponential", 0.8),
    ("lambda", lambda step: min(1, (step + 1) / 8)),
]
WEIGHTS = [0.5, 20.0, 7.0]


@pytest.fixture(autouse=True)
def seeded():
    dde.config.set_random_seed(0)


def slope(x, y):
    return dde.grad.jacobian(y, x) - y


def compiled(pde=slope, conditions=(), net=None, optimizer="adam", **options):
    line = dde.geometry.Interval(0, 1)
    start = dde.icbc.DirichletBC(line, lambda x: 1, lambda x, on: on and x[0] < 0.5)
    data = dde.data.PDE(
        line, pde, [start, *conditions], 8, 2, "uniform", solution=np.exp, num_test=5
    )
    model = dde.Model(data, net or network())
    model.compile(optimizer, **{"lr": 2e-4, "verbose": 0} | options)
    return model


def network(**options):
    return dde.nn.FNN([1, 4, 1], "tanh", "Glorot normal", **options)


def inverse(**options):
    rate, seen = dde.Variable(0.5), np.array([[0.5], [1.0]])
    model = compiled(
        lambda x, y: dde.grad.jacobian(y, x) - rate * y,
        [dde.icbc.PointSetBC(seen, np.exp(seen))],
        loss_weights=WEIGHTS,
        metrics=["l2 relative error"],
        external_trainable_variables=rate,
        **options,
    )
    model.train(iterations=5, verbose=0)
    return model, rate


def geometries():
    shapes = dde.geometry
    tilted, disk = shapes.Ellipse([1, -2], 3, 0.5, 0.6), shapes.Disk([1, -2], 0.4)
    box = shapes.Rectangle([0, -2.5], [5, 0])
    return {
        "ellipse": shapes.Ellipse([0.5, 0], 3, 1),
        "tilted": tilted,
        "union": tilted | box,
        "difference": tilted - disk,
        "intersection": box & tilted,
        "nested": (box - disk) | (tilted & shapes.Disk([1, -2], 2.5)),
        "triangle": shapes.Triangle([0, 0], [2, 1], [-1, 3]),
        "polygon": shapes.Polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]),
        "sphere": shapes.Sphere([0, 1, 2], 0.5) | shapes.Cuboid([0, 0, 0], [1, 1, 2]),
    }


@pytest.mark.parametrize("name", geometries())
def test_a_geometry_is_read_whole(name):
    geom = geometries()[name]
    data = dde.data.PDE(geom, lambda x, y: y - 1, [], anchors=geom.random_points(4))
    model = dde.Model(data, dde.nn.FNN([geom.dim, 2, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    problem = Experiment(Reading(model).subject().study).problem
    points = np.random.default_rng(0).uniform(-5, 6, (40_000, geom.dim))
    in_box = ((problem.box.low <= points) & (points <= problem.box.high)).all(axis=1)
    np.testing.assert_array_equal(in_box & problem.region.holds(points), geom.inside(points))


def refused_models():
    def with_pde(pde):
        net = network()
        net.gain = torch.nn.Parameter(torch.tensor(0.4))
        return compiled(lambda x, y: slope(x, y) + pde(net, x, y), net=net)

    def with_condition(condition):
        net, line = network(), dde.geometry.Interval(0, 1)
        end = dde.icbc.OperatorBC(
            line, lambda x, y, _: condition(net, x, y), lambda x, on: on and x[0] > 0.5
        )
        return compiled(conditions=[end], net=net)

    def trained_value():
        level, line = dde.Variable(1.0), dde.geometry.Interval(0, 1)
        end = dde.icbc.DirichletBC(line, lambda x: level, lambda x, on: on)
        return compiled(conditions=[end], external_trainable_variables=level)

    return [
        (lambda: with_pde(lambda net, x, y: net(1 - x)), "calling the network"),
        (lambda: with_pde(lambda net, x, y: net.forward(x / 3).detach()), "calling the network"),
        (lambda: with_pde(lambda net, x, y: net.gain * y), "parameter gain"),
        (lambda: with_pde(lambda net, x, y: net.gain.item() * y), "parameter gain"),
        (lambda: with_pde(lambda net, x, y: 1e-3 * y.mean()), "the other points"),
        (lambda: with_pde(lambda net, x, y: y.cumsum(0)), "the other points"),
        (lambda: with_condition(lambda net, x, y: y - net(0 * x)), "OperatorBC 2.*calling"),
        (lambda: with_condition(lambda net, x, y: y - y[:1]), "OperatorBC 2.*other points"),
        (trained_value, "DirichletBC 2.*values are trained"),
    ]


@pytest.mark.parametrize(("make", "message"), refused_models())
def test_a_residual_that_reaches_beyond_its_point_is_refused(make, message):
    with pytest.raises(pinntk.InputError, match=message):
        pinntk.diagnose(make())


def test_constants_in_float32_and_another_default_device_do_not_reach_the_operator():
    """The device "meta" stands in for one without float64: nothing can be computed on it."""
    mixing, gain = torch.tensor([[2.0, 0.5]]), dde.Variable(0.1)
    fixed = torch.nn.Linear(1, 1).requires_grad_(False)

    def pde(x, y):
        parts = torch.zeros(len(x), 2)
        parts[:, :1], parts[:, 1:] = y.float(), dde.grad.jacobian(y, x)
        return gain * parts @ mixing.T + fixed(x) * torch.tensor([3.0])

    model = compiled(pde, external_trainable_variables=gain)
    with torch.device("meta"):
        operator = Reading(model)._terms()["pde"].table["equation"]
        found = operator.tangent(np.array([[0.5]]), np.array([[[1 / 3, 7.0]]]), {"C1": 0.3})
    source = 3 * (0.5 * fixed.weight.item() + fixed.bias.item())
    assert found.residuals.item() == pytest.approx(0.3 * (2 / 3 + 3.5) + source, rel=1e-7)
    np.testing.assert_allclose(found.slopes.ravel(), [0.6, 0.15], rtol=1e-7)
    assert found.by_unknown.item() == pytest.approx(2 / 3 + 3.5, rel=1e-7)
    assert gain.dtype == torch.float32 and gain.item() == pytest.approx(0.1)


def step_sizes(model, steps):
    """Of the next steps, by taking them."""
    sizes = []
    for _ in range(steps):
        sizes.append(model.opt.param_groups[0]["lr"])
        model.train(iterations=1, verbose=0)
    return np.array(sizes)


@pytest.mark.parametrize("decay", DECAYS)
def test_a_decay_counts_from_the_last_compilation(decay):
    model = compiled()
    model.train(iterations=3, verbose=0)
    model.compile("adam", lr=1e-3, decay=decay, verbose=0)
    before = step_sizes(model, 6)
    snapshot = Observer().observe(Reading(model).subject(20))[0]
    ours = snapshot.stages[0].optimizer.step_sizes(np.arange(3, 20))
    np.testing.assert_allclose(ours, [*before, *step_sizes(model, 11)], rtol=1e-6)
    assert snapshot.experiment.study.training.learning_rate == 1e-3


def test_an_optimiser_that_is_not_known_is_not_forecast_as_adam():
    def facts(optimizer, net=None):
        return Reading(compiled(net=net, optimizer=optimizer)).subject().optimizer

    net = network()
    assert facts(torch.optim.Adam(net.parameters()), net).method == "adam"
    for optimizer in (
        "rmsprop",
        torch.optim.Adam(net.parameters(), betas=(0.9, 0.9)),
        torch.optim.SGD(net.parameters(), momentum=0.9),
        torch.optim.Adam(net.linears[0].parameters()),
    ):
        found = facts(optimizer, net)
        assert found.method is UnknownOptimizer and found.no_forecast
    assert "weight decay" in facts("adamw", network(regularization=["l2", 0.1])).no_forecast


def follow(model, overrides):
    """Runs the code of the remedy with these overrides, and gives its text."""
    subject = Reading(model).subject()
    table = study_as_trained(subject.study, subject.step, subject.optimizer).training
    finding = Finding(kind="", evidence="", remedy="--set", numbers={}, overrides=overrides)
    said = subject.dialect.remedy(
        finding, Progress(table, subject.step, subject.optimizer.scheduled)
    )
    names = {"model": model, "np": np}
    assert "`" in said and "in a study" not in said
    for code in re.findall("`([^`]+)`", said):
        exec(code, names)
    return said


@pytest.fixture
def short_lbfgs():
    dde.optimizers.set_LBFGS_options(maxiter=5)
    dde.optimizers.set_NNCG_options(rank=3, cgmaxiter=2)
    yield
    dde.optimizers.set_LBFGS_options()
    dde.optimizers.set_NNCG_options()


@pytest.mark.parametrize(
    "overrides",
    [
        {"training.learning_rate": 0.001},
        {"training.schedule": "cosine", "training.decay": 1.0},
        {"training.steps": 9},
        {"training.optimizer": "gauss-newton", "training.steps": 5},
        {"training.then": [{"optimizer": "gauss-newton"}], "unknowns.C1": 0.9},
        {"terms.DirichletBC 1.weight": 300.0, "ansatz.u": "1e+02*net"},
        {"terms.pde.points": 64, "training.adaptive": True},
        {"terms.DirichletBC 1.points": 4},
    ],
)
def test_advice_runs_and_keeps_the_weights_the_unknowns_and_the_metrics(overrides, short_lbfgs):
    model, rate = inverse(decay=("exponential", 0.99))
    follow(model, overrides)
    weight = overrides.get("terms.DirichletBC 1.weight", WEIGHTS[1])
    assert model.loss_weights == [WEIGHTS[0], weight, WEIGHTS[2]] and len(model.metrics) == 1
    assert any(p is rate for group in model.opt.param_groups for p in group["params"])
    assert len(model.data.train_x_all) >= overrides.get("terms.pde.points", 0)
    assert model.data.num_bcs[0] >= overrides.get("terms.DirichletBC 1.points", 0)
    if "gauss-newton" in str(overrides):
        assert model.opt_name == "L-BFGS" and model.train_state.step > 5
        return
    if "training.schedule" in overrides:
        assert model.lr_scheduler.T_max == 5
    else:
        assert model.lr_scheduler.gamma == 0.99
    assert model.lr_scheduler.base_lrs[0] == overrides.get("training.learning_rate", 2e-4)
    assert model.train_state.step == overrides.get("training.steps", model.train_state.step)
    before = rate.item()
    model.train(iterations=2, verbose=0)
    assert rate.item() != before


@pytest.mark.parametrize("own_optimizer", [False, True])
@pytest.mark.parametrize("decay", DECAYS[:3])
def test_another_step_keeps_the_decay_and_the_optimiser(decay, own_optimizer):
    net = network()
    optimizer = torch.optim.Adam(net.parameters(), 2e-4) if own_optimizer else "sgd"
    model = compiled(net=net, optimizer=optimizer, decay=decay)
    before, kind = step_sizes(model, 6), type(model.opt)
    follow(model, {"training.learning_rate": 0.001})
    np.testing.assert_allclose(step_sizes(model, 6), 5 * before, rtol=1e-6)
    assert type(model.opt) is kind


def test_a_scaled_output_keeps_a_hard_constraint():
    net = network()
    net.apply_output_transform(lambda x, y: 1 + x * y)
    model, x = compiled(net=net), np.array([[0.0], [0.7]])
    before = model.predict(x)
    follow(model, {"ansatz.u": "5e+01*net"})
    np.testing.assert_allclose(model.predict(x) - 1, 50 * (before - 1), rtol=1e-4)


def test_the_second_order_finish_suits_weight_decay_and_an_earlier_lbfgs(short_lbfgs):
    model = compiled(net=network(regularization=["l2", 1e-4]), loss_weights=[1, 3])
    for expected in ("L-BFGS", "NNCG"):
        follow(model, {"training.optimizer": "gauss-newton"})
        assert model.opt_name == expected and model.loss_weights == [1, 3]


def test_a_negative_weight_is_refused_by_name():
    with pytest.raises(pinntk.InputError, match="weight of DirichletBC 1 is -2"):
        pinntk.diagnose(compiled(loss_weights=[1, -2]))


@pytest.mark.parametrize("is_mixed", [False, True])
def test_the_derivatives_of_an_equation_in_many_coordinates_are_found(is_mixed):
    count = 16

    def pde(x, y):
        laplacian = sum(dde.grad.hessian(y, x, i=i, j=i) for i in range(count))
        mixed = dde.grad.hessian(y, x, i=2, j=9) - dde.grad.hessian(y, x, i=3, j=4)
        return laplacian + 1e-12 * mixed if is_mixed else laplacian

    cube = dde.geometry.Hypercube([0] * count, [1] * count)
    data = dde.data.PDE(cube, pde, [], num_domain=20, train_distribution="pseudo")
    model = dde.Model(data, dde.nn.FNN([count, 4, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3)
    (operator,) = on_pytorch.equations(model, [], fields=1)
    expected = {(i, i) for i in range(count)} | ({(2, 9), (3, 4)} if is_mixed else set())
    assert set(map(to_axes, operator.indices)) == expected
