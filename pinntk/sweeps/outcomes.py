"""The table of `sweep`: a row for each run."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinntk.results.values import cell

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
_DIAGNOSIS = ("estimated_error", "success", "findings")


def brief(summary: Facts) -> dict[str, Any]:
    """One run's cells. A run that stopped early has no final figures."""
    spectrum = next((found for found in summary["spectra"].values() if found), None)
    row = (
        {"largest_rate": spectrum["rates"][0], "kernel_rank": spectrum["rank"]} if spectrum else {}
    )
    if not (training := summary["training"]):
        causes = [*summary["missing"].values(), "There is no network to train."]
        failed = summary["has_network"] or not spectrum
        return row | {"status": "failed" if failed else "finished", "cause": causes[0]}
    causes_by_status = {
        "diverged": f"The loss blew up at step {training['stopped_at']:,}.",
        "failed": "The loss of the initial network is not finite.",
    }
    row |= {
        "status": training["status"],
        "cause": causes_by_status.get(training["status"]),
        "optimizer": training["optimizer"],
        "learning_rate": training["learning_rate"],
        "initial_loss": _total(training["loss"], 0),
        "distance": summary["distance"],
        "reliable": summary["trust"]["reliable"],
    }
    if diagnosis := summary["diagnosis"]:
        row |= {key: diagnosis[key] for key in ("estimated_error", "success")}
        row["findings"] = " ".join(finding["kind"] for finding in summary["findings"])
    if training["status"] != "finished":
        return row
    error, held_out = summary["error"] or {}, summary["held_out_loss"].values()
    return row | {
        "final_loss": _total(training["loss"], -1),
        "predicted_loss": _total(training["predicted_loss"], -1),
        "held_out_loss": None if None in held_out else sum(held_out),
        "relative_l2_error": error.get("relative_l2"),
        "max_error": error.get("max"),
        "predicted_error": training.get("predicted_error", [None])[-1],
        "drift": training["drift"][-1],
    }


def _total(losses: Facts, checkpoint: int) -> float | None:
    values = [curve[checkpoint] for curve in losses.values()]
    return None if None in values else sum(values)


def tabulate(runs: Sequence[Facts], diagnose: bool) -> dict[str, Any]:
    """`runs` have their `values`, `seed` and `run`, and a `brief` or else a `fault`."""
    columns = ("status", "cause", *_FIGURES, *_DIAGNOSIS * diagnose)
    table, notes = [], []
    for run in runs:
        found = run["brief"] or {"status": "failed", "cause": run["fault"]}
        row = {key: cell(value) for key, value in run["values"].items()} | {"seed": run["seed"]}
        table.append(row | {key: found.get(key) for key in columns} | {"run": run["run"]})
    if any(run["brief"] and run["brief"].get("optimizer", "gd") != "gd" for run in runs):
        notes.append(
            "Predictions describe gradient descent; for other optimisers they are a guide."
        )
    return {"table": table, "notes": notes}
