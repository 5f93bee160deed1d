"""One run of `compare`: what each kernel predicts for training at its own stable step.

The prediction is gradient flow under the frozen kernel, for as long as the step budget is worth at
a step of 1 / (largest rate). It starts from a network that gives zero, the mean of all draws, so a
kernel and any multiple of it predict the same. A nonlinear problem is linear only near the initial
network, and starts there.
"""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pinntk.diagnosis.inspection import at_start, solution_error
from pinntk.errors import NoKernelError
from pinntk.forecasts.frozen import flow_time
from pinntk.problems.terms import LossTerm, linearise
from pinntk.resources import float_type
from pinntk.results.record import Record
from pinntk.results.values import BAND_EDGES
from pinntk.spectra.dynamics import Dynamics
from pinntk.studies.examining import Examined, described, examine
from pinntk.studies.setup import Setup
from pinntk.training import loop
from pinntk.training.description import Training
from pinntk.training.run import Stage

_TIMES = 30
_MOST_JUDGED_ROWS = 1024  # of one term; the first points of a Sobol sequence are even enough
_FITTED_DOWN_TO = 1e-10  # of the largest rate


class _State(NamedTuple):
    """A network's values on the training rows and on the judge's."""

    trained: np.ndarray
    judged: np.ndarray


class _Frozen(NamedTuple):
    """A kernel's modes, and its block from the judge's rows to the training rows."""

    modes: Dynamics
    cross: Any

    def judged_after(self, start: _State, times: np.ndarray) -> np.ndarray:
        return start.judged + self.modes.change(self.cross, start.trained, times)


