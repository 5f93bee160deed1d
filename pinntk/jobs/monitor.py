"""The diagnosis, from inside a user's own training loop."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis.diagnosing import diagnose
from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.inspection import Inspection
from pinntk.linalg.spectrum import relative_distance, spectrum
from pinntk.networks.model import as_model
from pinntk.resources import computing, float_type
from pinntk.results.record import plain
from pinntk.studies.loading import Source, load_study
from pinntk.studies.setup import Setup
from pinntk.training.run import Status


class Monitor:
    """Call it with your model now and then. It trains nothing and changes nothing.

    `study` states your loss, and its `[training]` table your optimiser, step size and budget.
    Drift is measured from the first call, and `records` keeps what each call returned.
    """

    def __init__(self, study: Source, *, precision: str | None = None) -> None:
        self._study, self._precision = load_study(study), precision
        self._first: Inspection | None = None
        self.records: list[dict[str, Any]] = []

    def __call__(
        self, model: Any, step: int, unknowns: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        """`loss`, `drift`, `eigenvalues`, `diagnosis` and `findings`, for `model` at `step`."""
        with computing(self._precision):
            setup = self._first.setup if self._first else Setup(self._study, own_model=model)
            params = as_model(model, len(self._study.domain), len(self._study.fields)).params
            given = {name: jnp.asarray(np.float64(v)) for name, v in (unknowns or {}).items()}
            now = Inspection(setup, (params, setup.problem.unknowns | given))
            self._first = self._first or now
            loss, drift, eigenvalues = now.losses(setup.problem.terms), None, None
            totals = [sum(r["loss"].values()) for r in self.records if r["status"] == "finished"]
            status = Status.diverged if totals else Status.failed
            if np.isfinite(total := sum(loss.values())):
                status, totals = Status.finished, [*totals, total]
                drift = relative_distance(now.scaled_matrix, self._first.scaled_matrix)
                eigenvalues = spectrum(now.scaled_matrix).eigenvalues
            at = setup.start._replace(step=step, state=now.state)
            rate = self._study.training.stated_rate
            diagnosis, findings, _ = diagnose(Evidence(setup, at, np.array(totals), rate, status))
            record = {"step": step, "precision": float_type().name, "status": status.value}
        record |= {"loss": loss, "drift": drift, "eigenvalues": eigenvalues}
        record |= {"diagnosis": diagnosis.to_json(), "findings": [f.to_json() for f in findings]}
        self.records.append(plain(record))
        return self.records[-1]
