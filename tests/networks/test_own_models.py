"""What a user's model must be: a deterministic function of one point, in a known precision."""

import functools
import pickle
import warnings

import flax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from jax import lax

import pinntk
from pinntk.errors import InputError, PrecisionError
from pinntk.networks.model import as_model, precision_for
from pinntk.util.precision import computing

POINTS = np.array([[0.1], [0.45], [0.8]])
STUDY = {"domain": {"x": (0, 1)}, "terms": {"a": {"equation": "u = 0", "points": [0.1, 0.45, 0.8]}}}
RNGS = nnx.Rngs(0)
W, V = np.random.default_rng(0).normal(size=(2, 2, 4))


def pair(function, dimension=1):
    return function, {"w": W[:dimension], "v": V[0][:, None]}


def net(p, x, hidden=lambda h: h):
    return hidden(jnp.tanh(x @ p["w"])) @ p["v"]


def given(array):
    return lambda *_: jnp.asarray(array)


def around(layer):
    first = nnx.Linear(1, 4, kernel_init=given(W[:1]), rngs=RNGS)
    last = nnx.Linear(4, 1, kernel_init=given(V[0][:, None]), rngs=RNGS)
    return nnx.Sequential(first, layer, nnx.tanh, last)


def explicit(function, params):
    jacobian = jax.jit(jax.jacrev(lambda p: function(p, POINTS)[:, 0]))(params)
    flat = np.hstack([np.reshape(j, (len(POINTS), -1)) for j in jax.tree.leaves(jacobian)])
    return flat @ flat.T


def kernel(model):
    return pinntk.kernel_matrix(STUDY, model=model, finite=True)


class Counting(nnx.Module):
    def __init__(self, count):
        self.count = count

    def __call__(self, h):
        self.count += 1
        return h * self.count


class Repeated(nnx.Module):
    """A transform writes all state back, changed or not."""

    def __init__(self):
        self.gain = nnx.Variable(jnp.ones(4))

    def __call__(self, h):
        self.seen = nnx.Intermediate(h)
        return nnx.remat(lambda module, h: module.gain[...] * h)(self, h)


class Features(linen.Module):
    training: bool = False
    rate: float = 0.0

    @linen.compact
    def __call__(self, x):
        h = jnp.sin(x @ self.variable("fourier", "b", lambda: W[:1]).value)
        h = linen.BatchNorm(use_running_average=not self.training)(h)
        h = linen.Dropout(self.rate, deterministic=False)(h)
        return linen.Dense(1, kernel_init=given(V[0][:, None]))(h)


def variables():
    shapes = jax.eval_shape(Features().init, jax.random.key(0), POINTS)
    random = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: random.uniform(0.5, 1, leaf.shape), shapes)


MIXING = {
    "centred": lambda p, x: net(p, x - x.mean(0)),
    "hidden mean": lambda p, x: net(p, x, lambda h: h + h.mean(0, keepdims=True)),
    "scaled": lambda p, x: net(p, x / x.max(0)),
    "jitted": jax.jit(lambda p, x: net(p, jnp.cumsum(x, 0))),
    "sorted": lambda p, x: net(p, jnp.sort(x, axis=0)),
    "attention": lambda p, x: net(p, jnp.atleast_2d(x), lambda h: h @ h.T @ h),
    "rolled": lambda p, x: net(p, x, lambda h: h + jnp.roll(h, 1, 0)),
    "to the unit range": lambda p, x: net(p, (x - x.min()) / (x.max() - x.min())),
    "centred, then summed": lambda p, x: net(p, x, lambda h: (h - h.mean(0)) / h.std()),
    "median": lambda p, x: net(p, x, lambda h: h - lax.stop_gradient(jnp.median(h, 0))),
    "sorted flat": lambda p, x: net(p, jnp.sort(x.ravel()).reshape(x.shape)),
    "batches only": lambda p, x: net(p, x) * x[:, 0].sum(),
    "recurrent": lambda p, x: lax.scan(lambda c, y: (c + y, c), np.zeros(1), net(p, x[:, :]))[1],
}
RANDOM = {
    "numpy": lambda p, x: net(p, x) + np.random.default_rng().normal(),
    "jitted numpy": jax.jit(lambda p, x: net(p, x, lambda h: h * np.random.rand(4))),
    "new key": lambda p, x: net(p, x) + jax.random.normal(jax.random.key(np.random.randint(2**31))),
    "mask": lambda p, x: net(
        p, x, lambda h: h * jax.random.bernoulli(jax.random.key(0), shape=h.shape)
    ),
}
SOUND = {
    "indexed": lambda p, x: x[0] * (1 - x[-1]) * net(p, x),
    "summed": lambda p, x: net(p, x) / (1 + jnp.sum(x**2)),
    "scalar": lambda p, x: jnp.sum(jnp.tanh(x @ p["w"]) * p["v"][:, 0], axis=0),
    "layer norm": lambda p, x: net(p, x, lambda h: (h - h.mean()) / h.std()),
    "in parts": lambda p, x: net(p, jnp.concatenate([jnp.sin(x[:1]), x[1:]])),
    "symmetric": lambda p, x: net(p, x) + net(p, x[::-1]),
    "direction": lambda p, x: net(p, x / jnp.sqrt(1e-2 + jnp.sum(x**2))),
    "fan in": lambda p, x: net(p, x / len(x)),
    "indexed and summed": lambda p, x: x[0] * net(p, x) / (1 + jnp.sum(x**2)),
    "zeros": lambda p, x: 0 * x[0] * net(p, x),
    "mapped": lambda p, x: lax.map(functools.partial(net, p), x[:, :]),
    "unused mean": lambda p, x: (net(p, x), x.mean(0))[0],
    "fixed features": lambda p, x: net(
        p, x, lambda h: h * jax.random.normal(jax.random.key(0), (4,))
    ),
}


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("name", MIXING)
def test_a_model_that_mixes_points_is_refused(name, dimension):
    zero_last_layer = {"w": W[:dimension], "v": np.zeros((4, 1))}
    with pytest.raises(InputError, match=r"other points of a batch.*evaluation mode"):
        as_model((MIXING[name], zero_last_layer), dimension)


