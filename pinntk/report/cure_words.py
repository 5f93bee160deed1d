"""The story of a cure: what was wrong, what was tried and why, and what worked."""

from pinntk.report.verdict_words import Summary, cause_of, figure
from pinntk.results.flags import set_flags


def story(summary: Summary) -> list[tuple[str, str]]:
    if not (cure := summary.get("cure")):
        return []
    trials, target = cure["trials"], cure["target"]
    took = f"{len(trials)} trial{'s' * (len(trials) != 1)} in {cure['seconds']:.0f} s"
    if cure["faults"]:
        fault = cure["faults"][0]
        told = f"Stopped: the problem itself is at fault. {cause_of(fault)} {fault['evidence']}"
        return [("Cure", told), ("Next", fault["remedy"])]
    how = "was reached" if cure["reached"] else "was not reached"
    lines = [("Cure", f"The target of {target:g} {how}, after {took}.")]
    if cure["best"]:
        first = trials[0]
        wrong = " ".join(f"{cause_of(one)} ({one['kind']})" for one in first["findings"])
        ended = f"an error of about {figure(first['estimated_error'])}"
        ended = ended if first["status"] == "finished" else f"a run that {first['status']}"
        lines.append(("Before", f"{first['reason'].rstrip('.')}: {ended}. {wrong}".strip()))
        lines.append(("Changed", set_flags(cure["overrides"])))
    if not cure["reached"]:
        bounded = (summary.get("diagnosis") or {}).get("error_range", [0, None])[1] is not None
        more = "Give it more --minutes, or go on from cured.toml."
        lines.append(("Next", more if bounded else f"{more} Its error is only an estimate."))
    return lines


def trial_table(cure: Summary, in_full: bool = True) -> list[list[str]]:
    rows = [["trial", "from", "why", "change", "seconds", "error", "outcome"]]
    for number, trial in enumerate(cure["trials"]):
        error = figure(trial["estimated_error"])
        error += "?" * (trial["error_range"] is not None and trial["error_range"][1] is None)
        error += f" and {figure(trial['other_seed'])}" * (trial["other_seed"] is not None)
        outcome = {None: "", True: "helped", False: "no sure gain"}[trial["helped"]]
        outcome = outcome if trial["status"] == "finished" else trial["cause"] or trial["status"]
        rows.append(
            [
                str(number + 1),
                "" if trial["parent"] is None else str(trial["parent"] + 1),
                trial["reason"],
                set_flags(trial["changes"]),
                f"{trial['seconds']:.0f}",
                error,
                ", ".join(filter(None, [outcome, "kept" * (number == cure["best"])])),
            ]
        )
    return rows if in_full else [row[:3] + row[4:] for row in rows]
