"""The table of `sweep`: a row for each run."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinntk.results.record import Record
from pinntk.results.values import cell, total

Facts = Mapping[str, Any]

_FIGURES = (
    "learning_rate",
    "initial_loss",
    "final_loss",
    "predicted_loss",
    "held_out_loss",
    "relative_l2_error",
    "max_error",
    "predicted_error",
    "distance",
    "drift",
    "reliable",
    "largest_rate",
    "kernel_rank",
)
_DIAGNOSIS = ("estimated_error", "success", "verdict", "findings")


def figures_of(record: Record) -> dict[str, Any]:
    """The cells of one run's row. A run that stopped early has no final figures."""
    row: dict[str, Any] = {}
    spectrum = next(filter(None, record.spectra.values()), None)
    if spectrum:
        row = {"largest_rate": spectrum.rates[0], "kernel_rank": spectrum.rank}
    if record.diagnosis:
        row |= record.diagnosis.model_dump(include={"estimated_error", "success", "verdict"})
        row["findings"] = " ".join(finding.kind for finding in record.findings)
    not_finite = [one for one in record.findings if one.kind == "not-finite"]
    cause = f"{not_finite[0].evidence} Remedy: {not_finite[0].remedy}" if not_finite else None
    training = record.training
    if not training:
        causes = [*record.missing.values(), "There is no network to train."]
        failed = record.has_network or not spectrum
        return row | {"status": "failed" if failed else "finished", "cause": cause or causes[0]}
    causes_by_status = {
        "diverged": f"The loss blew up at step {training.stopped_at:,}.",
        "failed": "The loss of the initial network is not finite.",
    }
    row |= training.model_dump(include={"status", "optimizer", "learning_rate"})
    row |= {"cause": cause or causes_by_status.get(training.status), "distance": record.distance}
    row |= {
        "initial_loss": total(training.loss, 0),
        "reliable": record.trust and record.trust.reliable,
    }
    if training.status != "finished":
        return row
    return row | {
        "final_loss": total(training.loss, -1),
        "predicted_loss": total(training.predicted_loss, -1),
        "held_out_loss": total({n: [loss] for n, loss in (record.held_out_loss or {}).items()}, 0),
        "relative_l2_error": record.error and record.error.relative_l2,
        "max_error": record.error and record.error.max,
        "predicted_error": (training.predicted_error or [None])[-1],
        "drift": training.drift[-1],
    }


def tabulate(runs: Sequence[Facts], diagnose: bool) -> dict[str, Any]:
    """The table of a sweep, with its notes.

    Each of `runs` has its `values`, `seed` and `run`, and its `figures` or else a `fault`.
    """
    columns = ["status", "cause", *_FIGURES]
    if diagnose:
        columns += _DIAGNOSIS
    table, notes = [], []
    for run in runs:
        found = run["figures"] or {"status": "failed", "cause": run["fault"]}
        row = {key: cell(value) for key, value in run["values"].items()} | {"seed": run["seed"]}
        table.append(row | {key: found.get(key) for key in columns} | {"run": run["run"]})
    if any(run["figures"] and run["figures"].get("optimizer", "gd") != "gd" for run in runs):
        notes.append(
            "The predicted figures describe gradient descent; `compare` forecasts other optimisers."
        )
    return {"table": table, "notes": notes}
