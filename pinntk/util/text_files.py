"""The text in a file that a user saved."""

import re

_LINE_END = re.compile(r"\r\n?")
_FENCE = re.compile(r"\A(\s*)```\w*[ \t]*$|^```\s*\Z", re.MULTILINE)


def decoded(data: bytes) -> str:
    """The text of UTF-8, of Windows-1252, or of UTF-16 with its byte-order mark.

    Lines end as on Unix. The fence around text that was copied from a Markdown page is left out.
    """
    import charset_normalizer  # the built-in examples need none

    # The library judges an encoding by how much the text looks like prose, which numbers and signs
    # such as µ and ° do not. Given one character to judge, it takes the first encoding that is
    # valid for the whole file. Latin-1 always is, and keeps the numbers in any other code page.
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    return _FENCE.sub(r"\1", _LINE_END.sub("\n", str(match)))
