"""Gauss–Newton: its linear algebra against dense solves, and what it reaches on tiny problems."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.optimize
from flax import nnx
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.linalg.normal_equations import damped_solution, triangle_of
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.training.controls.balance import Balance
from pinntk.training.least_squares import linear_problems, residuals
from pinntk.training.least_squares.corrections import corrected_move
from pinntk.training.least_squares.linear_problems import InParameters, InRows, InSketch
from pinntk.training.least_squares.residuals import Jacobian, WeightedResiduals
from pinntk.training.optimizers import gauss_newton
from pinntk.training.optimizers.gauss_newton import GaussNewton
from pinntk.util.precision import computing

NETWORK = {"depth": 2, "width": 6, "parameterization": "standard", "scale_inputs": True}
POISSON = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(3*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = 9*sin(3*x)", "points": 80},
        "ends": {"equation": "u = exact(u)", "on": "boundary"},
    },
    "network": NETWORK,
    "training": {"optimizer": "gauss-newton", "steps": 60},
}
# Nonlinear, with two fields, an unknown, periodic pairs, and more rows than one block of J has.
SYSTEM = {
    "domain": {"x": [0, 1]},
    "fields": ["u", "v"],
    "unknowns": {"k": 2.0},
    "terms": {
        "pde": {"equation": ["u_xx = k*u*v", "v_x = sin(u)"], "points": 131, "weight": 3},
        "ring": {"periodic": "x", "match": ["u", "v_x"]},
    },
    "network": NETWORK,
}


def trained(study, **changes):
    overrides = {key.replace("__", "."): value for key, value in changes.items()}
    experiment = Experiment(pinntk.load_study(study, overrides))
    end = Snapshot.after(experiment, train(experiment))
    exact = experiment.problem.exact(experiment.test_points)
    errors = np.linalg.norm(end.network.fields - exact, axis=1) / np.linalg.norm(exact, axis=1)
    return end, errors.max()


@pytest.fixture(scope="module")
def system():
    """The weighted residuals of `SYSTEM`, and their Jacobian by JAX itself."""
    _, state, objective, *_ = Experiment(pinntk.load_study(SYSTEM)).start
    flat, unravel = ravel_pytree(state)
    by_term = jax.jit(jax.jacfwd(lambda vector: objective.residuals(unravel(vector))))(flat)
    roots = np.repeat([3 / 262, 1 / 2], [262, 2]) ** 0.5
    return WeightedResiduals(objective, state), roots[:, None] * np.concatenate(by_term)


@pytest.mark.parametrize("form", [InParameters, InRows])
@pytest.mark.parametrize("held", [True, False])
def test_a_move_is_the_damped_least_squares_solution(system, form, held, monkeypatch):
    at, dense = system
    if not held:
        monkeypatch.setattr(residuals, "_MOST_HELD", 0)
    problem = form(Jacobian(at))
    assert problem.trace == pytest.approx(np.sum(dense**2))
    move, change = problem.solver(1e-3)(at.present)
    normal = dense.T @ dense + 1e-3 * np.eye(dense.shape[1])
    np.testing.assert_allclose(move, -np.linalg.solve(normal, dense.T @ at.present), atol=1e-10)
    np.testing.assert_allclose(change, dense @ move, atol=1e-10)
    assert problem.solver(-1.0) is None


def test_a_sketch_solves_within_the_span_of_its_rows(system):
    at, dense = system
    chosen = np.array([0, 70, 140, 230, 263])
    move, change = InSketch(Jacobian(at), chosen).solver(1e-3)(at.present)
    basis = np.linalg.qr(dense[chosen].T)[0]
    small = dense @ basis
    expected = -basis @ np.linalg.solve(small.T @ small + 1e-3 * np.eye(5), small.T @ at.present)
    np.testing.assert_allclose(move, expected, atol=1e-8)
    np.testing.assert_allclose(change, dense @ move, atol=1e-8)


def test_a_problem_too_large_for_its_memory_is_sketched():
    with computing(memory=2_000_000_000):
        assert linear_problems.sketch_size(10**6, 900) is None
        assert linear_problems.sketch_size(3000, 50_000) is None
        assert linear_problems.sketch_size(100_000, 50_000) == 625
        assert GaussNewton.memory_bytes(100_000, 50_000) <= 2_000_000_000


def test_sketched_steps_solve_a_problem(monkeypatch):
    monkeypatch.setattr(linear_problems, "_LARGEST_SIDE", 0)
    assert linear_problems.sketch_size(82, 61)
    monkeypatch.setattr(linear_problems, "_SKETCH_SIZES", (24, 24))
    assert trained(POISSON)[1] < 1e-5


def test_corrections_follow_a_curved_valley():
    """Rosenbrock's residuals from (−1.2, 1), whose plain Gauss–Newton move raises the loss."""

    def rosenbrock(move):
        x, y = np.array([-1.2, 1]) + move
        return np.array([10 * (y - x**2), 1 - x])

    def solve(r):
        return -np.linalg.solve([[24, 10], [-1, 0]], r), -r

    start = rosenbrock(0)
    assert np.sum(rosenbrock(solve(start)[0]) ** 2) > start @ start
    found = corrected_move(solve, start, rosenbrock, lambda _, r: r @ r, start @ start)
    np.testing.assert_allclose(found.move, [2.2, 0], atol=1e-12)


