"""A copy of a network that meets the terms far better, from one undamped Gauss–Newton step.

The copy is the function u + J δ, where J is the Jacobian of the network u in its parameters. It is
linear in δ, so δ may be far longer than any step that training could take. δ minimises the balanced
residual at fresh points, and other fresh points show how much of that residual is really gone. A
richer copy adds the tangent space of a slightly different network, which has the same fronts.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.error.approximation import Approximation
from pinntk.errors import InputError
from pinntk.kernels import jacobians
from pinntk.kernels.finite import FiniteKernel
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix
from pinntk.linalg.normal_equations import damped_solution, product, triangle_of
from pinntk.networks.model import Model
from pinntk.networks.windows import join_windows
from pinntk.problem.directions import runs_backwards
from pinntk.problem.draws import Draws
from pinntk.training.controls.adaptive import Adaptive
from pinntk.training.controls.balance import Balance
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.controls.windows import handed_over
from pinntk.training.description import AdaptiveTable
from pinntk.training.least_squares.residuals import WeightedResiduals
from pinntk.training.objective import Objective
from pinntk.util.deadline import check_deadline
from pinntk.util.memory import device_budget
from pinntk.util.precision import float_type
from pinntk.util.pytrees import unravelled

_MOST_COLUMNS = 3800  # the cost grows with their cube
# For each parameter, by the number of spaces. With fewer, a copy goes wrong between the points.
_ROWS = {1: 8, 2: 11}
# The rows come in so many draws of the stated size, for which training has compiled its programs
# already. A size that would need fewer or more is scaled.
_DRAWS = 1, 8
_FIRST_DRAW = 2**30  # a number that no draw of training points reaches
_NUDGE = 0.05  # the share by which each parameter of the different network differs
_DAMPINGS = 0.85, 1.2, 1.5  # as powers of the machine epsilon, relative to the trace of JᵀJ


class RefinedCopy(NamedTuple):
    """A refined `model`, and the share of the network's residual that is `left` at fresh points."""

    model: Model
    left: float


@dataclasses.dataclass(frozen=True)
class Refiner:
    """The refined copies of one `network`. Each is made on first use."""

    network: Approximation

    @functools.cached_property
    def plain(self) -> RefinedCopy | None:
        """The copy in the network's own tangent space, if there can be one."""
        return self._copy(spaces=1)

    @functools.cached_property
    def rich(self) -> RefinedCopy | None:
        """The copy in two tangent spaces, which costs about five times as much."""
        return self._copy(spaces=2)

    def _copy(self, spaces: int) -> RefinedCopy | None:
        if not (self._can_be_drawn and self._fits(spaces)):
            return None
        try:
            return self._window_by_window(spaces)
        except (InputError, FloatingPointError):  # a term is not finite at one of the fresh points
            return None

    @property
    def _can_be_drawn(self) -> bool:
        """Whether the problem can be posed at fresh points. A copy would fit the noise in data."""
        problem, roles = self.network.reference.problem, self.network.reference.roles
        if problem.unknowns or problem.local or problem.held_out.unchecked:
            return False
        is_noisy = any(term.noise for term in problem.stated.values())
        return not is_noisy and roles.drawn(roles.interior) == roles.interior != []

    def _fits(self, spaces: int) -> bool:
        parameters = self.network.kernels_by_window[0].model.size
        needed = 3 * _ROWS[spaces] * spaces * parameters**2 * float_type().itemsize
        return spaces * parameters <= _MOST_COLUMNS and needed <= device_budget()

    def _window_by_window(self, spaces: int) -> RefinedCopy:
        problem, kernels = self.network.reference.problem, self.network.kernels_by_window
        backwards = len(kernels) > 1 and runs_backwards(self.network.reference.roles)
        copies: list[RefinedCopy] = []
        for window, kernel in enumerate(kernels[::-1] if backwards else kernels):
            draws = Draws(problem, window, len(kernels), backwards)
            copies.append(_refined(kernel, draws, copies[-1].model if copies else None, spaces))
        params = [copy.model.params for copy in copies]
        whole = join_windows(copies[0].model, problem.box.bounds, len(copies), 0, params, backwards)
        return RefinedCopy(whole, max(copy.left for copy in copies))


