"""`Result.load_into` gives the user's own model the function that the result has stored."""

import copy
import dataclasses
import os
import pickle
import subprocess
import sys

import flax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import pinntk
from pinntk.interop.variables import Variable

X = np.linspace(0, 1, 5)[:, None]
STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = x^2", "points": 6}},
    "training": {"optimizer": "adam", "learning_rate": 0.01, "steps": 4, "checkpoints": 2},
}


def stored(model, study=STUDY, **unknowns):
    """The least of a result that stores this model as it stands, which takes no diagnosis."""
    from pinntk.util import named_arrays

    study = pinntk.load_study(study | {"unknowns": unknowns})
    network = pinntk.as_model(model, len(study.domain))
    points = np.tile(X, len(study.domain)) ** np.arange(1, len(study.domain) + 1)
    parts = {"params": network.params, "frozen": network.frozen, "unknowns": unknowns}
    solution = np.asarray(jax.jit(jax.vmap(network.__call__))(points)).T[None]
    arrays = named_arrays.named("model", parts) | {"test_points": points, "solution": solution}
    training = {"steps": [4], "stages": [{"last_step": 4}]}
    summary = {"job": "analyse", "study": study.model_dump(), "own_model": True, "notes": []}
    return pinntk.Result(summary | {"precision": "float64", "training": training}, arrays)


@pytest.fixture
def torch():
    found = pytest.importorskip("torch")
    found.manual_seed(0)
    return found


def small(torch, width=3, activation="Tanh"):
    nn = torch.nn
    return nn.Sequential(nn.Linear(1, width), getattr(nn, activation)(), nn.Linear(width, 1))


