"""How often an unknown's range holds its true value over draws of the noise, and how wide it is.

    uv run python experiments/noise_ranges.py

The unknown is the diffusivity of a cube with one or three sides. One network is trained for each,
and is judged against every draw of the data. The width is compared with the narrowest range that
holds the truth nine times in ten, which the Cramér–Rao bound gives.
"""

import functools
from collections.abc import Callable, Iterator

import cases
import numpy as np
import pandas as pd
from gridless_problems import measurements
from public_problems import Study, term

import pinntk
from pinntk.diagnosis.assessment import Assessment, assess
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

TRUE, NOISE, DATA, DRAWS = 0.1, 0.03, 200, 40
SIDES = {"two coordinates": "x", "four coordinates": "xyz"}
SET_UP = {
    "network": {"depth": 2, "width": 24, "parameterization": "standard", "scale_inputs": True},
    "training": {"optimizer": "adam", "learning_rate": 3e-3, "steps": 1500},
}


def solution(t: np.ndarray, **space: np.ndarray) -> np.ndarray:
    waves = np.prod([np.sin(np.pi * x / 2) for x in space.values()], axis=0)
    return waves * np.exp(-TRUE * len(space) * np.pi**2 / 4 * t)


def study(sides: str, draw: int) -> Study:
    domain = dict.fromkeys([*sides, "t"], (0, 1))
    return {
        "domain": domain,
        "unknowns": {"k": 0.2},
        "terms": {
            "pde": term("u_t = k*laplace(u)", points=512),
            "start": term("u = " + "*".join(f"sin(pi*{x}/2)" for x in sides), "t = 0", 128),
            "cold": term("u = 0", [f"{x} = 0" for x in sides], 128),
            "insulated": term("dn(u) = 0", [f"{x} = 1" for x in sides], 128),
            "seen": measurements(domain, DATA, NOISE, draw, u=solution),
        },
    }


def least_deviation(sides: str) -> float:
    """The least standard deviation that any unbiased estimate of the diffusivity can have."""
    seen = study(sides, 0)["terms"]["seen"]["points"]
    values = solution(**{name: seen[name] for name in [*sides, "t"]})
    return NOISE / np.linalg.norm(len(sides) * np.pi**2 / 4 * seen["t"] * values)


def over_draws(study_of: Callable[[int], Study], draws: int) -> Iterator[Assessment]:
    """The network that is trained on the first draw of the noise, as judged against each."""
    with computing():
        first = Experiment(pinntk.load_study(study_of(0) | SET_UP))
        network = Snapshot.after(first, train(first)).network
        given = {"own_model": network.model, "unknowns": network.unknowns}
        for draw in range(draws):
            experiment = Experiment(pinntk.load_study(study_of(draw) | SET_UP), **given)
            yield assess(Snapshot.at_start(experiment))


def ranges(name: str) -> list[cases.Row]:
    sides, rows = SIDES[name], []
    for assessment in over_draws(functools.partial(study, sides), DRAWS):
        low, high = assessment.unknowns["k"]["range"]
        width = (high - low) / (2 * 1.645 * least_deviation(sides))
        method = assessment.accuracy.estimate.method
        rows.append({"method": method, "holds": low < TRUE < high < np.inf, "width": width})
    return rows


if __name__ == "__main__":
    table = cases.measured(ranges, SIDES, cases.parser(__doc__, "noise_ranges").parse_args())
    by_case = table.groupby(["case", "method"])
    print(pd.concat([by_case.holds.agg(["sum", "count"]), by_case.width.median()], axis=1))
