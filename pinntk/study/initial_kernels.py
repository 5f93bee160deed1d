"""The kernels of an experiment before any training, with their spectra."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.errors import NoKernelError, PrecisionError
from pinntk.forecast.linearisation import Linearisation
from pinntk.kernels.base import Kernel
from pinntk.linalg.device import kept
from pinntk.linalg.low_rank import LowRank
from pinntk.linalg.spectrum import spectrum
from pinntk.operators.functionals import Functionals
from pinntk.results.record import Spectrum
from pinntk.spectra import summary
from pinntk.spectra.routes import Gram, require_room
from pinntk.util.precision import computing
from pinntk.util.progress import track

if TYPE_CHECKING:
    from pinntk.study.experiment import Experiment


class InitialKernels:
    """The kernels of one experiment by name, each computed once, when it is first asked for.

    The names are "prior" for the study's `[kernel]` table, "infinite" for the NTK at infinite
    width, and "finite" for that of the initial network. `shared` are the kernels of an experiment
    that differs from this one in the finite kernel alone.
    """

    def __init__(self, experiment: "Experiment", shared: "InitialKernels | None" = None) -> None:
        self._experiment, self._shared = experiment, shared
        self._found: dict[str, Linearisation | str] = {}  # the text says why there is no kernel
        self._spectra: dict[str, Spectrum] = {}

    def __getitem__(self, name: str) -> Linearisation:
        """The kernel of this name. Raises `NoKernelError` if it does not exist."""
        found = self._find(name)
        if isinstance(found, str):
            raise NoKernelError(found)
        return found

    def existing(self, names: Sequence[str]) -> dict[str, Linearisation]:
        """The kernels of these `names`, without those that do not exist."""
        require_room(sum(map(len, self._experiment.problem.terms)))
        each = {name: self._find(name) for name in names}
        return {name: found for name, found in each.items() if isinstance(found, Linearisation)}

    def missing(self, names: Sequence[str]) -> dict[str, str]:
        """For each of these kernels that does not exist, the reason."""
        each = {name: self._find(name) for name in names}
        return {name: found for name, found in each.items() if isinstance(found, str)}

    def predictors(self) -> dict[str, Linearisation]:
        """The kernels that predict training, or none if there is no network that can be trained.

        A kernel linearised about a stated solution says nothing of training from a random start.
        """
        if not (self._experiment.has_network and self.existing(["finite"])):
            return {}
        if self._experiment.problem.linear:
            return self.existing(["infinite", "finite"])
        return self.existing(["finite"])

    def largest_rate(self) -> float:
        """The largest decay rate under any of the `predictors`, which limits the step size."""
        return max(float(kernel.modes.rates[0]) for kernel in self.predictors().values())

    def spectrum(self, name: str) -> Spectrum:
        """The eigenvalues of the kernel of this name, with what they say of its validity."""
        if self._shared is not None and name != "finite":
            return self._shared.spectrum(name)
        if name not in self._spectra:
            described = _describe(self._experiment, name, self[name])
            self._spectra[name] = Spectrum(**described, engine=self[name].gram.kernel.engine)
        return self._spectra[name]

    def find_finite_with_cross(self) -> None:
        """Computes the finite K, and its block to the test points, in one compiled call.

        That suits a small run among many. For other runs, and if an entry is not finite, it does
        nothing, and each matrix is computed when it is asked for.
        """
        experiment = self._experiment
        if not (experiment.has_network and experiment.is_small_among_many()):
            return
        kernel, rows, outputs = experiment.finite_kernel, experiment.rows, experiment.outputs
        matrix, cross, is_finite = _with_cross(kernel, rows, outputs)
        if is_finite:
            found = Linearisation.of_gram(
                Gram(kernel, rows, kept(matrix)), experiment.problem.terms
            )
            self._found["finite"] = found.with_cross(outputs, kept(cross))

    @property
    def known_finite_gram(self) -> Gram | None:
        """The K of the initial network, if it has been computed already."""
        found = self._found.get("finite")
        return found.gram if isinstance(found, Linearisation) else None

    def _find(self, name: str) -> Linearisation | str:
        if self._shared is not None and name != "finite":
            return self._shared._find(name)
        if name not in self._found:
            for _ in track([name], "Kernels and spectra"):
                self._found[name] = self._compute(name)
        return self._found[name]

    def _compute(self, name: str) -> Linearisation | str:
        try:
            gram = self._experiment.gram(_kernel(self._experiment, name))
        except NoKernelError as error:
            return str(error)
        return Linearisation.of_gram(gram, self._experiment.problem.terms)


@jax.jit
def _with_cross(kernel: Kernel, rows: Functionals, outputs: Functionals) -> tuple[Array, ...]:
    matrix, cross = kernel.matrix(rows), kernel.matrix(outputs, rows)
    return matrix, cross, jnp.isfinite(matrix).all() & jnp.isfinite(cross).all()


def _kernel(experiment: "Experiment", name: str) -> Kernel:
    if name == "finite":
        return experiment.finite_kernel
    return experiment.infinite_kernel() if name == "infinite" else experiment.base_kernel()


def _describe(experiment: "Experiment", name: str, kernel: Linearisation) -> dict[str, Any]:
    matrix, modes, blocks = kernel.gram.matrix, kernel.modes, kernel.blocks
    if isinstance(matrix, LowRank):
        route = kernel.gram.route
        return summary.describe_low_rank(matrix, route, modes, blocks, experiment.tolerance)
    # In float32, eigenvalues that are not positive may be round-off, which float64 would show.
    double, has_float64 = None, jax.default_backend() != "tpu"
    if matrix.dtype == np.float32 and has_float64 and spectrum(matrix).verdict != "positive":
        with computing("float64"), contextlib.suppress(PrecisionError):  # of a model in float32
            again = dataclasses.replace(experiment, inherited=None, sibling=None)
            double = spectrum(again.matrix(_kernel(again, name)))
    guaranteed = name == "finite" or experiment.validity["guaranteed"]
    return summary.describe(
        matrix, modes, blocks, experiment.zeros, guaranteed, experiment.cut, double
    )
