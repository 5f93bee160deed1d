"""The figures of a comparison, of which each problem has its own."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterSciNotation

from pinntk.report.compare_words import piloted, variants_of
from pinntk.report.style import PALETTE, Drawn, literal, panels
from pinntk.report.words import KERNELS, Summary, short

_MOST_PROBLEMS = 6
_MOST_CURVES = 12
_MOST_BARS = 40
_MARKS = {0.5: "o", 0.99: "s", 0.9999: "^"}  # by the share of the loss that lies up to a mode
_LEAST_SHARE = 1e-12  # of the loss that is drawn
_AFTER_PILOTS = {"finite": "Initial kernel", "optimizer": "Kernel after the pilot"}


@dataclasses.dataclass(frozen=True)
class _Problem:
    """One `problem` of a comparison, with its `variants` that have a kernel, best first."""

    summary: Summary
    problem: Summary
    variants: list[Summary]

    def best(self, most: int) -> tuple[list[Summary], str]:
        """The best `most` variants, and a remark if others are left out."""
        remark = f" Only the best {most} variants are drawn." if self.variants[most:] else ""
        return self.variants[:most], remark

    def kernels(self, after_pilots: list[str]) -> dict[str, str]:
        """The titles of the kernels to draw, by name. After pilots, they are those given."""
        if piloted(self.variants):
            return {name: _AFTER_PILOTS[name] for name in after_pilots}
        drawn = {name for variant in self.best(_MOST_CURVES)[0] for name in variant["kernels"]}
        return {name: KERNELS[name] for name in ("prior", "infinite", "finite") if name in drawn}

    def curves(self, name: str) -> Iterator[tuple[Summary, dict[str, str]]]:
        """The figures of the best variants under the kernel `name`, each with its line's style."""
        for variant, look in zip(self.best(_MOST_CURVES)[0], _looks(), strict=False):
            if name in variant["kernels"]:
                yield variant["kernels"][name], look | {"label": _name(variant)}

    def add_legend(self, figure: Figure, columns: int) -> None:
        pairs = zip(self.best(_MOST_CURVES)[0], _looks(), strict=False)
        lines = [Line2D([], [], label=_name(variant), **look) for variant, look in pairs]
        figure.legend(handles=lines, loc="outside lower center", ncols=columns)

    @property
    def legend_height(self) -> float:
        return 0.11 * len(self.best(_MOST_CURVES)[0])


def _looks() -> list[dict[str, Any]]:
    pairs = itertools.product(("-", "--"), PALETTE)
    return [{"linestyle": dashes, "color": colour} for dashes, colour in pairs]


def _name(variant: Summary) -> str:
    return literal(short(variant["name"]))


def _plot(ax: Axes, x: Any, found: Summary, key: str, look: dict[str, Any]) -> None:
    """Draws the median of a curve, and its band over the seeds."""
    middle, low, high = (np.array(one[key], float) for one in (found, found["low"], found["high"]))
    ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)
    ax.plot(x, middle, **look)


def _log_if_positive(axes: list[Axes]) -> None:
    """Gives the panels one vertical axis, which is logarithmic if that can show anything."""
    for ax in axes[1:]:
        ax.sharey(axes[0])
    if any((np.asarray(line.get_ydata()) > 0).any() for ax in axes for line in ax.lines):
        axes[0].set_yscale("log")


def spectra(shown: _Problem) -> Drawn:
    """The variants' rates over one another, and under them where each one's loss lies."""
    titles = shown.kernels(after_pilots=["finite", "optimizer"])
    every = [found for name in titles for found, _ in shown.curves(name)]
    has_loss = all("loss_in_slower_modes" in found for found in every)  # old results have not
    rows, count = 2 if has_loss else 1, len(titles)
    height = 2.7 + (0.5 + shown.legend_height) / rows
    figure, axes = panels(rows * count, height, columns=count, wide=True)
    above, below = axes[:count], axes[count:]
    for number, (name, title) in enumerate(titles.items()):
        for found, look in shown.curves(name):
            modes = np.arange(1, len(found["relative_rates"]) + 1)
            _plot(above[number], modes, found, "relative_rates", look)
            if has_loss:
                _plot(below[number], modes, found, "loss_in_slower_modes", look)
                _mark_the_loss(above[number], found, look["color"])
        above[number].set(title=title, xscale="log", xlabel="mode", ylabel="rate / largest")
    _log_if_positive(above)
    caption = (
        "The rates at which training removes each mode, over the largest, down to round-off. The "
        "flatter the curve, the more modes a stable step can reach."
    )
    if has_loss:
        for ax, over, title in zip(below, above, titles.values(), strict=True):
            ax.sharex(over)
            ax.set(title=f"{title}: the loss", xlabel="mode", ylabel="share in slower modes")
        _log_if_positive(below)
        below[0].set_ylim(max(below[0].get_ylim()[0], _LEAST_SHARE), 2)
        marks = [
            Line2D(
                [], [], color="0.3", marker=marker, linestyle="", ms=5, label=f"{100 * share:g}%"
            )
            for share, marker in _MARKS.items()
        ]
        above[0].legend(handles=marks, title="loss up to here", loc="lower left")
        caption += (
            " The marks and the lower curves show where the residual's energy lies. A variant "
            "learns quickly if its marks are high, so that little of the loss is in slow modes."
        )
    shown.add_legend(figure, 2)
    cut = shown.best(_MOST_CURVES)[1]
    return Drawn(figure, f"{caption} Lines are medians, and bands span the seeds.{cut}")


