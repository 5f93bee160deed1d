"""Whether `compare` ranks networks and optimisers as full training does.

    uv run python experiments/ranking.py [--calibration]

`compare` is not told the exact solution, which only scores the trained networks. The baselines are
the pilot's loss, and the effective rank of the initial kernel: the exponential of the entropy of
its rates. The score and the pilot's length were chosen on the calibration problems alone.
"""

from typing import Any

import cases
import numpy as np
import pandas as pd
import scipy.stats

import pinntk
from pinntk.jobs.remedy_trials import outcome
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.screening_run import screening_steps
from pinntk.util.precision import computing

SEEDS = 3
FORECASTS = "predicted_error", "held_out_loss"
STRIP, SQUARE = {"x": [0, 1], "t": [0, 1]}, {"x": [0, 1], "y": [0, 1]}
CALIBRATION: dict[str, dict[str, Any]] = {
    "schroedinger": {
        "domain": {"x": [-4, 4]},
        "define": {"known": "sin(3*x)*exp(-x^2/2)"},
        "terms": {
            "pde": {"equation": "-u_xx + x^2*u = -diff(known, x, 2) + x^2*known", "points": 128},
            "ends": {"equation": "u = known", "on": "boundary"},
        },
    },
    "diffusion": {
        "domain": SQUARE,
        "define": {"known": "sin(2*pi*x)*cos(pi*y) + x*y", "kappa": "1 + x*y"},
        "terms": {
            "pde": {"equation": "div(kappa*grad(u)) = div(kappa*grad(known))", "points": 256},
            "edge": {"equation": "u = known", "on": "boundary", "points": 64, "weight": 10},
        },
    },
    "wave": {
        "domain": STRIP,
        "define": {"known": "sin(pi*x)*cos(pi*t) + sin(2*pi*x)*cos(2*pi*t)/2"},
        "terms": {
            "pde": {"equation": "u_tt = u_xx", "points": 256},
            "edge": {"equation": "u = known", "on": ["boundary", "t = 0"], "points": 60},
            "rest": {"equation": "u_t = 0", "on": "t = 0", "points": 24},
        },
    },
    "helmholtz": {
        "domain": {"x": [0, 1]},
        "define": {"known": "sin(7*x) + 0.3*cos(16*x)"},
        "terms": {
            "pde": {"equation": "u_xx + 20*u = diff(known, x, 2) + 20*known", "points": 128},
            "ends": {"equation": "u = known", "on": "boundary", "weight": 10},
        },
    },
    "convection": {
        "domain": {"x": [0, "2*pi"], "t": [0, 1]},
        "define": {"known": "sin(x - 8*t)"},
        "terms": {
            "pde": {"equation": "u_t + 8*u_x = 0", "points": 256},
            "start": {"equation": "u = sin(x)", "on": "t = 0", "points": 48},
            "ring": {"periodic": "x", "points": 32},
        },
    },
}
SCORED: dict[str, dict[str, Any]] = {
    "heat": {
        "domain": STRIP,
        "define": {"known": "exp(-0.1*pi^2*t)*sin(pi*x) + exp(-0.9*pi^2*t)*sin(3*pi*x)"},
        "terms": {
            "pde": {"equation": "u_t = 0.1*u_xx", "points": 256},
            "edge": {"equation": "u = known", "on": ["boundary", "t = 0"], "points": 90},
        },
    },
    "well": {
        "domain": {"x": [0, 1]},
        "define": {"known": "sin(3*pi*x) + x*cos(5*pi*x)/2", "V": "100*(x - 0.5)^2"},
        "terms": {
            "pde": {"equation": "-u_xx + V*u = -diff(known, x, 2) + V*known", "points": 128},
            "ends": {"equation": "u = known", "on": "boundary", "weight": 10},
        },
    },
    "klein-gordon": {
        "domain": STRIP,
        "define": {"known": "sin(2*pi*x)*cos(sqrt(4*pi^2 + 5)*t)"},
        "terms": {
            "pde": {"equation": "u_tt - u_xx + 5*u = 0", "points": 256},
            "edge": {
                "equation": "u = known",
                "on": ["boundary", "t = 0"],
                "points": 60,
                "weight": 10,
            },
            "rest": {"equation": "u_t = 0", "on": "t = 0", "points": 24},
        },
    },
}
COMMON = {
    "network": {"depth": 2, "width": 32, "parameterization": "standard", "scale_inputs": True},
    "training": {"optimizer": "adam", "steps": 4000, "decay": 0.1, "checkpoints": 2},
}
UNDER_ADAM: dict[str, dict[str, Any]] = {
    "tanh": {},
    **{name: {"network.activation": name} for name in ("sin", "gelu", "sigmoid")},
    **{f"depth {depth}": {"network.depth": depth} for depth in (1, 4)},
    "width 8": {"network.width": 8},
    "modified": {"network.architecture": "modified"},
    "factorized": {"network.factorized": True},
    **{
        f"Fourier {scale}": {"network.fourier_scales": [scale], "network.fourier_features": 16}
        for scale in (0.1, 0.3, 1, 3)
    },
    **{f"rate {rate:g}": {"training.learning_rate": rate} for rate in (1e-4, 1e-2)},
}
OTHERS: dict[str, dict[str, Any]] = {
    "gd": {"training.optimizer": "gd"},
    "soap": {"training.optimizer": "soap"},
    "muon": {"training.optimizer": "muon"},
    "lbfgs": {"training.optimizer": "lbfgs", "training.decay": 1, "training.steps": 2000},
}


def measure(name: str) -> list[cases.Row]:
    studies = [
        pinntk.load_study((CALIBRATION | SCORED)[name] | COMMON, changes | {"title": title})
        for title, changes in (UNDER_ADAM | OTHERS).items()
    ]
    table, rows = pinntk.compare(studies, seeds=SEEDS), []
    variants = dict(zip(table["study"], table.summary["variants"], strict=True))
    for study in studies:
        kernels, errors, losses = variants[study.title]["kernels"], [], []
        for seed in range(SEEDS):
            with computing():
                experiment = Experiment(pinntk.load_study(study, {"exact.u": "known"}), seed)
                run = runs.train(experiment)
                errors.append(
                    outcome(experiment, {}, Snapshot.after(experiment, run)).error or np.inf
                )
                losses.append(run.history[: screening_steps(experiment) + 1][-1])
        rows.append(
            {"variant": study.title, "error": np.median(errors), "pilot loss": np.median(losses)}
            | {"compare": variants[study.title]["ranking"] or np.inf}
            | {key: kernels.get("optimizer", {}).get(key) for key in FORECASTS}
            | {"effective rank": np.exp(scipy.stats.entropy(kernels["finite"]["relative_rates"]))}
        )
    return rows


def correlations(variants: pd.DataFrame) -> pd.Series:
    """With the sign for which a higher effective rank counts as better."""
    scores = variants[["compare", "pilot loss", "effective rank"]] * [1, 1, -1]
    return scores.corrwith(variants.error, method="spearman")


if __name__ == "__main__":
    parser = cases.parser(__doc__, "ranking")
    parser.add_argument("--calibration", action="store_true", help="run the calibration problems")
    options = parser.parse_args()
    results = cases.measured(measure, CALIBRATION if options.calibration else SCORED, options)
    print(results.to_string())
    for part in results[results.variant.isin(UNDER_ADAM)], results:
        print(f"Rank correlations with the trained error, over {part.variant.nunique()} variants")
        print(part.groupby("case").apply(correlations).round(2).to_string())
