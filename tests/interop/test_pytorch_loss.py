"""A loss of PyTorch functions, against PyTorch's own Jacobian."""

import copy
import random
import subprocess
import sys

import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment

torch = pytest.importorskip("torch")
nn, func = torch.nn, torch.func

from pinntk.interop.pytorch.operator import Operator  # noqa: E402

SQUARE = {"x": (0, 1), "t": (0, 1)}
INSIDE = torch.tensor(np.random.default_rng(0).random((10, 2)))
LINE = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None]
START, LEFT = torch.cat([LINE, 0 * LINE], 1), torch.cat([0 * LINE, LINE], 1)
SEEN = LINE.sin()
RATE = nn.Parameter(torch.tensor(0.4, dtype=torch.float64))
GAINS = torch.tensor([0.5, 2.0], dtype=torch.float64, requires_grad=True)
HELD = START.clone().requires_grad_()


def perceptron(inputs=2, outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, outputs)).double()


def d(u, x):
    return torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)[0]


class Flow(nn.Module):
    """It scales its inputs, returns two tensors, and has a method that passes by `forward`."""

    def __init__(self):
        super().__init__()
        self.inner, self.k = perceptron(2, 2), nn.Parameter(torch.tensor([0.3, 0.0]).double())

    def forward(self, x, t):
        both = 3 * self.inner(torch.cat([2 * x - 1, t], 1))
        return both[:, :1], both[:, 1:]

    def psi(self, x, t):
        return 3 * self.inner(torch.cat([2 * x - 1, t], 1))[:, :1]


def burgers(net, p):
    u = net(p)
    slopes = d(u, p)
    return slopes[:, 1:] + u * slopes[:, :1] - RATE.exp() * d(slopes[:, :1], p)[:, :1]


def transformed(net, points):
    weights = dict(net.named_parameters())

    def u(point):
        return func.functional_call(net, weights, (point,)).squeeze()

    def residual(point):
        mixed = func.jacfwd(func.jacfwd(u))(point)[0, 1]
        return func.hessian(u)(point).trace() + func.grad(u)(point)[0] ** 2 + mixed

    return func.vmap(residual)(points)


def sixth(net, p):
    u = net(p)
    for _ in range(6):
        u = d(u, p)[:, :1]
    return u - torch.zeros(len(INSIDE), 1)


def stream(flow, x, t):
    u, pressure = d(flow.psi(x, t), t), flow(x, t)[1]
    return flow.k[0] * d(d(u, x), x) + flow.k[1] * u * d(pressure, x), d(pressure, t)


def periodic(net, p):
    left, right = p, p + torch.tensor([1.0, 0.0])
    return net(left) - net(right), 2 * (d(net(left), left) - d(net(right), right))[:, :1]


def in_a_loop(net, points):
    return torch.stack([d(net(point), point)[0] * GAINS[1] - GAINS[0] for point in points])


def with_numpy(net, p):
    return net(p) - torch.from_numpy(np.sin(p.numpy()[:, :1]))


STYLES = {
    "slices and a free unknown": (burgers, INSIDE),
    "torch.func": (transformed, INSIDE),
    "sixth order at a fixed size": (sixth, INSIDE),
    "data in a closure": (lambda net, p: net(p) ** 2 - SEEN, START),
    "repeated measurements": (lambda net, p: net(p) ** 2 - SEEN, INSIDE[[0, 1, 2] * 3]),
    "points in a closure": (lambda net, _: d(net(HELD), HELD)[:, 1], START),
    "two walls from one": (lambda net, p: torch.cat([net(p), net(1 - p) - 1]), LEFT),
    "equations in one column": (lambda net, p: torch.cat([net(p), d(net(p), p)[:, :1]]), INSIDE),
    "a mask": (lambda net, p: torch.where(p[:, :1] < 0.5, net(p), 0), INSIDE),
    "a selection": (lambda net, p: net(p)[p[:, 0] < 0.5], INSIDE),
    "periodic": (periodic, LEFT),
    "a loop and a vector of unknowns": (in_a_loop, INSIDE),
    "an absolute value": (lambda net, p: (net(p) - 3).abs(), INSIDE),
    "the square of a field": (lambda net, p: net(p) ** 2 - 1e-14, INSIDE),
    "NumPy": (with_numpy, INSIDE),
}


