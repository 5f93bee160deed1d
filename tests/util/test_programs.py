"""Programs that run in NumPy, against the same programs as XLA compiles them."""

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.util.precision import computing
from pinntk.util.programs.choice import cheapest, cheaply, compiling_all, seldom
from pinntk.util.programs.primitives import ELEMENTWISE, WITH_PARAMETERS
from pinntk.util.programs.steps import Steps, Unknown

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(-0.9, 0.9, (2, 3, 4, 5))
WHOLE = np.array([-7, -6, 0, 5, 9])


def scanned(x, y, reverse):
    def step(carry, row):
        return (carry[0] * row + y[0], carry[1] + 1), (carry[0].sum(), row * carry[1])

    return lax.scan(step, (y[1], 1.0), x, reverse=reverse)


PROGRAMS = {
    "functions": lambda x, y: [
        f(x)
        for f in (jnp.abs, jnp.acos, jnp.asin, jnp.atan, jnp.cos, jnp.cosh, jnp.exp, jnp.expm1,
                  jnp.log, jnp.log1p, jnp.negative, jnp.sign, jnp.sin, jnp.sinh, jnp.sqrt, jnp.copy,
                  jnp.square, jnp.tanh, lax.erf, lax.erfc, lax.logistic, lax.rsqrt, jax.nn.relu,
                  lax.stop_gradient, lax.optimization_barrier, jax.nn.softplus)
    ],
    "arithmetic": lambda x, y: [x + y, x - y, x * y, x / y, x**y, jnp.atan2(x, y), x**3, x**-2],
    "comparisons": lambda x, y: [x < y, x <= x, x > y, x >= x, x == y, x != y, ~(x < 0) & (y < 0)],
    "choices": lambda x, y: [
        jnp.where((x > 0) | (y > 0), x, jnp.nan),
        lax.select_n((x > 0).astype(np.int32) + (y > 0), x, y, x * y),
        jnp.maximum(jnp.log(x), y),
        jnp.minimum(x, y),
    ],
    "integers": lambda x, y: [lax.div(WHOLE, jnp.full(5, k)) for k in (2, -4)],
    "types": lambda x, y: [x.astype(np.float32) + 1, (x > 0) * 2],
    "shapes": lambda x, y: [
        lax.reshape(x, (5, 12), (2, 0, 1)),
        lax.broadcast_in_dim(x[:, :1, 0], (2, 3, 6, 4), (1, 3)),
        lax.broadcasted_iota(float, (2, 3, 4), 1),
        x.transpose(1, 2, 0)[::2, 1:4],
        jnp.concatenate([x, y], 1),
        jnp.stack([x, y], 2),
        jnp.tile(x, (2, 3)),
        *jnp.split(x, [1, 4], 2),
        *jnp.unstack(x, axis=1),
    ],
    "padding": lambda x, y: lax.pad(x, y[0, 0, 0], [(1, 2, 0), (-1, 0, 2), (2, -3, 1)]),
    "slices that move": lambda x, y: [
        lax.dynamic_slice(x, [(x[0, 0, 0] > 0) + k] * 3, (2, 2, 3)) for k in (1, 2, 7)
    ],
    "taking": lambda x, y: [x[:, [3, 0, 0]], x[..., np.array([[1, 2], [4, 0]])]],
    "sums": lambda x, y: [x.sum((0, 2)), x.prod(1), x.max(1), x.min()],
    "products": lambda x, y: [
        jnp.einsum("abc,adc->bda", x, y),
        jnp.einsum("abc,abd->cd", x, y),
        lax.dot_general(x, y.transpose(2, 1, 0), (((2,), (0,)), ((1, 0), (1, 2)))),
    ],
    "derivatives": lambda x, y: jax.grad(lambda x: (jnp.tanh(x) * x[1:2] * x).sum())(x),
    "scan": lambda x, y: scanned(x, y, False),
    "scan backwards": lambda x, y: scanned(x, y, True),
    "while": lambda x, y: lax.while_loop(lambda z: z.sum() < y.size, lambda z: z + x**2, x),
}  # fmt: skip


