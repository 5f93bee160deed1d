"""The `spectrum` job: validity and eigenvalues, without training."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pinntk.errors import InputError, NoKernelError
from pinntk.jobs import report_arrays
from pinntk.kernels.base import Kernel
from pinntk.linalg.low_rank import LowRank
from pinntk.linalg.spectrum import spectrum
from pinntk.problems.terms import blocks, row_weights
from pinntk.progress import track
from pinntk.resources import computing
from pinntk.results.record import Result, plain
from pinntk.spectra import describing
from pinntk.spectra.dynamics import Dynamics
from pinntk.spectra.routes import Gram, require_room
from pinntk.spectra.validity import zeros_by_cause
from pinntk.studies.setup import Setup

KERNELS: dict[str, Callable[[Setup], Kernel]] = {
    "prior": Setup.base_kernel,
    "infinite": Setup.infinite_kernel,
    "finite": lambda setup: setup.finite_kernel,
}


@dataclasses.dataclass(frozen=True)
class Examined:
    """`to_outputs()` is the kernel from the solution at the test points, computed once."""

    gram: Gram
    dynamics: Dynamics
    to_outputs: Callable[[], Any]

    @property
    def kernel(self) -> Kernel:
        return self.gram.kernel


def examine(
    setup: Setup, names: list[str], header: dict[str, Any], tolerance: float | None = None
) -> dict[str, Examined]:
    """Those of the kernels `names` that exist. Adds `validity` and `spectra` to `header`."""
    terms, examined = setup.problem.terms, {}
    require_room(sum(map(len, terms)))
    header["validity"] = setup.validity()
    header["spectra"], header["missing"] = dict.fromkeys(names), {}
    for name in track(names, "Kernels and spectra"):
        try:
            shared = name == "finite" and tolerance is None
            gram = setup.initial_gram if shared else setup.gram(KERNELS[name](setup), tolerance)
        except NoKernelError as error:
            header["missing"][name] = str(error)
            continue
        to_outputs = functools.cache(functools.partial(_to_outputs, setup, gram))
        examined[name] = Examined(gram, gram.dynamics(row_weights(terms)), to_outputs)
        guaranteed = name == "finite" or header["validity"]["guaranteed"]
        described = _describe(setup, name, examined[name], guaranteed, tolerance)
        header["spectra"][name] = described | {"engine": gram.kernel.engine}
    return examined


def _to_outputs(setup: Setup, gram: Gram) -> Any:
    return gram.cross(setup.outputs)


def _describe(
    setup: Setup, name: str, found: Examined, guaranteed: bool, tolerance: float | None
) -> dict[str, Any]:
    matrix, modes, places = found.gram.matrix, found.dynamics, blocks(setup.problem.terms)
    if isinstance(matrix, LowRank):
        tolerance = tolerance or setup.tolerance
        return describing.describe_low_rank(matrix, found.gram.route, modes, places, tolerance)
    double = None
    if matrix.dtype == np.float32 and _has_float64() and spectrum(matrix).verdict != "positive":
        with computing("float64"):
            again = dataclasses.replace(setup)
            double = spectrum(again.matrix(KERNELS[name](again)))
    zeros = zeros_by_cause(setup.rows, setup.problem.sites)
    return describing.describe(matrix, modes, places, zeros, guaranteed, tolerance, double)


def _has_float64() -> bool:
    return jax.default_backend() != "tpu"


def run_spectrum(setup: Setup, finite: bool, tolerance: float | None, prove: bool) -> Result:
    """The base kernel's spectrum; the finite one's too if asked for, or if only that exists."""
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance: it must lie between 0 and 1, not {tolerance:g}")
    summary = setup.header("spectrum")
    if prove:
        from pinntk.spectra.proof import prove as proof

        summary["proof"] = proof(setup.base_kernel(), setup.base_rows)
    names = [setup.base_name]
    if finite or (setup.study.kernel is None and setup.has_network and not _exists(setup)):
        names.append("finite")
    examined = examine(setup, names, summary, tolerance)
    grams = {name: found.gram for name, found in examined.items()}
    return Result(plain(summary), report_arrays.kernel_arrays(setup.problem, grams))


def _exists(setup: Setup) -> bool:
    try:
        setup.base_kernel().check(setup.rows)
    except NoKernelError:
        return False
    return True
