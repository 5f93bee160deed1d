"""Looks for a change of the unknowns that only rescales equations, and so changes no solution.

In j u′ + c u = f, all three unknowns may be doubled. That doubles the residual of a network too, so
a search for changes that move no residual cannot find it, and least squares shrinks them to zero.
"""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float

from pinntk.error.residuals import FEWEST_ROWS
from pinntk.operators.pointwise import Pointwise, Unknowns
from pinntk.problem.terms import LossTerm
from pinntk.util.precision import float_type


def rescaling_changes(
    terms: Sequence[LossTerm], unknowns: Sequence[str]
) -> Float[np.ndarray, "unknowns changes"]:
    """The changes d with G d = α r in each equation, for residuals r and their slopes G.

    The fields and the unknowns get random values, so that no property of one network counts.
    """
    random = np.random.default_rng(0)
    values = {name: float_type().type(random.uniform(0.5, 1)) for name in unknowns}
    slopes, residuals = [], []
    for term in terms:
        rule = term.pointwise
        if rule.linear:
            continue
        fields = random.uniform(0.2, 0.8, (len(term.points), rule.fields, len(rule.indices)))
        found, by_unknown = jax.device_get(_with_slopes(rule, fields.astype(float_type()), values))
        for equation, residual in enumerate(found.T):
            slopes.append(np.column_stack([by_unknown[name][:, equation] for name in unknowns]))
            residuals.append(residual if term.count >= FEWEST_ROWS else 0 * residual)
    if not (slopes and all(np.isfinite(part).all() for part in slopes + residuals)):
        return np.zeros((len(unknowns), 0))

    def across(part: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return part - np.outer(residual, residual @ part) / (residual @ residual or 1)

    sizes = np.linalg.norm(np.vstack(slopes), axis=0)
    left = np.vstack(list(map(across, slopes, residuals))) / np.where(sizes > 0, sizes, 1)
    squares, directions = np.linalg.eigh(left.T @ left)
    return directions[:, squares < 100 * np.finfo(float_type()).eps]


@jax.jit
def _with_slopes(rule: Pointwise, fields: Array, unknowns: Unknowns) -> tuple[Array, Unknowns]:
    return rule(fields, unknowns), rule.slopes(fields, unknowns)[1]
