"""The JSON Schema of a study file, with which an editor completes and checks it."""

from typing import Any

from pydantic.json_schema import models_json_schema

from pinntk.data.table import DataTable, Interpolated
from pinntk.study.schema import Study

Json = dict[str, Any]

_TEXT, _FORMULA = {"type": "string"}, {"type": ["string", "number"]}
_TABLE = {
    "anyOf": [
        _TEXT,
        {"type": "object", "if": {"required": ["file"]}, "then": {"$ref": "#/$defs/DataTable"}},
    ]
}
_FUNCTION = {"anyOf": [_FORMULA, {"$ref": "#/$defs/Interpolated"}]}
_COUNT = {"type": "integer", "minimum": 1}
_INTERVAL = {"type": "array", "items": _FORMULA, "minItems": 2, "maxItems": 2}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def _by_name(entry: Json) -> Json:
    return {"type": "object", "additionalProperties": entry}


# The keys whose own validators say nothing to pydantic, as a file states them.
_STATED: dict[str, Json] = {
    "domain": _by_name(_INTERVAL),
    "box": _by_name(_INTERVAL),
    **dict.fromkeys(["ball", "ansatz", "about"], _by_name(_FORMULA)),
    **dict.fromkeys(["define", "exact"], _by_name(_FUNCTION)),
    **dict.fromkeys(["weight", "radius"], _FORMULA),
    **dict.fromkeys(["table", "polygon"], _TABLE),
    "equation": {"anyOf": [_TEXT, {"type": "array", "items": _TEXT}]},
    "points": {"anyOf": [_COUNT, {"type": "array"}, _TABLE]},
    "subdomains": {"anyOf": [_COUNT, _by_name(_COUNT)]},
    "normals": {"type": "array"},
    "mesh": {"anyOf": [_TEXT, {"$ref": "#/$defs/MeshTable"}]},
    "learning_rate": {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"const": "auto"}]},
}
_SWITCHES = ("adaptive", "causal", "pseudo_time")


def study_schema() -> Json:
    """The schema of a study file, in draft 7 of the standard."""
    models = [(model, "validation") for model in (Study, DataTable, Interpolated)]
    tables = _tidied(models_json_schema(models)[1]["$defs"])  # type: ignore[arg-type]
    for table in tables.values():
        if "description" in table:  # a docstring, whose example is of no use in a file
            table["description"] = table["description"].partition("\n\nExample:")[0]
        for key, entry in table["properties"].items():
            default = {"default": entry["default"]} if "default" in entry else {}
            if key in _SWITCHES:
                entry = {"anyOf": [{"type": "boolean"}, entry]}
            elif "prefixItems" in entry:  # a tuple, which this draft of the standard calls `items`
                entry["items"] = entry.pop("prefixItems")
            elif entry.get("type") == "array":  # a list of one may be the bare item
                entry = {"anyOf": [entry["items"], entry]}
            table["properties"][key] = _STATED.get(key, entry) | default
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A pinntk study"}
    return dialect | tables.pop("Study") | {"$defs": tables}


def _tidied(part: Any) -> Any:
    """A schema without null, which TOML lacks, and without titles that only repeat a key."""
    if isinstance(part, list):
        return [_tidied(item) for item in part if item != {"type": "null"}]
    if not isinstance(part, dict):
        return part
    kept = {
        _BOUNDS.get(key, key): _tidied(value)
        for key, value in part.items()
        if value is not None and not (key == "title" and isinstance(value, str))
    }
    return kept.pop("anyOf")[0] | kept if len(kept.get("anyOf", ())) == 1 else kept
