"""The floating-point type in which a user runs their own model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from pinntk.networks.adapters import libraries
from pinntk.util.precision import float_type


def own_type(model: Any) -> np.dtype | None:
    """The narrowest type of the model's parameters, or None unless that is narrower than the job's.

    A job converts the parameters to its own precision, and so does not see the user's round-off.
    """
    if "torch" in libraries(model):
        names = [str(weight.dtype).removeprefix("torch.") for weight in model.parameters()]
        types = [jnp.dtype(name) for name in names]
    else:
        arrays = nnx.state(model, nnx.Param) if isinstance(model, nnx.Module) else model
        types = [leaf.dtype for leaf in jax.tree.leaves(arrays) if hasattr(leaf, "dtype")]
    floats = [kind for kind in types if jnp.issubdtype(kind, jnp.floating)]
    narrowest = max([float_type(), *floats], key=lambda kind: float(jnp.finfo(kind).eps))
    return None if narrowest == float_type() else narrowest
