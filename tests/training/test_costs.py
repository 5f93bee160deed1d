"""An optimiser's own account of its memory and work is all that other code needs."""

import numpy as np
import pytest

from pinntk import InputError, Training
from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.refusals import require_room
from pinntk.util.precision import computing


class DenseQuasiNewton(Optimizer):
    label = "dense quasi-Newton"
    finds_its_steps = True

    @classmethod
    def memory_bytes(cls, rows, parameters):
        return 8 * parameters**2


def test_a_matrix_of_the_parameters_is_refused_however_few_the_rows():
    with computing(memory=8_000_000):
        require_room(DenseQuasiNewton, 10**6, 1000, "training")
        require_room(OPTIMIZERS.load("gauss-newton"), 10, 1001, "training")
        with pytest.raises(InputError, match="use at most 1,000 parameters"):
            require_room(DenseQuasiNewton, 10, 1001, "training")


def test_gauss_newton_is_refused_only_if_no_sketch_fits():
    with computing(memory=48_000_000):
        require_room(OPTIMIZERS.load("gauss-newton"), 20_000, 3000, "training")
        with pytest.raises(InputError, match=r"training\.batch"):
            require_room(OPTIMIZERS.load("gauss-newton"), 100_000, 3000, "training")


def test_the_rest_follows_from_the_matrix():
    assert DenseQuasiNewton.batch_bytes(10, 1000) == 8 * 1000**2 + 6 * 8 * 1000
    assert [n for n in OPTIMIZERS if OPTIMIZERS.load(n).has_curvature_matrix()] == ["gauss-newton"]
    with pytest.raises(ValueError, match="dense quasi-Newton solves for large ones"):
        Training(optimizer=DenseQuasiNewton, pseudo_time=True)


def test_the_cost_of_a_step_follows_the_shapes():
    params = [np.zeros((10, 20)), np.zeros(20)]
    assert OPTIMIZERS.load("adam").step_cost(50, params) == (1, 0, 0)
    assert OPTIMIZERS.load("soap").step_cost(50, params).small == 1.5 * (10**3 + 2 * 20**3)
    newton = OPTIMIZERS.load("gauss-newton").step_cost(50, params)
    assert newton.large == pytest.approx(50**2 * 220 + 50**3)
