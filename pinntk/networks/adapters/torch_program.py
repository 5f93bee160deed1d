"""The recorded calls of a PyTorch module, and the NNX module that plays them back in JAX."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from pinntk.networks.adapters.torch_calls import CALLS
from pinntk.networks.module import Frozen, linear_of

WIDE = 64 * 64  # weights, from which a layer's gradients are worth factoring
GRADIENT = "autograd.grad"  # the name of a step whose arguments are (outputs, inputs, cotangents)


@dataclasses.dataclass(frozen=True)
class Slot:
    """The place where a recorded call finds an argument.

    Its `kind` is "weight", "constant", "value" for the result of an earlier call, or "detached" for
    such a result that passes no gradient, as one that was made under `torch.no_grad()`. The value
    with the number 0 is the point.
    """

    kind: str
    number: int


class Step(NamedTuple):
    """One recorded call, with the numbers of the values that it gives."""

    name: str
    arguments: tuple[Any, dict[str, Any]]
    results: list[int]


@dataclasses.dataclass(frozen=True)
class Program:
    """The recorded calls of a module. It is equal for all its states, which so compile once."""

    text: str
    steps: list[Step] = dataclasses.field(compare=False)
    result: Slot = dataclasses.field(compare=False)

    @classmethod
    def of(cls, steps: Sequence[Step], result: Slot) -> "Program":
        """The program of those `steps` that the `result` needs."""
        needed = _needed_for([result], steps)
        return cls(repr((needed, result)), needed, result)

    def used_weights(self) -> set[int]:
        """The numbers of the weights that the result depends on."""
        slots = _slots_in([self.result, *(step.arguments for step in self.steps)])
        return {slot.number for slot in slots if slot.kind == "weight"}

    def transposed_weights(self, weights: Sequence[Any]) -> set[int]:
        """The numbers of the `weights` that are held transposed, as kernels of `nnx.Linear`.

        These are the wide dense layers. A layer's gradient is factored by observing its calls,
        which cannot be done from outside a derivative. So a program that takes one has none.
        """
        if any(step.name == GRADIENT for step in self.steps):
            return set()
        dense = {step.arguments[0][1] for step in self.steps if step.name == "linear"}
        return {
            number
            for number, weight in enumerate(weights)
            if Slot("weight", number) in dense and weight.ndim == 2 and weight.size >= WIDE
        }


class Converted(nnx.Module):
    """An NNX module that plays back a recorded PyTorch module.

    `weights` are in the order of the trained ones among the module's `parameters()`.
    """

    def __init__(self, program: Program, weights: list[np.ndarray], constants: list[Any]) -> None:
        transposed = program.transposed_weights(weights)
        self.program = nnx.static(program)
        self.weights = nnx.List(
            linear_of(w.T) if k in transposed else nnx.Param(w) for k, w in enumerate(weights)
        )
        self.constants = nnx.List(map(Frozen, constants))

    def __call__(self, x: Array) -> Array:
        if x.ndim > 1:
            raise ValueError("it takes one point")
        values = self._played(self.program.steps, x, {})
        return self._read(self.program.result, values)  # type: ignore[no-any-return]

    def _played(
        self, steps: Sequence[Step], x: Array, shifts: Mapping[int, Array]
    ) -> dict[int, Array]:
        """The values that the `steps` give, by number. `shifts` are added to some as they arise."""
        values: dict[int, Array] = {}

        def keep(number: int, value: Array) -> None:
            values[number] = value + shifts[number] if number in shifts else value

        keep(0, x[None])
        for step in steps:
            if step.name == GRADIENT:
                found = self._gradients(step, x, shifts, values)
            else:
                found = self._called(step, values)
            for number, value in zip(step.results, jax.tree.leaves(found), strict=True):
                keep(number, value)
        return values

    def _called(self, step: Step, values: Mapping[int, Array]) -> Any:
        given, named = self._read(step.arguments, values)
        weight = step.arguments[0][1] if step.name == "linear" else None
        layer = weight and weight.kind == "weight" and self.weights[weight.number]
        if not isinstance(layer, nnx.Linear):
            return CALLS[step.name](*given, **named)
        bias = given[2]
        return layer(given[0]) + (0 if bias is None else bias)

    def _gradients(
        self, step: Step, x: Array, shifts: Mapping[int, Array], values: Mapping[int, Array]
    ) -> list[Array]:
        """The result of `torch.autograd.grad`.

        The steps that led to its outputs are played again, with a shift of zero added to each of
        its inputs. The gradient in such a shift is the gradient in that input.
        """
        outputs, inputs, cotangents = step.arguments[0]
        steps = _needed_for(outputs, self.program.steps)

        def shifted(own: dict[int, Array]) -> Any:
            both = {**shifts, **{n: shift + shifts.get(n, 0) for n, shift in own.items()}}
            return self._read(outputs, self._played(steps, x, both))

        zeros = {slot.number: jnp.zeros_like(values[slot.number]) for slot in inputs}
        found, pull_back = jax.vjp(shifted, zeros)
        (gradients,) = pull_back(
            [
                jnp.ones_like(output) if given is None else given.astype(output.dtype)
                for output, given in zip(found, self._read(cotangents, values), strict=True)
            ]
        )
        return [gradients[slot.number] for slot in inputs]

    def _read(self, arguments: Any, values: Mapping[int, Array]) -> Any:
        """The `arguments` with an array in the place of each slot."""

        def read(slot: Any) -> Any:
            if not isinstance(slot, Slot):
                return slot
            if slot.kind == "value":
                return values[slot.number]
            if slot.kind == "detached":
                return jax.lax.stop_gradient(values[slot.number])
            held = (self.weights if slot.kind == "weight" else self.constants)[slot.number]
            return jnp.asarray(held.kernel[...].T if isinstance(held, nnx.Linear) else held[...])

        return jax.tree.map(read, arguments)


def _slots_in(arguments: Any) -> list[Slot]:
    return [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, Slot)]


def _needed_for(wanted: Sequence[Slot], steps: Sequence[Step]) -> list[Step]:
    """The steps that lead to the `wanted` slots, in their order."""

    def values_in(arguments: Any) -> set[int]:
        return {s.number for s in _slots_in(arguments) if s.kind in ("value", "detached")}

    numbers, needed = values_in(wanted), []
    for step in reversed(steps):
        if numbers.intersection(step.results):
            needed.append(step)
            numbers |= values_in(step.arguments)
    return needed[::-1]
