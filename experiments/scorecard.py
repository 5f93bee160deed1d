"""How often the verdict, the error's range and the first finding are right.

    uv run python experiments/scorecard.py [--references FOLDER] [--tuning]

It scores the held-out runs, or with --tuning those on which the rules were tuned. The baseline
calls a run a success if its held-out loss is under a threshold times the square of its target. That
threshold is the one that is best on the tuning runs. Without the folder of reference files (see
public_problems.py) the public benchmarks are left out of those.
"""

import argparse
import functools
import time
import zlib
from pathlib import Path

import cases
import held_out_runs
import numpy as np
import pandas as pd
import scored_runs

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

USUAL_TARGET = 0.1
NEAR = 3  # the factor within which an error is near its target


def true_errors(end: Snapshot) -> dict[str, float]:
    """The relative error of each judged field that has an exact solution other than zero.

    A field whose level is free, as a pressure's may be, is taken after the best shift.
    """
    problem, norm = end.experiment.problem, end.accuracy.formulation.norm
    exact = problem.exact(end.experiment.test_points)
    if exact is None:
        return {}
    known = np.isfinite(exact)
    errors = known * norm.visible(np.where(known, end.network.fields - exact, 0))
    sizes = np.linalg.norm(known * norm.visible(np.where(known, exact, 0)), axis=1)
    judged = end.experiment.study.judged_fields
    return {
        name: np.linalg.norm(error) / size
        for name, error, size in zip(problem.fields, errors, sizes, strict=True)
        if name in judged and size
    }


def trained(name: str, case: scored_runs.Scored, checkpoints: Path) -> tuple[Snapshot, float]:
    """The end of a run, and the largest true error of its fields and unknowns.

    Gross failures are easy to judge. So two thirds of the runs, picked by their names, get the
    power of ten that is nearest to that error as their target, unless it is above the usual one.
    """
    experiment = Experiment(pinntk.load_study(case.study), checkpoints=checkpoints)
    run = train(experiment)
    end = Snapshot.after(experiment, run).last_sound
    misses = [abs(end.network.unknowns[one] / true - 1) for one, true in case.truth.items()]
    worst = max([*(true_errors(end).values() or [np.inf]), *misses])
    if zlib.crc32(name.encode()) % 3 and worst < USUAL_TARGET:
        experiment = experiment.replace({"target": 10.0 ** round(np.log10(worst))})
    return Snapshot.after(experiment, run), worst


def after_training(end: Snapshot, truth: dict[str, float]) -> cases.Row:
    began, judged = time.process_time(), assess(end)
    said, findings, _ = diagnose(judged)
    seconds, errors = time.process_time() - began, true_errors(end.last_sound)
    fields = end.experiment.problem.fields
    ranges = {name: judged.field_intervals[fields.index(name)] for name in errors}
    held = [ranges[name].low <= error <= ranges[name].high for name, error in errors.items()]
    worst = max(errors, key=errors.__getitem__, default=None)
    low, high = ranges.get(worst, (np.nan, np.nan))
    unknowns = [_holds(judged.unknowns[name]["range"], true) for name, true in truth.items()]
    return {
        "verdict": said.verdict,
        "error": errors.get(worst, np.nan),
        "low": low,
        "high": high,
        "held": all(held) if held else None,
        "method": said.method,
        "unknown_held": all(unknowns) if unknowns else None,
        "findings": " ".join(finding.kind for finding in findings),
        "seconds": seconds,
    }


def _has_a_pilot(end: Snapshot) -> bool:
    return end.at_pilot is not end and end.experiment.study.training.windows == 1


def from_the_pilot(end: Snapshot) -> cases.Row:
    """The verdict from a tenth of the steps, with no help from any later step."""
    began, judged = time.process_time(), assess(end.at_pilot, forecast=True)
    return {
        "early": judged.verdict.name,
        "early_range": "{:.2g} to {:.2g}".format(*judged.interval),
        "early_seconds": time.process_time() - began,
    }


def _held_out_loss(snapshot: Snapshot) -> float:
    return sum(snapshot.last_sound.network.held_out_losses.values())


def _holds(ends: tuple[float, float], true: float) -> bool:
    return bool(ends[0] - 1e-6 * abs(true) <= true <= ends[1] + 1e-6 * abs(true))


