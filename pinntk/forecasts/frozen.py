"""Where a network's solution will get to, if its kernel stays as it is."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
from jaxtyping import Float

from pinntk.spectra.dynamics import Dynamics, dynamics


@dataclasses.dataclass(frozen=True)
class Linearised:
    """A network with its kernel frozen: K, and the kernel from its rows to the solution.

    `cross` computes the latter on first use, since a finished run that succeeds needs no forecast.
    """

    matrix: Float[np.ndarray, "rows rows"]
    cross: Callable[[], Float[np.ndarray, "outputs rows"]]
    residuals: Float[np.ndarray, " rows"]
    solution: Float[np.ndarray, " outputs"]
    blocks: Mapping[str, slice]
    idle: frozenset[str] = frozenset()  # terms that the network meets by construction

    def modes(self, weights: Mapping[str, float]) -> Dynamics:
        counts = [at.stop - at.start for at in self.blocks.values()]
        return dynamics(
            self.matrix,
            np.repeat([weights[name] for name in self.blocks], counts) / np.repeat(counts, counts),
        )

    def solution_after(self, modes: Dynamics, reach: float) -> Float[np.ndarray, " outputs"]:
        """After `reach` steps of gradient descent, each of 1 / (the largest rate)."""
        time = reach / (float(modes.rates[0]) or 1)
        return self.solution + modes.change(self.cross(), self.residuals, time)[0]

    def term_rates(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Each term's largest rate on its own."""
        return {
            name: 2 * weights[name] * self._largest(name) / (at.stop - at.start)
            for name, at in self.blocks.items()
        }

    def _largest(self, name: str) -> float:
        at = self.blocks[name]
        return 0.0 if name in self.idle else float(np.linalg.eigvalsh(self.matrix[at, at])[-1])

    def balanced(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Weights that bring every term's largest rate up to that of the fastest, to two digits."""
        rates = self.term_rates(weights)
        top = max(rates.values())
        alive = {name: rate for name, rate in rates.items() if rate > 1e-24 * top}
        return {
            name: float(f"{w * top / alive.get(name, top or 1) or w:.2g}")
            for name, w in weights.items()
        }
