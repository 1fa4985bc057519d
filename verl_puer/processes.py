"""Child processes that never outlive their parent. Linux only, like the trainers that they run.

Each child runs under a supervisor, which is this module run as a program. Trainers start helpers in sessions of their
own, so killing a process group would leave those behind, holding the GPUs.
"""

import ctypes
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from verl_puer.errors import PuerError, StageError

T = TypeVar("T")

_THIS_PROGRAM = (sys.executable, "-P", "-m", "verl_puer.processes")
_PR_SET_CHILD_SUBREAPER = 36
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)(?:\(\w+\))?: \S.*")
# What torchrun, Ray and vLLM add after the exception that they report.
_WRAPPERS = ("ChildFailedError", "CalledProcessError", "RayTaskError", "RuntimeError: Engine core initialization")


def run_child(
    command: Sequence[str],
    *,
    log: Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    on_line: Callable[[str], None] | None = None,
) -> None:
    """Run `command` to its end, appending its output to `log` and passing each line to `on_line`.

    `env` adds to this process's environment. A failure raises a StageError that quotes the cause. However the call
    ends, even by a SIGKILL to this process, everything that the command started is killed.
    """
    status, tail = _run_logged(command, log, env, cwd, on_line)
    if status:
        name = command[2] if list(command[1:2]) == ["-m"] else Path(command[0]).name
        cause = _last_error(tail) or "\n".join(tail[-5:]) or "it printed nothing."
        raise StageError(f"{name} {_ending(status)}: {cause}\nIts whole output is in {log}.")


def _run_logged(
    command: Sequence[str],
    log: Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    on_line: Callable[[str], None] | None = None,
) -> tuple[int, list[str]]:
    """Return the exit status, and the last lines of output."""
    log.parent.mkdir(parents=True, exist_ok=True)
    tail: deque[str] = deque(maxlen=400)
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})}
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        _supervised(command, env=environment, cwd=cwd, **piped) as child,
    ):
        for raw in child.stdout or ():
            line = _COLOUR.sub("", raw).rstrip()
            print(line, file=file)
            if line:
                tail.append(line)
                if on_line:
                    on_line(line)
        return child.wait(), list(tail)


def run_attached(command: Sequence[str], *, env: Mapping[str, str] | None = None) -> int:
    """Run `command` like `run_child`, but with this process's own output, and return its exit status."""
    with _supervised(command, env={**os.environ, **(env or {})}) as child:
        return child.wait()


def in_own_process(
    function: Callable[..., T], *args: Any, log: Path | None = None, env: Mapping[str, str] | None = None
) -> T:
    """Return `function(*args)`, computed in a new interpreter, so that its GPU memory is free afterwards.

    The function must be importable, and its arguments and result picklable. The caller's script is never imported
    again. A PuerError is raised as itself, and any other failure as a StageError. Its output is added to `log`, if
    one is given.
    """
    with tempfile.TemporaryDirectory(prefix="puer-") as folder:
        call, outcome = Path(folder, "call"), Path(folder, "outcome")
        call.write_bytes(pickle.dumps(sys.path) + pickle.dumps((function, args)))
        command = [*_THIS_PROGRAM, "call", str(call), str(outcome)]
        status, tail = _run_logged(command, log, env) if log else (run_attached(command, env=env), [])
        where = f"\nIts whole output is in {log}." if log else ""
        if status or not outcome.exists():
            raise StageError(f"The process of this stage {_ending(status)} before it had a result.{where}")
        result, error = pickle.loads(outcome.read_bytes())
    if isinstance(error, PuerError):
        raise error
    if error is not None:
        # The exception may only say that a helper process failed. Its own error is in the output.
        raise StageError(f"This stage failed with {_last_error(tail) or error}{where}")
    return result


@contextmanager
def _supervised(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    supervisor = [*_THIS_PROGRAM, "supervise", str(os.getpid()), *command]
    # In its own session, the supervisor survives whatever kills this process's group.
    with subprocess.Popen(supervisor, stdin=subprocess.DEVNULL, start_new_session=True, **options) as child:
        try:
            yield child
        finally:
            child.terminate()
            child.wait()


def _ending(status: int) -> str:
    if status == 128 + signal.SIGKILL:
        return "was killed, as happens when memory runs out"
    return f"exited with status {status}"


def _last_error(tail: Sequence[str]) -> str | None:
    errors = [found[0] for line in tail if (found := _EXCEPTION.search(line)) and not found[0].startswith(_WRAPPERS)]
    return errors[-1] if errors else None


def _supervise(parent: str, *command: str) -> int:
    # Orphaned descendants become our children, so that none can slip away.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: stop.append(received))
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 127
    while child.poll() is None and not stop and os.getppid() == int(parent):
        time.sleep(0.05)
    status = -signal.SIGTERM if child.returncode is None else child.returncode
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.2)
    return status if status >= 0 else 128 - status


def _call(call: str, outcome: str) -> int:
    result: tuple[Any, PuerError | str | None]
    try:
        with Path(call).open("rb") as file:
            sys.path[:] = pickle.load(file)
            function, args = pickle.load(file)
        result = function(*args), None
    except PuerError as error:
        result = None, error
    except Exception as error:
        traceback.print_exc()
        result = None, f"{type(error).__name__}: {error}"
    Path(outcome).write_bytes(pickle.dumps(result))
    sys.stdout.flush()
    sys.stderr.flush()
    # An inference engine's threads can block a normal exit. The supervisor ends its processes.
    os._exit(0)


if __name__ == "__main__":
    sys.exit(_supervise(*sys.argv[2:]) if sys.argv[1] == "supervise" else _call(*sys.argv[2:]))
