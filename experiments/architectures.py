"""Whether `compare` ranks nine architectures as their full training does, and at what cost.

    uv run python experiments/architectures.py [PROBLEM ...] [--calibration]

Each architecture gets the width at which its step costs as much as the plain network's. `compare`
is not told the exact solution, which only scores the trained networks. The comparison and the
training each run in a new process, so both pay for compiling. The training is bare, with none of a
sweep's measurements. Both use the same seeds, so a pilot is the start of a run that is scored.
The pilot's length was chosen on the calibration problems alone, which are those of `ranking.py`.
"""

import functools
import time
from typing import Any

import cases
import numpy as np
import pandas as pd
import ranking

import pinntk
from pinntk.error.exact import solution_error
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.step_cost import stage_costs
from pinntk.util.precision import computing

SEEDS = 3
TRAINING = {"optimizer": "adam", "learning_rate": 3e-3, "steps": 20_000, "decay": 0.03}
COMMON = {"depth": 2, "parameterization": "standard", "scale_inputs": True}
PLAIN_WIDTH = 40
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "plain": COMMON | {"depth": 3},
    "Fourier": COMMON | {"fourier_scales": [0.5], "fourier_features": 16},
    "SIREN": {"architecture": "siren", "depth": 2, "omega": 6, "scale_inputs": True},
    "modified": COMMON | {"architecture": "modified"},
    "PirateNet": COMMON | {"architecture": "piratenet", "depth": 1},
    "KAN": COMMON | {"architecture": "kan"},
    "separable": COMMON | {"architecture": "separable", "rank": 16},
    "partition": COMMON | {"architecture": "partition", "subdomains": 8},
    "random features": {
        **{"architecture": "random-features", "depth": 1, "scale_inputs": True},
        **{"w_std": 3, "b_std": 2},
    },
}


def _problem(domain: dict[str, Any], known: str, side: str, points: Any, **terms: Any) -> Any:
    """The problem whose equation has this left `side`, and whose solution is `known`."""
    right = side.replace("@", "known")
    pde = {"equation": f"{side.replace('@', 'u')} = {right}", "points": points}
    return {"domain": domain, "define": {"known": known}, "terms": {"pde": pde, **terms}}


def _edge(points: Any, weight: float, *more: str) -> dict[str, Any]:
    return {"equation": "u = known", "on": ["boundary", *more], "points": points, "weight": weight}


SIDE, UNIT = [-1, 1], [0, 1]
SCORED: dict[str, Any] = {
    "multiscale": _problem(
        {"x": UNIT}, "sin(2*pi*x) + sin(24*pi*x)/10", "laplace(@)", 512, edge=_edge(None, 1000)
    ),
    "helmholtz": _problem(
        {"x": SIDE, "y": SIDE},
        "sin(pi*x)*sin(3*pi*y) + cos(2*x*y)/2",
        "laplace(@) + @",
        512,
        edge=_edge(128, 100),
    ),
    "wave": _problem(
        {"x": UNIT, "t": UNIT},
        "sin(pi*x)*cos(2*pi*t) + sin(3*pi*x)*cos(6*pi*t)/2",
        "diff(@, t, 2) - 4*diff(@, x, 2)",
        512,
        edge=_edge(144, 300, "t = 0"),
        rest={"equation": "u_t = 0", "on": "t = 0", "points": 48, "weight": 10},
    ),
    "cube": _problem(
        {"x": UNIT, "y": UNIT, "z": UNIT},
        "sin(pi*(x + y))*cos(2*pi*z) + exp(-x*y*z)",
        "laplace(@)",
        512,
        edge=_edge(192, 100),
    ),
    "front": _problem(
        {"x": SIDE, "t": UNIT},
        "(1 - tanh((x - t/2 + 0.25)/0.08))/2",
        "diff(@, t) + @*diff(@, x) - 0.02*diff(@, x, 2)",
        640,
        edge=_edge(128, 10, "t = 0"),
    ),
    "pulse": _problem(
        {"x": [0, 2], "t": UNIT},
        "exp(-(x - 0.4 - t)^2/(0.02 + 0.02*t))/sqrt(1 + t)",
        "diff(@, t) + diff(@, x) - 0.005*diff(@, x, 2)",
        640,
        edge=_edge(160, 10, "t = 0"),
    ),
}
PROBLEMS = SCORED | {f"calibration-{name}": one for name, one in ranking.CALIBRATION.items()}


