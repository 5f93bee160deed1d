import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import pinntk

POINTS = np.random.default_rng(0).uniform(size=(5, 2))
STUDY = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "terms": {"pde": {"equation": "u_t = u_xx", "points": POINTS}},
}


def values(model, fields=1):
    return np.asarray(jax.jit(jax.vmap(pinntk.as_model(model, 2, fields).__call__))(POINTS))


def test_no_optional_library_is_imported_unasked():
    code = "import sys, pinntk; [getattr(pinntk, name) for name in pinntk.__all__]\n"
    code += "assert not {'torch', 'deepxde', 'equinox'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_jax_models_with_an_argument_for_each_coordinate():
    class Linen(linen.Module):
        @linen.compact
        def __call__(self, x, t):
            return self.param("a", lambda _: 2.0) * x - t

    class Nnx(nnx.Module):
        def __init__(self):
            self.a = nnx.Param(jnp.array(2.0))

        def __call__(self, x, t):
            return self.a[...] * x - t

    for model in (Linen(), Nnx(), (lambda a, x, t: a * x - t, jnp.array(2.0))):
        np.testing.assert_allclose(values(model), POINTS @ [[2], [-1]])


def test_an_equinox_module_has_the_kernel_of_its_own_gradients():
    eqx = pytest.importorskip("equinox")
    model = eqx.nn.MLP(2, "scalar", 5, 2, jnp.tanh, key=jax.random.key(0))

    def residual(model, x):
        return jax.grad(model)(x)[1] - jax.hessian(model)(x)[0, 0]

    slopes = eqx.filter_jit(jax.vmap(lambda x: eqx.filter_grad(residual)(model, x)))(POINTS)
    table = np.hstack([leaf.reshape(5, -1) for leaf in jax.tree.leaves(slopes)])
    found = pinntk.kernel_matrix(STUDY, model=model, finite=True)
    np.testing.assert_allclose(found, table @ table.T, rtol=1e-9)


@pytest.fixture
def torch():
    found = pytest.importorskip("torch")
    found.manual_seed(0)
    return found


def test_a_wide_pytorch_module_has_the_kernel_of_its_own_gradients(torch):
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("waves", torch.randn(2, 32))
            self.body = nn.Sequential(
                nn.Linear(64, 64), nn.SiLU(), nn.Dropout(), nn.BatchNorm1d(64)
            )
            self.head, self.gain = nn.Linear(64, 1), nn.Parameter(torch.tensor(1.5))

        def forward(self, x, t):
            angles = torch.cat([x, 2 * t - 1], dim=1) @ self.waves
            h = torch.cat((angles.sin(), angles.cos()), -1)
            h = h + self.body(h)
            h *= self.gain
            return (1 - x**2.0) * self.head(h)

    model = Net().double()
    found = pinntk.kernel_matrix(STUDY, model=model, finite=True)
    assert model.training and model.body[2].training
    x, t = (torch.tensor(POINTS[:, [k]], requires_grad=True) for k in (0, 1))

    def slope(y, z):
        return torch.autograd.grad(y.sum(), z, create_graph=True)[0]

    u, weights = model.eval()(x, t), list(model.parameters())
    rows = [
        torch.autograd.grad(r, weights, retain_graph=True)
        for r in slope(u, t) - slope(slope(u, x), x)
    ]
    table = np.array([torch.cat([part.ravel() for part in row]).numpy() for row in rows])
    np.testing.assert_allclose(found, table @ table.T, rtol=1e-8)


def test_a_pytorch_module_of_one_point_with_two_outputs(torch):
    class Net(torch.nn.Linear):
        def forward(self, point):
            a, b = super().forward(torch.stack([point[0] * point[1], point[1]]))
            return torch.tanh(a), torch.layer_norm(torch.stack([a, b, a * b]), (3,))[1]

    model = Net(2, 2)
    expected = [[part.item() for part in model(torch.tensor(x).float())] for x in POINTS]
    np.testing.assert_allclose(values(model, 2), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda h: h.lgamma(), r"layer 1 \(Odd\) uses `lgamma`.*\(apply, params\)"),
        (lambda h: h + h[h > 0].sum(), "mask to select entries.*torch.where"),
        (lambda h: h * h.max().item(), r"layer 1 \(Odd\) uses the value of a tensor"),
        (lambda h: h if h.sum() > 0 else -h, "outside PyTorch"),
        (lambda h: h - h.mean(0), "values differ"),
    ],
)
def test_what_cannot_be_converted_is_refused(torch, function, message):
    class Odd(torch.nn.Module):
        def forward(self, h):
            return function(h)

    model = torch.nn.Sequential(torch.nn.Linear(2, 3), Odd(), torch.nn.Linear(3, 1))
    with pytest.raises(pinntk.InputError, match=message):
        pinntk.as_model(model, 2)


