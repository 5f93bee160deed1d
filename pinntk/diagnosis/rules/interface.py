"""The rule that finds two materials under one smooth network."""

from pinntk.diagnosis.rule import Evidence, Finding, Measurements, Remedy, Rule, Thresholds


class Interface(Rule):
    """Fires if a flux has a coefficient that jumps, and the run fails or no flux is matched."""

    heading = "A coefficient of the flux jumps under one smooth network."
    explains = frozenset({"singularity"})
    needs_failure = False

    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        is_unmatched = evidence.has_an_unmatched_flux
        if not (is_unmatched or (evidence.step and evidence.failing)) or not evidence.materials:
            return None
        materials = evidence.materials
        text = f"In terms.{materials.term}, a coefficient jumps at {materials.place}. "
        if is_unmatched:
            return self.finding(
                f"{text}It stands outside the divergence, so the equation as written keeps the "
                "slope continuous there. Between two materials, the flux is continuous instead."
            )
        return self.finding(f"{text}The solution has a kink there, which one network rounds off.")

    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """A new study, and no overrides: it may state another problem than the one written."""
        assert run.materials is not None
        return Remedy(advice=run.materials.advice)
