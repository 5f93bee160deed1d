"""The place in which a user's own code holds an unknown constant."""

from typing import Any, NamedTuple


class Variable(NamedTuple):
    """An unknown as the entry `number` of a flattened PyTorch `tensor`.

    `path` is the tensor's name among the module's parameters, or None if it is held elsewhere.
    """

    tensor: Any
    number: int = 0
    path: str | None = None

    @property
    def value(self) -> float:
        return float(self.tensor.detach().reshape(-1)[self.number])