def test_the_damping_outlasts_new_points():
    end, error = trained(POISSON, training__resample_every=2)
    assert end.checkpoint.optimizer_state < 1e-12 and error < 1e-6


def test_a_refused_move_is_tried_again_on_the_same_jacobian(monkeypatch):
    made, make = [], linear_problems.linear_problem
    monkeypatch.setattr(
        linear_problems, "linear_problem", lambda *a, **k: made.append(1) or make(*a, **k)
    )
    _, state, objective, *_ = Experiment(pinntk.load_study(POISSON)).start
    moved, damping, before = GaussNewton().step(objective, state, 1e-7)
    assert len(made) == 1 and damping > 1e-7 and objective(moved)[1] < before


def test_a_move_that_harms_the_held_out_points_is_refused():
    line = (lambda slope, x: slope * x), np.ones(1)

    def start(equation):
        study = {"domain": {"x": [0, 1]}, "terms": {"fit": {"equation": equation, "points": 4}}}
        return Experiment(pinntk.load_study(study), own_model=line).start

    _, state, objective, *_ = start("u = 2*x")
    judged = dataclasses.replace(objective, held_out=start("u = 0.5*x").objective.terms)
    assert GaussNewton().step(objective, state, 0.01)[0][0] == pytest.approx(2, rel=0.01)
    assert 1 < GaussNewton().step(judged, state, 0.01)[0][0] < 0.5 + 0.5 * 1.5**0.5


def test_the_first_steps_do_not_saturate_the_units():
    _, state, objective, *_ = Experiment(pinntk.load_study(POISSON)).start
    moved, _, _ = GaussNewton().step(objective, *GaussNewton().step(objective, state, 1e-4)[:2])
    no_curvature = Experiment(pinntk.load_study(POISSON, {"terms.pde.equation": "u_xx = 0"}))
    curvatures = objective.with_terms(no_curvature.problem.terms[:1]).residuals(moved)[0]
    assert abs(curvatures.mean()) > 0.1


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_units_of_an_equation_need_no_weight(factor):
    scaled = f"-{factor}*u_xx = {factor}*9*sin(3*x)"
    assert trained(POISSON, terms__pde__equation=scaled)[1] < 1e-6


@pytest.mark.parametrize(
    "stated",
    [
        {"terms__ends__weight": 2},
        {"training__weighting": "none"},
        {"training__weighting": "none", "training__then": [{"steps": 1}]},
    ],
)
def test_stated_weights_are_kept(stated):
    end, _ = trained(POISSON, training__steps=2, **stated)
    np.testing.assert_array_equal(end.checkpoint.objective.factors, [1, 1])


def test_a_run_is_balanced_whatever_it_is_swept_beside():
    study = POISSON | {"training": {"optimizer": "gauss-newton", "steps": 15, "checkpoints": 2}}
    both, alone = (pinntk.sweep(study, {"terms.ends.weight": weights}) for weights in ([9, 1], [1]))
    assert both["final_loss"][1] == pytest.approx(alone["final_loss"][0], rel=1e-6)


def test_the_jacobian_of_a_users_module_has_its_parameters_in_order():
    class Module(nnx.Module):
        def __init__(self):
            self.both = nnx.Param((np.array(0.5), np.array([2.0, 3.0])))
            self.first, self.last = (
                nnx.Linear(*n, param_dtype=float, rngs=nnx.Rngs(0)) for n in ((1, 2), (2, 1))
            )

        def __call__(self, x):
            gain, slopes = self.both.get_value()
            return gain * self.last(nnx.tanh(slopes * self.first(x)))

    experiment = Experiment(pinntk.load_study(POISSON), own_model=Module())
    _, state, objective, *_ = experiment.start
    assert objective.kernel.engine == "factored"
    at, (flat, unravel) = WeightedResiduals(objective, state), ravel_pytree(state)
    dense = np.concatenate(jax.jit(jax.jacfwd(lambda v: objective.residuals(unravel(v))))(flat))
    found = np.concatenate(list(Jacobian(at).blocks()))
    np.testing.assert_allclose(found, at.roots[:, None] * dense, atol=1e-12)


