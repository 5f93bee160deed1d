"""The causes of a failure, each with its evidence and a remedy. None needs an exact solution."""

import dataclasses
import json
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.estimates.identifiability import Freedom
from pinntk.estimates.probes import ErrorEstimate
from pinntk.kernels.base import Smoothness
from pinntk.training.description import Training
from pinntk.training.loop import Run

SUCCESS = 0.1  # a relative error below this counts as success
CONCERN = 0.07  # the same with a margin, for an estimate that may be too low
_OVERFIT = 10.0
_IMBALANCE = 30.0
_BOLD = 0.03  # a step of Adam that moves weights by a good part of their size
_SATURATED = 100.0
_FAINT = 0.03  # the share of a residual that a wave can get by chance


@dataclasses.dataclass(frozen=True)
class Finding:
    """The remedy is `overrides` of the study where possible, and otherwise `advice`."""

    kind: str
    evidence: str
    numbers: dict[str, Any]
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    advice: str = ""

    def summary(self) -> dict[str, Any]:
        options = (
            "--set "
            f"{shlex.quote(f'{key}={value if isinstance(value, str) else json.dumps(value)}')}"
            for key, value in self.overrides.items()
        )
        remedy = " ".join(options) or self.advice
        return {
            "kind": self.kind,
            "evidence": self.evidence,
            "remedy": remedy,
            "numbers": self.numbers,
            "overrides": self.overrides,
        }


def rough_activation(smoothness: Smoothness, order: int, failing: bool) -> Finding | None:
    # A ReLU network still has a first derivative almost everywhere, but no second.
    if order <= smoothness.order + (not failing):
        return None
    evidence = (
        f"The operators have order {order}, and {smoothness.name} is only {smoothness.describe()}."
    )
    numbers = {"order": order, "smoothness": smoothness.order}
    return Finding("rough-activation", evidence, numbers, {"network.activation": "tanh"})


def no_curvature(order: int) -> Finding:
    return Finding(
        "rough-activation",
        f"The operators have order {order}, and your model's second derivative is zero wherever "
        "it was tried, as that of a ReLU network is.",
        {"order": order, "smoothness": 0},
        advice="Give your model a smooth activation, such as tanh.",
    )


