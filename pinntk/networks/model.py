"""A network as the numerics see it: a pure function of one point, and its parameters."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from pinntk.errors import InputError, PrecisionError
from pinntk.networks import model_checks, variables
from pinntk.networks.adapters import ADAPTERS, adapted, libraries
from pinntk.networks.adapters.arguments import SpreadModule
from pinntk.networks.architectures.base import Architecture
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds
from pinntk.networks.initial_arrays import initial_arrays
from pinntk.networks.module import BuiltInModule, Traits
from pinntk.networks.several import SeveralNetworks
from pinntk.networks.streams import Arrays, Sum
from pinntk.util.devices import all_placed, placed
from pinntk.util.precision import computing, float_type, full_precision_products
from pinntk.util.pytrees import pytree, static

Path = tuple[Any, ...]

FLOAT32_NOTE = "The model computes in float32, so the job ran in float32 and has its noise floor."
_MODELS = "a Flax, Equinox or PyTorch module, (linen_module, variables) or (apply, params)"
# What Flax says of a module that lacks its mode, its random keys or leave to change its state.
_TRAINING = re.compile(
    "deterministic|use_running_average|'train|InvalidRngError|ModifyScopeVariable|TraceContext"
)
_structures: dict[Hashable, Any] = {}  # of the models of built-in networks, by their layout


@pytree
@dataclasses.dataclass(frozen=True)
class Model:
    """A pure function `apply(params, frozen, x)` of one point, with its arrays.

    `params` are trained and `frozen` are not. Make one with `as_model`.
    """

    params: Any
    frozen: Any
    apply: Callable[[Any, Any, Array], Array] = static()

    @full_precision_products()
    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " fields"]:
        return jnp.ravel(self.apply(self.params, self.frozen, x))

    @property
    def has_streams(self) -> bool:
        """Whether `streams` can carry derivatives through it, as for a built-in network."""
        return isinstance(self.apply, Graph) and self.apply.built_in

    @property
    def traits(self) -> Traits:
        """The shortcuts that it allows. A user's own model allows none."""
        return self.apply.traits if isinstance(self.apply, Graph) else Traits()

    @property
    def module(self) -> Any:
        """The NNX module of a built-in network, with these arrays."""
        graph: Any = self.apply
        return graph.module(self.params, self.frozen)

    def streams(self, x: Float[Array, "dim *points"], sums: Sequence[Sum]) -> Arrays:
        """The fields, their slopes and weighted sums of derivatives, for a built-in network."""
        return self.module.streams(x, sums, range(len(x))).arrays()

    def as_given(self, kind: str) -> Any:
        """The model's state in the form that the user's code takes.

        `kind` is "nnx" or "equinox" for a module, "variables" for Linen's, or "bare" parameters.
        """
        apply: Any = self.apply
        if kind == "nnx":
            module = apply.module(self.params, self.frozen)
            return module.inner if isinstance(module, SpreadModule) else module
        if isinstance(apply, _Linen):
            return self.params if kind == "bare" else {**self.frozen, "params": self.params}
        tree = variables.merge(self.params, self.frozen)
        return apply.function.module(tree) if kind == "equinox" else tree

    def with_params(self, params: Any) -> "Model":
        return dataclasses.replace(self, params=params)

    @property
    def size(self) -> int:
        """The number of trainable parameters."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.params))


@dataclasses.dataclass(frozen=True)
class Graph:
    """The `apply` of an NNX module. `linears` are the paths of its plain `nnx.Linear` layers.

    A `built_in` module is known to use their weights in no other way than by calling them.
    """

    definition: Any
    linears: tuple[Path, ...]
    built_in: bool
    traits: Traits
    batched: bool = False

    def module(self, params: Any, frozen: Any) -> Any:
        return nnx.merge(self.definition, params, frozen, copy=True)

    def run(self, module: Any, x: Array) -> Array:
        return module(x[None] if self.batched else x)

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        return self.run(self.module(params, frozen), x)


@dataclasses.dataclass(frozen=True)
class _Function:
    """The `apply` of a plain `function(params, x)`."""

    function: Callable[[Any, Array], Array]
    batched: bool = False

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        return self.function(variables.merge(params, frozen), x[None] if self.batched else x)


@dataclasses.dataclass(frozen=True)
class _Linen:
    """The `apply` of a Linen module, of which only the "params" collection is trained."""

    module: Any
    batched: bool = False

    def __call__(self, params: Any, frozen: Any, x: Array) -> Array:
        return self.module.apply({**frozen, "params": params}, x[None] if self.batched else x)


@full_precision_products()
def as_model(model: Any, domain: Bounds | int, fields: int = 1, seed: int = 0) -> Model:
    """Turn a network of any supported library into a `Model`, in the precision in force.

    The network may take one point, a batch of points, or an argument for each coordinate. It is
    refused unless it is a deterministic function of one point, with no value in a narrower type
    than the precision in force.

    Args:
        model: A `Network`, a Flax NNX or Linen module, `(linen_module, variables)`,
            `(apply, params)` with `apply(params, x)`, or a module of Equinox or PyTorch.
        domain: The number of coordinates, or their bounds by name.
        fields: The number of values that the network gives at a point.
        seed: The seed of the initial weights, if `model` has none yet.

    Examples:
        >>> model = as_model(Network(depth=1, width=4), {"x": (0, 1)})
        >>> model.size, model(jnp.array([0.5])).shape
        (13, (1,))
    """
    if isinstance(model, Network):
        return _from_description(model, domain, fields, seed)
    if isinstance(model, SeveralNetworks):
        return all_placed(from_nnx(model.module(domain, fields, seed)))
    dimension = domain if isinstance(domain, int) else len(domain)
    model = _from_user(adapted(model, domain, seed), dimension, seed)
    model = jax.tree.map(_in_working_precision, model)
    if not model.size or not all(
        jnp.issubdtype(p.dtype, jnp.floating) for p in jax.tree.leaves(model.params)
    ):
        raise InputError("model: it must have parameters, all of them real floating-point arrays")
    model = _checked(model, dimension, fields)
    if not model.has_streams:
        apply: Any = model.apply
        state = model.params, model.frozen
        point = (1, dimension) if apply.batched else (dimension,)
        if isinstance(apply, Graph):
            model_checks.require_stateless(apply.definition, state, point)
        model_checks.require_sound(dataclasses.replace(apply, batched=False), state, point)
    return model


def precision_for(model: Any, dimension: int, fields: int) -> str | None:
    """The precision of a job that states none: "float32" if `model` computes in it, or else None.

    Build the model inside `computing()`. Any fault of it is left for `as_model` to report.
    """
    if model is None or isinstance(model, Network) or "torch" in libraries(model):
        return None
    try:
        with computing():
            as_model(model, dimension, fields)
    except InputError as error:
        if isinstance(error, PrecisionError) and error.precision == "float32":
            return "float32"
    return None


def _from_description(network: Network, domain: Bounds | int, fields: int, seed: int) -> Model:
    """The model of a built-in network.

    Flax takes far longer to build a module than NumPy takes to draw its arrays. So only the first
    network of each layout is built, and the others put their own arrays into its structure.
    """
    design = network.design
    if type(design).module is not Architecture.module:  # so it is no `Perceptron`
        return all_placed(from_nnx(design.module(domain, fields, seed)))
    arrays, nesting = jax.tree.flatten(initial_arrays(network, domain, fields, seed))
    shapes = tuple((array.shape, array.dtype) for array in arrays)
    layout = design.forward, design.units, nesting, shapes
    if layout not in _structures:
        _structures[layout] = jax.tree.structure(from_nnx(design.module(domain, fields, seed)))
    return jax.tree.unflatten(_structures[layout], all_placed(arrays))


def _from_user(model: Any, dimension: int, seed: int) -> Model:
    if isinstance(model, Model):
        return Model(model.params, model.frozen, model.apply)
    if isinstance(model, nnx.Module):
        return from_nnx(model)
    from flax import linen

    if isinstance(model, linen.Module):
        try:
            model = model, model.init(jax.random.key(seed), jnp.zeros((1, dimension)))
        except Exception as error:  # the user's code, so any kind
            raise _inapplicable(dimension, [f"{type(error).__name__}: {error}"]) from error
    if not (isinstance(model, tuple | list) and len(model) == 2 and callable(model[0])):
        raise InputError(f"model: expected {_MODELS}, not {type(model).__name__}")
    function, params = model
    if "torch" in libraries(function):
        raise InputError("model: give one PyTorch module, whose forward returns all the fields")
    owner = getattr(function, "__self__", None)
    if isinstance(owner, linen.Module) and function == owner.apply:
        function = owner
    if not isinstance(function, linen.Module):
        return Model(*variables.split(function, params, dimension), _Function(function))
    given = dict(params) if "params" in params else {"params": params}
    return Model(given.pop("params"), given, _Linen(function))


def from_nnx(module: nnx.Module) -> Model:
    """The model of a Flax NNX module, without any check."""
    parts: Any = nnx.split(module, nnx.Param, ...)
    definition, params, frozen = parts
    linears = tuple(
        path
        for path, node in nnx.iter_graph(module)
        if type(node) is nnx.Linear
        and isinstance(node.kernel, nnx.Param)
        and node.kernel.get_value().ndim == 2
        and node.dot_general is jax.lax.dot_general
    )
    if isinstance(module, BuiltInModule):
        graph = Graph(definition, linears, True, module.traits)
    else:
        graph = Graph(definition, linears, False, Traits())
    # Copied, so that training the user's module further does not change this model.
    return jax.tree.map(lambda leaf: leaf, Model(params, frozen, graph))


def _in_working_precision(leaf: Any) -> Array:
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f":  # with no program to compile
        return placed(leaf.astype(float_type()))
    leaf = jnp.asarray(leaf)
    return leaf.astype(float_type()) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf


def _checked(model: Model, dimension: int, fields: int) -> Model:
    """The model, set to take a batch of one if it needs that. Refuses one that takes neither."""
    point = jax.ShapeDtypeStruct((dimension,), float_type())
    failures = []
    for batched in (False, True):
        apply: Any = model.apply
        candidate = dataclasses.replace(model, apply=dataclasses.replace(apply, batched=batched))
        try:
            output = jax.eval_shape(Model.__call__, candidate, point)
        except Exception as error:  # the user's code, so any kind
            failures.append(f"{type(error).__name__}: {error}")
            continue
        if output.shape != (fields,):
            failures.append(
                f"it gives {output.size} values for {fields} field(s), which `fields` names"
            )
        elif jnp.issubdtype(output.dtype, jnp.complexfloating):
            raise InputError(
                "model: it is complex; return the real and imaginary parts as two fields"
            )
        elif not jnp.issubdtype(output.dtype, jnp.floating):
            raise InputError(f"model: it gives {output.dtype}, not {float_type()}")
        else:
            return candidate
    raise _inapplicable(dimension, failures)


def _inapplicable(dimension: int, failures: list[str]) -> InputError:
    training = [f"{f}. {model_checks.EVALUATION_MODE}" for f in failures if _TRAINING.search(f)]
    cause = (training or failures)[0]
    return InputError(
        f"model: it cannot be applied to a point of {dimension} coordinate(s): {cause}"
    )


def made(model: Any, seed: int) -> Any:
    """The model that a factory returns, or `model` itself if it is no factory.

    A factory is a function or a class. It is called with no argument, or with `seed` if it has a
    parameter of that name.
    """
    if not _is_factory(model):
        return model
    function = model.func if isinstance(model, functools.partial) else model
    name = getattr(function, "__name__", type(function).__name__)
    if _is_model(function):
        raise InputError(f"model: it names a {name} itself; name a function that returns the model")
    if needed := _needed_arguments(model):
        raise InputError(
            f"model: {name} needs the argument(s) {', '.join(needed)}. A function that makes a "
            "model is called with none, or with `seed` alone. If this one applies the network, "
            f"the model is the pair ({name}, params)"
        )
    found = model(seed=seed) if _takes_seed(model) else model()
    if found is None:
        raise InputError(f"model: {name} returned None. It must end by returning the model")
    if not _is_model(found):
        raise InputError(f"model: {name} returned a {type(found).__name__}, not {_MODELS}")
    return found


def _is_factory(model: Any) -> bool:
    return inspect.isroutine(model) or isinstance(model, type | functools.partial)


def _is_model(value: Any) -> bool:
    from flax import linen

    if isinstance(value, Model | Network | nnx.Module | linen.Module):
        return True
    if isinstance(value, tuple | list):
        return len(value) == 2 and callable(value[0])
    return callable(value) and not libraries(value).isdisjoint(ADAPTERS)


def _signature(factory: Any) -> inspect.Signature:
    """The signature of a call. A class's is that of `__init__`, which NNX's metaclass hides."""
    bound = factory if isinstance(factory, functools.partial) else functools.partial(factory)
    if isinstance(bound.func, type):
        initialise = bound.func.__init__  # type: ignore[misc]
        bound = functools.partial(initialise, None, *bound.args, **bound.keywords)
    return inspect.signature(bound)


def _needed_arguments(factory: Any) -> list[str]:
    """The names of the parameters without a default, other than `seed`."""
    return [
        name
        for name, parameter in _signature(factory).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name != "seed"
    ]


def _takes_seed(factory: Any) -> bool:
    return "seed" in _signature(factory).parameters


def ignores_seed(model: Any) -> bool:
    """Whether `model`, or what it makes, has the same weights for every seed."""
    from flax import linen

    if _is_factory(model):
        return not _takes_seed(model)
    return model is not None and not isinstance(model, linen.Module | Network)
