"""Success, failure or unknown: what the ranges say of the target, why, and what would settle it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pinntk.error.interval import Range
from pinntk.error.thresholds import THRESHOLDS

_WORST_FIRST = ("failure", "unknown", "success")
_REFERENCE = (
    "Train another seed with more points and compare the two, or state a reference in [exact]."
)


class Verdict(NamedTuple):
    """A verdict's `name`, the `reason` for it, and for "unknown" what would `settle` it."""

    name: str
    reason: str
    settle: str | None = None


def field_verdict(
    errors: Range,
    target: float,
    noisy: bool,
    ahead: bool,
    field: str | None = None,
    doubt: str | None = None,
) -> Verdict:
    """The verdict on one field, whose relative error lies in this range.

    `noisy` data make much of the range. With steps `ahead`, the range is a forecast's. The reason
    names the `field`, and the `doubt` for which the estimate is not confirmed, if they are given.
    """
    of = f" of {field}" if field else ""
    if errors.verdict(target) == "failure":
        return Verdict("failure", f"The error{of} is above the target of {target:g}.")
    if noisy and not np.isfinite(errors.high):
        why = f"The data leave so much open that nothing bounds the error{of} from above."
        return Verdict("unknown", why, _more(noisy, ahead=False))
    if not np.isfinite(errors.high):
        why = doubt or "No second solver could confirm the estimate"
        return Verdict("unknown", f"{why}, so nothing bounds the error{of} from above.", _REFERENCE)
    if ahead and errors.low * errors.high > (THRESHOLDS.forecast_failure * target) ** 2:
        why = f"Most of the forecast's range for the error{of} is above the target of {target:g}."
        return Verdict("failure", why)
    if errors.verdict(target) == "unknown":
        subject = (
            f"The forecast's range for the error{of}" if ahead else f"The range of the error{of}"
        )
        return Verdict("unknown", f"{subject} holds the target of {target:g}.", _more(noisy, ahead))
    return Verdict("success", f"The error{of} is below the target of {target:g}.")


def run_verdict(
    fields: Sequence[Verdict],
    unknowns: Mapping[str, Mapping[str, Any]],
    target: float,
    noisy: bool,
    ahead: bool,
    unseen: Collection[str] = (),
) -> Verdict:
    """The worst of the verdicts on the judged `fields` and on the `unknowns`.

    Of equally bad fields the first is reported. With steps `ahead`, the ranges are
    forecasts. The trained values of the `unseen` were not given.
    """
    worst = min(fields, key=lambda one: _WORST_FIRST.index(one.name))
    said = {name: one["error_range"].verdict(target) for name, one in unknowns.items()}
    wrong = [name for name in said if said[name] == "failure"]
    undecided = [name for name in said if said[name] == "unknown"]
    if worst.name == "failure":
        return worst
    if wrong:
        one = unknowns[wrong[0]]
        asked = f"the terms ask for {one['estimate']:.3g}"
        if ahead:
            asked += ", which the other steps are not forecast to reach"
        return Verdict("failure", f"The unknown {wrong[0]} is {one['value']:.3g}, and {asked}.")
    if worst.name == "unknown":
        return worst
    if lacking := [name for name in undecided if name in unseen]:
        why = f"The trained value of {lacking[0]} was not given, and the study's may be its start."
        return Verdict("unknown", why, "Pass it in `unknowns`.")
    if undecided:
        why = f"The unknown {undecided[0]} is not known to within {target:g}."
        return Verdict("unknown", why, _more(noisy, ahead))
    if len(fields) == 1 and not unknowns:
        return worst
    subject = "The error of the field" if len(fields) == 1 else "The error of each judged field"
    if unknowns:
        return Verdict(
            "success", f"{subject} and of each unknown is below the target of {target:g}."
        )
    return Verdict("success", f"{subject} is below the target of {target:g}.")


def _more(noisy: bool, ahead: bool) -> str:
    if ahead:
        return "Train in full."
    return "Give more data or less noisy data." if noisy else "Train further, or change the target."


def without_a_size(field: str | None) -> Verdict:
    """The verdict on a field whose solution is zero, and which nothing else gives a size."""
    if field is None:
        why = "The solution is zero, so no error is relative to it."
        return Verdict("unknown", why, "Judge by the absolute error.")
    why = f"The solution for {field} is zero, and its equations give it no size to compare with."
    settle = f"Judge {field} by its absolute error, and leave it out of `judge`."
    return Verdict("unknown", why, settle)
