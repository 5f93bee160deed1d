"""The table of `compare`: a row for each variant, over its seeds, and their order."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinntk.results.record import Record
from pinntk.results.values import BAND_EDGES, BANDS, cell, label

Facts = Mapping[str, Any]

_STUCK = 0.5  # of the zero function's loss
_OF_FIRST_SEED = ("validity", "spectra", "missing")
_FIGURES = (
    "held_out_loss",
    "held_out_loss_from_network",
    "predicted_error",
    "score",
    "largest_rate",
    "decay_exponent",
    "decades_per_mode",
)


def figures_of(record: Record) -> dict[str, Any]:
    """The parts of one run's record that the table needs."""
    stored = record.model_dump(include={"forecast", *_OF_FIRST_SEED}, exclude_unset=True)
    return (stored.pop("forecast", None) or {}) | stored


def tabulate(runs: Sequence[Facts], precision: str) -> dict[str, Any]:
    """The table of a comparison, with the ranking of its variants and the notes on that.

    Each of `runs` has its `variant`, `values`, `seed` and `run`, and its `figures` or a `fault`.
    """
    groups = [list(group) for _, group in itertools.groupby(runs, lambda run: run["variant"])]
    results = [run["figures"] for run in runs if run["figures"]]
    weights = _common_weights(results)
    variants = [_variant(group, weights) for group in groups]
    ranked = [v for v in variants if v["status"] == "finished"]
    # Only a finite network knows its width, and only it is there for every model.
    same_width = len({b["width"] for b in results} - {None}) < 2
    at_base = same_width and all(set(v["kernels"]) - {"finite", "optimizer"} for v in ranked)
    screened = all("optimizer" in v["kernels"] for v in ranked)
    order = ["prior", "infinite", "finite"] if at_base else ["finite", "prior", "infinite"]
    if screened:
        order.insert(0, "optimizer")
    for variant in variants:
        names = [name for name in order if name in variant["kernels"]]
        variant["ranked_by"] = names[0] if names else None
    scores = [v["kernels"]["optimizer"]["score"] for v in ranked if screened]
    by = "score" if scores and np.isfinite(scores).all() else "held_out_loss"
    ranked = _rank(ranked, by, tie=1e-6 if precision == "float64" else 1e-3)
    variants.sort(key=lambda variant: variant["ranking"] or np.inf)
    return {
        "table": [_row(variant) for variant in variants],
        "ranking": [variant["label"] for variant in ranked],
        "ranked_on": by,
        "variants": variants,
        "band_edges": BAND_EDGES,
        "held_out_weights": weights,
        "notes": _notes(results, bool(ranked) and screened) + _plateau_notes(ranked),
    }


def _common_weights(results: list[Facts]) -> dict[str, float]:
    """The geometric mean of each term's weights, so that no variant wins by lowering one."""
    stated = collections.defaultdict(list)
    for found in results:
        for name, weight in found["weights"].items():
            stated[name].append(weight)
    return {name: float(np.exp(np.log(values).mean())) for name, values in stated.items()}


def _variant(runs: list[Facts], weights: dict[str, float]) -> dict[str, Any]:
    """The entry of one variant, from the runs of its seeds."""
    results = [run["figures"] for run in runs if run["figures"]]
    fault = next((run["fault"] for run in runs if run["fault"]), None)
    objection = next((found["objection"] for found in results if found["objection"]), None)
    names = dict.fromkeys(name for found in results for name in found["kernels"])
    return {
        "label": label(runs[0]["values"]),
        "values": runs[0]["values"],
        "status": "failed" if fault else "unranked" if objection else "finished",
        "cause": fault or objection or None,
        "ranking": None,
        "runs": [run["run"] for run in runs if run["figures"]],
        **{key: results[0][key] if results else None for key in _OF_FIRST_SEED},
        "kernels": {
            name: _over_seeds([_figures(b, name, weights) for b in results if name in b["kernels"]])
            for name in names
        },
    }


