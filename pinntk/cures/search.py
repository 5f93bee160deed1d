"""The search of a cure: train on while that promises to reach the target, or else change something.

Steps follow from `costs`, so a study gets the same trials on any machine while time is plentiful.
"""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterator

from pinntk.cures import costs, moves, overrides, recipe
from pinntk.cures.moves import Move
from pinntk.cures.runner import TrialRunner, is_fault, with_steps
from pinntk.cures.trials import Trial
from pinntk.errors import InputError
from pinntk.jobs.trial import GAIN, comparable, has_helped, with_other_seed
from pinntk.networks.network_set import is_network_key
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment

_log = logging.getLogger(__name__)

# Shares of the whole time: for the study as it is, for a second seed, and for a diagnosis.
_AS_IT_IS, _SECOND_SEED, _DIAGNOSING = 1 / 12, 1 / 200, 1 / 15
_AS_IT_WAS_CURED = 2 / 3  # in place of the first, for a study that ends with Gauss–Newton already
_EXPLORING_OWN = (
    0.55  # of the time, after which the rest may show that a user's network is at fault
)
_NEW_SET_UP = 0.4  # the most of the time left that the first trial of a set-up may take
_RESUMED, _RESTARTED = 1.5, 2.0  # the factors by which a longer trial has more steps
_FEWEST_STEPS = 0.5  # of a move's own, when time is short
AS_GIVEN = "Your model as it is."
_LOW_ENOUGH = 1e-10  # an error at which even an open-ended search ends
_MOST_TRIALS = 60
_MENDED_FIRST = ("not-finite", "point-source")  # causes beside which nothing else helps


