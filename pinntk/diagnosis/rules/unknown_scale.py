"""An unknown is far larger than its steps can cover, or smaller than one of them."""

import numpy as np

from pinntk.diagnosis.rule import Evidence, Finding, Remedy, Rule, newton

_REACHED = 0.5  # of the sum of all steps, which an adaptive optimiser moves a parameter at most
_FINE = 30.0  # steps, within which an unknown cannot be placed well


class UnknownScale(Rule):
    kind, picture, hides = "small-step", "unknown-scale", ("slow",)

    def check(self, evidence: Evidence) -> Finding | None:
        _, table, stage, _ = evidence.latest
        if not (table.method.automatic_step and stage.optimizer.learning_rate):
            return None
        sizes = stage.optimizer.step_sizes(np.linspace(0, stage.steps, 99))
        reach = sum(
            s.steps * s.optimizer.step_sizes(np.linspace(0, s.steps, 99)).mean()
            for s in evidence.stages
        )
        for name in evidence.wrong_unknowns:
            one, first = evidence.unknowns[name], evidence.experiment.study.unknowns[name]
            words = f"{name} is {one['value']:.3g}, and the terms ask for {one['estimate']:.3g}. "
            if abs(one["estimate"] - first) > reach * (1 if evidence.left else _REACHED) and (
                abs(one["estimate"]) > _FINE * sizes.max()
            ):
                words += f"All steps together move it by {reach:.2g} at most."
            elif abs(one["estimate"]) < _FINE * sizes.max() and not evidence.left:
                words += f"That is as small as a few steps of {sizes.max():.2g}."
            else:
                continue
            scale = float(f"{abs(one['estimate']):.1g}")
            words += f" Write {scale:g}*{name} in its place, or train its logarithm."
            start = {f"unknowns.{name}": float(f"{one['estimate']:.3g}")}
            numbers = {"unknown": name, "estimate": one["estimate"], "range": one["range"]}
            return self.finding(words, Remedy(start | newton(evidence)), **numbers, reach=reach)
        return None
