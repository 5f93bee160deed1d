"""A study's training."""

from pinntk.studies import identity
from pinntk.studies.examining import largest_rate
from pinntk.studies.setup import Setup
from pinntk.training import running
from pinntk.training.journal import Journal
from pinntk.training.run import Run


def lane(setup: Setup, stops: list[int]) -> running.Lane:
    setup.require_room_to_train()
    journal = None
    if setup.checkpoints:
        journal = Journal(
            setup.checkpoints, identity.digest([identity.of_training(setup), stops])[0]
        )
    arguments = setup.start, setup.study.training, setup.problem.redrawn
    return running.Lane(*arguments, lambda: (setup.initial_gram, largest_rate(setup)), journal)


def train(setup: Setup, stops: list[int] | None = None) -> Run:
    """By default the whole budget, measured at its end alone."""
    stops = stops or sorted({0, setup.study.training.steps})
    return running.train([lane(setup, stops)], stops)[0]
