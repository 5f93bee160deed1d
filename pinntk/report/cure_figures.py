"""The figure of the errors of a cure's trials."""

import numpy as np

from pinntk.report.style import PALETTE, Drawn, panels
from pinntk.results.files import Stored


def trials(result: Stored) -> Drawn | None:
    """The estimated error of each trial of a cure, against the time spent."""
    cure = result.summary.get("cure")
    if not cure or not any(trial["estimated_error"] for trial in cure["trials"]):
        return None
    figure, (ax,) = panels(1, 3.0)
    listed = cure["trials"]
    times = np.cumsum([trial["seconds"] for trial in listed])
    errors = np.array([trial["estimated_error"] for trial in listed], float)
    for number, trial in enumerate(listed):
        parent = trial["parent"]
        if parent is not None:
            ax.plot(times[[parent, number]], errors[[parent, number]], color="0.8", linewidth=1)
        colour = PALETTE[2] if number == cure["best"] else PALETTE[0] if trial["helped"] else "0.5"
        ax.plot(times[number], errors[number], "o", color=colour, zorder=3)
        ax.annotate(
            str(number + 1), (times[number], errors[number]), (4, 4), textcoords="offset points"
        )
    ax.axhline(cure["target"], color="black", linestyle="--", linewidth=1)
    ax.set(xlabel="seconds in trials", ylabel="estimated error", yscale="log", xlim=(0, None))
    return Drawn(
        figure,
        "Each trial hangs from the one that it changed. Green was kept, blue helped, and grey "
        "gained nothing sure. The dashed line is the target. Trials are ranked by their worst "
        "field or unknown, which need not have the error that is drawn.",
    )
