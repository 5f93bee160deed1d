"""Sets the cost of a step that `compare` counts beside the time that the step takes.

Run it as `uv run python benchmarks/step_cost.py`.
"""

import time

import numpy as np

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.sweeps.step_cost import stage_costs
from pinntk.util.precision import computing

STUDY = {
    "domain": {"x": [0, 1], "y": [0, 1]},
    "terms": {
        "pde": {"equation": "laplace(u) = sin(3*x)*y", "points": 1024},
        "walls": {"equation": "u = 0", "on": "boundary", "points": 128},
    },
    "network": {"width": 32, "depth": 3},
    "training": {"optimizer": "adam", "learning_rate": 1e-3, "steps": 100},
}
NO_RATE = {"training.learning_rate": "auto"}
VARIANTS = {
    "3 × 32": {},
    "2 × 16": {"network.width": 16, "network.depth": 2},
    "3 × 128": {"network.width": 128},
    "1 × 512": {"network.width": 512, "network.depth": 1},
    "6 × 16": {"network.width": 16, "network.depth": 6},
    "sin": {"network.activation": "sin"},
    "gelu": {"network.activation": "gelu"},
    "Fourier features": {"network.fourier_scales": [2]},
    "modified": {"network.architecture": "modified"},
    "piratenet": {"network.architecture": "piratenet", "network.depth": 1},
    "batches of 128": {"training.batch": 128},
    "SOAP": {"training.optimizer": "soap"},
    "L-BFGS": {"training.optimizer": "lbfgs"} | NO_RATE,
    "Gauss–Newton": {"training.optimizer": "gauss-newton", "training.steps": 8} | NO_RATE,
}


def seconds_of_a_step(experiment: Experiment) -> float:
    """The processor's time for one step, in a training that is already compiled."""
    train(experiment)
    began = time.process_time()
    steps = train(experiment).last.step
    return (time.process_time() - began) / steps


def main() -> None:
    measured = []
    print(f"{'':18}{'parameters':>11}{'step cost':>11}{'ms':>8}{'ps each':>9}")
    for name, overrides in VARIANTS.items():
        with computing("float64"):
            experiment = Experiment(pinntk.load_study(STUDY, overrides))
            size, cost = experiment.model.size, stage_costs(experiment)[0].operations
            seconds = seconds_of_a_step(experiment)
        measured.append((size, cost, seconds))
        print(f"{name:18}{size:11,}{cost:11.2g}{1e3 * seconds:8.2f}{1e12 * seconds / cost:9.1f}")
    sizes, costs, times = np.log(measured).T
    for name, counts in (("parameters", sizes), ("step cost", costs)):
        print(f"Time over {name} varies {np.exp(np.ptp(times - counts)):.1f}-fold.")


if __name__ == "__main__":
    main()
