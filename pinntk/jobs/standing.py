"""The record of a network as it stands, with nothing measured along its training."""

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.jobs import report_arrays
from pinntk.jobs.analyse import error_of, facts_of
from pinntk.jobs.keeping import kept
from pinntk.results.record import Record, Trained
from pinntk.training.run import Run


def brief(evidence: Evidence, run: Run) -> Record:
    """With the model, its solution and its losses."""
    setup, now = evidence.setup, evidence.now
    exact, finished = setup.problem.exact(setup.test_points), run.outcome == "finished"
    losses = {name: [loss] for name, loss in now.losses(setup.problem.terms).items()}
    unknowns = {name: [value] for name, value in run.last.state[1].items()}
    at_end = {"steps": [run.last.step], "loss": losses, "unknowns": unknowns}
    training = Trained(**facts_of(setup, run) | at_end, predicted_loss={}, drift=[])
    arrays = {"solution": now.fields[None], "loss_history": np.asarray(run.history)}
    return report_arrays.with_problem(setup.header("diagnose"), setup, exact).adding(
        arrays | (kept(run.last) if finished else {}),
        setup.problem.held_out.notes,
        training=training,
        error=error_of(now.fields, exact, setup.study.fields)
        if finished and exact is not None
        else None,
        diagnosis=None,
        findings=[],
        spectra={},
    )
