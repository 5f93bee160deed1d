"""Whether a diagnosis puts the error down to the data."""

from collections.abc import Mapping
from typing import Any


def is_limited_by_data(diagnosis: Mapping[str, Any]) -> bool:
    """Whether better data would gain more than better training, in every field."""
    fields = (diagnosis.get("fields") or {}).values()
    return all(
        (one.get("error_from_data") or 0) > (one.get("error_from_training") or 0) for one in fields
    )
