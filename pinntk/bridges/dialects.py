"""A remedy's overrides in the terms of the user's own library."""

import re
from collections.abc import Mapping
from typing import Any

_FINISH = {
    "optax": "finish with `optax.lbfgs()`, or with Gauss–Newton in `pinntk cure`",
    "deepxde": 'finish with `model.compile("L-BFGS")` and `model.train()`',
}
_EITHER = {
    r"training\.windows": "cut time into {value} windows, and train them in turn",
    r"training.*\.causal": "weight each time by exp(−the residual loss of earlier times)",
    r"training.*\.weighting": "set each term's weight to the inverse of its gradient's norm",
    r"training.*\.batch": "use batches of {value} points",
    r"unknowns\.(?P<name>.+)": "start {name} at {value}",
    r"ansatz\.(?P<name>.+)": "let the model return {name} = {value}",
}
_OWN = {
    "optax": {
        r"training.*\.learning_rate": "pass `learning_rate={value}` to your Optax optimiser",
        r"training.*\.schedule": "pass `optax.cosine_decay_schedule(rate, steps)` as its rate",
        r"training.*\.steps": "train for {value} steps",
        r"training.*\.adaptive": "draw new points with chances in proportion to the residual",
        r"terms\.(?P<name>.+)\.weight": "weight {name} by {value}",
        r"terms\.(?P<name>.+)\.points": "give {name} {value} points",
    },
    "deepxde": {
        r"training.*\.learning_rate": "pass `lr={value}` to `model.compile`",
        r"training.*\.schedule": 'pass `decay=("cosine", iterations, 0)` to `model.compile`',
        r"training.*\.steps": "pass `iterations={value}` to `model.train`",
        r"training.*\.adaptive": "add points of large residual with `data.add_anchors`",
        r"terms\.pde.*\.points": "pass `num_domain={value}`",
        r"terms\.IC.*\.points": "pass `num_initial={value}`",
        r"terms\..+\.points": "pass `num_boundary={value}`",
        r"loss_weights": "pass `loss_weights={value}` to `model.compile`",
    },
}


def in_optax(overrides: Mapping[str, Any]) -> str:
    return _worded("optax", overrides)


def in_deepxde(weights: Mapping[str, float], overrides: Mapping[str, Any]) -> str:
    """`weights` are the present ones, in DeepXDE's order."""
    changed = [overrides.get(f"terms.{name}.weight", weight) for name, weight in weights.items()]
    listed = {"loss_weights": changed} if changed != list(weights.values()) else {}
    return _worded("deepxde", listed | dict(overrides))


def _worded(library: str, overrides: Mapping[str, Any]) -> str:
    second = any(key == "training.then" or v == "gauss-newton" for key, v in overrides.items())
    said = []
    for key, value in overrides.items():
        for pattern, text in (_OWN[library] | _EITHER).items():
            if (match := re.fullmatch(pattern, key)) and not (second and key.endswith("steps")):
                said.append(
                    text.format(value=1e-3 if value == "auto" else value, **match.groupdict())
                )
                break
    text = "; ".join(dict.fromkeys(said + [_FINISH[library]] * second))
    return text and f"{text[0].upper()}{text[1:]}."
