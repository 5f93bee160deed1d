"""What holds for every kernel: algebra, tiling, JAX's transformations, and several devices."""

import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pinntk.errors import InputError
from pinntk.kernels import classical
from pinntk.kernels.finite import finite_kernel
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.networks.model import as_model
from pinntk.operators.functionals import Atoms, concatenate, single_point
from pinntk.operators.indices import up_to
from pinntk.util.precision import computing

INDICES = up_to(2, 1)
POINTS = arrays(float, (4, 1), elements=st.floats(-2, 2))
COEFFICIENTS = arrays(float, (4, 1, 3), elements=st.integers(-100, 100).map(lambda n: n / 10))


@pytest.fixture(scope="module", params=["taylor", "finite", "matern"])
def kernel(request):
    network = Network(depth=2, width=32, activation="erf")
    if request.param == "taylor":
        return infinite_kernel(network, 1)
    return (
        finite_kernel(as_model(network, 1), 1) if request.param == "finite" else classical.Matern()
    )


def rows_of(points, coefficients):
    return single_point(Atoms(jnp.asarray(points), jnp.asarray(coefficients), INDICES))


@settings(deadline=None, max_examples=40)
@given(x=POINTS, y=POINTS, a=COEFFICIENTS, b=COEFFICIENTS, c=COEFFICIENTS, factor=st.floats(-3, 3))
def test_symmetric_linear_and_positive_for_random_operators(kernel, x, y, a, b, c, factor):
    def block(*sides):
        return np.asarray(kernel.matrix(rows_of(*sides[:2]), rows_of(*sides[2:])))

    # Round-off is relative to the terms of an entry, which may cancel.
    close = {"rtol": 0, "atol": 1e-12 * 30**2 * block(x, 0 * a + 1, x, 0 * a + 1).max()}
    np.testing.assert_allclose(block(x, a, y, c), block(y, c, x, a).T, **close)
    combined = block(x, a, y, c) + factor * block(x, b, y, c)
    np.testing.assert_allclose(block(x, a + factor * b, y, c), combined, **close)
    whole = np.block([[block(*i, *j) for j in ((x, a), (y, c))] for i in ((x, a), (y, c))])
    eigenvalues = np.linalg.eigvalsh(whole)
    assert eigenvalues[0] >= -1e-13 * eigenvalues[-1]


def test_new_numbers_do_not_recompile(kernel, random_rows, caplog):
    rows = [random_rows(INDICES, seed=seed) for seed in range(2)]
    other = jax.tree.map(lambda leaf: leaf * 1.1, kernel)
    kernel.matrix(rows[0])
    with jax.log_compiles():
        other.matrix(rows[1])
        assert not caplog.records
        jax.jit(lambda x: x)(1)
        assert caplog.records


@pytest.mark.parametrize("name", ["taylor", "neural-tangents", "finite"])
def test_jit_vmap_and_grad(name, random_rows):
    network, rows = Network(depth=1, width=8, activation="sin"), random_rows(up_to(1, 1))
    if name == "finite":
        kernel = finite_kernel(as_model(network, 1), 1)
    else:
        kernel = infinite_kernel(network, 1, engine=name)

    def total(shift):
        atoms = dataclasses.replace(rows.atoms, points=rows.atoms.points + shift)
        moved = dataclasses.replace(rows, atoms=atoms)
        return kernel.matrix(moved).sum() + kernel.diagonal(moved).sum()

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(total)))(jnp.array([-1e-5, 0, 1e-5]))
    matrix = np.asarray(kernel.matrix(rows))
    assert float(values[1]) == pytest.approx(matrix.sum() + matrix.trace(), rel=1e-12)
    assert float(slopes[1]) == pytest.approx(float(values[2] - values[0]) / 2e-5, rel=1e-7)


def test_gradient_in_hyperparameters(random_rows):
    rows = random_rows(up_to(1, 1))

    def total(lengthscale):
        return classical.Matern(1.0, lengthscale, 1.5).matrix(rows).sum()

    difference = (total(0.7 + 1e-5) - total(0.7 - 1e-5)) / 2e-5
    assert float(jax.jit(jax.grad(total))(0.7)) == pytest.approx(float(difference), rel=1e-7)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SmallTiles(classical.SquaredExponential):
    def tile_size(self, a, b):
        return 5


