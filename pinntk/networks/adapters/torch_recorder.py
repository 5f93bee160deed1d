"""Records the calls that a PyTorch module makes for one point."""

import contextlib
import functools
from typing import Any

import jax
import numpy as np
import torch

from pinntk.errors import InputError
from pinntk.networks.adapters.torch_calls import CALLS, CASTS, CONSTANT, name_of
from pinntk.networks.adapters.torch_program import GRADIENT, Converted, Program, Slot, Step
from pinntk.networks.adapters.torch_state import as_array

_READS_VALUES = ("bool", "item", "numpy", "tolist", "array", "int", "index", "float")
_FIRST_KEYWORDS = ("input", "tensors", "data")
_USE_WHERE = "Keep it a tensor, and write any choice with torch.where"
_REWRITE = (
    "Write that step with other PyTorch functions (`CALLS` in "
    "pinntk.networks.adapters.torch_calls lists those that are converted), or give the network as "
    "a JAX function, in the pair (apply, params)"
)


def recorded(module: Any, form: Any, x: torch.Tensor, weights: list[torch.Tensor]) -> Converted:
    """The NNX module that repeats what `form`, a way to call the `module`, does to one point."""
    recorder = _Recorder(x, weights)

    def enter(label: str, *_: Any) -> None:
        recorder.layers.append(label)

    def leave(*_: Any) -> None:
        recorder.layers.pop()

    with contextlib.ExitStack() as hooks:
        for path, layer in module.named_modules():
            label = f"{f'layer {path}' if path else 'the forward pass'} ({type(layer).__name__})"
            hooks.enter_context(layer.register_forward_pre_hook(functools.partial(enter, label)))
            hooks.enter_context(layer.register_forward_hook(leave))
        with recorder:
            found = form(x)
    result = recorder.slots.get(id(found))
    if result is None:
        raise InputError("model: its output depends on neither the point nor its parameters")
    program = Program.of(recorder.steps, result)
    _require_every_weight(module, found, weights, program)
    return Converted(program, [as_array(weight) for weight in weights], recorder.constants)


def _require_every_weight(module: Any, found: Any, weights: list[Any], program: Program) -> None:
    """Refuses a parameter that reaches the output by no recorded call, and so would seem fixed."""
    used = program.used_weights()
    others = [weight for number, weight in enumerate(weights) if number not in used]
    if not (others and found.requires_grad):
        return
    gradients = torch.autograd.grad(found.sum(), others, retain_graph=True, allow_unused=True)
    names = {id(weight): name for name, weight in module.named_parameters()}
    for weight, gradient in zip(others, gradients, strict=True):
        if gradient is not None and gradient.any():
            raise InputError(
                f"model: its output depends on {names[id(weight)]} through a tensor that was not "
                "computed in the forward pass. Compute it there, from the parameter itself"
            )