@pytest.mark.parametrize(
    "inputs", [lambda x: x - x.mean(), lambda x: x / x.max(), lambda x: x + jnp.roll(x, 1, 0)]
)
def test_one_coordinate_has_no_statistics_or_neighbours_of_its_own(inputs):
    with pytest.raises(InputError, match="other points of a batch"):
        as_model(pair(lambda p, x: net(p, inputs(x))), 1)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    "inputs",
    [
        lambda x: x - x.mean(),
        lambda x: (x - x.mean()) / (x.std() + 1e-8),
        lambda x: x / x.sum(),
        lambda x: x / (jnp.abs(x).max() + 1e-8),
    ],
    ids=["centred", "standardised", "shares", "scaled"],
)
def test_statistics_that_would_blind_a_single_point_are_refused(inputs, dimension):
    params = {"w": np.random.default_rng(0).normal(size=(dimension, 4)), "v": V[0][:, None]}
    with pytest.raises(InputError, match="other points of a batch"):
        as_model((lambda p, x: net(p, inputs(x)), params), dimension)


def test_a_reduction_that_could_mean_either_is_read_for_one_point_with_a_warning():
    with pytest.warns(UserWarning, match="one point at a time"):
        model = as_model(pair(SOUND["summed"], 2), 2)
    x = np.array([0.3, 0.4])
    np.testing.assert_allclose(model(x), net(model.params, x) / 1.25)
    with warnings.catch_warnings(action="error"):
        as_model(pair(lambda p, x: net(p, x) / (1 + jnp.sum(x**2, -1, keepdims=True)), 2), 2)
        as_model(pair(SOUND["indexed"]), 1)


def test_an_array_under_stop_gradient_adds_nothing_to_the_kernel():
    def function(p, x):
        return net(p | {"w": lax.stop_gradient(p["w"])}, x)

    features = np.tanh(POINTS @ W[:1])
    np.testing.assert_allclose(kernel(pair(function)), features @ features.T, rtol=1e-12)


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_model_is_refused(name):
    with pytest.raises(InputError, match=r"random numbers.*evaluation mode"):
        as_model(pair(RANDOM[name]), 1)


@pytest.mark.filterwarnings("ignore:model. it reduces a whole array")
@pytest.mark.parametrize("name", SOUND)
def test_a_function_of_one_point_is_accepted(name):
    for dimension in (1, 2):
        assert as_model(pair(SOUND[name], dimension), dimension).size == 4 * dimension + 4


@pytest.mark.parametrize(
    "layer",
    [lambda: nnx.BatchNorm(4, rngs=RNGS), lambda: nnx.Dropout(0.5, rngs=RNGS)],
    ids=["batch norm", "dropout"],
)
def test_an_nnx_module_must_be_in_evaluation_mode(layer):
    module = around(layer())
    before = jax.tree.leaves(nnx.state(module))
    with pytest.raises(InputError, match=r"changes its own state.*model\.eval\(\)"):
        as_model(module, 1)
    assert all(a is b for a, b in zip(before, jax.tree.leaves(nnx.state(module)), strict=True))
    module.eval()
    definition, params, rest = nnx.split(module, nnx.Param, ...)
    params, rest = jax.tree.map(
        lambda a: a.astype(float) if a.dtype == np.float32 else a, (params, rest)
    )
    expected = explicit(lambda p, x: nnx.merge(definition, p, rest, copy=True)(x), params)
    np.testing.assert_allclose(kernel(module), expected, rtol=1e-12)


