"""Bends a Gauss–Newton move so that it follows the curvature of the residuals.

The move δ was solved for the linear model r + J δ, which the true r(θ + δ) misses. Solving again
for r(θ + δ) − J δ, with the same factorisation, makes up for that miss. One such correction is the
geodesic acceleration of Transtrum and Sethna (arXiv:1201.5885), and further ones reach higher
orders. Anderson's method (Walker and Ni, SIAM J. Numer. Anal. 49:1715) speeds up their convergence.
A correction costs one evaluation of the residuals, and allows far longer steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pinntk.training.least_squares.linear_problems import Solver
from pinntk.training.least_squares.residuals import Move, Rows

_MOST_CORRECTIONS = 6
_SETTLED = 0.05  # a correction that adds less than this share to the gain is the last


class Corrected(NamedTuple):
    """A `move`, the `loss` that it reaches, and the loss that the linear model `promised`."""

    move: Move
    loss: float
    promised: float


def corrected_move(
    solve: Solver,
    start: Rows,
    residuals_after: Callable[[Move], Rows],
    loss_of: Callable[[Move, Rows], float],
    rival: float,
) -> Corrected:
    """The best of the plain move from the residuals `start` and its corrections.

    `loss_of` gives the loss of a move from its residuals, and `rival` is the loss to beat.
    """
    move, change = solve(start)
    plain = move
    best = Corrected(move, math.inf, loss_of(move, start + change))
    earlier: list[tuple[Move, Rows, Rows]] = []
    last_loss = math.inf
    for number in range(_MOST_CORRECTIONS + 1):
        reached = residuals_after(move)
        loss = loss_of(move, reached)
        has_settled = loss < best.loss < loss + _SETTLED * (rival - loss)
        if loss < best.loss:
            best = best._replace(move=move, loss=loss)
        gets_worse = not math.isfinite(loss) or (number > 1 and loss >= last_loss)
        if has_settled or gets_worse or number == _MOST_CORRECTIONS:
            break
        new_move, new_change = solve(reached - change)
        if not np.isfinite(new_change).all():
            break
        earlier.append((new_move, new_change, new_change - change))
        move, change = _extrapolated(earlier)
        if np.linalg.norm(move - plain) > np.linalg.norm(plain):  # so the series does not converge
            break
        last_loss = loss
    return best


def _extrapolated(earlier: list[tuple[Move, Rows, Rows]]) -> tuple[Move, Rows]:
    """The affine combination of the corrected moves whose corrections J Δδ cancel best."""
    moves, changes, corrections = (np.array(part) for part in zip(*earlier, strict=True))
    shares = np.linalg.lstsq((corrections[:-1] - corrections[-1]).T, -corrections[-1])[0]
    shares = np.append(shares, 1 - shares.sum())
    return shares @ moves, shares @ changes
