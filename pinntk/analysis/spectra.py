"""Everything that is reported about one kernel matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.analysis import validity
from pinntk.analysis.dynamics import Dynamics
from pinntk.linalg.spectrum import Spectrum, spectrum


def describe(
    matrix: Float[np.ndarray, "rows rows"],
    modes: Dynamics,
    blocks: Mapping[str, slice],
    zeros: Mapping[str, int],
    guaranteed: bool,
    tolerance: float | None = None,
    double: Spectrum | None = None,
) -> dict[str, Any]:
    """The spectra of the whole and of each block, listed down to `tolerance` · λmax."""
    whole = spectrum(matrix)
    weights = modes.root_weights**2
    described = {}
    for name, rows in blocks.items():
        block = spectrum(matrix[rows, rows])
        rates = 2 * weights[rows.start] * block.eigenvalues
        described[name] = _listed(block, rates, tolerance) | {"trace": np.trace(matrix[rows, rows])}
    return _listed(whole, modes.rates, tolerance) | {
        "route": "dense",
        "stability_limit": modes.stability_limit,
        "explanation": validity.explanation(whole, zeros, guaranteed),
        "harmless_zeros": dict(zeros),
        "remedies": None if whole.verdict == "positive" else validity.remedies(matrix, double),
        "blocks": described,
    }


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
    }
