"""A node's GPUs, memory, disk and driver: measured, or described for a dry run."""

import ctypes
import math
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from verl_puer.errors import ConfigError
from verl_puer.machine import host_memory

MIB, GIB, GB = 2**20, 2**30, 10**9
PAPER_NODE = "4x80"
OLDEST_DRIVER = 580  # the first for CUDA 13, which the pinned torch and vLLM are built for
_CUDA_13 = 13_000  # as libcuda numbers it
_CARDS = re.compile(r"([1-9]\d{0,2}) *[x×*] *([1-9]\d*(?:\.\d+)?) *(?:gi?b?)?", re.IGNORECASE)
_PART = re.compile(r"(host|disk|driver) *= *(\d+(?:\.\d+)?)[\d.]* *(?:gi?b?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Card:
    """One GPU. Sizes are in bytes, and infinite where the driver does not tell."""

    index: str
    name: str
    memory: float
    used: float = 0.0  # by other programs


@dataclass(frozen=True)
class Node:
    """Sizes are in bytes. What is not known is infinite, and so never in the way."""

    cards: tuple[Card, ...] = ()
    host_memory: float = math.inf
    disk: float = math.inf
    driver: float = math.inf

    @classmethod
    def measure(cls, folder: Path) -> Self:
        """Return this machine, for a run in `folder`."""
        cards = visible_cards()
        drivers = _query("driver_version") if cards else []
        driver = _number(drivers[0][0].partition(".")[0]) if drivers else math.inf
        return cls(cards, host_memory(), _room_in(folder), driver)

    @classmethod
    def describe(cls, text: str) -> Self:
        """Read a node such as `4x40` or `4x40,host=256,disk=500,driver=580`. Memory is in GiB, and disk in GB."""
        first, *others = (part.strip() for part in text.split(","))
        cards, parts = _CARDS.fullmatch(first), list(map(_PART.fullmatch, others))
        if not (cards and all(parts)):
            raise ConfigError(
                f"Cannot read the node {text!r}. Write its GPUs and their memory, as in 4x40, "
                "and optionally more, as in 4x40,host=256,disk=500,driver=580. Memory is in GiB, and disk in GB."
            )
        given = {part[1].lower(): float(part[2]) for part in parts if part}
        return cls(
            tuple(Card(str(index), "GPU", float(cards[2]) * GIB) for index in range(int(cards[1]))),
            given.get("host", math.inf) * GIB,
            given.get("disk", math.inf) * GB,
            int(given["driver"]) if "driver" in given else math.inf,
        )

    @property
    def card_memory(self) -> float:
        """The memory of the smallest card, since all get equal shares of the work."""
        return min((card.memory for card in self.cards), default=math.inf)

    def __str__(self) -> str:
        names = [card.name + f" of {card.memory / GIB:.0f} GiB" * math.isfinite(card.memory) for card in self.cards]
        parts = [f"{names.count(name)} × {name}" for name in dict.fromkeys(names)] or ["the CPU"]
        for value, text in (
            (self.host_memory / GIB, "{:,.0f} GiB of host memory"),
            (self.disk / GB, "{:,.0f} GB of free disk"),
            (self.driver, "driver {:.0f}"),
        ):
            if math.isfinite(value):
                parts.append(text.format(value))
        return ", ".join(parts)


def visible_cards() -> tuple[Card, ...]:
    """Return the NVIDIA GPUs that this process may use."""
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    wanted = [entry.strip() for entry in (granted or "").split(",") if entry.strip()]
    return tuple(
        Card(index, name, _number(total) * MIB, _number(used, unknown=0) * MIB)
        for index, uuid, name, total, used in _query("index", "uuid", "name", "memory.total", "memory.used")
        if granted is None or any(entry == index or uuid.startswith(entry) for entry in wanted)
    )


def driver_fault() -> str:
    """Return what nvidia-smi says if it is installed and cannot list the GPUs, and otherwise nothing."""
    listing = _nvidia_smi("index")
    return " ".join(f"{listing.stdout} {listing.stderr}".split()) if listing and listing.returncode else ""


def check_cards(node: Node) -> None:
    """Refuse GPUs of this machine that cannot train in bfloat16."""
    capabilities = dict(_query("index", "compute_cap"))
    for card in node.cards:
        if _number(capabilities.get(card.index, "")) < 8:
            raise ConfigError(
                f"GPU {card.index}, a {card.name}, is too old to train in bfloat16, which needs compute capability 8.0 "
                "(an A100, an RTX 3090 or newer). Leave it out of CUDA_VISIBLE_DEVICES, or use --config compact."
            )


def check_driver(node: Node, *, measured: bool) -> None:
    """Refuse a driver that the pinned GPU environment cannot use."""
    if node.driver < OLDEST_DRIVER and not (measured and _has_forward_compatibility()):
        raise ConfigError(
            f"The NVIDIA driver is {node.driver:.0f}, and the GPU packages are built for CUDA 13, which needs "
            f"{OLDEST_DRIVER} or newer. Update the driver, or put NVIDIA's cuda-compat-13 on LD_LIBRARY_PATH."
        )


def _has_forward_compatibility() -> bool:
    version = ctypes.c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value >= _CUDA_13


def _query(*fields: str) -> list[list[str]]:
    listing = _nvidia_smi(*fields)
    return [line.split(", ") for line in listing.stdout.splitlines()] if listing and not listing.returncode else []


def _nvidia_smi(*fields: str) -> "subprocess.CompletedProcess[str] | None":
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=False) if shutil.which("nvidia-smi") else None


def _number(text: str, unknown: float = math.inf) -> float:
    """nvidia-smi writes `[N/A]`, and a control group `max`, where there is no number."""
    try:
        return float(text)
    except ValueError:
        return unknown


def _room_in(folder: Path) -> float:
    """What an interrupted run has written counts as free, so that it is planned alike when it continues."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    written = {status.st_ino: status.st_size for part in ("stages", "work") for status in _files(folder / part)}
    return float(shutil.disk_usage(existing).free + sum(written.values()))


def _files(folder: Path) -> list[os.stat_result]:
    return [path.lstat() for path in folder.rglob("*")]
