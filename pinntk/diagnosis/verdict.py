"""Success, failure or unknown: what the ranges say of the target, why, and what would settle it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pinntk.diagnosis.ranges import Range

_MOSTLY = 1.5  # times the target, for the geometric middle of a range
_REFERENCE = (
    "Train another seed with more points and compare the two, or state a reference in [exact]."
)


class Verdict(NamedTuple):
    name: str
    reason: str
    settle: str | None = None


def verdict(
    errors: Range,
    unknowns: Mapping[str, Mapping[str, Any]],
    target: float,
    noisy: bool,
    ahead: bool,
) -> Verdict:
    """`noisy` data make much of the range. With steps `ahead`, only fields are forecast."""
    said = {name: one["error_range"].verdict(target) for name, one in unknowns.items()}
    wrong, vague = ([n for n, v in said.items() if v == kind] for kind in ("failure", "unknown"))
    if errors.verdict(target) == "failure":
        return Verdict("failure", f"The error is above the target of {target:g}.")
    if ahead and np.isfinite(errors.high) and errors.low * errors.high > (_MOSTLY * target) ** 2:
        return Verdict(
            "failure", f"Most of the forecast's range is above the target of {target:g}."
        )
    if wrong and not ahead:
        one = unknowns[wrong[0]]
        asked = f"the terms ask for {one['estimate']:.3g}"
        return Verdict("failure", f"The unknown {wrong[0]} is {one['value']:.3g}, and {asked}.")
    if not np.isfinite(errors.high):
        why = "No second solver could confirm the estimate, so nothing bounds the error from above."
        return Verdict("unknown", why, _REFERENCE)
    more = "Give more data or less noisy data." if noisy else "Train further, or change the target."
    if errors.verdict(target) == "unknown":
        why = f"The {'forecast' if ahead else 'error'}'s range holds the target of {target:g}."
        return Verdict("unknown", why, "Train in full." if ahead else more)
    if wrong or vague:
        why = f"The unknown {(wrong + vague)[0]} is not known to within {target:g}."
        return Verdict("unknown", why, "Train in full." if ahead else more)
    subject = "The error and those of the unknowns are" if unknowns else "The error is"
    return Verdict("success", f"{subject} below the target of {target:g}.")
