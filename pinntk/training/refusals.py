"""Methods of training that make no sense for a problem, refused before anything is computed."""

from pinntk.errors import InputError
from pinntk.training.description import StageTable
from pinntk.training.plan import Plan

_NO_TIME = "it follows time, and the domain has no coordinate named t"
_NO_EQUATION = "no term is a differential equation inside the domain"


def require_sense(plan: Plan, periodic: tuple[str, ...]) -> None:
    """`periodic` are the coordinates in which the network is periodic."""
    for place, table in plan.settings.stages.items():
        for key, check in (("causal", _causal), ("pseudo_time", _pseudo), ("adaptive", _adaptive)):
            if getattr(table, key) and (fault := check(plan, table)):
                raise InputError(f"{place}.{key}: {fault}")
        if table.method.needs_a_steady_loss and (batched := plan.batches(table)):
            raise InputError(
                f"terms.{next(iter(batched))}.batch: {table.method.label} needs the same loss from "
                "one step to the next"
            )
    if plan.settings.windows > 1:
        if fault := _windows(plan, periodic):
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
    if not (equations := plan.roles.equations):
        return _NO_EQUATION
    for name in equations:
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


def _windows(plan: Plan, periodic: tuple[str, ...]) -> str | None:
    problem, roles = plan.problem, plan.roles
    if problem.box.time is None:
        return _NO_TIME
    if "t" in periodic or any(term.periodic == "t" for term in problem.stated.values()):
        return "the problem is periodic in t, so there is no first window to start from"
    if problem.box.time in problem.region.axes:
        return "the region changes with t, so one window's points do not fit the next"
    if problem.unknowns:
        return f"each window would find its own {next(iter(problem.unknowns))}"
    near, far, way = (
        ("last", "first", "backwards") if plan.backwards else ("first", "last", "forwards")
    )
    if final := roles.at_end(high=not plan.backwards):
        return f"terms.{final[0]} holds at the {far} time, and windows only pass values {way}"
    if not (orders := {pair for pair in roles.time_orders(roles.equations) if pair[1]}):
        return "no equation has a derivative in t, so a window has nothing to hand on"
    needed = {(field, lower) for field, order in orders for lower in range(order)}
    for field, order in sorted(needed - roles.time_orders(roles.at_end(high=plan.backwards))):
        name = problem.fields[field] + "_" * bool(order) + "t" * order
        return (
            f"each window takes {name} from the one before, through the term that states it at the "
            f"{near} time, and there is none; an ansatz cannot stand in for it"
        )
    return None
