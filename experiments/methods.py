"""Each method of training on a problem that it was made for, against plain Adam at equal time.

    uv run python experiments/methods.py [CASE ...]

Plain Adam has the same points and, unless the method is a network, the same network. It gets as
many full-batch steps as fit in the method's processor time. That leaves out compiling, which the
first seed does. Each problem and setting was picked to suit its method.
"""

import time
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import cases
import jax
import numpy as np
import references
import set_ups

import pinntk
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

SEEDS = 3
ADAM = {"optimizer": "adam", "learning_rate": 3e-3, "decay": 0.1}


class Task(NamedTuple):
    study: Any
    changes: Mapping[str, Any] = MappingProxyType({})
    reference: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None


class Case(NamedTuple):
    """`training` and `network` are what the method changes. `plain` is what its baseline does."""

    task: Task
    training: dict[str, Any]
    network: Mapping[str, Any] = MappingProxyType({})
    plain: Mapping[str, Any] = MappingProxyType({})


POISSON = Task(set_ups.plate(2, 2, 512), {"terms.edge.weight": 100})
POISSON_MANY = Task(set_ups.plate(2, 2, 8192), {"terms.edge.weight": 100, "terms.edge.points": 256})
DEEP_POISSON = Task(POISSON.study, {**POISSON.changes, "network.depth": 18})
PEAK = Task(set_ups.peak(300, 512), {"terms.edge.weight": 100, "network.depth": 3})
STIFF = Task(set_ups.plate(1, 4, 512), {"network.depth": 3})
WAVE = Task(set_ups.wave(2), {"network.depth": 3})
FEWER = {"terms.pde.points": 512}
BURGERS = Task(
    "burgers", FEWER | {"terms.initial.weight": 10, "terms.ends.weight": 10}, references.burgers
)
CONVECTION = Task("convection_windows", {"define.beta": 20})
SMALLER = FEWER | {"network.width": 32, "network.fourier_features": 16, "terms.initial.weight": 100}
ALLEN_CAHN = Task("allen_cahn", SMALLER, references.allen_cahn)
DEEP = Task("allen_cahn", SMALLER | {"network.depth": 9}, references.allen_cahn)

CASES = {
    "L-BFGS": Case(POISSON, {"steps": 1000, "then": [{"optimizer": "lbfgs", "steps": 3000}]}),
    "schedule": Case(
        POISSON,
        {"steps": 8000, "learning_rate": 2e-2, "warmup": 500, "schedule": "cosine", "decay": 1},
        plain={"learning_rate": 2e-2, "decay": 1},
    ),
    "batches": Case(POISSON_MANY, {"steps": 20_000, "batch": 128}),
    "adaptive": Case(BURGERS, {"steps": 12_000, "adaptive": True}),
    "adaptive, peak": Case(PEAK, {"steps": 12_000, "adaptive": True}),
    "SOAP": Case(WAVE, {"steps": 4000, "optimizer": "soap"}),
    "Muon": Case(POISSON, {"steps": 7000, "optimizer": "muon"}),
    "smoothed weights": Case(
        STIFF, {"steps": 8000, "weighting": "gradient-norm", "weight_smoothing": 0.9}
    ),
    "causal": Case(ALLEN_CAHN, {"steps": 8000, "causal": {"epsilon": 100}}),
    "pseudo-time": Case(ALLEN_CAHN, {"steps": 8000, "pseudo_time": True}),
    "windows": Case(CONVECTION, {"steps": 3000, "windows": 4}),
    "PirateNet": Case(DEEP, {"steps": 3000}, {"architecture": "piratenet", "depth": 3}),
    "PirateNet, Poisson": Case(
        DEEP_POISSON, {"steps": 2000}, {"architecture": "piratenet", "depth": 6}
    ),
    "factorized": Case(ALLEN_CAHN, {"steps": 8000}, {"factorized": True}),
    "factorized, Poisson": Case(POISSON, {"steps": 8000}, {"factorized": True}),
    "allen_cahn example": Case(Task("allen_cahn", {}, references.allen_cahn), {}),
    "convection_windows example": Case(Task("convection_windows"), {}),
}


def trained(study: pinntk.Study, seed: int, task: Task) -> tuple[float, float]:
    """The relative error, and the seconds that training took."""
    with computing():
        experiment, began = Experiment(study, seed), time.process_time()
        run = runs.train(experiment)
        seconds, end = time.process_time() - began, Snapshot.after(experiment, run).checkpoint
        points, exact = experiment.test_points, experiment.problem.exact(experiment.test_points)
        points, exact = task.reference() if task.reference else (points, np.ravel(exact))
        found = jax.vmap(end.objective.kernel.model.with_params(end.state[0]))(points).ravel()
        return float(np.linalg.norm(found - exact) / np.linalg.norm(exact)), seconds


def measure(name: str) -> list[cases.Row]:
    task, training, network, plain = CASES[name]
    stated = pinntk.load_study(task.study, task.changes)
    method = stated.changed(network=stated.network.changed(**network))
    method = method.changed(training=pinntk.Training(**ADAM | training)) if training else method

    def adam(steps: int) -> pinntk.Study:
        return stated.changed(training=pinntk.Training(**ADAM | plain, steps=steps))

    errors, seconds = zip(*(trained(method, seed, task) for seed in range(SEEDS)), strict=True)
    _, short, long = (trained(adam(steps), 0, task)[1] for steps in (50, 50, 350))
    steps = round(300 * np.mean(seconds[1:]) / (long - short))
    baseline = [trained(adam(steps), seed, task) for seed in range(SEEDS)]
    return [
        {"error": error, "seconds": np.mean(seconds[1:]), "with compiling": seconds[0]}
        | {"Adam's error": other, "Adam's seconds": spent, "Adam's steps": steps}
        for error, (other, spent) in zip(errors, baseline, strict=True)
    ]


if __name__ == "__main__":
    parser = cases.parser(__doc__, "methods")
    parser.add_argument("case", nargs="*", default=list(CASES))
    options = parser.parse_args()
    table = cases.measured(measure, options.case, options).groupby("case", sort=False)
    errors = table[["error", "Adam's error"]].agg(["median", "min", "max"])
    print(errors.to_string(float_format="{:.2g}".format))
    print(table.mean().drop(columns=["error", "Adam's error"]).round(1).to_string())
