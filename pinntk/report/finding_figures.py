"""A figure of the evidence for each kind of finding."""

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
        ax.legend(frameon=True)


def _slower_modes(ax: Axes, result: Stored, marked: float | None) -> None:
    """Draws the share of the loss that lies in modes slower than each rate."""
    rates, loss = result.arrays["loss_by_rate"].T
    ax.plot(np.maximum(rates, 1e-16 * rates[0] or 1), 1 - np.cumsum(loss) / (loss.sum() or 1))
    if marked:
        ax.axvline(marked, color="black", linestyle="--", linewidth=1)
    ax.set(title="Loss in slower modes", xscale="log", xlabel="rate", ylabel="share")


def _history(ax: Axes, result: Stored) -> None:
    history = result.arrays["loss_history"]
    if "loss_steps" in result.arrays:  # the user's own training, which was seen only at these
        ax.semilogy(result.arrays["loss_steps"], history, "o-", ms=3, color=PALETTE[1], linewidth=1)
    else:
        ax.semilogy(history, color=PALETTE[1], linewidth=1)
    ax.set(xlabel="step", title="Total loss")


def _spectral_bias(result: Stored, numbers: Summary) -> Drawn:
    figure, (space, frequency, modes) = panels(3, 2.8)
    _residual(space, result)
    frequency.plot(*result.arrays["residual_by_frequency"].T, "o-", ms=3)
    frequency.set(
        title="By frequency", xscale="log", xlabel="cycles across the domain", ylabel="share"
    )
    _slower_modes(modes, result, result["diagnosis"]["slowest_rate_reached"])
    return Drawn(
        figure,
        "Look for waves in the residual. Loss left of the dashed line is out of reach.",
    )


def _imbalance(result: Stored, numbers: Summary) -> Drawn:
    figure, (rates, loss) = panels(2, 2.6)
    _bars(rates, "Largest rate", {"rate": numbers["rates"]})
    _bars(loss, "Held-out loss", {"loss": result["diagnosis"]["held_out_loss"]})
    return Drawn(figure, "Look for a term with a low rate and a high loss: it hardly moves.")


def _coarse_quadrature(result: Stored, numbers: Summary) -> Drawn:
    figure, (loss, space) = panels(2, 2.6)
    _bars(loss, "Loss", {"as trained": numbers["trained"], "with more nodes": numbers["finer"]})
    _residual(space, result)
    return Drawn(figure, "Look for a loss that is far higher once the integrals have more nodes.")


def _interface(result: Stored, numbers: Summary) -> Drawn:
    figure, (solution, residual) = panels(2, 2.6)
    Domain(result).draw(solution, result.arrays["solution"][-1, 0], result.arrays["test_points"])
    solution.set_title(f"The network's {literal(result['study']['fields'][0])}")
    _residual(residual, result)
    return Drawn(figure, "Look for a solution that is smooth where the materials meet.")


def _undersampling(result: Stored, numbers: Summary) -> Drawn:
    figure, (loss, space) = panels(2, 2.6)
    _bars(loss, "Loss", {"training points": numbers["trained"], "held out": numbers["held_out"]})
    _residual(space, result)
    return Drawn(figure, "Look for a loss that is far higher between the points than on them.")


