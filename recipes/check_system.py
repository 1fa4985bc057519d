"""Refuses a Python or a C library on which a profile of setup.sh cannot be installed. Any Python 3 can run it.

usage: python check_system.py base|cpu|gpu
"""

import platform
import sys

OLDEST_PYTHON = (3, 11)
NEWEST_PYTHON_FOR_VERL = (3, 12)
OLDEST_GLIBC = (2, 31)  # for llguidance's wheel


def fault(profile, python, libc):
    """Return why the profile cannot be installed, or None."""
    if python < OLDEST_PYTHON:
        return "Python 3.11 or newer is needed: name one in $PYTHON."
    if profile != "base" and python > NEWEST_PYTHON_FOR_VERL:
        return (
            f"verl needs Python 3.11 or 3.12, and {sys.executable} is {python[0]}.{python[1]}. "
            "Name one in $PYTHON, and a new folder for its environment in $PUER_VENV."
        )
    name, version = libc
    if profile == "gpu" and name == "glibc" and tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        return f"The GPU packages need glibc 2.31 or newer, and this system has {version}. Use a newer container."
    return None


if __name__ == "__main__":
    sys.exit(fault(sys.argv[1], sys.version_info[:2], platform.libc_ver()))
