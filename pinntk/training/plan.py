"""The stages that a `[training]` table means for one problem."""

import dataclasses
import functools
import itertools
import math

import numpy as np

from pinntk.problem.directions import directions, runs_backwards
from pinntk.problem.draws import Draws
from pinntk.problem.problem import Problem
from pinntk.problem.roles import Roles
from pinntk.training.controls.adaptive import Adaptive
from pinntk.training.controls.balance import Balance
from pinntk.training.controls.base import Control
from pinntk.training.controls.batches import Batches
from pinntk.training.controls.causal import Causal
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.controls.continuation import Continuation, highest_derivatives
from pinntk.training.controls.linearisation import Linearisation
from pinntk.training.controls.noisy_balance import NoisyBalance
from pinntk.training.controls.pseudo_time import PseudoTime, paired
from pinntk.training.controls.resampling import Resampling
from pinntk.training.controls.windows import Window
from pinntk.training.description import StageTable, Training
from pinntk.training.objective import StepControl
from pinntk.training.run import Checkpoint, Run, Stage

# Pseudo-time needs new points in every step. Without a batch, they come from a pool that
# is so many times larger, and is drawn again after so many steps.
_POOL, _POOL_EVERY = 8, 200
_BALANCE_EVERY = 10  # steps


@dataclasses.dataclass(frozen=True)
class Plan:
    """The `[training]` table applied to one problem, from which stages and runs are made."""

    settings: Training
    problem: Problem

    @functools.cached_property
    def roles(self) -> Roles:
        return Roles(self.problem)

    @functools.cached_property
    def backwards(self) -> bool:
        """Whether there are windows of time, which are trained from the last to the first."""
        return self.settings.windows > 1 and runs_backwards(self.roles)

    def draws(self, window: int) -> Draws:
        """The source of points for the window of time that is trained as number `window`."""
        return Draws(self.problem, window, self.settings.windows, self.backwards)

    def run(self, start: Checkpoint, rate: float | None) -> Run:
        """A new run. `rate` is the first stage's learning rate, which may have been sought."""
        run = Run(start, self.stages(rate), self.pilot_steps)
        if window := run.stages[0].controls.get("window"):
            start = start._replace(objective=window.apply(start.objective, start.state))
        return dataclasses.replace(run, start=start)

    def stages(self, rate: float | None) -> list[Stage]:
        """Every stage of every window in order, with `rate` as the first stage's learning rate."""
        stages: list[Stage] = []
        for window in range(self.settings.windows):
            draws = self.draws(window)
            before = None
            for table in self.settings.stages.values():
                own_rate = rate if table is self.settings else table.stated_rate
                stages.append(self._stage(table, own_rate, draws, before, len(stages)))
                if table.steps:
                    before = stages[-1]
        return stages

    @property
    def pilot_steps(self) -> int:
        """The length of the pilot: the first tenth of one window's steps, but at least 200."""
        steps = self.settings.total // self.settings.windows
        return min(steps, max(200, steps // 10))

    @property
    def ends(self) -> list[int]:
        """The step at which each stage ends, in each window."""
        steps = [table.steps for table in self.settings.stages.values()]
        return list(itertools.accumulate(steps * self.settings.windows))

    @property
    def is_noisy(self) -> bool:
        """Whether the loss of one step is not comparable with that of another."""
        tables = self.settings.stages.values()
        stepwise = any(t.causal or t.pseudo_time or self.batches(t) for t in tables)
        return stepwise or self.settings.windows > 1 or any(t.continuation != 1 for t in tables)

    @property
    def moves(self) -> bool:
        """Whether the weights or the points change during the run."""
        tables = self.settings.stages.values()
        return self.is_noisy or any(t.weights or t.resample_every or t.adaptive for t in tables)

    @property
    def is_steady(self) -> bool:
        """Whether training is one optimiser on one loss, with a step that never rises."""
        return not (self.moves or self.settings.then or self.settings.warmup)

    def batches(self, table: StageTable) -> dict[str, int]:
        """The number of points in a step, for each term that is trained on mini-batches."""
        if not table.batch and table is not self.settings:
            return {}
        sizes = {}
        for term in self.problem.terms:
            rows = self.problem.stated[term.name].batch or table.batch or len(term)
            points = math.ceil(rows / term.pointwise.equations)
            if points < term.count:
                sizes[term.name] = points
        return sizes

    def rows_in_a_step(self, table: StageTable) -> int:
        """The number of rows in a step."""
        sizes = self.batches(table)
        return sum(sizes.get(t.name, t.count) * t.pointwise.equations for t in self.problem.terms)

    def _stage(
        self, table: StageTable, rate: float | None, draws: Draws, before: Stage | None, number: int
    ) -> Stage:
        batches = self.batches(table)
        pooled = [n for n in self.roles.equations if n not in batches] if table.pseudo_time else []
        own = self._points(table, draws, pooled)
        moves_points = bool(own)
        if self.problem.local and not table.method.is_compiled:
            own["linearisation"] = Linearisation(1, self.problem.local)
        if table.weights:
            own["weights"] = table.weights
        elif self._balances(table) and len(self.problem.terms) > 1:
            own["weights"] = self._balance
        # A later stage keeps the window, the weights and the points that it finds.
        held = {
            name: dataclasses.replace(control, every=0)
            for name, control in (before.controls if before else {}).items()
            if name in ("window", "weights") or (not moves_points and "pool" not in name)
        }
        window = {"window": Window(0, draws)} if draws.windows > 1 else {}
        optimizer = table.method(
            rate, table.profile, {} if table.method.is_compiled else self._noise
        )
        each_step = self._step_controls(table, batches, pooled, number)
        controls = window | held | own
        # Balanced weights were found under the ceiling, so a stage that keeps them keeps that too.
        if self._balances(table) or isinstance(controls.get("weights"), Balance):
            each_step += self._ceiling
        return Stage(optimizer, table.steps, controls, each_step, frozenset(held))

    def _balances(self, table: StageTable) -> bool:
        """Whether a stage gets automatic weights, since the study says nothing about any."""
        stated = any(other.weighting != "auto" for other in self.settings.stages.values())
        are_plain = all(term.weight == 1 for term in self.problem.stated.values())
        return table.method.balances_its_terms and are_plain and not stated

    @property
    def _balance(self) -> Balance:
        if self._noise:
            return NoisyBalance(_BALANCE_EVERY, measured=tuple(self._noise))
        return Balance(_BALANCE_EVERY)

    @functools.cached_property
    def _ceiling(self) -> tuple[Ceiling, ...]:
        return Ceiling.where_needed(self.roles)

    @functools.cached_property
    def _noise(self) -> dict[str, float]:
        """The terms that hold measurements, with the noise that the study states for each."""
        return {
            name: term.noise
            for name, term in self.problem.stated.items()
            if term.noise or (term.has_own_points and name in self.roles.data)
        }

    def _points(self, table: StageTable, draws: Draws, pooled: list[str]) -> dict[str, Control]:
        """The controls that move a stage's points. No two of them move the same term."""
        roles = self.roles
        found: dict[str, Control] = {}
        adapted = roles.drawn(roles.interior) if table.adaptive else []
        handed = roles.at_end(high=draws.backwards) if draws.windows > 1 else []
        if table.resample_every:
            apart = [*pooled, *adapted, *handed]
            names = [name for name in roles.drawn(list(self.problem.stated)) if name not in apart]
            found["resampling"] = Resampling(table.resample_every, draws, names)
        if given := table.adaptive:
            every = given.every or min(table.method.steps_on_one_draw, max(table.steps // 10, 1))
            constants = given.pool, given.power, given.floor
            for key, scale in (("adaptive", 1), ("adaptive pool", _POOL)):
                names = [name for name in adapted if (name in pooled) == (scale == _POOL)]
                if names:
                    found[key] = Adaptive(every, draws, names, scale, *constants)
        elif pooled:
            found["pool"] = Resampling(table.resample_every or _POOL_EVERY, draws, pooled, _POOL)
        return found

    def _step_controls(
        self, table: StageTable, batches: dict[str, int], pooled: list[str], number: int
    ) -> tuple[StepControl, ...]:
        problem = self.problem
        found: list[StepControl] = []
        if batches or pooled:
            seed = np.random.SeedSequence([problem.sampling_seed, number]).generate_state(2)
            sizes = tuple(batches.get(term.name, term.count) for term in problem.terms)
            found.append(Batches(seed, sizes))
        if table.continuation != 1:
            factor = np.asarray(table.continuation, problem.terms[0].weight.dtype)
            found.append(Continuation(factor, highest_derivatives(self.roles)))
        if pseudo := table.pseudo_time:
            every = min(max(table.steps // 100, 10), 1000) if pseudo.every is None else pseudo.every
            found.append(PseudoTime.of(self.roles, pseudo.omega, every))
        if causal := table.causal:
            of_fields = directions(self.roles)
            ways = tuple(
                (name, tuple(of_fields[field] for field, _ in rows))
                for name, rows in paired(self.roles).items()
            )
            epsilon = np.asarray(causal.epsilon, problem.terms[0].weight.dtype)
            found.append(Causal(epsilon, causal.chunks, problem.box.axis("t"), ways))
        return tuple(found)
