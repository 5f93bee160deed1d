"""A comparison or a sweep in plain language and small tables, for the terminal and the report."""

import collections

import numpy as np

from pinntk.report import compare_words
from pinntk.report.words import Summary, figure
from pinntk.results.values import label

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
    if summary["job"] == "compare":
        lines += compare_words.sentences(summary)
        named = [(compare_words.full_name(summary, one), one) for one in summary["variants"]]
    else:
        lines += _sweep(summary)
        named = [(_name(summary, row), row) for row in summary["table"]]
    causes: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
    for name, row in named:
        if row["cause"] and row["status"] != "diverged":
            causes[row["status"], row["cause"]][name] = None
    for (status, cause), names in list(causes.items())[:_MOST_CAUSES]:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        lines.append((status.capitalize(), f"{next(iter(names))}{others}: {cause}"))
    return lines + [("Note", note) for note in summary["notes"]]


def _name(summary: Summary, row: Summary) -> str:
    return label({key: row[key] for key in summary["varied"]})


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


def tables(summary: Summary) -> list[compare_words.Titled]:
    """The tables of the variants, each with its title."""
    if summary["job"] == "compare":
        return compare_words.tables(summary)
    keys = ("final_loss", "predicted_loss", "held_out_loss", "relative_l2_error", "drift")
    table = [["variant", "finished", "loss", "predicted", "held out", "error", "drift"]]
    for name, rows in _variants(summary).items():
        finished = sum(row["status"] == "finished" for row in rows)
        medians = [_finite(median(rows, key)) for key in keys]
        table.append([name, f"{finished}/{len(rows)}", *map(figure, medians)])
    return [("Medians over the seeds", table)]


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
