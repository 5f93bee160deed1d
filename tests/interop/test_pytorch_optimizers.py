"""An optimiser of `torch.optim` is read as it is, and is forecast only if its steps are known."""

import copy

import jax
import numpy as np
import pytest

import pinntk
from pinntk.interop.optax_state import adam_state_of, with_state
from pinntk.interop.subject import Subject
from pinntk.interop.variables import Variable

torch = pytest.importorskip("torch")
nn, optim, schedulers = torch.nn, torch.optim, torch.optim.lr_scheduler

from pinntk.networks.adapters.pytorch import in_pytorch_layout  # noqa: E402

RATE = 0.02
X = torch.linspace(0.02, 0.98, 10, dtype=torch.float64)[:, None]
STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = 3*cos(4*x)", "points": 10}},
    "training": {"optimizer": "adam", "learning_rate": RATE, "steps": 400},
}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 5), nn.Tanh(), nn.Linear(5, 1)).double()


def train(net, optimizer, steps, scheduler=None, more=lambda: 0):
    """Takes the steps, and gives their sizes."""

    def loss():
        optimizer.zero_grad()
        value = ((net(X) - 3 * torch.cos(4 * X)) ** 2).mean() + more()
        value.backward()
        return value

    sizes = []
    for _ in range(steps):
        sizes.append(optimizer.param_groups[0]["lr"])
        optimizer.step(loss)
        if scheduler is not None:
            scheduler.step()
    return sizes


def read(net, state, training=None, **more):
    study = pinntk.load_study(STUDY | {"training": STUDY["training"] | (training or {})})
    return with_state(Subject(study, net, **more), state)


def test_the_forecast_holds_what_pytorchs_further_steps_give():
    net = network()
    optimizer = optim.Adam(net.parameters(), RATE)
    scheduler = schedulers.ExponentialLR(optimizer, 0.995)
    train(net, optimizer, 300, scheduler)
    result = pinntk.diagnose(STUDY, net, points={"fit": X}, optimizer_state=scheduler)
    record = pinntk.Monitor(STUDY)(net, 300, points={"fit": X}, optimizer_state=scheduler)
    train(net, optimizer, 100, scheduler)
    x = torch.tensor(result.arrays["test_points"])
    error = ((net(x) - 3 * torch.cos(4 * x)).norm() / (3 * torch.cos(4 * x)).norm()).item()
    assert result["forecast"]["from_step"] == 300
    for forecast in (result["forecast"], record["forecast"]):
        low, high = forecast["error_range"]
        assert low <= error <= high and forecast["for_step"] == 400
        gain = result["diagnosis"]["present_error"] - error
        assert abs(forecast["estimated_error"] - error) < gain / 2


def test_the_moments_are_pytorchs_in_the_converters_layout():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.idle = nn.Linear(1, 64), nn.Linear(64, 64)
            self.rates = nn.Parameter(torch.ones(2))
            self.bare = nn.Parameter(torch.randn(64, 64) / 8)
            self.square, self.borrowed = nn.Linear(64, 64), nn.Linear(64, 64, bias=False)

        def forward(self, x):
            h = self.square(nn.functional.linear(self.up(x).tanh(), self.bare).tanh())
            return (h @ self.borrowed.weight).sum(1, keepdim=True)

    net, outside = Net().double(), torch.tensor(2.0, requires_grad=True)
    optimizer = optim.Adam([*net.parameters(), outside], RATE)
    train(net, optimizer, 3, more=lambda: net.rates[0] + 3 * net.rates[1] * outside**2)
    variables = {"k": Variable(net.rates, 1, "rates"), "c": Variable(outside)}
    subject = read(net, optimizer, variables=variables)
    start = pinntk.as_model(net, 1).params, dict.fromkeys(variables, 0.0)
    adam = adam_state_of(subject.optimizer.moments, start)[0]
    theirs = {p: state["exp_avg_sq"] for p, state in optimizer.state.items()}
    assert subject.step == adam.count == 3 and subject.optimizer.no_forecast is None
    for ours, weight in zip(in_pytorch_layout(adam.nu[0]), net.parameters(), strict=True):
        np.testing.assert_array_equal(ours, theirs.get(weight, 0))
    assert adam.nu[1] == {"k": theirs[net.rates][1].item(), "c": theirs[outside].item()}


