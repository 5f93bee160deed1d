"""The figures of a comparison."""

import itertools
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from pinntk.report.style import KERNEL_COLOURS, PALETTE, Drawn, literal, panels, short
from pinntk.report.table_words import piloted
from pinntk.report.words import KERNELS, Summary

_MOST_CURVES = 12
_MOST_BARS = 40


def _drawn(summary: Summary, most: int) -> tuple[list[Summary], str]:
    """The best `most` variants that have a kernel, and a remark if others are left out."""
    variants = [variant for variant in summary["variants"] if variant["kernels"]]
    remark = f" Only the best {most} variants are drawn." if len(variants) > most else ""
    return variants[:most], remark


def _overlaid(summary: Summary, key: str, caption: str, **labels: Any) -> Drawn:
    """A panel for each kind of kernel, with a curve for each variant and its band over seeds."""
    variants, cut = _drawn(summary, _MOST_CURVES)
    kinds = ["optimizer"] if piloted(summary) else ["prior", "infinite", "finite"]
    variants = [v for v in variants if set(kinds) & set(v["kernels"])]
    names = [name for name in kinds if any(name in v["kernels"] for v in variants)]
    figure, axes = panels(len(names), 3.3 + 0.11 * len(variants), wide=piloted(summary))
    looks = itertools.product(("-", "--"), PALETTE)
    handles = []
    for variant, (dashes, colour) in zip(variants, looks, strict=False):
        for name, found in ((n, variant["kernels"][n]) for n in names if n in variant["kernels"]):
            ax = axes[names.index(name)]
            curve = np.array(found[key], float)
            x = found["steps"] if key == "held_out_curve" else np.arange(1, len(curve) + 1)
            low, high = (np.array(found[end][key], float) for end in ("low", "high"))
            ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            (line,) = ax.plot(x, curve, dashes, color=colour)
        handles.append(line)
    for name, ax in zip(names, axes, strict=True):
        if ax is not axes[0]:
            ax.sharey(axes[0])
        _log_if_positive(ax)
        ax.set(title=KERNELS[name], **labels)
        if key == "held_out_curve" and name != "optimizer":
            ax.set_xscale("symlog", linthresh=1, linscale=0.4)
            ax.set_xlim(left=0)
        else:
            ax.set_xscale("log")
    texts = [literal(short(variant["label"])) for variant in variants]
    columns = 2 if piloted(summary) or len(names) > 1 else 1
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)
    return Drawn(figure, f"{caption} Lines are medians, and bands span the seeds.{cut}")


def _log_if_positive(ax: Axes) -> None:
    if any((np.asarray(line.get_ydata()) > 0).any() for line in ax.lines):
        ax.set_yscale("log")


def spectra(summary: Summary) -> Drawn:
    """Each variant's rates of decay, relative to its largest."""
    caption = (
        "The rates at which training removes each mode, over the largest, down to round-off. The "
        "flatter the curve, the more modes a stable step can reach."
    )
    return _overlaid(summary, "relative_rates", caption, xlabel="mode", ylabel="rate / largest")


def held_out(summary: Summary) -> Drawn:
    """Each variant's predicted held-out loss along training."""
    caption = (
        "The predicted loss on points that are not trained on, over that of the zero function, "
    )
    caption += (
        "from its pilot on." if piloted(summary) else "with each variant at its own stable step."
    )
    return _overlaid(summary, "held_out_curve", caption, xlabel="step", ylabel="held-out loss")


def _by_variant(summary: Summary) -> tuple[list[Summary], str, Any, Axes]:
    variants, cut = _drawn(summary, _MOST_BARS)
    figure, (ax,) = panels(1, 1.3 + 0.28 * len(variants), wide=True)
    ax.set_yticks(range(len(variants)), [literal(short(v["label"])) for v in variants])
    ax.set_ylim(len(variants) - 0.5, -0.5)
    return variants, cut, figure, ax


def bands(summary: Summary) -> Drawn:
    """The share of each variant's target that lies in fast and in slow modes."""
    variants, cut, figure, ax = _by_variant(summary)
    shares = np.array([v["kernels"][v["ranked_by"]]["target_by_band"] for v in variants], float)
    edges = [f"$10^{{{np.log10(edge):.0f}}}$" for edge in summary["band_edges"]]
    names = [*(f"above {edge}" for edge in edges), f"below {edges[-1]}"]
    colours = mpl.colormaps["viridis_r"](np.linspace(0.05, 1, len(names)))
    lefts = np.cumsum(shares, axis=1) - shares
    for share, left, name, colour in zip(shares.T, lefts.T, names, colours, strict=True):
        ax.barh(range(len(variants)), share, left=left, color=colour, label=name)
    ax.set(xlim=(0, 1), xlabel="share of the target")
    figure.legend(loc="outside upper right", ncols=len(names))
    return Drawn(
        figure,
        "Look for the variant with most of the target in fast bands. "
        "A band is a range of rates over the largest, and a mode at "
        f"10⁻⁴ needs about 10⁴ stable steps of gradient descent.{cut}",
    )


def ranking(summary: Summary) -> Drawn:
    """The figure by which the variants are ranked, with its range over the seeds."""
    variants, cut, figure, ax = _by_variant(summary)
    key = summary["ranked_on"]
    for name, colour in KERNEL_COLOURS.items():
        found = {k: v["kernels"][name] for k, v in enumerate(variants) if name in v["kernels"]}
        if not found or (name == "optimizer") != piloted(summary):
            continue
        middle, low, high = (
            np.array([part[key] for part in parts], float)
            for parts in zip(*((f, f["low"], f["high"]) for f in found.values()), strict=True)
        )
        places = np.array(list(found)) + {"finite": 0.15, "optimizer": 0}.get(name, -0.15)
        ax.hlines(places, low, high, color=colour)
        ax.plot(middle, places, "o", color=colour, ms=4, label=KERNELS[name].lower())
    if any((np.asarray(line.get_xdata()) > 0).any() for line in ax.lines):
        ax.set_xscale("log")
    blend = "geometric mean of the forecast error and residual"
    ax.set_xlabel("predicted held-out loss" if key == "held_out_loss" else blend)
    ax.grid(axis="y", color="0.9")
    figure.legend(loc="outside upper right", ncols=3)
    return Drawn(
        figure,
        "The ranking, best first, at the end of the step budget. Bars span the seeds; variants "
        f"whose bars overlap may change places in a real run.{cut}",
    )


def pictures(summary: Summary) -> dict[str, Drawn]:
    """The figures of a comparison, by name."""
    if not _drawn(summary, 1)[0]:
        return {}
    return {draw.__name__: draw(summary) for draw in (ranking, spectra, bands, held_out)}
