"""One activation layer of the infinite-width kernel's recursion, on Taylor series.

For (u, v) Gaussian with variances q, q′ and covariance c, a layer needs E[φ(u) φ(v)] and
E[φ′(u) φ′(v)]. `side` does the work that depends on one variance, once for each row, and `pair`
does the rest for each entry. `mean` gives E[φ(u)].
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.kernels.taylor import mehler
from pinntk.kernels.taylor.jets import Jet, compose, raised
from pinntk.kernels.taylor.mehler import Feature, Wanted
from pinntk.kernels.taylor.moments import moments
from pinntk.networks.activations import Activation, Mixture, mixtures
from pinntk.util.fusion import stored

RowSeries = dict[str, Any]  # what `side` gives; its leaves are Jets


def dual(activation: Activation, dtype: np.dtype) -> "Dual":
    """The dual activation, which computes E[φ φ] and E[φ′ φ′], or their means over a basis."""
    if activation == "sin":
        return SineDual()
    parts = mixtures(activation, dtype)
    groups = [tuple(one for one in parts if one.is_odd == is_odd) for is_odd in (True, False)]
    duals = [MixtureDual(group) for group in groups if group]
    return duals[0] if len(duals) == 1 else SumDual(*duals)


class SineDual:
    """The dual of sin: the expectations are (exp(c − m) ∓ exp(−c − m)) / 2, m = (q + q′) / 2."""

    def side(self, q: Jet) -> RowSeries:
        return {"half": q.scaled(-0.5)}

    def pair(self, left: RowSeries, c: Jet, right: RowSeries) -> tuple[Jet, Jet]:
        mean = left["half"] + right["half"]
        near, far = (_half_exp(mean + signed) for signed in (c, c.scaled(-1.0)))
        return near - far, near + far

    def mean(self, q: Jet) -> Jet:
        return compose(q.algebra, [jnp.zeros_like(q.constant)], [])


def _half_exp(jet: Jet) -> Jet:
    return compose(
        jet.algebra, [jnp.exp(jet.constant) / 2] * (jet.algebra.degree + 1), jet.powers()
    )


@dataclasses.dataclass(frozen=True)
class MixtureDual:
    """The sum of the duals of `mixtures`, as a series in ν = 1 / (q + s₀) and ρ = c √(ν ν′).

    The mixtures differ only in their weights and offsets. The `moments` R are homogeneous, so with
    κ = s − s₀,

        R_pr(q + s, q′ + t, c) = ν^((p−1)/2) ν′^((r−1)/2) R_pr(1 + κ ν, 1 + κ′ ν′, ρ).

    Expanding in q and c directly is shorter, but its terms cancel like a power of q when the
    activation saturates. In these variables they do not, and a mixture of one term (erf, gelu,
    relu) has κ = 0 and needs a series in ρ alone.
    """

    mixtures: tuple[Mixture, ...]

    @property
    def mixture(self) -> Mixture:
        """The first of the mixtures, for what they all share."""
        return self.mixtures[0]

    def mean(self, q: Jet, factors: Sequence[float] = (1.0,)) -> Jet:
        """The mean E[φ(u)] at the variance q, or the sum of the mixtures' means times `factors`."""
        powers = [] if self.mixture.is_odd else q.powers()
        pairs = list(zip(factors, self.mixtures, strict=True))
        derivatives: list[Any] = [
            sum(factor * one.mean(q.constant, n) for factor, one in pairs)
            for n in range(len(powers) + 1)
        ]
        return compose(q.algebra, derivatives, powers)

    def side(self, q: Jet) -> RowSeries:
        total = q.shifted(self.mixture.reference)
        alive = None
        if self.mixture.reference == 0 and q.algebra.degree == 0:
            # Without biases every ReLU is off at the origin, and JAX takes its slope there as 0.
            alive = q.constant > 0
            total = total.shifted(~alive)
        powers = total.powers()
        inverse = raised(total, -1, powers)
        steps = inverse.powers() if len(self.mixture.variances) > 1 else []
        factors: dict[Feature, Jet | None] = {}
        for p in self.mixture.weights:
            scale = None if p == 1 else raised(total, (1 - p) / 2, powers)
            factors[p, 0] = scale if scale is None or alive is None else scale.scaled(alive)
            factors |= {(p, u): _times(scale, step) for u, step in enumerate(steps, start=1)}
        side = {"root": raised(total, -0.5, powers), "factors": factors}
        if any(self._offsets) and not self.mixture.is_odd:
            side["offset_mean"] = self.mean(q, self._offsets)
        return side

    @property
    def _offsets(self) -> list[float]:
        return [one.offset for one in self.mixtures]

    def pair(self, left: RowSeries, c: Jet, right: RowSeries) -> tuple[Jet, Jet]:
        rho = left["root"] * (c * right["root"])
        if rho.constant.ndim > 1:  # a tile; for rows alone, more loops only take longer to compile
            rho = rho.stored()
        degree = c.algebra.degree
        powers = rho.powers()
        wanted = tuple(
            (f, g, n)
            for f in left["factors"]
            for g in right["factors"]
            for n in range(degree + 2 - f[1] - g[1])
            if f[1] + g[1] <= degree
        )
        sums = self._sums(
            wanted, left["root"].constant ** 2, rho.constant, right["root"].constant ** 2
        )

        def expectation(shift: int) -> Jet:
            def series(f: Feature, g: Feature) -> Jet:
                count = degree + 1 - f[1] - g[1]
                return compose(c.algebra, [sums[f, g, n + shift] for n in range(count)], powers)

            def inner(f: Feature) -> Jet:
                factors = right["factors"].items()
                return _total(_times(r, series(f, g)) for g, r in factors if (f, g, 0) in sums)

            return _total(_times(factor, inner(f)) for f, factor in left["factors"].items())

        value = expectation(0)
        # With φ = o + g, E[φ φ] is E[g g] + o E[φ(u)] + o E[φ(v)] − o², and an odd g has no mean.
        square = sum(offset**2 for offset in self._offsets)
        if "offset_mean" in left:
            value = (value + left["offset_mean"] + right["offset_mean"]).shifted(-square)
        elif square:
            value = value.shifted(square)
        return value, left["root"] * (expectation(1) * right["root"])

    def _sums(
        self, wanted: tuple[Wanted, ...], nu: Array, rho: Array, nu_right: Array
    ) -> dict[Wanted, Array]:
        """The sums over the mixture, as in `mehler.sums`, or in closed form for a single term."""
        parts = self.mixture
        if len(parts.variances) > 1:
            each = [mehler.sums(one, wanted, nu, rho, nu_right) for one in self.mixtures]
            totals = [_total(terms) for terms in zip(*each, strict=True)]
            return dict(zip(wanted, stored(totals), strict=True))
        orders = [(p + n, r + n) for (p, _), (r, _), n in wanted]
        one = jnp.ones((), rho.dtype)
        values = moments(
            orders, one, one, rho, centred=1 in parts.weights, rough=parts.reference == 0
        )
        weights = [float(parts.weights[p][0] * parts.weights[r][0]) for (p, _), (r, _), _ in wanted]
        sums = [values[order] * weight for order, weight in zip(orders, weights, strict=True)]
        return dict(zip(wanted, stored(sums) if rho.ndim > 1 else sums, strict=True))


@dataclasses.dataclass(frozen=True)
class SumDual:
    """The dual of a basis that has `odd` and `even` functions."""

    odd: MixtureDual
    even: MixtureDual

    def side(self, q: Jet) -> RowSeries:
        return {"odd": self.odd.side(q), "even": self.even.side(q)}

    def pair(self, left: RowSeries, c: Jet, right: RowSeries) -> tuple[Jet, Jet]:
        odd = self.odd.pair(left["odd"], c, right["odd"])
        even = self.even.pair(left["even"], c, right["even"])
        return odd[0] + even[0], odd[1] + even[1]


Dual = Any  # a `SineDual`, a `MixtureDual` or a `SumDual`


def _times(factor: Jet | None, jet: Jet) -> Jet:
    return jet if factor is None else factor * jet


def _total(terms: Any) -> Any:
    return functools.reduce(operator.add, terms)
