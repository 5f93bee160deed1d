"""Every tuned number that stands behind a verdict or a cause, each with its reason."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The values at which a measurement changes a verdict or a cause.

    Sizes, caps on work and the strengths of remedies are not thresholds, and stay with their code.
    """

    # ---- The verdict ----

    # ---- The causes ----


THRESHOLDS = Thresholds()
