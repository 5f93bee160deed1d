"""The rule that finds a term which has no finite value for the network."""

import contextlib

from pinntk.diagnosis.remedies import changing, gauss_newton
from pinntk.diagnosis.rule import Evidence, Finding, Group, Measurements, Remedy, Rule, Thresholds
from pinntk.diagnosis.undefined_terms import variables_at_fault
from pinntk.errors import InputError
from pinntk.networks.network_set import Overrides
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.training.run import Status

_ADVICE = (
    "Keep the fields where the term is defined: start them there with an [ansatz], or state the "
    "problem in a field that has no bound, such as the logarithm of a positive one."
)
_MOST_NAMED = 4  # operations
_HEAVIER = 100.0


class NotFinite(Rule):
    """Fires if a term or its slope is not finite at the start, or if training leaves its range."""

    heading = "A term has no finite value for this network."
    group = Group.STATEMENT
    explains = frozenset({"unstable-step"})
    needs_failure = False

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        if evidence.status == Status.failed:
            return self._at_start(evidence)
        if evidence.status == Status.diverged and not evidence.in_users_loop:
            return self._in_training(evidence, t)
        return None

    def _at_start(self, evidence: Evidence) -> Finding:
        failing, sentences = evidence.failing_points, list[str]()
        for name, causes in evidence.undefined_at_start.items():
            sentences += causes or [
                f"The term {name}, or its slope, is not finite for the initial network at "
                f"{failing[name]:,} of its points."
            ]
        text = " ".join(list(dict.fromkeys(sentences))[:_MOST_NAMED]) or (
            "The initial network itself, its gradient or the weighted sum of the terms is not "
            "finite."
        )
        return self.finding(text, failing_points=failing)

    def _in_training(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """A loss that falls and then has no value has left a function's range, and not blown up."""
        losses, (steps, rise) = evidence.history.losses, t.blowing_up
        if len(losses) <= steps or losses[-1] > min(losses[0], rise * losses[-steps]):
            return None
        if not evidence.bounded_operations:
            return None
        return self.finding(
            f"The loss had fallen from {losses[0]:.2g} to {losses[-1]:.2g} when it ceased to be "
            f"finite, at step {len(losses):,}. Training has probably left the range in which "
            f"{' or '.join(evidence.bounded_operations[:_MOST_NAMED])} is defined."
        )

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        experiment, steps = run.experiment, run.experiment.plan.pilot_steps
        if run.status == Status.diverged:
            longer = steps + 4 * len(run.history.losses)
            return Remedy(_lasting(experiment, {}, longer), advice=_ADVICE)
        if not run.undefined_at_start:
            return Remedy(
                advice="Check the model's parameters, and the sizes of the inputs and the weights."
            )
        overrides = run.start.overrides(variables_at_fault(experiment, run.failing_points))
        if overrides and not run.in_users_loop:
            overrides = _lasting(experiment, overrides, steps) or overrides
        return Remedy(overrides, advice=_ADVICE)


def _lasting(experiment: Experiment, overrides: Overrides, steps: int) -> Overrides:
    """Adds to `overrides` what keeps a run of so many steps finite. Empty if nothing does.

    Heavier conditions hold the fields in place. Gauss–Newton takes no step that spoils the loss.
    """
    equations = experiment.plan.roles.equations
    heavier = {
        f"terms.{term.name}.weight": float(f"{_HEAVIER * float(term.weight):.2g}")
        for term in experiment.problem.terms
        if equations and term.name not in equations and term.pointwise.linear
    }
    for more in ({}, heavier, heavier | gauss_newton(experiment)):
        tried = overrides | more
        if not changing(tried, experiment.study):
            continue
        with contextlib.suppress(InputError):
            changed = experiment.replace(tried)
            stops = sorted({0, min(steps, changed.study.training.total)})
            if train(changed, stops).outcome == "finished":
                return tried
    return {}
