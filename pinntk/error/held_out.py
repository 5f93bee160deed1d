"""Linearises a problem about a network at held-out points, which is where every estimate starts."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from pinntk.error.approximation import Approximation
from pinntk.error.copies.linearised import Refiner
from pinntk.error.face_constraints import built_in_conditions
from pinntk.error.formulation import Formulation, completed
from pinntk.error.reference import Solutions
from pinntk.error.residuals import LinearisedSystem
from pinntk.operators.functionals import concatenate
from pinntk.problem.singularities import Feature
from pinntk.problem.support import Support, support
from pinntk.problem.terms import Fields, blocks, linearise
from pinntk.util.sampling import spread_rows

MOST_ROWS = 7500  # of one term


def formulate(
    network: Approximation,
    refiner: Refiner,
    of_this_run: Solutions,
    spikes: Sequence[Feature],
    target: float,
) -> Formulation:
    """The problem that `network` is judged on: its held-out terms and its hard constraints."""
    system = linearised(network, network.model)
    fields = network.fields
    counted = _support(network, system)
    if counted.on_wall.any():
        system, fields = _on_walls(network, system, counted)
    met = _met_rows(network)[spread_rows(system.blocks, MOST_ROWS)[0]]
    system = system.thinned(MOST_ROWS)
    built_in = network.built_in
    faces = built_in_conditions(
        built_in.model,
        built_in.region,
        built_in.face_constraints,
        system.rows.order,
        len(system.unknowns),
    )
    if faces:
        system = system.with_constraints(*faces)
    if system.cells and (jumps := system.cells.continuity(_orders(network, system))):
        jumps = jumps.with_unknowns(len(system.unknowns))
        system = system.with_constraints(jumps, np.zeros(len(jumps)))
    given = network, refiner, of_this_run, spikes, target
    return completed(Formulation(*given, system, met, counted, fields))


def linearised(network: Approximation, about: Fields) -> LinearisedSystem:
    """The held-out residuals of `network`, with the terms linearised `about` some fields."""
    problem, reference = network.problem, network.reference
    terms = problem.held_out.terms
    rows, targets = linearise(terms, about, network.state[1])
    counts = [term.count for term in terms for _ in range(term.pointwise.equations)]
    return LinearisedSystem(
        rows,
        network.held_out_residuals,
        np.asarray(targets, np.float64),
        blocks(terms),
        reference.outputs,
        network.fields.ravel() + np.asarray(reference.solution_term.linearise()[1]),
        problem.region.bounds.T,
        frozenset(problem.held_out.fixed),
        network.met_terms,
        network.unknowns,
        np.repeat(np.arange(len(counts)), counts),
        reference.cells,
    )


def _orders(network: Approximation, system: LinearisedSystem) -> Int[np.ndarray, "fields dim"]:
    """The highest order in which the equations differentiate each field along each axis."""
    roles, orders = network.reference.roles, np.zeros((system.fields, len(system.bounds)), int)
    for field, index in (
        key for name in roles.equations for row in roles.slopes(name) for key in row
    ):
        orders[field] = np.maximum(orders[field], index)
    return orders


def _support(network: Approximation, system: LinearisedSystem) -> Support:
    """The points at which each field is judged: those at which an equation uses it."""
    reference, roles = network.reference, network.reference.roles
    count = len(network.fields)
    everywhere = np.zeros(count, bool)
    used = system.rows.sizes().sum(axis=2) > 0
    for term in network.problem.held_out.terms:
        if term.name in roles.drawn(roles.interior):
            by_point = used[system.blocks[term.name]].reshape(-1, term.count, count).any(axis=0)
            everywhere |= by_point.all(axis=0)
    if everywhere.all():
        return Support.everywhere(reference.test_points, count)
    return support(roles, reference.test_points)


def _on_walls(
    network: Approximation, system: LinearisedSystem, counted: Support
) -> tuple[LinearisedSystem, np.ndarray]:
    """The system and the fields, with each field's outputs at the points of its own support."""
    count = counted.counts.shape[1]
    outputs, fields, values = [], [], []
    for field, points in enumerate(counted.points):
        term = network.problem.solution_term(np.array(points))
        rows, targets = term.linearise()
        own = field * count + np.arange(count)
        outputs.append(rows.take(own))
        fields.append(network.residuals([term])[0][own])
        values.append(fields[-1] + np.asarray(targets)[own])
    moved = dataclasses.replace(system, outputs=concatenate(outputs), values=np.ravel(values))
    return moved, np.array(fields)


def _met_rows(network: Approximation) -> np.ndarray:
    """The mask of the held-out rows that an ansatz makes vanish."""
    masks = []
    for term in network.problem.held_out.terms:
        vanishes = not term.sums and term.name not in network.reference.roles.interior
        masks.append(np.repeat(network.met_equations[term.name] & vanishes, term.count))
    return np.concatenate(masks)
