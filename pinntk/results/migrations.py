"""Brings a summary that an earlier pinntk stored up to date, as it is loaded.

All other code may then rely on today's keys. A migration only adds what is missing, so nothing that
was stored is lost, and an up-to-date summary stays as it is.
"""

from pinntk.results.record import Json

_OPTIMIZER_LABELS = {
    "gd": "gradient descent",
    "adam": "Adam",
    "lbfgs": "L-BFGS",
    "gauss-newton": "Gauss–Newton",
}


def migrate(summary: Json) -> None:
    """Adds to the summary of a run, or of a table of runs, the keys that it lacks."""
    if "domain" in summary["study"]:
        _complete_study(summary["study"])
    if summary["job"] == "compare":
        summary.setdefault("ranked_on", "held_out_loss")
    if summary.get("training"):
        _add_stages(summary["training"])
    if summary.get("diagnosis"):
        _add_verdict(summary["diagnosis"])
    for trial in (summary.get("cure") or {}).get("trials", []):
        for finding in trial.get("findings", []):
            _add_cause(finding)


def _complete_study(study: Json) -> None:
    """States the keys that came later, with the values that were then the only ones."""
    study.setdefault("shapes", {})
    study.setdefault("region", None)
    study["network"].setdefault("factorized", False)
    study["training"].setdefault("windows", 1)
    space = [name for name in study["domain"] if name != "t"]
    for shape in study["shapes"].values():
        if "mesh" in shape:  # which lay along the first three coordinates, whatever their names
            shape["mesh"].setdefault("axes", space[:3])


def _add_stages(training: Json) -> None:
    """A training that lists no stages had one."""
    training.setdefault("stalled", False)
    name = training["optimizer"]
    only = {
        "optimizer": name,
        "label": training.get("optimizer_label") or _OPTIMIZER_LABELS.get(name, name),
        "last_step": training["steps"][-1],
        "learning_rate": training["learning_rate"],
    }
    training.setdefault("stages", [only])


def _add_verdict(diagnosis: Json) -> None:
    """Before there were verdicts, a `success` counted only if its estimate was `resolved`."""
    if not diagnosis["success"]:
        diagnosis.setdefault("verdict", "failure")
    else:
        diagnosis.setdefault("verdict", "success" if diagnosis.get("resolved") else "unknown")


def _add_cause(finding: Json) -> None:
    """The findings of a cure's trials named their `picture` in place of their cause."""
    if finding.get("picture", finding["kind"]) != finding["kind"]:
        finding.setdefault("cause", finding["picture"])
