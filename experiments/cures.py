"""`cure` on public benchmarks from one naive start, beside a plain Levenberg–Marquardt loop.

    uv run python experiments/cures.py --references FOLDER [--yardstick SCRIPT] [NAME ...]

The folder is that of public_problems.py, and the script is that of gauss_newton.py. Errors are
scored as PINNacle scores them: at the rows of its reference file, or at 2,500 or 20,000 points of a
closed form, with all fields in one norm. Each cure compiles its own programs, within its time.
"""

import functools
import logging
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import jax
import numpy as np
import public_problems
import scipy.io

import pinntk
from pinntk.study.experiment import Experiment
from pinntk.util.precision import computing

NAIVE = {
    "network": {"depth": 4, "width": 50, "parameterization": "standard"},
    "training": {"optimizer": "adam", "learning_rate": 1e-3, "steps": 20_000},
}
# The best in PINNacle's paper, as far as known.
PAPER = {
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
}
NAMES = [*PAPER, "Heat2d-LT", "Allen-Cahn", "KdV", "Kuramoto-Sivashinsky", "Advection"]
TARGETS = {"Burgers1d": 1e-5, "Wave1d": 1e-7, "Allen-Cahn": 5e-5, "KdV": 1e-4, "NS2d-C": 3e-3}
USUAL_TARGET = 1e-3
# The problems that the plain loop has, by its names for them.
OF_THE_YARDSTICK = {
    "Burgers1d": "burgers",
    "Allen-Cahn": "allen_cahn",
    "KdV": "kdv",
    "Kuramoto-Sivashinsky": "ks_chaotic",
}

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


def by_yardstick(script: Path, name: str, seconds: float, seed: int = 0) -> float:
    """The error of the plain loop after so many processor seconds of its steps."""
    command = [sys.executable, str(script), OF_THE_YARDSTICK[name], f"{seconds:.1f}", str(seed)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"relative L2 error (\S+)", printed)[0])


def measure(name: str, folder: Path, minutes: float, out: Path) -> list[cases.Row]:
    logging.basicConfig(format=f"%(asctime)s {name}: %(message)s", datefmt="%X")
    logging.getLogger("pinntk").setLevel(logging.INFO)
    study, target = naive(name, folder), TARGETS.get(name, USUAL_TARGET)
    began = time.monotonic()
    result = pinntk.cure(study, target=target, minutes=minutes, out=out / name)
    seconds, cure, diagnosis = time.monotonic() - began, result["cure"], result["diagnosis"]
    with computing():
        known = references(name, folder, Experiment(pinntk.load_study(study)))
        error, *theirs = errors(result.model, known)
    row = {"target": target, "error": error, "theirs": theirs[0] if theirs else None}
    row |= {"estimate": diagnosis["estimated_error"], "method": diagnosis["method"]}
    return [row | {"reached": cure["reached"], "trials": len(cure["trials"]), "seconds": seconds}]


def measure_yardstick(case: str, script: Path, seconds: float) -> list[cases.Row]:
    return [{"error": by_yardstick(script, case.removesuffix(", yardstick"), seconds)}]


if __name__ == "__main__":
    parser = cases.parser(__doc__, "cures")
    parser.set_defaults(workers=1)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--references", type=Path, required=True)
    parser.add_argument("--yardstick", type=Path)
    parser.add_argument("--minutes", type=float, default=3)
    given = parser.parse_args()
    options = {"folder": given.references, "minutes": given.minutes, "out": given.out}
    table = cases.measured(functools.partial(measure, **options), given.names, given)
    table["paper"] = table.case.map(PAPER)
    if given.yardstick:
        given.workers = 2  # since the loop uses one core
        names = [f"{name}, yardstick" for name in given.names if name in OF_THE_YARDSTICK]
        plain = functools.partial(
            measure_yardstick, script=given.yardstick, seconds=60 * given.minutes
        )
        errors_of = cases.measured(plain, names, given).set_index("case").error
        table["yardstick"] = (table.case + ", yardstick").map(errors_of)
    print(table.to_string(float_format="{:.3g}".format, index=False))
    print("below the paper's best:", ", ".join(table.case[table.error < table.paper]))
    false = table.reached & (table.error > 2 * table.target)
    print("reached at over twice the target:", ", ".join(table.case[false]))
    missed = ~table.reached & (table.error < table.target / 3)
    print("not reached at under a third of the target:", ", ".join(table.case[missed]))
    print(f"longest overrun: {max(table.seconds.max() / 60 / given.minutes - 1, 0):.0%}")
