"""The one judge of a run: how wrong its network is, within what range, and the verdict."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis.unknown_steps import stranded_unknown
from pinntk.diagnosis.verdict import Verdict, field_verdict, run_verdict, without_a_size
from pinntk.error.accuracy import Accuracy
from pinntk.error.interval import OPEN, Range, by_unknown, error_range, field_ranges
from pinntk.error.thresholds import THRESHOLDS
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status
from pinntk.util.precision import float_type

_OF_A_JOINT = 64  # round-offs of error, since a joint reads each side a little off its wall
_FAILED = "The loss of the initial network, or its gradient, is not finite."
_CONSTANT = "A constant meets the terms, so they do not fix one useful solution."
_CONTRADICTION = "The terms contradict one another, so there is no solution to come near."
_MANY = "The terms have many solutions, and the network is at best near one of them."


def assess(snapshot: Snapshot, *, forecast: bool = False) -> "Assessment":
    """Judges a network against its study's target, without looking at any exact solution.

    Args:
        snapshot: the network, from pinntk's own training or from a user's.
        forecast: whether to judge the end of the study's budget, by a forecast of the steps that
            are left, and not the network as it stands.
    """
    return Assessment(snapshot, snapshot.steps_to_forecast if forecast else 0)


@dataclasses.dataclass(frozen=True)
class Assessment:
    """The errors of a network after `steps_ahead` more steps, their ranges, and the verdicts.

    Each part is computed on first use. Errors are relative L2 errors. Those that are not by field
    are of all judged fields in one norm.
    """

    snapshot: Snapshot
    steps_ahead: int

    @property
    def target(self) -> float:
        return self.snapshot.experiment.study.target

    @property
    def accuracy(self) -> Accuracy:
        return self.snapshot.last_sound.accuracy

    @cached_property
    def present(self) -> "Assessment":
        """The assessment of the network as it stands."""
        return Assessment(self.snapshot, 0) if self.steps_ahead else self

    @property
    def is_broken(self) -> bool:
        """Whether the run has left no network to judge."""
        return self.snapshot.status in (Status.failed, Status.diverged)

    @cached_property
    def fault(self) -> str | None:
        """Why the problem has no one useful solution, if it has none."""
        if self._merges_points:
            return None
        well_posedness = self.accuracy.well_posedness
        if well_posedness.constants is not None:
            return _CONSTANT
        if well_posedness.contradictory:
            return _CONTRADICTION
        return _MANY if well_posedness.null_space else None

    @cached_property
    def faulty_fields(self) -> np.ndarray:
        """The mask of the fields that have no one solution. Many solutions may spare some."""
        if self._merges_points:
            return np.zeros(len(self.accuracy.fields), bool)
        if self.fault in (_CONSTANT, _CONTRADICTION):
            return np.ones(len(self.accuracy.fields), bool)
        return self.accuracy.well_posedness.undetermined

    @property
    def round_off(self) -> tuple[str | None, float] | None:
        """What round-off hides from every estimate, if that is large against the target.

        It is a coordinate whose neighbouring numbers are far apart, with their gap against its
        side, or else None with the relative round-off of the model's own values.
        """
        box, own = self.snapshot.experiment.problem.box, self.snapshot.users_run
        dtype = float_type() if own is None or own.dtype is None else own.dtype
        largest = np.maximum(abs(box.low), abs(box.high))
        gaps = float(jnp.finfo(dtype).eps) * largest / (box.high - box.low)
        if gaps.max() > THRESHOLDS.round_off_of_target * self.target:
            return box.names[gaps.argmax()], gaps.max()
        if own is not None and own.round_off > THRESHOLDS.round_off_of_target * self.target:
            return None, own.round_off
        return None

    @property
    def _merges_points(self) -> bool:
        """Whether a coordinate is so rounded that a sound problem can seem to be at fault."""
        return self.round_off is not None and self.round_off[0] is not None

    @property
    def confirmed(self) -> bool:
        """Whether a second solver bounds the error from above."""
        if self.is_broken or self.round_off:
            return False
        return self.accuracy.estimate.confirmed and not self.fault

    @cached_property
    def error(self) -> float:
        """The estimated error, or its forecast if steps are ahead."""
        if self.is_broken:
            return np.nan
        if self.steps_ahead:
            return self.forecast[0]
        return float(np.hypot(self.accuracy.error, self._own_round_off))

    @cached_property
    def field_errors(self) -> np.ndarray:
        """The estimated error of each field, or its forecast if steps are ahead."""
        if self.is_broken:
            return np.full(len(self.snapshot.experiment.problem.fields), np.nan)
        if self.steps_ahead:
            return self._field_forecasts[:, 0]
        return np.hypot(self.accuracy.field_errors, self._own_round_off)

    @cached_property
    def forecast(self) -> tuple[float, float, float]:
        """The forecast of the error at the end of the budget, and the two ends of its range."""
        found = self.snapshot.forecaster.remaining.errors(self.accuracy.error_after)
        return self._with_the_datas_error(found, self.accuracy.judged)

    @cached_property
    def _field_forecasts(self) -> np.ndarray:
        def of_field(field: int) -> tuple[float, float, float]:
            remaining, accuracy = self.snapshot.forecaster.remaining, self.accuracy
            found = remaining.errors(lambda move: accuracy.field_errors_after(move)[field])
            return self._with_the_datas_error(found, np.arange(len(accuracy.fields)) == field)

        return np.array([of_field(field) for field in range(len(self.accuracy.fields))])

    def _with_the_datas_error(
        self, forecast: tuple[float, float, float], fields: np.ndarray
    ) -> tuple[float, float, float]:
        """A `forecast` of the distance from the best fit to the data, with that fit's own error."""
        (middle, low, high), (expected, most) = forecast, self.accuracy.error_from_data(fields)
        return max(middle, expected), low, float(np.hypot(high, most))

    @cached_property
    def interval(self) -> Range:
        """The range that holds the true `error`."""
        if self.is_broken or self.fault:
            return OPEN
        if self.steps_ahead:
            return self._widened(self.present.error, self.present.interval, self.forecast)
        return self._unless_rounded(error_range(self.accuracy))

    @cached_property
    def field_intervals(self) -> list[Range]:
        """The range that holds each field's true error."""
        if self.is_broken:
            return [OPEN] * len(self.field_errors)
        if self.steps_ahead:
            each = self.present.field_errors, self.present.field_intervals, self._field_forecasts
            return [self._widened(*parts) for parts in zip(*each, strict=True)]
        pairs = zip(field_ranges(self.accuracy), self.faulty_fields, strict=True)
        return [OPEN if faulty else self._unless_rounded(found) for found, faulty in pairs]

    def _unless_rounded(self, found: Range) -> Range:
        """A range with room for the round-off of the user's own type, which may hide everything."""
        room = 2 * self._own_round_off
        if self.snapshot.experiment.problem.space.pieces:
            room += _OF_A_JOINT * float(np.finfo(float_type()).eps)
        return Range(max(found.low - room, 0), np.inf if self.round_off else found.high + room)

    @property
    def _own_round_off(self) -> float:
        return self.snapshot.users_run.round_off if self.snapshot.users_run else 0.0

    def _widened(self, error: float, present: Range, forecast: Sequence[float]) -> Range:
        """A forecast's range, widened by the uncertainty of the `present` error."""
        _, low, high = forecast
        if present == OPEN:
            return OPEN
        if not np.isfinite(present.high):
            kept = min(low, 1) / (min(error, 1) or 1)  # an estimate over 1 may be wild
            return Range(min(kept, 1) * present.low, np.inf)
        margin = present.high - error if self.accuracy.estimate.converged else 0
        return Range(max(low - margin, 0), high + margin)

    @cached_property
    def unknowns(self) -> dict[str, dict[str, Any]]:
        """Each unknown's present value, with the estimate and the range that the terms ask for."""
        found = {} if self.is_broken else by_unknown(self.accuracy, self.confirmed)
        for name in found.keys() & self._unseen:
            # The study's value may be the one at which training started, and then says nothing.
            if found[name]["error_range"].verdict(self.target) != "success":
                found[name] = found[name] | {"error_range": OPEN}
        return found

    @cached_property
    def _unknowns_at_the_end(self) -> dict[str, dict[str, Any]]:
        """The `unknowns`, with the ranges of the errors that they are forecast to end with."""
        if not self._can_improve:
            return self.unknowns
        ranges = {name: self._forecast_range(name) for name in self.unknowns}
        return {name: one | {"error_range": ranges[name]} for name, one in self.unknowns.items()}

    def _forecast_range(self, unknown: str) -> Range:
        one = self.unknowns[unknown]
        size, margin = abs(one["estimate"]), one["range"][1] - one["estimate"]
        if unknown in self._unseen or not margin < size:
            return OPEN
        low, high = self.snapshot.forecaster.remaining.unknown_errors(unknown, one["estimate"])
        return Range(max(low - margin, 0) / (size + margin), (high + margin) / (size - margin))

    @property
    def _unseen(self) -> set[str]:
        """The unknowns whose trained values the user has not given."""
        return set(self.snapshot.users_run.unseen if self.snapshot.users_run else ())

    @cached_property
    def stranded_unknown(self) -> tuple[str, float] | None:
        """An unknown on the wrong scale for its steps, and how far all steps can move it."""
        return stranded_unknown(self.snapshot, self.unknowns, self.steps_ahead > 0)

    @cached_property
    def field_verdicts(self) -> dict[str, Verdict]:
        """The verdict on each field, judged or not."""
        names = self.snapshot.experiment.problem.fields
        if self.is_broken:
            return dict.fromkeys(names, self.verdict)
        found = {}
        for k, name in enumerate(names):
            named = name if len(names) > 1 else None
            if self.faulty_fields[k]:
                found[name] = Verdict(
                    "failure", self.fault or f"The terms do not determine {name}."
                )
            elif not self.accuracy.scale.sizes[k]:
                found[name] = without_a_size(named)
            else:
                how = self.target, self._noisy[k], self._can_improve
                doubt = self.accuracy.estimate.doubt
                found[name] = field_verdict(self.field_intervals[k], *how, named, doubt)
        return found

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict on the run: the worst of those on its judged fields and its unknowns."""
        if self.snapshot.status == Status.failed:
            return Verdict("failure", _FAILED)
        if self.snapshot.diverged:
            return Verdict("failure", "The run diverged.")
        if self.fault:
            return Verdict("failure", self.fault)
        verdicts = list(self.field_verdicts.values())
        worst_first = np.argsort(-np.nan_to_num(self.field_errors), kind="stable")
        judged = [verdicts[k] for k in worst_first if self.accuracy.judged[k]]
        how = self.target, any(self._noisy), self._can_improve
        return run_verdict(judged, self._unknowns_at_the_end, *how, self._unseen)

    @property
    def _can_improve(self) -> bool:
        """Whether training has steps left, and no unknown is too far off for them to correct."""
        return self.steps_ahead > 0 and not self.stranded_unknown

    @property
    def _noisy(self) -> np.ndarray:
        estimate = self.accuracy.estimate
        if estimate.margins is None:
            return np.zeros(len(self.accuracy.fields), bool)
        return estimate.noise_std > THRESHOLDS.noisy_margin * estimate.margins

    @cached_property
    def score(self) -> float:
        """One number that ranks networks, with lower as better, or NaN if there is none.

        It is the largest error of a judged field or an unknown, also between the test points. An
        error counts as 1 at most, and for more if it is not confirmed.
        """
        if self.is_broken:
            return np.nan
        errors = np.fmax(self.field_errors, self.accuracy.field_errors_between)
        if not np.isfinite(self.accuracy.worst(errors)):
            return np.nan
        errors = [*errors[self.accuracy.judged], *self._errors_of_unknowns]
        penalties = np.where(np.isfinite(self._upper_ends), 1, THRESHOLDS.unconfirmed_factor)
        return float(np.nanmax(np.minimum(errors, 1) * penalties))

    @property
    def _errors_of_unknowns(self) -> list[float]:
        """Their errors for a ranking. One that may be zero has no relative error of its own."""
        stated = self.snapshot.experiment.study.unknowns
        sizes = [abs(x) for n, one in self.unknowns.items() for x in (stated[n], one["estimate"])]
        least = THRESHOLDS.small_unknown * max(filter(np.isfinite, sizes), default=0)
        errors = []
        for one in self.unknowns.values():
            low, high = one["range"]
            size = max(abs(one["estimate"]), least)
            is_zero = -np.inf < low <= 0 <= high and low <= one["value"] <= high
            errors.append(0 if is_zero else abs(one["value"] - one["estimate"]) / (size or np.nan))
        return errors

    @property
    def bound(self) -> float:
        """The largest error that any judged field or unknown may have."""
        return np.inf if self.is_broken else max(self._upper_ends)

    @property
    def _upper_ends(self) -> list[float]:
        fields = [self.field_intervals[k].high for k in np.flatnonzero(self.accuracy.judged)]
        return fields + [one["error_range"].high for one in self.unknowns.values()]