def unstable_step(settings: Training, run: Run, limit: float, shrunk: float) -> Finding | None:
    """For a run that fails. `limit` is the smaller of its first and last stability limits.

    `shrunk` is the largest factor by which a term's kernel has become smaller.
    """
    optimizer, rate, history = settings.optimizer, run.learning_rate, run.history
    diverged = run.status == "diverged"
    # The automatic step has been checked by a pilot; at the edge of stability it still descends.
    if rate is None or (optimizer == "gd" and settings.learning_rate == "auto" and not diverged):
        return None
    late = history[len(history) * 3 // 4 :]
    rises = float(np.mean(np.diff(late) > 0)) if len(late) > 1 else 0.0
    # Adam always bounces once the loss is tiny, which does no harm.
    lost = float(np.median(late) / max(history.min(), 1e-4 * history[0]))
    numbers = {"learning_rate": rate, "stability_limit": limit, "share_of_rising_steps": rises}
    outcome = "the run diverged" if diverged else f"the loss rises in {rises:.0%} of the last steps"
    beyond = diverged or (rate > limit and (rises > 0.1 or history.max() > history[0]))
    if optimizer == "gd" and settings.learning_rate != "auto" and beyond:
        relation = "beyond" if rate > limit else "within, but the kernel grew past,"
        evidence = (
            f"The step {rate:.3g} is {relation} the stability limit {limit:.3g}, and {outcome}."
        )
        return Finding("unstable-step", evidence, numbers, {"training.learning_rate": "auto"})
    smaller = {"training.learning_rate": min(float(f"{rate / 10:.2g}"), 1e-3)}
    if optimizer == "adam" and rate >= _BOLD and shrunk > _SATURATED:
        evidence = (
            f"Steps of {rate:.3g} have saturated the units: a term's kernel is "
            f"{min(shrunk, 1e99):.2g} times smaller than at the start, so it no longer trains."
        )
        return Finding("unstable-step", evidence, numbers | {"kernel_shrunk_by": shrunk}, smaller)
    thrown = lost > 10 or (rate > 1e-3 and history.max() > 1e3 * history[0] and rises > 0.1)
    # Under a weighting the stated loss is not the one that is minimised, and may well rise.
    if diverged or (thrown and settings.weighting == "none"):
        evidence = f"At a step of {rate:.3g} {outcome}."
        if not diverged:
            evidence += f" It went from {history[0]:.2g} up to {history.max():.2g}, and ends at "
            evidence += f"{history[-1]:.2g} after a low of {history.min():.2g}."
        return Finding("unstable-step", evidence, numbers, smaller)
    return None


def trivial_solution(at_zero: float, initial: float) -> Finding | None:
    if not at_zero <= 1e-24 * initial:
        return None
    return Finding(
        "trivial-solution",
        f"With every field zero the loss is {at_zero:.2g}, so nothing drives the network "
        "elsewhere.",
        {"loss_at_zero": at_zero, "initial_loss": initial},
        advice="Add a term that zero fails: a value or slope at one point, or data.",
    )


def constant_solution(constants: np.ndarray, loss: float, initial: float) -> Finding | None:
    if not loss <= 1e-4 * initial:
        return None
    return Finding(
        "trivial-solution",
        f"Training has settled on the constant {', '.join(f'{c:.3g}' for c in constants)}, whose "
        f"loss is {loss:.2g}, down from {initial:.2g}.",
        {"constants": constants, "loss_at_constant": loss, "initial_loss": initial},
        advice="If that is not the solution you want, add a term that it fails, such as data.",
    )


def unidentifiable(
    freedom: Freedom | None, fields: list[str], unknowns: list[str]
) -> Finding | None:
    if freedom is None:
        return None
    sizes = np.sqrt(np.mean(freedom.outputs.reshape(len(fields), -1) ** 2, axis=1) / len(fields))
    shares = dict(zip([*fields, *unknowns], np.abs([*sizes, *freedom.unknowns]), strict=True))
    names = [name for name, share in shares.items() if share > 0.01]
    return Finding(
        "unidentifiable",
        f"A change of {' and '.join(names)} moves the scaled residuals by only "
        f"{freedom.response:.1g} of its own size, so the terms do not determine it.",
        {"response": freedom.response, "undetermined": names},
        advice="Add a boundary or initial condition, or data, that this change would break.",
    )


def undersampling(
    trained: Mapping[str, float], held_out: Mapping[str, float], more_points: Mapping[str, Any]
) -> Finding | None:
    """From each term's loss on its own points and on others."""
    total = sum(trained.values())
    names = [n for n in trained if held_out[n] > max(_OVERFIT * trained[n], 3 * total)]
    if not names:
        return None
    worst = max(names, key=held_out.__getitem__)
    return Finding(
        "undersampling",
        f"The loss of {worst} is {trained[worst]:.2g} on its training points and "
        f"{held_out[worst]:.2g} between them.",
        {"trained": dict(trained), "held_out": dict(held_out)},
        {f"terms.{name}.points": more_points[name] for name in names if name in more_points},
        advice=f"Give {' and '.join(names)} more points.",
    )


def imbalance(
    rates: Mapping[str, float],
    correction: ErrorEstimate,
    weights: Mapping[str, float],
    forecasts: tuple[float, float],
) -> Finding | None:
    """`forecasts` are the errors after one more budget, as weighted now and with `weights`."""
    fastest = max(rates, key=rates.__getitem__)
    slow = [name for name, rate in rates.items() if 0 < rate * _IMBALANCE < rates[fastest]]
    sizes = {name: float(np.linalg.norm(error)) for name, error in correction.by_term.items()}
    share = sum(sizes[name] for name in slow) / (sum(sizes.values()) or 1)
    if not slow or (share < 0.5 and forecasts[1] > 0.7 * forecasts[0]):
        return None
    starved = max(slow, key=sizes.__getitem__)
    return Finding(
        "imbalance",
        f"The term {fastest} converges {rates[fastest] / rates[starved]:.2g} times faster than "
        f"{starved}, and sets the step. The slow terms cause {share:.0%} of the estimated error.",
        {"rates": dict(rates), "error_share": share, "forecast": forecasts[1]},
        {f"terms.{name}.weight": weights[name] for name in slow},
    )


def bad_units(rates: Mapping[str, float], overrides: dict[str, Any], forecast: float) -> Finding:
    """`overrides` rescale the inputs or the fields, and then balance the terms."""
    faults = [
        f"{key.removeprefix('ansatz.')} is of size {value.removesuffix('*net')}"
        for key, value in overrides.items()
        if key.startswith("ansatz.")
    ]
    faults = faults or ["the coordinates are far from [−1, 1]"]
    alive = [rate for rate in rates.values() if rate > 0] or [1.0]
    return Finding(
        "imbalance",
        f"The units suit a network badly: {' and '.join(faults)}. The terms' largest rates "
        f"span a factor of {max(alive) / min(alive):.2g}.",
        {"rates": dict(rates), "forecast": forecast},
        overrides,
    )


def spectral_bias(
    slow_share: float,
    profile: np.ndarray,
    place: str,
    overrides: dict[str, Any],
    forecast: float,
) -> Finding:
    """`slow_share` is the part of the loss in modes that the budget barely moves."""
    peak = float(profile[profile[:, 1].argmax(), 0])
    shape = f"strongest at about {peak:.2g} cycles across the domain"
    if profile[:, 1].max() < _FAINT:
        peak, shape = np.nan, f"has no main frequency up to {profile[-1, 0]:.2g} cycles"
    return Finding(
        "spectral-bias",
        f"{slow_share:.0%} of the remaining loss lies in modes too slow for the step budget. The "
        f"residual is largest near {place}, and {shape}.",
        {"slow_share": slow_share, "peak_cycles": peak, "forecast": forecast},
        overrides,
    )
