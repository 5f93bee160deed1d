"""The `spectrum` job: validity and eigenvalues, without training."""

from pinntk.errors import InputError
from pinntk.jobs.figure_data import kernel_arrays
from pinntk.jobs.record import of_kernels
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import examine


def run_spectrum(
    experiment: Experiment, finite: bool, tolerance: float | None, prove: bool
) -> Record:
    """The base kernel's spectrum; the finite one's too if asked for, or if only that exists."""
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance: it must lie between 0 and 1, not {tolerance:g}")
    experiment, proof, names = (
        experiment.replace(cut=tolerance),
        {},
        [experiment.base_name],
    )
    if prove:
        from pinntk.spectra.proof import prove as proved

        proof["proof"] = proved(experiment.base_kernel(), experiment.base_rows)
    of_network = experiment.has_network and (
        not experiment.study.kernel or experiment.study.kernel.from_network
    )
    if finite or (of_network and not examine(experiment, names)):
        names.append("finite")
    arrays = kernel_arrays(experiment.problem, examine(experiment, names))
    return of_kernels(experiment, "spectrum", names).adding(arrays, **proof)
