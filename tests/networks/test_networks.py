import jax
import jax.numpy as jnp
import numpy as np
import pydantic
import pytest
import scipy.special
from flax import linen, nnx

from pinntk.errors import InputError, NoKernelError
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.activations import FUNCTIONS, mixture
from pinntk.networks.description import Network
from pinntk.networks.embedding import embedding
from pinntk.networks.model import as_model
from pinntk.util.precision import computing


@pytest.mark.parametrize("name", ["tanh", "erf", "gelu", "swish", "sigmoid", "softplus"])
def test_mixture_is_the_activation(name):
    x, parts = np.linspace(-30, 30, 601)[:, None], mixture(name, np.dtype(float))
    deviation = np.sqrt(parts.variances)
    step = scipy.special.ndtr(x / deviation)
    density = np.exp(-((x / deviation) ** 2) / 2) / (np.sqrt(2 * np.pi) * deviation)
    psi = [x * step + parts.variances * density, step - 0.5, density]
    value = parts.offset + sum(psi[p] @ weights for p, weights in parts.weights.items())
    np.testing.assert_allclose(value, FUNCTIONS[name](x[:, 0]), atol=1e-10, rtol=0)


def test_ntk_parameterisation_is_the_documented_formula():
    model = as_model(Network(depth=1, width=5, w_std=2.0, b_std=0.3), 3, fields=2)
    b1, w1, b2, w2 = map(np.asarray, jax.tree.leaves(model.params))
    x = np.array([0.1, -0.4, 0.9])
    hidden = np.tanh(2 * x @ w1 / np.sqrt(3) + 0.3 * b1)
    np.testing.assert_allclose(model(x), 2 * hidden @ w2 / np.sqrt(5) + 0.3 * b2, rtol=1e-13)


def test_a_piratenet_is_the_published_formula():
    network = Network(architecture="piratenet", depth=1, width=3, alpha=0.3, w_std=3**0.5, b_std=1)
    model, x = as_model(network, 3), np.array([0.1, -0.4, 0.9])
    *leaves, alpha = map(np.asarray, jax.tree.leaves(model.params))

    def layer(k, h):
        return h @ leaves[2 * k + 1] + leaves[2 * k]

    u, v, z = np.tanh(layer(0, x)), np.tanh(layer(1, x)), x
    for k in 2, 3:
        z = np.tanh(layer(k, z)) * u + (1 - np.tanh(layer(k, z))) * v
    h = 0.3 * np.tanh(layer(4, z)) + 0.7 * x
    np.testing.assert_allclose([*model(x), alpha], [*layer(5, h), 0.3], rtol=1e-12)


@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 12},  # whose layers are not in the order of their numbers as text
        {"architecture": "piratenet", "factorized": True, "alpha": 0.3},
        {"architecture": "siren", "periodic": ["x"], "fourier_scales": [2.0]},
    ],
)
def test_a_network_in_anothers_structure_is_its_own_module(settings):
    bounds = {"x": (0.0, 1.0), "t": (0.0, 2.0)}
    first = as_model(Network(width=3, **settings), bounds, 2, seed=0)
    network = Network(width=3, w_std=1.7, **settings)
    model = as_model(network, bounds, 2, seed=1)
    built = as_model(network.design.module(bounds, 2, 1), bounds, 2)
    assert model.apply is first.apply
    jax.tree.map(np.testing.assert_array_equal, model, built)


def test_factorisation_adds_a_scale_to_each_unit_and_keeps_the_function():
    plain, split = (as_model(Network(depth=1, width=5, factorized=f), 3, 2) for f in (False, True))
    assert split.size == plain.size + 5 + 2
    np.testing.assert_allclose(split(np.ones(3)), plain(np.ones(3)), rtol=1e-13)


@pytest.mark.parametrize("settings", [{"architecture": "piratenet"}, {"factorized": True}])
@pytest.mark.parametrize("engine", ["auto", "neural-tangents"])
def test_a_network_with_no_limit_is_not_given_anothers_kernel(settings, engine):
    with pytest.raises(NoKernelError, match="stays random however wide"):
        infinite_kernel(Network(**settings), 1, engine=engine)


