"""Brings a summary that an earlier pinntk stored up to date, as it is loaded.

All other code may then rely on today's keys. A migration only adds what is missing, so nothing that
was stored is lost, and an up-to-date summary stays as it is.
"""

from pinntk.results.record import Json
from pinntk.results.values import VARIANT_FIGURES

_OPTIMIZER_LABELS = {
    "gd": "gradient descent",
    "adam": "Adam",
    "lbfgs": "L-BFGS",
    "gauss-newton": "Gauss–Newton",
}
_HEADINGS = {
    "different-loss": "Your loop minimises something other than the study's loss.",
    "not-finite": "A term has no finite value for this network.",
    "trivial-solution": "A constant meets every term.",
    "inconsistent": "The terms contradict one another.",
    "unidentifiable": "The terms leave the solution open.",
    "rough-activation": "The activation is too rough for the equation.",
    "precision": "Round-off stops the training.",
    "saturation": "Large steps have killed the network's units.",
    "unstable-step": "The steps are too large.",
    "unknown-scale": "An unknown is on the wrong scale for its steps.",
    "small-step": "The steps are too small.",
    "capacity": "The network is too small.",
    "noise-floor": "The steps' own noise keeps the error up.",
    "singularity": "The problem has a feature too sharp for this training.",
    "causality": "Late times were fitted before early ones.",
    "imbalance": "One term drowns the others.",
    "units": "The problem's numbers are far from the sizes that a network starts with.",
    "undersampling": "There are too few points.",
    "spectral-bias": "The solution has finer detail than the network learns in these steps.",
}


def migrate(summary: Json) -> None:
    """Adds to the summary of a run, or of a table of runs, the keys that it lacks."""
    if "domain" in summary["study"]:
        _complete_study(summary["study"])
    if summary["job"] == "compare":
        summary.setdefault("ranked_on", "held_out_loss")
        _add_problem(summary)
    if summary.get("training"):
        _add_stages(summary["training"])
    if summary.get("diagnosis"):
        _add_verdict(summary["diagnosis"])
    cure = summary.get("cure") or {}
    of_trials = [one for trial in cure.get("trials", []) for one in trial.get("findings", [])]
    for finding in [*summary.get("findings", []), *cure.get("faults", []), *of_trials]:
        _add_heading(finding)


def _add_problem(comparison: Json) -> None:
    """Before variants were sorted by their problem, all were ranked as if they had the same one."""
    if "problems" in comparison:
        return
    name, by = "problem 1", comparison["ranked_on"]
    kept = {key: comparison[key] for key in ("ranking", "ranked_on", "held_out_weights", "notes")}
    comparison["problems"] = [{"name": name, "ranking_at_equal_work": [], "work": None} | kept]
    for variant in comparison["variants"]:
        variant |= {"name": variant["label"], "problem": name} | dict.fromkeys(VARIANT_FIGURES)
        if variant["ranking"]:
            found = variant["kernels"][variant["ranked_by"]]
            variant["score"] = found[by]
            variant["score_low"], variant["score_high"] = found["low"][by], found["high"][by]


def _add_heading(finding: Json) -> None:
    """Before findings stored their heading, a report chose it by one of their names."""
    names = (finding.get(key) for key in ("cause", "picture", "kind"))
    finding.setdefault("heading", next((_HEADINGS[n] for n in names if n in _HEADINGS), ""))


def _complete_study(study: Json) -> None:
    """States the keys that came later, with the values that were then the only ones."""
    study.setdefault("shapes", {})
    study.setdefault("region", None)
    study.setdefault("networks", {})
    study["network"].setdefault("factorized", False)
    study["network"].setdefault("harmonics", 1)
    study["network"].setdefault("stretch", {})
    study["training"].setdefault("windows", 1)
    space = [name for name in study["domain"] if name != "t"]
    for shape in study["shapes"].values():
        if "mesh" in shape:  # which lay along the first three coordinates, whatever their names
            shape["mesh"].setdefault("axes", space[:3])


def _add_stages(training: Json) -> None:
    """A training that lists no stages had one. Its windows of time were not joined exactly."""
    training.setdefault("joined", 0)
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
