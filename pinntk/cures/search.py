"""The search of a cure: diagnose the best trial, try what may help, and train the winner on.

Steps follow from `costs`, and not from the clock, so that a study gets the same trials on any
machine until its time runs short.
"""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

from pinntk.cures import costs, moves, overrides
from pinntk.cures.moves import Move
from pinntk.cures.runner import TrialRunner, is_fault
from pinntk.errors import InputError
from pinntk.jobs.trial import GAIN, SURE_GAIN, comparable, has_helped, with_other_seed
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment

_log = logging.getLogger(__name__)

_FIRST, _SHORT = 1 / 100, 1 / 12  # of the time, for the study as it is and for a trial's steps
_EXPLORING = 0.7  # of the time
_NEAR, _ON_COURSE = 10.0, 0.1  # times the target, and an error that more steps tend to lower
_CHEAP = 1 / 200  # of the time, for the steps of a trial that can have a second seed
_LONGER = 3.0
_COMPILING = 10.0  # seconds
_MOST_TRIALS = 60
_MENDED_FIRST = ("not-finite", "point-source")  # causes beside which nothing else helps


@dataclasses.dataclass(eq=False)
class Trial:
    """One set-up that the search has trained.

    Attributes:
        reason: why it was tried, in a sentence for the report.
        outcome: how it ended, as `TrialRunner.outcome` gives it.
        parent: the trial that it was made from.
        forecast: the error that a kernel predicted for it, if any did.
        longer: whether it is only its parent with more steps.
        helped: whether it beat the best trial before it by more than chance.
        other_seed: the outcome of the same set-up with a second seed, if that was trained.
    """

    experiment: Experiment
    reason: str
    outcome: Json
    parent: "Trial | None" = None
    forecast: float | None = None
    longer: bool = False
    helped: bool | None = None
    other_seed: Json | None = None
    findings: list[Json] | None = None

    @property
    def score(self) -> float:
        return comparable(self.outcome["score"])

    def follows(self, other: "Trial") -> bool:
        """Whether this trial is `other`, or descends from it."""
        return self is other or bool(self.parent and self.parent.follows(other))


