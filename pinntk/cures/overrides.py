"""What a cure may change in a study, and what it has changed."""

import re
from collections.abc import Mapping
from typing import Any

from pinntk.networks.network_set import is_network_key
from pinntk.results.record import plain
from pinntk.study.experiment import Experiment
from pinntk.study.schema import Study
from pinntk.util.settings import Settings

_SET_UP = re.compile(r"(networks?|training)(\..+)?|terms\..+\.(weight|batch|points)|ansatz\..+")
_REDRAWS = re.compile(r"training\.(then\.\d+\.)?(adaptive|resample_every)")


def data_terms(experiment: Experiment) -> list[str]:
    """The terms whose points are observations, even if the study only counts them."""
    own = [name for name, term in experiment.study.terms.items() if term.has_own_points]
    return list(dict.fromkeys(own + experiment.plan.roles.data))


def permitted(overrides: Mapping[str, Any], experiment: Experiment) -> dict[str, Any]:
    """The overrides that leave the equations, conditions, data and domain as they are."""
    data = data_terms(experiment)
    fixed = {f"terms.{name}.points" for name in data} | {
        f"ansatz.{f}" for f in experiment.study.ansatz
    }
    redrawn = experiment.plan.roles.drawn(data)
    return {
        key: value
        for key, value in overrides.items()
        if _SET_UP.fullmatch(key)
        and key not in fixed
        and not (redrawn and _REDRAWS.fullmatch(key))
        and not (experiment.own_model is not None and _changes_the_model(key))
    }


def _changes_the_model(key: str) -> bool:
    return is_network_key(key) or key.startswith("ansatz.") or key == "training.windows"


def between(original: Study, study: Study) -> dict[str, Any]:
    """The overrides that turn the `original` study into a cure's `study`."""
    tables: dict[str, tuple[Settings, Settings]] = {
        **{k: (old, study.network_set.tables[k]) for k, old in original.network_set.tables.items()},
        "training": (original.training, study.training),
    }
    tables |= {f"terms.{name}": (term, study.terms[name]) for name, term in original.terms.items()}
    found = {
        f"{place}.{key}": _stated(value)
        for place, (old, new) in tables.items()
        for key, value in new
        if value is not getattr(old, key) and value != getattr(old, key)
    }
    for place, network in study.network_set.tables.items():  # whose architecture may have changed
        stated = original.network_set.tables[place].model_fields_set
        found |= {f"{place}.{key}": None for key in network.foreign_keys if key in stated}
    return found | {f"ansatz.{f}": a for f, a in study.ansatz.items() if f not in original.ansatz}


def _stated(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_stated(item) for item in value]
    if not isinstance(value, Settings):
        return plain(value) if isinstance(value, dict) else value
    defaults = type(value)()
    return {k: _stated(v) for k, v in value if v != getattr(defaults, k) or k == "optimizer"}
