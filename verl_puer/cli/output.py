"""The file that `predict` or `score` writes. No file of the user's is replaced unasked."""

from pathlib import Path
from typing import TYPE_CHECKING

from verl_puer.errors import InputError
from verl_puer.store.receipts import has_receipt, write_receipt

if TYPE_CHECKING:
    import pandas as pd


def check_output(out: Path, command: str, *, force: bool) -> None:
    """Refuse to replace any file but one that this command wrote there, and that has not changed since."""
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a file. Give --out the name of the file to write.")
    if out.exists() and not force and not has_receipt(command, out, out.read_bytes()):
        raise InputError(
            f"{out} exists, and is not an unchanged output of `puer {command}`. "
            "Choose another file, or add --force to replace it."
        )


def write_output(rows: "pd.DataFrame", out: Path, command: str, *, force: bool) -> None:
    """Write Parquet if the suffix says so, and otherwise CSV."""
    from verl_puer.data.csv_files import to_csv
    from verl_puer.readers.sources import PARQUET
    from verl_puer.store.folder import write_atomically

    content = rows.to_parquet(index=False) if out.suffix.lower() in PARQUET else to_csv(rows)
    # The work may have taken long enough for the file to appear or to change.
    check_output(out, command, force=force)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    write_receipt(command, out, content)
