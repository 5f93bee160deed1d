"""The `solve` job: the base kernel's Gaussian process, conditioned on every term."""

import numpy as np

from pinntk.error.exact import solution_error
from pinntk.errors import InputError, located
from pinntk.gp import induced
from pinntk.gp.gaussian_process import COPIES, GaussianProcess, Observed, observed
from pinntk.gp.hyperparameters import fit, hyperparameters
from pinntk.gp.jitter import relax
from pinntk.gp.means import read_mean
from pinntk.jobs.figure_data import problem_parts
from pinntk.jobs.posterior import Posterior
from pinntk.jobs.record import header, with_problem
from pinntk.linalg.low_rank import LowRank
from pinntk.problem.problem import Problem
from pinntk.problem.terms import blocks, linearise, row_weights
from pinntk.results.record import Error, Record
from pinntk.spectra import routes
from pinntk.study.experiment import Experiment
from pinntk.util.memory import memory_budget
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import FEW, seldom
from pinntk.util.sampling import spread_rows

_SAMPLES = 4
_MOST_SAMPLED_ROWS = 2000
_MOST_FITTED_ROWS = 700  # of one term, in a large problem
_RELAXED_MISFIT = 1e-4
_NOTED_MISFIT = 1e-2


@seldom(FEW)
def solve_study(experiment: Experiment) -> tuple[Record, Posterior]:
    """The record and the posterior of a study. Without a `[kernel]` the prior is its NTK."""
    problem, prior = experiment.problem, experiment.study.kernel
    parts = problem_parts(experiment)
    exact = parts.arrays.get("solution_exact")
    process, data = _prior(experiment)
    record = with_problem(header(experiment, "solve"), parts).changed(
        validity=experiment.validity, fit=None
    )
    if prior is not None and prior.fit:
        process, record = _fitted(experiment, process, data, record)
    process, record, is_dense = _conditioned(problem, process, data, record)
    process, record = _settled(problem, process, record, is_dense)

    outputs = experiment.outputs
    shape = len(problem.fields), len(experiment.test_points)
    mean, variance = (np.asarray(part).reshape(shape) for part in process.marginals(outputs))
    deviation = np.sqrt(variance)
    arrays = {"mean": mean, "standard_deviation": deviation}
    if len(problem.box.names) == 1 and len(outputs) <= _MOST_SAMPLED_ROWS:
        draws = process.samples(outputs, _SAMPLES, experiment.seed)
        arrays["samples"] = np.reshape(np.asarray(draws), (_SAMPLES, *shape))
    record = record.adding(
        arrays,
        engine=process.kernel.engine,
        hyperparameters=hyperparameters(process.kernel),
        log_marginal_likelihood=process.log_marginal_likelihood(),
        largest_standard_deviation=dict(zip(problem.fields, deviation.max(axis=1), strict=True)),
        error=None if exact is None else _error(problem, mean, deviation, exact),
    )
    return record, Posterior(process, problem.space, float_type().name, memory_budget())


def _prior(experiment: Experiment) -> tuple[GaussianProcess, Observed]:
    """The prior process, and the terms as its observations. A nonlinear term is refused."""
    problem, prior = experiment.problem, experiment.study.kernel
    if experiment.study.ansatz:
        raise InputError("ansatz: a Gaussian process meets its terms exactly; state it as a term")
    for term in problem.terms:
        if not term.pointwise.linear:
            raise InputError(
                f"terms.{term.name}: a Gaussian process needs terms that are linear in the fields "
                "and free of [unknowns]; an unknown source can be one more field, and `analyse` "
                "trains a network on a nonlinear problem"
            )
    with located("kernel.mean"):
        mean = None if prior is None else read_mean(prior.mean, problem.scope)
    rows, targets = linearise(problem.terms)
    noise = np.concatenate([np.full(len(t), problem.stated[t.name].noise) for t in problem.terms])
    return GaussianProcess(experiment.base_kernel(), mean), observed(rows, targets, noise)


