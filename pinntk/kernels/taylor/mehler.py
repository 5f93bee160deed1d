"""The double sum of Gaussian moments over an activation's mixture, as a short single sum.

With a_i = 1 + κ_i ν and K_m the m-th derivative of ψ₁ at 0, Mehler's formula separates the rows:

    R_pr(a, b, ρ) = Σ_N ρᴺ / N! · K_{p+N} a^((1−p−N)/2) · K_{r+N} b^((1−r−N)/2),

so the sum over the mixture is done for each row and not for each entry. The series needs about
500 q terms at variance q. But its terms vary smoothly with N, and ever more slowly, so it is
thinned: a trapezoid rule whose nodes start as the whole numbers and end in geometric progression
reaches round-off with about 32 terms at q = 2.5, and 10 more for each factor of 10. The rule's
weights are positive, so the kernel stays positive semi-definite.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import lax
from jaxtyping import Array

from pinntk.networks.activations import Mixture
from pinntk.util.fusion import stored

Feature = tuple[int, int]  # a derivative order p of the mixture, and a power u of δν
Wanted = tuple[Feature, Feature, int]

_GROUP = 8  # terms added in one pass over the sums


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def sums(
    mixture: Mixture, wanted: tuple[Wanted, ...], nu: Array, rho: Array, nu_right: Array
) -> list[Array]:
    """The sums over `mixture` for each ((p, u), (r, v), n) that is `wanted`.

    They are Σ_ij w_i w_j (κ_i/2)ᵘ (κ_j/2)ᵛ R_{p+2u+n, r+2v+n} / (u! v!), with R from `moments`.
    """
    nodes, table, cutoffs = _series(mixture, wanted, rho.dtype)
    features = sorted({feature for f, g, _ in wanted for feature in (f, g)})
    places = np.array([(features.index(f), features.index(g)) for f, g, _ in wanted]).T
    both = jnp.concatenate([nu.ravel(), nu_right.ravel()])
    roots, rates, amplitudes = _rows(mixture, features, both)

    def split(values: Array) -> tuple[Array, Array]:
        left, right = values[..., : nu.size], values[..., nu.size :]
        return left.reshape(values.shape[:-1] + nu.shape), right.reshape(
            values.shape[:-1] + nu_right.shape
        )

    root = lax.mul(*split(roots))
    t = rho * root
    # Below this floor only the leading term counts, and its power of t is restored at the end.
    size = jnp.clip(jnp.abs(t), math.sqrt(jnp.finfo(t.dtype).eps) / 4, 1)
    logarithm = jnp.log(size)
    middle = max(n for _, _, n in wanted) // 2
    trailing = (1,) * t.ndim

    def add(group: Array, total: Array) -> Array:
        exponents, factors = stored((jnp.asarray(nodes)[group], jnp.asarray(table)[group]))
        decays = jnp.exp(rates[:, None] * exponents[:, None])
        terms = (
            decay[:, None] * amplitude for decay, amplitude in zip(decays, amplitudes, strict=True)
        )
        left, right = split(stored(functools.reduce(jnp.add, terms)))
        powers = jnp.exp((exponents - middle).reshape(-1, *trailing) * logarithm)
        factors = factors.reshape(2, _GROUP, -1, *trailing)
        sides = left[:, places[0]] * factors[0], right[:, places[1]] * factors[1]
        left, right, powers = stored((*sides, powers))
        return sum((left[k] * right[k] * powers[k] for k in range(_GROUP)), total)

    # The largest variance of any row sets the number of terms.
    groups = 1 + (both.min() < cutoffs).sum()
    totals = lax.fori_loop(0, groups, add, jnp.zeros((len(wanted), *t.shape), t.dtype))

    @functools.cache
    def restored(n: int) -> Array:
        factor = lax.integer_pow(size, middle - n) * lax.integer_pow(root, n)
        return factor * (t / size) if (n + mixture.is_odd) % 2 else factor

    results = []
    for total, (f, g, n) in zip(totals, wanted, strict=True):
        results.append(total * restored(n))
        if f == g == (0, 0) and n < 2:  # K₁ = ½, the only odd K that is not 0
            results[-1] += float(mixture.weights[0].sum()) ** 2 / 4 * (1 if n else rho)
    return results


@sums.defjvp
def _sums_jvp(
    mixture: Mixture, wanted: tuple[Wanted, ...], primals: tuple, tangents: tuple
) -> tuple[list[Array], list[Array]]:
    """Differentiate `sums` by its neighbouring sums, as its loop cannot run in reverse mode."""
    slopes = [
        {((p, u + 1), (r, v), n): u + 1, ((p, u), (r, v), n + 1): 1, ((p, u), (r, v + 1), n): v + 1}
        for (p, u), (r, v), n in wanted
    ]
    more = tuple(sorted(set(wanted).union(*slopes)))
    found = dict(zip(more, sums(mixture, more, *primals), strict=True))
    changes: list = [
        sum(c * found[key] * dx for (key, c), dx in zip(slope.items(), tangents, strict=True))
        for slope in slopes
    ]
    return [found[key] for key in wanted], changes


def _rows(mixture: Mixture, features: Sequence[Feature], nu: Array) -> tuple[Array, Array, Array]:
    """Each row's a^(−½) for its least a_i, and its rates and amplitudes as [i, (features,) rows].

    A row's factor in term N is a^(−N/2) Σ_i amplitude_i exp(N rate_i), and no rate is positive.
    """
    kappa = (mixture.variances - mixture.reference).astype(nu.dtype)[:, None]
    least = 1 + kappa.min() * nu
    rates = jnp.log1p((kappa - kappa.min()) * (nu / least)) / -2
    roots = lax.rsqrt(1 + kappa * nu)
    amplitudes = [
        mixture.weight(p, u).astype(nu.dtype)[:, None] * lax.integer_pow(roots, p + 2 * u - 1)
        for p, u in features
    ]
    return lax.rsqrt(least), rates, jnp.stack(amplitudes, axis=1)


@functools.cache
def _series(
    mixture: Mixture, wanted: tuple[Wanted, ...], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The constants of the thinned series, in groups of `_GROUP` terms.

    Returns the exponents N, each sum's constant split in two lest it overflow, and for each group
    but the last, the ν below which more terms are needed.
    """
    lowest = int(mixture.is_odd)
    order = max(max(n, (p + r) // 2 + u + v + n - 1) for (p, u), (r, v), n in wanted)
    nodes, weights = _thinned(lowest, order, dtype)

    # K²_{lowest+N} / N!, in a form that holds between the whole numbers and does not overflow.
    z = (nodes + lowest - 1) / 2
    ratio = scipy.special.poch(z, 1 - lowest / 2) * scipy.special.poch(z, 1.5 - lowest / 2)
    weights = weights * 2.0**lowest / (8 * math.pi**1.5 * ratio)

    def raised(p: int, u: int) -> np.ndarray:
        return np.prod([1 - m - nodes for m in range(lowest, p + 2 * u, 2)], axis=0)

    with np.errstate(over="ignore"):  # only in terms for variances where the kernel overflows too
        falling = [np.prod([nodes - m for m in range(n)], axis=0) for _, _, n in wanted]
        roots = [np.sqrt(weights * factor) for factor in falling]
        sides = [
            [root * raised(*f) for root, (f, _, _) in zip(roots, wanted, strict=True)],
            [root * raised(*g) for root, (_, g, _) in zip(roots, wanted, strict=True)],
        ]
        table = np.reshape(sides, (2, len(wanted), -1, _GROUP)).transpose(2, 0, 3, 1).astype(dtype)
    sizes = np.log(weights) + order * np.log1p(nodes)
    cutoffs = _cutoffs(mixture, nodes, sizes, order // 2 + 1, dtype)
    return nodes.reshape(-1, _GROUP).astype(dtype), table, cutoffs.astype(dtype)


def _thinned(first: int, order: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a sum over N = first, first + 2, … of terms like N^order · exp(−τ N).

    Up to `order` its nodes are exact, since there a derivative in ρ must remove the term. It ends
    where the variance is so large that ρ rounds to 1.
    """
    growth, onset, depth, delay = (0.24, 0.25, 8, 7) if dtype == np.float64 else (0.4, 0.4, 4, 3)
    growth /= math.sqrt(max(1, order / 7))
    exact = order // 2 + 1
    count = delay + exact + math.log(100 / np.finfo(dtype).eps) / growth
    j = np.arange(_GROUP * math.ceil(count / _GROUP))
    damping = depth * np.exp(-onset * (j - delay - exact))
    extra = np.where(j < exact, 0, np.exp(growth * (j - delay - exact) - damping) / growth)
    return first + 2 * (j + extra), 1 + extra * (growth + onset * damping)


def _cutoffs(
    mixture: Mixture, nodes: np.ndarray, sizes: np.ndarray, start: int, dtype: np.dtype
) -> np.ndarray:
    """The least ν at which the terms after each group are negligible on the diagonal.

    By Cauchy and Schwarz they are then negligible everywhere. `sizes` are the logarithms of the
    terms' constants. At small variance each term dwarfs the next, so they are measured from term
    `start`, which survives every derivative.
    """
    q = np.geomspace(1e-20, 1e16, 200)
    rates = np.log1p(mixture.variances / q[:, None, None]) / -2
    steps = (nodes - nodes[start]).clip(0)[:, None]
    weights = np.log(np.abs(mixture.weights[min(mixture.weights)]))
    terms = sizes + 2 * scipy.special.logsumexp(rates * steps + weights, axis=2)
    tails = np.logaddexp.accumulate(terms[:, ::-1], axis=1)[:, ::-1]
    counts = (tails[:, _GROUP::_GROUP] - tails[:, :1] < np.log(np.finfo(dtype).eps)).sum(axis=0)
    return np.where(counts, 1 / (q[counts - 1] + mixture.reference), np.inf)
