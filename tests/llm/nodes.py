"""A stand-in for nvidia-smi, which answers the queries that the real one would."""

import os
import sys

_PROGRAM = """#!{python}
import sys
fields = sys.argv[1].partition("=")[2].split(",")
for index in range({count}):
    card = {card!r} | {{"index": index, "uuid": f"GPU-{{'abcdefgh'[index]}}1"}}
    card["memory.used"] = {used!r}.get(index, 3)
    print(", ".join(str(card[field]) for field in fields))
"""


def pretend_gpus(monkeypatch, folder, count, mebibytes=81920, driver="580.65.06", capability="8.0", used=None):
    card = {"name": "NVIDIA A800", "memory.total": mebibytes, "driver_version": driver, "compute_cap": capability}
    program = folder / "nvidia-smi"
    program.write_text(_PROGRAM.format(python=f"{sys.executable} -S", count=count, card=card, used=used or {}))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