def _mark_the_loss(ax: Axes, found: Summary, colour: str) -> None:
    """Marks on a spectrum the first modes up to which certain shares of the loss lie."""
    left = np.array(found["loss_in_slower_modes"], float)
    for share, marker in _MARKS.items():
        for mode in np.flatnonzero(left <= 1 - share)[:1]:
            rate = found["relative_rates"][mode]
            ax.plot(mode + 1, rate, marker, color=colour, ms=6, mec="white", mew=0.6, zorder=3)


def held_out(shown: _Problem) -> Drawn:
    """Each variant's predicted held-out loss along training."""
    titles, has_pilots = shown.kernels(after_pilots=["optimizer"]), piloted(shown.variants)
    figure, axes = panels(len(titles), 3.3 + shown.legend_height, wide=True)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        for found, look in shown.curves(name):
            _plot(ax, found["steps"], found, "held_out_curve", look)
        ax.set(title="" if has_pilots else title, xlabel="step", ylabel="held-out loss")
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(left=min((found["steps"][0] for found, _ in shown.curves(name)), default=0))
    _log_if_positive(axes)
    shown.add_legend(figure, 2)
    how = (
        "measured in the pilot and forecast from its end on"
        if has_pilots
        else "as predicted for each variant at its own stable step"
    )
    return Drawn(
        figure,
        f"The loss on points that are not trained on, over that of the zero function, {how}. "
        f"Lines are medians, and bands span the seeds.{shown.best(_MOST_CURVES)[1]}",
    )


def _by_variant(variants: list[Summary], count: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each with a row for every variant."""
    figure, axes = panels(count, 1.3 + 0.28 * len(variants), wide=True)
    for ax in axes:
        ax.set_yticks(range(len(variants)), [_name(variant) for variant in variants])
        ax.set_ylim(len(variants) - 0.5, -0.5)
        ax.tick_params(labelleft=ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    return figure, axes


def bands(shown: _Problem) -> Drawn:
    """The share of each variant's target that lies in fast and in slow modes."""
    variants, cut = shown.best(_MOST_BARS)
    figure, (ax,) = _by_variant(variants)
    shares = np.array([v["kernels"][v["ranked_by"]]["target_by_band"] for v in variants], float)
    edges = [f"$10^{{{np.log10(edge):.0f}}}$" for edge in shown.summary["band_edges"]]
    names = [*(f"above {edge}" for edge in edges), f"below {edges[-1]}"]
    colours = mpl.colormaps["viridis_r"](np.linspace(0.05, 1, len(names)))
    lefts = np.cumsum(shares, axis=1) - shares
    for share, left, name, colour in zip(shares.T, lefts.T, names, colours, strict=True):
        ax.barh(range(len(variants)), share, left=left, color=colour, label=name)
    ax.set(xlim=(0, 1), xlabel="share of the target")
    figure.legend(loc="outside lower right", ncols=len(names))
    return Drawn(
        figure,
        "Look for the variant with most of the target in fast bands. "
        "A band is a range of rates over the largest, and a mode at "
        f"10⁻⁴ needs about 10⁴ stable steps of gradient descent.{cut}",
    )


def ranking(shown: _Problem) -> Drawn:
    """Each variant's score with its scatter and its place, at its steps and at equal work."""
    variants, cut = shown.best(_MOST_BARS)
    titles = {"": "At the stated steps"}
    if shown.problem["ranking_at_equal_work"]:
        titles["_at_equal_work"] = "At equal work"
    figure, axes = _by_variant(variants, len(titles))
    blend = "geometric mean of the error and the residual"
    measure = blend if shown.problem["ranked_on"] == "score" else "predicted held-out loss"
    for ax, (suffix, title) in zip(axes, titles.items(), strict=True):
        placed = {row: one for row, one in enumerate(variants) if one[f"ranking{suffix}"]}
        middle, low, high = (
            np.array([one[f"score{suffix}{end}"] for one in placed.values()], float)
            for end in ("", "_low", "_high")
        )
        ax.hlines(list(placed), low, high, color=PALETTE[0])
        ax.plot(middle, list(placed), "o", color=PALETTE[0], ms=4, label="score")
        for row, one in placed.items():
            place = str(one[f"ranking{suffix}"])
            ax.text(1.01, row, place, transform=ax.get_yaxis_transform(), va="center")
        if ax is not axes[0]:
            ax.sharex(axes[0])
        if (middle > 0).any():
            ax.set_xscale("log")
            ax.xaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1, 0)))
        ax.set(title=title)
        ax.grid(axis="y", color="0.9")
    figure.supxlabel(measure, fontsize="medium")
    return Drawn(
        figure,
        "The scores, of which the lowest is best, with each variant's place at the right. A bar is "
        f"the scatter over the seeds, and variants share a place if all their bars overlap.{cut}",
    )


def pictures(summary: Summary) -> dict[str, Drawn]:
    """The figures of a comparison, by name. Those of later problems end in `_2`, `_3` and so on."""
    problems, found = summary["problems"], {}
    for number, problem in enumerate(problems[:_MOST_PROBLEMS], 1):
        variants = [variant for variant in variants_of(summary, problem) if variant["kernels"]]
        for draw in (ranking, spectra, bands, held_out) if variants else ():
            drawn = draw(_Problem(summary, problem, variants))
            if problems[1:]:
                drawn.figure.suptitle(literal(short(problem["name"])), fontweight="bold")
            if problems[_MOST_PROBLEMS:] and draw is ranking:
                remark = f" Only the first {_MOST_PROBLEMS} problems are drawn."
                drawn = Drawn(drawn.figure, drawn.caption + remark)
            found[draw.__name__ if number == 1 else f"{draw.__name__}_{number}"] = drawn
    return found
