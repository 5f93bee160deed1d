"""How often the verdict, the error's range and the first finding are right.

    uv run python experiments/scorecard.py [--calibration] [--references FOLDER]

Without the folder of reference files (see public_problems.py) the public benchmarks are left out.
The baselines get the threshold that suits them best on the scored runs, which flatters them.
"""

import functools
import time
from pathlib import Path

import cases
import numpy as np
import pandas as pd
import scored_runs

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.error.exact import solution_error
from pinntk.study import runs as running
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

TARGET = 0.1


def runs_of(calibration: bool, folder: Path | None) -> dict[str, scored_runs.Scored]:
    return (scored_runs.calibration if calibration else scored_runs.held_out)(folder)


def score(name: str, calibration: bool, folder: Path | None, out: Path) -> list[cases.Row]:
    """The diagnosis never reads the exact solution, which only scores it."""
    case = runs_of(calibration, folder)[name]
    with computing(case.precision):
        experiment = Experiment(pinntk.load_study(case.study), checkpoints=out / "checkpoints")
        run, began = running.train(experiment), time.monotonic()
        end = Snapshot.after(experiment, run)
        said, findings, _ = diagnose(assess(end))
        seconds, exact = time.monotonic() - began, experiment.problem.exact(experiment.test_points)
        error = (
            np.inf
            if exact is None
            else solution_error(end.last_sound.network.fields, exact)["relative_l2"]
        )
        foreseen = (
            experiment.study.training.windows == 1 and run.pilot and run.pilot is not run.last
        )
        early = assess(end.earlier(run.pilot), forecast=True) if foreseen else None
        early_verdict = early and early.verdict.name
        rates = np.maximum(end.linearisation.modes.rates, 0)
    unknowns = [(said.unknowns[n].to_json(), true) for n, true in case.truth.items()]
    low, high = said.error_range
    return [
        {
            "cause": case.cause,
            "error": error,
            "worst": max([error, *(abs(one["value"] / true - 1) for one, true in unknowns)]),
            "verdict": said.verdict,
            "early": early_verdict,
            "estimate": said.estimated_error,
            "low": low,
            "high": np.inf if high is None else high,
            "method": said.method,
            "unknown_held": all(_holds(one["range"], true) for one, true in unknowns)
            if unknowns
            else None,
            "findings": " ".join(finding.kind for finding in findings),
            "held_out_loss": sum(end.last_sound.network.held_out_losses.values()),
            "effective_rank": rates.sum() / rates[0],
            "seconds": seconds,
        }
    ]


def _holds(ends: list[float | None], true: float) -> bool:
    return None not in ends and ends[0] - 1e-6 * abs(true) <= true <= ends[1] + 1e-6 * abs(true)


def _share(name: str, hits: pd.Series, runs: pd.DataFrame, *shown: str) -> None:
    print(f"{name}: {hits.sum()} of {len(hits)} ({hits.mean():.0%})")
    for _, row in runs.loc[hits.index[~hits]].iterrows():
        print(f"    {row.case}: " + ", ".join(f"{key} {row[key]}" for key in shown))


def report(runs: pd.DataFrame) -> None:
    good = runs.worst < TARGET
    truth, first = good.map({True: "success", False: "failure"}), runs.findings.str.split().str[0]
    print(f"{len(runs)} runs, of which {good.sum()} succeed")
    for key in ("verdict", "early"):
        false = (runs[key] == "success") & (runs.worst > 2 * TARGET)
        judged = runs[key].notna()
        print(f"{key}: success at over twice the target in {false.sum()}")
        _share(f"{key} right", (runs[key] == truth)[judged], runs, key, "worst")
    solved = runs[np.isfinite(runs.error)]
    _share(
        "range holds", solved.error.between(solved.low, solved.high), runs, "error", "low", "high"
    )
    widths = solved.high / solved.low
    print(f"median width {widths.median():.2f}; no upper end in {np.isinf(solved.high).sum()}")
    _share("unknown's range holds", runs.unknown_held.dropna().astype(bool), runs)
    labelled = ~good & runs.cause.notna()
    _share("first finding", (first == runs.cause)[labelled], runs, "cause", "findings")
    _share("healthy runs without a cause", first[good].isna(), runs, "findings")
    for key in ("held_out_loss", "effective_rank"):
        calls = [side for bar in runs[key] for side in (runs[key] < bar, runs[key] >= bar)]
        print(f"baseline {key}: right in {max((call == good).mean() for call in calls):.0%}")


if __name__ == "__main__":
    parser = cases.parser(__doc__, "scorecard")
    parser.add_argument("--calibration", action="store_true", help="run the calibration families")
    parser.add_argument("--references", type=Path, help="the folder of outside reference files")
    given = parser.parse_args()
    scoring = functools.partial(
        score, calibration=given.calibration, folder=given.references, out=given.out
    )
    table = cases.measured(scoring, list(runs_of(given.calibration, given.references))[::-1], given)
    shown = ["case", "worst", "estimate", "low", "high", "verdict", "early", "findings", "seconds"]
    print(table[shown].to_string(float_format="{:.2g}".format, index=False))
    report(table)