def score(name: str, folder: Path | None, checkpoints: Path, judges: bool) -> list[cases.Row]:
    """A run's true error and losses, with the diagnosis if it `judges`.

    The diagnosis never reads the exact solution, which only scores it.
    """
    case = (scored_runs.tuning(folder) | held_out_runs.held_out())[name]
    with computing(case.precision):
        end, worst = trained(name, case, checkpoints)
        row = {"cause": case.cause, "worst": worst, "target": end.experiment.study.target}
        row["loss"] = _held_out_loss(end)
        if _has_a_pilot(end):
            row["early_loss"] = _held_out_loss(end.at_pilot)
        if judges:
            row |= after_training(end, case.truth)
        if judges and _has_a_pilot(end):
            row |= from_the_pilot(trained(name, case, checkpoints)[0])
        return [row]


def _share(name: str, hits: pd.Series, runs: pd.DataFrame, *shown: str) -> None:
    print(f"{name}: {hits.sum()} of {len(hits)} ({hits.mean():.0%})")
    for _, row in runs.loc[hits.index[~hits]].iterrows():
        print(f"    {row.case}: " + ", ".join(f"{key} {row[key]}" for key in shown))


def _is_near(runs: pd.DataFrame) -> pd.Series:
    return (runs.worst / runs.target).between(1 / NEAR, NEAR)


def _foreseen(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs on which the verdict from a tenth is scored."""
    return runs[runs.early_loss.notna() & ~_is_near(runs)]


def _baseline(key: str, runs: pd.DataFrame, tuning: pd.DataFrame) -> pd.Series:
    """Whether each run is called rightly by the threshold on the loss `key` that suits `tuning`."""

    def is_right(some: pd.DataFrame, bar: float) -> pd.Series:
        return (some[key] < bar * some.target**2) == (some.worst < some.target)

    losses = np.unique((tuning[key] / tuning.target**2).dropna())
    bars = np.sqrt(losses[1:] * losses[:-1])
    return is_right(runs, max(bars, key=lambda bar: is_right(tuning, bar).sum()))


def report(runs: pd.DataFrame, tuning: pd.DataFrame) -> None:
    good = runs.worst < runs.target
    truth, first = good.map({True: "success", False: "failure"}), runs.findings.str.split().str[0]
    print(f"{len(runs)} runs; {good.sum()} succeed; {_is_near(runs).sum()} end near their target")
    for key in ("verdict", "early"):
        print(f"false successes by {key}: {((runs[key] == 'success') & ~good).sum()}")
    _share("verdict right", runs.verdict == truth, runs, "verdict", "worst", "target", "method")
    _share("held-out loss right", _baseline("loss", runs, tuning), runs, "worst", "target")
    early = _foreseen(runs)
    shown = "early", "early_range", "worst", "target"
    _share("right from a tenth", early.early == truth[early.index], runs, *shown)
    _share(
        "held-out loss right from a tenth", _baseline("early_loss", early, _foreseen(tuning)), runs
    )
    _share("range holds", runs.held.dropna().astype(bool), runs, "error", "low", "high")
    widths = (runs.high / runs.low).dropna()
    print(f"median width {widths.median():.2f}; no upper end in {np.isinf(runs.high).sum()}")
    _share("unknown's range holds", runs.unknown_held.dropna().astype(bool), runs)
    labelled = (runs.worst > USUAL_TARGET) & runs.cause.notna()
    _share("first finding", (first == runs.cause)[labelled], runs, "cause", "findings")
    _share("healthy runs without a cause", first[good].isna(), runs, "findings")


if __name__ == "__main__":
    parser = cases.parser(__doc__, "scorecard")
    parser.add_argument("--references", type=Path, help="the folder of outside reference files")
    parser.add_argument("--tuning", action="store_true", help="score the tuning runs")
    given = parser.parse_args()
    scoring = functools.partial(
        score, folder=given.references, checkpoints=given.out / "checkpoints"
    )
    tuned_on = scored_runs.tuning(given.references)
    beside = argparse.Namespace(workers=given.workers, out=given.out / "losses")
    losses = cases.measured(functools.partial(scoring, judges=False), tuned_on, beside)
    scored = tuned_on if given.tuning else held_out_runs.held_out()
    table = cases.measured(functools.partial(scoring, judges=True), scored, given)
    columns = ["case", "worst", "target", "low", "high", "verdict", "early", "findings", "seconds"]
    print(table[columns].to_string(float_format="{:.2g}".format, index=False))
    report(table, losses)
    if not given.tuning:
        print("Of these, the inverse, parametric and many-dimensional runs:")
        report(table[table.case.isin(held_out_runs.gridless())], losses)
