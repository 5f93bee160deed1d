"""Where a network's solution will get to, if its kernel stays as it is."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
from jaxtyping import Float

from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix
from pinntk.linalg.spectrum import largest_eigenvalue
from pinntk.spectra.dynamics import Dynamics, modes_of


@dataclasses.dataclass(frozen=True)
class Linearised:
    """A network with its kernel frozen: K, and the kernel from its rows to the solution.

    `cross` computes the latter on first use, since a finished run that succeeds needs no forecast.
    """

    matrix: Float[Matrix, "rows rows"]
    cross: Callable[[], Float[Matrix, "outputs rows"]]
    residuals: Float[np.ndarray, " rows"]
    solution: Float[np.ndarray, " outputs"]
    blocks: Mapping[str, slice]
    idle: frozenset[str] = frozenset()  # terms that the network meets by construction
    _modes: dict[tuple[float, ...], Dynamics] = dataclasses.field(default_factory=dict, init=False)

    def modes(self, weights: Mapping[str, float]) -> Dynamics:
        """Those of the first weights that are asked for are kept."""
        counts = [at.stop - at.start for at in self.blocks.values()]
        listed = tuple(weights[name] for name in self.blocks)
        found = self._modes.get(listed) or modes_of(
            self.matrix, np.repeat(np.divide(listed, counts), counts)
        )
        if not self._modes:
            self._modes[listed] = found
        return found

    def solution_after(self, modes: Dynamics, reach: float) -> Float[np.ndarray, " outputs"]:
        """After `reach` steps of gradient descent, each of 1 / (the largest rate)."""
        time = reach / (float(modes.rates[0]) or 1)
        return self.solution + modes.change(self.cross(), self.residuals, time)[0]

    def term_rates(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Each term's largest rate on its own."""
        return {
            name: 2 * weights[name] * self._largest[name] / (at.stop - at.start)
            for name, at in self.blocks.items()
        }

    @functools.cached_property
    def _largest(self) -> dict[str, float]:
        return {
            name: 0.0 if name in self.idle else largest_eigenvalue(matrices.part(self.matrix, at))
            for name, at in self.blocks.items()
        }

    def balanced(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Weights that bring every term's largest rate up to that of the fastest, to two digits."""
        rates = self.term_rates(weights)
        top = max(rates.values())
        alive = {name: rate for name, rate in rates.items() if rate > 1e-24 * top}
        return {
            name: float(f"{w * top / alive.get(name, top or 1) or w:.2g}")
            for name, w in weights.items()
        }