def readings(noise, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(size=80)
    points = {"x": x, "seen": np.sin(3 * x) + noise * random.standard_normal(80)}
    return {"equation": "u = seen", "points": points}


@pytest.mark.parametrize("seed", range(3))
def test_noisy_data_are_fitted_down_to_their_noise_and_no_further(seed):
    study = POISSON | {"terms": {"data": readings(0.1, seed)}}
    end, error = trained(study, training__steps=300)
    assert end.status == "stalled" and 0.07 < np.sqrt(end.history.losses[-1]) < 0.13
    assert error < 0.1 / np.sqrt(0.5) / 2  # half of the error of the data themselves


@pytest.mark.parametrize("wavenumber", [3, 12, 16, 25])
def test_exact_data_are_not_taken_for_noise(wavenumber):
    data = readings(0, 0)
    data["points"]["seen"] = np.sin(wavenumber * data["points"]["x"])
    study = POISSON | {"terms": {"data": data}, "exact": {"u": f"sin({wavenumber}*x)"}}
    assert trained(study, training__steps=200)[1] < 1e-2


def test_an_unknown_is_the_least_squares_fit_to_noisy_data():
    data = readings(0.05, 0)
    terms = POISSON["terms"] | {"data": data}
    terms["pde"] = terms["pde"] | {"equation": "-u_xx = k*sin(3*x)"}
    end, _ = trained(POISSON | {"terms": terms, "unknowns": {"k": 1.0}}, training__steps=200)
    # The solution for k is line + k · shape.
    x, seen = data["points"].values()
    line, shape = x * np.sin(3), (np.sin(3 * x) - x * np.sin(3)) / 9
    best, deviation = shape @ (seen - line) / (shape @ shape), 0.05 / np.linalg.norm(shape)
    assert abs(end.network.unknowns["k"] - best) < deviation


@pytest.mark.parametrize(
    ("adaptive", "stated"), [(False, {}), (True, {}), (False, {"noise": 0.02})]
)
def test_the_equations_are_not_bent_to_follow_noise(adaptive, stated):
    t = np.linspace(0, 1, 40)

    def growth(rate):
        return 1 / (1 + 99 * np.exp(-rate * t))

    seen = growth(9) + 0.02 * np.random.default_rng(0).standard_normal(40)
    terms = {
        "ode": {"equation": "u_t = k*u*(1 - u)", "points": 128},
        "start": {"equation": "u = 0.01", "on": "t = 0"},
        "data": {"equation": "u = seen", "points": {"t": t, "seen": seen}} | stated,
    }
    study = {"domain": {"t": [0, 1]}, "terms": terms, "unknowns": {"k": 5.0}}
    study["exact"] = {"u": "1/(1 + 99*exp(-9*t))"}
    end, _ = trained(POISSON | study, training__steps=120, training__adaptive=adaptive)
    best = scipy.optimize.least_squares(lambda rate: growth(rate) - seen, [9.0])
    deviation = 0.02 / np.linalg.norm(best.jac)
    assert abs(end.network.unknowns["k"] - best.x[0]) < deviation / 2
    assert not stated or end.status == "stalled"


@pytest.mark.parametrize("steps", [30, 31, 32])
def test_a_stall_is_reported_although_the_points_keep_moving(steps, monkeypatch):
    monkeypatch.setattr(gauss_newton, "_ENOUGH", np.inf)  # so that every move is refused
    end, _ = trained(POISSON, training__steps=steps, training__adaptive=True)
    assert end.status == "stalled" and steps - 10 <= end.checkpoint.step < steps


def test_a_state_that_is_not_finite_stalls():
    _, state, objective, *_ = Experiment(pinntk.load_study(POISSON)).start
    broken = dataclasses.replace(objective, factors=np.array([np.nan, 1]))
    moved, damping, _ = GaussNewton().step(broken, state, 1e-4)
    assert GaussNewton().stalled(damping) and moved is state


def test_a_damping_below_the_gram_matrixs_round_off_is_resolved():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.standard_normal(size))[0] for size in ((40, 6), (6, 6)))
    singular, side, damping = np.logspace(0, -11, 6), random.standard_normal(40), 1e-20
    upper = triangle_of([np.column_stack([left * singular @ right.T, side])])
    expected = right @ (singular / (singular**2 + damping) * (left.T @ side))
    np.testing.assert_allclose(damped_solution(upper, damping), expected, rtol=1e-3)


def test_a_periodic_term_that_the_network_meets_gets_no_weight_for_its_round_off():
    ring = {"periodic": "x", "match": ["u", "u_x", "u_xx", "u_xxx"], "points": 1}
    study = {
        "domain": {"x": [0, 1]},
        "terms": {"fit": {"equation": "u = sin(2*pi*x)", "points": 8}, "ring": ring},
        "network": {"depth": 1, "width": 4, "periodic": "x", "harmonics": 6},
    }
    _, state, objective, *_ = Experiment(pinntk.load_study(study)).start
    assert Balance(0).aims(objective, state)[1] == 1
