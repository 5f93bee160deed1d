"""The old names of `linearisation`, for the rules that have yet to move to it."""

from typing import Any

from pinntk.forecast.linearisation import Linearisation


class Linearised:
    def __init__(self, new: Linearisation) -> None:
        self.new, self.residuals, self.blocks = new, new.residuals, new.blocks

    def modes(self, weights: Any) -> Any:
        self.last = self.new.reweighted(weights)
        return self.last.modes

    def term_rates(self, weights: Any) -> Any:
        return self.new.reweighted(weights).term_rates

    def balanced(self, weights: Any) -> Any:
        return self.new.reweighted(weights).balanced_weights()
