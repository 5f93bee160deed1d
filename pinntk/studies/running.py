"""A study's training."""

from pinntk.studies.examining import largest_rate
from pinntk.studies.setup import Setup
from pinntk.training import running
from pinntk.training.run import Run


def lane(setup: Setup) -> running.Lane:
    arguments = setup.start, setup.study.training, setup.problem.redrawn
    return running.Lane(*arguments, lambda: (setup.initial_gram, largest_rate(setup)))


def train(setup: Setup, stops: list[int] | None = None) -> Run:
    """By default the whole budget, measured at its end alone."""
    return running.train([lane(setup)], stops or sorted({0, setup.study.training.steps}))[0]