@dataclasses.dataclass
class Search:
    """The search for a set-up that reaches the target, within a `budget` of seconds.

    It calls `keep` whenever it has a new `best` trial. It ends early if the target is `reached`, or
    if the problem has `faults` that no training can mend.
    """

    runner: TrialRunner
    budget: float
    keep: Callable[[], None]

    def __post_init__(self) -> None:
        self.trials, self.faults = list[Trial](), list[Json]()
        self.best: Trial | None = None
        self.reached, self._tried = False, set[str]()

    @property
    def target(self) -> float:
        return self.runner.original.study.target

    @property
    def reserve(self) -> float:
        """The seconds that are kept back for the result and its report."""
        return min(self.budget / 4, 10 + self.budget / 20)

    def run(self) -> None:
        """Tries the study as it is, and then improves on the best trial while it can."""
        original = self.runner.original
        self.faults = self.runner.faults()
        whole = costs.seconds(original) <= _SHORT * self.budget and not self.faults
        first = original if whole else costs.within(original, _FIRST * self.budget)
        self._try(first, "The study as it is" + ("." if first is original else ", cut short."))
        while not self._done():
            if not ((self._promising() and self._longer()) or self._explore() or self._longer()):
                break

    def _promising(self) -> bool:
        """Whether more steps are the first thing to try."""
        best = self.best
        assert best
        if best.outcome.get("overfitted") and best.score > _NEAR * self.target:
            return False
        if best.longer and best.parent:
            return best.parent.score / best.score > min(_LONGER, best.score / self.target)
        return best.score < (_ON_COURSE if best.parent else min(_NEAR * self.target, _ON_COURSE))

    def _done(self) -> bool:
        return self.reached or bool(self.faults) or len(self.trials) >= _MOST_TRIALS

    def _left(self, key: str) -> float:
        """The seconds that were left for trials when this was first asked."""
        return float(
            self.runner.once(key, lambda: self.budget - self.reserve - self.runner.seconds)
        )

    def _affordable(self, seconds: float) -> float:
        """The nominal cost of the steps that a trial can take in so many real `seconds`.

        The speed of this machine is taken from the costliest of the last three trials.
        """
        done = [t for t in self.trials if "training_seconds" in t.outcome and not t.longer][-3:]
        cost, training, judging = 1.0, 1.0, 0.0
        if done:
            costliest = max(done, key=lambda trial: costs.seconds(trial.experiment))
            cost = max(costs.seconds(costliest.experiment), 1)
            training = costliest.outcome["training_seconds"]
            judging = min(t.outcome["seconds"] - t.outcome["training_seconds"] for t in done)
        judging = min(judging, self.budget / 10)  # the first trial also solves the problem
        compiling = min(training / 3, _COMPILING)
        return float((seconds - 1.5 * judging - compiling) * cost / max(training - compiling, 0.1))

    def _explore(self) -> bool:
        """Tries moves until one helps."""
        for parent, move in self._moves():
            left = self._left(f"left {len(self.trials)}")
            stuck = self.best is None or self.best.score > 0.3 or not self._can_go_on()
            room = self._affordable(left if stuck else left - (1 - _EXPLORING) * self.budget)
            try:
                experiment = parent.experiment.replace(
                    overrides.permitted(move.overrides, parent.experiment)
                )
                allowed = max(_SHORT * self.budget, 2.5 * costs.seconds(parent.experiment))
                experiment = costs.within(experiment, allowed)
                if (key := self.runner.key(experiment)) in self._tried:
                    continue
                if costs.seconds(experiment) > 3 * room:
                    continue
                experiment = costs.within(experiment, room)
                experiment.require_room_to_train()
            except InputError:  # it makes no sense for this problem
                continue
            self._tried.add(key)
            if (
                self._try(experiment, move.reason, parent, move.forecast) is self.best
                or self._done()
            ):
                return True
        return False

    def _moves(self) -> Iterator[tuple[Trial, Move]]:
        """The changes to try, each with the trial to make it on, with the most promising first.

        A recipe that has not lost clearly is built on first, since it can gain the most.
        """
        best, first = self.best, self.trials[0]
        assert best
        if best is first:
            findings = self._diagnosed(first)
            urgent = [finding for finding in findings if finding["cause"] in _MENDED_FIRST]
            if not self._done():
                yield from ((first, move) for move in moves.remedies(urgent))
        # All else builds on a start that can be trained.
        first = next((t for t in self.trials if t.outcome["status"] != "failed"), first)
        recipe = moves.recipe(first.experiment)
        if best is first:
            for move in moves.remedies(self._diagnosed(first)):
                if move.forecast is not None and move.forecast < self.target:
                    yield first, move
        if self._done():
            return
        yield first, recipe
        strong = next((trial for trial in self.trials if trial.reason == recipe.reason), None)
        rival = strong and strong.score < SURE_GAIN * best.score and not best.follows(strong)
        for parent in [strong, best] if strong and rival else [best]:
            if self._left(f"left {len(self.trials)}") < self.budget / 10:
                return
            listed = moves.remedies(self._diagnosed(parent))
            if self._done():
                return
            usual = moves.usual(
                parent.experiment, parent.score, parent.outcome.get("overfitted", [])
            )
            # A forecast of failure is a reason to try a remedy late.
            hopeful = [m for m in listed if m.forecast is None or m.forecast < parent.score / GAIN]
            late = [move for move in listed if move not in hopeful]
            yield from ((parent, move) for move in [*hopeful, *usual, *late])

    def _can_go_on(self) -> bool:
        """Whether more steps may still help the best trial."""
        best = self.best
        spent = any(best in (t, t.parent) and t.longer and not t.helped for t in self.trials)
        return bool(best and best.score < math.inf and not (spent or best.outcome["stalled"]))

    def _longer(self) -> bool:
        """Gives the best trial more steps, if there is time. Returns whether it did."""
        best = self.best
        if not best or not self._can_go_on():
            return False
        follows = _follows_on(best.experiment)
        room = self._affordable(self._left(f"left {len(self.trials)}"))
        if follows:  # so only the new steps of the last stage are paid for
            last = list(best.experiment.study.training.stages.values())[-1]
            cost = last.steps * costs.step_seconds(best.experiment, last)
            most, least, two_rounds = room / max(cost, 1e-9) + 1, 1.2, _LONGER**1.5
        else:
            cost = costs.seconds(best.experiment)
            most, least, two_rounds = room / max(cost, 1e-9), 1.5, _LONGER**2 + _LONGER
        # What would leave too little for another round takes all the time.
        factor = _LONGER if most > two_rounds else most
        if factor < least:
            return False
        try:
            experiment = costs.scaled(best.experiment, factor, follows)
        except InputError:
            return False
        if self.runner.key(experiment) in self._tried:
            return False
        self._try(experiment, "The best so far, with more steps.", best, longer=True)
        return True

    def _try(
        self,
        experiment: Experiment,
        reason: str,
        parent: Trial | None = None,
        forecast: float | None = None,
        longer: bool = False,
    ) -> Trial:
        """Runs one trial, and makes it the best if it is."""
        _log.info("Trial %d. %s", len(self.trials) + 1, reason)
        self._tried.add(self.runner.key(experiment))
        shorter = (
            parent.experiment if parent and longer and _follows_on(parent.experiment) else None
        )
        trial = Trial(
            experiment, reason, self.runner.outcome(experiment, shorter), parent, forecast, longer
        )
        self.trials.append(trial)
        error = trial.outcome["estimated_error"]
        _log.info("  %s", trial.outcome["status"] if error is None else f"error {error:.2g}")
        if (trial.outcome.get("bound") or math.inf) < self.target:
            self._diagnosed(trial)
            self.reached = self.runner.diagnosis(experiment, 0)["verdict"] == "success"
        if self.best:
            trial.helped = self._beats(trial, self.best)
        lower = self.best and trial.score * (1 if longer else GAIN) < self.best.score
        if not self.best or trial.helped or (lower and not trial.other_seed) or self.reached:
            self.best = trial
            self.keep()
        return trial

    def _beats(self, trial: Trial, best: Trial) -> bool:
        """Whether `trial` has helped. A longer run of the same set-up needs no second seed."""

        def other_seed() -> float | None:
            if trial.longer or (twin := with_other_seed(trial.experiment)) is None:
                return None
            if self.reached or costs.seconds(trial.experiment) > _CHEAP * self.budget:
                return math.inf  # it is not worth its time, so the gain stays unproven
            trial.other_seed = self.runner.outcome(twin)
            return comparable(trial.other_seed["score"])

        return has_helped(trial.score, best.score, other_seed)

    def _diagnosed(self, trial: Trial) -> list[Any]:
        """The findings on a trial. Those that no training can mend become the `faults`."""
        trial.findings = self.runner.diagnosis(trial.experiment, self.budget / 30)["findings"]
        if not trial.experiment.problem.linear and trial.score > self.target:
            return trial.findings or []  # about a wrong network, a fault is only a suspicion
        self.faults = self.faults or list(filter(is_fault, trial.findings or []))
        return trial.findings or []


def _follows_on(experiment: Experiment) -> bool:
    """Whether a longer last stage would begin with the same steps."""
    settings = experiment.study.training
    last = list(settings.stages.values())[-1]
    steady = last.method.finds_its_steps or (last.decay == 1 and last.schedule != "cosine")
    sought = settings.seeks_its_rate
    timed = last.warmup or last.adaptive or last.pseudo_time
    return bool(steady and not (sought or timed) and settings.windows == 1)
