"""The figures that a result reports about a kernel matrix: eigenvalues, rates and noise floors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix
from pinntk.linalg.low_rank import LowRank
from pinntk.linalg.spectrum import Spectrum, eigenvalues, spectrum
from pinntk.spectra import conditioning, validity
from pinntk.spectra.dynamics import Dynamics

_ROUTES = {"pivoted-cholesky": "pivoted Cholesky", "lanczos": "Lanczos iteration"}


def describe(
    matrix: Float[Matrix, "rows rows"],
    modes: Dynamics,
    blocks: Mapping[str, slice],
    zeros: Mapping[str, int],
    guaranteed: bool,
    tolerance: float | None = None,
    double: Spectrum | None = None,
) -> dict[str, Any]:
    """Describe a dense K and each term's block, with eigenvalues down to `tolerance` · λmax.

    `zeros` is from `zeros_by_cause`, and `double` is the spectrum in float64 of a float32 `matrix`.
    """
    whole = spectrum(matrix)
    described = _blocks(matrix, modes, blocks, tolerance)
    remedies = None if whole.verdict == "positive" else validity.remedies(matrix, whole, double)
    return _listed(whole, modes.rates, tolerance) | {
        "route": "dense",
        "error_bound": whole.round_off_bound,
        "stability_limit": modes.stability_limit,
        "explanation": validity.explanation(whole, zeros, guaranteed),
        "harmless_zeros": {cause: count for cause, count in zeros.items() if cause != "merged"},
        "remedies": remedies,
        "blocks": described,
    }


def describe_rates(matrix: Matrix, modes: Dynamics, blocks: Mapping[str, slice]) -> dict[str, Any]:
    """Describe a dense K as `describe` does, but without examining its validity."""
    found = {"route": "dense", "remedies": None, "blocks": _blocks(matrix, modes, blocks, None)}
    return _listed(Spectrum(eigenvalues(matrix)), modes.rates, None) | found


def _blocks(
    matrix: Matrix, modes: Dynamics, blocks: Mapping[str, slice], tolerance: float | None
) -> dict[str, Any]:
    described = {}
    for name, rows in blocks.items():
        own = matrices.part(matrix, rows)
        root = modes.root_weights[rows]
        block = Spectrum(eigenvalues(own))
        if np.ptp(root):  # as under causal weights
            rates = 2 * eigenvalues(matrices.scaled(own, root))
        else:
            rates = 2 * root[0] ** 2 * block.eigenvalues
        described[name] = _listed(block, rates, tolerance) | {"trace": matrices.diagonal(own).sum()}
    return described


def describe_low_rank(
    found: LowRank, route: str, modes: Dynamics, blocks: Mapping[str, slice], tolerance: float
) -> dict[str, Any]:
    """Describe a low-rank K with the keys of `describe`, down to the factor's error bound."""
    weights = 2 * modes.root_weights**2
    described = {}
    for name, rows in blocks.items():
        block = _leading(found.block(rows), tolerance)
        rates = weights[rows.start] * block["eigenvalues"]
        described[name] = block | {"rates": rates, "trace": found.diagonal[rows].sum()}
    whole = _leading(found, tolerance)
    rate_bound = float(weights @ np.abs(found.remainder))
    share = whole["error_bound"] / whole["eigenvalues"][0]
    explanation = (
        f"K was not formed: {_ROUTES[route]} gave a factor of rank {len(found.factor)}, and no "
        f"eigenvalue is off by more than {share:.1g} of the largest. That takes K to be positive "
        "semi-definite, and does not check it."
    )
    if not found.converged:
        explanation += f" The factor reached its limit before the tolerance of {tolerance:.1g}."
    return whole | {
        "rates": _above(modes.rates, max(tolerance * modes.rates[0], rate_bound)),
        "route": route,
        "factor_rank": len(found.factor),
        "rate_error_bound": rate_bound,
        "stability_limit": modes.stability_limit,
        "explanation": explanation,
        "harmless_zeros": None,
        "remedies": None,
        "blocks": described,
    }


def _leading(found: LowRank, tolerance: float) -> dict[str, Any]:
    values = found.eigenvalues()
    floor = max(found.error_bound, 4 * found.epsilon * values[0])
    cut = max(tolerance * values[0], floor)
    return {
        "rows": len(found),
        "eigenvalues": _above(values, cut),
        "smallest": None,
        "noise_floor": floor,
        "round_off_bound": None,
        "error_bound": floor,
        "rank": int((values > cut).sum()),
        "truncated_at": cut,
        "verdict": "not-checked",
        **conditioning.of_factor(values, len(found), found.error_bound, floor),
    }


def _above(values: np.ndarray, cut: float) -> np.ndarray:
    return values[: max(int((values > cut).sum()), 1)]


def _listed(found: Spectrum, rates: np.ndarray, tolerance: float | None) -> dict[str, Any]:
    def kept(values: np.ndarray) -> np.ndarray:
        return values if tolerance is None else values[values >= tolerance * values[0]]

    return {
        "rows": len(found.eigenvalues),
        "eigenvalues": kept(found.eigenvalues),
        "rates": kept(rates),
        "smallest": found.eigenvalues[-1],
        "noise_floor": found.noise_floor,
        "round_off_bound": found.round_off_bound,
        "rank": found.rank,
        "truncated_at": tolerance and tolerance * float(found.eigenvalues[0]),
        "verdict": found.verdict,
        **conditioning.of_spectrum(found),
    }
