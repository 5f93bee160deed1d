"""A network at one step of its training, with all that is known of how it got there."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinntk.error.accuracy import Accuracy
from pinntk.error.approximation import Approximation
from pinntk.error.reference import Solutions
from pinntk.forecast.flow import forecast
from pinntk.forecast.forecaster import Forecaster
from pinntk.forecast.linearisation import MOST_ROWS, Linearisation
from pinntk.operators.functionals import Functionals
from pinntk.study import windows
from pinntk.study.experiment import Experiment
from pinntk.study.users_run import UsersRun
from pinntk.training.description import StageTable
from pinntk.training.objective import Objective, Trainable
from pinntk.training.run import Checkpoint, Run, Stage, Status, stage_at
from pinntk.util.sampling import sample

_MOST_FORECAST_POINTS = 512


class History(NamedTuple):
    """The total loss at the `steps` at which it was observed."""

    steps: np.ndarray = np.zeros(0, int)
    losses: np.ndarray = np.zeros(0)


class StageInProgress(NamedTuple):
    """A stage of training: its `place` among the study's keys, and the steps it has `taken`."""

    place: str
    table: StageTable
    stage: Stage
    taken: int


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A network at one checkpoint. Each measurement of it is made on first use.

    Attributes:
        checkpoint: the state of training. If the run has several networks, it joins them all.
        stages: the stages of the whole budget, with their step sizes.
        initial: the earliest network of this training, or None if this is the earliest one seen.
        run: the run that ended here, with its networks joined, if pinntk has trained it.
        last_trained: that run's last checkpoint before they were joined.
        users_run: how the user runs the model, or None if pinntk has trained it.
        most_rows: the most rows of each term on which the kernel is taken.
    """

    experiment: Experiment
    checkpoint: Checkpoint
    stages: Sequence[Stage]
    status: Status = Status.finished
    history: History = dataclasses.field(default_factory=History)
    initial: "Snapshot | None" = None
    run: Run | None = None
    last_trained: Checkpoint | None = None
    users_run: UsersRun | None = None
    most_rows: int = MOST_ROWS

    @classmethod
    def at_start(cls, experiment: Experiment, most_rows: int = MOST_ROWS) -> "Snapshot":
        """The experiment's network before any training."""
        return cls(experiment, experiment.start, experiment.plan.stages(None), most_rows=most_rows)

    @classmethod
    def after(cls, experiment: Experiment, run: Run) -> "Snapshot":
        """The network at the end of a `run`."""
        whole = windows.joined(experiment, run)
        history = History(np.arange(len(run.history)), run.history)
        initial = cls(experiment, whole.start, run.stages)
        return cls(
            experiment, whole.last, run.stages, run.status, history, initial, whole, run.last
        )

    def earlier(self, checkpoint: Checkpoint) -> "Snapshot":
        """What was known at an earlier checkpoint of the same run."""
        history = History(*(part[: checkpoint.step + 1] for part in self.history))
        return Snapshot(
            self.experiment, checkpoint, self.stages, history=history, initial=self.initial
        )

    @property
    def at_pilot(self) -> "Snapshot":
        """What was known at the end of the run's pilot, or this if the run did not go past that."""
        if self.run is None or self.run.pilot is None or self.run.pilot is self.last_trained:
            return self
        return self.earlier(self.run.pilot)

    @property
    def diverged(self) -> bool:
        """Whether the loss blew up, so that the checkpoint is not the run's last network."""
        return self.status == Status.diverged

    @property
    def first(self) -> "Snapshot":
        """The earliest network of this training that was seen, which may be this one."""
        return self.initial or self

    @property
    def last_sound(self) -> "Snapshot":
        """The snapshot that can be measured: this one, or after a divergence the first."""
        return self.first if self.diverged else self

    @property
    def latest(self) -> StageInProgress:
        """The stage that took the last step."""
        step = int(self.history.steps[-1]) if self.diverged else self.checkpoint.step - 1
        number, taken = stage_at(self.stages, step)
        tables = list(self.experiment.study.training.stages.items())
        return StageInProgress(*tables[number % len(tables)], self.stages[number], taken + 1)

    @functools.cached_property
    def weights(self) -> dict[str, float]:
        """The present weight of each term, with the factor that a weighting has given it."""
        pairs = zip(self.experiment.problem.terms, self.checkpoint.objective.factors, strict=True)
        return {term.name: float(term.weight) * float(factor) for term, factor in pairs}

    # The network as a function, and its error.

    @functools.cached_property
    def network(self) -> Approximation:
        """The function that the network computes, with its residuals."""
        experiment, at = self.experiment, self.checkpoint
        parts = experiment.reference, experiment.problem, experiment.built_in
        return Approximation(*parts, at.objective.kernel, at.state)

    @functools.cached_property
    def accuracy(self) -> Accuracy:
        """The estimated error of the network."""
        experiment = self.experiment
        judged = np.isin(experiment.problem.fields, experiment.study.judged_fields)
        spikes = [one for one in experiment.features if one.kind == "spike"]
        untrained = self.checkpoint.state is experiment.start.state and experiment.own_model is None
        target, points = experiment.study.target, self._forecast_points
        copies = self.first._copies
        return Accuracy(self.network, judged, spikes, target, not untrained, points, copies)

    @functools.cached_property
    def _copies(self) -> Solutions:
        """The refined copies of this run. Runs share none, so that their order changes nothing."""
        return Solutions()

    # The kernel, and the forecast that it gives.

    @property
    def _forecast_points(self) -> np.ndarray:
        return sample(len(self.experiment.test_points), _MOST_FORECAST_POINTS)

    @functools.cached_property
    def outputs(self) -> Functionals:
        """The rows that give the fields at the test points at which forecasts are made."""
        fields, count = len(self.experiment.problem.fields), len(self.experiment.test_points)
        rows = count * np.arange(fields)[:, None] + self._forecast_points
        return self.experiment.outputs.take(rows.ravel())

    @functools.cached_property
    def linearisation(self) -> Linearisation:
        """The network with its kernel frozen, on the study's points and under the present weights.

        After a divergence it is the first network.
        """
        if self.last_sound is not self:
            return self.last_sound.linearisation.reweighted(self.weights)
        at, network, known = self.checkpoint, self.network, None
        if not self._has_stated_points(at):
            objective = Objective(at.objective.kernel, network.problem.terms, at.objective.factors)
            at = at._replace(objective=objective)
        if at.state is self.experiment.start.state:
            known = self.experiment.kernels.known_finite_gram
        found = Linearisation.at(at, self.outputs, self.most_rows, network.rows, known)
        solution = network.fields[:, self._forecast_points].ravel()
        return dataclasses.replace(found, solution=solution, met_terms=network.met_terms)

    def _has_stated_points(self, at: Checkpoint) -> bool:
        return all(map(operator.is_, at.objective.terms, self.experiment.problem.terms))

    def forecast_error(self, linearisation: Linearisation, steps: float) -> float:
        """The worst field's error after so many `steps` of 1 / λmax from any snapshot's network."""
        time = steps / (float(linearisation.modes.rates[0]) or 1)
        solution = linearisation.solution + forecast(linearisation, time).moves[0]
        accuracy = self.last_sound.accuracy
        return accuracy.worst(accuracy.field_errors_after(solution - self.linearisation.solution))

    @functools.cached_property
    def forecaster(self) -> Forecaster:
        """The forecasts of the network that took the last step, on the points of that step."""
        at, experiment = self.last_trained or self.checkpoint, self.experiment
        if at is self.checkpoint and self._has_stated_points(at) and not self.diverged:
            linearisation = self.linearisation
        else:
            linearisation = Linearisation.at(at, self.last_sound.outputs)
        steps, losses = self.history
        has_every_step = len(steps) and len(losses) > steps[-1]
        return Forecaster(
            linearisation,
            stages=windows.stages_through(experiment, self.stages, self.checkpoint.step - 1),
            budget=self.stages[: len(experiment.study.training.stages)],
            latest=self.latest.stage,
            losses=losses if has_every_step else losses[:0],
            diverged=self.diverged,
            outputs=self._outputs_at if at is self.checkpoint and not self.diverged else None,
        )

    def _outputs_at(self, state: Trainable) -> np.ndarray:
        """The values of `outputs` for the network with another `state`."""
        model = self.network.model.with_params(state[0])
        values = self.network.values(model, self.experiment.test_points)
        return values[:, self._forecast_points].ravel()

    @property
    def steps_to_forecast(self) -> int:
        """The number of training steps that remain and can be forecast.

        It is zero after a stall, since no further step changes the network, and for an optimiser
        whose preconditioner is not known.
        """
        left = max(self.experiment.study.training.total - self.checkpoint.step, 0)
        if not left or self.status == Status.stalled:
            return 0
        return left if self.diverged or not self.forecaster.why_not else 0
