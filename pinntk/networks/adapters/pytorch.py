"""The adapter of PyTorch modules, which converts one into an NNX module.

One call of the module is recorded, and JAX plays the record back. So its `forward` may do anything
that `torch_calls` lists. The result is then compared with the original.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import nnx
from jaxtyping import Array

from pinntk.errors import InputError, cause_of
from pinntk.networks.adapters.arguments import required
from pinntk.networks.adapters.torch_calls import CALLS, CONSTANT, name_of
from pinntk.networks.embedding import Bounds
from pinntk.networks.module import Frozen, linear_of
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply

_CHECKED_POINTS = 7
WIDE = 64 * 64  # weights, from which a layer's gradients are worth factoring
_READS_VALUES = ("bool", "item", "numpy", "tolist", "array", "int", "index", "float")


@dataclasses.dataclass(frozen=True)
class _Slot:
    """The place where a recorded call finds an argument.

    Its `kind` is "weight", "constant", "value" for the result of an earlier call, or "detached" for
    such a result that passes no gradient, as one that was made under `torch.no_grad()`.
    """

    kind: str
    number: int


class _Step(NamedTuple):
    name: str
    arguments: tuple[Any, dict[str, Any]]
    results: list[int]


@dataclasses.dataclass(frozen=True)
class _Program:
    """The recorded calls of a module. It is equal for all its states, which so compile once."""

    text: str
    steps: list[_Step] = dataclasses.field(compare=False)
    result: _Slot = dataclasses.field(compare=False)


class Converted(nnx.Module):
    """An NNX module that plays back a recorded PyTorch module.

    `weights` are in the order of the trained ones among the module's `parameters()`.
    """

    def __init__(self, program: _Program, weights: list[np.ndarray], constants: list[Any]) -> None:
        dense = {s.arguments[0][1] for s in program.steps if s.name == "linear"}
        self.program = nnx.static(program)
        self.weights = nnx.List(
            linear_of(w.T) if _Slot("weight", k) in dense and w.size >= WIDE else nnx.Param(w)
            for k, w in enumerate(weights)
        )
        self.constants = nnx.List(map(Frozen, constants))

    def __call__(self, x: Array) -> Array:
        if x.ndim > 1:
            raise ValueError("it takes one point")
        values = {0: x[None]}

        def read(slot: Any) -> Any:
            if not isinstance(slot, _Slot):
                return slot
            if slot.kind == "value":
                return values[slot.number]
            if slot.kind == "detached":
                return jax.lax.stop_gradient(values[slot.number])
            held = (self.weights if slot.kind == "weight" else self.constants)[slot.number]
            return jnp.asarray(held.kernel[...].T if isinstance(held, nnx.Linear) else held[...])

        for name, (given, named), results in self.program.steps:
            weight = given[1] if name == "linear" else None
            layer = weight and weight.kind == "weight" and self.weights[weight.number]
            given, named = jax.tree.map(read, (given, named))
            if isinstance(layer, nnx.Linear):
                bias = [*given, named.get("bias")][2]
                found = layer(given[0]) + (0 if bias is None else bias)
            else:
                found = CALLS[name](*given, **named)
            values.update(zip(results, jax.tree.leaves(found), strict=True))
        return read(self.program.result)  # type: ignore[no-any-return]


class _Recorder(torch.overrides.TorchFunctionMode):
    """A PyTorch mode that records each call whose result depends on `x` or on the `weights`."""

    def __init__(self, x: torch.Tensor, weights: list[torch.Tensor]) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.constants: list[np.ndarray] = []
        self.layers = ["the module"]  # those that are running, to name one in a refusal
        self._held = [x, *weights]  # so that no id is used again
        self._count = 1  # of the values so far
        self.slots = {id(w): _Slot("weight", k) for k, w in enumerate(weights)}
        self.slots[id(x)] = _Slot("value", 0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, changes = name_of(func)
        kwargs = kwargs or {}
        args = jax.tree.map(lambda a: tuple(a) if isinstance(a, torch.Size) else a, args)
        given = [a for a in jax.tree.leaves((args, kwargs)) if isinstance(a, torch.Tensor)]
        live = any(id(tensor) in self.slots for tensor in given) and name not in CONSTANT
        if any(t.requires_grad and t.is_leaf and id(t) not in self.slots for t in given):
            raise self._refusal("a trainable tensor that is none of the module's parameters")
        arguments = jax.tree.map(self._slot, (args, kwargs)) if live and name in CALLS else None
        found = func(*args, **kwargs)
        made = [args[0]] if changes else found if isinstance(found, tuple | list) else [found]
        made = [tensor for tensor in made if isinstance(tensor, torch.Tensor)]
        if live and not made and name in _READS_VALUES:
            raise self._refusal(f"the value of a tensor outside PyTorch, by `{name}`")
        if live and made:
            if arguments is None:
                raise self._refusal(f"`{name}`, which pinntk cannot convert")
            numbers = list(range(self._count, self._count + len(made)))
            self.slots |= {id(t): _Slot("value", n) for t, n in zip(made, numbers, strict=True)}
            self._held += made
            self._count += len(made)
            self.steps.append(_Step(name, arguments, numbers))
        return found

    def _slot(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor | np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        if slot := self.slots.get(id(value)):
            detached = torch.is_grad_enabled() and not value.requires_grad  # type: ignore[union-attr]
            return _Slot("detached", slot.number) if detached else slot
        self.constants.append(as_array(torch.as_tensor(value, device="cpu")))
        return _Slot("constant", len(self.constants) - 1)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"model: {self.layers[-1]} uses {what}")


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy of a tensor as a NumPy array, in the precision in force."""
    plain = tensor.detach().cpu()
    floating = plain.is_floating_point()
    return plain.double().numpy().astype(float_type()) if floating else plain.numpy().copy()


