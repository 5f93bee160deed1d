"""The runs on which the scorecard is published. They were first judged after the rules were frozen.

The causes are model-labelled, from how each run was built, as in scored_runs.py.
"""

from scored_runs import Scored


def forward() -> dict[str, Scored]:
    return {}


def gridless() -> dict[str, Scored]:
    return {}


def held_out() -> dict[str, Scored]:
    return forward() | gridless()
