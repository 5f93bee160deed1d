"""Checks by value whether a state of Adam's type comes from Adam with its usual constants.

Adam (Kingma and Ba, 2015) keeps running means of the gradient g and of its square,

    m ← β₁ m + (1 − β₁) g,    v ← β₂ v + (1 − β₂) g².

Each check here can show that a state did not come from this rule. None can prove that it did.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from pinntk.interop.optax_state import in_order_of
from pinntk.interop.optimizer_facts import Moments
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON
from pinntk.util.precision import float_type

_ROUND_OFF = 1.05  # a factor, for states in float32
_UNDERFLOW = 1e-30  # below this, a square in float32 may have been flushed to zero
_FEWEST_STEPS, _STEPS_BACK = 45, 90  # that are undone; round-off grows with each
_BETTER = 10.0  # the factor by which a rival rule must fit better than Adam
_FITS = 0.01  # the largest misfit of a rule that explains the state
_LOST = 30.0  # a misfit from which no rule recovers


class _Rule(NamedTuple):
    """Adam, or a variant of it that has the same state."""

    name: str
    beta_2: float = BETA_2
    epsilon: float = EPSILON

    def direction(self, mean: np.ndarray, square: np.ndarray, count: int) -> np.ndarray:
        """What the step size multiplies in the step that led to this state."""
        mean = mean / (1 - BETA_1**count)
        if self.name == "Adamax":  # whose second moment is a fading maximum of |g|
            return mean / np.maximum(square, self.epsilon)
        direction = mean / (np.sqrt(square / (1 - self.beta_2**count)) + self.epsilon)
        if self.name == "RAdam":  # Liu et al., 2020, algorithm 2
            limit = 2 / (1 - self.beta_2) - 1
            length = limit - 2 * count * self.beta_2**count / (1 - self.beta_2**count)
            if length < 5:
                return mean
            ratio = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            return np.sqrt(ratio) * direction
        return direction

    def square_before(self, square: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The second moment before it took in this gradient."""
        if self.name == "Adamax":
            return np.where(np.abs(gradient) < 0.99 * square, square / self.beta_2, square)
        if self.name == "Yogi":  # Zaheer et al., 2018, whose moment moves by a share of g² alone
            change = (1 - self.beta_2) * np.sign(square - gradient**2) * gradient**2
            return np.maximum(square + change, 1e-6 * square)
        return np.maximum(square - (1 - self.beta_2) * gradient**2, 1e-6 * square) / self.beta_2


_RIVALS = (
    _Rule("Adamax"),
    _Rule("RAdam"),
    _Rule("Yogi", epsilon=1e-3),
    *(
        _Rule(f"Adam with b2={b2}", beta_2=b2)
        for b2 in (0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.9999)
    ),
    *(_Rule(f"Adam with eps={eps}", epsilon=eps) for eps in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)),
)


def why_not_adam(
    moments: Moments,
    earlier: Moments | None,
    objective: Objective,
    state: Trainable,
    step_sizes: Callable[[np.ndarray], np.ndarray],
) -> str | None:
    """Why `moments` cannot be plain Adam's, as a clause, or None if nothing shows that.

    Args:
        moments: the state, with its `means`.
        earlier: an earlier state of the same run, if one was seen.
        objective: the loss of the latest step.
        state: the parameters and the unknowns after that step.
        step_sizes: the sizes of the steps that lie so many steps back, the latest being 1.
    """
    assert moments.means is not None
    mean, square = (_flat(state, arrays) for arrays in (moments.means, moments.squares))
    if not (np.isfinite(mean).all() and np.isfinite(square).all()):
        return "its state is not finite"
    if _mean_is_too_large(mean, square, moments.steps):
        return "its mean gradient is larger than Adam's mean square allows"
    if earlier is not None:
        least = BETA_2 ** (moments.steps - earlier.steps) * _flat(state, earlier.squares)
        if (_ROUND_OFF * square + _UNDERFLOW < least).any():
            return f"its mean square has fallen faster than Adam's can, with b2={BETA_2}"

    params = _flat(state, jax.tree.leaves(state[0]))
    sizes = step_sizes(np.arange(1, min(_STEPS_BACK, moments.steps) + 1))

    def gradient(at: np.ndarray) -> np.ndarray:
        return np.asarray(_flat_gradient(objective, state, at.astype(float_type())), float)

    def misfit(rule: _Rule) -> float:
        return _misfit(rule, params, mean, square, moments.steps, sizes, gradient)

    before = params + sizes[0] * _Rule("Adamax").direction(mean, square, moments.steps)
    if _is_running_maximum(square, gradient(before)):
        return "its second moment is a running maximum, as that of Adamax is"
    own = misfit(_Rule("Adam"))
    if own < _BETTER * BETA_1**_STEPS_BACK:  # so that no rival can fit that much better
        return None
    best, name = min((misfit(rule), rule.name) for rule in _RIVALS)
    if best < _FITS and _BETTER * best < own:
        return f"its latest steps are not plain Adam's; they fit {name}"
    return None


def _flat(state: Trainable, arrays: list[Any]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in in_order_of(state[0], arrays)], dtype=float)


def _mean_is_too_large(mean: np.ndarray, square: np.ndarray, count: int) -> bool:
    """Whether the first moment m breaks the bound that Adam's second moment v sets for it.

    By Cauchy and Schwarz, m² ≤ v (1 − β₁)² / (1 − β₂) · Σ (β₁² / β₂)^k over the steps k.
    """
    ratio = BETA_1**2 / BETA_2
    bound = (1 - BETA_1) ** 2 / (1 - BETA_2) * (1 - ratio**count) / (1 - ratio)
    return bool((mean**2 > _ROUND_OFF * bound * square + _UNDERFLOW).any())


def _is_running_maximum(square: np.ndarray, gradient: np.ndarray) -> bool:
    """Whether the second moment bounds the latest gradient's size, and equals several of them."""
    sizes = np.abs(gradient) + EPSILON
    equal = np.isclose(sizes, square, rtol=1e-4, atol=0)
    return bool(equal.sum() > 1 and (sizes <= _ROUND_OFF * square).all())


def _misfit(
    rule: _Rule,
    params: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    count: int,
    step_sizes: np.ndarray,
    gradient: Callable[[np.ndarray], np.ndarray],
) -> float:
    """The part of m that is left unexplained when the latest steps are undone under `rule`.

    A state gives the step that led to it, and so the parameters and the gradient before that step.
    Under the true rule and the true loss, the gradients that are found in this way add up to m.
    A loop that draws new points in each step has another loss each time, and fits no rule.
    """
    scale, least = max(float(np.linalg.norm(mean)), _UNDERFLOW), np.inf
    for undone, size in enumerate(step_sizes, 1):
        params = params + size * rule.direction(mean, square, count - undone + 1)
        slope = gradient(params)
        mean = (mean - (1 - BETA_1) * slope) / BETA_1
        square = rule.square_before(square, slope)
        left = BETA_1**undone * float(np.linalg.norm(mean)) / scale
        if not left < _LOST:
            break
        if undone >= min(_FEWEST_STEPS, count):
            least = min(least, left)
    return least


@jax.jit
def _flat_gradient(objective: Objective, state: Trainable, params: jax.Array) -> jax.Array:
    """The loss's gradient at the flat vector `params`, which lists a tree like `state[0]`."""
    unflatten = ravel_pytree(state[0])[1]
    return jax.grad(lambda flat: objective((unflatten(flat), state[1]))[0])(params)