def study(problem: str, architecture: str, width: int) -> pinntk.Study:
    tables = {"network": ARCHITECTURES[architecture] | {"width": width}, "training": TRAINING}
    return pinntk.load_study(PROBLEMS[problem] | tables | {"title": architecture})


def like_widths(problem: str) -> list[cases.Row]:
    """Each architecture's width at the plain network's cost, by Newton's method on log axes."""

    def cost(architecture: str, width: int) -> int:
        with computing():
            return stage_costs(Experiment(study(problem, architecture, width)))[0].operations

    rows, budget = [], cost("plain", PLAIN_WIDTH)
    for name in ARCHITECTURES:
        width = PLAIN_WIDTH
        for _ in range(6):
            share = cost(name, width) / budget
            if abs(share - 1) < 0.06:
                break
            width = max(round(width / share**0.8), 4)
        rows.append({"variant": name, "width": width, "cost": cost(name, width) / budget})
    return rows


def compared(widths: pd.Series, problem: str) -> list[cases.Row]:
    studies = [study(problem, name, width) for name, width in widths[problem].items()]
    began = time.process_time()
    table = pinntk.compare(studies, seeds=SEEDS)
    seconds = (time.process_time() - began) / len(studies)
    kept = ["score", "predicted_error", "held_out_loss", "effective_rank"]
    kept += ["condition_number", "condition_number_is_lower_bound"]
    return [
        {"variant": row["study"], "comparing": seconds} | {key: row[key] for key in kept}
        for _, row in table.iterrows()
    ]


def trained(widths: pd.Series, problem: str) -> list[cases.Row]:
    rows = []
    for name, width in widths[problem].items():
        errors, seconds = [], 0.0
        with computing():
            first = Experiment(pinntk.load_study(study(problem, name, width), {"exact.u": "known"}))
            for seed in range(SEEDS):
                experiment, began = first.replace(seed=seed), time.process_time()
                run = runs.train(experiment)
                seconds += time.process_time() - began
                fields = Snapshot.after(experiment, run).network.fields
                exact = experiment.problem.exact(experiment.test_points)
                errors.append(solution_error(fields, exact)["relative_l2"])
        rows.append({"variant": name, "error": np.median(errors), "training": seconds})
        rows[-1] |= {"least": min(errors), "most": max(errors)}
    return rows


def scores(variants: pd.DataFrame) -> pd.Series:
    """The figures of one problem. A high effective rank and a low condition count as good."""
    predictors = variants[["score", "effective_rank", "condition_number"]] * [1, -1, 1]
    others = variants[variants.variant != "random features"]  # which Adam does not suit
    first = variants.loc[variants.score.idxmin()]
    return pd.Series(
        {
            **predictors.fillna(np.inf).corrwith(variants.error, method="spearman").round(2),
            "without random features": round(others.score.corr(others.error, "spearman"), 2),
            "bounds": variants.condition_number_is_lower_bound.sum(),
            "first choice": first.variant,
            "best": variants.variant[variants.error.idxmin()],
            "over the best": round(first.error / variants.error.min(), 2),
            "cost": round(variants.comparing.sum() / variants.training.sum(), 2),
        }
    )


if __name__ == "__main__":
    parser = cases.parser(__doc__, "architectures")
    parser.add_argument("problems", nargs="*", default=list(SCORED))
    parser.add_argument("--calibration", action="store_true", help="run the calibration problems")
    options = parser.parse_args()
    names = [name for name in PROBLEMS if name not in SCORED]
    names = names if options.calibration else options.problems
    out = options.out

    def stage(measure: Any, folder: str) -> pd.DataFrame:
        options.out = out / folder
        return cases.measured(measure, names, options).set_index(["case", "variant"])

    sizes = stage(like_widths, "widths")
    parts = [stage(functools.partial(f, sizes.width), f.__name__) for f in (trained, compared)]
    results = sizes.join(parts).reset_index()
    print(results.to_string())
    figures = results.groupby("case", sort=False).apply(scores)
    print(figures.to_string())
    print("Medians", figures.median(numeric_only=True).round(2).to_dict())
    print(f"Cost in all: {results.comparing.sum() / results.training.sum():.2f}")
