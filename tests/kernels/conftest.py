import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.sparse_weights import SparseWeights


@pytest.fixture(autouse=True, scope="module")
def _quick_compilation():
    """These matrices are tiny, so nearly all the time goes into compiling."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="session")
def random_rows():
    """Rows with random coefficients in [-reach, reach]ᵈ. The first lies at the origin."""

    def make(indices, rows=4, fields=1, *, seed=0, pairs=0, unknowns=0, reach=1.0):
        random, indices = np.random.default_rng(seed), multi.ordered(indices)
        points = random.uniform(-reach, reach, (rows + pairs, len(indices[0])))
        points[0] = 0
        coefficients = random.normal(size=(rows + pairs, fields, len(indices)))
        return Functionals(
            Atoms(jnp.asarray(points), jnp.asarray(coefficients), indices),
            SparseWeights(np.arange(pairs), np.arange(pairs), np.ones(pairs)),
            jnp.asarray(random.normal(size=(rows, unknowns))),
        )

    return make


@pytest.fixture(scope="session")
def error():
    """The largest |K - R|[i, j] / sqrt(R[i, i] R[j, j])."""

    def measure(matrix, reference):
        matrix, reference = np.asarray(matrix), np.asarray(reference)
        assert matrix.shape == reference.shape
        scale = np.sqrt(np.diag(reference))
        return np.max(np.abs(matrix - reference) / np.outer(scale, scale))

    return measure
