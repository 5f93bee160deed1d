"""The record of a network as it stands, with nothing measured along its training."""

import numpy as np

from pinntk.diagnosis.evidence import Evidence
from pinntk.jobs import figure_data
from pinntk.jobs.analyse import error_of, facts_of
from pinntk.jobs.stored_model import kept
from pinntk.results.record import Record, Trained
from pinntk.training.run import Run


def brief(evidence: Evidence, run: Run) -> Record:
    """With the model, its solution and its losses."""
    experiment, now = evidence.experiment, evidence.now
    exact, finished = experiment.problem.exact(experiment.test_points), run.outcome == "finished"
    losses = {name: [loss] for name, loss in now.losses(experiment.problem.terms).items()}
    unknowns = {name: [value] for name, value in run.last.state[1].items()}
    at_end = {"steps": [run.last.step], "loss": losses, "unknowns": unknowns}
    training = Trained(**facts_of(experiment, run) | at_end, predicted_loss={}, drift=[])
    arrays = {"solution": now.fields[None], "loss_history": np.asarray(run.history)}
    return figure_data.with_problem(experiment.header("diagnose"), experiment, exact).adding(
        arrays | (kept(run.last) if finished else {}),
        experiment.problem.held_out.notes,
        training=training,
        error=error_of(now.fields, exact, experiment.study.fields)
        if finished and exact is not None
        else None,
        diagnosis=None,
        findings=[],
        spectra={},
    )
