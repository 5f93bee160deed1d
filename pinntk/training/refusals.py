"""Checks that refuse a method of training that cannot suit a problem, before any work is done."""

import bisect

from pinntk.errors import InputError
from pinntk.networks.network_set import NetworkSet
from pinntk.training.controls.continuation import highest_derivatives
from pinntk.training.description import StageTable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.plan import Plan
from pinntk.util.memory import memory_budget, require_memory

_NO_TIME = "it follows time, and the domain has no coordinate named t"
_NO_EQUATION = "no term is a differential equation inside the domain"


def require_room(method: type[Optimizer], rows: int, parameters: int, place: str) -> None:
    """Refuse an optimiser whose matrix would not fit in memory. `place` is its stage's key."""
    needed, budget = method.memory_bytes(rows, parameters), memory_budget()
    if needed <= budget:
        return
    sizes = range(1, max(rows, parameters) + 1)
    most = bisect.bisect_right(sizes, budget, key=lambda n: method.memory_bytes(n, n))
    if method.memory_bytes(most, parameters) <= budget:
        remedy = f"use at most {most:,} rows, as {place}.batch can"
    else:
        remedy = f"use at most {most:,} parameters"
    work = f"{place}.optimizer: {method.label} on {rows:,} rows and {parameters:,} parameters"
    require_memory(needed, work, remedy)


def require_sense(plan: Plan, networks: NetworkSet) -> None:
    """Refuse a plan that does not suit its problem, or its `networks`.

    Each check below returns the fault in words, or None.
    """
    for place, table in plan.settings.stages.items():
        for key, check in (("causal", _causal), ("pseudo_time", _pseudo), ("adaptive", _adaptive)):
            fault = check(plan, table) if getattr(table, key) else None
            if fault:
                raise InputError(f"{place}.{key}: {fault}")
        if table.continuation != 1 and not highest_derivatives(plan.roles):
            raise InputError(
                f"{place}.continuation: no equation is of second order or more in space"
            )
        if table.method.needs_a_steady_loss and plan.batches(table):
            raise InputError(
                f"terms.{next(iter(plan.batches(table)))}.batch: {table.method.label} needs the "
                "same loss from one step to the next"
            )
    if plan.settings.windows > 1:
        if fault := _windows(plan, networks):
            raise InputError(f"training.windows: {fault}")
        own = [name for name in plan.roles.equations if plan.problem.stated[name].has_own_points]
        for window in range(plan.settings.windows):
            for name in own:  # which raises if the window has none of its points
                plan.draws(window).term(name)


def _causal(plan: Plan, table: StageTable) -> str | None:
    if plan.problem.box.time is None:
        return _NO_TIME
    if not plan.roles.equations:
        return _NO_EQUATION
    if not any(order for _, order in plan.roles.time_orders(plan.roles.equations)):
        return "no equation has a derivative in t, so no time depends on an earlier one"
    return None


def _pseudo(plan: Plan, table: StageTable) -> str | None:
    if not plan.roles.equations:
        return _NO_EQUATION
    for name in plan.roles.equations:
        if plan.problem.stated[name].has_own_points and name not in plan.batches(table):
            return (
                f"it needs new points in every step, and terms.{name} has your own; state a batch "
                "that is smaller than their number"
            )
    return None


def _adaptive(plan: Plan, table: StageTable) -> str | None:
    if plan.roles.drawn(plan.roles.interior):
        return None
    return "it draws new points, and no term inside the domain has a count of points"


def _windows(plan: Plan, networks: NetworkSet) -> str | None:
    problem, roles = plan.problem, plan.roles
    if problem.box.time is None:
        return _NO_TIME
    if "t" in networks.periodic or any(term.periodic == "t" for term in problem.stated.values()):
        return "the problem is periodic in t, so there is no first window to start from"
    if problem.box.time in problem.region.axes:
        return "the region changes with t, so one window's points do not fit the next"
    if problem.space.pieces and problem.box.time in problem.space.pieces.axes:
        return "the networks' parts change with t, so one window's points do not fit the next"
    for name, statement in problem.statements.items():
        if any(problem.box.time in getattr(s.nodes, "axes", ()) for s in statement.sums.values()):
            return f"terms.{name} integrates over t, and a window knows only its own time"
    if problem.unknowns:
        return f"each window would find its own {next(iter(problem.unknowns))}"
    if steady := networks.blind_to(["t"]):
        return f"{steady[0]} does not depend on t, and each window would find its own"
    near, far, way = (
        ("last", "first", "backwards") if plan.backwards else ("first", "last", "forwards")
    )
    if final := roles.at_end(high=not plan.backwards):
        return f"terms.{final[0]} holds at the {far} time, and windows only pass values {way}"
    orders = {(field, order) for field, order in roles.time_orders(roles.equations) if order}
    if not orders:
        return "no equation has a derivative in t, so a window has nothing to hand on"
    needed = {(field, lower) for field, order in orders for lower in range(order)}
    for field, order in sorted(needed - roles.time_orders(roles.at_end(high=plan.backwards))):
        name = f"{problem.fields[field]}_{'t' * order}" if order else problem.fields[field]
        return (
            f"each window takes {name} from the one before, through the term that states it at the "
            f"{near} time, and there is none; an ansatz cannot stand in for it"
        )
    return None
