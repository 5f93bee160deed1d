"""The parts of `check` that need no stored result, since each has something else to be held to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.error.estimators.refinement import Refinement
from pinntk.error.exact import solution_error
from pinntk.problem.terms import row_weights
from pinntk.spectra import routes
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_study
from pinntk.study.runs import stops_of, train, trainer_of
from pinntk.study.snapshot import Snapshot
from pinntk.training.lanes import Lanes
from pinntk.training.trainer import train_together

ROD = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(2*x)"},
    "terms": {
        "pde": {"equation": "u_x + x*u = exact(u_x + x*u)", "points": 32, "sampling": "grid"},
        "start": {"equation": "u = 0", "on": "x = 0"},
    },
    "network": {"depth": 1, "width": 16, "parameterization": "standard"},
    "training": {"optimizer": "adam", "steps": 50, "checkpoints": 2},
}


class Method(NamedTuple):
    """A function that gives a relative `gap`, and the gap that is `allowed` in each precision."""

    gap: Callable[[], float]
    allowed: dict[str, float]


def _rod(overrides: dict[str, Any] | None = None, seed: int = 0) -> Experiment:
    return Experiment(load_study(ROD, overrides), seed)


def _true_error(end: Snapshot) -> float:
    exact = end.experiment.problem.exact(end.experiment.test_points)
    assert exact is not None
    return solution_error(end.network.fields, exact)["relative_l2"]


def _error_after(**training: Any) -> float:
    experiment = _rod({f"training.{key}": value for key, value in training.items()})
    return _true_error(Snapshot.after(experiment, train(experiment)))


def _batch_against_single_runs() -> float:
    """Two runs side by side on each device."""
    experiments = [_rod(seed=seed) for seed in range(2 * jax.local_device_count())]
    stops = stops_of(experiments[0])
    trainers = [trainer_of(experiment, stops) for experiment in experiments]
    together = [run.history for run in train_together(trainers, stops, Lanes(len(trainers)))]
    alone = [train(experiment, stops).history for experiment in experiments]
    return float(np.abs(np.divide(together, alone) - 1).max())


def _refined_against_the_true_error() -> float:
    """The miss of the estimate, as a share of the margin that it claims."""
    experiment = _rod()
    end = Snapshot.after(experiment, train(experiment))
    formulation = end.accuracy.formulation
    found = Refinement()(formulation)
    if found is None or found.margins is None:
        return np.nan
    exact = experiment.problem.exact(experiment.test_points)
    true = np.linalg.norm(end.network.fields - exact)
    return float(abs(found.size - true / formulation.units.fields[0]) / found.margins[0])


def _factor_against_the_whole_spectrum() -> float:
    experiment = _rod({"terms.pde.points": 511})
    kernel, rows, everything = experiment.finite_kernel, experiment.rows, [slice(0, 512)]
    whole, factor = (routes.gram(kernel, rows, everything, 1e-6, most) for most in (512, 0))
    weights = row_weights(experiment.problem.terms)
    exact, approximate = (gram.dynamics(weights).rates[:3] for gram in (whole, factor))
    return np.nan if factor.route == "dense" else float(abs(approximate - exact).max() / exact[0])


METHODS = {
    "a batch on all devices": Method(
        _batch_against_single_runs, {"float64": 1e-9, "float32": 1e-3}
    ),
    "error after SOAP": Method(
        lambda: _error_after(optimizer="soap", learning_rate=3e-2, steps=2000, schedule="cosine"),
        {"float64": 1e-2, "float32": 1e-2},
    ),
    "error after Gauss–Newton": Method(
        lambda: _error_after(optimizer="gauss-newton", steps=40), {"float64": 1e-6, "float32": 1e-3}
    ),
    "refined estimate": Method(_refined_against_the_true_error, {"float64": 1, "float32": 1}),
    "low-rank spectrum": Method(
        _factor_against_the_whole_spectrum, {"float64": 1e-5, "float32": 1e-4}
    ),
}