def experiment_of(loss, net):
    subject = loss._subject(net)
    return Experiment(subject.study, own_model=net, points=subject.points)


def assert_same_as_pytorch(loss, net, found, others=()):
    parts = found if isinstance(found, tuple) else [found]
    rows = torch.cat([part.reshape(len(part), -1).T.reshape(-1) for part in parts])
    trained = [*net.parameters(), *others]
    each = (
        torch.autograd.grad(r, trained, retain_graph=True, materialize_grads=True) for r in rows
    )
    jacobian = np.array([np.concatenate([part.ravel() for part in one]) for one in each])
    experiment, expected = experiment_of(loss, net), jacobian @ jacobian.T
    ours = experiment.matrix(experiment.finite_kernel)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-12 * expected.max())
    (residuals,) = experiment.start.objective.residuals(experiment.start.state)
    np.testing.assert_allclose(residuals, rows.detach(), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("style", STYLES)
def test_the_kernel_and_the_residuals_are_pytorchs(style):
    (function, points), net = STYLES[style], perceptron()
    found = function(net, points.clone().requires_grad_(style != "NumPy"))
    loss = pinntk.Residuals({"term": function}, {"term": points}, SQUARE)
    assert_same_as_pytorch(loss, net, found, [RATE, GAINS])


def test_a_stream_function_with_a_tensor_for_each_coordinate_and_unknowns_in_the_module():
    flow, columns = Flow(), tuple(c.clone().requires_grad_() for c in INSIDE.split(1, 1))
    loss = pinntk.Residuals({"term": stream}, {"term": columns}, SQUARE, fields=("psi", "p"))
    assert_same_as_pytorch(loss, flow, stream(flow, *columns))
    subject = loss._subject(flow)
    assert subject.study.unknowns == pytest.approx({"k_0": 0.3, "k_1": 0})
    assert subject.study.terms["term"].equation.indices == ((1, 0), (0, 1), (2, 1))
    assert [one.path for one in subject.variables.values()] == ["k", "k"]


def start(net, x):
    return net(torch.cat([x, torch.zeros_like(x)], 1)) - x.sin()


def ends(net, t):
    return net(torch.cat([0 * t, t], 1)) - net(torch.cat([0 * t + 1, t], 1))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (start, [LINE]),
        (ends, [LINE]),
        (lambda net, points, seen: net(points) - seen, [INSIDE[:9], SEEN]),
        (lambda net, batch: net(batch["points"]) - batch["u"], [{"points": INSIDE[:9], "u": SEEN}]),
        (lambda net, p: net(torch.from_numpy(p)) ** 3 + 1, [INSIDE.numpy()]),
    ],
)
def test_points_may_be_whatever_the_function_takes(function, arguments):
    net, given = perceptron(), tuple(arguments) if arguments[1:] else arguments[0]
    loss = pinntk.Residuals({"term": function}, {"term": given}, SQUARE)
    assert_same_as_pytorch(loss, net, function(net, *arguments))


def test_a_condition_of_its_free_coordinate_holds_on_its_face_and_data_at_their_points():
    terms = {"pde": burgers, "start": start, "seen": lambda net, p: net(p) - SEEN}
    inside = torch.tensor(np.random.default_rng(0).random((60, 2)))
    loss = pinntk.Residuals(terms, {"pde": inside, "start": LINE, "seen": LEFT}, SQUARE)
    note = loss._subject(perceptron()).notes[0]
    assert "pde everywhere; start on t = 0.0; seen only at its points" in note


def test_the_first_use_of_pinntk_draws_none_of_the_users_random_numbers():
    program = "import random, numpy, pinntk; random.seed(0); numpy.random.seed(0); pinntk.cure; "
    program += "print(random.random(), numpy.random.rand())"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert list(map(float, printed)) == [random.Random(0).random(), np.random.RandomState(0).rand()]


