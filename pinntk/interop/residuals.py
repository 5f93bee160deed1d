"""A loss that is stated as the user's own residual functions, in PyTorch or in JAX."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pinntk.errors import InputError, located, suggestion
from pinntk.geometry.box import Box
from pinntk.interop import jax_terms
from pinntk.interop.placement import Placed, placed, snapped
from pinntk.interop.subject import Subject
from pinntk.interop.variables import Variable
from pinntk.interop.weights import terms_in_use
from pinntk.networks.adapters import libraries
from pinntk.networks.model import Model, as_model
from pinntk.problem.problem import as_points
from pinntk.problem.space import Space
from pinntk.study.coordinates import listed_domain
from pinntk.study.load import load_study
from pinntk.study.schema import Study


@dataclasses.dataclass(frozen=True)
class Residuals:
    """A loss that is stated by your own residual functions, in place of a study.

    The loss is the sum over the terms of weight · mean(r²).

    Args:
        terms: a function for each term, which returns its residuals r. In PyTorch it is
            `r(module, points)` or `r(module, x, t, …)`. In JAX it is `r(params, x)` or
            `r(params, x, t, …)`, of one point or of a batch, where `params` are those of
            `model=(apply, params)`, or else the NNX or Equinox module itself.
        points: each term's points, as [count, coordinates] in the order of `domain`, or as a tuple
            with a PyTorch tensor for each coordinate.
        domain: the interval of each coordinate.
        fields: the names of the model's outputs.
        weights: the weights of the terms, which are 1 by default.
        training: the `[training]` table of a study.
        parameters: the coordinates that are neither space nor time, such as a viscosity.

    Example:
        >>> def line(slope, x):
        ...     return slope * x
        >>> loss = pinntk.Residuals(
        ...     terms={"fit": lambda slope, x: line(slope, x) - 2 * x},
        ...     points={"fit": [0.25, 0.5, 1.0]},
        ...     domain={"x": (0, 1)},
        ... )
        >>> pinntk.diagnose(loss, (line, 2.0))["training"]["loss"]
        {'fit': [0.0]}
    """

    terms: Mapping[str, Callable[..., Any]]
    points: Mapping[str, Any]
    domain: Mapping[str, tuple[float, float]]
    fields: tuple[str, ...] = ("u",)
    weights: Mapping[str, float] = dataclasses.field(default_factory=dict)
    training: Mapping[str, Any] = dataclasses.field(default_factory=lambda: {"optimizer": "adam"})
    parameters: tuple[str, ...] = ()
    _operators: dict[str, Any] = dataclasses.field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def study(self, model: Any, points: Mapping[str, Any] | None = None) -> Study:
        """The study whose terms are these functions, as they act on `model`."""
        return self._subject(model, points).study

    def _subject(
        self, model: Any, points: Mapping[str, Any] | None = None, fewest_points: int = 0
    ) -> Subject:
        """The `model` under this loss, with other `points` for some of the terms.

        An equation that is known only among its own points gets more, up to `fewest_points`.
        """
        names = self._names_in_use(points or {})
        given = {**self.points, **(points or {})}
        with located("domain"):
            domain = listed_domain({x: _as_numbers(ends) for x, ends in self.domain.items()})
        tables = {"domain": domain, "fields": self.fields, "parameters": self.parameters}
        frame = load_study(tables | {"terms": {"none": {"equation": "0 = 0"}}})
        box, functions = Space.of(frame).box, {name: self.terms[name] for name in names}
        network = as_model(model, box.bounds, len(frame.fields))
        variables: dict[str, Variable] = {}
        if "torch" in libraries(model):
            from pinntk.interop.pytorch.loss import TorchLoss

            loss = TorchLoss(functions, given, model, network, box, frame.fields, self._operators)
            places, region, variables = loss.read()
        else:
            places, region = _in_jax(functions, given, model, network, box)
        tables["terms"] = {
            name: one.with_points(fewest_points, box).table
            | {"weight": _as_number(self.weights.get(name, 1))}
            for name, one in places.items()
        }
        tables["unknowns"] = {name: variable.value for name, variable in variables.items()}
        return Subject(
            load_study(tables | region | {"training": self.training}),
            model,
            points={name: one.points for name, one in places.items() if one.points is not None},
            unknowns=tables["unknowns"],
            variables=variables,
            notes=_notes_on(places, region, variables),
        )

    def _names_in_use(self, points: Mapping[str, Any]) -> list[str]:
        """The terms whose weight is not 0. Tables that do not agree on the terms are refused."""
        for key in ("terms", "points", "domain", "weights"):
            if not isinstance(getattr(self, key), Mapping):
                raise InputError(f"{key}: expected a dict, by name")
        if lacking := set(self.terms) ^ {*self.points, *points}:
            raise InputError(f"points: {min(lacking)!r} needs both a function and its points")
        for name in self.weights:
            if name not in self.terms:
                hint = suggestion(name, self.terms)
                raise InputError(f"weights: there is no term {name!r}{hint}")
        with located("weights"):
            return terms_in_use(dict.fromkeys(self.terms, 1.0) | dict(self.weights))


def _in_jax(
    functions: Mapping[str, Any], given: Mapping[str, Any], model: Any, network: Model, box: Box
) -> tuple[dict[str, Placed], dict[str, Any]]:
    terms = {}
    for name, function in functions.items():
        with located(f"terms.{name}"):
            points = box.snapped(snapped(as_points(given[name], box.names), box), None)
            terms[name] = jax_terms.equation_of(function, model, network, points), points
    return placed(terms, box, {})


def _as_numbers(ends: Any) -> Any:
    """The ends of an interval, which may be arrays or tensors of one number each."""
    if isinstance(ends, str) or not np.iterable(ends):
        return ends
    return list(map(_as_number, ends))


def _as_number(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _notes_on(
    places: Mapping[str, Placed], region: Mapping[str, Any], variables: Mapping[str, Variable]
) -> tuple[str, ...]:
    """What has been inferred from the user's functions and points."""
    notes, holds = [], []
    for name, one in places.items():
        if periodic := one.table.get("periodic"):
            holds.append(f"{name} as a period in {periodic}")
        elif one.points is not None:
            on = one.table["on"]
            holds.append(f"{name} on {' and '.join(on)}" if on else f"{name} everywhere")
        elif one.fresh is not None:
            holds.append(f"{name} only among its points, so no error is measured beyond them")
        else:
            holds.append(f"{name} only at its points")
    notes.append(f"From their points, these terms are taken to hold: {'; '.join(holds)}.")
    if region:
        kinds = ", ".join(f"{name} is a {shape.kind}" for name, shape in region["shapes"].items())
        notes.append(f"The region is taken to be {region['region']}, where {kinds}.")
    if variables:
        notes.append(
            f"What the terms read with a gradient is taken as unknown: {', '.join(variables)}."
        )
    return tuple(notes)
