"""Time a separable network's Adam step on a 64³ grid: `python benchmarks/separable.py`.

The baseline is the plain network of the same depth and width, on the same points. Both solve
Poisson's equation in a cube, with 64² points on each face.
"""

import sys
from typing import Any

from sweep import timed

SIZES = {"depth": 3, "width": 64, "parameterization": "standard"}
SIDES = 16, 32, 64


def study(side: int, architecture: str, steps: int) -> dict[str, Any]:
    grid = dict.fromkeys("xyz", side)
    return {
        "domain": dict.fromkeys("xyz", (0, 1)),
        "terms": {
            "pde": {"equation": "-laplace(u) = sin(pi*x*y)*z", "points": grid},
            "walls": {"equation": "u = 0", "on": "boundary", "points": grid},
        },
        "network": SIZES | {"architecture": architecture},
        "training": {"optimizer": "adam", "steps": steps},
    }


def step_seconds(side: int, architecture: str, steps: int) -> float:
    """The time of a further step of the whole training loop, once it is compiled."""
    from pinntk import load_study
    from pinntk.study.experiment import Experiment
    from pinntk.study.runs import train
    from pinntk.util.precision import computing

    def seconds(count: int) -> float:
        experiment = Experiment(load_study(study(side, architecture, count)))
        return min(timed(train, experiment)[0] for _ in range(2))

    with computing():
        return (seconds(1 + steps) - seconds(1)) / steps


def main(arguments: list[str] | None = None) -> int:
    from pinntk.util.devices import on_cpu

    for side in SIDES:
        separable = step_seconds(side, "separable", 200)
        plain = step_seconds(side, "mlp", 4 if on_cpu() else 200)
        times = f"{1e3 * separable:.2f} ms a step, and the plain network {1e3 * plain:.1f} ms"
        print(f"separable, {side}³ points: {times}: {plain / separable:.0f}×", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