def test_tiles_pairs_and_unknowns_make_the_whole(random_rows):
    a = random_rows([(0,)], rows=13, pairs=3, unknowns=2)
    b = random_rows([(0,)], rows=7, pairs=1, unknowns=2, seed=1)

    def expected(*sides):
        maps = []
        for rows in sides:
            fold = np.eye(len(rows))[:, [*range(len(rows)), *np.asarray(rows.weights.rows)]]
            maps.append(fold * np.ravel(rows.atoms.coefficients))
        x, y = (np.asarray(rows.atoms.points) for rows in sides)
        g, h = (np.asarray(rows.sensitivities) for rows in sides)
        return maps[0] @ np.exp(-((x - y.T) ** 2) / 2) @ maps[1].T + g @ h.T

    matrix = np.asarray(SmallTiles().matrix(a))
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_allclose(matrix, expected(a, a), atol=1e-14)
    np.testing.assert_allclose(SmallTiles().matrix(a, b), expected(a, b), atol=1e-14)
    np.testing.assert_allclose(SmallTiles().diagonal(a), np.diag(matrix), atol=1e-14)


@pytest.mark.parametrize("memory", ["1GB", 100], ids=["kept", "prepared in each call"])
def test_columns_are_those_of_the_matrix(memory, random_rows, caplog):
    rows = random_rows([(0,)], rows=13, pairs=3, unknowns=2)
    matrix = np.asarray(SmallTiles().matrix(rows))
    with computing(memory=memory):
        columns = SmallTiles().columns(rows)
        unpaired, paired = np.arange(4, 11), np.array([12, 0, 2, 2, 5, 1, 3])
        np.testing.assert_allclose(columns(unpaired), matrix[:, unpaired], atol=1e-14)
        columns(np.array([1, 6, 7, 8, 9, 10, 11]))
        with jax.log_compiles():
            np.testing.assert_allclose(columns(paired), matrix[:, paired], atol=1e-14)
    assert not caplog.records


def test_tiles_on_several_threads_keep_the_callers_precision(random_rows, error):
    network = Network(depth=1, activation="erf")
    expected = infinite_kernel(network, 1, engine="neural-tangents").matrix(
        random_rows([(0,)], 130)
    )
    for precision, tolerance in (("float64", 1e-13), ("float32", 1e-5)):
        with computing(precision):
            matrix = infinite_kernel(network, 1).matrix(random_rows([(0,)], 130))
        assert matrix.dtype == precision
        assert error(matrix, expected) < tolerance


def test_the_memory_budget_sets_the_tiles(kernel, random_rows):
    atoms, sizes = random_rows(INDICES).atoms, []
    for memory in ("10kB", "1MB", "100GB"):
        with computing(memory=memory):
            sizes.append(kernel.tile_size(atoms, atoms))
    assert 1 <= sizes[0] <= sizes[1] < sizes[2]


def test_float32_rows_do_not_pass_for_float64(random_rows):
    with jax.enable_x64(False):
        single = random_rows([(0,)])
    with pytest.raises(InputError, match="made in float32"):
        infinite_kernel(Network(depth=1, activation="sin"), 1).matrix(single)
    with pytest.raises(InputError, match="made in float32"):
        concatenate([single, random_rows([(0,)])])


@pytest.mark.parametrize(
    ("indices", "fields", "message"), [([(0,)], 2, "fields"), ([(0, 0)], 1, "dimension")]
)
def test_mismatched_batches(indices, fields, message, random_rows):
    with pytest.raises(InputError, match=message):
        SmallTiles().matrix(random_rows([(0,)]), random_rows(indices, fields=fields))


SHARDED = """
import sys
import jax, jax.numpy as jnp, numpy as np
from pinntk.kernels import tiles
from pinntk.kernels.infinite import infinite_kernel
from pinntk.networks.description import Network
from pinntk.operators.functionals import Atoms, single_point

assert jax.local_device_count() == 4
network = Network(depth=2, activation="erf")
rows = single_point(Atoms(jnp.linspace(0, 1, 200)[:, None], jnp.ones((200, 1, 1)), ((0,),)))
matrix = infinite_kernel(network, 1).matrix(rows)
assert tiles._sharded_tiles.cache_info().currsize == 1
expected = infinite_kernel(network, 1, engine="neural-tangents").matrix(rows)
np.testing.assert_allclose(matrix, expected, rtol=1e-12)
assert not {"tensorflow", "tf2jax"} & set(sys.modules)
"""


def test_tiles_spread_over_devices_and_tensorflow_stays_unloaded(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    flags = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4", "JAX_ENABLE_X64": "1"}
    command = [sys.executable, "-c", SHARDED]
    subprocess.run(command, env=os.environ | flags, cwd=tmp_path, check=True, timeout=300)
