"""A comparison or a sweep in plain language and one table, for the terminal and the report."""

import collections
from typing import Any

import numpy as np

from pinntk.report.words import KERNELS, Summary, figure
from pinntk.results.values import BANDS, label

OUTCOMES = {"relative_l2_error": "relative error", "held_out_loss": "held-out loss"}

_MOST_CAUSES = 8


def sentences(summary: Summary) -> list[tuple[str, str]]:
    """The summary of a table of runs in labelled sentences."""
    runs = summary["runs"]
    text = (
        f"{runs['total']:,}, with {len(summary['seeds']):,} for each variant, in "
        f"{summary['precision']}: {runs['computed']:,} computed and {runs['reused']:,} reused."
    )
    if runs["missing"]:
        text += f" {runs['missing']:,} are missing; the same command finishes them."
    lines = [("Runs", text)]
    lines += _comparison(summary) if summary["job"] == "compare" else _sweep(summary)
    causes: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
    for row in summary["table"]:
        if row["cause"] and row["status"] != "diverged":
            causes[row["status"], row["cause"]][_name(summary, row)] = None
    for (status, cause), names in list(causes.items())[:_MOST_CAUSES]:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        lines.append((status.capitalize(), f"{next(iter(names))}{others}: {cause}"))
    return lines + [("Note", note) for note in summary["notes"]]


def _name(summary: Summary, row: Summary) -> str:
    return label({key: row[key] for key in summary["varied"]})


def piloted(summary: Summary) -> bool:
    """Whether a comparison's ranking is forecast from short trainings, its pilots."""
    return any(row["ranking"] and row["ranked_by"] == "optimizer" for row in summary["table"])


def _comparison(summary: Summary) -> list[tuple[str, str]]:
    ranked = [row for row in summary["table"] if row["ranking"]]
    if not ranked:
        return []
    best = [_name(summary, row) for row in ranked if row["ranking"] == 1]
    kernels = " or ".join(dict.fromkeys(KERNELS[row["ranked_by"]].lower() for row in ranked))
    names = f"{'; '.join(best[:4])}{' (tied)' if best[1:] else ''}"
    if piloted(summary):
        key = "predicted_error" if summary["ranked_on"] == "score" else "held_out_loss"
        what = "relative error" if key == "predicted_error" else "held-out loss"
        method = (
            "Each run trained for a pilot, and its optimiser's kernel forecast the rest of the "
            "steps, whatever they cost. The error and the held-out loss both count. A network can "
            "leave its kernel; a sweep checks by training."
        )
        return [
            ("Best", f"{names}, with a forecast {what} of {figure(ranked[0][key])}."),
            ("Method", method),
        ]
    verdict = (
        f"{names}, with a predicted held-out loss of "
        f"{figure(ranked[0]['held_out_loss'])} times that of the zero function ({kernels})."
    )
    if ranked[0]["held_out_loss"] > 0.5:
        verdict += " So none is predicted to get far within the step budget."
    method = (
        "Nothing was trained. Each kernel is frozen and runs at its own stable step, so its size "
        "wins nothing. A real network can leave its kernel; a sweep checks by training."
    )
    return [("Best", verdict), ("Method", method)]


def _sweep(summary: Summary) -> list[tuple[str, str]]:
    counts = collections.Counter(row["status"] for row in summary["table"])
    lines = [("Status", ", ".join(f"{n:,} {status}" for status, n in counts.items()) + ".")]
    key = outcome(summary)
    same_loss = all(k.startswith(("network", "training", "model")) for k in summary["varied"])
    if not summary["varied"] or not (same_loss or key == "relative_l2_error"):
        return lines
    medians = {name: median(rows, key) for name, rows in _variants(summary).items()}
    medians = {name: value for name, value in medians.items() if np.isfinite(value)}
    if medians:
        best = min(medians, key=medians.__getitem__)
        lines.append(("Best", f"{best}, with a median {OUTCOMES[key]} of {figure(medians[best])}."))
    return lines


def outcome(summary: Summary) -> str:
    """The column that says best how a run went."""
    known = any(row["relative_l2_error"] is not None for row in summary["table"])
    return "relative_l2_error" if known else "held_out_loss"


def median(rows: list[Summary], key: str) -> float:
    """The median of one column over runs. A diverged run is the worst, and a gap is skipped."""
    values = [np.inf if row["status"] == "diverged" else row[key] for row in rows]
    values = [value for value in values if value is not None]
    return float(np.median(values)) if values else np.nan


def _variants(summary: Summary) -> dict[str, list[Summary]]:
    groups = collections.defaultdict(list)
    for row in summary["table"]:
        groups[_name(summary, row)].append(row)
    return groups


def overview(summary: Summary) -> tuple[str, list[list[str]]]:
    """The title and the rows of the table of variants, with the headings first."""
    if summary["job"] == "compare":
        headings = ["variant", "rank", "held-out loss", "finite width", "error", "decay", "slow"]
        title = "Predicted; decay is the rates' exponent, slow the target's share under 1e-4"
        table = [headings, *(_compared(summary, row) for row in summary["table"])]
        return title, [row[:3] + row[4:] for row in table] if piloted(summary) else table
    keys = ("final_loss", "predicted_loss", "held_out_loss", "relative_l2_error", "drift")
    table = [["variant", "finished", "loss", "predicted", "held out", "error", "drift"]]
    for name, rows in _variants(summary).items():
        finished = sum(row["status"] == "finished" for row in rows)
        medians = [_finite(median(rows, key)) for key in keys]
        table.append([name, f"{finished}/{len(rows)}", *map(figure, medians)])
    return "Medians over the seeds", table


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _compared(summary: Summary, row: Summary) -> list[str]:
    ends: list[Any] = [row["finite_low"], row["finite_high"]]
    band = "n/a" if None in ends else "–".join(dict.fromkeys(f"{end:.2g}" for end in ends))
    slow = [row[name] for name in BANDS[2:]]
    return [
        _name(summary, row),
        str(row["ranking"] or row["status"]),
        figure(row["held_out_loss"]),
        band,
        figure(row["predicted_error"]),
        figure(row["decay_exponent"]),
        "n/a" if None in slow else f"{sum(slow):.0%}",
    ]
