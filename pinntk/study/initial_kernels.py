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
from pinntk.problem.terms import blocks, row_weights
from pinntk.results.record import Spectrum
from pinntk.spectra import summary
from pinntk.spectra.dynamics import Dynamics
from pinntk.spectra.routes import Gram, require_room
from pinntk.study.experiment import Experiment
from pinntk.util.deadline import check_deadline
from pinntk.util.precision import computing
from pinntk.util.progress import track

_KERNELS: dict[str, Callable[[Experiment], Kernel]] = {
    "prior": Experiment.base_kernel,
    "infinite": Experiment.infinite_kernel,
    "finite": lambda experiment: experiment.finite_kernel,
}


class Examined(NamedTuple):
    """The last two compute on first use. `to_outputs` is the kernel from the test points."""

    gram: Gram
    dynamics: Dynamics
    spectrum: Callable[[], Spectrum]
    to_outputs: Callable[[], Any]


def examine(experiment: Experiment, names: list[str]) -> dict[str, Examined]:
    """Those of the kernels `names` that exist."""
    require_room(sum(map(len, experiment.problem.terms)))
    found = {}
    for name in names:
        if isinstance(one := experiment.examined(name, _examined), Examined):
            found[name] = one
    return found


def why_missing(experiment: Experiment, names: list[str]) -> dict[str, str]:
    """For each of the kernels `names` that does not exist, the reason."""
    each = {name: experiment.examined(name, _examined) for name in names}
    return {name: reason for name, reason in each.items() if isinstance(reason, str)}


def predictors(experiment: Experiment) -> dict[str, Examined]:
    """A kernel linearised about a stated solution says nothing of training from a random start."""
    names = ["infinite"] * experiment.problem.linear + ["finite"]
    return (
        examine(experiment, names)
        if experiment.has_network and examine(experiment, ["finite"])
        else {}
    )


def largest_rate(experiment: Experiment) -> float:
    return max(float(found.dynamics.rates[0]) for found in predictors(experiment).values())


def _examined(experiment: Experiment, name: str) -> Examined | str:
    check_deadline()
    (found,) = (_kernel(experiment, one) for one in track([name], "Kernels and spectra"))
    return found


def _kernel(experiment: Experiment, name: str) -> Examined | str:
    try:
        gram = (
            experiment.initial_gram
            if name == "finite"
            else experiment.gram(_KERNELS[name](experiment))
        )
    except NoKernelError as error:
        return str(error)
    modes = gram.dynamics(row_weights(experiment.problem.terms))
    listed = functools.cache(
        lambda: Spectrum(**_describe(experiment, name, gram, modes), engine=gram.kernel.engine)
    )
    return Examined(gram, modes, listed, functools.cache(lambda: gram.cross(experiment.outputs)))


def _describe(experiment: Experiment, name: str, gram: Gram, modes: Dynamics) -> dict[str, Any]:
    matrix, places = gram.matrix, blocks(experiment.problem.terms)
    if isinstance(matrix, LowRank):
        return summary.describe_low_rank(matrix, gram.route, modes, places, experiment.tolerance)
    double, has_float64 = None, jax.default_backend() != "tpu"
    if matrix.dtype == np.float32 and has_float64 and spectrum(matrix).verdict != "positive":
        with computing("float64"), contextlib.suppress(PrecisionError):  # of a model in float32
            again = dataclasses.replace(experiment, inherited=None, sibling=None)
            double = spectrum(again.matrix(_KERNELS[name](again)))
    guaranteed = name == "finite" or experiment.validity["guaranteed"]
    return summary.describe(
        matrix, modes, places, experiment.zeros, guaranteed, experiment.cut, double
    )