class _Recorder(torch.overrides.TorchFunctionMode):
    """A PyTorch mode that records each call whose result depends on `x` or on the `weights`."""

    def __init__(self, x: torch.Tensor, weights: list[torch.Tensor]) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.constants: list[np.ndarray] = []
        self.layers = ["the module"]  # those that are running, to name one in a refusal
        self._held = [x, *weights]  # so that no id is used again
        self._count = 1  # of the values so far
        self.slots = {id(w): Slot("weight", k) for k, w in enumerate(weights)}
        self.slots[id(x)] = Slot("value", 0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, changes = name_of(func)
        args, kwargs = jax.tree.map(_without_size, (args, kwargs or {}))
        if not args:  # the table's functions take their first argument by position
            args = tuple(kwargs.pop(key) for key in _FIRST_KEYWORDS if key in kwargs)
        given = [a for a in jax.tree.leaves((args, kwargs)) if isinstance(a, torch.Tensor)]
        if any(t.requires_grad and t.is_leaf and id(t) not in self.slots for t in given):
            raise self._refusal(
                "a trainable tensor that is none of the module's parameters",
                "Make it an nn.Parameter of the module, or detach it if it is not trained. If it "
                "comes from torch.func, take that derivative by torch.autograd.grad",
            )
        if name in CONSTANT or not any(id(tensor) in self.slots for tensor in given):
            return func(*args, **kwargs)
        if func is torch.autograd.grad:
            return self._gradient(*args, **kwargs)
        if _asks_for_a_gradient_again(func, args):
            return None
        if name == "getitem" and any(map(self._is_varying_mask, jax.tree.leaves(args[1]))):
            raise self._refusal(
                "a mask to select entries, so that a shape depends on the point",
                "Compute every entry, and choose between them with torch.where",
            )
        is_known = name in CALLS or name in CASTS
        arguments = jax.tree.map(self._slot, (args, kwargs)) if is_known else None
        found = func(*args, **kwargs)
        made = [args[0]] if changes else found if isinstance(found, tuple | list) else [found]
        made = [tensor for tensor in made if isinstance(tensor, torch.Tensor)]
        if not made:
            if name in _READS_VALUES:
                what = f"the value of a tensor outside PyTorch, by `{name}`"
                raise self._refusal(what, _USE_WHERE)
        elif arguments is None:
            raise self._refusal(f"`{name}`, which pinntk cannot convert", _REWRITE)
        elif name in CASTS:
            self._add_cast(arguments[0][0], args[0], made[0])
        elif name == "linear":
            self._add(name, (_linear_arguments(*arguments[0], **arguments[1]), {}), made)
        else:
            self._add(name, arguments, made)
        return found

    def _add(self, name: str, arguments: Any, made: list[torch.Tensor]) -> None:
        numbers = list(range(self._count, self._count + len(made)))
        self.slots |= {id(t): Slot("value", n) for t, n in zip(made, numbers, strict=True)}
        self._held += made
        self._count += len(made)
        self.steps.append(Step(name, arguments, numbers))

    def _add_cast(self, slot: Any, given: Any, made: torch.Tensor) -> None:
        """Records a change of type or device. Of a type, only its kind matters in JAX."""
        if made is given and slot.kind in ("value", "weight"):
            return  # so that a gradient in this tensor also sees its earlier uses
        if made.is_complex():
            raise self._refusal("complex numbers", "Compute the real and imaginary parts apart")
        kind = (
            "float" if made.is_floating_point() else "bool" if made.dtype == torch.bool else "int"
        )
        self._add("cast", ((slot, kind), {}), [made])

    def _gradient(self, outputs: Any, inputs: Any, grad_outputs: Any = None, **options: Any) -> Any:
        """Calls and records `torch.autograd.grad`, whose outputs and inputs arrive as tuples."""
        slots = [self._slot(tensor) for tensor in inputs]
        if options.get("is_grads_batched") or any(slot.kind != "value" for slot in slots):
            raise self._refusal(
                "a batch of gradients, or a gradient in a parameter",
                "Take one gradient at a time, in the point or in what is computed from it",
            )
        cotangents = [None] * len(outputs) if grad_outputs is None else grad_outputs
        cotangents = [cotangents] if isinstance(cotangents, torch.Tensor) else list(cotangents)
        found = torch.autograd.grad(outputs, inputs, grad_outputs, **options)
        # With `allow_unused` a gradient may be None. Two gradients may also be one tensor.
        found = tuple(None if gradient is None else gradient.clone() for gradient in found)
        used = [slot for slot, gradient in zip(slots, found, strict=True) if gradient is not None]
        arguments = list(map(self._slot, outputs)), used, list(map(self._slot, cotangents))
        self._add(GRADIENT, (arguments, {}), [one for one in found if one is not None])
        return found

    def _is_varying_mask(self, index: Any) -> bool:
        return id(index) in self.slots and index.dtype == torch.bool

    def _slot(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor | np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        if slot := self.slots.get(id(value)):
            detached = torch.is_grad_enabled() and not value.requires_grad  # type: ignore[union-attr]
            return Slot("detached", slot.number) if detached else slot
        self.constants.append(as_array(torch.as_tensor(value, device="cpu")))
        return Slot("constant", len(self.constants) - 1)

    def _refusal(self, what: str, advice: str) -> InputError:
        return InputError(f"model: {self.layers[-1]} uses {what}. {advice}")


def _without_size(value: Any) -> Any:
    return tuple(value) if isinstance(value, torch.Size) else value


def _linear_arguments(input: Any, weight: Any, bias: Any = None) -> tuple[Any, Any, Any]:
    """The arguments of `linear` in their order, however they were passed."""
    return input, weight, bias


def _asks_for_a_gradient_again(func: Any, args: Any) -> bool:
    """Whether the call is `x.requires_grad = True`, for an `x` that already requires one.

    PyTorch allows that only for a leaf, which the user's points are and the recorded one is not.
    """
    sets_it = name_of(func)[0] == "set" and func.__self__.__name__ == "requires_grad"
    return bool(sets_it and args[0].requires_grad and args[1])
