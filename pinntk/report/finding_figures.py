"""A picture of the evidence for each kind of finding."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from pinntk.report.domain import Domain
from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.report.words import Summary
from pinntk.results.files import Stored


def _residual(ax: Axes, result: Stored) -> None:
    table = result.arrays["held_out_residual"]
    Domain(result).draw(ax, table[:, -1], table[:, :-1])
    ax.set_title(f"Residual of {literal(result['diagnosis']['largest_term'])}")


def _bars(ax: Axes, title: str, series: dict[str, Summary]) -> None:
    for number, (label, values) in enumerate(series.items()):
        places = np.arange(len(values)) + (number - (len(series) - 1) / 2) * 0.35
        ax.bar(places, np.array(list(values.values()), float), 0.35, label=label)
    ax.set_xticks(range(len(values)), [literal(name) for name in values])
    ax.set(title=title, yscale="log")
    ax.set_ylim(bottom=ax.get_ylim()[0] / 100)  # so that a small difference looks small
    if len(series) > 1:
        ax.legend()


def _spectral_bias(result: Stored, numbers: Summary) -> Drawn:
    figure, (space, frequency, modes) = panels(3, 2.8)
    _residual(space, result)
    frequency.plot(*result.arrays["residual_by_frequency"].T, "o-", ms=3)
    frequency.set(
        title="By frequency", xscale="log", xlabel="cycles across the domain", ylabel="share"
    )
    rates, loss = result.arrays["loss_by_rate"].T
    modes.plot(np.maximum(rates, 1e-16 * rates[0] or 1), 1 - np.cumsum(loss) / (loss.sum() or 1))
    if reached := result["diagnosis"]["slowest_rate_reached"]:
        modes.axvline(reached, color="black", linestyle="--", linewidth=1)
    modes.set(title="Loss in slower modes", xscale="log", xlabel="rate", ylabel="share")
    return Drawn(
        figure, "Where the residual lies. The budget reaches the rates right of the dashed line."
    )


def _imbalance(result: Stored, numbers: Summary) -> Drawn:
    figure, (rates, loss) = panels(2, 2.6)
    _bars(rates, "Largest rate", {"rate": numbers["rates"]})
    _bars(loss, "Held-out loss", {"loss": result["diagnosis"]["held_out_loss"]})
    return Drawn(figure, "The fastest term limits the step, so the slow ones hardly move.")


def _undersampling(result: Stored, numbers: Summary) -> Drawn:
    figure, (loss, space) = panels(2, 2.6)
    _bars(loss, "Loss", {"training points": numbers["trained"], "held out": numbers["held_out"]})
    _residual(space, result)
    return Drawn(figure, "The loss on the training points, and between them.")


def _unstable_step(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    ax.semilogy(result.arrays["loss_history"], color=PALETTE[1], linewidth=1)
    ax.set(xlabel="step", title="Total loss")
    return Drawn(figure, "The loss at every step.")


def _unidentifiable(result: Stored, numbers: Summary) -> Drawn:
    fields = result["study"]["fields"][:6]
    figure, axes = panels(len(fields), 2.6)
    for ax, field, values in zip(axes, fields, result.arrays["undetermined"], strict=False):
        Domain(result).draw(ax, values)
        ax.set_title(f"Change of {literal(field)}")
    return Drawn(figure, "A change that no term notices.")


def _trivial_solution(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    sizes = np.sqrt(np.mean(result.arrays["solution"] ** 2, axis=(1, 2)))
    ax.plot(result["training"]["steps"], sizes, "o-", ms=3)
    ax.set(xlabel="step", title="Size of the solution (RMS)", xscale="symlog", ylim=(0, None))
    return Drawn(figure, "Nothing in the loss keeps the solution from shrinking.")


def _rough_activation(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    _residual(ax, result)
    return Drawn(
        figure, "A piecewise linear network has no curvature with which to meet the equation."
    )


_PICTURES: dict[str, Callable[[Stored, Summary], Drawn]] = {
    "spectral-bias": _spectral_bias,
    "imbalance": _imbalance,
    "undersampling": _undersampling,
    "unstable-step": _unstable_step,
    "unidentifiable": _unidentifiable,
    "trivial-solution": _trivial_solution,
    "rough-activation": _rough_activation,
}


def pictures(result: Stored) -> dict[str, Drawn]:
    found = result.summary.get("findings", [])
    drawn = ((f, _PICTURES.get(f.get("picture", f["kind"]))) for f in found)
    return {f["kind"]: draw(result, f["numbers"]) for f, draw in drawn if draw}
