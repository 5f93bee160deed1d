"""The weights that a user's own loop gives its terms."""

import math
from collections.abc import Mapping, Sequence

from pinntk.errors import InputError


def terms_in_use(weights: Mapping[str, float]) -> list[str]:
    """The terms whose weight is not zero. A negative or a non-finite weight is refused."""
    for name, weight in weights.items():
        if not 0 <= weight < math.inf:
            raise InputError(f"the weight of {name} is {weight}; it must be finite and at least 0")
    names = [name for name, weight in weights.items() if weight > 0]
    if not names:
        raise InputError(f"every term ({', '.join(weights)}) has the weight 0, so there is no loss")
    return names


def switched_off_note(names: Sequence[str]) -> str:
    return f"The problem is judged without {' and '.join(names)}, whose weight is 0."
