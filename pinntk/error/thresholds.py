"""Every tuned number that stands behind a verdict or a cause, each with its reason."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The values at which a measurement changes a verdict or a cause.

    Sizes, caps on work, tolerances of round-off and the strengths of remedies are not thresholds,
    and stay with their code.
    """

    # ---- The estimate of the error ----

    # An estimate that is not confirmed is taken to be off by up to this factor.
    unconfirmed_factor: float = 3.0
    # Other test points change an error by about this share, so no margin is smaller.
    least_margin: float = 0.05
    # An unknown's margin is at least this share of it, unless the trained value is nearly as close.
    least_unknown_margin: float = 1e-3
    # In a ranking, an unknown's error is relative to at least this share of the largest unknown.
    small_unknown: float = 0.01
    # A linearisation confirms a relative error e up to the first, with a margin of the second × e².
    first_order_error: float = 0.05
    second_order_margin: float = 5.0
    # Polynomials that leave this share of the residual have found the error, to within 5% of it.
    polynomial_residual: float = 2e-3
    polynomial_margin: float = 25.0
    # High degrees can hide a residual in a corner, so rows that are left out must keep under this.
    polynomial_between: float = 0.1
    # They tell a solution from zero above this multiple of that share of the error.
    polynomial_resolution: float = 30.0
    # Beyond three coordinates, more polynomials add too few degrees to mend a fit that leaves this.
    polynomial_hopeless: float = 0.05
    # A network is worth refining under this dimensionless residual. Above it, the other estimators
    # resolve its error, and they also find where its solution is steep.
    nearly_met: float = 0.01
    # A refined copy that leaves this share of the residual has found the error, to within that
    # multiple of the share. Under the third share, a richer copy may still get there.
    refined_residual: float = 0.03
    refined_margin: float = 15.0
    refined_hopeful: float = 0.6
    # No other solver resolves an error under the first. There a copy that is only hopeful bounds it
    # from above, with a margin of the second × its share, if that is under the third × the target.
    refined_tiny: float = 1e-5
    refined_wide_margin: float = 100.0
    refined_of_target: float = 0.1
    # The error of a trained copy is at most this many times the estimate from its residual.
    copy_safety: float = 2.0
    # No further steps are worth their time once that bound is this share of the network's error.
    copy_margin: float = 0.2
    # Copies agree if the bound is this share of the solution, or a third of the network's error.
    copy_agreement: float = 0.1
    # Two copies are stuck for one reason if the cosine between their residuals is above this.
    copy_likeness: float = 0.7
    # The copy on the network's branch gives way to another with so many times less residual.
    copy_behind: float = 3.0
    # A copy has met the terms under the first balanced residual, and has failed over the second.
    copy_met: float = 1e-3
    copy_stuck: float = 1e-2
    # A network within this share of a known solution is on its branch.
    same_branch: float = 0.5
    # Solutions that differ by less than this share are taken for one.
    other_solution: float = 0.2
    # The test points have missed a thin feature if a finer quadrature finds this many times their
    # error. Sampling alone explains less.
    missed_feature: float = 1.25
    # An evolution that amplifies a change by this factor can hide its error from least squares.
    unstable_growth: float = 1e4
    # A stated value is grossly missed from this share of its own size and of the network's.
    gross_miss: float = 0.5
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
    # Between the points of a condition that is known only at those, all meshes can agree on a wrong
    # course. A distance from them up to this share of the solution may be theirs.
    spline_between_points: float = 3e-4
    # Above this residual, a level is no start for Newton's method, and the next one is marched.
    spline_far: float = 0.15
    # The margin for noisy data covers this share of all draws of the noise.
    noise_coverage: float = 0.99
    # A data term that adds this share of the variance limits that margin's degrees of freedom.
    noise_share: float = 0.1
    # Fewer data than this cannot show how noisy they are.
    fewest_noisy_data: int = 16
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
    # With ρ the steps of a forecast over those taken, its range covers speeds of training of ρ to
    # these powers, and a further factor of ρ to the second in the error. Gradient descent has no
    # preconditioner that could change, and gets the third share of those powers. All were chosen on
    # the calibration set-ups of experiments/forecasts.py.
    forecast_speed_powers: tuple[float, float] = (1, -0.1)
    forecast_margin_power: float = 0.2
    forecast_descent_share: float = 0.5
    # A forecast that the error falls by some factor can be off by this power of that factor.
    forecast_gain_power: float = 0.3

    # ---- Whether the problem has one solution ----

    # A field that varies by under this share of its mean may have settled on a constant solution.
    flat_field: float = 0.02
    # A hard constraint that fixes a value above this share of the network rules out zero.
    fixed_value: float = 1e-5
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
    # An equation is singular at a face if, in the hundredth of the domain next to it, its highest
    # derivative keeps under this share of its usual weight. Beside a 1/r it keeps about 0.03.
    singular_face: float = 0.1
    # With fewer independent parameters, a constraint cannot be told from a lack of capacity.
    fewest_directions: int = 8
    # Under this response the free changes are known well enough to be taken out of the error.
    clear_null_response: float = 1e-4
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
    # A boundary layer may explain it: the highest derivatives are under this share of a row, in
    # that share of the rows.
    thin_layer: float = 0.02
    thin_layer_rows: float = 0.1
    # Data contradict the equations if the splines miss them by this share, and by this multiple of
    # their residual in the other terms.
    data_misfit: float = 0.02
    data_misfit_factor: float = 3.0

    # ---- The causes ----

    # Causes are sought from this share of the target if the estimate is not confirmed, since it may
    # be too low. A remedy that is forecast to get below it is good enough.
    concern: float = 0.7
    # A forecast whose range reaches below the target must be this many times too large for causes
    # to be sought, since forecasts from a pilot tend to be too high.
    forecast_leeway: float = 2.5
    # A held-out loss above this share of the zero function's fails a run whose estimate is not
    # confirmed: a shock between the points leaves a spike that is too thin for the estimators.
    hardly_better: float = 0.1

    # A share of the loss, the error or the rows from which one part outweighs all the rest.
    most: float = 0.5
    # The share of the error that the conditions must cause to be blamed. They cause over half of it
    # in many runs that fail for another reason.
    nearly_all: float = 0.8
    # The factor between two terms' rates, or between a field's size and 1, from which an ordinary
    # budget of steps cannot make up for it.
    far: float = 30.0
    # The same for coordinates, which is lower because tanh is flat from about 3 on.
    far_coordinates: float = 10.0

    # A spike with fewer training points on it than this is not integrated well.
    points_on_a_spike: int = 8
    # A term with this share of a residual that no function removes is named as contradicting.
    contradicting: float = 1e-3
    # That residual has no one place if its least is this share of its largest.
    evenly_spread: float = 0.3
    # An unstable run raises its loss within these last steps by this factor, before it overflows.
    blowing_up: tuple[int, float] = (10, 2.0)

    # The share of the parameters that have a mode within reach, in a network that is too small. A
    # network with room to spare has far fewer modes than parameters.
    parameters_in_use: float = 0.4
    # Equivalent steps of descent times the machine epsilon, from which L-BFGS has met round-off.
    # It is half of what an optimiser that only round-off stops is worth.
    steps_to_round_off: float = 0.005
    # An adaptive step from this size on moves the weights by a good part of their own size.
    bold_step: float = 0.03
    # The factors by which saturated units shrink a term's kernel, or else its number of modes.
    # Healthy training lets both grow.
    kernel_shrunk: float = 100.0
    modes_lost: float = 3.0
    # For that count, a mode's rate must be the machine epsilon to this power of the largest.
    counted_mode_power: float = 0.6
    # Stable descent never raises the loss, so it is unstable if this share of its steps do.
    rising_steps: float = 0.1
    # The share of the steps after which a run has settled, so that its losses count as late.
    late_steps: float = 0.75
    # Adam has lost its progress if it ends this many times above its lowest loss. It always bounces
    # once the loss is below `tiny_loss` times the first, so no lower one counts.
    progress_lost: float = 10.0
    tiny_loss: float = 1e-4
    # An adaptive optimiser's step can be too small only up to this share of its usual one.
    timid_step: float = 0.3
    # The factors below the edge of stability at which a step is too small. An adaptive optimiser's
    # is less, since its preconditioner grows until even a small step is near the edge.
    below_edge: float = 20.0
    below_adaptive_edge: float = 2.0
    # An adaptive optimiser cannot place an unknown well that is smaller than this many steps.
    fine_steps: float = 30.0
    # It moves a parameter by at most this share of the sum of its steps, since their signs change.
    steps_reach: float = 0.5
    # The share of a stage's steps that is forecast without noise, to see what the noise keeps up.
    calm_share: float = 0.1
    # A schedule that ends below this share of its largest step has calmed its own noise.
    decayed: float = 0.1
    # Batches are too small to guide a step if their losses typically differ by this factor.
    batch_scatter: float = 1.6

    # A term is overfitted if its held-out loss is this many times its training loss, and also
    # `overfit_of_total` times the whole training loss, so that it matters.
    overfit: float = 10.0
    overfit_of_total: float = 3.0
    # Overfitted terms are blamed only if they cause this share of the error.
    overfit_of_error: float = 0.15
    # Below the Nyquist rate this factor is enough, as it only has to rule out chance.
    aliased: float = 1.5
    # The share of a residual that one wave can get by chance.
    faint_wave: float = 0.05
    # The cycles across the domain from which a residual is a wave, and not a smooth miss.
    wave_cycles: float = 1.4
    # A mode is slow if its rate times the budget is below this, so that e⁻³ = 5% of it is left.
    slow_mode: float = 3.0
    # Balanced weights are worth having if they are forecast to leave this share of the error.
    reweighted: float = 0.7
    # A condition that is missed by less than this share of the solution's size is met.
    condition_missed: float = 0.03
    # Pairs of the error's growth in time, and its late size against the solution. A network that
    # has lost the solution needs little growth. One that is only losing it needs more.
    lost_in_time: tuple[tuple[float, float], ...] = ((1.3, 0.85), (3.0, 0.4))
    # A network with this error has learnt nothing, though a wave of up to so many cycles is easy.
    nothing_learnt: float = 0.85
    smooth_cycles: float = 3.0
    # Growth in time can be told only from so many spans of time.
    fewest_spans: int = 4
    # A front's slope against the solution's range over the domain's side, and the share of the
    # domain that holds half of the squared slope. A wave is steep too, but is so everywhere.
    steep: float = 25.0
    thin: float = 0.04


THRESHOLDS = Thresholds()
