"""On a GPU the matrices stay there, and the results are those of a CPU."""

import math
from unittest import mock

import jax
import numpy as np
import pretending
import pytest

import pinntk
from pinntk.kernels import jacobians
from pinntk.linalg import low_rank, matrices
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.util.precision import computing

ROWS = 90
STUDY = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(9*x)"},
    "terms": {
        "pde": {"equation": "u_x + u = exact(u_x + u)", "points": ROWS - 1},
        "start": {"equation": "u = 0", "on": "x = 0"},
    },
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"optimizer": "adam", "steps": 250, "checkpoints": 3},
}


@pytest.fixture(scope="module")
def analysed():
    with pretending.accelerator("gpu") as fetched:
        return pinntk.analyse(STUDY), fetched


def test_only_the_record_fetches_a_matrix(analysed):
    result, fetched = analysed
    assert result["findings"] and result["forecast"]["estimated_error"] and not result["notes"]
    # A curve has fewer times than K has rows, and a table of the estimate is larger than K.
    sides = [(sorted(shape)[-2:], stack) for shape, stack in fetched if len(shape) > 1]
    large = [stack[-1] for (a, b), stack in sides if a >= ROWS or (a >= 32 and b > 400)]
    assert large == ["kernel_arrays"] * 2
    assert [one for one in fetched if math.prod(one[0]) >= 20_000] == []


def test_its_algebra_gives_what_numpys_does(analysed):
    def numbers(result):
        found = [result["diagnosis"]["estimated_error"], result["distance"]]
        found += [*result["forecast"]["error_range"], *result["forecast"]["loss"]]
        found += [*result["training"]["drift"], *result["training"]["predicted_error"]]
        return found + [rate for one in result["spectra"].values() for rate in one["rates"][:3]]

    host = pinntk.analyse(STUDY)
    np.testing.assert_allclose(numbers(analysed[0]), numbers(host), rtol=1e-6)
    assert [f["remedy"] for f in analysed[0]["findings"]] == [f["remedy"] for f in host["findings"]]


def test_small_matrices_come_to_the_host_and_large_ones_stay():
    with pretending.accelerator("gpu", fewest=10**9):
        assert isinstance(matrices.transposed(np.ones((2047, 2048), np.float32)), np.ndarray)
        assert isinstance(matrices.transposed(np.ones((2048, 2048), np.float32)), jax.Array)


@pytest.mark.parametrize("fewest", [100, 1000, 3000])
def test_work_that_the_host_and_the_device_share_gives_the_same(fewest):
    def losses():
        changes = {"network.width": 16, "training.optimizer": "gauss-newton", "training.steps": 3}
        with computing(), mock.patch.object(jacobians, "_largest_tile", lambda _: 12):
            return train(Experiment(pinntk.load_study(STUDY, changes))).history

    with pretending.accelerator("gpu", fewest):
        shared = losses()
    np.testing.assert_allclose(shared, losses(), rtol=1e-6)


def test_the_low_rank_factor_is_built_in_slabs_on_the_device():
    x = np.linspace(0, 1, 900)
    matrix = np.exp(-(((x[:, None] - x) / 0.004) ** 2))
    with pretending.accelerator("gpu") as fetched:
        pivoting = low_rank.Pivoting(lambda which: matrix[:, which])
        found = low_rank.approximate(pivoting, matrix.diagonal(), [slice(900)], 1e-8, 900)
    assert len(found.factor) > 512 and fetched
    np.testing.assert_allclose(found.factor.T @ found.factor, matrix, atol=1e-8)
