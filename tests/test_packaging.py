"""Installing the package outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.conftest import EXAMPLE, ROOT

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_benchmark_imports():
    names = [file.stem for file in (ROOT / "benchmarks").glob("*.py")]
    call(sys.executable, "-c", f"import sys; sys.path.insert(0, 'benchmarks'); import {', '.join(names)}", cwd=ROOT)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_without_extras_matches_the_example(tmp_path, source):
    copy, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "verl_puer", copy / "verl_puer")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    shutil.copytree(ROOT / "tests", copy / "tests")  # a package beside it, which must stay out of the wheel
    uv = [Path(sys.executable).with_name("uv"), "--system-certs"]
    if source == "wheel":
        call(*uv, "build", "--wheel", "--python", sys.executable, copy)
        [target] = (copy / "dist").glob("*.whl")
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(target).namelist()} == {"verl_puer"}
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *step.split(), cwd=copy)
        target = f"git+{copy.as_uri()}"
    call(*uv, "venv", "--python", sys.executable, venv)
    call(*uv, "pip", "install", "--python", venv / "bin/python", target)
    shutil.rmtree(copy)
    options = ["--known", EXAMPLE.known, "--out", "run"]
    assert "50 known" in call(venv / "bin/puer", "match", EXAMPLE.left, EXAMPLE.right, *options, cwd=tmp_path)
