"""The search: diagnose the best trial, try short runs of what may help, and train the winner on.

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
from pinntk.cures.trial import Bench, is_fault
from pinntk.errors import InputError
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment

_log = logging.getLogger(__name__)

_FIRST, _SHORT = 1 / 100, 1 / 12  # of the time, for the study as it is and for a trial's steps
_EXPLORING = 0.7  # of the time
_NEAR, _ON_COURSE = 10.0, 0.1  # times the target, and an error that more steps tend to lower
_GAIN, _SURE = 1.5, 10.0  # the least gain that counts, and one that needs no second seed
_CHEAP = 1 / 200  # of the time, for the steps of a trial that can have a second seed
_LONGER = 3.0
_COMPILING = 10.0  # seconds
_MOST_TRIALS = 60
_MENDED_FIRST = ("not-finite", "point-source")  # causes beside which nothing else helps


@dataclasses.dataclass(eq=False)
class Trial:
    """`outcome` is the bench's. It has `helped` if it beat the best before it beyond doubt."""

    experiment: Experiment
    reason: str
    outcome: Json
    parent: "Trial | None" = None
    forecast: float | None = None
    longer: bool = False  # its parent with more steps
    helped: bool | None = None
    other_seed: Json | None = None
    findings: list[Json] | None = None

    @property
    def score(self) -> float:
        return _score(self.outcome)

    def follows(self, other: "Trial") -> bool:
        return self is other or bool(self.parent and self.parent.follows(other))


def _score(outcome: Json) -> float:
    return math.inf if outcome["score"] is None else max(outcome["score"], 1e-300)


@dataclasses.dataclass
class Search:
    """`budget` is in seconds. `keep` is called whenever there is a new `best`."""

    bench: Bench
    budget: float
    keep: Callable[[], None]

    def __post_init__(self) -> None:
        self.trials, self.faults = list[Trial](), list[Json]()
        self.best: Trial | None = None
        self.reached, self._tried = False, set[str]()

    @property
    def target(self) -> float:
        return self.bench.original.study.target

    @property
    def reserve(self) -> float:
        """Seconds for the result and its report."""
        return min(self.budget / 4, 10 + self.budget / 20)

    def run(self) -> None:
        original = self.bench.original
        self.faults = self.bench.faults()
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
        return float(self.bench.once(key, lambda: self.budget - self.reserve - self.bench.seconds))

    def _affordable(self, seconds: float) -> float:
        """The cost, as `costs` counts it, of the steps that a trial can take in so many."""
        done = [t for t in self.trials if "training_seconds" in t.outcome and not t.longer]
        paces = [(costs.seconds(t.experiment), t.outcome) for t in done[-3:]]
        cost, outcome = max(paces, key=lambda pair: pair[0], default=(1, {"training_seconds": 1}))
        other = min((o["seconds"] - o["training_seconds"] for _, o in paces), default=0)
        other = min(other, self.budget / 10)  # the first trial also solves the problem
        took = outcome["training_seconds"]
        compiling = min(took / 3, _COMPILING)
        return float(
            (seconds - 1.5 * other - compiling) * max(cost, 1) / max(took - compiling, 0.1)
        )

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
                experiment = experiment.replace(moves.redrawn_rarely(experiment))
                allowed = max(_SHORT * self.budget, 2.5 * costs.seconds(parent.experiment))
                experiment = costs.within(experiment, allowed)
                if (key := self.bench.key(experiment)) in self._tried:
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
        """A recipe that has not lost clearly is built on first, since it can gain the most."""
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
        rival = strong and strong.score < _SURE * best.score and not best.follows(strong)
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
            hopeful = [m for m in listed if m.forecast is None or m.forecast < parent.score / _GAIN]
            late = [move for move in listed if move not in hopeful]
            yield from ((parent, move) for move in [*hopeful, *usual, *late])

    def _can_go_on(self) -> bool:
        best = self.best
        spent = any(best in (t, t.parent) and t.longer and not t.helped for t in self.trials)
        return bool(best and best.score < math.inf and not (spent or best.outcome["stalled"]))

    def _longer(self) -> bool:
        """More steps for the best trial, from its checkpoint where they follow on from it."""
        if not (best := self.best) or not self._can_go_on():
            return False
        follows, cost = _follows_on(best.experiment), costs.seconds(best.experiment)
        room = self._affordable(self._left(f"left {len(self.trials)}"))
        last = list(best.experiment.study.training.stages.values())[-1]
        part = last.steps * costs.step_seconds(best.experiment, last) if follows else cost
        most = room / max(part, 1e-9) + follows
        # What would leave too little for another round takes all the time.
        factor = _LONGER if most > _LONGER ** (2 - follows / 2) + _LONGER * (not follows) else most
        if factor < (1.2 if follows else 1.5):
            return False
        try:
            experiment = costs.scaled(best.experiment, factor, follows)
        except InputError:
            return False
        if self.bench.key(experiment) in self._tried:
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
        _log.info("Trial %d. %s", len(self.trials) + 1, reason)
        self._tried.add(self.bench.key(experiment))
        shorter = (
            parent.experiment if parent and longer and _follows_on(parent.experiment) else None
        )
        trial = Trial(
            experiment, reason, self.bench.outcome(experiment, shorter), parent, forecast, longer
        )
        self.trials.append(trial)
        error = trial.outcome["estimated_error"]
        _log.info("  %s", trial.outcome["status"] if error is None else f"error {error:.2g}")
        if (trial.outcome.get("bound") or math.inf) < self.target:
            self._diagnosed(trial)
            self.reached = self.bench.diagnosis(experiment, 0)["verdict"] == "success"
        if self.best:
            trial.helped = self._beats(trial, self.best)
        lower = self.best and trial.score * (1 if longer else _GAIN) < self.best.score
        if not self.best or trial.helped or (lower and not trial.other_seed) or self.reached:
            self.best = trial
            self.keep()
        return trial

    def _beats(self, trial: Trial, best: Trial) -> bool:
        """Only by more than two seeds of it differ. More steps need no other seed."""
        gain = best.score / trial.score if trial.score < math.inf else 0
        if gain < _GAIN or gain >= _SURE or trial.longer:
            return gain >= _GAIN
        if not (twin := self.bench.other_seed(trial.experiment)):
            return True
        if self.reached or costs.seconds(trial.experiment) > _CHEAP * self.budget:
            return False
        trial.other_seed = self.bench.outcome(twin)
        low, high = sorted([trial.score, _score(trial.other_seed)])
        return high * _GAIN < best.score and high / low < gain

    def _diagnosed(self, trial: Trial) -> list[Any]:
        trial.findings = self.bench.diagnosis(trial.experiment, self.budget / 30)["findings"]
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
