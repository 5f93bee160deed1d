"""The terms leave a field or an unknown open."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule
from pinntk.error.identifiability import NullSpace
from pinntk.geometry.box import Face


class Unidentifiable(Rule):
    hides, of_statement = ("slow",), True

    def check(self, evidence: Evidence) -> Finding | None:
        if (null_space := evidence.posed.null_space) is None:
            return None
        fields, unknowns = (
            evidence.experiment.problem.fields,
            sorted(evidence.experiment.problem.unknowns),
        )
        free = np.concatenate(evidence.accuracy.formulation.undetermined)
        names = [name for name, is_free in zip([*fields, *unknowns], free, strict=True) if is_free]
        words = f"A change of {' and '.join(names)} moves the scaled residuals by only "
        words += f"{freedom.response:.1g} of its own size, so the terms do not determine it."
        lacking = _lacking(evidence, null_space, [name for name in names if name in fields])
        advice = "Add a boundary or initial condition, or data, that this change would break."
        roles = evidence.posed.roles
        used = {fields[f] for term in self.study.terms for f in roles.fields_of(term)}
        if unused := [name for name in names if name in fields and name not in used]:
            words += f" No term uses {unused[0]}."
            advice = f"Add an equation for {unused[0]}, or leave it out of `fields`."
        elif lacking:
            words += f" No term states {', or '.join(lacking)}."
            advice = f"Add a term that states {lacking[0]}, or data there."
        elif set(names) <= set(unknowns):
            advice = f"Add data that depend on {names[0]}, or fix one of the unknowns."
        numbers = {"response": null_space.response, "undetermined": names, "lacking": lacking}
        return self.finding(words, Remedy(advice=advice), **numbers)


def _lacking(evidence: Evidence, null_space: NullSpace, names: list[str]) -> list[str]:
    """The conditions that are missing, with the faces on which the change is largest first."""
    box, points = evidence.experiment.problem.box, evidence.experiment.test_points
    posed = evidence.accuracy.formulation
    squares = (null_space.changes[:, 0].reshape(-1, len(points)) ** 2).sum(axis=0)

    def size_near(face: Face) -> float:
        distances = np.abs(points[:, face.axis] - box.position(face))
        return float(squares[distances <= np.quantile(distances, 0.1)].mean())

    if not names:
        return []
    faces = sorted(posed.bare_faces, key=size_near, reverse=True)
    named = [f"a condition on {box.names[f.axis]} = {box.position(f):g}" for f in faces]
    return posed.missing_at_start + named
