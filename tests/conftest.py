import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import verl_puer
from verl_puer.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
EXAMPLE = SimpleNamespace(
    **{name: ROOT / f"examples/products/{name}.csv" for name in ("left", "right", "known", "gold")}
)


@pytest.fixture(scope="session")
def example_run(tmp_path_factory):
    """A finished run on the bundled example. Tests must not change its folder."""
    return verl_puer.match(EXAMPLE.left, EXAMPLE.right, known=EXAMPLE.known, out=tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def data():
    """The folder of the public benchmarks."""
    folder = Path(os.environ.get("PUER_DATA_DIR", "no-data")).absolute()
    if not (folder / "amazon-google").is_dir():
        pytest.skip("needs the benchmarks in PUER_DATA_DIR")
    return folder


@pytest.fixture
def puer(monkeypatch, capsys):
    """Run the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["puer", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return SimpleNamespace(status=stop.value.code, **capsys.readouterr()._asdict())

    return run
