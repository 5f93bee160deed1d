"""PyTorch's attention in JAX, as it is in evaluation mode and with PyTorch's arguments.

Attention (Vaswani et al., 2017) is softmax(Q Kᵀ / √d + mask) V, for queries and keys of length d.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Array:
    """Attention over the last two axes. A Boolean mask is true where a key takes part."""
    if is_causal:
        attn_mask = jnp.tri(query.shape[-2], key.shape[-2], dtype=bool)
    if attn_mask is not None and attn_mask.dtype == bool:
        attn_mask = _additive(~attn_mask)
    return _shares(query, key, 0 if attn_mask is None else attn_mask, scale) @ value


def multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Array,
    out_proj_bias: Any,
    *,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    average_attn_weights: bool = True,
    **options: Any,
) -> tuple[Array, Array | None]:
    """The output and the weights of `nn.MultiheadAttention`, for inputs [token, batch, feature].

    The batch axis may be absent. A Boolean mask is true where a key is left out.
    """
    if bias_k is not None or add_zero_attn or options.get("static_k") is not None:
        raise ValueError("attention is converted only without add_bias_kv and add_zero_attn")
    if options.get("use_separate_proj_weight"):
        matrices = [options[f"{letter}_proj_weight"] for letter in "qkv"]
    else:
        matrices = jnp.split(in_proj_weight, 3)
    biases: Any = [0, 0, 0] if in_proj_bias is None else jnp.split(in_proj_bias, 3)

    def heads(tokens: Array, matrix: Array, bias: Any) -> Array:
        """The projected tokens, as [batch, head, token, feature]."""
        projected = tokens @ matrix.T + bias
        parted = projected.reshape(len(tokens), -1, num_heads, len(matrix) // num_heads)
        return parted.transpose(1, 2, 0, 3)

    queries, keys, values = map(heads, (query, key, value), matrices, biases)
    mask: Any = 0
    if attn_mask is not None:
        leading = (-1, num_heads) if attn_mask.ndim == 3 else ()
        mask = _additive(attn_mask).reshape(*leading, len(query), len(key))
    if key_padding_mask is not None:
        mask = mask + _additive(key_padding_mask).reshape(-1, 1, 1, len(key))
    shares = _shares(queries, keys, mask)
    mixed = (shares @ values).transpose(2, 0, 1, 3).reshape(*query.shape[:-1], -1)
    output = mixed @ out_proj_weight.T + (0 if out_proj_bias is None else out_proj_bias)
    if not need_weights:
        return output, None
    shares = shares.mean(axis=1) if average_attn_weights else shares
    return output, shares if query.ndim == 3 else shares[0]


def _shares(query: Array, key: Array, mask: Any, scale: float | None = None) -> Array:
    """The share that each query gives to each key."""
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return jax.nn.softmax(scale * query @ jnp.swapaxes(key, -1, -2) + mask, axis=-1)


def _additive(mask: Array) -> Array:
    """A mask as numbers to add to the scores. A Boolean one is true where a key is left out."""
    return jnp.where(mask, -jnp.inf, 0.0) if mask.dtype == bool else mask