def names(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from names(inner)


@pytest.fixture
def compiled():
    found = []

    def listener(event, _, **more):
        if "backend_compile" in event:
            found.append(more.get("fun_name"))

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listener)
    yield found
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize("name", PROGRAMS)
def test_numpy_gives_what_xla_does(name):
    program = jax.jit(PROGRAMS[name])
    with np.errstate(all="ignore"):
        found = Steps(program.trace(X, Y).jaxpr)(X, Y)
    for ours, theirs in zip(found, jax.tree.leaves(program(X, Y)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_the_programs_reach_every_primitive():
    reached = {n for f in PROGRAMS.values() for n in names(jax.make_jaxpr(f)(X, Y).jaxpr)}
    unreached = {*ELEMENTWISE, *WITH_PARAMETERS} - reached
    assert unreached <= {"one_minus_square", "tile"}  # which older versions of JAX lack


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.cumsum(x),
        lambda x: x[[0, 1], [2, 3]],
        lambda x: x.at[np.array([0, 7])].get(mode="fill"),
        lambda x: jnp.max(x[:0], initial=0.0),
        lambda x: jnp.log(x).astype(int),
        lambda x: lax.dot(*[x.ravel().astype(np.float32)] * 2, preferred_element_type=float),
        lambda x: jnp.exp(1j * x).real,
        lambda x: jax.vmap(lambda z: lax.while_loop(lambda s: s < 9, jnp.exp, z))(x.ravel()),
    ],
)
def test_any_other_program_is_compiled(function):
    program = jax.jit(function)
    with pytest.raises(Unknown):
        Steps(program.trace(X).jaxpr)
    with seldom():
        np.testing.assert_array_equal(cheaply(program, X), program(X))


@pytest.mark.parametrize(
    ("uses", "size", "count"), [(1, 10, 0), (None, 10, 1), (10**6, 10, 1), (1, 3000, 1)]
)
def test_a_program_is_compiled_if_it_is_large_or_used_often(uses, size, count, compiled):
    x = np.linspace(0, 1, size)
    with seldom(uses):
        found = cheaply(jax.jit(lambda x: {"sum": jnp.sin(x[:, None] * x).sum()}), x)
    assert len(set(compiled) - {"jit(_probe)"}) == count
    assert found["sum"] == pytest.approx(np.sin(np.outer(x, x)).sum())


def long_and_unknown(x):
    for _ in range(50):
        x = jnp.sin(jnp.cumsum(x) / 9)
    return x


@pytest.mark.parametrize(("uses", "is_rough"), [(1, True), (10**6, False), (None, False)])
def test_what_numpy_cannot_run_is_compiled_roughly_if_it_runs_briefly(uses, is_rough):
    program, x = jax.jit(long_and_unknown), np.linspace(0, 1, 50)
    with seldom(uses):
        chosen = cheapest(program, x)
        inside_another = jax.jit(lambda: cheaply(program, x))()
    assert (chosen.func is not program) == is_rough
    for found in chosen(x), inside_another:
        np.testing.assert_allclose(found, program(x), rtol=1e-9)


def test_a_check_of_the_device_compiles_even_a_tiny_program(compiled):
    with seldom(), compiling_all():
        assert np.asarray(cheaply(jax.jit(lambda x: 2 * x), np.ones(1))) == 2
    assert len(compiled) == 1


@pytest.mark.parametrize(("precision", "gap"), [("float64", 1e-11), ("float32", 1e-4)])
@pytest.mark.parametrize("activation", ["erf", "tanh", "gelu"])
def test_a_tiny_kernel_needs_no_program_of_its_own(activation, precision, gap, compiled):
    changes = {"network.activation": activation, "network.width": 8, "terms.pde.points": 10}
    changes |= {"network.depth": 2, "network.fourier_scales": [1]}
    with computing(precision):
        experiment = Experiment(pinntk.load_study("schroedinger", changes))
        kernels, rows = [experiment.infinite_kernel(), experiment.finite_kernel], experiment.rows
        compiled.clear()
        with seldom():
            found = [kernel.matrix(rows) for kernel in kernels]
        assert set(compiled) <= {"jit(_probe)"}
        for ours, kernel in zip(found, kernels, strict=True):
            theirs = np.asarray(kernel.matrix(rows))
            scale = np.sqrt(np.outer(*[np.diag(theirs)] * 2))
            assert ours.dtype == theirs.dtype and np.abs((ours - theirs) / scale).max() < gap


def test_a_model_that_holds_a_random_key_is_compiled_instead():
    def model():
        rngs, wide = nnx.Rngs(0), {"param_dtype": jnp.float64}
        first, last = nnx.Linear(1, 4, rngs=rngs, **wide), nnx.Linear(4, 1, rngs=rngs, **wide)
        found = nnx.Sequential(first, jnp.tanh, nnx.Dropout(0.1, rngs=rngs), last)
        found.eval()
        return found

    study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": "u = 9", "points": 8}}}
    assert pinntk.diagnose(study, model=model)["diagnosis"]["verdict"] == "failure"