def state(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def outputs(torch, module):
    return module(torch.tensor(X).to(next(module.parameters()).dtype)).detach().numpy()[:, 0]


def test_a_pytorch_module_gets_the_trained_weights_and_keeps_all_else(torch, tmp_path):
    module = small(torch)
    fresh, result = small(torch), pinntk.analyse(STUDY, model=module, out=tmp_path)
    assert not np.allclose(outputs(torch, module), result.predict(X), atol=1e-3)
    module(torch.ones(1, 1)).sum().backward()

    def rest():
        weights = [(id(p), p.dtype, p.data_ptr(), p.grad.tolist()) for p in module.parameters()]
        return weights, module.training, torch.get_rng_state().tolist()

    before = rest()
    assert result.load_into(module) is module and rest() == before
    np.testing.assert_allclose(outputs(torch, module), result.predict(X), atol=1e-6)
    assert state(pinntk.load(tmp_path).load_into(fresh)) == state(module)
    assert state(pickle.loads(pickle.dumps(result)).load_into(small(torch))) == state(module)


def test_tied_frozen_normalised_wide_and_unused_weights(torch):
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.spare, self.bare = nn.Parameter(torch.randn(2)), nn.Parameter(torch.randn(64, 64))
            self.first = nn.Linear(1, 64).requires_grad_(False)
            self.square, self.twin, self.down = (nn.Linear(64, size) for size in (64, 64, 65))
            self.twin.weight = self.square.weight
            self.plain = nn.Parameter(torch.randn(64, 64) / 8)
            self.last = nn.utils.parametrizations.weight_norm(nn.Linear(65, 1))

        def forward(self, x):
            self.spare.exp()
            h = self.twin(self.square(self.first(x).tanh()).tanh()) @ self.plain
            return self.last(self.down(nn.functional.linear(h, weight=self.bare).tanh()))

    source, module = Net(), Net()
    result, before = stored(source), state(module)
    with pytest.raises(pinntk.InputError, match=r"another function.*frozen layer"):
        result.load_into(module)
    assert state(module) == before
    module.first.load_state_dict(source.first.state_dict())
    result.load_into(module)
    assert state(module) == state(source) | {"spare": before["spare"]}
    assert module.twin.weight is module.square.weight


def test_a_model_may_have_diverged_or_have_another_type(torch, caplog):
    source = small(torch).double()
    source[0].requires_grad_(False).weight.data /= 3
    module = copy.deepcopy(source).float()
    module[2].weight.data.fill_(np.nan)
    result = stored(source)
    assert state(result.load_into(module)) == state(copy.deepcopy(source).float())
    assert not caplog.text
    result.summary["diagnosis"] = {"present_error": 1e-12}
    source[2].bias.data += 1000.1
    result.arrays.update(stored(source).arrays)
    result.load_into(module)
    assert "Rounding the weights" in caplog.text


def test_what_does_not_fit_is_refused_with_nothing_written(torch):
    result, huge = stored(small(torch)), small(torch).double()
    huge[2].weight.data *= 1e60
    windows = result["study"] | {"training": {"windows": 2}}
    cases = [
        (result, small(torch, 4), r"0.weight is of shape \(3, 1\) as stored, and of shape \(4, 1"),
        (result, small(torch).append(torch.nn.Linear(1, 1)), "3.weight is absent as stored"),
        (result, small(torch)[:2], "a further one of shape"),
        (result, small(torch, 3, "SiLU"), "another function"),
        (stored(huge), small(torch), "2.weight are not finite in torch.float32"),
        (stored((lambda a, x: a * x, 1.0)), small(torch), "no PyTorch module"),
        (pinntk.Result(result.summary | {"own_model": False}, result.arrays), huge, "own .network"),
        (pinntk.Result(result.summary | {"study": windows}, result.arrays), huge, "joins 2 net"),
        (pinntk.Result({"job": "spectrum"}, {}), huge, "holds no trained model"),
    ]
    for given, module, message in cases:
        before = state(module)
        with pytest.raises(pinntk.InputError, match=message):
            given.load_into(module)
        assert state(module) == before
    with pytest.raises(pinntk.InputError, match="not function"):
        result.load_into(small)


def test_unknowns_go_where_the_users_code_holds_them(torch, caplog):
    def made():
        module = small(torch)
        module.rates = torch.nn.Parameter(torch.zeros(2))
        return module

    result = stored(made(), rates_1=0.5, k_0=2.0, k_1=3.0, c=4.0, stated=5.0)
    held = {"rates_1": ("rates", 1), "k_0": (None, 0), "k_1": (None, 1), "c": (None, 0)}
    result.summary["unknown_places"] = {
        n: {"parameter": p, "entry": e} for n, (p, e) in held.items()
    }
    assert result.load_into(made()).rates.tolist() == [0, 0.5]
    assert "k_0 = 2.0, k_1 = 3.0, c = 4.0" in caplog.text and "stated" not in caplog.text
    assert 'unknowns={"k": tensor, "c": tensor}' in caplog.text

    k, c, other = (torch.zeros(shape, requires_grad=True) for shape in (2, (), 2))
    variables = {"k_0": Variable(k), "k_1": Variable(k, 1), "c": Variable(c)}
    remembering = dataclasses.replace(result, variables=variables)
    caplog.clear()
    remembering.load_into(made(), {"k": other})
    assert (k.tolist(), other.tolist(), c.item(), caplog.text) == ([0, 0], [2, 3], 4, "")
    assert pickle.loads(pickle.dumps(remembering)).variables == {}

    for module, tensors, message in [
        (made(), {"kk": k}, "no unknown 'kk'"),
        (made(), {"k": c}, "k_1 is entry 1"),
        (made(), {"c": k}, "c is one number"),
        (made(), {"c": 1.0}, "needs a floating-point PyTorch tensor"),
        (made(), {"c": c.exp()}, "computed from another"),
    ]:
        before = state(module)
        with pytest.raises(pinntk.InputError, match=message):
            result.load_into(module, tensors)
        assert state(module) == before and k.tolist() == [0, 0]


class Waves(nnx.Module):
    def __init__(self, seed, waves=1.0):
        self.waves = nnx.Variable(jnp.array([waves, 2.0], jnp.float32))
        self.out = nnx.Linear(2, 1, rngs=nnx.Rngs(seed))

    def __call__(self, x, t):
        return self.out(jnp.sin(self.waves[...] * (x - t)))


PLANE = STUDY | {"domain": {"x": [0, 1], "t": [0, 1]}}


def assert_same_tree(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert type(one) is type(other) and getattr(one, "dtype", 0) == getattr(other, "dtype", 0)
        np.testing.assert_array_equal(one, other)


def test_an_nnx_module_is_updated_in_place():
    source, module = Waves(0), Waves(1)
    result, kernel = stored(source, PLANE), module.out.kernel
    assert result.load_into(module) is module and module.out.kernel is kernel
    assert_same_tree(nnx.state(module), nnx.state(source))
    with pytest.raises(pinntk.InputError, match="another function"):
        result.load_into(Waves(1, waves=1.5))


class Normalised(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(1)(linen.BatchNorm(use_running_average=True)(x))


class Spread(linen.Module):
    @linen.compact
    def __call__(self, x, t):
        return linen.Dense(1)(jnp.stack([x, t], -1))


def variables(module, seed, *x):
    return module.init(jax.random.key(seed), *(x or [jnp.zeros((1, 2))]))


MAKERS = {
    "linen": lambda seed: (Normalised(), variables(Normalised(), seed)),
    "frozen dict": lambda seed: (Normalised(), flax.core.freeze(variables(Normalised(), seed))),
    "bare": lambda seed: (linen.Dense(1), variables(linen.Dense(1), seed)["params"]),
    "spread": lambda seed: (Spread(), variables(Spread(), seed, 0.0, 0.0)["params"]),
    "wrapped": lambda seed: [lambda v, x: Normalised().apply(v, x), variables(Normalised(), seed)],
    "plain": lambda seed: (lambda p, x: p[0] * x @ p[1], (seed + 1.0, np.float32([seed, 2]))),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_pair_comes_back_as_a_new_one_of_its_own_type(kind):
    source, given = MAKERS[kind](0), MAKERS[kind](1)
    found = stored(source, PLANE).load_into(given)
    assert type(found) is type(given) and found[0] is given[0]
    assert_same_tree(found[1], source[1])
    assert_same_tree(given[1], MAKERS[kind](1)[1])


def test_a_jax_model_that_does_not_fit_is_refused():
    def line(a, x):
        return a["slope"] @ x

    result = stored((line, {"slope": np.array([1e60])}))
    with pytest.raises(pinntk.InputError, match="params/slope are not finite in float32"):
        result.load_into((line, {"slope": jnp.ones(1, jnp.float32)}))
    with pytest.raises(pinntk.InputError, match=r"another shape.*: extra is absent as stored"):
        result.load_into((line, {"slope": jnp.ones(1), "extra": 1.0}))
    with pytest.raises(pinntk.InputError, match=r"give \(module, variables\)"):
        result.load_into(linen.Dense(1))


def test_an_equinox_module_in_a_program_without_float64(tmp_path):
    eqx = pytest.importorskip("equinox")
    with jax.enable_x64(False):
        source, given = (eqx.nn.MLP(1, 1, 3, 1, jnp.tanh, key=jax.random.key(k)) for k in (0, 1))
        assert pinntk.diagnose(STUDY, source, out=tmp_path)["precision"] == "float64"
        found = pinntk.load(tmp_path).load_into(given)
        assert eqx.tree_equal(found, source, typematch=True) and not eqx.tree_equal(given, source)


ON_DEEPXDE = """
import sys, deepxde as dde, numpy as np, pinntk

def made(start, variables=1):
    rate = dde.Variable(start)
    def on_jax(x, y, unknowns=(0.0,)):
        return dde.grad.jacobian(y, x)[0] + unknowns[0] * y[0]
    def on_pytorch(x, y):
        return dde.grad.jacobian(y, x) + rate * y
    pde = on_jax if dde.backend.backend_name == "jax" else on_pytorch
    x = np.array([[0.0], [1.0]])
    seen = dde.icbc.PointSetBC(x, np.exp(-x))
    data = dde.data.PDE(dde.geometry.Interval(0, 1), pde, seen, 8, 2)
    model = dde.Model(data, dde.nn.FNN([1, 3, 1], "tanh", "Glorot normal"))
    listed = [rate, dde.Variable(0.0)][:variables]
    model.compile("adam", lr=1e-2, external_trainable_variables=listed)
    return model, lambda: getattr(rate, "value", rate).item()

(source, trained), (model, rate), x = made(0.5), made(3.0), np.linspace(0, 1, 5)[:, None]
source.train(iterations=20)
pinntk.diagnose(source, out=sys.argv[1])
result = pinntk.load(sys.argv[1])
assert result.load_into(model) is model and rate() == trained() != 0.5
np.testing.assert_array_equal(model.predict(x), source.predict(x))
model.train(iterations=1)
assert 0 < abs(rate() - trained()) < 0.011
assert 0 < np.abs(model.predict(x) - source.predict(x)).max() < 0.1
try:
    result.load_into(made(3.0, variables=2)[0])
except pinntk.InputError as error:
    assert "2 external_trainable_variables" in str(error)
else:
    raise AssertionError("a model with another variable was taken")
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["pytorch", "jax"])
def test_a_deepxde_model_predicts_and_trains_on_from_the_result(backend, tmp_path):
    pytest.importorskip("deepxde")
    command = [sys.executable, "-c", ON_DEEPXDE, str(tmp_path)]
    subprocess.run(command, check=True, env=os.environ | {"DDE_BACKEND": backend})
