"""A loss of PyTorch functions `term(module, points)`, read as the terms of a study."""

import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch

from pinntk.errors import InputError, located
from pinntk.geometry.box import Box
from pinntk.interop.placement import Placed, placed, snapped
from pinntk.interop.pytorch import check, unknowns
from pinntk.interop.pytorch.arguments import holding, taking_columns, tensors_in
from pinntk.interop.pytorch.destination import used_weights
from pinntk.interop.pytorch.module_stand_in import ModuleStandIn
from pinntk.interop.pytorch.operator import BoundOperator, Operator
from pinntk.interop.pytorch.term import Term
from pinntk.interop.pytorch.translation import Translation, translated
from pinntk.interop.variables import Variable
from pinntk.networks.adapters.pytorch import trained
from pinntk.networks.model import Model
from pinntk.problem.problem import as_points

_CHECKED_POINTS = 256  # fresh ones, for each term


@dataclasses.dataclass(frozen=True)
class TorchLoss:
    """The user's `functions` of a `module`, with the points that are `given` for each.

    `model` is the module in JAX. `earlier` keeps the operators of the last reading, which are used
    again if nothing has changed, since JAX would compile its programs anew for others.
    """

    functions: Mapping[str, Callable[..., Any]]
    given: Mapping[str, Any]
    module: Any
    model: Model
    box: Box
    fields: tuple[str, ...]
    earlier: MutableMapping[str, Any]

    @torch.enable_grad()
    def read(self) -> tuple[dict[str, Placed], dict[str, Any], dict[str, Variable]]:
        """The terms, the tables of the region and the unknowns, once checked against PyTorch."""
        terms, points = self._terms()
        found = {}
        for name, term in terms.items():
            with located(f"terms.{name}"):
                found[name] = self._kept(name, translated(term, points[name], *self._sizes))
        variables = dict(next(iter(terms.values())).variables)
        equations = {
            name: (one.operators[0], points[name] if _is_free(one) else one.operators[0].points)
            for name, one in found.items()
            if not one.periodic
        }
        values = {name: variable.value for name, variable in variables.items()}
        places, region = placed(equations, self.box, values)
        trials = []
        for name, one in found.items():
            if one.periodic:
                table = one.periodic_table(self.box, self.fields)
                places[name] = Placed(table, one.operators[0].points)
            trials += self._trials(name, terms[name], one, points[name], places[name].fresh)
        check.require_same(trials, self.model)
        return {name: places[name] for name in found}, region, variables

    @property
    def _sizes(self) -> tuple[Box, int]:
        return self.box, len(self.fields)

    def _terms(self) -> tuple[dict[str, Term], dict[str, np.ndarray]]:
        """The user's functions, each with the unknowns of all, and their points."""
        used = used_weights(self.model)
        weights = [w for k, w in enumerate(trained(self.module)) if k in used]
        network = ModuleStandIn(self.module, weights, self.box.low, self.box.high)
        terms, points, tensors = {}, {}, []
        holding_points = tensors_in(list(self.given.values()))
        for name in self.functions:
            with located(f"terms.{name}"):
                term, own = terms[name], points[name] = self._term(name, network)
                tensors += unknowns.trained_by(term, own, len(self.fields), holding_points)
        taken = [*self.box.names, *self.fields]
        variables = unknowns.named(tensors, self.module, list(self.functions.values()), taken)
        return {n: dataclasses.replace(t, variables=variables) for n, t in terms.items()}, points

    def _term(self, name: str, network: ModuleStandIn) -> tuple[Term, np.ndarray]:
        """A term and its points. Unless given as a table, those are where it calls the module."""
        function, given = self.functions[name], self.given[name]
        try:
            points = as_points(given, self.box.names)
        except InputError:
            if not tensors_in(given):
                raise
            held, anywhere = holding(function, given), self.box.low[None]
            term = Term.of(held, network, anywhere, None)
            called_at = term.watched(anywhere, len(self.fields))[0]
            if not len(called_at):
                raise
            points = called_at[np.sort(np.unique(called_at, axis=0, return_index=True)[1])]
            function, given = taking_columns(function, given, points) or held, None
        if network.weights[0].dtype == torch.float32:  # as decimals, so that 0.3 stays 0.3
            points = points.astype(np.float32).astype(str).astype(np.float64)
        points = snapped(points, self.box)
        self.box.require_inside(points)
        return Term.of(function, network, points, given), points

    def _kept(self, name: str, found: Translation) -> Translation:
        """The translation, with the term's earlier operator if that is still right."""
        if found.periodic:
            return found
        earlier: Operator | None = self.earlier.get(name)
        if earlier is None or not earlier.still_is(found.operators[0]):
            self.earlier[name] = found.operators[0]
        return Translation([self.earlier[name]])

    def _trials(
        self, name: str, term: Term, found: Translation, given: np.ndarray, fresh: Any
    ) -> list[check.Trial]:
        """The calls that are checked: at the term's own points, and at any `fresh` ones."""
        if not _is_free(found):
            return [
                check.Trial(name, term, given, found.operators, [o.points for o in found.operators])
            ]
        calls = [given]
        if fresh is not None:
            count = found.operators[0].batch or _CHECKED_POINTS
            fresh = term.network.weights[0].new_tensor(np.resize(fresh, (count, given.shape[1])))
            calls.append(snapped(fresh.cpu().double().numpy(), self.box))
        return [check.Trial(name, term, points, found.operators, [points]) for points in calls]


def _is_free(found: Translation) -> bool:
    return not isinstance(found.operators[0], BoundOperator)
