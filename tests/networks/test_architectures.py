"""KANs, separable networks, partitions and random features, against their definitions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk import InputError, Network, as_model, finite_kernel, functionals
from pinntk.networks.cover import Cover
from pinntk.operators import combinations
from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.training.grids import GridTerm, on_grids
from pinntk.training.optimizers import OPTIMIZERS

BOX = {"x": (-1, 1), "y": (0, 2)}
POINTS = np.random.default_rng(0).uniform([-1.2, -0.2], [1.2, 2.2], (40, 2))
SMALL = {"depth": 1, "width": 5}
TABLES = {
    "kan": SMALL | {"architecture": "kan", "degree": 4},
    "separable": SMALL | {"architecture": "separable", "rank": 3},
    "partition": SMALL | {"architecture": "partition", "subdomains": {"x": 5}, "overlap": 1.4},
    "random-features": SMALL | {"architecture": "random-features"},
}
POISSON = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(4*pi*x) + x"},
    "terms": {
        "pde": {"equation": "u_xx = exact(u_xx)", "points": 64},
        "ends": {"equation": "u = x", "on": "boundary"},
    },
}


def test_a_kan_sums_chebyshev_polynomials_of_tanh():
    model = as_model(Network(**TABLES["kan"], parameterization="standard"), BOX)
    h = POINTS[0]
    for layer in model.module.layers:
        features = np.cos(np.arange(1, 5)[:, None] * np.arccos(np.tanh(h)))
        h = features.ravel() @ layer.linear.kernel[...]
    assert model(POINTS[0]) == pytest.approx(h)


def test_a_separable_network_has_its_rank():
    model = as_model(Network(**TABLES["separable"]), BOX)
    grid = np.stack(np.meshgrid(*POINTS[:8].T), axis=-1)
    assert np.linalg.matrix_rank(jax.vmap(jax.vmap(model))(grid)[..., 0], 1e-11) == 3


@pytest.mark.parametrize("overlap", [0.2, 1.0, 2.5])
def test_windows_add_up_to_one_and_each_colour_has_one_at_a_point(overlap):
    cover = jax.device_put(Cover.of(BOX, (7, 2), overlap))
    every = jax.jit(jax.vmap(jax.vmap(cover.window, (0, None)), (None, 0)))
    windows = np.asarray(every(np.arange(14), POINTS))
    assert windows.min() >= 0 and windows.sum(axis=1) == pytest.approx(1)
    numbers = jax.vmap(jax.vmap(cover.number_at, (None, 0)), (0, None))(POINTS, cover.colours)
    assert np.take_along_axis(windows, np.asarray(numbers), 1).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("total, counts", [(16, (4, 4)), (30, (5, 6)), (7, (7, 1))])
def test_a_total_of_subdomains_is_spread_over_the_coordinates(total, counts):
    network = Network(**SMALL, architecture="partition", subdomains=total)
    assert as_model(network, BOX).module.cover.get_value().counts == counts


@pytest.mark.parametrize("name", TABLES)
def test_streams_and_factored_kernels_are_those_of_plain_differentiation(name):
    model, indices = as_model(Network(**TABLES[name]), BOX, fields=2), multi.up_to(2, 2)
    streamed = jax.jit(lambda u: combinations.table(u, POINTS.T, indices))(model)
    nested = jax.jit(lambda u: jax.vmap(lambda x: derivatives(u, x, indices))(POINTS).T)(model)
    assert np.asarray(streamed) == pytest.approx(np.asarray(nested), abs=1e-10)

    def operator(u, x):
        return jnp.trace(jax.hessian(u)(x)[0]) + x[0] * jax.jacfwd(u)(x)[1, 1]

    rows = functionals(operator, POINTS[:12], fields=2)
    bare = as_model((lambda p, x: model.with_params(p)(x), model.params), 2, fields=2)
    fast, slow = (np.asarray(finite_kernel(one, 2).matrix(rows)) for one in (model, bare))
    assert fast == pytest.approx(slow, abs=1e-11 * slow.max())


def test_terms_on_grids_have_the_same_loss_and_gradient():
    counts = {"x": 7, "y": 6, "t": 5}
    study = {
        "fields": ["u", "k"],
        "domain": dict.fromkeys(counts, (0, 1)),
        "terms": {
            "pde": {"equation": "u_t + u*u_x = div(k*grad(u)) + u_xxy", "points": counts},
            "walls": {"equation": "u = x", "on": "boundary", "points": counts},
            "ring": {"periodic": "x", "points": counts},
            "scattered": {"equation": "k = 1", "points": 9},
        },
        "network": TABLES["separable"],
        "networks": {"k": SMALL | {"inputs": ["x", "y"]}},
    }
    _, state, objective, *_ = Experiment(pinntk.load_study(study)).start
    gridded = on_grids(objective)
    assert [isinstance(term, GridTerm) for term in gridded.terms] == [True, True, True, False]
    assert type(gridded.terms[0].take(np.arange(3))) is not GridTerm
    both = jax.jit(lambda loss: jax.value_and_grad(loss, has_aux=True)(state))
    for found, expected in zip(
        *map(jax.tree.leaves, (both(gridded), both(objective))), strict=True
    ):
        assert np.asarray(found) == pytest.approx(np.asarray(expected), rel=1e-9, abs=1e-11)


def test_random_features_solve_a_linear_problem_in_one_step():
    network = {"architecture": "random-features", "depth": 1, "width": 100, "w_std": 8, "b_std": 6}
    training = {"optimizer": "gauss-newton", "steps": 1}
    result = pinntk.analyse(POISSON | {"network": network, "training": training})
    assert result.model.size == 101
    x = np.linspace(0, 1, 50)
    assert result.predict(x).ravel() == pytest.approx(np.sin(4 * np.pi * x) + x, abs=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.slow
def test_every_optimiser_trains_every_architecture(name, optimizer):
    study = POISSON | {"network": TABLES[name], "training": {"optimizer": optimizer, "steps": 10}}
    history = runs.train(Experiment(pinntk.load_study(study))).history
    assert history[-1] < history[0]


@pytest.mark.parametrize("name", TABLES)
def test_a_stored_model_is_the_trained_one(name, tmp_path):
    training = {"optimizer": "muon", "steps": 3, "checkpoints": 2}
    result = pinntk.analyse(POISSON | {"network": TABLES[name], "training": training}, out=tmp_path)
    assert set(result["spectra"]) >= {"finite", "infinite"} and result["diagnosis"]
    assert any("large rank" in note for note in result["notes"]) == (name == "separable")
    assert f"({name})" in (tmp_path / "report.html").read_text()
    slope = jax.jacfwd(result.model)(jnp.array([0.4]))
    assert pinntk.load(tmp_path).predict([0.4], "u_x").ravel() == pytest.approx(slope.ravel())
    assert pinntk.load_study(result["study"]).network == Network(**TABLES[name])


@pytest.mark.parametrize(
    "network, message",
    [
        ({"degree": 3}, 'network.degree: it belongs to architecture = "kan"'),
        ({"architecture": "kan", "rank": 8}, 'network.rank: .* "separable", and this .* "kan"'),
        ({"architecture": "kan", "activation": "erf"}, "network.activation: a kan has none"),
        ({"architecture": "separable", "omega": 5}, "network.omega: "),
        ({"architecture": "siren", "overlap": 1}, "network.overlap: it belongs"),
        ({"architecture": "random-features", "factorized": True}, "network.factorized: "),
        ({"architecture": "partition", "overlap": 0}, "network.overlap: 0 leaves a gap"),
        ({"architecture": "partition", "overlap": -0.5}, "network.overlap: -0.5 leaves a gap"),
        ({"architecture": "partition", "subdomains": {"x": 0}}, "network.subdomains: expected"),
        ({"architecture": "partition", "subdomains": {"z": 2}}, "network.subdomains: 'z' is not"),
        ({"architecture": "partition", "subdomains": {"x": 2}, "periodic": "x"}, "x is periodic"),
    ],
)
def test_keys_that_do_not_suit_the_architecture_are_refused_by_name(network, message):
    with pytest.raises(InputError, match=message):
        pinntk.kernel_matrix(POISSON | {"network": network})


def test_an_override_can_withdraw_an_architectures_own_key():
    overrides = {"network.architecture": "mlp", "network.degree": None}
    study = pinntk.load_study(POISSON | {"network": TABLES["kan"]}, overrides)
    assert study.network == Network(**SMALL)


def test_a_key_holds_for_its_own_architecture_where_that_is_varied():
    study = POISSON | {"network": SMALL | {"architecture": "kan", "degree": 2}}
    table = pinntk.compare(study, {"network.architecture": ["kan", "random-features"]}, seeds=1)
    counts = dict(zip(table["network.architecture"], table["parameter_count"], strict=True))
    assert counts == {"kan": (2 * 5 + 5) + (2 * 5 + 1), "random-features": 5 + 1}
    with pytest.raises(InputError, match=r"network\.degree"):
        pinntk.compare(study, {"network.architecture": ["mlp", "random-features"]}, seeds=1)


def test_keys_that_are_set_hold_within_a_table_that_is_varied():
    vary = {"network": [{"architecture": "random-features"}, {"width": 2}]}
    overrides = {"network.depth": 1, "network.width": 5}
    table = pinntk.compare(POISSON, vary, seeds=1, overrides=overrides)
    assert sorted(table["parameter_count"]) == [5 + 1, 2 * 2 + 3]


def test_features_whose_weights_nearly_cancel_can_be_evaluated(tmp_path):
    network = {"architecture": "random-features", "depth": 1, "width": 30}
    training = {"optimizer": "gauss-newton", "steps": 1}
    result = pinntk.analyse(POISSON | {"network": network, "training": training}, out=tmp_path)
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(result.model.params)) > 1e8
    found = pinntk.load(tmp_path).predict(result.arrays["test_points"])
    assert found == pytest.approx(result.arrays["solution"][-1][0], abs=0.01)


def test_one_process_may_use_a_partition_in_both_precisions():
    study = POISSON | {"network": TABLES["partition"]}
    single, double = (
        pinntk.kernel_matrix(study, finite=True, precision=name) for name in ("float32", "float64")
    )
    assert single == pytest.approx(double, abs=1e-4 * double.max())


def test_the_one_solve_is_charged_one_step_of_work():
    study = POISSON | {"training": {"optimizer": "gauss-newton", "steps": 20}}
    tables = [TABLES["random-features"] | {"width": width} for width in (7, 8)]
    table = pinntk.compare(study, {"network": tables}, seeds=1)
    assert table.summary["problems"][0]["work"] == table["step_cost"].min()
    assert table.sort_values("step_cost")["ranking_at_equal_work"].isna().tolist() == [False, True]