@pytest.mark.parametrize(
    "made",
    [
        lambda optimizer: schedulers.StepLR(optimizer, 4, 0.5),
        lambda optimizer: schedulers.MultiStepLR(optimizer, [3, 9, 9], 0.5),
        lambda optimizer: schedulers.CosineAnnealingLR(optimizer, 20, 1e-3),
        lambda optimizer: schedulers.LambdaLR(optimizer, lambda n: 1 / (1 + n)),
    ],
)
def test_a_scheduler_gives_the_steps_that_it_goes_on_to_take(made):
    net = network()
    scheduler = made(optimizer := optim.Adam(net.parameters(), RATE))
    sizes = train(net, optimizer, 6, scheduler)
    facts = read(net, scheduler).optimizer
    sizes += train(net, optimizer, 9, scheduler)
    np.testing.assert_allclose(facts.step_sizes(np.arange(15)), sizes, rtol=1e-12)
    assert facts.no_forecast is None


def test_a_schedule_that_cannot_be_read_must_be_stated():
    net = network()
    optimizer = optim.Adam(net.parameters(), RATE)
    by_epoch, plateau = (
        schedulers.ExponentialLR(optimizer, 0.5),
        schedulers.ReduceLROnPlateau(optimizer),
    )
    for _ in range(2):
        train(net, optimizer, 5)
        by_epoch.step()
    for given in (optimizer, optimizer.state_dict(), by_epoch, plateau):
        assert "follows a schedule" in read(net, given).optimizer.no_forecast
        facts = read(net, given, {"schedule": "cosine"}).optimizer
        assert (facts.no_forecast, facts.step_sizes, facts.learning_rate) == (None, None, RATE / 4)


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (lambda p: optim.Adam(p, betas=(0.9, 0.99)), "betas"),
        (lambda p: optim.AdamW(p), "weight decay"),
        (lambda p: optim.RAdam(p), "RAdam"),
        (lambda p: optim.SGD(p, RATE, momentum=0.9), "momentum"),
        (lambda p: optim.Adam(p[:2]), "only some"),
        (lambda p: optim.Adam([{"params": p[:2], "lr": 0.1}, {"params": p[2:]}]), "lr="),
    ],
)
def test_another_rule_is_not_forecast(made, reason):
    net = network()
    train(net, optimizer := made(list(net.parameters())), 2)
    assert reason in read(net, optimizer).optimizer.no_forecast


@pytest.mark.parametrize(
    ("kind", "method"), [(optim.Adam, "adam"), (optim.SGD, "gd"), (optim.LBFGS, "lbfgs")]
)
def test_a_state_dict_is_read_as_its_optimiser_is(kind, method):
    net = network()
    train(net, optimizer := kind(net.parameters(), lr=RATE), 2)
    own, saved = read(net, optimizer), read(copy.deepcopy(net), optimizer.state_dict())
    assert (saved.step, saved.optimizer.method) == (own.step, method)
    assert saved.optimizer.learning_rate == own.optimizer.learning_rate
    assert jax.tree.all(
        jax.tree.map(np.array_equal, saved.optimizer.moments, own.optimizer.moments)
    )


def test_what_is_unclear_is_refused():
    net = network()
    weights, extra = list(net.parameters()), torch.ones(1, requires_grad=True)
    train(net, backwards := optim.Adam(weights[::-1]), 1)
    for given, message in [
        (optim.Adam([*weights, extra]).state_dict(), "5 tensors.*give the optimiser itself"),
        (optim.Adam([{"params": weights[:2]}, {"params": weights[2:]}]).state_dict(), "groups"),
        (optim.RAdam(weights).state_dict(), "does not name its class"),
        (backwards.state_dict(), "shapes"),
        (schedulers.StepLR(backwards, 3).state_dict(), "a scheduler's state_dict"),
        (optim.Adam(network().parameters()), "none of this model's parameters"),
        (extra, "not Tensor"),
    ]:
        with pytest.raises(pinntk.InputError, match=message):
            read(net, given)
    with pytest.raises(pinntk.InputError, match="no PyTorch module"):
        read((lambda a, x: a * x, 1.0), backwards)
