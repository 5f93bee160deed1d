"""`cure` on public benchmarks from one naive start, beside two baselines that get the same time.

    uv run python experiments/cures.py --references FOLDER [--minutes 10] [--workers 1] [NAME ...]

The folder is that of public_problems.py. Errors are scored as PINNacle scores them: at the rows of
its reference file, or at 2,500 or 20,000 points of a closed form, with all fields in one norm.
"""

import contextlib
import functools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import jax
import numpy as np
import pandas as pd
import public_problems
import scipy.io

import pinntk
from pinntk.cures import moves, overrides
from pinntk.study.experiment import Experiment
from pinntk.training import loop
from pinntk.util.deadline import OutOfTime, until
from pinntk.util.precision import computing

NAIVE = {
    "network": {"depth": 4, "width": 50, "parameterization": "standard"},
    "training": {"optimizer": "adam", "learning_rate": 1e-3, "steps": 20_000},
}
# The best in PINNacle's paper, as far as known. The last four are bars of our own.
BARS = {
    "Burgers1d": 0.0133,
    "Poisson2d-C": 0.0123,
    "Poisson2d-CG": 0.0143,
    "Heat2d-MS": 0.0173,
    "NS2d-C": 0.036,
    "NS2d-CG": 0.0824,
    "Wave1d": 0.0979,
    "Poisson5D": 4.6e-4,
    "Heat5D": 1.2e-4,
    "HInv": 0.0119,
    "Heat2d-LT": 0.5,
    "Allen-Cahn": 0.01,
    "KdV": 0.01,
    "Advection": 0.01,
}
_ENDLESS = 1_000_000  # steps

Reference = tuple[np.ndarray, np.ndarray]  # points, and the fields at each


def naive(name: str, folder: Path) -> dict[str, Any]:
    """Periodic conditions are terms, as a new user would write them."""
    study = public_problems.problems(folder)[name]
    if "network" in study:
        order = {"Advection": 1, "Allen-Cahn": 2, "KdV": 3, "Kuramoto-Sivashinsky": 4}[name]
        ring = {"periodic": "x", "match": ["u", "u_x", "u_xx", "u_xxx"][:order], "points": 64}
        study = study | {"terms": study["terms"] | {"ring": ring}}
    return study | NAIVE


def references(name: str, folder: Path, experiment: Experiment) -> list[Reference]:
    """The most exact one, and then PINNacle's if that is another."""

    def rows(path: str, coordinates: int = 2) -> Reference:
        csv = path.endswith(".csv")
        table = np.loadtxt(
            folder / path, comments="%", delimiter="," if csv else None, skiprows=int(csv)
        )
        return table[:, :coordinates], table[:, coordinates:]

    def grid(values: np.ndarray, places: np.ndarray, times: np.ndarray) -> Reference:
        points = [np.repeat(places, len(times), axis=0), np.tile(times, len(places))]
        return np.column_stack(points), values.reshape(-1, 1)

    if name == "Burgers1d":
        wide = np.loadtxt(folder / "pinnacle/burgers1d.dat", comments="%")
        theirs = grid(wide[:, 1:], wide[:, 0], np.linspace(0, 1, 11))
        return [rows("computed/burgers1d_cole_hopf.csv"), theirs]
    if name == "Heat2d-LT":
        paths = "computed/heat_longtime_spectral.npz", "pinnacle/heat_longtime.npz"
        files = [np.load(folder / path) for path in paths]
        return [grid(f["u"], np.column_stack([f["x"], f["y"]]), f["t"]) for f in files]
    stems = {"Allen-Cahn": "allen_cahn", "KdV": "kdv", "Kuramoto-Sivashinsky": "ks_chaotic"}
    if name in stems:
        found = scipy.io.loadmat(folder / f"jaxpi2/{stems[name]}.mat")
        times = found["t"].ravel()
        within = times <= experiment.problem.box.bounds["t"][1] + 1e-9
        return [grid(found["usol"][within].T, found["x"].ravel(), times[within])]
    tables = {
        "Poisson2d-C": "poisson1_cg_data.dat",
        "Poisson2d-CG": "poisson_boltzmann2d.dat",
        "NS2d-C": "lid_driven_a4.dat",
        "NS2d-CG": "ns_0_obstacle.csv",
    }
    if name in tables:
        return [rows(f"pinnacle/{tables[name]}")]
    count = 2500 if len(experiment.study.domain) == 2 else 20_000
    points = experiment.problem.region.sample(None, count, "random", np.random.default_rng(1))[0]
    return [(points, np.transpose(experiment.problem.exact(points)))]


