"""What a training costs, counted from its sizes, so that equal studies get equal steps anywhere."""

import math

from pinntk.operators.indices import lower_set
from pinntk.studies.setup import Setup
from pinntk.training.description import StageTable
from pinntk.training.optimizers.gauss_newton import side

# Operations in a second on two CPU cores: in a gradient, and in large products.
_GRADIENT, _PRODUCTS = 2.5e10, 5e10
_STEP = 1e-4  # seconds that any step takes


def seconds(setup: Setup) -> float:
    settings = setup.study.training
    return settings.windows * sum(
        t.steps * step_seconds(setup, t) for t in settings.stages.values()
    )


def step_seconds(setup: Setup, table: StageTable) -> float:
    sizes, parameters = setup.plan.batches(table), setup.model.size
    streams = {
        term.name: min(len(lower_set(term.pointwise.indices)), 2 + len(setup.study.domain) * 2)
        * sizes.get(term.name, term.count)
        for term in setup.problem.terms
    }
    gradient = 6 * parameters * sum(streams.values()) / _GRADIENT + _STEP
    if not table.method.kernel_copies:
        own = table.method(1.0).work(setup.start.state) * 20 / _GRADIENT
        return gradient * (3 if table.method.finds_its_steps else 1) + own
    rows = setup.plan.rows_in_a_step(table)
    factored = side(rows, parameters)
    across = parameters if factored < rows else min(parameters, 30 * math.isqrt(parameters))
    return 8 * gradient + (2 * rows * factored * across + factored**3 / 3) / _PRODUCTS


def scaled(setup: Setup, factor: float, last_only: bool = False) -> Setup:
    """With `factor` times the steps."""
    stages = list(setup.study.training.stages.items())[-1 if last_only else 0 :]
    changes = {f"{place}.steps": math.ceil(factor * table.steps) for place, table in stages}
    changes |= {f"{place}.warmup": int(factor * t.warmup) for place, t in stages if t.warmup}
    return setup.changed(changes)


def within(setup: Setup, allowed: float) -> Setup:
    """With its steps halved until they cost no more seconds than those."""
    over = seconds(setup) / allowed
    return scaled(setup, 0.5 ** math.ceil(math.log2(over))) if over > 1 else setup