class _Judge:
    """The held-out terms, which `sampling_seed` does not move, and the solution if it is known.

    They are one batch of rows, so that each kernel compiles once for them.
    """

    def __init__(self, setup: Setup) -> None:
        problem, unseeded = setup.problem, setup.study.model_copy(update={"sampling_seed": 0})
        self.terms = list((Setup(unseeded) if setup.study.sampling_seed else setup).held_out_terms)
        kept = [_some_rows(t, problem.stated[t.name].has_own_points) for t in self.terms]
        self.names, self.ends = list(problem.stated), np.cumsum([len(rows) for rows in kept])
        self.exact = problem.exact(setup.test_points)
        if self.exact is not None:
            self.terms.append(setup.solution_term)
            kept.append(_some_rows(setup.solution_term, ordered=True))
            self.exact = self.exact.ravel()[kept[-1]]
        starts = np.cumsum([0, *map(len, self.terms)])
        self.kept = np.concatenate(
            [start + rows for start, rows in zip(starts, kept, strict=False)]
        )
        about = None if problem.linear else setup.model
        self.rows = linearise(self.terms, about, problem.unknowns)[0].take(self.kept)
        self.zero = self._state(setup, lambda terms: [-linearise(terms, None, problem.unknowns)[1]])

    def initial(self, setup: Setup) -> _State:
        return self._state(setup, at_start(setup).residuals)

    def _state(self, setup: Setup, residuals: Callable[[list[LossTerm]], list[Any]]) -> _State:
        trained, judged = (
            np.concatenate(residuals(terms), dtype=np.float64)
            for terms in (setup.problem.terms, self.terms)
        )
        return _State(trained, judged[self.kept])

    def frozen(self, examined: dict[str, Examined]) -> dict[str, _Frozen]:
        return {name: _Frozen(e.dynamics, e.gram.cross(self.rows)) for name, e in examined.items()}

    def mean_squares(self, judged: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(judged, self.ends, axis=-1)
        return {name: np.mean(r**2, axis=-1) for name, r in zip(self.names, parts, strict=False)}

    def error(self, judged: np.ndarray) -> float | None:
        if self.exact is None:
            return None
        return solution_error(judged[self.ends[-1] :], self.exact)["relative_l2"]


def _some_rows(term: LossTerm, ordered: bool) -> np.ndarray:
    """Every equation at some of the points: the first, or a random choice if they are `ordered`."""
    equations = term.pointwise.equations
    count = len(term) // equations
    points = np.arange(min(count, max(_MOST_JUDGED_ROWS // equations, 64)))
    if ordered:
        points = np.sort(np.random.default_rng(0).permutation(count)[points])
    return (count * np.arange(equations)[:, None] + points).ravel()


def forecast(stated: Setup, shared: dict[str, Any]) -> Record:
    """A `spectrum` result with a `forecast`. `shared` holds the work of the same base kernel."""
    problem, setup = stated.problem, _weighted(stated)
    shared = shared if setup is stated else {}
    # A kernel linearised about a stated solution says nothing of training from a random start.
    base, finite = [setup.base_name] * problem.linear, ["finite"] * setup.has_network
    if "judge" not in shared:
        shared["judge"] = _Judge(setup)
        shared["kernels"] = shared["judge"].frozen(examine(setup, base))
    judge, record = shared["judge"], described(setup, "spectrum", base + finite)
    if not (kernels := shared["kernels"] | judge.frozen(examine(setup, finite))):
        raise NoKernelError(["a nonlinear problem needs a [network]", *record.missing.values()][-1])

    zero, initial = judge.zero, judge.initial(setup) if setup.has_network else None
    start = zero if initial is None or (problem.linear and zero.trained.any()) else initial
    reference = judge.mean_squares(zero.judged)
    if not 0 < sum(reference.values()) < np.inf:
        reference = judge.mean_squares(start.judged)
    built_in = setup.has_network and setup.own_model is None
    fault = built_in and setup.roughness(strict=False)
    found = {
        "start": "zero" if start is zero else "initial network",
        "weights": {term.name: term.weight for term in problem.terms},
        "reference": reference,
        "points": zlib.crc32(b"".join(np.asarray(t.points).tobytes() for t in problem.terms)),
        "listed_points": problem.held_out.tied,
        "width": setup.study.network.width if built_in else None,
        "objection": f"{fault} The loss cannot see its kinks." if fault else None,
        "kernels": {
            name: _predicted(setup.study.training, judge, kernel, start, initial)
            for name, kernel in kernels.items()
        },
    }
    return record.adding(
        notes=problem.held_out.notes, study=stated.study.model_dump(), forecast=found
    )


def _weighted(setup: Setup) -> Setup:
    """`setup` with the factors that `training.weighting` gives the terms at the start."""
    if not (setup.study.training.weights and setup.has_network):
        return setup
    factors = setup.study.training.factors(setup.start.objective, setup.start.state)
    pairs = zip(setup.problem.terms, factors, strict=True)
    return setup.changed({f"terms.{t.name}.weight": float(t.weight * f) for t, f in pairs})


def _predicted(
    settings: Training, judge: _Judge, kernel: _Frozen, start: _State, initial: _State | None
) -> dict[str, Any]:
    modes, steps = kernel.modes, loop.stops(settings.steps, _TIMES)
    times = np.array([flow_time(Stage(settings.method(), n), modes.rates[0]) for n in steps])
    times *= 1 if settings.method.finds_its_steps else settings.mean_decay_from(0)
    judged, from_network = kernel.judged_after(start, times), None
    if initial is not None:
        from_network = judge.mean_squares(kernel.judged_after(initial, times[-1:]))
    relative = modes.rates / (modes.rates[0] or np.nan)
    relative = relative[relative > 16 * np.finfo(float_type()).eps]
    return {
        "largest_rate": modes.rates[0],
        "relative_rates": relative,
        **decay(relative),
        "target_by_band": _target_by_band(modes, relative, start.trained),
        "steps": steps,
        "held_out": judge.mean_squares(judged),
        "held_out_from_network": from_network,
        "error": judge.error(judged[-1]),
    }


def decay(relative_rates: np.ndarray) -> dict[str, float]:
    """Least-squares fits of the k-th rate, in logarithms, to k⁻ᵖ and to 10⁻ᶜᵏ."""
    logs = np.log10(relative_rates[relative_rates > _FITTED_DOWN_TO])
    k = np.arange(1, len(logs) + 1)
    fits = {"decay_exponent": np.log10(k), "decades_per_mode": k}
    return {key: -np.polyfit(x, logs, 1)[0] if len(k) > 1 else np.nan for key, x in fits.items()}


def _target_by_band(modes: Dynamics, relative: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The last band also has what lies under the noise floor, or outside the known modes."""
    loss = np.sum((modes.root_weights * residuals) ** 2) or np.nan
    shares = modes.components(residuals)[: len(relative)] ** 2 / loss
    bands = np.bincount(np.digitize(relative, BAND_EDGES), shares, len(BAND_EDGES) + 1)[:-1]
    return np.append(bands, np.maximum(1 - bands.sum(), 0))