def test_a_bound_method_takes_the_points_alone_and_the_domain_may_be_tensors():
    flow, columns = Flow(), INSIDE.split(1, 1)
    domain = {"x": (LINE.min(), LINE.max()), "t": torch.tensor([0, 1])}
    loss = pinntk.Residuals({"term": flow.psi}, {"term": columns}, domain, ("psi", "p"))
    assert_same_as_pytorch(loss, flow, flow.psi(*columns))


def test_a_layer_in_training_mode_is_named(caplog):
    net = nn.Sequential(nn.Linear(1, 3), nn.Dropout(0.5), nn.Linear(3, 1))
    loss = pinntk.Residuals({"fit": lambda net, x: net(x) - x}, {"fit": LINE}, {"x": (0, 1)})
    result = pinntk.diagnose(loss, net)
    result.load_into(net)
    assert "model.eval()" in " ".join(result["notes"]) and "layer 1 (Dropout)" in caplog.text


def test_a_term_may_call_the_network_of_one_field():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.u, self.k = perceptron(), nn.Sequential(perceptron(), nn.Softplus())

        def forward(self, p):
            return torch.cat([self.u(p), self.k(p)], 1)

    def flux(pair, p):
        return d(pair.k(p) * d(pair.u(p), p)[:, :1], p)[:, :1]

    loss, pair = pinntk.Residuals({"term": flux}, {"term": INSIDE}, SQUARE, ("u", "k")), Pair()
    assert_same_as_pytorch(loss, pair, flux(pair, INSIDE.clone().requires_grad_()))


def test_unknowns_have_the_names_of_the_users_code_and_points_are_no_unknowns():
    terms = {name: STYLES[name] for name in STYLES if "unknown" in name or "points" in name}
    loss = pinntk.Residuals(*({n: one[k] for n, one in terms.items()} for k in (0, 1)), SQUARE)
    assert loss.study(perceptron()).unknowns == {"RATE": 0.4, "GAINS_0": 0.5, "GAINS_1": 2}


def test_a_float32_loss_is_read_in_float64_with_its_own_comparisons():
    x, net = torch.linspace(0, 1, 11), perceptron(1).float()
    x[3] = 0.3

    def pde(net, x):
        u = net(x.float().reshape(-1, 1)).squeeze()
        return d(u, x) - torch.where(x <= 0.3, u, 0) / 3

    operator = pinntk.Residuals({"pde": pde}, {"pde": x}, {"x": (0, 1)}).study(net).terms["pde"]
    values = np.array([[[0.1, 0.7]]] * 2)
    found = operator.equation.residuals(np.array([[0.3], [0.31]]), values, {})
    np.testing.assert_allclose(found.ravel(), [0.7 - 0.1 / 3, 0.7], rtol=1e-14)


OTHER, SHIFT = perceptron(), nn.Parameter(torch.tensor(0.0))
WIDER = nn.Linear(2, 40).double()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda net, p: burgers(net, p).square().mean(), "before it is squared"),
        (lambda net, p: burgers(net, p) ** 2, "Return r, and not"),
        (lambda net, p: (net(p) ** 2 + d(net(p), p) ** 2).sum(1), "Return r, and not"),
        (lambda net, p: net(p) - 1e-9 * net(p).mean(), "several points"),
        (lambda net, p: net(p).cumsum(0), "several points"),
        (lambda net, p: net(p) - net(p / 2), "other points than its own"),
        (lambda net, p: net(torch.rand_like(p)), "other points than its own|where it calls"),
        (lambda net, p: net(p).detach() * d(net(p), p), "Remove any detach"),
        (lambda net, p: net(p) + torch.autograd.grad(net(p).sum(), p)[0], "create_graph"),
        (lambda net, p: net(p) * net[0].weight.sum(), "parameter 0.weight"),
        (lambda net, p: net(p) * net[0].bias.detach()[0], "parameter 0.bias"),
        (lambda net, p: net[2](net[1](net[0](p))), "parameter 0.weight"),
        (lambda net, p: OTHER(p), "never calls the module"),
        (lambda net, p: net(p) * WIDER(p)[:, :1], "second network"),
        (lambda net, p: net(p + SHIFT), "decides where"),
        (lambda net, p: net(p) - p[:, 0], r"shape \(10, 10\)"),
        (lambda net, p: net(p) * (1 + 1j), "complex"),
        (lambda net, p: net(p).detach().numpy(), "as a tensor"),
        (lambda net, p: net(p) + torch.from_numpy(np.random.default_rng().random((10, 1))), "."),
    ],
)
def test_a_term_that_is_no_operator_is_refused_by_name(function, message):
    loss = pinntk.Residuals({"odd": function}, {"odd": INSIDE}, SQUARE)
    with pytest.raises(pinntk.InputError, match=f"terms.odd: .*({message})"):
        pinntk.diagnose(loss, perceptron())


