"""Remedies as code for DeepXDE, which needs only the names `model`, `dde`, `np` and `optax`.

`model.compile` resets whatever it is not given. So each call that is printed here repeats the
user's optimiser, step size, decay, loss weights, metrics and trainable variables. The loss is not
repeated, since only a model with the default one, the mean squared error, is diagnosed.
"""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import deepxde

from pinntk.interop.advice import Changes, Dialect, Progress

_SCALED_OUTPUT = re.compile(r"(?:(?P<shift>[-+.\de]+) \+ )?(?P<scale>[-+.\de]+)\*net")
_CANDIDATES = 8  # points that are drawn for each one that is added
_NEWTON_STEPS = 100


class LossTerm(NamedTuple):
    """One of DeepXDE's losses.

    `weight` is its entry of `loss_weights`, and `share` times that is its weight in the study.
    It has so many `points`, which the attribute `sampled_by` of the data controls.
    """

    weight: float
    share: float
    points: int
    sampled_by: str


@dataclasses.dataclass(frozen=True)
class DeepXDEDialect(Dialect):
    """Words a remedy as DeepXDE code, for `terms` in the order of its losses and its `backend`."""

    model: Any
    backend: Any
    terms: Mapping[str, LossTerm]
    fields: Sequence[str]
    unknowns: list[str]

    to_float64 = 'Call `dde.config.set_default_float("float64")` before you build the model'

    def problem_clauses(self, changes: Changes) -> list[str]:
        clauses = self._output_clauses(changes.ansatz)
        for name, value in changes.unknowns.items():
            variable = f"model.external_trainable_variables[{self.unknowns.index(name)}]"
            clauses.append(f"start {name} at {value} with `{self.backend.assign(variable, value)}`")
        if changes.points:
            clauses.append(f"draw more points with {_code(self._resampling(changes.points))}")
        if changes.training.pop("adaptive", None):
            clauses.append(self._adaptive_clause())
        nodes = [changes.others.pop(key) for key in list(changes.others) if key.endswith(".nodes")]
        if nodes:
            clauses.append(f"build the IDE again with a quad_deg of {max(nodes)}")
        return clauses

    def training_clauses(self, changes: Changes, progress: Progress) -> list[str]:
        training, clauses = changes.training, []
        rate, steps = training.pop("learning_rate", None), training.pop("steps", None)
        to_adam = training.get("optimizer") == "adam"
        to_cosine = training.get("schedule") == "cosine"
        if to_adam:
            del training["optimizer"]
        if to_cosine:
            del training["schedule"]
            training.pop("decay", None)
        more_steps = None if steps is None else max(steps - progress.taken, 1)
        if changes.second_order and self.backend.HAS_SECOND_ORDER and not steps:
            return [self._finish(changes.weights)]

        # A schedule that has run out begins again, and JAX reads a variable only on compiling.
        restart = bool(steps and progress.scheduled)
        if to_adam:
            calls = [self._compile(f'"adam", lr={rate or 1e-3}', changes.weights)]
        elif to_cosine or rate or restart or changes.weights or changes.unknowns or changes.ansatz:
            cosine_steps = (more_steps or progress.table.steps) if to_cosine else None
            present = progress.table.stated_rate
            before, arguments = self.backend.optimizer_code(self.model, present, rate, cosine_steps)
            calls = [*before, self._compile(arguments, changes.weights)]
            more_steps = more_steps or cosine_steps
        else:
            calls = []
        if more_steps:
            clauses.append(f"call {_code([*calls, f'model.train(iterations={more_steps})'])}")
        elif calls:
            clauses.append(f"call {_code(calls)}, and train again")
        if changes.second_order:
            clauses.append(self._finish(changes.weights))
        return clauses

    def _compile(self, optimizer: str, weights: Mapping[str, float]) -> str:
        """A call with these first arguments and these changed `weights`, that keeps the rest."""
        arguments = [optimizer]
        if weights or self.model.loss_weights is not None:
            listed = [
                float(f"{weights[name] / term.share:.3g}") if name in weights else term.weight
                for name, term in self.terms.items()
            ]
            arguments.append(f"loss_weights={listed}")
        if self.model.metrics:
            arguments.append("metrics=model.metrics")
        if self.unknowns:
            arguments.append("external_trainable_variables=model.external_trainable_variables")
        return f"model.compile({', '.join(arguments)})"

    def _finish(self, weights: Mapping[str, float]) -> str:
        """The code that finishes with L-BFGS, or with DeepXDE's Newton method after L-BFGS."""
        if not self.backend.HAS_SECOND_ORDER:
            return "finish with L-BFGS, which DeepXDE has on its PyTorch back end but not on JAX"
        if self.backend.optimizer_facts(self.model, self.unknowns).method == "lbfgs":
            calls = [self._compile('"NNCG"', weights), f"model.train(iterations={_NEWTON_STEPS})"]
        else:
            calls = [self._compile('"L-BFGS"', weights), "model.train()"]
        regularizer = self.model.net.regularizer
        if regularizer is not None and regularizer[0] == "l2":
            dropping = "drop the weight decay, which DeepXDE refuses here, and finish with"
            return f"{dropping} {_code(['model.net.regularizer = None', *calls])}"
        return f"finish with {_code(calls)}"

    def _output_clauses(self, ansatz: Mapping[str, str]) -> list[str]:
        """The code that scales and shifts the fields, before any output transform of the user's."""
        scales, shifts, clauses = [1.0] * len(self.fields), [0.0] * len(self.fields), []
        for field, formula in ansatz.items():
            if match := _SCALED_OUTPUT.fullmatch(formula):
                scales[self.fields.index(field)] = float(match["scale"])
                shifts[self.fields.index(field)] = float(match["shift"] or 0)
            else:
                clauses += Dialect.problem_clauses(self, Changes(ansatz={field: formula}))
        if len(clauses) == len(ansatz):
            return clauses
        output = f"y * {self.backend.row(scales)}"
        if any(shifts):
            output += f" + {self.backend.row(shifts)}"
        transform = f"lambda x, y: {output}"
        if self.model.net._output_transform is not None:
            transform = f"lambda x, y, yours=model.net._output_transform: yours(x, {output})"
        return [f"scale the output with `model.net.apply_output_transform({transform})`", *clauses]

    def _resampling(self, points: Mapping[str, int]) -> list[str]:
        """The code for more points. Conditions share those on the boundary, so all of them grow."""
        data, counts = self.model.data, dict[str, int]()
        for name, wanted in points.items():
            term = self.terms[name]
            present = getattr(data, term.sampled_by)
            count = math.ceil(present * wanted / term.points) if present else wanted
            if term.sampled_by == "num_domain":
                count = wanted
            counts[term.sampled_by] = max(count, counts.get(term.sampled_by, present))
        calls = [f"model.data.{name} = {count}" for name, count in counts.items()]
        if set(counts) == {"num_domain"}:
            return [*calls, "model.data.resample_train_points(bc_points=False)"]
        # The test points begin with those of the conditions, so they must be drawn again too.
        forget = "model.data.test_x = model.data.test_y = model.data.test_aux_vars = None"
        return [*calls, "model.data.resample_train_points()", forget]

    def _adaptive_clause(self) -> str:
        equations = [term for term in self.terms.values() if term.sampled_by == "num_domain"]
        data = self.model.data
        is_cloud = isinstance(data.geom, deepxde.geometry.PointCloud)
        if not equations or is_cloud or deepxde.utils.get_num_args(data.pde) != 2:
            # `model.predict` cannot evaluate an equation that has a third argument.
            return "give the points of the largest residual to model.data.add_anchors"
        added = max(equations[0].points // 4, 1)
        residuals = "np.abs(model.predict(drawn, operator=model.data.pde))"
        calls = [
            f"drawn = model.data.geom.random_points({4 * _CANDIDATES * added})",
            f"residuals = {residuals}.reshape({len(equations)}, len(drawn), -1).sum(axis=(0, 2))",
            f"model.data.add_anchors(drawn[residuals.argsort()[-{added}:]])",
        ]
        return f"add points where the residual is large with {_code(calls)}"


def _code(calls: list[str]) -> str:
    """Statements that are to be run in this order, as part of a sentence."""
    quoted = [f"`{call}`" for call in calls]
    if len(quoted) == 1:
        return quoted[0]
    return f"{', '.join(quoted[:-1])} and {quoted[-1]}"
