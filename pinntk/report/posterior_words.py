"""A Gaussian-process solution in plain language."""

from collections.abc import Mapping
from typing import Any


def kernel_name(prior: Mapping[str, Any]) -> str:
    """The name of a `[kernel]` table's kernel, unless a function stands in its place."""
    return "a Python function" if prior.get("function") else prior["name"]


def solution_sentences(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The labelled sentences on the prior, the conditioning and the uncertainty."""
    prior, fit = summary["study"]["kernel"], summary["fit"]
    kernel = f"The prior's kernel is {kernel_name(prior) if prior else 'the infinite-width NTK'}"
    if summary["hyperparameters"]:
        kernel += f", with {_listed(summary['hyperparameters'])}"
    kernel += f". The log marginal likelihood is {_number(summary['log_marginal_likelihood'])}"
    if fit is not None:
        kernel += f", after {fit['steps']:,} Adam steps"
        if fit.get("rows") in (None, sum(summary["rows"].values())):
            kernel += f" from {_number(fit['start_log_marginal_likelihood'])}"
    jitter = "None was needed."
    if summary["relaxed"]:
        jitter = (
            "The prior could not meet every row, so cross-validation chose the fraction by which "
            f"each term's diagonal was raised: {_listed(summary['jitter_by_term'])}."
        )
    elif summary["jitter"]:
        jitter = f"Each diagonal entry was raised by {summary['jitter']:.2g} of itself."
    spread = f"Largest standard deviation: {_listed(summary['largest_standard_deviation'])}."
    if summary["error"]:
        spread += f" The exact solution is within 2σ at {summary['error']['within_2_sigma']:.0%}"
        spread += " of the points."
    if prior is None or prior["name"] == "ntk":
        spread += " This is the NTK's Gaussian process, not the spread of trained networks."
    route = "K was formed and factored whole."
    if summary.get("factor_rank"):
        route = (
            "K was not formed: pivoted Cholesky gave a factor of rank "
            f"{summary['factor_rank']}. It misses at most {summary['trace_error']:.1g} of any "
            "term's prior variance, which is counted as noise."
        )
    return [
        ("Prior", f"{kernel}."),
        ("Route", route),
        ("Jitter", jitter),
        ("Residuals", f"Root mean square, of the mean: {_listed(summary['residuals'])}."),
        ("Uncertainty", spread),
    ]


def _number(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_number, value))}]"
    return "n/a" if value is None else f"{value:.3g}"


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {_number(value)}" for name, value in values.items())
