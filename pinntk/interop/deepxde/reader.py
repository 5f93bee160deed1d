"""A compiled DeepXDE model, read as a study and a moment of its training."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from typing import Any

import deepxde
import numpy as np

from pinntk.errors import InputError, located
from pinntk.interop.deepxde.advice import DeepXDEDialect, LossTerm
from pinntk.interop.deepxde.conditions import Read, Reader
from pinntk.interop.deepxde.geometry import tables_of
from pinntk.interop.subject import Subject
from pinntk.interop.weights import switched_off_note, terms_in_use
from pinntk.operators.foreign import OnHost
from pinntk.problem.space import Space
from pinntk.study.load import load_study
from pinntk.study.schema import Study

_OUT_OF_REACH = {
    "FPDE": "fractional equations",
    "TimeFPDE": "fractional equations",
    "PDEOperator": "operator networks",
    "PDEOperatorCartesianProd": "operator networks",
    "Triple": "operator networks",
    "TripleCartesianProd": "operator networks",
    "Quadruple": "operator networks",
    "QuadrupleCartesianProd": "operator networks",
}


class Reading:
    """A reader of one compiled DeepXDE model, which gives it as a `Subject` on request."""

    def __init__(self, model: Any) -> None:
        self._model, self._backend = model, _backend_of(model)
        self._names = [f"C{k + 1}" for k in range(len(model.external_trainable_variables))]
        tables = tables_of(model.data.geom)
        self._tables = tables | {"fields": _fields(model, self._backend), "title": "DeepXDE model"}
        solution, fields = model.data.soln, enumerate(self._tables["fields"])
        self._exact = {name: OnHost(solution, k) for k, name in fields if solution is not None}
        self._read: tuple[Any, dict[str, Read]] = None, {}

    def subject(self, steps: int | None = None) -> Subject:
        """The model as it now stands. `steps` is the whole budget, if more are to come."""
        model, backend, terms = self._model, self._backend, self._terms()
        stated = np.ones(len(terms)) if model.loss_weights is None else model.loss_weights
        weights = {name: float(weight) for name, weight in zip(terms, stated, strict=True)}
        with located("model: loss_weights"):
            kept = {name: terms[name] for name in terms_in_use(weights) if terms[name].share}
        tables = {n: one.table | {"weight": weights[n] * one.share} for n, one in kept.items()}
        unknowns = dict(zip(self._names, backend.unknowns(model), strict=True))
        step = model.train_state.step
        training = {"steps": steps or max(step, 1)}
        study = self._tables | {"terms": tables, "unknowns": unknowns, "training": training}
        facts, notes = backend.optimizer_facts(model, self._names), []
        if model.net.regularizer is not None:
            notes.append("The regularisation is left out.")
            reason = facts.no_forecast or "its regularisation is left out of the loss"
            facts = dataclasses.replace(facts, no_forecast=reason)
        if off := [name for name, weight in weights.items() if not weight]:
            notes.append(switched_off_note(off))
        losses = dict(zip(terms, backend.losses(model), strict=False))
        return Subject(
            load_study(study | {"exact": self._exact}),
            backend.network(model),
            step,
            {name: one.points for name, one in kept.items() if one.points is not None},
            optimizer=facts,
            dialect=self._dialect(terms, weights),
            check=functools.partial(_require_same, losses),
            notes=tuple(notes),
        )

    def _dialect(self, terms: Mapping[str, Read], weights: Mapping[str, float]) -> DeepXDEDialect:
        data = self._model.data
        sources = [("num_domain", len(data.train_x_all))] * (len(terms) - len(data.bcs))
        for bc, count in zip(data.bcs, data.num_bcs, strict=True):
            is_initial = isinstance(bc, deepxde.icbc.IC) and hasattr(data, "num_initial")
            sources.append(("num_initial" if is_initial else "num_boundary", count))
        losses = {}
        for (name, read), (sampled_by, count) in zip(terms.items(), sources, strict=True):
            count = count if read.points is None else len(read.points)
            losses[name] = LossTerm(weights[name], read.share, count, sampled_by)
        fields = self._tables["fields"]
        return DeepXDEDialect(self._model, self._backend, losses, fields, self._names)

    def _terms(self) -> dict[str, Read]:
        """The terms, in the order of DeepXDE's losses. They are read again if its points change."""
        model, data, fields = self._model, self._model.data, len(self._tables["fields"])
        if self._read[0] is data.train_x:
            return self._read[1]
        frame: Study = load_study(self._tables | {"terms": {"none": {"equation": "0 = 0"}}})
        operator = functools.partial(self._backend.condition, model, self._names, fields)
        reader, terms = Reader(Space.of(frame), model, self._backend, operator), {}
        inside = np.array(data.train_x_all, np.float64)
        source = self._backend
        if isinstance(data, deepxde.data.IDE):
            source = importlib.import_module("pinntk.interop.deepxde.integrals")
        equations = source.equations(model, self._names, fields) if data.pde else []
        for number, equation in enumerate(equations, 1):
            name = f"pde {number}" if len(equations) > 1 else "pde"
            if isinstance(data.geom, deepxde.geometry.PointCloud):
                terms[name] = Read({"equation": equation, "points": inside})
            else:
                terms[name] = Read({"equation": equation, "points": len(inside)}, inside)
        parts = np.split(np.array(data.train_x_bc, np.float64), np.cumsum(data.num_bcs))
        for number, (bc, points) in enumerate(zip(data.bcs, parts, strict=False), 1):
            with located(f"model: {(name := f'{type(bc).__name__} {number}')}"):
                if not len(points):
                    raise InputError("it has no training points, so DeepXDE's loss is NaN")
                terms[name] = reader.read(bc, points)
        self._read = data.train_x, terms
        return terms


