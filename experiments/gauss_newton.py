"""Gauss–Newton beside a plain Levenberg–Marquardt loop, at equal processor time.

    uv run python experiments/gauss_newton.py --references FOLDER --yardstick SCRIPT

`FOLDER` is that of public_problems.py. `SCRIPT PROBLEM SECONDS SEED` must run the plain loop, and
print its "relative L2 error". Both get the same network, interior points, windows and warm-up. The
loop gets the processor seconds that pinntk's steps took, without compiling and without the warm-up.
Each keeps its own rules for the terms' weights and for how often the points are drawn again.
"""

import functools
import time
from pathlib import Path
from typing import NamedTuple

import cases
import cures
import public_problems

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing


class SetUp(NamedTuple):
    """A public `problem`, with the `steps` of Gauss–Newton in each window."""

    problem: str
    network: dict[str, object]
    points: int
    warm_up: int
    windows: int
    steps: int


SET_UPS = {
    "burgers": SetUp("Burgers1d", {"width": 20}, 2000, 1000, 1, 200),
    "allen_cahn": SetUp("Allen-Cahn", {"width": 20}, 2000, 1000, 1, 200),
    "kdv": SetUp("KdV", {"width": 18}, 1200, 0, 4, 70),
    "ks_chaotic": SetUp(
        "Kuramoto-Sivashinsky", {"width": 18, "harmonics": 4, "activation": "sin"}, 1200, 0, 6, 30
    ),
}


def _timed(experiment: Experiment, steps: int) -> tuple[float, Snapshot]:
    last = list(experiment.study.training.stages)[-1]
    experiment = experiment.replace({f"{last}.steps": steps})
    began = time.process_time()
    run = train(experiment)
    return time.process_time() - began, Snapshot.after(experiment, run)


def measure(case: str, folder: Path, yardstick: Path) -> list[cases.Row]:
    name, seed = case.split(", ")
    set_up = SET_UPS[name]
    study = public_problems.problems(folder)[set_up.problem]
    network = {"depth": 3, "parameterization": "standard", "scale_inputs": True}
    training = {"optimizer": "gauss-newton", "adaptive": True}
    if set_up.warm_up:
        adam = {"optimizer": "adam", "learning_rate": 3e-3, "decay": 0.1, "steps": set_up.warm_up}
        training = adam | {"then": [training]}
    changes = {
        "network": network | study.get("network", {}) | set_up.network,
        "training": training | {"windows": set_up.windows},
        "terms.pde.points": set_up.points,
        "sampling_seed": int(seed),
    }
    with computing():
        experiment = Experiment(pinntk.load_study(study, changes), int(seed))
        _timed(experiment.replace({"training.windows": min(set_up.windows, 2)}), 11)  # to compile
        warming = _timed(experiment, 0)[0] if set_up.warm_up else 0
        seconds, end = _timed(experiment, set_up.steps)
        known = cures.references(set_up.problem, folder, experiment)
        error = cures.errors(end.network.model, known)[0]
    seconds -= warming
    theirs = cures.by_yardstick(yardstick, set_up.problem, seconds, int(seed))
    return [{"problem": name, "seconds": seconds, "error": error, "yardstick": theirs}]


if __name__ == "__main__":
    parser = cases.parser(__doc__, "gauss_newton")
    parser.add_argument("--references", type=Path, required=True)
    parser.add_argument("--yardstick", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    measuring = functools.partial(measure, folder=given.references, yardstick=given.yardstick)
    names = [f"{name}, {seed}" for seed in range(given.seeds) for name in SET_UPS]
    table = cases.measured(measuring, names, given)
    print(table.to_string(float_format="{:.2g}".format, index=False))
    medians = table.groupby("problem")[["seconds", "error", "yardstick"]].median()
    medians["ratio"] = medians.yardstick / medians.error
    print(medians.to_string(float_format="{:.2g}".format))
