"""The sentences that open a summary: the verdict, the error, its causes and what to do next."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Summary = Mapping[str, Any]
Lines = list[tuple[str, str]]  # each is a label, and the text that stands beside it

_NOTABLE = 0.1  # the share of a field's error from which the part that its data cause is named


def figure(value: float | None, digits: int = 3) -> str:
    """A number to so many significant digits."""
    return "n/a" if value is None else f"{value:.{digits}g}"


def opening(summary: Summary) -> Lines:
    """The verdict, its causes and remedies, and the errors."""
    lines = []
    diagnosis = summary.get("diagnosis")
    if diagnosis:
        lines.append(("Verdict", _verdict(diagnosis)))
        has_own_advice = summary.get("cure") and diagnosis["verdict"] == "failure"
        if diagnosis.get("to_settle") and not has_own_advice:
            lines.append(("Next", diagnosis["to_settle"]))
        if (summary["training"] or {}).get("pilot") and not diagnosis.get("forecast_steps"):
            lines.append(("Caution", "That is of the pilot alone, and not of the full budget."))
    for finding in summary.get("findings", []):
        told = (f"{finding['kind']}.", finding.get("heading"), finding["evidence"])
        lines += [("Cause", " ".join(filter(None, told))), ("Remedy", finding["remedy"])]
    lines += [("Tried", _trial(trial)) for trial in summary.get("remedies") or []]
    if diagnosis:
        lines += _parts(diagnosis)
    if summary.get("error"):
        lines.append(("Error", _error(summary["error"])))
    return lines


def span(ends: Sequence[float | None] | None, least_digits: int = 2) -> str:
    """A range in brackets, to follow the figure that it belongs to."""
    if not ends or ends[0] is None or (ends[1] is None and not ends[0]):
        return " (not confirmed)"
    low, high = ends
    if high is None:
        return f" (at least {low:.2g}, with no upper bound)"
    digits = next((n for n in (2, 3) if f"{low:.{n}g}" != f"{high:.{n}g}"), 4)
    digits = max(digits, least_digits)
    return f" ({low:.{digits}g} to {high:.{digits}g})"


def _digits_for(ends: Sequence[float | None] | None) -> int:
    """So many significant digits that rounding moves an end by a twentieth of the width at most."""
    low, high = ends or (None, None)
    if low is None or high is None or not low < high:
        return 3
    first, width = (math.floor(math.log10(x)) for x in (max(-low, high), high - low))
    return min(max(first - width + 2, 3), 8)


def _verdict(diagnosis: Summary) -> str:
    text = diagnosis["verdict"]
    error, ends = diagnosis["estimated_error"], diagnosis.get("error_range")
    if left := diagnosis.get("forecast_steps"):
        text += f" is forecast after the other {left:,} steps"
    judged = diagnosis.get("judged") or []
    if len(diagnosis.get("fields") or {}) > 1 and judged:
        text += _worst_field(diagnosis["fields"], judged)
    elif error is not None and (ends != [0, None] or text.startswith("unknown")):
        told = span(ends) if ends or not diagnosis.get("resolved") else ""
        text += f", with a relative error of about {error:.2g}{told}"
    elif error is None and diagnosis.get("present_absolute_error") is not None:
        text += f"; the absolute error is about {diagnosis['present_absolute_error']:.2g}"
    return f"{text}. {diagnosis.get('reason') or ''}".strip()


def _worst_field(fields: Summary, judged: Sequence[str]) -> str:
    """A clause on the error of the judged field that has the worst verdict."""

    def told(name: str) -> tuple[float | None, Any]:
        one = fields[name]
        if "forecast_error" in one:
            return one["forecast_error"], one["forecast_range"]
        return one["error"], one["error_range"]

    def badness(name: str) -> tuple[int, float]:
        return ("success", "unknown", "failure").index(fields[name]["verdict"]), told(name)[0] or 0

    name = max(judged, key=badness)
    error, ends = told(name)
    if error is None or (ends == [0, None] and fields[name]["verdict"] == "failure"):
        return ""
    which = f"{name}, the worst field" if len(judged) > 1 else name
    return f", with a relative error of about {error:.2g}{span(ends)} in {which}"


def _field(name: str, one: Summary, judged: Sequence[str]) -> str:
    text = f"{name} {figure(one['error'])}"
    if one["error"] is not None:
        text += span(one["error_range"])
    if "verdict" in one and "forecast_error" not in one:
        text += f", {one['verdict']}"
    return text if name in judged else f"{text}, not judged"


def _parts(diagnosis: Summary) -> Lines:
    """The lines on each field and each unknown of the network as it stands."""
    lines = []
    fields = diagnosis.get("fields") or {}
    bounded = any(one["error_range"] != [0, None] for one in fields.values())
    if len(fields) > 1 and (bounded or diagnosis["error_range"] != [0, None]):
        judged = diagnosis.get("judged") or list(fields)
        each = (_field(name, one, judged) for name, one in fields.items())
        lines.append(("Fields", f"Estimated errors: {'; '.join(each)}."))
    lines += [("Note", one["note"]) for one in fields.values() if one.get("note")]
    for name, one in (diagnosis.get("unknowns") or {}).items():
        digits = _digits_for(one["range"])
        told = f"{name} is {figure(one['value'], digits)}"
        if one["estimate"] is not None:
            told += f"; the terms ask for {one['estimate']:.{digits}g}{span(one['range'], digits)}"
        lines.append(("Unknown", f"{told}."))
    for name, one in (diagnosis.get("parameters") or {}).items():
        if diagnosis["error_range"] != [0, None]:
            lines.append(("Parameter", _parameter(name, one, diagnosis)))
    if noise := {name: size for name, size in (diagnosis.get("noise") or {}).items() if size}:
        told = " and ".join(f"{size:.2g} in {name}" for name, size in noise.items())
        lines.append(("Noise", f"About {told}, which the ranges include."))
    for name, one in fields.items():
        if (one.get("error_from_data") or 0) > _NOTABLE * (one["error"] or math.inf):
            lines.append(("Data", _by_source(name, one)))
    if distances := diagnosis.get("other_solutions"):
        lines.append(("Caution", _other_solutions(distances)))
    return lines


def _by_source(name: str, field: Summary) -> str:
    removable = field["error_from_training"]
    gain = (
        f"is expected to remove an error of {removable:.2g}" if removable else "would gain nothing"
    )
    return (
        f"More training {gain} in {name}. "
        f"About {field['error_from_data']:.2g} would be left, which only more data would remove."
    )


def _other_solutions(distances: Sequence[float]) -> str:
    count = "Another solution meets" if len(distances) == 1 else f"{len(distances)} others meet"
    apart = " and ".join(f"{distance:.2g}" for distance in distances)
    return (
        f"The problem has more than one solution, and the verdict is about the nearest. {count} "
        f"every term too, at a relative distance of {apart}."
    )


def _parameter(name: str, one: Summary, diagnosis: Summary) -> str:
    errors = [error for error in one["error"] if error is not None]
    low, high = one["worst"]
    which = "error" if diagnosis["resolved"] else "unconfirmed error"
    if diagnosis["forecast_steps"]:
        which += f" at step {diagnosis['at_step']:,}"
    is_over = min(errors) < diagnosis["target"] < max(errors)
    over = ", where it is above the target" if is_over else ""
    return (
        f"Along {name}, the {which} runs from {min(errors):.2g} to {max(errors):.2g}. "
        f"It is worst for {name} from {low:.4g} to {high:.4g}{over}."
    )


def _error(error: Summary) -> str:
    text = f"Relative L2 {figure(error['relative_l2'])}"
    zero = ""
    if error["relative_l2"] is None and error.get("absolute_l2") is not None:
        text = f"Absolute {figure(error['absolute_l2'])} (root mean square)"
        zero = " That solution is zero, so there is no relative error."
    fields = error.get("by_field", {})
    if len(fields) > 1:
        text += f" ({', '.join(f'{name} {figure(one)}' for name, one in fields.items())})"
    text += f", largest {figure(error['max'])}"
    return f"{text}, against the exact solution away from the training points.{zero}"


def _trial(trial: Summary) -> str:
    name = "The original" if trial["remedy"] == "none" else f"The {trial['remedy']} remedy"
    verdict = {None: "", True: " It helped.", False: " It did not help."}[trial["helped"]]
    if trial["status"] != "finished":
        cause = f": {trial['cause'].rstrip('.')}" if trial.get("cause") else ""
        return f"{name} {trial['status']}{cause}.{verdict}"
    key = "estimated_error" if trial["error"] is None else "error"
    text = f"{name} ended with an {key.replace('_', ' ')} of {figure(trial[key])}"
    if others := trial.get("by_seed", [])[1:]:
        text += f", and with other seeds {' and '.join(map(figure, others))}"
    return f"{text}.{verdict}"
