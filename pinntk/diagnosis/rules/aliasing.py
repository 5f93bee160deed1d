"""A term has too few points to see the waves in its own residual."""

from pinntk.diagnosis.rule import Evidence, Finding, Rule
from pinntk.diagnosis.rules.undersampling import more_points


class Aliasing(Rule):
    kind, slow, hides = "undersampling", True, ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        name, cycles = evidence.largest_term, evidence.residual_cycles
        term = next(term for term in evidence.experiment.problem.terms if term.name == name)
        free = len(self.study.domain) - (name not in evidence.posed.roles.interior)
        trained, held_out = evidence.trained, evidence.held_out
        if not (free and term.count < (2 * cycles) ** free) or evidence.experiment.plan.moves:
            return None
        if held_out[name] < 1.5 * trained[name]:
            return None
        words = f"The residual of {name} has about {cycles:.2g} cycles across the domain, which "
        words += f"its {term.count:,} points cannot follow."
        remedy = more_points(evidence, [name])
        return self.finding(words, remedy, trained=trained, held_out=held_out, cycles=cycles)
