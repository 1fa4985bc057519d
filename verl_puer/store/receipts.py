"""What this user's own commands have made. It is kept outside any run folder, where nobody else can write it."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_state_path


def write_receipt(command: str, path: Path, content: bytes) -> None:
    """Record that `command` put `content` at `path`. With no home to write in, the user is asked again later."""
    receipt = _receipt(command, path)
    with suppress(OSError):
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_bytes(sha256(content).digest())


def has_receipt(command: str, path: Path, content: bytes) -> bool:
    """Tell whether `content` is what `command` last put at `path`."""
    try:
        return _receipt(command, path).read_bytes() == sha256(content).digest()
    except OSError:
        return False


def _receipt(command: str, path: Path) -> Path:
    name = sha256(command.encode() + b" " + bytes(path.resolve())).hexdigest()
    return user_state_path("verl-puer") / "receipts" / name