def _refined(kernel: FiniteKernel, draws: Draws, before: Model | None, spaces: int) -> RefinedCopy:
    """The copy of one window's network, which starts where the copy `before` it ends."""
    model = kernel.model
    bases = [model.params, *(_nudged(model.params, seed) for seed in range(1, spaces))]
    kernels = [kernel.at(model.with_params(params)) for params in bases]
    needed = _ROWS[spaces] * model.size
    samples = _fresh_samples(kernel, draws, before, needed, _FIRST_DRAW + 1000 * spaces)

    held_out = list(_blocks(next(samples), kernels))
    upper: Any = None
    for _ in range(max(round(needed / sum(map(len, held_out))), 2)):
        check_deadline()
        earlier = [] if upper is None else [upper]
        upper = triangle_of([*earlier, *_blocks(next(samples), kernels)])

    def residual_after(move: np.ndarray) -> float:
        rows = np.concatenate([product(block, np.append(move, 1)) for block in held_out])
        return float(np.nan_to_num(np.linalg.norm(rows), nan=np.inf, posinf=np.inf))

    trace = matrices.row_squares(matrices.part(upper, slice(None), slice(-1))).sum()
    epsilon = np.finfo(float_type()).eps
    moves = [np.zeros(spaces * model.size, float_type())]
    moves += [-np.asarray(damped_solution(upper, trace * epsilon**power)) for power in _DAMPINGS]
    residuals = [residual_after(move) for move in moves]
    best = int(np.argmin(residuals[1:])) + 1
    if not np.isfinite([residuals[0], residuals[best]]).all():
        raise FloatingPointError
    tangents = [unravelled(part, model.params) for part in np.split(moves[best], spaces)]
    copy = Model((bases, tangents), model.frozen, _Linearised(model.apply))
    return RefinedCopy(copy, residuals[best] / (residuals[0] or 1))


def _nudged(params: Any, seed: int) -> Any:
    random = np.random.default_rng(seed)

    def nudge(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        return (leaf * (1 + _NUDGE * random.standard_normal(leaf.shape))).astype(leaf.dtype)

    return jax.tree.map(nudge, params)


def _fresh_samples(
    kernel: FiniteKernel, draws: Draws, before: Model | None, needed: int, first_draw: int
) -> Iterator[WeightedResiduals]:
    """The network's balanced residuals on ever new points, which crowd where they are large."""
    problem, state = draws.problem, (kernel.model.params, dict[str, Array]())
    of_stated_size = needed / sum(map(len, problem.terms))
    scale = of_stated_size / float(np.clip(of_stated_size, *_DRAWS))
    table, inside = AdaptiveTable(), draws.roles.interior
    adaptive = Adaptive(0, draws, inside, scale, table.pool, table.power, table.floor)
    stated, factors = Objective.of(kernel, problem.terms), None
    stated = dataclasses.replace(stated, controls=Ceiling.where_needed(draws.roles))
    for draw in itertools.count(first_draw):
        conditions = [draws.term(n, draw, max(scale, 1)) for n in problem.stated if n not in inside]
        objective = adaptive.apply(stated, adaptive.update(stated, state, (draw, None)))
        objective = objective.with_terms([handed_over(t, draws, before) for t in conditions])
        if factors is None:
            factors = Balance(0).aims(objective, state)
        yield WeightedResiduals(dataclasses.replace(objective, factors=factors), state)


def _blocks(sample: WeightedResiduals, kernels: Sequence[FiniteKernel]) -> Iterator[Matrix]:
    """The rows of [J₁ J₂ … r], with the Jacobian of each kernel's network and the residual r."""
    rows, done = sample.objective.linearised(sample.state)[1], 0
    each = [jacobians.row_blocks(kernel, rows, sample.roots) for kernel in kernels]
    for parts in zip(*each, strict=True):
        residuals = sample.present[done : done + len(parts[0]), None]
        done += len(residuals)
        yield matrices.side_by_side([*parts, residuals])


@dataclasses.dataclass(frozen=True)
class _Linearised:
    """The `apply` of f(θ₁) + Σ J(θᵢ) δᵢ, whose parameters are the lists of the θᵢ and of the δᵢ."""

    inner: Callable[[Any, Any, Array], Array]
    batched: bool = False

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        def network(own: Any) -> Array:
            return jnp.ravel(self.inner(own, frozen, x))

        pairs = [jax.jvp(network, (base,), (move,)) for base, move in zip(*params, strict=True)]
        return pairs[0][0] + sum(change for _, change in pairs)