def kinks(torch):
    """Functions of a column of points, with a kink at 0 or at 1."""
    functional = torch.nn.functional

    def pair(x):
        return torch.cat([x, 2 * x], 1)

    def without_gradient(x):
        with torch.no_grad():
            factor = 1 + x
        return factor * x

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(context, slope):
            return 3 * context.saved_tensors[0] ** 2 * slope

    return [
        torch.abs,
        torch.relu,
        torch.sign,
        functional.relu6,
        functional.selu,
        functional.leaky_relu,
        lambda x: functional.elu(x, 2.0),
        lambda x: functional.hardtanh(x, 0.0, 1.0),
        lambda x: functional.softplus(3 * x, threshold=1),
        lambda x: x.clamp(0, 1),
        lambda x: x.clamp_min(0) + 2 * x.clamp_max(1),
        lambda x: torch.clamp(3 * x, min=x, max=2 + x),
        lambda x: torch.maximum(x, 3 * x) + torch.min(x, x * x),
        lambda x: torch.where(x > 0, x, 5 * x),
        lambda x: pair(x).amax(1, keepdim=True),
        lambda x: torch.norm(pair(x), dim=1, keepdim=True),
        lambda x: pair(x).norm(1, dim=1, keepdim=True),
        lambda x: torch.linalg.norm(pair(x), ord=3, dim=1, keepdim=True),
        lambda x: torch.linalg.vector_norm(pair(x), float("inf"), dim=1, keepdim=True),
        lambda x: pair(x).max(dim=1, keepdim=True).values,
        lambda x: functional.celu(x, 2.0),
        functional.softsign,
        without_gradient,
        Cube.apply,
    ]


def test_a_pytorch_function_has_pytorchs_value_and_slope_at_its_kink(torch):
    functions = kinks(torch)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones((), dtype=torch.float64))

        def forward(self, x):
            return self.gain * torch.cat([function(x) for function in functions], 1)

    module = Net()
    model = pinntk.as_model(module, 1, len(functions))
    ours = jax.jit(lambda x: (model(x), jax.jacrev(model)(x)[:, 0]))
    for at in (0.0, 1.0):
        x = torch.tensor([[at]], dtype=torch.float64)
        slopes = torch.autograd.functional.jacobian(module, x).ravel()
        np.testing.assert_allclose(ours(np.array([at])), [module(x).detach()[0], slopes], 1e-12)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_refused_by_name(torch):
    scripted = torch.jit.script(torch.nn.Linear(2, 1))
    with pytest.raises(pinntk.InputError, match="it is a TorchScript module"):
        pinntk.as_model(scripted, 2)
    with pytest.raises(pinntk.InputError, match="layer 0 is a TorchScript module"):
        pinntk.as_model(torch.nn.Sequential(scripted), 2)


def test_an_equinox_module_may_take_a_scalar():
    eqx = pytest.importorskip("equinox")
    module = eqx.nn.MLP("scalar", "scalar", 4, 1, jnp.tanh, key=jax.random.key(0))
    assert pinntk.as_model(module, 1)(np.array([0.3]))[0] == pytest.approx(module(jnp.array(0.3)))


def test_weight_norm_has_the_kernel_of_its_own_gradients():
    rngs, points = nnx.Rngs(0), np.array([[0.1], [0.5], [0.9]])

    def layer(*sizes):
        linear = nnx.Linear(*sizes, param_dtype=jnp.float64, rngs=rngs)
        return nnx.WeightNorm(linear, epsilon=1e-6, param_dtype=jnp.float64, rngs=rngs)

    module = nnx.Sequential(layer(1, 70), jnp.tanh, layer(70, 70), jnp.tanh, layer(70, 1))
    graph, params, rest = nnx.split(module, nnx.Param, ...)
    slopes = jax.jit(jax.jacrev(lambda p: nnx.merge(graph, p, rest, copy=True)(points)))(params)
    table = np.hstack([leaf.reshape(3, -1) for leaf in jax.tree.leaves(slopes)])
    study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = x", "points": points}}}
    found = pinntk.kernel_matrix(study, model=module, finite=True)
    np.testing.assert_allclose(found, table @ table.T, rtol=1e-9)
