"""A comparison in plain language and small tables, for the terminal and the report."""

from collections.abc import Callable

from pinntk.report.words import KERNELS, Lines, Summary, bounded, figure, short

Titled = tuple[str, list[list[str]]]  # a table's title, and its rows with the headings first

_MOST_PROBLEMS = 8  # whose best variants are named
_MOST_TIED = 4
_STUCK = 0.5  # of the zero function's loss


def variants_of(summary: Summary, problem: Summary) -> list[Summary]:
    """The entries of the variants that solve a problem, best first."""
    return [variant for variant in summary["variants"] if variant["problem"] == problem["name"]]


def piloted(variants: list[Summary]) -> bool:
    """Whether the ranking of these variants is forecast from short trainings, their pilots."""
    return any(one["ranking"] and one["ranked_by"] == "optimizer" for one in variants)


def full_name(summary: Summary, variant: Summary) -> str:
    """A variant's name, with that of its problem if there are several."""
    name, problem = variant["name"], variant["problem"]
    return f"{name} in {problem}" if problem and summary["problems"][1:] else name


def sentences(summary: Summary) -> Lines:
    """The best variants of each problem, and how they were found."""
    ranked = [variant for variant in summary["variants"] if variant["ranking"]]
    if not ranked:
        return []
    problems, lines = summary["problems"], []
    if problems[1:]:
        text = f"The variants solve {len(problems):,} different problems, which are ranked apart."
        lines.append(("Problems", text))
    rivalled = [one for one in problems if not problems[1:] or variants_of(summary, one)[1:]]
    for problem in [one for one in rivalled if one["ranking"]][:_MOST_PROBLEMS]:
        place = f"For {problem['name']}: " if problems[1:] else ""
        lines.append(("Best", place + _best(problem, variants_of(summary, problem))))
    lines.append(("Method", _method(ranked)))
    is_old = "score_curve" not in ranked[0]["kernels"][ranked[0]["ranked_by"]]  # and has no ties
    if rivalled and not is_old:
        lines.append(("Ties", _ties(ranked, len(summary["seeds"]))))
    return lines


def _best(problem: Summary, variants: list[Summary]) -> str:
    best = _first(variants, "ranking")
    found = best[0]["kernels"][best[0]["ranked_by"]]
    if not piloted(variants):
        names = (KERNELS[one["ranked_by"]].lower() for one in variants if one["ranking"])
        kernels = " or ".join(dict.fromkeys(names))
        text = (
            f"{_listed(best)}, with a predicted held-out loss of {figure(found['held_out_loss'])} "
            f"times that of the zero function ({kernels})."
        )
        if found["held_out_loss"] > _STUCK:
            text += " So none is predicted to get far within the step budget."
    elif problem["ranked_on"] == "score":
        error = figure(found["predicted_error"])
        text = f"{_listed(best)}, with a forecast relative error of {error}."
    else:
        loss = figure(found["held_out_loss"])
        text = f"{_listed(best)}, with a forecast held-out loss of {loss}."
    if problem["ranking_at_equal_work"][1:]:
        frugal = _first(variants, "ranking_at_equal_work")
        text += f" At equal work: {'the same' if frugal == best else _listed(frugal)}."
    return text


def _first(variants: list[Summary], ranking: str) -> list[Summary]:
    return [variant for variant in variants if variant[ranking] == 1]


def _listed(tied: list[Summary]) -> str:
    names = "; ".join(variant["name"] for variant in tied[:_MOST_TIED])
    if tied[_MOST_TIED:]:
        names += f" and {len(tied) - _MOST_TIED:,} more"
    return f"{names} (tied)" if tied[1:] else names


def _method(ranked: list[Summary]) -> str:
    if piloted(ranked):
        return (
            "Each run trained for a pilot, and its optimiser's kernel forecast the rest of the "
            "steps. The error and the held-out loss both count in the score. A network can leave "
            "its kernel; a sweep checks by training."
        )
    return (
        "Nothing was trained. Each kernel is frozen and runs at its own stable step, so its size "
        "wins nothing. The score is the held-out loss. A real network can leave its kernel; a "
        "sweep checks by training."
    )


def _ties(ranked: list[Summary], seeds: int) -> str:
    if seeds == 1:
        return "One seed shows no scatter, so a small lead may be luck. Only equal scores are tied."
    if all(variant["score_low"] == variant["score_high"] for variant in ranked):
        return "No score depends on the seed, so only equal scores are tied."
    text = f"Variants share a place if their scatters over the {seeds:,} seeds all overlap."
    if any(variant["ranked_by"] == "infinite" for variant in ranked):
        text += " An infinite-width score is given the relative scatter of the real networks."
    return text


def tables(summary: Summary) -> list[Titled]:
    """The tables of the ranking, of the ranking at equal work, and of the spectra."""
    variants = summary["variants"]
    headings = ["rank", "score", "scatter", "error"]
    found = [("At the stated steps", _table(summary, variants, headings, _at_stated_steps))]
    if costed := [variant for variant in variants if variant["ranking_at_equal_work"]]:
        numbers = {problem["name"]: number for number, problem in enumerate(summary["problems"])}
        costed.sort(key=lambda one: (numbers[one["problem"]], one["score_at_equal_work"]))
        title = "At equal work, that of the cheapest training; a step's cost is in operations"
        headings = ["rank", "score", "steps", "step cost", "parameters"]
        found.append((title, _table(summary, costed, headings, _at_equal_work)))
    if with_kernel := [variant for variant in variants if variant["ranked_by"]]:
        title = (
            "Spectra: the effective rank and the condition number of the initial K, the exponent "
            "of the rates' decay, and the share of the loss at slow rates, under 1e-4"
        )
        headings = ["eff. rank", "condition", "decay", "slow"]
        found.append((title, _table(summary, with_kernel, headings, _of_spectrum)))
    return found


def _table(
    summary: Summary,
    variants: list[Summary],
    headings: list[str],
    cells: Callable[[Summary], list[str]],
) -> list[list[str]]:
    """A row for each variant. If there are several problems, the first of each names its own."""
    if not summary["problems"][1:]:
        return [["variant", *headings], *([short(one["name"]), *cells(one)] for one in variants)]
    rows, before = [["problem", "variant", *headings]], ""
    for variant in variants:
        problem = variant["problem"] or "none"
        rows.append([short(problem) if problem != before else "", short(variant["name"])])
        rows[-1] += cells(variant)
        before = problem
    return rows


def _at_stated_steps(variant: Summary) -> list[str]:
    found = variant["kernels"].get(variant["ranked_by"], {})
    ends = [variant["score_low"], variant["score_high"]]
    has_scatter = None not in ends and ends[0] != ends[1]
    return [
        str(variant["ranking"] or variant["status"]),
        _brief(variant["score"]),
        "–".join(map(_brief, ends)) if has_scatter else "n/a",
        _brief(found.get("predicted_error")),
    ]


def _at_equal_work(variant: Summary) -> list[str]:
    return [
        str(variant["ranking_at_equal_work"]),
        _brief(variant["score_at_equal_work"]),
        f"{variant['steps_at_equal_work']:,}",
        _brief(variant["step_cost"]),
        f"{variant['parameter_count']:,}",
    ]


def _of_spectrum(variant: Summary) -> list[str]:
    found = variant["kernels"][variant["ranked_by"]]
    slow = found["target_by_band"][2:]
    return [
        bounded(variant, "effective_rank"),
        bounded(variant, "condition_number"),
        figure(found["decay_exponent"]),
        "n/a" if None in slow else f"{sum(slow):.0%}",
    ]


def _brief(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2g}"
