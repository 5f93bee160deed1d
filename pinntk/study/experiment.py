"""A study made ready to compute: its rows, its model and its kernels."""

import copy
import dataclasses
import functools
import importlib.metadata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from pinntk.error.face_constraints import Guarantee, guarantees
from pinntk.error.hard_constraints import HardConstraints
from pinntk.errors import InputError, NoKernelError, located
from pinntk.kernels.base import Kernel, Smoothness, network_smoothness
from pinntk.kernels.finite import FiniteKernel, finite_kernel
from pinntk.kernels.infinite import ENGINES, infinite_kernel
from pinntk.kernels.priors import prior_kernel
from pinntk.networks.model import Model, as_model, made
from pinntk.networks.trained import TrainedModel
from pinntk.operators.functionals import Functionals
from pinntk.operators.functions import require_finite
from pinntk.problem import terms
from pinntk.problem.own_points import trained_at
from pinntk.problem.problem import Problem
from pinntk.problem.singularities import Feature, features
from pinntk.results.record import FORMAT, NUMERICS, Record
from pinntk.spectra import routes
from pinntk.spectra.validity import validity, zeros_by_cause
from pinntk.study.load import load_study
from pinntk.study.schema import Study
from pinntk.training.description import StageTable
from pinntk.training.objective import Objective
from pinntk.training.optimizers.gauss_newton import side
from pinntk.training.plan import Plan
from pinntk.training.refusals import require_sense
from pinntk.training.run import Checkpoint
from pinntk.util.memory import require_memory
from pinntk.util.precision import float_type

