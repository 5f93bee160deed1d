"""Four ways to state an interface: their spectra, their forecasts and their trained errors.

    uv run python experiments/interfaces.py

Every way has the same points, and about 700 parameters. All errors are against the solution of the
sharp problem. A forecast is made from the first tenth of the steps.
"""

import argparse
import itertools
from pathlib import Path

import cases
import interface_problems
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import spearmanr

import pinntk
from pinntk.error.exact import solution_error
from pinntk.problem.terms import row_weights
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

CONTRASTS = 1, 10, 100, 1000
WAYS = "smoothed", "flux field", "weak form", "two networks"
SEEDS = {"bar": 3, "circle": 1}
SMOOTHING = 0.02
TRAININGS = {
    "Adam": {"optimizer": "adam", "steps": 3000, "learning_rate": 1e-2, "decay": 0.01}
    | {"weighting": "trace"},
    "Gauss-Newton": {"optimizer": "gauss-newton", "steps": 100},
}


def stated(problem: str, contrast: float, way: str) -> dict:
    """The study of a `problem`, whose k is 1 on the left or inside, and else the `contrast`."""
    if problem == "bar":
        given, distance = interface_problems.bar(contrast), "x - s"
    else:
        sizes = {"terms.pde.points": 800, "terms.joint.points": 100, "networks.inner.depth": 2}
        given = pinntk.load_study(interface_problems.circle(1, contrast), sizes)
        distance = "sqrt(x^2 + y^2) - 0.5"
    study = given.model_dump(exclude_defaults=True)
    if way == "two networks":
        return study
    del study["networks"], study["terms"]["joint"]
    study["network"] = interface_problems.STANDARD | {"width": 24}
    if problem == "bar":
        del study["shapes"]
    pde = study["terms"]["pde"]
    source = pde["equation"][0].partition("=")[2]
    if way == "weak form":
        pde["form"] = "weak"
    elif way == "smoothed":
        study["define"]["soft"] = f"1 + {contrast - 1}*(1 + tanh(({distance})/{SMOOTHING}))/2"
        pde["equation"] = f"-div(soft*grad(u)) = {source}"
    else:
        parts = [f"q{x}" for x in study["domain"]]
        flux = f"[{', '.join(parts)}]"
        study["fields"] = ["u", *parts]
        pde["equation"] = [f"{flux}/k = grad(u)", f"-div({flux}) = {source}"]
    return study


def error_of(values: np.ndarray, exact: np.ndarray) -> float:
    return solution_error(values[0], exact[0])["relative_l2"]


def forecast(experiment: Experiment, exact: np.ndarray) -> float:
    """The error that the kernel forecasts for the end, from a tenth of the steps."""
    run = runs.train(experiment, [0, experiment.study.training.total // 10])
    pilot = Snapshot.after(experiment, run)
    some = pilot.accuracy.forecast_points
    now = pilot.network.fields[:, some]
    remaining = pilot.forecaster.remaining
    return remaining.errors(lambda move: error_of(now + move.reshape(now.shape), exact[:, some]))[0]


def spectrum(experiment: Experiment) -> list[float]:
    """The rates of gradient descent at the start, against the largest."""
    roots = np.sqrt(row_weights(experiment.problem.terms))
    rates = np.linalg.eigvalsh(roots[:, None] * experiment.matrix(experiment.finite_kernel) * roots)
    return np.maximum(rates[::-1][:400] / rates[-1], 1e-17).tolist()


def measure(name: str) -> list[cases.Row]:
    problem, contrast, way = name.split(", ")
    study, rows = stated(problem, float(contrast), way), []
    for training, seed in itertools.product(TRAININGS, range(SEEDS[problem])):
        with computing():
            experiment = Experiment(
                pinntk.load_study(study, {"training": TRAININGS[training]}), seed
            )
            exact = experiment.problem.exact(experiment.test_points)
            trained = Snapshot.after(experiment, runs.train(experiment)).network.fields
            row = {"problem": problem, "contrast": float(contrast), "way": way, "seed": seed}
            row |= {"training": training, "error": error_of(trained, exact)}
            row["forecast"] = forecast(experiment, exact)
            rows.append(row | ({} if rows else {"spectrum": spectrum(experiment)}))
    return rows


def draw(results: pd.DataFrame, medians: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    for (left, *others), problem in zip(figure.subplots(2, 3), SEEDS, strict=True):
        for number, way in enumerate(WAYS):
            own = results[(results.problem == problem) & (results.way == way)].dropna()
            rates = own[own.contrast == CONTRASTS[-1]].spectrum.item()
            left.loglog(np.arange(len(rates)) + 1, rates, color=f"C{number}", label=way)
            for axes, training in zip(others, TRAININGS, strict=True):
                found = medians.xs((problem, training, way), level=[0, 1, 3])
                axes.loglog(found.index, found.error, "o-", color=f"C{number}")
                axes.loglog(found.index, found.forecast, "x:", color=f"C{number}")
                axes.set(title=f"The {problem}, {training}", xlabel="contrast", ylabel="error")
        title = f"The {problem}: spectra at a contrast of {CONTRASTS[-1]:,}"
        left.set(title=title, xlabel="mode", ylabel="rate / largest", ylim=(1e-16, 2))
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=len(WAYS))
    figure.savefig(path, dpi=90)


def main(options: argparse.Namespace) -> None:
    names = [", ".join(map(str, case)) for case in itertools.product(SEEDS, CONTRASTS, WAYS)]
    results = cases.measured(measure, names, options)
    keys = ["problem", "training", "contrast", "way"]
    medians = results.groupby(keys)[["error", "forecast"]].median()
    print(medians.unstack().to_string(float_format="{:.1e}".format))
    for key, ways in medians.groupby(keys[:3]):
        first = ways.error[ways.forecast.idxmin()] / ways.error.min()
        agreement = spearmanr(ways.error, ways.forecast).statistic
        print(*key, f"rank correlation {agreement:.1f}, first choice / best {first:.2g}")
    draw(results, medians, options.out / "interfaces.png")


if __name__ == "__main__":
    main(cases.parser(__doc__, "interfaces").parse_args())
