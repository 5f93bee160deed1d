"""The adapter of PyTorch modules, which converts one into an NNX module.

One call of the module is recorded, and JAX plays the record back. So its `forward` may do anything
that `torch_calls` lists, and may differentiate with `torch.autograd.grad`. The result is then
compared with the original.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import nnx
from jaxtyping import Array
from torch.nn.attention import SDPBackend, sdpa_kernel

from pinntk.errors import InputError, cause_of
from pinntk.networks.adapters.arguments import required
from pinntk.networks.adapters.torch_program import Converted as Converted
from pinntk.networks.adapters.torch_recorder import recorded
from pinntk.networks.adapters.torch_state import as_array as as_array
from pinntk.networks.adapters.torch_state import trained as trained
from pinntk.networks.adapters.torch_state import untouched as untouched
from pinntk.networks.embedding import Bounds
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply

_CHECKED_POINTS = 7


class Layout(NamedTuple):
    """How a module's `trained` parameters, by their numbers, appear in its conversion.

    The forward pass depends on the `used` ones, and the `transposed` ones are held transposed.
    """

    used: set[int]
    transposed: set[int]


def convert(module: Any, domain: Bounds | int) -> Converted:
    """A PyTorch module as an NNX module that has the same values and derivatives on `domain`."""
    converted, x, expected = _unchecked(module, domain)
    _require_same(converted, as_array(x), expected, torch.finfo(x.dtype).eps)
    return converted


def layout_of(module: Any, domain: Bounds | int) -> Layout:
    """The layout that `convert` gives to the module's parameters. Nothing is compiled for it."""
    converted = _unchecked(module, domain)[0]
    transposed = {k for k, held in enumerate(converted.weights) if isinstance(held, nnx.Linear)}
    return Layout(converted.program.used_weights(), transposed)


def in_pytorch_layout(params: Any) -> list[np.ndarray]:
    """The parameters of a `Converted` module as arrays that are shaped like its `trained` ones."""
    return [
        np.asarray(held.get_value()).T if path[-1] == "kernel" else np.asarray(held.get_value())
        for path, held in nnx.to_flat_state(params)
    ]


def _unchecked(module: Any, domain: Bounds | int) -> tuple[Converted, Any, list[np.ndarray]]:
    """The conversion, with some points and the module's own values and derivatives at them."""
    weights = trained(module) if isinstance(module, torch.nn.Module) else []
    if not weights:
        raise InputError("model: expected a torch.nn.Module with parameters to train")
    _require_python(module)
    ends = np.array([[0, 1]] * domain if isinstance(domain, int) else list(domain.values()))
    points = np.random.default_rng(0).uniform(ends[:, 0], ends[:, 1], (_CHECKED_POINTS, len(ends)))
    x = weights[0].new_tensor(points)
    failures = []
    # Only the plain form of PyTorch's attention has second derivatives.
    with untouched(module), sdpa_kernel(SDPBackend.MATH):
        for form in _forms(module, len(ends)):
            try:
                expected = _with_derivatives(form, x)
            except Exception as error:  # the user's code, so any kind
                failures.append(cause_of(error))
                continue
            point = x[:1].clone().requires_grad_().clone()
            return recorded(module, form, point, weights), x, expected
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


def _nudged(converted: Converted, epsilon: float) -> Converted:
    """A copy whose weights are off by some round-offs of this size."""
    random = np.random.default_rng(0)

    def nudged(array: Any) -> Any:
        if array.dtype.kind != "f":
            return array
        return (array * (1 + 10 * epsilon * random.standard_normal(array.shape))).astype(
            array.dtype
        )

    return jax.tree.map(nudged, converted)  # type: ignore[no-any-return]


def _require_same(converted: Converted, points: np.ndarray, expected: Any, epsilon: float) -> None:
    try:
        found = jax.device_get(cheaply(_played, converted, points))
    except Exception as error:  # such as a keyword that the table's function lacks
        raise InputError(
            f"model: its conversion to JAX failed: {cause_of(error).rstrip('.')}. Write that step "
            "more plainly, or give the network as a JAX function, in the pair (apply, params)"
        ) from None
    slack = max(epsilon, np.finfo(float_type()).eps) ** 0.5
    sizes = np.maximum.accumulate([np.abs(part).max() for part in expected])
    names = "values", "first derivatives", "second derivatives"
    for number, (name, ours, theirs) in enumerate(zip(names, found, expected, strict=True)):
        gap = np.abs(ours - theirs).max()
        if gap <= 3 * slack * sizes[number]:
            continue
        # Large weights that nearly cancel have a far larger round-off.
        nudged = jax.device_get(cheaply(_played, _nudged(converted, slack**2), points))[number]
        if not gap <= np.abs(nudged - ours).max():  # so that NaN is refused too
            raise InputError(
                f"model: converted to JAX, its {name} differ by {gap:.2g}. It must be a "
                "deterministic function of each point alone, with PyTorch's own derivatives"
            )
