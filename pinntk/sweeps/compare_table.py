"""The table of `compare`: a row for each variant, ranked among those that solve its problem."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from pinntk.results.record import Json
from pinntk.results.values import BAND_EDGES, BANDS, VARIANT_FIGURES, cell, label
from pinntk.study.schema import Study
from pinntk.sweeps import compare_notes, names
from pinntk.sweeps.problems import problem_numbers, statement_of
from pinntk.sweeps.ranking import Score, places
from pinntk.sweeps.scores import FIGURES, OF_FIRST_SEED, Facts, Seeds

_NO_LOSS = "There is no loss to lower: zero meets every term, or the loss is not finite."


@dataclasses.dataclass(frozen=True)
class _Variant:
    """A variant's `entry` in the summary, which is filled in as it is ranked, and its `seeds`."""

    entry: Json
    seeds: Seeds
    study: Study

    def score(self, by: str, step: int | None = None) -> Score:
        return self.seeds.score(self.entry["ranked_by"], by, step)


class CompareTable:
    """The table of a comparison of variants that have these `studies`, or None if invalid."""

    def __init__(self, studies: Sequence[Study | None], precision: str) -> None:
        self._studies = studies
        self._statements = [statement_of(study) if study else None for study in studies]
        self._problem_numbers = problem_numbers(self._statements)
        self._round_off = 1e-6 if precision == "float64" else 1e-3

    def of(self, runs: Sequence[Facts]) -> Json:
        """The table of these runs, with the ranking of each problem and the notes on that.

        Each run has its `variant`, `values`, `seed` and `run`, and its `figures` or a `fault`.
        """
        grouped = itertools.groupby(runs, lambda run: run["variant"])
        by_variant = {number: list(group) for number, group in grouped}
        values = self._short_values(by_variant)
        by_problem = collections.defaultdict(list)
        for number in by_variant:
            by_problem[self._problem_numbers[number]].append(number)
        invalid = by_problem.pop(None, [])

        problems: list[Json] = []
        entries = []
        titles = names.problem_names([[values[n] for n in some] for some in by_problem.values()])
        for title, numbers in zip(titles, by_problem.values(), strict=True):
            variants = self._variants({number: by_variant[number] for number in numbers})
            short = names.variant_names([values[number] for number in numbers])
            for variant, name in zip(variants, short, strict=True):
                variant.entry.update(problem=title, name=name)
            problem = self._ranked(variants)
            problem["notes"] += compare_notes.of_statements([self._statements[n] for n in numbers])
            problems.append({"name": title} | problem)
            entries += _in_order(variants)
        for number in invalid:
            (name,) = names.variant_names([values[number]])
            entries.append(_entry(by_variant[number], Seeds([], {})) | {"name": name})

        is_on_score = {problem["ranked_on"] for problem in problems} == {"score"}
        return {
            "table": [_row(entry) for entry in entries],
            "ranking": [one for problem in problems for one in problem["ranking"]],
            "ranked_on": "score" if is_on_score else "held_out_loss",
            "problems": problems,
            "variants": entries,
            "band_edges": BAND_EDGES,
            "held_out_weights": _agreed([problem["held_out_weights"] for problem in problems]),
            "notes": compare_notes.of_all(problems),
        }

    def _short_values(self, by_variant: Mapping[int, list[Facts]]) -> dict[int, names.Values]:
        values = [runs[0]["values"] for runs in by_variant.values()]
        titles = [getattr(self._studies[number], "title", None) for number in by_variant]
        return dict(zip(by_variant, names.with_short_studies(values, titles), strict=True))

    def _variants(self, by_variant: Mapping[int, list[Facts]]) -> list[_Variant]:
        """The variants of one problem, under common weights.

        An ansatz changes the loss of a network that gives zero. So a variant that has one takes the
        reference of a variant without, or else that of the first.
        """
        results = {
            n: [r["figures"] for r in runs if r["figures"]] for n, runs in by_variant.items()
        }
        weights = _common_weights([run for runs in results.values() for run in runs])
        ansatz = {number: getattr(self._statements[number], "ansatz", None) for number in results}
        finished = [number for number in results if results[number]]
        first = min(finished, key=lambda number: bool(ansatz[number]), default=None)
        variants = []
        for number, runs in by_variant.items():
            reference = None
            if first is not None and ansatz[number] != ansatz[first]:
                reference = results[first][0]["reference"]
            seeds = Seeds(results[number], weights, reference)
            study = self._studies[number]
            assert study is not None
            variants.append(_Variant(_entry(runs, seeds), seeds, study))
        return variants

    def _ranked(self, variants: list[_Variant]) -> Json:
        """Ranks the variants of one problem in their entries, and returns the problem's entry."""
        finished = [one for one in variants if one.entry["status"] == "finished"]
        piloted = bool(finished) and all("optimizer" in one.entry["kernels"] for one in finished)
        _choose_kernels(variants, finished, piloted)
        has_errors = piloted and all(np.isfinite(one.score("score").median) for one in finished)
        by = "score" if has_errors else "held_out_loss"
        for variant in finished:
            if not np.isfinite(variant.score(by).median):
                variant.entry.update(status="unranked", cause=_NO_LOSS)
        ranked = [one for one in finished if one.entry["status"] == "finished"]
        self._place(ranked, [one.score(by) for one in ranked], "")

        # The cheapest training sets the work, so that no variant is judged beyond its own steps.
        costed = [one for one in ranked if one.seeds.work]
        work = min((one.seeds.work for one in costed), default=0)
        for variant in costed:
            variant.entry["steps_at_equal_work"] = variant.seeds.steps_within(work)
        costed = [one for one in costed if one.entry["steps_at_equal_work"]]
        scores = [one.score(by, one.entry["steps_at_equal_work"]) for one in costed]
        costed = [one for one, at in zip(costed, scores, strict=True) if np.isfinite(at.median)]
        self._place(costed, [at for at in scores if np.isfinite(at.median)], "_at_equal_work")

        results = [run for variant in variants for run in variant.seeds.runs]
        notes = compare_notes.of_problem(results, [one.entry for one in ranked], piloted)
        if not piloted:
            notes += compare_notes.of_batches([one.study for one in ranked])
        cut_short = [one.study.training for one in costed if one.seeds.work > work]
        return {
            "ranking": [entry["label"] for entry in _in_order(ranked)],
            "ranking_at_equal_work": [e["label"] for e in _in_order(costed, "_at_equal_work")],
            "ranked_on": by,
            "work": work or None,
            "held_out_weights": variants[0].seeds.weights,
            "notes": notes + compare_notes.of_schedules(cut_short),
        }

    def _place(self, variants: list[_Variant], scores: list[Score], suffix: str) -> None:
        """Enters each variant's place, score and scatter, under keys that have this `suffix`."""
        for variant, score, place in zip(
            variants, scores, places(scores, self._round_off), strict=True
        ):
            keys = (f"score{suffix}", f"score{suffix}_low", f"score{suffix}_high")
            variant.entry.update(zip(keys, score, strict=True))
            variant.entry[f"ranking{suffix}"] = place


