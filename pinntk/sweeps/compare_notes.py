"""What a reader of a comparison should know about how the variants of each problem were ranked."""

from collections.abc import Sequence

from pinntk.study.schema import Study
from pinntk.sweeps.problems import Statement
from pinntk.sweeps.scores import Facts
from pinntk.training.description import Training

_STUCK = 0.5  # of the zero function's loss


def of_all(problems: Sequence[Facts]) -> list[str]:
    """The notes of all problems. One that does not hold for every problem names its own."""
    notes = []
    for problem in problems:
        for note in problem["notes"]:
            is_general = all(note in other["notes"] for other in problems)
            notes.append(note if is_general else f"For {problem['name']}: {note}")
    return list(dict.fromkeys(notes))


def of_problem(results: Sequence[Facts], ranked: Sequence[Facts], piloted: bool) -> list[str]:
    """The notes on one problem, from the `results` of its runs and its `ranked` variants."""
    notes = []
    if not piloted and any("optimizer" in found["kernels"] for found in results):
        notes.append("A variant with no network can have no pilot, so none is ranked by one.")
    if len({found["points"] for found in results}) > 1:
        notes.append("The variants state different training points, which counts in the ranking.")
    if not piloted and len({tuple(sorted(found["weights"].items())) for found in results}) > 1:
        notes.append("The variants' weights differ, so all are judged under their geometric mean.")
    if listed := sorted({name for found in results for name in found["listed_points"]}):
        notes.append(f"No points are held out for {', '.join(listed)}, whose points are given.")
    if not piloted and any(found["start"] != "zero" for found in results):
        notes.append(
            "Where the problem is nonlinear, or zero solves it, the prediction starts from the "
            "initial network, so its size counts too."
        )
    if piloted:
        stuck = sum(one["kernels"]["optimizer"]["held_out_loss"] > _STUCK for one in ranked)
        if stuck > 1:
            notes.append(
                f"{stuck} of the variants are forecast to do hardly better than the zero function. "
                "Their order says little, since a pilot cannot tell which network will leave such "
                "a plateau."
            )
    return notes


def of_batches(studies: Sequence[Study]) -> list[str]:
    """The note on variants that are predicted in closed form, if their batches differ."""
    batches = {(one.training.batch, *(t.batch for t in one.terms.values())) for one in studies}
    if len(batches) < 2:
        return []
    return [
        "The closed form leaves out the noise of batches, so they count only by their lower cost, "
        "which flatters small ones at equal work. A sweep trains with them."
    ]


def of_schedules(cut_short: Sequence[Training]) -> list[str]:
    """The note on trainings that equal work cuts short, if any was planned for its whole length."""
    if not any(one.then or one.decay != 1 or one.schedule == "cosine" for one in cut_short):
        return []
    return [
        "At equal work, a costly variant stops partway through its schedule or its stages. One "
        "that is planned for those fewer steps may do better."
    ]


def of_statements(statements: Sequence[Statement | None]) -> list[str]:
    """The note on variants of one problem whose errors are not measured against the same thing."""
    if len({one.exact for one in statements if one}) < 2:
        return []
    return ["The variants do not all state the same exact solution, and each is held to its own."]
