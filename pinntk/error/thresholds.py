"""Every tuned number that stands behind a verdict or a cause, each with its reason."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The values at which a measurement changes a verdict or a cause.

    Sizes, caps on work and the strengths of remedies are not thresholds, and stay with their code.
    """

    # ---- The estimate of the error ----

    # An estimate that is not confirmed is taken to be off by up to this factor.
    unconfirmed_factor: float = 3.0
    # Other test points change an error by about this share, so no margin is smaller.
    least_margin: float = 0.05
    # An unknown's margin is at least this share of it, unless the trained value is nearly as close.
    least_unknown_margin: float = 1e-3
    # A linearisation confirms a relative error e up to the first, with a margin of the second × e².
    first_order_error: float = 0.05
    second_order_margin: float = 5.0
    # Polynomials that leave this share of the residual have found the error, to within 5% of it.
    polynomial_residual: float = 2e-3
    polynomial_margin: float = 25.0
    # They tell a solution from zero above this multiple of that share of the error.
    polynomial_resolution: float = 30.0
    # Two degrees show convergence if the residual falls by this factor, and ends under this share
    # of the network's residual or under that share of the right sides.
    two_degrees_fall: float = 0.5
    two_degrees_residual: float = 0.3
    two_degrees_unmet: float = 0.01
    # A Gaussian process that predicts left-out residuals this well is right to within half.
    process_residual: float = 0.05
    process_margin: float = 0.5
    # It also confirms a fit that leaves this share of the residual, if the two differ by a third.
    nearly_solved: float = 0.1
    estimates_agree: float = 1 / 3
    # A mesh level counts as a solution under this relative residual. It must also have fallen by 4,
    # unless it is under the second, where round-off stops the fall.
    spline_residual: float = 0.03
    spline_exact: float = 1e-4
    # Levels that differ by more than this share of the solution have not begun to converge.
    spline_agreement: float = 0.3
    # Levels can agree on an arbitrary solution if the terms miss this share of a smooth change.
    spline_unnoticed: float = 0.02
    # A residual that two refinements do not cut to this share has stopped falling.
    spline_stagnation: float = 0.5
    # No finer mesh is worth its time once the margin is this share of the network's error, or once
    # a field's solution is under the second share of its error.
    spline_margin: float = 0.15
    spline_zero: float = 0.01
    # The margin for noisy data covers this share of all draws of the noise.
    noise_coverage: float = 0.99
    # Misfits that correlate this much with their nearest neighbours are a pattern, and no noise.
    noise_correlation: float = 0.6
    # A field within so many margins of zero may be zero. It counts as zero if it is also known to
    # be under this share of the size that its equations imply.
    zero_margins: float = 2.0
    zero_share: float = 0.1
    # Where zero meets every term, a solution under this share of the network is that zero.
    nearly_zero: float = 0.1

    # ---- The verdict ----

    # Round-off of this share of the target hides the error from every estimate.
    round_off_of_target: float = 0.1
    # Noise that makes this share of a field's margin is what keeps its verdict open.
    noisy_margin: float = 0.2
    # A forecast fails once the geometric middle of its range is so many times the target.
    forecast_failure: float = 1.5

    # ---- Whether the problem has one solution ----

    # A field that varies by under this share of its mean may have settled on a constant solution.
    flat_field: float = 0.02
    # A change is in the null space if the terms' response to it is this weak, and fell by this
    # factor over the last quarter of the degrees. That of a stiff problem levels off.
    null_response: float = 1e-4
    null_fall: float = 10.0
    # At a wall with no condition such a change is expected, so weaker signs of it will do.
    suspected_null_response: float = 1.0
    suspected_null_fall: float = 1.3
    # A field or an unknown with this share of such a change is undetermined.
    null_share: float = 0.01
    # This share of a curved boundary with no condition is a wall, and no gap between points.
    bare_wall: float = 0.05
    # A model cannot make a change if its nearest move misses by this share, further moves have at
    # most this cosine with the missing part, and the change is this smooth, so not just too fine.
    unreachable_miss: float = 0.3
    unreachable_cosine: float = 1e-3
    unreachable_smooth: float = 0.9
    # Terms are incompatible if least squares leaves this share of the right sides, more polynomials
    # change that residual by under this share, and low degrees hold this share of its square.
    incompatible_residual: float = 2e-3
    incompatible_change: float = 0.3
    incompatible_smooth: float = 0.7
    # With this share of that residual on curved walls, a small hole may explain it.
    small_hole: float = 0.1
    # So may a boundary layer: the highest derivatives are under this share of a row, in that share
    # of the rows.
    thin_layer: float = 0.02
    thin_layer_rows: float = 0.1
    # Data contradict the equations if the splines miss them by this share, and by this multiple of
    # their residual in the other terms.
    data_misfit: float = 0.02
    data_misfit_factor: float = 3.0

    # ---- The verdict ----

    # ---- The causes ----


THRESHOLDS = Thresholds()