def _in_order(variants: list[_Variant], suffix: str = "") -> list[Json]:
    """The variants' entries, best first, and those that have no place last."""

    def score(entry: Json) -> float:
        return entry[f"score{suffix}"] if entry[f"ranking{suffix}"] else np.inf

    return sorted((variant.entry for variant in variants), key=score)


def _common_weights(results: list[Facts]) -> dict[str, float]:
    """The geometric mean of each term's weights, so that no variant wins by lowering one."""
    stated = collections.defaultdict(list)
    for found in results:
        for name, weight in found["weights"].items():
            stated[name].append(weight)
    return {name: float(np.exp(np.log(values).mean())) for name, values in stated.items()}


def _agreed(weights: list[Mapping[str, float]]) -> dict[str, float | None]:
    """Each term's weight in all problems that have the term, or None where they differ."""
    agreed: dict[str, float | None] = {}
    for name, weight in itertools.chain.from_iterable(one.items() for one in weights):
        agreed[name] = weight if agreed.get(name, weight) == weight else None
    return agreed


def _entry(runs: list[Facts], seeds: Seeds) -> Json:
    """The entry of one variant before it is ranked."""
    fault = next((run["fault"] for run in runs if run["fault"]), None)
    objection = next((found["objection"] for found in seeds.runs if found["objection"]), None)
    first = seeds.runs[0] if seeds.runs else {}
    return {
        "label": label(runs[0]["values"]),
        "values": runs[0]["values"],
        "status": "failed" if fault else "unranked" if objection else "finished",
        "cause": fault or objection or None,
        **dict.fromkeys(["problem", "ranking", "ranked_by", *VARIANT_FIGURES]),
        "parameter_count": first.get("parameter_count"),
        "step_cost": round(seeds.work / seeds.steps) if first and seeds.work else None,
        "runs": [run["run"] for run in runs if run["figures"]],
        **{key: first.get(key) for key in OF_FIRST_SEED},
        "kernels": seeds.kernels(),
    }


def _choose_kernels(variants: list[_Variant], finished: list[_Variant], piloted: bool) -> None:
    """Enters the kernel by which each variant is ranked, and the figures of its initial K."""
    # Only a finite network knows its width, and only it is there for every model.
    widths = {tuple(run["width"]) for variant in variants for run in variant.seeds.runs} - {()}
    has_limits = all({"prior", "infinite"} & one.entry["kernels"].keys() for one in finished)
    order = ["finite", "prior", "infinite"]
    if piloted:
        order.insert(0, "optimizer")
    elif has_limits and len(widths) < 2:
        order = ["prior", "infinite", "finite"]
    for variant in variants:
        name = next((name for name in order if name in variant.entry["kernels"]), None)
        variant.entry["ranked_by"] = name
        initial = "finite" if name in (None, "optimizer") else name
        variant.entry.update(variant.seeds.conditioning(str(initial)))


def _row(entry: Facts) -> Json:
    found = entry["kernels"].get(entry["ranked_by"], {})
    finite = entry["kernels"].get("finite", {})
    return {
        **{key: cell(value) for key, value in entry["values"].items()},
        **{key: entry[key] for key in ("problem", "ranking", "status", "cause", "ranked_by")},
        **{key: entry[key] for key in VARIANT_FIGURES},
        **{key: found.get(key) for key in FIGURES if key != "score"},
        **dict(zip(BANDS, found.get("target_by_band", [None] * len(BANDS)), strict=True)),
        "finite_held_out_loss": finite.get("held_out_loss"),
        "finite_low": finite.get("low", {}).get("held_out_loss"),
        "finite_high": finite.get("high", {}).get("held_out_loss"),
        "run": next(iter(entry["runs"]), None),
    }