def _figures(found: Facts, name: str, weights: dict[str, float]) -> dict[str, Any]:
    """One run's figures under the kernel `name`, with losses relative to the zero function's.

    The score of a screening run is the geometric mean of its error and the root of its loss.
    """

    def loss(squares: Facts) -> Any:
        return sum(weights[term] * np.array(values, float) for term, values in squares.items())

    kernel = found["kernels"][name]
    reference = loss(found["reference"]) or np.nan
    curve = loss(kernel["held_out"]) / reference
    drawn = kernel["held_out_from_network"]
    copied = ("largest_rate", "decay_exponent", "decades_per_mode", "target_by_band", "steps")
    # Errors above that of the zero function say nothing of which network is about to learn.
    error = np.minimum(np.nan if kernel["error"] is None else kernel["error"], 1)
    return {key: kernel[key] for key in copied} | {
        "score": np.sqrt(error * np.sqrt(curve[-1])) if name == "optimizer" else curve[-1],
        "relative_rates": kernel["relative_rates"],
        "held_out_curve": curve,
        "held_out_loss": curve[-1],
        "held_out_loss_from_network": drawn and loss(drawn)[0] / reference,
        "predicted_error": kernel["error"],
    }


def _over_seeds(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    """The median of each figure over the seeds, and under `low` and `high` its extremes."""
    modes = min(len(seed["relative_rates"]) for seed in seeds)
    seeds = [seed | {"relative_rates": seed["relative_rates"][:modes]} for seed in seeds]
    keys = (*_FIGURES, "relative_rates", "held_out_curve", "target_by_band")
    stacks = {key: np.array([seed[key] for seed in seeds], float) for key in keys}
    return {key: np.median(stack, axis=0) for key, stack in stacks.items()} | {
        "target_by_band": stacks["target_by_band"].mean(axis=0),  # medians would not sum to 1
        "steps": seeds[0]["steps"],
        "low": {key: stack.min(axis=0) for key, stack in stacks.items()},
        "high": {key: stack.max(axis=0) for key, stack in stacks.items()},
    }


def _rank(variants: list[dict[str, Any]], by: str, tie: float) -> list[dict[str, Any]]:
    """Orders the variants, best first, and sets their `ranking`. Scores within `tie` share one."""

    def score(variant: Facts) -> float:
        return variant["kernels"][variant["ranked_by"]][by]

    for variant in variants:
        if not np.isfinite(score(variant)):
            cause = "There is no loss to lower: zero meets every term, or the loss is not finite."
            variant |= {"status": "unranked", "cause": cause}
    ordered = sorted((v for v in variants if v["status"] == "finished"), key=score)
    place, leader = 0, -np.inf
    for number, variant in enumerate(ordered, 1):
        if score(variant) > leader * (1 + tie) + tie**4:
            place, leader = number, score(variant)
        variant["ranking"] = place
    return ordered


def _row(variant: Facts) -> dict[str, Any]:
    found = variant["kernels"].get(variant["ranked_by"], {})
    finite = variant["kernels"].get("finite", {})
    return {
        **{key: cell(value) for key, value in variant["values"].items()},
        **{key: variant[key] for key in ("ranking", "status", "cause", "ranked_by")},
        **{key: found.get(key) for key in _FIGURES},
        **dict(zip(BANDS, found.get("target_by_band", [None] * len(BANDS)), strict=True)),
        "finite_held_out_loss": finite.get("held_out_loss"),
        "finite_low": finite.get("low", {}).get("held_out_loss"),
        "finite_high": finite.get("high", {}).get("held_out_loss"),
        "run": next(iter(variant["runs"]), None),
    }


def _notes(results: list[Facts], screened: bool) -> list[str]:
    notes = []
    if not screened and any("optimizer" in found["kernels"] for found in results):
        notes.append("A variant with no network can have no pilot, so none is ranked by one.")
    if len({found["points"] for found in results}) > 1:
        notes.append("The variants state different training points, which counts in the ranking.")
    if not screened and len({tuple(found["weights"].items()) for found in results}) > 1:
        notes.append("The variants' weights differ, so all are judged under their geometric mean.")
    if listed := sorted({name for found in results for name in found["listed_points"]}):
        notes.append(f"No points are held out for {', '.join(listed)}, whose points are given.")
    if not screened and any(found["start"] != "zero" for found in results):
        notes.append(
            "Where the problem is nonlinear, or zero solves it, the prediction starts from the "
            "initial network, so its size counts too."
        )
    return notes


def _plateau_notes(ranked: list[dict[str, Any]]) -> list[str]:
    forecasts = [v["kernels"]["optimizer"] for v in ranked if v["ranked_by"] == "optimizer"]
    count = sum(found["held_out_loss"] > _STUCK for found in forecasts)
    if count < 2:
        return []
    return [
        f"{count} of the variants are forecast to do hardly better than the zero function. Their "
        "order says little, since a pilot cannot tell which network will leave such a plateau."
    ]