def trained(module: torch.nn.Module) -> list[torch.Tensor]:
    """The module's parameters that require a gradient."""
    return [weight for weight in module.parameters() if weight.requires_grad]


def in_pytorch_layout(params: Any) -> list[np.ndarray]:
    """The parameters of a `Converted` module as arrays that are shaped like its `trained` ones."""
    return [
        np.asarray(held.get_value()).T if path[-1] == "kernel" else np.asarray(held.get_value())
        for path, held in nnx.to_flat_state(params)
    ]


@contextlib.contextmanager
def untouched(module: torch.nn.Module) -> Iterator[None]:
    """Puts the module in evaluation mode, and restores its modes, buffers and the random state."""
    modes = {layer: layer.training for layer in module.modules()}
    buffers = [(buffer, buffer.detach().clone()) for buffer in module.buffers()]
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            module.eval()
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for buffer, content in buffers:
            buffer.data.copy_(content)


def convert(module: Any, domain: Bounds | int) -> Converted:
    """A PyTorch module as an NNX module that has the same values and derivatives on `domain`."""
    weights = trained(module) if isinstance(module, torch.nn.Module) else []
    if not weights:
        raise InputError("model: expected a torch.nn.Module with parameters to train")
    _require_python(module)
    ends = np.array([[0, 1]] * domain if isinstance(domain, int) else list(domain.values()))
    points = np.random.default_rng(0).uniform(ends[:, 0], ends[:, 1], (_CHECKED_POINTS, len(ends)))
    x = weights[0].new_tensor(points)
    failures = []
    with untouched(module):
        for form in _forms(module, len(ends)):
            try:
                expected = _with_derivatives(form, x)
            except Exception as error:  # the user's code, so any kind
                failures.append(cause_of(error))
                continue
            converted = _recorded(module, form, x[:1].clone().requires_grad_().clone(), weights)
            _require_same(converted, as_array(x), expected, torch.finfo(x.dtype).eps)
            return converted
    raise InputError(
        f"model: it cannot be applied to points of {len(ends)} coordinate(s): {failures[0]}"
    )


def _require_python(module: torch.nn.Module) -> None:
    """Refuses TorchScript, which runs outside Python, so that its calls cannot be recorded."""
    for path, layer in module.named_modules():
        if isinstance(layer, torch.jit.ScriptModule):
            raise InputError(
                f"model: {f'layer {path}' if path else 'it'} is a TorchScript module, whose calls "
                "cannot be recorded. Give the module as it was before torch.jit.script or "
                "torch.jit.trace; load_state_dict copies the weights into it"
            )


def _forms(module: Any, dimension: int) -> list[Callable[[torch.Tensor], torch.Tensor]]:
    """The ways to call a module, each as a map from [points, coordinates] to [points, fields]."""

    def table(found: Any, count: int) -> torch.Tensor:
        parts = found if isinstance(found, tuple | list) else [found]
        if count > 1 and any(part.shape[0] != count for part in parts):
            raise ValueError(f"it gives shape {tuple(parts[0].shape)} for {count} points")
        return torch.cat([part.reshape(count, -1) for part in parts], dim=1)

    def by_point(call: Callable[..., Any], x: torch.Tensor) -> torch.Tensor:
        return torch.cat([table(call(x[k]), 1) for k in range(len(x))])

    if required(module.forward) == dimension > 1:
        return [
            lambda x: table(module(*x.split(1, dim=1)), len(x)),
            lambda x: table(module(*x.unbind(1)), len(x)),
            functools.partial(by_point, lambda point: module(*point.unbind())),
        ]
    return [lambda x: table(module(x), len(x)), functools.partial(by_point, module)]


def _recorded(module: Any, form: Any, x: torch.Tensor, weights: list[torch.Tensor]) -> Converted:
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
    program = _Program(repr((recorder.steps, result)), recorder.steps, result)
    return Converted(program, [as_array(weight) for weight in weights], recorder.constants)


def _with_derivatives(form: Any, x: torch.Tensor) -> list[np.ndarray]:
    """The fields, and the first and second derivative of their sum along the diagonal."""
    x = x.clone().requires_grad_()
    found = [form(x)]
    for _ in range(2):
        total = found[-1].sum() + 0 * x.sin().sum()  # which keeps x in the graph
        found.append(torch.autograd.grad(total, x, create_graph=True)[0].sum(dim=1))
    return [as_array(part) for part in found]


@jax.jit
def _played(converted: Converted, points: Array) -> list[Array]:
    def slope(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1].sum()

    return [
        jax.vmap(f)(points)
        for f in (lambda x: converted(x).ravel(), slope(converted), slope(slope(converted)))
    ]


def _require_same(converted: Converted, points: np.ndarray, expected: Any, epsilon: float) -> None:
    try:
        found = jax.device_get(cheaply(_played, converted, points))
    except Exception as error:  # such as a keyword that the table's function lacks
        raise InputError(f"model: its conversion to JAX failed: {cause_of(error)}") from None
    slack = max(epsilon, np.finfo(float_type()).eps) ** 0.5
    sizes = np.maximum.accumulate([np.abs(part).max() for part in expected])
    names = "values", "first derivatives", "second derivatives"
    for name, ours, theirs, size in zip(names, found, expected, sizes, strict=True):
        gap = np.abs(ours - theirs).max()
        if not gap <= 3 * slack * size:  # so that NaN is refused too
            raise InputError(
                f"model: converted to JAX, its {name} differ by {gap:.2g}. It must be a "
                "deterministic function of each point alone, with PyTorch's own derivatives"
            )