def _backend_of(model: Any) -> Any:
    if not isinstance(model, deepxde.Model):
        raise InputError(f"model: expected a deepxde.Model, not {type(model).__name__}")
    kind, name = type(model.data).__name__, deepxde.backend.backend_name
    if kind in _OUT_OF_REACH or not isinstance(model.data, deepxde.data.PDE):
        what = _OUT_OF_REACH.get(kind, "data other than PDE, TimePDE and IDE")
        raise InputError(f"model: its data are {kind}, and {what} are not supported")
    if name not in ("pytorch", "jax"):
        raise InputError(f"model: DeepXDE's back end is {name}; set DDE_BACKEND to pytorch or jax")
    if name == "jax" and isinstance(model.data, deepxde.data.IDE):
        raise InputError("model: DeepXDE trains an IDE on its PyTorch back end, and not on JAX")
    if model.outputs_losses_train is None:
        raise InputError("model: call its compile(...) first, which states its loss")
    if name == "pytorch" and deepxde.config.autodiff != "reverse":
        raise InputError("model: DeepXDE's forward-mode autodiff is not supported")
    return importlib.import_module(f"pinntk.interop.deepxde.on_{name}")


def _fields(model: Any, backend: Any) -> list[str]:
    count = backend.outputs(model)
    return ["u"] if count == 1 else [f"u{k + 1}" for k in range(count)]


def _require_same(theirs: Mapping[str, float], ours: Mapping[str, float]) -> None:
    """Refuses a model whose losses we read differently, by more than DeepXDE's round-off."""
    epsilon = float(np.finfo(deepxde.config.real(np)).eps)
    for name, loss in ours.items():
        gap = abs(np.sqrt(loss) - np.sqrt(theirs[name]))
        if (
            not gap
            <= 30 * epsilon**0.5 * np.sqrt(loss) + 300 * epsilon * max(1, sum(ours.values())) ** 0.5
        ):
            raise InputError(
                f"model: DeepXDE's loss of {name} is {theirs[name]:.6g}, and pinntk reads it as "
                f"{loss:.6g}, so no diagnosis is given. The loss must be MSE, and each residual a "
                "function of the outputs and their derivatives at its own point. An IDE takes "
                "the weight K(x, t) of an integral as its `kernel`"
            )
