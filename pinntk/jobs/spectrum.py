"""The `spectrum` job: validity and eigenvalues, without training."""

import dataclasses

from pinntk.errors import InputError
from pinntk.jobs.report_arrays import kernel_arrays
from pinntk.results.record import Record
from pinntk.studies.examining import described, examine
from pinntk.studies.setup import Setup


def run_spectrum(setup: Setup, finite: bool, tolerance: float | None, prove: bool) -> Record:
    """The base kernel's spectrum; the finite one's too if asked for, or if only that exists."""
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"tolerance: it must lie between 0 and 1, not {tolerance:g}")
    setup, proof, names = dataclasses.replace(setup, cut=tolerance), {}, [setup.base_name]
    if prove:
        from pinntk.spectra.proof import prove as proved

        proof["proof"] = proved(setup.base_kernel(), setup.base_rows)
    of_network = setup.has_network and (not setup.study.kernel or setup.study.kernel.from_network)
    if finite or (of_network and not examine(setup, names)):
        names.append("finite")
    arrays = kernel_arrays(setup.problem, examine(setup, names))
    return described(setup, "spectrum", names).adding(arrays, **proof)
