"""A partition beside the plain network, on a Poisson problem whose solution has 30 periods.

    uv run python experiments/partition.py

The plain network and the first partition have about as many parameters. All have the same points,
weights and steps.
"""

import time

import cases

import pinntk
from pinntk.error.exact import solution_error
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

SEEDS = 3
PROBLEM = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(60*pi*x)"},
    "terms": {
        "pde": {"equation": "-u_xx = exact(-u_xx)", "points": 1536},
        "ends": {"equation": "u = 0", "on": "boundary"},
    },
}
COMMON = {"parameterization": "standard", "scale_inputs": True}
NETWORKS = {
    "plain": COMMON | {"depth": 3, "width": 64},
    "partition": COMMON | {"architecture": "partition", "subdomains": 48, "depth": 2, "width": 12},
    "partition of sines": {
        **{"architecture": "partition", "subdomains": 30, "depth": 1, "width": 12},
        **{"activation": "sin", "w_std": 2.5},
    },
}
TRAININGS = {
    "Adam": {
        "training": {"optimizer": "adam", "steps": 10_000, "learning_rate": 1e-2, "decay": 0.01},
        "terms.ends.weight": 1e6,  # since the equation's residuals are 3e4 times the solution
    },
    "Gauss-Newton": {"training": {"optimizer": "gauss-newton", "steps": 60}},
}


def measure(name: str) -> list[cases.Row]:
    network, training = name.split(", ")
    study = pinntk.load_study(PROBLEM | {"network": NETWORKS[network]}, TRAININGS[training])
    rows = []
    for seed in range(SEEDS):
        with computing():
            experiment, began = Experiment(study, seed), time.process_time()
            run = runs.train(experiment)
            row = {"seconds": time.process_time() - began, "parameters": experiment.model.size}
            fields = Snapshot.after(experiment, run).network.fields
            exact = experiment.problem.exact(experiment.test_points)
        rows.append(row | {"error": solution_error(fields, exact)["relative_l2"]})
    return rows


if __name__ == "__main__":
    names = [f"{network}, {training}" for training in TRAININGS for network in NETWORKS]
    results = cases.measured(measure, names, cases.parser(__doc__, "partition").parse_args())
    print(results.groupby("case", sort=False).agg(["median", "min", "max"]).to_string())
