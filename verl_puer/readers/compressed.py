"""A table inside a .gz or a .zip file."""

import gzip
import io
import zipfile
import zlib
from pathlib import PurePosixPath

from verl_puer.errors import InputError
from verl_puer.readers.sheet import MAX_EXPANDED_BYTES, check_expanded


def unpack(data: bytes, name: str, wanted: str) -> tuple[bytes, str]:
    """Return the content and the name of the file inside. `wanted` chooses among several in a .zip."""
    try:
        if name.lower().endswith(".gz"):
            content, inner = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_EXPANDED_BYTES + 1), name[: -len(".gz")]
            check_expanded(name, len(content))
            return content, inner
        archive = zipfile.ZipFile(io.BytesIO(data))
        member = _member(archive, name, wanted)
        check_expanded(name, member.file_size)
        return archive.open(member).read(member.file_size), member.filename
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"Cannot unpack {name} ({error}). Unpack it yourself, and give the file inside.") from error


def _member(archive: zipfile.ZipFile, name: str, wanted: str) -> zipfile.ZipInfo:
    # macOS adds a hidden file beside each one that it packs.
    members = {
        member.filename: member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    }
    if not members:
        raise InputError(f"{name} is empty. It needs to hold a table.")
    first = next(iter(members))
    if wanted not in members and (wanted or len(members) > 1):
        raise InputError(f"{name} holds: {', '.join(list(members)[:10])}. Name one of them: '{name}#{first}'.")
    return members[wanted or first]