def test_opposite_ends_with_a_jump_or_a_factor_are_no_periodic_condition():
    for function in (
        lambda net, p: net(p) - net(p + torch.tensor([1.0, 0.0])) - 1,
        lambda net, p: net(p) + net(p + torch.tensor([1.0, 0.0])),
        lambda net, p: net(p) - net(1 - p),
    ):
        with pytest.raises(pinntk.InputError, match="several points"):
            pinntk.Residuals({"ends": function}, {"ends": LEFT}, SQUARE).study(perceptron())


@pytest.mark.parametrize(("part", "what"), [(0, "values"), (1, "gradients")])
def test_a_wrong_translation_is_caught(part, what, monkeypatch):
    right = Operator.tangent

    def wrong(*arguments):
        found = list(right(*arguments))
        found[part] = found[part] * 1.00001
        return type(right(*arguments))(*found)

    monkeypatch.setattr(Operator, "tangent", wrong)
    with pytest.raises(pinntk.InputError, match=f"terms.pde: .* its {what} are not"):
        pinntk.Residuals({"pde": burgers}, {"pde": INSIDE}, SQUARE).study(perceptron())


def test_an_operator_is_kept_until_the_function_changes():
    settings, net = {"speed": 1.0}, perceptron()

    def pde(net, p):
        return d(net(p), p)[:, :1] * settings["speed"]

    loss = pinntk.Residuals({"pde": pde}, {"pde": INSIDE}, SQUARE)
    first = loss.study(net).terms["pde"].equation
    assert loss.study(copy.deepcopy(net), {"pde": 1 - INSIDE}).terms["pde"].equation is first
    settings["speed"] = 2.0
    assert loss.study(net).terms["pde"].equation is not first


def test_a_monitor_follows_a_plain_loop_and_changes_nothing():
    net, t = perceptron(1).float(), torch.linspace(0, 1, 24)[:, None]

    def logistic(net, t):
        torch.rand(1), np.random.rand(), random.random()
        u = net(t.requires_grad_())
        return d(u, t) - u * (1 - u)

    terms = {"ode": logistic, "start": lambda net, t: net(t) - 0.5}
    points = {"ode": t, "start": torch.zeros(1, 1)}
    training = {"optimizer": "adam", "steps": 300}
    monitor = pinntk.Monitor(pinntk.Residuals(terms, points, {"t": (0, 1)}, training=training))
    optimizer = torch.optim.Adam(net.parameters(), 0.01)

    def loss():
        return sum(terms[name](net, points[name]).square().mean() for name in terms)

    def state():
        tensors = [*net.parameters(), *(p.grad for p in net.parameters()), torch.get_rng_state()]
        others = np.random.get_state()[2], random.getstate(), net.training
        return [one.tolist() for one in tensors], others, list(vars(net))

    for step in range(1, 201):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        if step % 100 == 0:
            theirs = loss()
            before = state()
            with torch.no_grad():
                record = monitor(net, step, points=points, optimizer_state=optimizer, loss=theirs)
            assert state() == before
    exact = torch.sigmoid(t)
    true = ((net(t) - exact).norm() / exact.norm()).item()
    assert record["diagnosis"]["estimated_error"] == pytest.approx(true, rel=0.1)
    assert sum(record["loss"].values()) == pytest.approx(theirs.item(), rel=1e-3)
    assert record["drift"] > 0 and record["forecast"]["for_step"] == 300
    assert "different-loss" not in [one["kind"] for one in record["findings"]]
