"""The routes that never form K, each against the one that does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.jobs.record import before_training, with_training
from pinntk.linalg.lanczos import Krylov
from pinntk.linalg.low_rank import Pivoting, approximate
from pinntk.spectra import routes
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

# The blocks differ by orders of magnitude, in their entries and in their weights.
STUDY = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(2*pi*x)"},
    "terms": {
        "pde": {"equation": "100*(u_x + u) = exact(100*(u_x + u))", "points": 500, "weight": 1e-4},
        "ring": {"periodic": "x"},
    },
    "network": {"depth": 1, "width": 32, "activation": "erf"},
    "training": {"steps": 2000, "learning_rate": 0.01, "checkpoints": 4},
}
SMALL = "8MB"  # holds a factor of these 501 rows, but not the copies of K


def planted(values, rows=150):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(rows, len(values))))[0]
    return vectors * values @ vectors.T


def factorised(method, matrix, tolerance, most=150):
    step = Pivoting(lambda which: matrix[:, which])
    if method == "lanczos":
        step = Krylov(jax.tree_util.Partial(jnp.matmul, matrix), matrix.dtype)
    return approximate(step, np.diag(matrix), [slice(0, len(matrix))], tolerance, most)


@pytest.mark.parametrize("method", ["pivoted-cholesky", "lanczos"])
class TestPlantedSpectra:
    VALUES = np.repeat(0.6 ** np.arange(70), 2)  # every eigenvalue twice

    def test_eigenvalues_are_within_the_bound_and_the_bound_within_the_tolerance(self, method):
        found = factorised(method, planted(self.VALUES), 1e-8)
        short = self.VALUES[: len(found.factor)] - found.eigenvalues()
        assert found.converged and len(found.factor) < 120
        assert short.min() > -1e-13 and short.max() <= found.error_bound <= 1e-8

    def test_the_bound_holds_when_the_rank_runs_out(self, method):
        matrix = planted(self.VALUES)
        found = factorised(method, matrix, 1e-8, most=20)
        assert not found.converged
        assert np.linalg.norm(matrix - found.factor.T @ found.factor, 2) <= found.error_bound

    def test_a_rank_below_one_batch_is_found_exactly(self, method):
        found = factorised(method, planted(np.array([3.0, 2.0, 1.0])), 1e-12)
        np.testing.assert_allclose(found.eigenvalues(), [3, 2, 1], rtol=1e-10)


def test_an_indefinite_matrix_voids_the_bound():
    assert factorised("pivoted-cholesky", planted(np.array([3, 2, 1, -0.01])), 1e-8).indefinite


def analysed(memory, run=None, model=None):
    with computing(memory=memory):
        experiment = Experiment(pinntk.load_study(STUDY), own_model=model)
        run = run or train(experiment, [0, 10, 2000])
        record = with_training(before_training(experiment), Snapshot.after(experiment, run))
        return pinntk.Result(record.to_json(), record.arrays), run


def assert_same_analysis(low, dense, name, route):
    ours, true = low["spectra"][name], dense["spectra"][name]
    assert (ours["route"], ours["verdict"], true["route"]) == (route, "not-checked", "dense")
    for a, b in [(ours, true), *zip(ours["blocks"].values(), true["blocks"].values(), strict=True)]:
        count, top = len(a["eigenvalues"]), b["eigenvalues"][0]
        assert a["error_bound"] <= a["truncated_at"] <= 1.001e-8 * top
        slack = a["error_bound"] + 1e-13 * top
        np.testing.assert_allclose(a["eigenvalues"], b["eigenvalues"][:count], 0, slack)
        assert max(b["eigenvalues"][count:], default=0) <= a["truncated_at"] + slack
    rates = np.array(true["rates"][: len(ours["rates"])])
    np.testing.assert_allclose(ours["rates"], rates, 0, 1e-8 * rates[0])
    for kind, curves in dense["training"]["predictions"][name].items():
        for term, curve in curves.items():
            np.testing.assert_allclose(
                low["training"]["predictions"][name][kind][term], curve, 1e-4
            )
    key = f"solution_predicted_{name}"
    np.testing.assert_allclose(low.arrays[key], dense.arrays[key], 0, 1e-5)


def test_pivoted_cholesky_gives_the_dense_analysis():
    dense, run = analysed(None)
    low, _ = analysed(SMALL, run)
    for name in ("infinite", "finite"):
        assert_same_analysis(low, dense, name, "pivoted-cholesky")
    assert low["distance"] == pytest.approx(dense["distance"], rel=1e-6)
    assert "kernel_finite" not in low.arrays
    sampled, true = (result["training"] for result in (low, dense))
    assert sampled["drift_rows"] < 200
    np.testing.assert_allclose(sampled["largest_eigenvalue"], true["largest_eigenvalue"], 0.15)
    assert "sample of" in pinntk.Result(low.summary, low.arrays).html()


@pytest.mark.slow
def test_lanczos_gives_the_dense_analysis_of_a_model_whose_gradients_do_not_fit():
    random = np.random.default_rng(0)
    params = random.normal(size=(3, 1000))
    model = (lambda p, x: jnp.tanh(p[0] * x[0] + p[1]) @ p[2] / 32), params
    dense, run = analysed(None, model=model)
    assert_same_analysis(analysed(SMALL, run, model)[0], dense, "finite", "lanczos")


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_solve_gives_the_dense_posterior(noise):
    study = STUDY | {"kernel": {"name": "squared_exponential", "lengthscale": 0.2}}
    dense, low = (
        pinntk.solve(study, overrides={"terms.pde.noise": noise}, memory=m) for m in (None, SMALL)
    )
    assert (dense["route"], low["route"]) == ("dense", "pivoted-cholesky")
    assert low["trace_error"] < 1e-11
    for key in ("mean", "standard_deviation"):
        np.testing.assert_allclose(low.arrays[key], dense.arrays[key], 0, 1e-5)
    if noise:  # without it, the density is that of the jitter
        assert low["log_marginal_likelihood"] == pytest.approx(dense["log_marginal_likelihood"])
        near = [posterior.posterior.covariance([0.1, 0.2]) for posterior in (low, dense)]
        np.testing.assert_allclose(*near, rtol=1e-5)


def test_float32_stops_at_its_own_floor():
    true = pinntk.spectrum(STUDY)["spectra"]["infinite"]["eigenvalues"]
    found = pinntk.spectrum(STUDY, precision="float32", memory=SMALL)["spectra"]["infinite"]
    assert found["route"] == "pivoted-cholesky" and 1e-8 < found["truncated_at"] / true[0] < 1e-4
    listed = found["eigenvalues"]
    np.testing.assert_allclose(listed, true[: len(listed)], 0, found["error_bound"])


def test_a_matrix_of_high_rank_is_formed_if_it_fits(monkeypatch):
    monkeypatch.setattr(routes, "DENSE_ROWS", 100)
    rough = STUDY | {"kernel": {"name": "squared_exponential", "lengthscale": 0.002}}
    assert pinntk.spectrum(rough)["spectra"]["prior"]["route"] == "dense"
    found = pinntk.spectrum(rough, memory="4MB")["spectra"]["prior"]
    assert "reached its limit" in found["explanation"]


def test_a_block_of_round_off_does_not_spoil_the_factor():
    found = pinntk.spectrum(STUDY, overrides={"network.periodic": "x"}, memory=SMALL)
    found = found["spectra"]["infinite"]
    assert found["error_bound"] < 1e-8 * found["eigenvalues"][0]


def test_what_cannot_fit_is_refused_with_what_would():
    with pytest.raises(pinntk.InputError, match=r"needs about 2.6 MB.*at most 195 rows"):
        pinntk.spectrum(STUDY, memory="1MB")


def test_a_large_block_through_the_pivots_predicts_as_the_whole_one(monkeypatch):
    from pinntk.problem.terms import row_weights
    from pinntk.spectra import routes
    from pinntk.study.experiment import Experiment

    changes = {"terms.pde.points": 420, "network.width": 16, "network.activation": "erf"}
    experiment = Experiment(pinntk.load_study("poisson", changes))
    gram, terms = experiment.kernels["finite"].gram, experiment.problem.terms
    modes = gram.dynamics(row_weights(terms))
    residuals = np.concatenate(experiment.start.objective.residuals(experiment.start.state))
    whole = gram.cross(experiment.outputs)
    monkeypatch.setattr(routes, "_LARGE_BLOCK", 0)
    through = gram.cross(experiment.outputs)
    assert isinstance(whole, np.ndarray) and not isinstance(through, np.ndarray)
    a, b = (modes.change(c, residuals, 1e4 / modes.rates[0]) for c in (through, whole))
    np.testing.assert_allclose(a, b, atol=1e-6 * np.abs(b).max())
