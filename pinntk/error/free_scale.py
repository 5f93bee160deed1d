"""Looks for a change of the unknowns that only rescales equations, and so changes no solution.

In j u′ + c u = f, all three unknowns may be doubled. That doubles the residual of a network too, so
a search for changes that move no residual cannot find it, and least squares shrinks them to zero.
"""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Float

from pinntk.error.residuals import FEWEST_ROWS
from pinntk.problem.terms import LossTerm
from pinntk.util.precision import float_type

_DECADES = 12  # above and below 1, so that each part of an equation outweighs the rest somewhere
_FELT = 0.01  # the least by which a change of size 1 must rescale the equations


def rescaling_changes(
    terms: Sequence[LossTerm], unknowns: Sequence[str]
) -> Float[np.ndarray, "unknowns changes"]:
    """The changes d with G d = α r in each equation, for residuals r, slopes G and some α ≠ 0.

    Each unknown is in the unit that moves the equations by 1. The fields and the unknowns get
    random values, so that no property of one network counts.
    """
    slopes, spreads = [np.zeros((len(unknowns),) * 2)], [np.zeros((len(unknowns),) * 2)]
    for term in terms:
        for part in _relative_slopes(term, unknowns):
            slopes.append(part)
            # Any change rescales a single row.
            spreads.append(part - part.mean(axis=0) if len(part) >= FEWEST_ROWS else part)
    sizes = np.linalg.norm(np.vstack(slopes), axis=0)
    whole, spread = (
        np.vstack(parts) / np.where(sizes > 0, sizes, 1) for parts in (slopes, spreads)
    )
    _, responses, directions = np.linalg.svd(spread, full_matrices=False)
    uniform = directions[responses < 1e3 * np.finfo(float_type()).eps].T
    _, factors, mixtures = np.linalg.svd(whole @ uniform, full_matrices=False)
    return uniform @ mixtures[factors > _FELT].T


def _relative_slopes(term: LossTerm, unknowns: Sequence[str]) -> Iterator[np.ndarray]:
    """For each equation, G / r at those of its points where that is finite."""
    rule, random = term.pointwise, np.random.default_rng(0)
    if rule.linear:
        return
    values = {name: float_type().type(random.uniform(0.5, 1)) for name in unknowns}
    shape = len(term.points), rule.fields, len(rule.indices)
    fields = (10 ** random.uniform(-_DECADES, _DECADES, shape)).astype(float_type())
    residuals, _, by_unknown = jax.device_get(term.local_tangent(fields, values))
    for equation, residual in enumerate(residuals.T):
        slopes = np.column_stack([by_unknown[name][:, equation] for name in unknowns])
        with np.errstate(all="ignore"):
            relative = slopes.astype(np.float64) / residual[:, None]
        yield relative[np.isfinite(relative).all(axis=1) & np.isfinite(residual)]
