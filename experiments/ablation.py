"""What each rule, each estimator of the error and each special case changes on the scorecard.

    uv run python experiments/ablation.py [--references FOLDER] [--runs NAME ...]

Each part is taken out in turn, and the runs that it can affect are judged again. The models are
those that scorecard.py has trained. Where a part of the estimate is taken out, the rules are not
run again, since a run's causes can change only if its estimate or its fault does.
"""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cases
import numpy as np
import pandas as pd
import scored_runs

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.causes import shown, sought_rules
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.rules import RULES
from pinntk.error import accuracy, wellposedness
from pinntk.error.accuracy import Accuracy
from pinntk.error.estimators import ESTIMATORS, base, splines
from pinntk.error.formulation import Formulation
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing
from pinntk.util.settings import Catalogue

NOTHING = "nothing"


class Part(NamedTuple):
    """A part of the estimate. Setting `owner.name` to `stand_in` takes it out."""

    can_affect: Callable[[Accuracy], Any]
    owner: Any
    name: str
    stand_in: Any


def _estimator(name: str, can_affect: Callable[[Accuracy], Any]) -> Part:
    others = {other: place for other, place in ESTIMATORS.items() if other != name}
    return Part(can_affect, base, "ESTIMATORS", Catalogue(ESTIMATORS.package, others))


def _unconfirmed(now: Accuracy) -> bool:
    return not now.estimate.confirmed


def _by(method: str) -> Callable[[Accuracy], bool]:
    return lambda now: now.estimate.method == method


def _by_splines(now: Accuracy) -> bool:
    return now.estimate.converged


PARTS = {
    "polynomials": _estimator("polynomials", _by("polynomials")),
    "linear refinement": _estimator("linear-refinement", _by("linear-refinement")),
    "splines": _estimator("splines", _by_splines),
    "refinement": _estimator("refinement", _by("refinement")),
    "stated values": _estimator("stated-values", _unconfirmed),
    "error on the mesh": Part(_by_splines, splines, "_sizes_on_mesh", lambda *_: None),
    "without growth": Part(
        lambda now: now.formulation.starts, LinearisedSystem, "without_growth", lambda own, _: own
    ),
    "thin layer": Part(
        lambda now: wellposedness.has_a_thin_layer(now.formulation.dimensionless),
        wellposedness,
        "has_a_thin_layer",
        lambda _: False,
    ),
}


# The special cases in the rules, with the thresholds that switch each off.
SPECIAL_CASES = {
    "saturation by lost modes": {"modes_lost": np.inf},
    "thin front": {"steep": np.inf},
    "solution being lost": {"lost_in_time": THRESHOLDS.lost_in_time[:1]},
    "solution lost": {"lost_in_time": THRESHOLDS.lost_in_time[1:]},
}


def _without_each_rule(snapshot: Snapshot) -> dict[str, str]:
    """The kinds of a run's findings, by the rule or the special case that is taken out."""
    run = Measurements(assess(snapshot))
    rules = sought_rules(run)

    def kinds(without: str = "", **thresholds: Any) -> str:
        kept = [rule for rule in rules if rule.cause != without]
        found = shown(kept, run, dataclasses.replace(THRESHOLDS, **thresholds))
        return " ".join(finding.kind for _, finding in found)

    found = {NOTHING: kinds()} | {f"rule {cause}": kinds(cause) for cause in RULES}
    return found | {name: kinds(**off) for name, off in SPECIAL_CASES.items()}


def _judged(snapshot: Snapshot) -> cases.Row:
    began, found = time.process_time(), assess(snapshot)
    unknowns = [end for one in found.unknowns.values() for end in one["error_range"]]
    return {
        "verdict": found.verdict.name,
        "fault": found.fault or "",
        "range": " ".join(f"{end:.2g}" for end in (*found.interval, *unknowns)),
        "estimate": found.error,
        "method": found.accuracy.estimate.method,
        "seconds": time.process_time() - began,
    }


def _without(part: Part, snapshot: Snapshot) -> cases.Row:
    """The run as it is judged without `part`. The residuals and the splines are used again."""
    known = snapshot.accuracy.formulation
    patches = [
        mock.patch.object(part.owner, part.name, part.stand_in),
        mock.patch.object(accuracy, "formulate", lambda *_: dataclasses.replace(known)),
        mock.patch.object(Formulation, "spline_solver", known.spline_solver),
    ]
    if part.owner is LinearisedSystem:  # which the stored null space depends on
        patches.append(mock.patch.object(Formulation, "shared", lambda _, name, find: find()))
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        return _judged(dataclasses.replace(snapshot))


def ablate(name: str, parts: list[str], folder: Path | None, checkpoints: Path) -> list[cases.Row]:
    """One row for the run as it is, and one for each of the `parts` that can affect it."""
    case = scored_runs.tuning(folder)[name]
    with computing(case.precision):
        experiment = Experiment(pinntk.load_study(case.study), checkpoints=checkpoints)
        end = Snapshot.after(experiment, train(experiment))
        whole, causes = _judged(end) | {"label": case.cause}, _without_each_rule(end)
        rows = [whole | {"without": part, "causes": kinds} for part, kinds in causes.items()]
        for part in parts:
            if not assess(end).is_broken and PARTS[part].can_affect(end.accuracy):
                rows.append(rows[0] | {"without": part} | _without(PARTS[part], end))
    return rows


def report(table: pd.DataFrame) -> None:
    """Prints, for each part, the runs whose verdict, fault, range or causes depend on it."""
    whole = table[table.without == NOTHING].set_index("case")
    keys = ["verdict", "fault", "range", "causes"]
    for part, rows in table[table.without != NOTHING].set_index("case").groupby("without"):
        changed = rows[keys] != whole.loc[rows.index, keys]
        print(f"without {part}, of {len(rows)} runs: {changed.sum().to_dict()}")
        for case in rows.index[changed.any(axis=1)]:
            print(f"    {case}: {list(whole.loc[case, keys])} -> {list(rows.loc[case, keys])}")


if __name__ == "__main__":
    parser = cases.parser(__doc__, "ablation")
    parser.add_argument("--references", type=Path, help="the folder of outside reference files")
    parser.add_argument("--checkpoints", type=Path, default="pinntk-out/scorecard/checkpoints")
    parser.add_argument("--runs", nargs="+", help="the runs to judge, by default all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    every = scored_runs.tuning(given.references)
    ablating = functools.partial(
        ablate, parts=given.parts, folder=given.references, checkpoints=given.checkpoints
    )
    report(cases.measured(ablating, given.runs or list(every), given))