def errors(model: Callable[..., Any], known: list[Reference]) -> list[float]:
    at_all = jax.jit(jax.vmap(lambda x: model(x)))
    return [float(np.linalg.norm(at_all(x) - u) / np.linalg.norm(u)) for x, u in known]


def trained_for(experiment: Experiment, seconds: float) -> Callable[..., Any]:
    """Its last stage goes on until the time is up. Compiling counts, as it does in a cure."""
    jax.clear_caches()
    end, place = time.monotonic() + seconds, list(experiment.study.training.stages)[-1]
    experiment = experiment.replace({f"{place}.steps": _ENDLESS})
    run = experiment.plan.run(experiment.start, experiment.study.training.stated_rate)
    with contextlib.suppress(OutOfTime), until(end):
        loop.advance([run], [0, experiment.study.training.total], save=lambda: None)
    return experiment.model.with_params(run.last.state[0])


def measure(case: str, folder: Path, minutes: float, target: float, out: Path) -> list[cases.Row]:
    name, method = case.split(", ")
    study = naive(name, folder)
    with computing():
        experiment = Experiment(pinntk.load_study(study))
        known = references(name, folder, experiment)
        if method != "cure":
            seconds = pd.read_json(out / f"{name}, cure.json").seconds[0]
            if method == "recipe":
                experiment = experiment.replace(
                    overrides.permitted(moves.recipe(experiment).overrides, experiment)
                )
            return [{"error": errors(trained_for(experiment, seconds), known)[0]}]
    logging.basicConfig(format=f"%(asctime)s {name}: %(message)s", datefmt="%X")
    logging.getLogger("pinntk").setLevel(logging.INFO)
    began = time.monotonic()
    result = pinntk.cure(study, target=target, minutes=minutes, out=out / name)
    seconds, cure = time.monotonic() - began, result["cure"]
    with computing():
        error, *theirs = errors(result.model, known)
    row = {"error": error, "theirs": theirs[0] if theirs else None, "seconds": seconds}
    row |= {"estimate": cure["trials"][cure["best"]]["estimated_error"]}
    return [row | {"reached": cure["reached"], "trials": len(cure["trials"])}]


if __name__ == "__main__":
    parser = cases.parser(__doc__, "cures")
    parser.set_defaults(workers=1)
    parser.add_argument("names", nargs="*", default=list(BARS))
    parser.add_argument("--references", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--target", type=float, default=1e-3)
    parser.add_argument("--baselines", nargs="*", default=["recipe", "adam"])
    given = parser.parse_args()
    options = {"minutes": given.minutes, "target": given.target, "out": given.out}
    measuring = functools.partial(measure, folder=given.references, **options)
    found = {
        method: cases.measured(measuring, [f"{name}, {method}" for name in given.names], given)
        for method in ("cure", *given.baselines)
    }
    table = found["cure"].assign(case=given.names, bar=[BARS[name] for name in given.names])
    table = table.assign(**{method: found[method].error for method in given.baselines})
    print(table.to_string(float_format="{:.2g}".format, index=False))
    print("under the bar:", ", ".join(table.case[table.error < table.bar]))
    print(
        "reached at over twice the target:",
        (table.reached & (table.error > 2 * given.target)).sum(),
    )
    for method in given.baselines:
        print(f"median ratio of {method} to cure: {(table[method] / table.error).median():.3g}")
