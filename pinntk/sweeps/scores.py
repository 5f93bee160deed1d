"""The figures of one variant of a comparison, from the runs of its seeds."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinntk.results.record import Record
from pinntk.sweeps.ranking import Score

Facts = Mapping[str, Any]

OF_FIRST_SEED = ("validity", "spectra", "missing")
FIGURES = (
    "held_out_loss",
    "held_out_loss_from_network",
    "predicted_error",
    "score",
    "largest_rate",
    "decay_exponent",
    "decades_per_mode",
)
_BY_MODE = ("relative_rates", "loss_in_slower_modes")
_OF_EIGENVALUES = ("effective_rank", "condition_number")


def figures_of(record: Record) -> dict[str, Any]:
    """The parts of one run's record that the table needs. Raises `KeyError` if it lacks some."""
    stored = record.model_dump(include={"forecast", *OF_FIRST_SEED}, exclude_unset=True)
    forecast = stored.pop("forecast", None) or {}
    return forecast | stored | {"stage_costs": forecast["stage_costs"]}


@dataclasses.dataclass(frozen=True)
class Seeds:
    """The `runs` of one variant, judged under the `weights` that all variants of its problem share.

    Losses are relative to the mean squares in `reference`, or else to each run's own.
    """

    runs: Sequence[Facts]
    weights: Mapping[str, float]
    reference: Facts | None = None

    @property
    def steps(self) -> int:
        """The steps of the whole training."""
        return sum(steps for steps, _ in self.runs[0]["stage_costs"])

    @property
    def work(self) -> int:
        """The operations of the whole training, which are 0 if there is no network."""
        return sum(steps * cost for steps, cost in self.runs[0]["stage_costs"])

    def steps_within(self, work: int) -> int:
        """The number of steps of the training that so many operations pay for."""
        taken = 0
        for steps, cost in self.runs[0]["stage_costs"]:
            if steps * cost > work:
                return int(taken + work // cost)
            taken, work = taken + steps, work - steps * cost
        return taken

    def score(self, name: str, by: str, step: int | None = None) -> Score:
        """The figure `by` under the kernel `name`, at a `step` or else at the end of training.

        A kernel of infinite width hides how real networks differ from seed to seed. Its score is
        therefore given the relative scatter of theirs.
        """
        key = "score_curve" if by == "score" else "held_out_curve"
        own = Score.over([_at(step, seed["steps"], seed[key]) for seed in self._each(name)])
        if name == "infinite" and self._each("finite"):
            return own.scattered_like(self.score("finite", by, step))
        return own

    def kernels(self) -> dict[str, dict[str, Any]]:
        """The figures under each kernel: their medians, and under `low` and `high` the extremes."""
        names = dict.fromkeys(name for run in self.runs for name in run["kernels"])
        return {name: _over_seeds(self._each(name)) for name in names}

    def conditioning(self, name: str) -> dict[str, Any]:
        """The median effective rank and condition number of the initial K of the kernel `name`."""
        spectra = [run["spectra"][name] for run in self.runs if run["spectra"].get(name)]
        found: dict[str, Any] = {"eigenvalues_of": name if spectra else None}
        for key in _OF_EIGENVALUES:
            values = np.array([spectrum[key] for spectrum in spectra] or [None], float)
            flag = f"{key}_is_lower_bound"
            found[key] = np.median(values)
            found[flag] = any(spectrum[flag] for spectrum in spectra) if spectra else None
        return found

    def _each(self, name: str) -> list[dict[str, Any]]:
        return [self._figures(run, name) for run in self.runs if name in run["kernels"]]

    def _figures(self, run: Facts, name: str) -> dict[str, Any]:
        """One run's figures under the kernel `name`, with losses relative to the zero function's.

        The score of a pilot is the geometric mean of its error and the root of its loss.
        """

        def loss(squares: Facts) -> Any:
            return sum(self.weights[term] * np.array(some, float) for term, some in squares.items())

        kernel = run["kernels"][name]
        reference = loss(self.reference or run["reference"]) or np.nan
        losses = scores = loss(kernel["held_out"]) / reference
        if name == "optimizer":
            # Errors above that of the zero function say nothing of which network is about to learn.
            errors = np.minimum(np.array(kernel["errors"], float), 1)
            scores = np.sqrt(errors * np.sqrt(losses))
        drawn = kernel["held_out_from_network"]
        copied = ("largest_rate", "decay_exponent", "decades_per_mode", "target_by_band", "steps")
        return {key: kernel[key] for key in (*copied, *_BY_MODE)} | {
            "score": scores[-1],
            "score_curve": scores,
            "held_out_curve": losses,
            "held_out_loss": losses[-1],
            "held_out_loss_from_network": drawn and loss(drawn)[0] / reference,
            "predicted_error": kernel["error"],
        }


def _at(step: int | None, steps: Sequence[int], curve: np.ndarray) -> float:
    """The value of a curve at a `step` or at its end, interpolated linearly on log axes."""
    if step is None or step >= steps[-1]:
        return float(curve[-1])
    logarithms = np.log(np.maximum(curve, np.finfo(float).tiny))
    return float(np.exp(np.interp(np.log1p(step), np.log1p(steps), logarithms)))


def _over_seeds(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    modes = min(len(seed["relative_rates"]) for seed in seeds)
    seeds = [seed | {key: seed[key][:modes] for key in _BY_MODE} for seed in seeds]
    keys = (*FIGURES, *_BY_MODE, "held_out_curve", "score_curve", "target_by_band")
    stacks = {key: np.array([seed[key] for seed in seeds], float) for key in keys}
    return {key: np.median(stack, axis=0) for key, stack in stacks.items()} | {
        "target_by_band": stacks["target_by_band"].mean(axis=0),  # medians would not sum to 1
        "steps": seeds[0]["steps"],
        "low": {key: stack.min(axis=0) for key, stack in stacks.items()},
        "high": {key: stack.max(axis=0) for key, stack in stacks.items()},
    }