def test_only_a_real_change_of_state_is_refused_also_under_jit():
    def size(module):
        graph, state = nnx.split(module)
        return jax.jit(lambda given: as_model(nnx.merge(graph, given), 1).size)(state)

    with pytest.raises(InputError, match="changes its own state"):
        as_model(around(Counting(0)), 1)
    with pytest.raises(InputError, match="changes its own state"):
        size(around(nnx.Dropout(0.5, rngs=nnx.Rngs(0))))
    assert size(around(Repeated())) == 13
    assert as_model(around(nnx.LayerNorm(4, rngs=RNGS)), 1).size == 21


def test_a_linen_module_must_be_in_evaluation_mode():
    training, dropping = Features(training=True), Features(rate=0.5)
    for model in (
        training,
        dropping,
        linen.Dropout(0.5),
        lambda v, x: training.apply(v, x, mutable=["batch_stats"])[0],
        lambda v, x: dropping.apply(v, x, rngs={"dropout": jax.random.key(0)}),
    ):
        with pytest.raises(InputError, match="evaluation mode"):
            as_model(model if isinstance(model, linen.Dropout) else (model, variables()), 1)


def test_a_second_model_of_the_same_structure_compiles_nothing(caplog):
    def check():
        as_model(around(Repeated()), 1)
        as_model(pair(lambda p, x: x[0] * net(p, x)), 1)

    check()
    with jax.log_compiles():
        check()
    assert "Compiling" not in caplog.text


def test_only_params_is_trained_however_apply_is_wrapped():
    module, given = Features(), variables()
    apply, jitted = functools.partial(module.apply), jax.jit(module.apply)
    remat = jax.checkpoint(module.apply)
    for function in (apply, jitted, jitted, remat, remat, lambda v, x: apply(v, x[:, :])):
        assert as_model((function, flax.core.freeze(given)), 1).size == 13
    nested = {"net": given, "gain": {"a": 2.0}}
    assert as_model((lambda p, x: p["gain"]["a"] * apply(p["net"], x), nested), 1).size == 14
    expected = explicit(lambda p, x: apply(given | {"params": p}, x), given["params"])
    np.testing.assert_allclose(kernel((lambda v, x: apply(v, x), given)), expected, rtol=1e-12)


def test_a_plain_dict_is_trained_whatever_its_keys():
    params = {"params": pair(net)[1], "batch_stats": {"shift": 1.0}}
    model = as_model((lambda p, x: net(p["params"], x) + p["batch_stats"]["shift"], params), 1)
    assert model.size == 9


def rounded(h, dtype):
    return h.astype(dtype).astype(h.dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    "hidden",
    [
        rounded,
        lambda h, t: jax.jit(jax.checkpoint(lambda h: rounded(h, t)))(h),
        lambda h, t: lax.cond(h.sum() > 0, jnp.sin, lambda h: rounded(h, t), h),
        lambda h, t: lax.fori_loop(0, 2, lambda _, c: (rounded(c[1], t), h), (np.ones(4),) * 2)[0],
        lambda h, t: lax.reduce_precision(h, jnp.finfo(t).nexp, jnp.finfo(t).nmant),
    ],
    ids=["cast", "nested", "branch", "loop", "reduced"],
)
def test_the_precision_inside_a_model_is_found(hidden, dtype):
    model = pair(lambda p, x: net(p, x, lambda h: hidden(h, dtype)))
    with pytest.raises(PrecisionError, match=f"computes in {dtype}") as caught:
        as_model(model, 1)
    assert pickle.loads(pickle.dumps(caught.value)).precision == dtype
    assert precision_for(model, 1, 1) == ("float32" if dtype == "float32" else None)


def test_narrow_constants_and_parameters_do_not_count():
    def function(p, x):
        steps = np.float32([1, 2])
        return lax.scan(lambda u, step: (u * jnp.sin(step), None), net(p, x), steps)[0]

    model = function, jax.tree.map(lambda p: p.astype(jnp.bfloat16), pair(net)[1])
    assert jax.eval_shape(as_model(model, 1).__call__, POINTS[0]).dtype == np.float64
    assert precision_for(model, 1, 1) is None


def test_a_job_takes_the_precision_of_its_model():
    single = pair(lambda p, x: net(p, x).astype(jnp.float32))
    found = kernel(lambda: single)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, explicit(*pair(net)), rtol=1e-5)
    with pytest.raises(InputError, match=r'float32, not float64.*precision="float32"'):
        pinntk.kernel_matrix(STUDY, model=single, finite=True, precision="float64")
    with computing("float32"), pytest.raises(InputError, match="computes in bfloat16"):
        as_model(pair(lambda p, x: rounded(net(p, x), jnp.bfloat16)), 1)

    def adaptive():
        dtype = jnp.result_type(float)
        return pair(lambda p, x: net(p, x).astype(dtype))

    assert kernel(adaptive).dtype == np.float64