def _unstable_step(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    _history(ax, result)
    return Drawn(figure, "The loss at every step. Look for it rising, or jumping about.")


def _unidentifiable(result: Stored, numbers: Summary) -> Drawn:
    fields = result["study"]["fields"]
    figure, axes = panels(len(fields), 2.6)
    for ax, field, values in zip(axes, fields, result.arrays["undetermined"], strict=False):
        Domain(result).draw(ax, values)
        ax.set_title(f"Change of {literal(field)}")
    return Drawn(figure, "Look for where this change is largest: no term notices it there.")


def _trivial_solution(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    sizes = np.sqrt(np.mean(result.arrays["solution"] ** 2, axis=(1, 2)))
    ax.plot(result["training"]["steps"], sizes, "o-", ms=3)
    ax.set(xlabel="step", title="Size of the solution (RMS)", xscale="symlog", ylim=(0, None))
    return Drawn(figure, "Look for the solution shrinking, which nothing in the loss prevents.")


def _rough_activation(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    _residual(ax, result)
    return Drawn(
        figure, "Look for the forcing itself: a network with no curvature removes none of it."
    )


def _inconsistent(result: Stored, numbers: Summary) -> Drawn:
    figure, (terms, space) = panels(2, 2.6)
    shares = {name: share for name, share in numbers["shares"].items() if share}
    _bars(terms, "What no function can remove, by term", {"share": shares})
    if (table := result.arrays.get("clash")) is None:
        _residual(space, result)
    else:
        dots = {"marker": ".", "linestyle": ""} if table.shape[1] == 2 else {}
        Domain(result).draw(space, table[:, -1], table[:, :-1], **dots)
        space.set_title("Residual of the best function")
    return Drawn(figure, "Look for where the residual stays: there the terms clash.")


def _singularity(result: Stored, numbers: Summary) -> Drawn:
    figure, (error, space) = panels(2, 2.6)
    domain = Domain(result)
    errors = result.arrays["estimated_error"]
    domain.draw(error, errors[np.abs(np.nan_to_num(errors)).max(axis=1).argmax()])
    error.set_title("Estimated error")
    _residual(space, result)
    for ax in (error, space):
        domain.mark(ax, np.array(numbers["place"], float))
    return Drawn(figure, "The mark is on the sharp feature. Look for the residual gathering there.")


def _pole(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    _residual(ax, result)
    Domain(result).mark(ax, np.array(numbers["place"], float))
    return Drawn(figure, "The mark is on the pole. The residual far from it hardly counts.")


def _causality(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    times, errors, sizes = result.arrays["error_by_time"].T
    ax.plot(times, sizes, color="0.6", label="size of the solution")
    ax.plot(times, errors, "o-", ms=3, color=PALETTE[1], label="estimated error")
    ax.set(xlabel="t", title="Along time", ylim=(0, None))
    ax.legend()
    if "leaves_at" not in numbers:
        return Drawn(figure, "The error and the solution, as far as a second solver found them.")
    ax.axvline(numbers["leaves_at"], color="black", linestyle="--", linewidth=1)
    return Drawn(figure, "Beyond the dashed line, the error grows to the size of the solution.")


def _small_step(result: Stored, numbers: Summary) -> Drawn:
    figure, (rates, loss) = panels(2, 2.6)
    both = {"this step": numbers["largest_rate"], "stable up to": numbers["edge"]}
    _bars(rates, "Largest rate", {"rate": both})
    _history(loss, result)
    return Drawn(figure, "The gap between the bars is speed that is left unused.")


def _unknown_scale(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    training, name = result["training"], numbers["unknown"]
    ax.plot(training["steps"], training["unknowns"][name], "o-", ms=3, label="trained")
    ax.axhline(numbers["estimate"], color="black", linestyle="--", label="what the terms ask for")
    ax.set_yscale("symlog", linthresh=min(abs(numbers["estimate"]), 1) / 10 or 1)
    ax.set(xlabel="step", title=literal(name), xscale="symlog")
    ax.legend()
    return Drawn(figure, "The unknown does not settle on the dashed line.")


def _saturation(result: Stored, numbers: Summary) -> Drawn:
    figure, (rates, loss) = panels(2, 2.6)
    _bars(rates, "Largest rate", {"at the start": numbers["before"], "now": numbers["after"]})
    _history(loss, result)
    return Drawn(figure, "A term whose rate has collapsed no longer moves the network.")


def _out_of_reach(result: Stored, numbers: Summary) -> Drawn:
    figure, (space, modes) = panels(2, 2.6)
    _residual(space, result)
    _slower_modes(modes, result, numbers.get("floor"))
    return Drawn(figure, "The loss that is left at the far left lies where no step can reach it.")


def _not_finite(result: Stored, numbers: Summary) -> Drawn:
    figure, (ax,) = panels(1, 2.6)
    if "failing_points" not in numbers:
        _history(ax, result)
        return Drawn(
            figure, "The loss does not rise before it ends, as it would under large steps."
        )
    counts = {name: numbers["failing_points"].get(name, 0) for name in result["rows"]}
    ax.bar(range(len(counts)), list(counts.values()), 0.35)
    ax.set_xticks(range(len(counts)), [literal(name) for name in counts])
    ax.set_title("Points that are not finite at the start")
    return Drawn(figure, "A single such point is enough to stop the training.")


_PICTURES: dict[str, Callable[[Stored, Summary], Drawn]] = {
    "not-finite": _not_finite,
    "spectral-bias": _spectral_bias,
    "imbalance": _imbalance,
    "undersampling": _undersampling,
    "coarse-quadrature": _coarse_quadrature,
    "interface": _interface,
    "unstable-step": _unstable_step,
    "unidentifiable": _unidentifiable,
    "trivial-solution": _trivial_solution,
    "rough-activation": _rough_activation,
    "inconsistent": _inconsistent,
    "singularity": _singularity,
    "pole": _pole,
    "causality": _causality,
    "small-step": _small_step,
    "unknown-scale": _unknown_scale,
    "saturation": _saturation,
    "noise-floor": _unstable_step,
    "capacity": _out_of_reach,
    "precision": _out_of_reach,
}


def pictures(result: Stored) -> dict[str, Drawn]:
    """The figure of each finding, by its kind. A cause may have a figure of its own."""
    drawn = {}
    for finding in result.summary.get("findings", []):
        draw = _PICTURES.get(finding.get("cause")) or _PICTURES.get(finding["kind"])
        if draw:
            drawn[finding["kind"]] = draw(result, finding["numbers"])
    return drawn
