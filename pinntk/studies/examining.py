"""A study's kernels before training, each examined once."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.errors import NoKernelError, PrecisionError
from pinntk.kernels.base import Kernel
from pinntk.linalg.low_rank import LowRank
from pinntk.linalg.spectrum import spectrum
from pinntk.problems.terms import blocks, row_weights
from pinntk.progress import track
from pinntk.resources import computing
from pinntk.results.record import Record, Spectrum
from pinntk.spectra import describing
from pinntk.spectra.dynamics import Dynamics
from pinntk.spectra.routes import Gram, require_room
from pinntk.studies.setup import Setup

_KERNELS: dict[str, Callable[[Setup], Kernel]] = {
    "prior": Setup.base_kernel,
    "infinite": Setup.infinite_kernel,
    "finite": lambda setup: setup.finite_kernel,
}


class Examined(NamedTuple):
    """The last two compute on first use. `to_outputs` is the kernel from the test points."""

    gram: Gram
    dynamics: Dynamics
    spectrum: Callable[[], Spectrum]
    to_outputs: Callable[[], Any]


def examine(setup: Setup, names: list[str]) -> dict[str, Examined]:
    """Those of the kernels `names` that exist."""
    require_room(sum(map(len, setup.problem.terms)))
    if new := [name for name in names if name not in setup.examined]:
        setup.examined.update((n, _examined(setup, n)) for n in track(new, "Kernels and spectra"))
    return {n: found for n in names if isinstance(found := setup.examined[n], Examined)}


def described(setup: Setup, job: str, names: list[str]) -> Record:
    found = examine(setup, names)
    return setup.header(job).changed(
        validity=setup.validity,
        spectra={name: found[name].spectrum() if name in found else None for name in names},
        missing={name: setup.examined[name] for name in names if name not in found},
    )


def predictors(setup: Setup) -> dict[str, Examined]:
    """A kernel linearised about a stated solution says nothing of training from a random start."""
    names = ["infinite"] * setup.problem.linear + ["finite"]
    return examine(setup, names) if setup.has_network and examine(setup, ["finite"]) else {}


def largest_rate(setup: Setup) -> float:
    return max(float(found.dynamics.rates[0]) for found in predictors(setup).values())


def _examined(setup: Setup, name: str) -> Examined | str:
    try:
        gram = setup.initial_gram if name == "finite" else setup.gram(_KERNELS[name](setup))
    except NoKernelError as error:
        return str(error)
    modes = gram.dynamics(row_weights(setup.problem.terms))
    listed = functools.cache(
        lambda: Spectrum(**_describe(setup, name, gram, modes), engine=gram.kernel.engine)
    )
    return Examined(gram, modes, listed, functools.cache(lambda: gram.cross(setup.outputs)))


def _describe(setup: Setup, name: str, gram: Gram, modes: Dynamics) -> dict[str, Any]:
    matrix, places = gram.matrix, blocks(setup.problem.terms)
    if isinstance(matrix, LowRank):
        return describing.describe_low_rank(matrix, gram.route, modes, places, setup.tolerance)
    double, has_float64 = None, jax.default_backend() != "tpu"
    if matrix.dtype == np.float32 and has_float64 and spectrum(matrix).verdict != "positive":
        with computing("float64"), contextlib.suppress(PrecisionError):  # of a model in float32
            again = dataclasses.replace(setup)
            double = spectrum(again.matrix(_KERNELS[name](again)))
    guaranteed = name == "finite" or setup.validity["guaranteed"]
    return describing.describe(matrix, modes, places, setup.zeros, guaranteed, setup.cut, double)
