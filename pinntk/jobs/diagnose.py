"""The `diagnose` job: the verdict on a network that the user has trained, in their own terms."""

from collections.abc import Callable

from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.errors import InputError
from pinntk.interop.advice import Progress, dialect_for
from pinntk.interop.optimizer_facts import PresentStage
from pinntk.interop.subject import Subject
from pinntk.jobs import figure_data
from pinntk.jobs.predictions import forecast_summary
from pinntk.jobs.record import of_network, with_optimizer_spectrum, with_slices
from pinntk.results.record import Diagnosis, Finding, Json, Record
from pinntk.study.schema import Study
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status

_ADAM_ASSUMED = (
    "The state does not hold Adam's constants, which are taken to be Optax's defaults. To have "
    "them checked, state your transformation as training.optimizer."
)


def run_diagnosis(
    snapshot: Snapshot,
    subject: Subject,
    ahead: bool,
    announce: Callable[[Diagnosis], None] = lambda _: None,
) -> Record:
    """The whole result for a user's network, with a forecast if the steps `ahead` are known.

    `announce` gets the verdict as soon as it is known, before the spectra and the forecast.
    """
    diagnosis, findings, arrays = judged(snapshot, subject)
    if snapshot.status == Status.failed:
        causes = "".join(f" {finding.evidence} {finding.remedy}" for finding in findings)
        raise InputError(f"model: its loss is not finite, so there is nothing to diagnose.{causes}")
    announce(diagnosis)
    found = snapshot.experiment.kernels.existing(["finite"])
    arrays |= figure_data.kernel_arrays(snapshot.experiment.problem, found)
    arrays |= figure_data.mode_arrays(found) | {"loss_steps": snapshot.history.steps}
    spectra = {"finite": snapshot.experiment.kernels.spectrum("finite") if found else None}
    record = of_network(snapshot).adding(
        arrays, spectra=spectra, diagnosis=diagnosis, findings=findings, forecast=None
    )
    record = with_variables(with_slices(record, snapshot), subject)
    if not ahead or snapshot.diverged:
        return record
    if snapshot.checkpoint.optimizer_state is not None:
        record = with_optimizer_spectrum(record, snapshot, beside=False)
    return record.changed(forecast=forecast_of(snapshot, subject))


def with_variables(record: Record, subject: Subject) -> Record:
    """Adds where the user's code holds each unknown, so that a stored result can write it back."""
    places = {n: {"parameter": v.path, "entry": v.number} for n, v in subject.variables.items()}
    return record.changed(unknown_places=places) if places else record


def judged(snapshot: Snapshot, subject: Subject) -> tuple[Diagnosis, list[Finding], Json]:
    """The diagnosis of the network as it stands, with the remedies in the user's own terms."""
    diagnosis, findings, arrays = diagnose(assess(snapshot))
    return diagnosis, in_users_terms(findings, snapshot.experiment.study, subject), arrays


def in_users_terms(findings: list[Finding], study: Study, subject: Subject) -> list[Finding]:
    """The findings on a `study`, with their remedies worded for the user's own library."""
    dialect = subject.dialect or dialect_for(subject.model)
    if dialect is None:
        return findings
    stage = PresentStage.of(study, subject.step)
    progress = Progress(stage.table, subject.step - stage.start, subject.optimizer.scheduled)
    return [one.changed(remedy=dialect.remedy(one, progress)) for one in findings]


def forecast_of(snapshot: Snapshot, subject: Subject) -> Json | None:
    """The forecast for the end of the study's budget, if steps are left and can be forecast."""
    if snapshot.status != Status.finished or subject.optimizer.no_forecast:
        return None
    ahead = assess(snapshot, forecast=True)
    if not ahead.steps_ahead:
        return None
    found, moments = forecast_summary(ahead), subject.optimizer.moments
    if moments is not None and moments.means is not None:
        found["assumptions"].append(_ADAM_ASSUMED)
    last_step = snapshot.checkpoint.step + ahead.steps_ahead
    return found | {"for_step": last_step, "verdict": ahead.verdict.name}
