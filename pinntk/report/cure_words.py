"""The story of a cure: what was wrong, what was tried and why, and what worked."""

from pinntk.report.verdict_words import Lines, Summary, figure
from pinntk.results.data_limit import is_limited_by_data
from pinntk.results.flags import set_flags


def story(summary: Summary) -> Lines:
    """The sentences that open a cure's summary. Other results have none."""
    cure = summary.get("cure")
    if not cure:
        return []
    trials, target = cure["trials"], cure["target"]
    count = "1 trial" if len(trials) == 1 else f"{len(trials)} trials"
    took = f"{count} in {cure['seconds']:.0f} s"
    if cure["faults"]:
        fault = cure["faults"][0]
        told = f"Stopped: the problem itself is at fault. {fault['heading']} {fault['evidence']}"
        return [("Cure", told), ("Next", fault["remedy"])]
    how = "was reached" if cure["reached"] else "was not reached"
    lines = [("Cure", f"The target of {target:g} {how}, after {took}.")]
    if trials[0]["reason"].startswith("Your model"):
        return lines + _of_own_model(summary)
    if cure["best"] and trials[0]["reason"].startswith("The study as it is"):
        first = trials[0]
        wrong = " ".join(f"{one['heading']} ({one['kind']})" for one in first["findings"])
        if first["status"] == "finished":
            ended = f"an error of about {figure(first['estimated_error'])}"
        else:
            ended = f"a run that {first['status']}"
        lines.append(("Before", f"{first['reason'].rstrip('.')}: {ended}. {wrong}".strip()))
    if cure["overrides"]:
        lines.append(("Changed", set_flags(cure["overrides"])))
    diagnosis = summary.get("diagnosis") or {}
    if not cure["reached"] and not _is_limited_by_data(diagnosis):
        bounded = diagnosis.get("error_range", [0, None])[1] is not None
        more = "Give it more --minutes. Start from cured.toml to keep what was found."
        lines.append(("Next", more if bounded else f"{more} Its error is only an estimate."))
    return lines


def _of_own_model(summary: Summary) -> Lines:
    """What has become of the user's weights, what limits them, and how to get them back."""
    cure = summary["cure"]
    before = figure(cure["trials"][0]["estimated_error"])
    if cure["best"]:
        lines = [("Before", f"Your model had an error of about {before}.")]
        steps = [
            "For the new weights, call load_into(model) on this result or on pinntk.load(DIR)."
        ]
    else:
        lines, steps = (
            [("Weights", "None were found that are surely better, so yours are kept.")],
            [],
        )
    if limit := cure.get("limit"):
        what = "precision" if limit["kind"] == "precision" else "network itself"
        lines.append(("Limit", f"Your {what} is the limit. {limit['evidence']} {limit['remedy']}"))
    elif not cure["reached"] and cure["seconds"] > 0.75 * 60 * cure["minutes"]:
        steps.append("To go further, cure the model again, with more minutes.")
    return [*lines, ("Next", " ".join(steps))] if steps else lines


def _is_limited_by_data(diagnosis: Summary) -> bool:
    """Whether the verdict asks for better data, which would gain more than longer training."""
    return diagnosis.get("verdict") == "unknown" and is_limited_by_data(diagnosis)


def trial_table(cure: Summary, in_full: bool = True) -> list[list[str]]:
    """The headings, and a row for each trial. The changes are listed only `in_full`."""
    rows = [["trial", "from", "why", "change", "seconds", "error", "outcome"]]
    for number, trial in enumerate(cure["trials"]):
        error = figure(trial["estimated_error"])
        if trial["error_range"] is not None and trial["error_range"][1] is None:
            error += "?"
        if trial["other_seed"] is not None:
            error += f" and {figure(trial['other_seed'])}"
        if trial["status"] == "finished":
            outcome = {None: "", True: "helped", False: "no sure gain"}[trial["helped"]]
        else:
            outcome = trial["cause"] or trial["status"]
        if number == cure["best"]:
            outcome = f"{outcome}, kept" if outcome else "kept"
        rows.append(
            [
                str(number + 1),
                "" if trial["parent"] is None else str(trial["parent"] + 1),
                trial["reason"],
                set_flags(trial["changes"]),
                f"{trial['seconds']:.0f}",
                error,
                outcome,
            ]
        )
    return rows if in_full else [row[:3] + row[4:] for row in rows]
