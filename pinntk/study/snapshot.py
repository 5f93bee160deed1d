"""A network at one step of its training, with all that is known of how it got there."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pinntk.error.accuracy import Accuracy
from pinntk.error.approximation import Approximation
from pinntk.forecast.flow import Leg, UnknownKernelError, leg, reach
from pinntk.forecast.frozen import Linearised
from pinntk.forecast.interval import Outlook
from pinntk.forecast.linearisation import MOST_ROWS, Frozen, Pilot, watched
from pinntk.kernels.finite import JacobianKernel
from pinntk.kernels.windows import WindowedKernel
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.matrices import scaled
from pinntk.operators.functionals import Functionals
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.study.runs import spanning
from pinntk.training.description import StageTable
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


class UsersRun(NamedTuple):
    """How a user's own loop runs its model.

    `dtype` is the type that it computes in, if that is narrower than the job's. `round_off` is the
    relative change of the solution when it is computed in that type.
    """

    dtype: np.dtype | None = None
    round_off: float = 0.0


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A network at one checkpoint. Each measurement of it is made on first use.

    Attributes:
        checkpoint: the state of training. With windows of time, it joins all their networks.
        stages: the stages of the whole budget, with their step sizes.
        initial: the earliest network of this training, or None if this is the earliest one seen.
        last_window: with windows of time, the checkpoint of the last one's own network.
        users_run: how the user runs the model, or None if pinntk has trained it.
        most_rows: the most rows of each term on which the kernel is taken.
    """

    experiment: Experiment
    checkpoint: Checkpoint
    stages: Sequence[Stage]
    status: Status = Status.finished
    history: History = dataclasses.field(default_factory=History)
    initial: "Snapshot | None" = None
    last_window: Checkpoint | None = None
    users_run: UsersRun | None = None
    most_rows: int = MOST_ROWS

    @classmethod
    def at_start(cls, experiment: Experiment, most_rows: int = MOST_ROWS) -> "Snapshot":
        """The experiment's network before any training."""
        return cls(experiment, experiment.start, experiment.plan.stages(None), most_rows=most_rows)

    @classmethod
    def after(cls, experiment: Experiment, run: Run) -> "Snapshot":
        """The network at the end of a `run`."""
        whole = spanning(experiment, run)
        history = History(np.arange(len(run.history)), run.history)
        initial = cls(experiment, whole.start, run.stages)
        return cls(experiment, whole.last, run.stages, run.status, history, initial, run.last)

    def earlier(self, checkpoint: Checkpoint) -> "Snapshot":
        """What was known at an earlier checkpoint of the same run."""
        history = History(*(part[: checkpoint.step + 1] for part in self.history))
        return Snapshot(
            self.experiment, checkpoint, self.stages, history=history, initial=self.initial
        )

    @property
    def diverged(self) -> bool:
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
        continuous = _without_jumps(self.network)
        return Accuracy(
            self.network, continuous, judged, spikes, not untrained, self._forecast_points
        )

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
    def _watched(self) -> tuple[np.ndarray, dict[str, slice]]:
        return watched(self.experiment.problem.terms, self.most_rows)

    @functools.cached_property
    def _watched_rows(self) -> Functionals:
        sampled, rows = self._watched[0], self.network.rows
        return rows if len(sampled) == len(rows) else rows.take(sampled)

    @functools.cached_property
    def matrix(self) -> Matrix:
        """The finite-width K, on a sample of the rows if they are many."""
        gram = self.experiment.initial_gram_if_known
        if gram is not None and self.checkpoint.state is self.experiment.start.state:
            return gram.part(self._watched[0])
        return kept(self.network.kernel.matrix(self._watched_rows))

    @property
    def scaled_matrix(self) -> Matrix:
        """`matrix`, scaled so that a sample estimates the norm and the eigenvalues of all of K."""
        counts = [at.stop - at.start for at in self._watched[1].values()]
        shares = np.divide([len(term) for term in self.experiment.problem.terms], counts)
        if (shares == 1).all():
            return self.matrix
        return scaled(self.matrix, np.repeat(np.sqrt(shares), counts).astype(self.matrix.dtype))

    @functools.cached_property
    def linearised(self) -> Linearised:
        """The network with its kernel frozen, on the study's own points."""
        (sampled, places), network = self._watched, self.network

        @functools.cache
        def cross() -> Matrix:
            return kept(network.kernel.matrix(self.outputs, self._watched_rows))

        residuals = np.concatenate(network.training_residuals)[sampled]
        solution = network.fields[:, self._forecast_points].ravel()
        return Linearised(self.matrix, cross, residuals, solution, places, network.met_terms)

    @functools.cached_property
    def modes(self) -> Dynamics:
        """The modes of the kernel under the present weights."""
        return self.last_sound.linearised.modes(self.weights)

    def forecast_error(self, frozen: Linearised, modes: Dynamics, steps: float) -> float:
        """The worst field's error after so many stable `steps` of descent on a `frozen` one."""
        move = frozen.solution_after(modes, steps) - self.linearised.solution
        return self.accuracy.worst(self.accuracy.field_errors_after(move))

    @functools.cached_property
    def pilot(self) -> Pilot:
        """The network with its kernel frozen, on the points of the last step."""
        at, now = self.last_window or self.checkpoint, self.last_sound

        def plain() -> Frozen:
            return Frozen(now.matrix, self.modes, now.linearised.cross)

        stated = all(map(operator.is_, at.objective.terms, self.experiment.problem.terms))
        return Pilot(
            at, now.outputs, plain if stated and at.state is now.checkpoint.state else None
        )

    @functools.cached_property
    def outlook(self) -> Outlook:
        """The forecast for the stages that are left in this window of time."""
        count = len(self.experiment.study.training.stages)
        window = stage_at(self.stages, self.checkpoint.step - 1)[0] // count
        steps, losses = self.history
        every_step = len(steps) and len(losses) > steps[-1]
        return Outlook(
            self.pilot, self.stages[: count * (window + 1)], losses if every_step else losses[:0]
        )

    @functools.cached_property
    def unknown_kernel(self) -> str | None:
        """Why the steps ahead cannot be forecast, if they cannot."""
        try:
            _ = self.outlook.course
        except UnknownKernelError as error:
            return str(error)
        return None

    @property
    def steps_to_forecast(self) -> int:
        """The number of training steps that remain and can be forecast.

        It is zero after a stall, since no further step changes the network, and for an optimiser
        whose preconditioner is not known.
        """
        left = max(self.experiment.study.training.total - self.checkpoint.step, 0)
        if not left or self.status == Status.stalled:
            return 0
        return left if self.diverged or not self.unknown_kernel else 0

    @functools.cached_property
    def reach(self) -> float:
        """How many stable steps of gradient descent one whole budget is worth on this network."""
        stages = [s for s in self.stages[: len(self.experiment.study.training.stages)] if s.steps]
        plain = float(sum(stage.steps for stage in stages))
        if self.diverged or all(stage.optimizer.is_descent for stage in stages):
            return plain
        try:
            legs = [leg(self.pilot, stage, 0, self.latest.stage.optimizer) for stage in stages]
        except UnknownKernelError:
            return plain
        return reach(self.pilot, legs)

    @functools.cached_property
    def latest_leg(self) -> Leg | None:
        """The latest stage under its optimiser's kernel, if that is known."""
        try:
            return leg(self.pilot, self.latest.stage, 0, self.latest.stage.optimizer)
        except UnknownKernelError:
            return None


def _without_jumps(network: Approximation) -> Approximation:
    """The network with its jumps between windows of time faded out, or itself if it has none."""
    if not isinstance(network.initial_kernel, WindowedKernel):
        return network
    windows: Any = network.model.apply
    # A kink is no error under a first derivative, and fading it would add a large residual.
    terms = network.problem.terms
    joined = max(index[windows.time] for term in terms for index in term.pointwise.indices)
    model = dataclasses.replace(network.model, apply=dataclasses.replace(windows, joined=joined))
    return dataclasses.replace(network, initial_kernel=JacobianKernel(model))  # which couples them
