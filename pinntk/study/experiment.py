"""A study made ready to compute: its rows, its model and its kernels."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from pinntk.error.built_in import BuiltIn
from pinntk.error.reference import Reference, Solutions
from pinntk.errors import InputError, NoKernelError, located
from pinntk.kernels.base import Kernel, Smoothness, network_smoothness
from pinntk.kernels.blocks import on_each_piece
from pinntk.kernels.finite import FiniteKernel, finite_kernel
from pinntk.kernels.infinite import ENGINES, infinite_kernel
from pinntk.kernels.priors import prior_kernel
from pinntk.networks.model import Model, as_model, made
from pinntk.networks.network_set import NetworkSet
from pinntk.networks.trained import TrainedModel
from pinntk.operators.functionals import Functionals
from pinntk.operators.functions import require_finite
from pinntk.operators.jumps import JumpError
from pinntk.problem import terms
from pinntk.problem.eigenproblem import normalisation
from pinntk.problem.problem import Problem
from pinntk.problem.singularities import Feature, features
from pinntk.spectra import routes
from pinntk.spectra.validity import validity, zeros_by_cause
from pinntk.study.initial_kernels import InitialKernels
from pinntk.study.load import load_study
from pinntk.study.lowest_start import near_the_lowest_state
from pinntk.study.materials import materials_of
from pinntk.study.schema import Study
from pinntk.training.objective import Objective
from pinntk.training.plan import Plan
from pinntk.training.refusals import require_room, require_sense
from pinntk.training.run import Checkpoint
from pinntk.util.devices import is_repeated, placed
from pinntk.util.memory import require_memory
from pinntk.util.precision import float_type

# The keys of a study that state its differential equation, apart from its terms and its unknowns.
_EQUATION_KEYS = (
    "domain",
    "parameters",
    "fields",
    "complex",
    "define",
    "exact",
    "ansatz",
    "shapes",
    "region",
    "parts",
    "lowest",
    "sampling_seed",
)
_SMALL_ROWS = 256  # up to which the calls take about as long as the arithmetic


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A study that is ready to compute, with one network: its problem, its model and its kernels.

    It never changes. Its parts are built on first use, in the precision then in force. To vary it,
    call `replace`, which keeps the parts that the change does not touch.

    Attributes:
        own_model: the user's model, which stands in for the study's network at finite width.
        stax: the user's `stax` model, which stands in for it at infinite width.
        cut: the share of the largest eigenvalue down to which spectra are listed.
        checkpoints: the folder in which training is saved.
        given_model: `own_model` as the user gave it, perhaps as a function of the seed.
        points: the points at which the user trains some of the terms, by term.
        unknowns: the present values of some of the unknowns, in place of their starting values.
        inherited: the reference of an earlier experiment on the same problem.
        solutions: what is already known of the same differential equation.
        sibling: one that differs only in its seed and its training, and has the same base kernel.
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
    unknowns: Mapping[str, float] | None = None
    inherited: Reference | None = None
    solutions: Solutions = dataclasses.field(default_factory=Solutions)
    sibling: "Experiment | None" = None

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"engine: expected one of {', '.join(ENGINES)}, not {self.engine!r}")
        if self.seed < 0:
            raise InputError(f"seed: it cannot be negative, as {self.seed} is")

    def replace(self, overrides: Mapping[str, Any] | None = None, **changes: Any) -> "Experiment":
        """Another experiment, with these dotted `overrides` of the study or changed attributes.

        A new `seed` also makes the user's model anew. This is the only place that decides what two
        experiments share.
        """
        if not overrides and list(changes) == ["checkpoints"]:  # so all that is built still holds
            same = copy.copy(self)
            object.__setattr__(same, "checkpoints", changes["checkpoints"])
            return same
        study = changes.pop("study", self.study)
        if overrides:
            study = load_study(study, overrides)
        if "seed" in changes and "own_model" not in changes:
            changes["own_model"] = made(self.given_model, changes["seed"])
        same_equation = _equation_of(study) == _equation_of(self.study)
        same_terms = (study.terms, study.unknowns) == (self.study.terms, self.study.unknowns)
        same_kernel = set(changes) <= {"seed", "own_model", "checkpoints"} and (
            study is self.study or _kernel_inputs(study) == _kernel_inputs(self.study)
        )
        return dataclasses.replace(
            self,
            study=study,
            inherited=self.reference if same_equation and same_terms else None,
            solutions=self.solutions if same_equation else Solutions(),
            sibling=(self.sibling or self) if same_kernel and self.base_kernel_is_fixed else None,
            **changes,
        )

    def about(self, model: Model) -> "Experiment":
        """This experiment, with the problem's `local` terms linearised about `model`."""
        if not (local := self.problem.local):
            return self
        near = {n: self.study.terms[n].changed(equation=eq.about(model)) for n, eq in local.items()}
        return self.replace(study=self.study.model_copy(update={"terms": self.study.terms | near}))

    @property
    def base_kernel_is_fixed(self) -> bool:
        """Whether the base kernel is the same for every seed.

        Random features draw their frequencies from the seed even at infinite width, and nonlinear
        terms are linearised about the initial network.
        """
        random = self.study.kernel is not None or self.study.network_set.limit_depends_on_seed
        return not random and self.problem.linear

    @functools.cached_property
    def reference(self) -> Reference:
        """The study's problem with its test points and known solutions, whatever the network."""
        if self.inherited is not None:
            return self.inherited
        try:
            return Reference(Problem.of(self.study), self.solutions)
        except JumpError as error:
            if materials := materials_of(self.study):
                error.args = (f"{error}. This study has those networks:\n\n{materials.text}",)
            raise

    @functools.cached_property
    def problem(self) -> Problem:
        """The problem at the points that are trained on, and at the present unknowns."""
        problem = self.reference.problem
        require_sense(Plan(self.study.training, problem), self.study.network_set)
        unknowns = self._initial[1] | dict(self.unknowns or {}) if problem.lowest else self.unknowns
        if self.points or unknowns:
            _ = problem.held_out  # computed first, so that the copies below share the stated one
        if self.points:
            problem = problem.trained_at(self.points)
        if unknowns:
            values = {name: placed(np.float64(value)) for name, value in unknowns.items()}
            problem = problem.with_unknowns(values)
        return problem

    def checked(self) -> "Experiment":
        """This experiment, once its problem has been built. A fault of the study raises here."""
        _ = self.problem
        return self

    @functools.cached_property
    def plan(self) -> Plan:
        return Plan(self.study.training, self.problem)

    @functools.cached_property
    def model(self) -> Model:
        """The network at its initial parameters: the user's own, or else the study's."""
        return self.checked()._initial[0]

    @functools.cached_property
    def _initial(self) -> tuple[Model, dict[str, float]]:
        """The initial network, with any unknowns that do not start where the study says."""
        problem = self.reference.problem
        given = self._described if self.own_model is None else self.own_model
        if isinstance(given, TrainedModel) and self.study.ansatz:  # which is then applied anew
            given = given.network
        model = as_model(given, problem.box.bounds, len(self.study.fields), self.seed)
        if problem.lowest is None:
            return model, {}
        normalisation(problem)  # which refuses a problem that has no lowest state
        if self.own_model is not None:
            return model, {}
        return near_the_lowest_state(self.reference, self._built_into(model))

    @property
    def _described(self) -> Any:
        return self.study.network_set.description(self.reference.problem.space.pieces)

    @functools.cached_property
    def built_in(self) -> BuiltIn:
        """The conditions that the model meets whatever its parameters."""
        return self._built_into(self.model)

    def _built_into(self, model: Model) -> BuiltIn:
        periodic, region = bool(self.study.network_set.periodic), self.reference.problem.region
        has_any = self.own_model is not None or bool(self.networks.blind_to(self.study.domain))
        return BuiltIn(model, region, has_any, periodic, bool(self.study.ansatz))

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The problem's spikes and jumps, each with the training points that lie on it."""
        return features(self.problem)

    @functools.cached_property
    def rows(self) -> Functionals:
        """The rows of K. Nonlinear terms are linearised about the initial network."""
        problem = self.problem
        if problem.linear and problem is self.reference.problem:
            return self.reference.linear_rows
        about = None if problem.linear else self.model
        return terms.linearise(problem.terms, about, problem.unknowns)[0]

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

    @property
    def test_points(self) -> np.ndarray:
        return self.reference.test_points

    @property
    def solution_term(self) -> terms.LossTerm:
        return self.reference.solution_term

    @property
    def outputs(self) -> Functionals:
        return self.reference.outputs

    @property
    def networks(self) -> NetworkSet:
        """The built-in networks in use: none, if the model is the user's own."""
        return self.study.network_set if self.own_model is None else NetworkSet({})

    @property
    def has_network(self) -> bool:
        """Whether there is a finite network, and not a `[kernel]` table or a `stax` model alone."""
        if self.own_model is not None or self.study.states_a_network:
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
        kernel = prior_kernel(self.study.kernel, network, bounds, fields, self.engine, self.seed)
        pieces = self.problem.space.pieces
        return on_each_piece(kernel, pieces, len(bounds)) if pieces and network is None else kernel

    def infinite_kernel(self) -> Kernel:
        """The NTK in the limit of infinite width. Raises `NoKernelError` if there is none."""
        self._require_linear()
        bounds, fields = self.problem.box.bounds, len(self.study.fields)
        network = self._wide_network()
        return infinite_kernel(network, bounds, fields, engine=self.engine, seed=self.seed)

    def _wide_network(self) -> Any:
        if self.own_model is not None and self.stax is None:
            raise NoKernelError(
                "your own model has no infinite-width kernel, unless you give its stax twin"
            )
        return self._described if self.stax is None else self.stax

    @functools.cached_property
    def finite_kernel(self) -> FiniteKernel:
        """The NTK of the initial network at its own, finite width."""
        if not self.has_network:
            raise InputError(
                "network: the study has a kernel but no [network], so no finite-width kernel"
            )
        return finite_kernel(self.model, len(self.study.domain))

    @functools.cached_property
    def start(self) -> Checkpoint:
        """The checkpoint from which training starts."""
        objective = Objective.of(self.finite_kernel, self.problem.terms)
        return Checkpoint(0, (self.model.params, self.problem.unknowns), objective)

    @functools.cached_property
    def _roughest(self) -> tuple[str, int]:
        """The activation with the fewest derivatives to spare, and the order asked of it."""
        atoms, networks = self.rows.atoms, self.study.network_set
        if len(networks.tables) == 1:
            return networks.roughest([atoms.order] * len(self.study.fields))
        is_used = np.asarray(atoms.coefficients).any(axis=0)
        return networks.roughest((is_used * np.sum(atoms.indices, axis=1)).max(axis=1).tolist())

    def network_smoothness(self) -> Smoothness:
        return network_smoothness(self._roughest[0], "ntk")

    def roughness(self, strict: bool) -> str | None:
        """Why the network is too rough. Unless `strict`, a slope almost everywhere will do."""
        smooth, order = self.network_smoothness(), self._roughest[1]
        words = f"The operators have order {order}, and {smooth.name} is only {smooth.describe()}."
        allowed = smooth.order if strict else smooth.order + 1
        return words if order > allowed else None

    @functools.cached_property
    def validity(self) -> dict[str, Any]:
        """Whether the base kernel is smooth enough for K to be positive semi-definite, and why."""
        if self.sibling is not None:
            return self.sibling.validity
        assumed = any(callable(term.equation) for term in self.study.terms.values())
        try:
            return validity(self.base_kernel(), self.rows, assumed)
        except NoKernelError as error:
            if self.own_model is None and self.stax is None and self.study.kernel is None:
                units = f"the NTK of a network of {self._roughest[0]} units"
                smooth = dataclasses.replace(self.network_smoothness(), name=units)
                return validity(smooth, self.rows, assumed)
            reason = f"Not guaranteed: {error}. A finite network's J Jᵀ is positive semi-definite."
            return {"guaranteed": False, "reason": reason, "order": self.rows.order}

    @functools.cached_property
    def zeros(self) -> dict[str, int]:
        """The eigenvalues of K that are zero by the structure of its rows, counted by cause."""
        if self.sibling is not None:
            return self.sibling.zeros
        return zeros_by_cause(self.rows, self.problem.sites)

    def is_small_among_many(self, copies: int = 0) -> bool:
        """Whether it pays to compute many blocks in one call, and more `copies` of K fit."""
        most = min(_SMALL_ROWS, routes.dense_rows(routes.DENSE_COPIES + copies))
        return is_repeated() and sum(term.atom_count for term in self.problem.terms) <= most

    def require_room(self, copies: int) -> None:
        """Refuse work that would hold more `copies` of the whole of K than fit in memory."""
        rows = sum(min(term.atom_count, 2 * len(term)) for term in self.problem.terms)
        fitting = f"use at most {routes.dense_rows(copies):,} rows"
        needed = copies * float_type().itemsize * rows**2
        require_memory(needed, f"terms: K on {rows:,} rows", fitting)

    def require_room_to_train(self) -> None:
        """Refuse a training whose optimiser would not fit in memory in any of its stages."""
        if not self.has_network:
            return
        for place, table in self.study.training.stages.items():
            require_room(table.method, self.plan.rows_in_a_step(table), self.model.size, place)

    def matrix(self, kernel: Kernel) -> Float[np.ndarray, "rows rows"]:
        """The matrix K of a kernel on all rows. It is refused if it would not fit in memory."""
        self.require_room(copies=4)
        return np.asarray(kernel.matrix(self._rows_under(kernel)))

    @property
    def tolerance(self) -> float:
        """The tolerance of a low-rank K. A predicted residual is off by steps × tolerance."""
        return self.cut or _tolerance(self.study)

    def gram(self, kernel: Kernel) -> routes.Gram:
        """The matrix K, whole or as a factor as suits its size. A `cut` favours a factor."""
        blocks = list(terms.blocks(self.problem.terms).values())
        small = routes.DENSE_ROWS // (2 if self.cut else 1)
        return routes.gram(kernel, self._rows_under(kernel), blocks, self.tolerance, small)

    @functools.cached_property
    def kernels(self) -> InitialKernels:
        """The kernels before training, with their spectra."""
        return InitialKernels(self, self.sibling.kernels if self.sibling else None)

    def _rows_under(self, kernel: Kernel) -> Functionals:
        return self.rows if isinstance(kernel, FiniteKernel) else self.base_rows

    def _require_linear(self) -> None:
        names = [term.name for term in self.problem.terms if not term.pointwise.linear]
        if names and not self.study.about:
            raise NoKernelError(
                f"terms.{names[0]} is not linear in the fields alone, so its kernel depends on the "
                "network's state and has no fixed infinite-width limit; the finite-width kernel "
                "(--finite) is linearised about the initial network, and an [about] table with a "
                "formula for each field gives this one, linearised about that solution"
            )


def _tolerance(study: Study) -> float:
    return min(1e-8, 1e-4 / max(study.training.total, 1))


def _kernel_inputs(study: Study) -> list[Any]:
    """All of a study that its base kernel depends on. Its training sets only the tolerance."""
    return [list(study.terms), dict(study) | {"training": _tolerance(study)}]


def _equation_of(study: Study) -> list[Any]:
    """All of a study that its solution depends on. Weights and numbers of points are left out."""
    stated = {}
    for name, term in study.terms.items():
        drawn = {} if term.has_own_points else {"points": None, "sampling": None}
        stated[name] = dict(term) | drawn | {"weight": None, "batch": None}
    return [
        list(stated.items()),
        list(study.unknowns),
        *(getattr(study, k) for k in _EQUATION_KEYS),
    ]
