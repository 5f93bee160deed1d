"""The `spectrum` job: validity and eigenvalues, without training."""

from pinntk.errors import InputError
from pinntk.jobs.record import of_spectrum
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.util.programs.choice import seldom


@seldom()
def run_spectrum(
    experiment: Experiment, finite: bool, tolerance: float | None, prove: bool
) -> Record:
    """The spectrum of the base kernel, and of the finite one if asked or if only that exists."""
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance: it must lie between 0 and 1, not {tolerance:g}")
    experiment = experiment.replace(cut=tolerance)
    proof = None
    if prove:
        from pinntk.spectra.proof import prove as proved

        proof = proved(experiment.base_kernel(), experiment.base_rows)
    names, table = [experiment.base_name], experiment.study.kernel
    of_network = experiment.has_network and (not table or table.from_network)
    if finite or (of_network and not experiment.kernels.existing(names)):
        names.append("finite")
    return of_spectrum(experiment, names, proof)
