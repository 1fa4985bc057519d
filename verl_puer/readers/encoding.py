"""Turns a file's bytes into text."""

import re

from verl_puer.errors import InputError

# Spreadsheets write the Windows code pages, and the detector cannot well tell these from them.
RARE = frozenset({"ISO-8859-2", "ISO-8859-4", "ISO-8859-13"})
# The detector would obey a <meta> tag in a cell, and takes the £ of a price for a Polish Ł.
_MISLEADING = re.compile(rb"<(?=[mM])|\xa3(?<![\x80-\xff].)(?![A-Za-z\x80-\xff])")


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """Return the text and the name of its encoding. `encoding` names that of a file which is not in Unicode."""
    if data.isascii():
        return data.decode(), "UTF-8"
    from turbohtml.detect import Detection, detect

    found = detect(_MISLEADING.sub(b" ", data), Detection(excluded=RARE))
    label = str(found.encoding)
    try:
        if encoding and not label.startswith("UTF"):
            return data.decode(encoding), encoding
        if label.startswith("UTF-8") or _holds_utf8(data):
            return data.decode("utf-8-sig"), "UTF-8"
        return data.decode(found.codec or "utf-8").removeprefix("\ufeff"), label
    except UnicodeDecodeError as error:
        line = 1 + error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {line}: this is not {error.encoding}. Retype the line, or check tables.encoding."
        ) from error


def _holds_utf8(data: bytes) -> bool:
    """Tell whether a file is UTF-8 but for some stray bytes. Read in any other encoding, the rest would be garbled."""
    readable = data.decode(errors="ignore")
    return len(readable) - len(readable.encode("ascii", "ignore")) >= len(data) - len(readable.encode())