_VERSIONED = ("pinntk", "jax", "flax", "optax", "neural-tangents", "numpy")
_version = functools.cache(importlib.metadata.version)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Parts are built on first use, in the precision then in force.

    `own_model` stands in for the study's network at finite width, and `stax` at infinite width.
    Spectra are listed down to `cut` times their largest eigenvalue. Training is saved in the
    folder `checkpoints`. `given_model` is `own_model` as the user gave it, perhaps as a factory.
    `points` are those that the user trains some of the terms on.
    """

    study: Study
    seed: int = 0
    engine: str = "auto"
    own_model: Any = None
    stax: Any = None
    cut: float | None = None
    checkpoints: Path | None = None
    given_model: Any = None
    notes: tuple[str, ...] = ()
    points: Mapping[str, Any] | None = None
    examined: dict[str, Any] = dataclasses.field(default_factory=dict, init=False)
    solved: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False)  # second solvers

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"engine: expected one of {', '.join(ENGINES)}, not {self.engine!r}")
        if self.seed < 0:
            raise InputError(f"seed: it cannot be negative, as {self.seed} is")

    def changed(self, overrides: Mapping[str, Any]) -> "Experiment":
        return dataclasses.replace(self, study=load_study(self.study, overrides))

    def with_network(self, overrides: Mapping[str, Any]) -> "Experiment":
        """For `overrides` of the network alone."""
        other = self.changed(overrides)
        vars(other).update(self.without_network())
        return other

    def saving_in(self, folder: Path) -> "Experiment":
        """The same, with all that has been built so far."""
        same = copy.copy(self)
        vars(same)["checkpoints"] = folder
        return same

    def without_network(self) -> dict[str, Any]:
        """The parts that every network of this study has in common, by name."""
        names = (
            "problem",
            "test_points",
            "solution_term",
            "outputs",
            "solved",
            *["rows"] * self.problem.linear,
        )
        return {name: getattr(self, name) for name in names}

    def reseeded(self, seed: int) -> "Experiment":
        return dataclasses.replace(self, seed=seed, own_model=made(self.given_model, seed))

    @functools.cached_property
    def problem(self) -> Problem:
        s = self.study
        problem = Problem(
            s.domain,
            s.terms,
            s.fields,
            s.define,
            s.exact,
            s.unknowns,
            s.sampling_seed,
            s.ansatz,
            s.shapes,
            s.region,
        )
        require_sense(Plan(s.training, problem), s.network.periodic)
        return trained_at(problem, self.points) if self.points else problem

    @functools.cached_property
    def plan(self) -> Plan:
        return Plan(self.study.training, self.problem)

    @functools.cached_property
    def model(self) -> Model:
        given = self.study.network if self.own_model is None else self.own_model
        if isinstance(given, TrainedModel) and self.study.ansatz:  # which is then applied anew
            given = given.network
        return as_model(given, self.problem.box.bounds, len(self.study.fields), self.seed)

    @functools.cached_property
    def guarantees(self) -> tuple[Guarantee, ...]:
        """The conditions that the model meets whatever its parameters."""
        plain = self.own_model is None and not self.study.network.periodic
        return () if plain else tuple(guarantees(self.model, self.problem.region))

    @functools.cached_property
    def hard_constraints(self) -> HardConstraints:
        """The search for the other conditions that a user's own model has built in."""
        return HardConstraints(self.model, self.problem.region)

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The problem's spikes and jumps, each with the training points that lie on it."""
        return features(self.problem)

    @functools.cached_property
    def rows(self) -> Functionals:
        """The rows of K. Nonlinear terms are linearised about the initial network."""
        problem = self.problem
        return terms.linearise(
            problem.terms, None if problem.linear else self.model, problem.unknowns
        )[0]

    @functools.cached_property
    def base_rows(self) -> Functionals:
        """The rows under the base kernel: nonlinear terms are linearised `[about]` a solution."""
        problem = self.problem
        if problem.linear or not self.study.about:
            return self.rows
        if self.study.ansatz:
            raise InputError("about: it cannot be combined with an ansatz")
        rows = terms.linearise(problem.terms, problem.state(self.study.about), problem.unknowns)[0]
        with located("about"):
            require_finite(rows.atoms.coefficients, rows.atoms.points, problem.box.names)
        return rows

    @property
    def held_out_terms(self) -> list[terms.LossTerm]:
        return self.problem.held_out.terms

    @functools.cached_property
    def test_points(self) -> np.ndarray:
        return self.problem.test_points()

    @functools.cached_property
    def solution_term(self) -> terms.LossTerm:
        return self.problem.solution_term(self.test_points)

    @functools.cached_property
    def outputs(self) -> Functionals:
        """The rows that give the solution at the test points."""
        return self.solution_term.linearise()[0]

    @property
    def has_network(self) -> bool:
        """Whether there is a finite network, and not a `[kernel]` table or a `stax` model alone."""
        if self.own_model is not None or "network" in self.study.model_fields_set:
            return True
        if self.study.kernel is None:
            return self.stax is None
        return self.study.kernel.from_network

    @property
    def base_name(self) -> str:
        """The key of `base_kernel` among the spectra."""
        return "infinite" if self.study.kernel is None else "prior"

    def base_kernel(self) -> Kernel:
        """The `[kernel]` table's kernel, or else the infinite-width NTK."""
        if self.study.kernel is None:
            return self.infinite_kernel()
        self._require_linear()
        bounds, fields = self.problem.box.bounds, len(self.study.fields)
        network = self._wide_network() if self.study.kernel.from_network else None
        return prior_kernel(self.study.kernel, network, bounds, fields, self.engine, self.seed)

    def infinite_kernel(self) -> Kernel:
        self._require_linear()
        bounds, fields = self.problem.box.bounds, len(self.study.fields)
        network = self._wide_network()
        return infinite_kernel(network, bounds, fields, engine=self.engine, seed=self.seed)

    def _wide_network(self) -> Any:
        if self.own_model is not None and self.stax is None:
            raise NoKernelError(
                "your own model has no infinite-width kernel, unless you give its stax twin"
            )
        return self.study.network if self.stax is None else self.stax

    @functools.cached_property
    def finite_kernel(self) -> FiniteKernel:
        if not self.has_network:
            raise InputError(
                "network: the study has a kernel but no [network], so no finite-width kernel"
            )
        return finite_kernel(self.model, len(self.study.domain))

    @functools.cached_property
    def start(self) -> Checkpoint:
        objective = Objective.of(self.finite_kernel, self.problem.terms)
        return Checkpoint(0, (self.model.params, self.problem.unknowns), objective)

    def network_smoothness(self) -> Smoothness:
        return network_smoothness(self.study.network.nonlinearity, "ntk")

    def roughness(self, strict: bool) -> str | None:
        """Why the network is too rough. Unless `strict`, a slope almost everywhere will do."""
        smooth, order = self.network_smoothness(), self.rows.order
        words = f"The operators have order {order}, and {smooth.name} is only {smooth.describe()}."
        return words if order > smooth.order + (not strict) else None

    @functools.cached_property
    def validity(self) -> dict[str, Any]:
        """The theorem's verdict on the base kernel."""
        assumed = any(callable(term.equation) for term in self.study.terms.values())
        try:
            return validity(self.base_kernel(), self.rows, assumed)
        except NoKernelError as error:
            if self.own_model is None and self.stax is None and self.study.kernel is None:
                units = f"the NTK of a network of {self.study.network.nonlinearity} units"
                smooth = dataclasses.replace(self.network_smoothness(), name=units)
                return validity(smooth, self.rows, assumed)
            reason = f"Not guaranteed: {error}. A finite network's J Jᵀ is positive semi-definite."
            return {"guaranteed": False, "reason": reason, "order": self.rows.order}

    @functools.cached_property
    def zeros(self) -> dict[str, int]:
        return zeros_by_cause(self.rows, self.problem.sites)

    def require_room(self, copies: int) -> None:
        """Refuse work that would hold more `copies` of the whole of K than fit in memory."""
        rows = sum(len(term) * (1 + term.paired) for term in self.problem.terms)
        fitting = f"use at most {routes.dense_rows(copies):,} rows"
        needed = copies * float_type().itemsize * rows**2
        require_memory(needed, f"terms: K on {rows:,} rows", fitting)

    def require_room_to_train(self) -> None:
        for place, table in self.study.training.stages.items() if self.has_network else ():
            self.require_room_for(table.method, table, place)

    def require_room_for(self, method: Any, table: StageTable, place: str) -> None:
        """Refuse an optimiser whose matrix would not fit in memory, on the rows of this stage."""
        if copies := method.kernel_copies:
            rows, parameters = self.plan.rows_in_a_step(table), self.model.size
            require_memory(
                copies * float_type().itemsize * side(rows, parameters) ** 2,
                f"{place}.optimizer: {method.label} on {rows:,} rows and {parameters:,} parameters",
                f"use at most {routes.dense_rows(copies):,} of either, as {place}.batch can",
            )

    def matrix(self, kernel: Kernel) -> Float[np.ndarray, "rows rows"]:
        """K, refused beforehand if assembling it would not fit in memory."""
        self.require_room(copies=4)
        return np.asarray(kernel.matrix(self._rows_under(kernel)))

    @property
    def tolerance(self) -> float:
        """Of a low-rank factor. A predicted residual is off by about steps · tolerance."""
        return self.cut or min(1e-8, 1e-4 / max(self.study.training.total, 1))

    def gram(self, kernel: Kernel) -> routes.Gram:
        """K by the route that suits its size. Asking for a `cut` favours a factor."""
        blocks = list(terms.blocks(self.problem.terms).values())
        small = routes.DENSE_ROWS // (2 if self.cut else 1)
        return routes.gram(kernel, self._rows_under(kernel), blocks, self.tolerance, small)

    @functools.cached_property
    def initial_gram(self) -> routes.Gram:
        return self.gram(self.finite_kernel)

    def _rows_under(self, kernel: Kernel) -> Functionals:
        return self.rows if isinstance(kernel, FiniteKernel) else self.base_rows

    def header(self, job: str) -> Record:
        """What every summary starts with: enough to run the job again."""
        unused = self.study.network.unused_keys()
        notes = [f"network.{key} has no effect on this kind of network." for key in unused]
        for table in self.study.training.stages.values():
            if table.method.finds_its_steps and (table.decay != 1 or table.learning_rate != "auto"):
                notes += [f"{table.name} finds its own steps, without learning_rate or decay."]
        if self.study.about and not self.problem.linear:
            notes.append(
                "Nonlinear terms have no fixed infinite-width limit. The kernel shown for it is "
                "linearised about the solution in [about]."
            )
        return Record(
            format=FORMAT,
            job=job,
            numerics=NUMERICS,
            arrays_checksum=None,
            study=self.study.model_dump(),
            seed=self.seed,
            precision=float_type().name,
            device=jax.local_devices()[0].device_kind,
            versions={name: _version(name) for name in _VERSIONED},
            own_model=self.own_model is not None,
            has_network=self.has_network,
            rows={term.name: len(term) for term in self.problem.terms},
            notes=[*notes, *self.notes, *self.problem.notes],
        )

    def _require_linear(self) -> None:
        names = [term.name for term in self.problem.terms if not term.pointwise.linear]
        if names and not self.study.about:
            raise NoKernelError(
                f"terms.{names[0]} is not linear in the fields alone, so its kernel depends on the "
                "network's state and has no fixed infinite-width limit; the finite-width kernel "
                "(--finite) is linearised about the initial network, and an [about] table with a "
                "formula for each field gives this one, linearised about that solution"
            )