@dataclasses.dataclass
class Search:
    """The search for a set-up that reaches the target, within a `budget` of seconds.

    It calls `keep` whenever it has a new `best` trial. It ends early if the target is `reached`, or
    if the problem has `faults` that no training can mend. One that `is_open_ended` goes on past the
    target, for as long as the error falls.
    """

    runner: TrialRunner
    budget: float
    keep: Callable[[], None]
    is_open_ended: bool = False

    def __post_init__(self) -> None:
        self.trials, self.faults = list[Trial](), list[Json]()
        self.best: Trial | None = None
        self.reached, self._tried = False, set[str]()
        # A trial whose bound is under this gets a verdict.
        self._worth_a_verdict = 0 if self.is_open_ended else self.target

    @property
    def target(self) -> float:
        return self.runner.original.study.target

    def run(self) -> None:
        """Starts from the recipe, and then improves on the best trial while it can."""
        self._start()
        while not self._done():
            hope = min(self._extendable(), key=self._best_case, default=None)
            is_promising = hope and (hope.is_falling_fast or self._best_case(hope) < self.target)
            if hope and is_promising and self._train_on(hope):
                continue
            if not (self._explore() or (hope and self._train_on(hope))):
                break

    def _start(self) -> None:
        """Tries the study as it is, if that is quick or its problem is at fault, and the recipe."""
        base, parent = self.runner.original, None
        self.faults = self.runner.faults()
        if base.own_model is not None:
            parent = self._try(base.replace({"training": {"steps": 0}}), AS_GIVEN)
        is_strong = list(base.study.training.stages.values())[-1].name == "gauss-newton"
        share = _AS_IT_WAS_CURED if is_strong and not self.faults else _AS_IT_IS
        is_quick = 0 < costs.seconds(base) <= share * self.budget
        if parent:  # a model's training is repeated only if the study states it
            is_due = is_quick and "training" in base.study.model_fields_set and not self._done()
        else:
            is_due = is_quick or bool(self.faults)
        if is_due:
            first = costs.within(base, share * self.budget)
            cut = "." if first is base else ", cut short."
            parent = self._try(first, f"The study as it is{cut}")
            if not (is_strong and parent.score < moves.LOST):
                parent = self._mended(parent)
            base = parent.experiment
        reason = recipe.REASON if base.own_model is None else recipe.OWN_REASON
        strong = Move(self.runner.recipe(base), reason)
        if not self._done() and (made := self._make(base, strong, parent)):
            self._move_early(made)
        if not parent and not any(trial.outcome["status"] == "finished" for trial in self.trials):
            self._try(costs.within(base, _AS_IT_IS * self.budget), "The study as it is, cut short.")

    def _move_early(self, trial: Trial) -> None:
        """Makes the move that comes before any more steps of the recipe's trial, if it has one."""
        if self._done() or trial.score == math.inf:
            return
        if move := moves.before_more_steps(trial.experiment, trial.outcome):
            self._make(trial.experiment, move, trial)

    def _mended(self, trial: Trial) -> Trial:
        """The trial, or a later one without a cause that would defeat any other set-up too."""
        urgent = [one for one in self._diagnosed(trial) if one["cause"] in _MENDED_FIRST]
        for move in moves.remedies(urgent):
            if not self._done() and (made := self._make(trial.experiment, move, trial)):
                return made if made.outcome["status"] == "finished" else trial
        return trial

    def _done(self) -> bool:
        if self.best and (self.best.is_at_round_off or self.trials[-1].outcome.get("cut_at")):
            return True
        if self.best and self.is_open_ended and self.best.score < _LOW_ENOUGH:
            return True
        return self.reached or bool(self.faults) or len(self.trials) >= _MOST_TRIALS

    # More steps.

    def _extendable(self) -> list[Trial]:
        """The longest trial of each set-up that may still gain."""
        passed = {trial.parent for trial in self.trials if trial.longer}
        return [trial for trial in self.trials if trial not in passed and not trial.is_spent]

    def _best_case(self, trial: Trial) -> float:
        """The score that a trial is expected to reach with all the time that is left."""
        return trial.expected_score(self._most_steps(trial))

    def _most_steps(self, trial: Trial) -> float:
        """The largest factor on a trial's steps for which there is time."""
        room, experiment = self._room(trial.experiment), trial.experiment
        if trial.can_be_resumed:  # so only the new steps of the last stage are paid for
            last = trial.last_stage
            return 1 + room / (last.steps * costs.step_seconds(experiment, last))
        return costs.most_steps(experiment, room)

    def _train_on(self, trial: Trial) -> bool:
        """Gives a trial more steps, if there is time. Returns whether it did."""
        most, resumed = self._most_steps(trial), trial.can_be_resumed
        if resumed:
            factor, least = min(most, _RESUMED), 1.05
        else:  # what would leave too little for another round takes all the time
            factor, least = (_RESTARTED if most > _RESTARTED + _RESTARTED**2 else most), 1.3
        if factor < least:
            return False
        try:
            experiment = costs.scaled(trial.experiment, factor, last_only=resumed)
        except InputError:
            return False
        if self.runner.key(experiment) in self._tried:
            return False
        self._try(experiment, "The same, with more steps.", trial, longer=True)
        return True

    # Other set-ups.

    def _explore(self) -> bool:
        """Tries the first move that is new, and that there is time for. Returns whether it did."""
        is_own = self.runner.original.own_model is not None
        if is_own and self._spent > _EXPLORING_OWN * self.budget:
            return False
        for parent, move in self._moves():
            first = [*parent.shorter, parent][0]  # a new set-up starts with few steps too
            if self._done() or self._make(first.experiment, move, parent):
                return True
        return False

    def _moves(self) -> Iterator[tuple[Trial, Move]]:
        """The changes to try, each with the trial to make it on, with the most promising first."""
        best, original = self.best, self.runner.original
        assert best
        finished = [trial for trial in self.trials if trial.outcome["status"] == "finished"]
        newton = [trial for trial in finished if trial.last_stage.name == "gauss-newton"]
        parent = min(newton or [best], key=lambda trial: trial.score)
        if parent in finished:
            outcome = parent.outcome | {"score": parent.score}
            yield from ((parent, m) for m in moves.for_symptoms(parent.experiment, outcome))
        is_improving = best.score < moves.LOST and self._extendable()
        if self.is_open_ended and best.score < self.target:
            return  # so a diagnosis would find nothing
        if is_improving or self._room(parent.experiment) < costs.seconds(parent.experiment):
            return  # a whole diagnosis takes as long as a trial
        # The user may have chosen their network for a reason.
        changed = overrides.between(parent.experiment.study, original.study)
        if theirs := {key: value for key, value in changed.items() if is_network_key(key)}:
            yield parent, Move(theirs, "The study's own network, with the same training.")
        for trial in dict.fromkeys([parent, best, self.trials[0]]):
            yield from ((trial, move) for move in moves.remedies(self._diagnosed(trial)))

    def _make(self, base: Experiment, move: Move, parent: Trial | None) -> Trial | None:
        """Tries a move on `base`, unless it was tried, makes no sense, or takes too long."""
        try:
            experiment = base.replace(overrides.permitted(move.overrides, base)).checked()
            experiment.require_room_to_train()
            if (key := self.runner.key(experiment)) in self._tried:
                return None
            fitted = self._fitted(experiment, move.reason in (recipe.REASON, recipe.OWN_REASON))
        except InputError:
            return None
        if fitted is None:
            return None
        self._tried.add(key)
        return self._try(fitted, move.reason, parent, move.forecast)

    def _fitted(self, experiment: Experiment, is_needed: bool) -> Experiment | None:
        """A new set-up with the steps that there is time for, or None if they are too few."""
        room = self._room(experiment)
        if experiment.study.training.windows == 1:
            factor = min(costs.most_steps(experiment, _NEW_SET_UP * room), 1)
        else:  # it cannot be resumed, so it takes more steps unless a longer one can follow
            most = costs.most_steps(experiment, room)
            factor = 1 if most > 1 + _RESTARTED else min(most, _RESUMED)
        if factor < _FEWEST_STEPS and not is_needed:
            return None
        return experiment if factor == 1 else costs.scaled(experiment, max(factor, 1e-9))

    # Time.

    @property
    def _spent(self) -> float:
        """The seconds up to the latest trial, which are the same when a search is run again."""
        return float(self.runner.once(f"clock {len(self.trials)}", lambda: self.runner.seconds))

    def _reserve(self, experiment: Experiment) -> float:
        """The seconds that are kept back for the verdict on this set-up, and for the report."""
        return min(costs.reserve(experiment, self.runner.checking_seconds()), self.budget / 3)

    def _room(self, experiment: Experiment) -> float:
        """The nominal cost of the steps that one more trial of this set-up can take."""
        spent = self._spent
        left = self.budget - spent - self._reserve(experiment)
        if self.best:
            solving = self.runner.estimating if self.best.needs_a_second_solver else 0
            left = min(left, self.budget - spent - self._reserve(self.best.experiment) - solving)
        timed = [(t.experiment, t.outcome) for t in self.trials if "nominal_seconds" in t.outcome]
        return costs.affordable(left, experiment, timed, self.runner.checking_seconds())

    def _allowed(self, experiment: Experiment) -> float:
        """The seconds after which a trial's steps are cut short, so that it can still be judged.

        That is for a user's own code, whose steps can take many times their nominal cost.
        """
        settings = experiment.study.training
        is_plain = settings.name == "gauss-newton" and not settings.then and settings.windows == 1
        if experiment.own_model is None or not (is_plain and self.trials):
            return math.inf
        last = self.trials[-1].outcome
        judging = last["seconds"] - last.get("training_seconds", 0)
        left = self.budget - self._spent
        return max(left - self._reserve(experiment) - judging, left / 3)

    # One trial.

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
        shorter = parent.experiment if parent and longer and parent.can_be_resumed else None
        outcome = self.runner.outcome(experiment, shorter, self._allowed(experiment))
        if outcome.get("cut_at"):
            experiment = with_steps(experiment, outcome["cut_at"])
        trial = Trial(experiment, reason, outcome, parent, forecast, longer)
        self.trials.append(trial)
        if (outcome.get("bound") or math.inf) < self._worth_a_verdict:
            self._judge(trial)
        error = trial.outcome["estimated_error"]
        _log.info("  %s", outcome["status"] if error is None else f"error {error:.2g}")
        rival = self.best
        if not rival or self._is_better(trial, rival) or self.reached:
            self.best = trial
            self.keep()
        if rival:
            trial.helped = self._beats(trial, rival)
        return trial

    def _is_better(self, trial: Trial, best: Trial) -> bool:
        if best.score == math.inf:  # so even a trial without a score is better, if it has a model
            is_trained = [one.outcome["status"] == "finished" for one in (best, trial)]
            return is_trained == [False, True] or trial.score < math.inf
        if best in trial.shorter:  # so the longer one has the benefit of its estimate's doubt
            doubt = 1 + min(trial.outcome.get("residual_left", 0), 1)
            return bool(trial.score < doubt * min(one.score for one in trial.shorter))
        is_as_it_was = best.experiment is self.runner.original or best.reason == AS_GIVEN
        return trial.score * (GAIN if is_as_it_was else 1) < best.score

    def _judge(self, trial: Trial) -> None:
        """Asks for the verdict on a trial. If that is open, the next must be clearly better."""
        said = self.runner.diagnosis(trial.experiment, 0)
        self.reached = said["verdict"] == "success"
        self._worth_a_verdict = trial.outcome["bound"] / GAIN
        trial.findings = said["findings"]
        trial.outcome = trial.outcome | said["confirmed"]
        self.faults = list(filter(is_fault, said["findings"]))

    def _beats(self, trial: Trial, best: Trial) -> bool:
        """Whether `trial` has helped. A longer run of the same set-up needs no second seed."""

        def other_seed() -> float | None:
            if trial.longer or (twin := with_other_seed(trial.experiment)) is None:
                return None
            if self.reached or costs.seconds(trial.experiment) > _SECOND_SEED * self.budget:
                return math.inf  # it is not worth its time, so the gain stays unproven
            trial.other_seed = self.runner.outcome(twin)
            return comparable(trial.other_seed["score"])

        return has_helped(trial.score, best.score, other_seed)

    def _diagnosed(self, trial: Trial) -> list[Json]:
        """The findings on a trial. Those that no training can mend become the `faults`."""
        if not self.reached:
            said = self.runner.diagnosis(trial.experiment, _DIAGNOSING * self.budget)
            trial.findings = said["findings"]
        if trial.experiment.problem.linear or trial.score <= self.target:
            # About a wrong network, a fault of a nonlinear problem is only a suspicion.
            self.faults = self.faults or list(filter(is_fault, trial.findings or []))
        return trial.findings or []
