"""Figure 1: Bessel's equation: the base kernel, the physics-informed prior and the posterior."""

import numpy as np
import paper
import scipy.special
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinntk.gp.gaussian_process import GaussianProcess
from pinntk.gp.hyperparameters import fit
from pinntk.operators import named
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.operators.functions import functionals
from pinntk.util.precision import computing

X = paper.BESSEL_POINTS


def draw_bands(column: list[Axes], process: GaussianProcess, both: Functionals) -> None:
    """u in the first axes and L u, of the same samples, in any second."""
    means, variances = (part.reshape(2, -1) for part in process.marginals(both))
    samples = process.samples(both, 4).reshape(4, 2, -1)
    for row, axes in enumerate(column):
        mean, band = means[row], 2 * np.sqrt(variances[row])
        axes.fill_between(X, mean - band, mean + band, alpha=0.25, label="±2σ")
        axes.plot(X, samples[:, row].T, color="grey", linewidth=0.7, label=["samples", *"___"])
        axes.plot(X, mean, label="mean")
        axes.set(xlabel="x", ylabel=("u", "L u")[row])


def draw_map(axes: Axes, covariance: np.ndarray, labels: list[str]) -> None:
    logs = np.log10(np.maximum(np.abs(covariance), 1e-6 * np.abs(covariance).max()))
    axes.figure.colorbar(axes.imshow(logs), ax=axes, label="log₁₀ |K|", shrink=0.9)
    centres = len(X) * (np.arange(len(labels)) + 0.5)
    axes.set(xticks=centres, xticklabels=labels, yticks=centres, yticklabels=labels)


def draw(posterior: GaussianProcess, u: Functionals, residual: Functionals) -> Figure:
    prior, both = GaussianProcess(posterior.kernel), concatenate([u, residual])
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    top, middle, bottom = figure.subplots(3, 3, height_ratios=(2, 2, 3))
    titles = "Base kernel", "Physics-informed prior", "Posterior"
    for axes, title in zip(top, titles, strict=True):
        axes.set_title(title)
    draw_bands([top[0]], prior, both)
    draw_bands([top[1], middle[1]], prior, both)
    draw_bands([top[2], middle[2]], posterior, both)
    top[2].plot(X, scipy.special.j1(X), "k--", label="J₁")
    top[2].plot([0, 5], scipy.special.j1([0, 5]), "ko", label="data")
    middle[0].axis("off")
    operator = "L u = x² u″ + x u′ + (x² − 1) u"
    middle[0].legend(
        *top[2].get_legend_handles_labels(), title=operator, loc="center", frameon=False
    )
    middle[2].plot(np.linspace(0, 5, 20), np.zeros(20), "k.")
    draw_map(bottom[0], prior.covariance(both)[: len(X), : len(X)], ["u"])
    draw_map(bottom[1], prior.covariance(both), ["u", "L u"])
    draw_map(bottom[2], posterior.covariance(both), ["u", "L u"])
    return figure


def main() -> None:
    given = paper.arguments(__doc__, "figure1")
    u, residual = paper.values(X), functionals(named.bessel(1), X)
    ours = fit(paper.bessel_posterior(paper.base_kernel(1.0)), steps=500, rate=0.1).posterior
    variance, length = paper.BESSEL_HYPERPARAMETERS
    theirs = paper.bessel_posterior(paper.base_kernel(length, variance))

    def figures(posterior: GaussianProcess) -> list[str]:
        kernel, mean = posterior.kernel, posterior.mean(u)
        return [
            f"{kernel.variance:.4f}",
            f"{kernel.lengthscale**2:.4f}",
            f"{posterior.log_marginal_likelihood():.4f}",
            f"{np.abs(mean - scipy.special.j1(X)).max():.2e}",
            f"{mean[33]:.9f}",
            f"{posterior.jitter:g}",
        ]

    quoted = [f"{variance:.4f}", f"{length:.4f}", "", f"{paper.BESSEL_ERROR:.2e}"]
    paper.show(
        "Bessel's equation",
        ["", "A", "l", "log likelihood", "max |u − J₁|", "u(5/3)", "jitter"],
        [
            ["ours, fitted", *figures(ours)],
            ["ours, at their A and l", *figures(theirs)],
            ["the authors'", *quoted, f"{paper.BESSEL_MEAN[33]:.9f}"],
        ],
    )
    if given.authors:
        reference = np.load(given.authors / "bessel_posterior_mean.npz")["mean"]
        means = np.stack([theirs.mean(u), theirs.mean(residual)], axis=1)
        print(
            f"At their A and l, the means differ by at most {np.abs(means - reference).max():.1e}"
        )
    paper.save(draw(ours, u, residual), given.out)


if __name__ == "__main__":
    with computing("float64"):
        main()
