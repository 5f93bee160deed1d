"""Time an Adam step beside DeepXDE's: `python benchmarks/adam.py [--deepxde PYTHON]`.

Burgers has the sizes of DeepXDE's example. It has none for the lid-driven cavity, which gets those
of its other steady flow, Kovasznay's. DeepXDE also applies the equation at the boundary's points,
so ours has as many more.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from sweep import timed

BACKENDS = ("pytorch", "jax", "tensorflow")
STEPS, REPEATS = 50, 4
_ADAM = {"optimizer": "adam", "steps": STEPS}
STUDIES: dict[str, dict[str, Any]] = {
    "burgers": {
        "domain": {"x": [-1, 1], "t": [0, 1]},
        "terms": {
            "pde": {"equation": "u_t + u*u_x = 0.01/pi*u_xx", "points": 2540 + 80 + 160},
            "ends": {"equation": "u = 0", "on": "boundary", "points": 80},
            "initial": {"equation": "u = -sin(pi*x)", "on": "t = 0", "points": 160},
        },
        "network": {"depth": 3, "width": 20, "parameterization": "standard"},
        "training": _ADAM,
    },
    "cavity": {
        "fields": ["u", "v", "p"],
        "domain": {"x": [0, 1], "y": [0, 1]},
        "terms": {
            "flow": {
                "equation": [
                    "u*u_x + v*u_y + p_x = laplace(u)/100",
                    "u*v_x + v*v_y + p_y = laplace(v)/100",
                    "u_x + v_y = 0",
                ],
                "points": 2601 + 400,
            },
            "walls": {
                "equation": ["u = where(y > 0.999999, 4*x*(1 - x), 0)", "v = 0"],
                "on": "boundary",
                "points": 400,
            },
            "gauge": {"equation": "p = 0", "points": [[0, 0]]},
        },
        "network": {"depth": 4, "width": 50, "parameterization": "standard"},
        "training": _ADAM,
    },
}


def ours(problem: str, precision: str) -> float:
    """Seconds for a step of the whole training loop, with its looks from the host."""
    from pinntk import load_study
    from pinntk.study.experiment import Experiment
    from pinntk.study.runs import train
    from pinntk.util.precision import computing

    with computing(precision):
        experiment = Experiment(load_study(STUDIES[problem]))
        return min(timed(train, experiment)[0] for _ in range(REPEATS + 1)) / STEPS


def theirs(python: str, backend: str, problem: str, precision: str) -> float | None:
    """None if that back end is not installed, or fails."""
    done = subprocess.run(
        [python, Path(__file__).with_name("deepxde_step.py"), problem, precision],
        env=os.environ | {"DDE_BACKEND": backend},
        capture_output=True,
        text=True,
    )
    return None if done.returncode else float(done.stdout.split()[-1])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--deepxde",
        default=os.environ.get("DEEPXDE_PYTHON", sys.executable),
        help="a Python that has it",
    )
    python, failed = parser.parse_args(arguments).deepxde, False
    for problem in STUDIES:
        for precision in ("float32", "float64"):
            own = ours(problem, precision)
            found = {name: theirs(python, name, problem, precision) for name in BACKENDS}
            ran = {name: seconds for name, seconds in found.items() if seconds}
            listed = ", ".join(f"{name} {1e3 * seconds:.2f}" for name, seconds in ran.items())
            print(f"\nadam, {problem}, {precision}: pinntk {1e3 * own:.2f} ms a step")
            if ran:
                print(f"  DeepXDE on {listed} ms: {min(ran.values()) / own:.2f}× on its fastest")
            else:
                failed = True
                print("  FAILED: DeepXDE ran on no back end; see --deepxde")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
