"""The count of a step's arithmetic, against counts by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.sweeps.step_cost import stage_costs
from pinntk.util.programs.operations import operations

STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = sin(3*x)", "points": 512}},
    "network": {"depth": 2, "width": 16},
    "training": {"optimizer": "adam", "steps": 10},
}
MATRIX = np.ones((50, 50))
PRODUCT = 2 * 50**3 + 10 * 3 * 50**2  # its operations, and the entries that it reads and writes


def count(function, *arguments, **options):
    return operations(jax.make_jaxpr(function)(*arguments).jaxpr, **options)


def cost(overrides=None, model=None):
    (stage,) = stage_costs(Experiment(pinntk.load_study(STUDY, overrides), own_model=model))
    return stage.operations


def test_loops_count_each_turn_and_unused_results_nothing():
    def square(a):
        return a @ a

    def repeated(a):
        return jax.lax.scan(lambda b, _: (square(b), None), a, length=7)[0]

    def either(a, flag):
        return jax.lax.cond(flag, repeated, square, a)

    assert count(square, MATRIX) == count(jax.jit(square), MATRIX) == PRODUCT
    assert count(lambda a: (jnp.sin(a), square(a))[1], MATRIX) == PRODUCT
    assert count(repeated, MATRIX) == 7 * PRODUCT
    assert count(lambda a: jax.lax.map(square, a), np.stack([MATRIX] * 4)) == 4 * PRODUCT
    assert count(either, MATRIX, True) - count(either, MATRIX, True, branch=min) == 6 * PRODUCT


def test_a_wide_network_costs_six_operations_for_each_parameter_and_point():
    wide = cost({"network.width": 4096, "training.optimizer": "gd"})
    assert wide / (6 * 4096**2 * 512) == pytest.approx(1, abs=0.1)


def test_a_batch_costs_what_so_few_points_would():
    batched = cost({"terms.fit.points": 8192, "training.batch": 512})
    assert batched == pytest.approx(cost(), rel=0.05)


def test_many_points_cost_each_chunk_and_its_second_forward_pass():
    chunked = cost({"terms.fit.points": 8192})
    assert 16 * cost() < chunked < 2 * 16 * cost()
    assert cost({"terms.fit.points": 16384}) == pytest.approx(2 * chunked, rel=0.05)


def test_a_users_model_is_counted_by_its_work_and_not_by_its_parameters():
    def recurrent(turns):
        def apply(weights, x):
            def layer(hidden, _):
                return jnp.tanh(weights @ hidden), None

            return jax.lax.scan(layer, x[0] * jnp.ones(50), length=turns)[0][:1]

        return apply, MATRIX / 50

    assert cost(model=recurrent(40)) == pytest.approx(4 * cost(model=recurrent(10)), rel=0.05)


def test_each_stage_has_the_cost_of_its_own_optimiser():
    later = [{"optimizer": name, "steps": 3} for name in ("soap", "lbfgs", "gauss-newton")]
    costs = stage_costs(Experiment(pinntk.load_study(STUDY, {"training.then": later})))
    assert [stage.steps for stage in costs] == [10, 3, 3, 3]
    adam, soap, lbfgs, newton = (stage.operations for stage in costs)
    assert adam < soap < 1.5 * adam and 2.5 * adam < lbfgs < 4 * adam and newton > 50 * adam
