import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinntk.linalg.lanczos import Krylov
from pinntk.linalg.low_rank import approximate
from pinntk.util.precision import computing


@pytest.mark.parametrize(("precision", "gap"), [("float32", 1e-4), ("float64", 1e-7)])
def test_a_rank_below_the_length_of_the_iteration_does_not_spoil_the_factor(precision, gap):
    for seed in range(12):
        random = np.random.default_rng(seed)
        root = random.standard_normal((24, 12)) * 0.5 ** np.arange(12)
        root[16:] = 0
        matrix = (root @ root.T).astype(precision)
        with computing(precision):
            krylov = Krylov(jax.tree_util.Partial(jnp.matmul, matrix), matrix.dtype)
            found = approximate(krylov, matrix.diagonal(), [slice(24)], gap / 10, 24)
        assert not found.indefinite
        assert np.abs(found.factor.T @ found.factor - matrix).max() < gap * matrix.max()