def _fitted(
    experiment: Experiment, process: GaussianProcess, data: Observed, record: Record
) -> tuple[GaussianProcess, Record]:
    """The prior with its hyperparameters fitted, to a sample of the rows if they are many."""
    prior = experiment.study.kernel
    assert prior is not None
    kept = np.arange(len(data.rows))
    if len(kept) > routes.DENSE_ROWS:
        kept = spread_rows(blocks(experiment.problem.terms), _MOST_FITTED_ROWS)[0]
        record = record.adding(notes=[f"The fit used a sample of {len(kept):,} rows."])
    start = process.condition(data.rows.take(kept), data.values[kept], data.noise[kept])
    fitted = fit(start, prior.steps, prior.rate)
    facts = {
        "steps": len(fitted.history) - 1,
        "rate": prior.rate,
        "rows": len(kept),
        "start": hyperparameters(start.kernel),
        "start_log_marginal_likelihood": start.log_marginal_likelihood(),
        "noise_floor": fitted.floor,
    }
    stopped = (
        f"The fit stopped at step {len(fitted.history)}, where the likelihood was not finite, and "
        "kept the best before it; try a smaller kernel.rate, or some noise."
    )
    notes = [stopped] if len(fitted.history) <= prior.steps else []
    record = record.adding({"fit_history": fitted.history}, notes, fit=facts)
    return GaussianProcess(fitted.posterior.kernel, process.prior_mean), record


def _conditioned(
    problem: Problem, prior: GaussianProcess, data: Observed, record: Record
) -> tuple[GaussianProcess, Record, bool]:
    """The posterior, by the route that suits its size, and whether that is the dense one."""
    places = list(blocks(problem.terms).values())
    gram = routes.low_rank(prior.kernel, data.rows, places, induced.TOLERANCE, copies=COPIES)
    if gram is None or not isinstance(gram.matrix, LowRank):
        record = record.changed(route="dense", factor_rank=None, trace_error=None)
        return prior.condition(data.rows, data.values, data.noise), record, True
    found = gram.matrix
    shares = [found.block(at).error_bound / (found.diagonal[at].sum() or 1) for at in places]
    record = record.changed(
        route=gram.route, factor_rank=len(found.factor), trace_error=max(shares)
    )
    return induced.induced(gram, prior.prior_mean, data), record, False


def _residuals(problem: Problem, process: GaussianProcess) -> dict[str, float]:
    """The mean's root-mean-square residual in each term."""
    residuals = np.asarray(process.residuals(), float)
    return {n: np.sqrt(np.mean(residuals[at] ** 2)) for n, at in blocks(problem.terms).items()}


def _missed(
    problem: Problem, process: GaussianProcess, residuals: dict[str, float], share: float
) -> list[str]:
    """The terms whose residual is beyond their noise and `share` of the largest right side."""
    assert process.data is not None
    slack = share * np.abs(process.data.values).max()
    return [n for n, size in residuals.items() if size > 3 * problem.stated[n].noise + slack > 0]


def _settled(
    problem: Problem, process: GaussianProcess, record: Record, dense: bool
) -> tuple[GaussianProcess, Record]:
    """The posterior, with more jitter if it cannot meet its terms, and its record."""
    terms = blocks(problem.terms)
    residuals = _residuals(problem, process)
    relaxed = bool(
        dense and process.jitter and _missed(problem, process, residuals, _RELAXED_MISFIT)
    )
    if relaxed:
        process = relax(process, list(terms.values()), row_weights(problem.terms))
        residuals = _residuals(problem, process)
    jitter = np.broadcast_to(process.jitter, sum(map(len, problem.terms)))
    notes = [
        f"The mean misses terms.{name} by {residuals[name]:.2g} (root mean square), beyond its "
        f"noise, so the uncertainty may be too small. Either the terms contradict each other, or "
        f"the kernel is too smooth for them in {float_type()}: try a Matérn kernel, a shorter "
        "length scale or more noise."
        for name in _missed(problem, process, residuals, _NOTED_MISFIT)
    ]
    by_term = {name: jitter[at].max() for name, at in terms.items()}
    record = record.changed(jitter=jitter.max(), jitter_by_term=by_term, relaxed=relaxed)
    return process, record.adding(notes=notes, residuals=residuals)


def _error(problem: Problem, mean: np.ndarray, deviation: np.ndarray, exact: np.ndarray) -> Error:
    known = np.isfinite(exact).all(axis=1)
    by_field = {problem.fields[i]: solution_error(mean[i], exact[i]) for i in np.flatnonzero(known)}
    covered = np.abs(mean - exact)[known] <= 2 * deviation[known]
    return Error(**solution_error(mean, exact), within_2_sigma=covered.mean(), fields=by_field)