@pytest.mark.parametrize(("init", "fan"), [("glorot", 250), ("lecun", 100)])
def test_standard_initialisation(init, fan):
    model = as_model(Network(depth=1, width=400, parameterization="standard", init=init), 100)
    bias, weights, *_ = map(np.asarray, jax.tree.leaves(model.params))
    assert not bias.any()
    assert weights.var() == pytest.approx(1 / fan, rel=0.03)


def test_seed_fixes_the_network_in_any_precision():
    network, x = Network(depth=1, width=4, fourier_scales=0.5), np.array([0.3])
    value = np.asarray(as_model(network, 1, seed=1)(x))
    with computing("float32"):
        single = as_model(network, 1, seed=1)(x)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, value, atol=1e-5)
    assert as_model(network, 1, seed=2)(x) != value


def test_periodic_network_repeats_and_its_embedding_is_not_trained():
    network = Network(depth=1, width=4, periodic="x", fourier_scales=1, fourier_features=3)
    model = as_model(network, {"x": (1, 4), "t": (0, 1)})
    np.testing.assert_allclose(model(np.array([1.5, 0.2])), model(np.array([4.5, 0.2])), atol=1e-13)
    assert model.size == 6 * 4 + 4 + 4 + 1
    with pytest.raises(InputError, match="not one of the coordinates"):
        as_model(network, {"y": (0, 1)})


def test_own_models_become_float64_and_are_copied():
    layer = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
    model, x = as_model(layer, 2), np.ones(2)
    before = model(x)
    layer.bias[...] += 1
    assert before.dtype == np.float64
    assert model(x) == before

    dense = linen.Dense(1)
    variables = dense.init(jax.random.key(0), x)
    for given in ((dense, variables), (dense.apply, variables), (dense, variables["params"])):
        np.testing.assert_allclose(as_model(given, 2)(x), dense.apply(variables, x))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("tanh", "expected a Flax"),
        ((lambda p, x: x, {}), "must have parameters"),
        ((lambda p, x: p * x, 1), "floating-point"),
        ((lambda p, x: p * x, 1.0), "2 values for 1 field"),
        ((lambda p, x: p @ x, np.ones(3)), "cannot be applied to a point of 2"),
        ((lambda p, x: 1j * p * x.sum(), 1.0), "complex"),
        ((lambda p, x: (p * x.sum()).astype(jnp.float32), 1.0), "computes in float32"),
        (Network(width=1_000_000), "narrower"),
    ],
)
def test_unusable_models(model, message):
    with pytest.raises(InputError, match=message):
        as_model(model, 2)


@pytest.mark.parametrize(
    "settings", [{"depth": 0}, {"width": True}, {"w_std": 0}, {"b_std": np.nan}, {"dept": 2}]
)
def test_unusable_descriptions(settings):
    with pytest.raises(pydantic.ValidationError):
        Network(**settings)


def test_keys_without_effect_are_named():
    assert Network(parameterization="standard", w_std=2, omega=5).unused_keys() == [
        "omega",
        "w_std",
    ]
    assert Network(architecture="siren", activation="sin").unused_keys() == []


def test_harmonics_enter_as_the_cosines_and_sines_of_whole_turns():
    network = Network(periodic="x", harmonics=3, scale_inputs=True)
    embed = embedding(network, {"x": (1.0, 5.0), "t": (0.0, 2.0)}, seed=0)
    angles = np.pi / 2 * 0.7 * np.arange(1, 4)
    expected = [-0.5, *np.cos(angles), *np.sin(angles)]
    np.testing.assert_allclose(embed(np.array([1.7, 0.5])), expected, atol=1e-15)
    assert embed.size == len(expected)
    with pytest.raises(ValueError, match="state `periodic` too"):
        Network(harmonics=2)
