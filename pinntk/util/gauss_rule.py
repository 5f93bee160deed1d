"""The Gauss–Legendre rule on the unit interval."""

import functools

import numpy as np
import scipy.special
from jaxtyping import Float


@functools.cache
def gauss_rule(count: int, is_graded: bool = False) -> Float[np.ndarray, "2 nodes"]:
    """The nodes and weights on [0, 1]. Grading substitutes sin²(πs/2), which smooths a root."""
    nodes, weights = scipy.special.roots_legendre(count)
    nodes, weights = (nodes + 1) / 2, weights / 2
    if is_graded:
        nodes, weights = np.sin(np.pi * nodes / 2) ** 2, weights * np.sin(np.pi * nodes)
    return np.array([nodes, weights / weights.sum()])
