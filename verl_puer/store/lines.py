"""Files of JSON lines that only grow."""

import json
import os
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import Any


def digest(*parts: object) -> str:
    """Return a short name for JSON values, by which a line can be found again."""
    return blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=12).hexdigest()


def append_lines(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    """Add entries, so that they outlive a crash a moment later."""
    text = "".join(f"{json.dumps(entry, ensure_ascii=False)}\n" for entry in entries)
    with path.open("a+b") as file:
        # A full disk may have cut the last line short.
        file.seek(max(file.tell() - 1, 0))
        is_cut = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * is_cut + text.encode())
        file.flush()
        os.fsync(file.fileno())
