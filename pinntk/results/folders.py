"""Names whose last two users are being changed."""

from pinntk.results.disk import write_text
from pinntk.results.files import CURED_HEADING as CURED_MARK

__all__ = ["CURED_MARK", "write_text"]
