"""The `spectrum` job: validity and eigenvalues, without training."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pinntk.analysis import spectra
from pinntk.analysis.dynamics import Dynamics, dynamics
from pinntk.analysis.validity import harmless_zeros
from pinntk.errors import InputError, NoKernelError
from pinntk.kernels.base import Kernel
from pinntk.linalg.spectrum import spectrum
from pinntk.problems.terms import blocks, row_weights
from pinntk.progress import track
from pinntk.resources import computing
from pinntk.studies.results import Result, plain
from pinntk.studies.setup import Setup

KERNELS: dict[str, Callable[[Setup], Kernel]] = {
    "prior": Setup.base_kernel,
    "infinite": Setup.infinite_kernel,
    "finite": lambda setup: setup.finite_kernel,
}
_COPIES = 14  # of K alive at once: both kernels, their modes, and the eigensolver's workspace


@dataclasses.dataclass(frozen=True)
class Examined:
    kernel: Kernel
    matrix: np.ndarray
    dynamics: Dynamics


def examine(
    setup: Setup, names: list[str], header: dict[str, Any], tolerance: float | None = None
) -> dict[str, Examined]:
    """Those of the kernels `names` that exist. Adds `validity` and `spectra` to `header`."""
    setup.require_room(_COPIES)
    header["validity"] = setup.validity()
    header["spectra"], header["missing"] = dict.fromkeys(names), {}
    zeros, terms, examined = harmless_zeros(setup.rows), setup.problem.terms, {}
    for name in track(names, "Kernels and spectra"):
        try:
            kernel = KERNELS[name](setup)
            matrix = setup.matrix(kernel)
        except NoKernelError as error:
            header["missing"][name] = str(error)
            continue
        double = None
        if matrix.dtype == np.float32 and _has_float64() and spectrum(matrix).verdict != "positive":
            with computing("float64"):
                again = dataclasses.replace(setup)
                double = spectrum(again.matrix(KERNELS[name](again)))
        modes = dynamics(matrix, row_weights(terms))
        guaranteed = name == "finite" or header["validity"]["guaranteed"]
        described = spectra.describe(
            matrix, modes, blocks(terms), zeros, guaranteed, tolerance, double
        )
        header["spectra"][name] = described | {"engine": kernel.engine}
        examined[name] = Examined(kernel, matrix, modes)
    return examined


def _has_float64() -> bool:
    return jax.default_backend() != "tpu"


def run_spectrum(setup: Setup, finite: bool, tolerance: float | None, prove: bool) -> Result:
    """The base kernel's spectrum; the finite one's too if asked for, or if only that exists."""
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance: it must lie between 0 and 1, not {tolerance:g}")
    summary = setup.header("spectrum")
    if prove:
        from pinntk.analysis.proof import prove as proof

        summary["proof"] = proof(setup.base_kernel(), setup.base_rows)
    names = [setup.base_name]
    if finite or (setup.study.kernel is None and setup.has_network and not _exists(setup)):
        names.append("finite")
    examined = examine(setup, names, summary, tolerance)
    return Result(plain(summary), {f"kernel_{name}": e.matrix for name, e in examined.items()})


def _exists(setup: Setup) -> bool:
    try:
        setup.base_kernel().check(setup.rows)
    except NoKernelError:
        return False
    return True
