"""Runs a `puer` command again and again, each time breaking it a step later, until it finishes.

usage: sabotage.py kill|interrupt|disk renames|writes ARGUMENT ... --out RUN

A step is a rename in the run folder, which is how every stage and result is committed, or also any other write there.
After each break, the folder's first result must still be whole. Prints each attempt's exit status and last words.
"""

import errno
import json
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

import verl_puer.api.matching  # noqa: F401 (imported once, for every attempt)
from verl_puer.cli import main as puer
from verl_puer.store.folder import RESULT

WRITES = {"os.rename", "os.remove", "shutil.rmtree", "shutil.copyfile", "open"}


def attempt(fault, events, root, notes):
    """Run the command in this process, and break it at the first step that no earlier attempt broke."""
    passed, broken = set(notes.read_text().splitlines()), []

    def watch(event, arguments):
        if broken or event not in events or (event == "open" and "w" not in str(arguments[1])):
            return
        path = str(arguments[0])
        if path.startswith(str(root)) and "/tmp" not in path[len(str(root)) :] and f"{event} {path}" not in passed:
            broken.append(path)
            with notes.open("a") as file:
                print(event, path, file=file)
            if fault != "disk":
                os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGINT)
            elif event == "open":
                # The write itself then fails, halfway through the file.
                resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
            else:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    try:
        puer()
    except SystemExit as stop:
        sys.stderr.flush()
        os._exit(stop.code or 0)


def main(fault, steps, *arguments):
    root, sys.argv, status = Path(arguments[-1]), ["puer", *arguments], None
    first = {name: (root / name).read_bytes() for name in RESULT if (root / name).exists()}
    with tempfile.NamedTemporaryFile() as notes:
        while status not in (0, 2):
            reading, writing = os.pipe()
            if not (child := os.fork()):
                os.dup2(writing, 1)
                os.dup2(writing, 2)
                attempt(fault, WRITES if steps == "writes" else {"os.rename"}, root, Path(notes.name))
            os.close(writing)
            with os.fdopen(reading) as output:
                said = output.read()
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert "Traceback" not in said, said
            places = [place for place in (root, root / "earlier/1") if place.exists()]
            assert any(all((place / name).read_bytes() == first[name] for name in first) for place in places)
            print(json.dumps([status, said.splitlines()[-1:]]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
