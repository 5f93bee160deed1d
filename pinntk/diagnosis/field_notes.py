"""The sentences that say how a field is judged, where that is not by its plain relative error."""

import numpy as np

from pinntk.error.accuracy import Accuracy


def field_note(accuracy: Accuracy, field: int) -> str | None:
    """What a reader of this field's error should know, if anything."""
    name, posed, said = accuracy.network.problem.fields[field], accuracy.formulation, []
    counts = posed.support.counts[field]
    if posed.undetermined[0][field]:
        return None if accuracy.judged[field] else f"The terms do not determine {name}."
    if posed.levels.shifted[field]:
        names = np.array(posed.problem.box.names)[posed.levels.drifts[field]]
        along = " and ".join("time" if name == "t" else name for name in names)
        level = f"a function of {along}" if along else "a constant"
        said.append(
            f"The terms fix {name} only up to its level: {level} may be added to it. It is judged "
            "up to that level, which an error against an exact solution still includes."
        )
    if posed.support.on_wall[field]:
        said.append(f"Only terms on a wall use {name}, so it is judged on that wall.")
    elif not counts.all():
        said.append(
            f"An equation uses {name} in {counts.mean():.0%} of the domain, and it is judged there."
        )
    if accuracy.scale.zero[field] and accuracy.scale.implied[field]:
        size = accuracy.scale.implied[field] / np.sqrt(counts.sum())
        said.append(
            f"The solution for {name} is zero, so its error is relative to {size:.2g}, the size "
            "that the rest of its equations give it."
        )
    if posed.norm.forbidden is not None:
        said.append(
            f"The terms alone leave {name} open, and the model's own build rules out the other "
            "solutions. It is judged against the one that the model can approach."
        )
    return " ".join(said) or None
