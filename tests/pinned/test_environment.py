"""Installs the pinned GPU environment, which needs no GPU, and runs the other tests of this folder in it."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.isolation import isolated

pytestmark = [pytest.mark.full, pytest.mark.skipif(bool(find_spec("vllm")), reason="this is that environment")]


@pytest.fixture(scope="module")
def python():
    venv = Path(f"{sys.prefix}-gpu")
    subprocess.run(["bash", ROOT / "recipes/setup.sh", "gpu"], env=os.environ | {"PUER_VENV": str(venv)}, check=True)
    install = [venv / "bin/uv", "pip", "install", "--quiet", "--system-certs", "--python", venv / "bin/python"]
    subprocess.run([*install, "pytest", "hypothesis"], check=True)
    return venv / "bin/python"


@pytest.mark.parametrize("file", sorted(path.name for path in Path(__file__).parent.glob("test_inside_*.py")))
def test_in_the_pinned_environment(python, file):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    # A system's own CUDA would hide what the wheels lack.
    environment.pop("LD_LIBRARY_PATH", None)
    command = isolated([python, "-m", "pytest", Path(__file__).with_name(file)])
    assert subprocess.run(command, env=environment, cwd=ROOT).returncode == 0
