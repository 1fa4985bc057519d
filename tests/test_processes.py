import os
import signal
import subprocess
import sys

import psutil
import pytest

from verl_puer.errors import InputError, StageError
from verl_puer.processes import in_own_process, run_child
from verl_puer.reward import read_labels

# Like a trainer, it leaves a helper in a session of its own, whose parent has gone. It prints that helper's id.
DAEMON = "setsid sleep 600 & echo $!"


def test_output_reaches_the_log_and_the_callback(tmp_path):
    lines, log = [], tmp_path / "logs" / "child.log"
    script = r'printf "\033[36m$GREETING\033[0m\n"; pwd >&2; printf "\377"'
    for _ in range(2):
        run_child(["sh", "-c", script], log=log, env={"GREETING": "hello"}, cwd=tmp_path, on_line=lines.append)
    assert lines == log.read_text().splitlines() == ["hello", str(tmp_path), "�"] * 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([sys.executable, "-c", "import atexit; atexit.register(print, 'bye'); {}['lr']"], "status 1: KeyError: 'lr'"),
        (["sh", "-c", "echo disk full; exit 3"], "sh exited with status 3: disk full"),
        (["sh", "-c", "kill -9 $$"], "was killed"),
        (["no-such-trainer"], "No such file or directory: 'no-such-trainer'"),
    ],
)
def test_a_failure_names_its_cause_and_the_log(tmp_path, command, message):
    with pytest.raises(StageError, match=message) as raised:
        run_child(command, log=tmp_path / "child.log")
    assert str(tmp_path / "child.log") in str(raised.value)


def test_nothing_outlives_a_finished_child(tmp_path):
    lines = []
    run_child(["sh", "-c", DAEMON], log=tmp_path / "child.log", on_line=lines.append)
    assert not psutil.pid_exists(int(lines[0]))


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_parent(tmp_path, blow):
    script = f"""
import pathlib, signal
from verl_puer.processes import run_child
signal.signal(signal.SIGINT, signal.default_int_handler)
run_child(["sh", "-c", "({DAEMON}); echo $$; sleep 600"], log=pathlib.Path("log"), on_line=print)
"""
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-uc", script], **options) as parent:
        descendants = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        os.killpg(parent.pid, blow)
    assert not psutil.wait_procs(descendants, timeout=60)[1]


def test_a_function_runs_in_another_process():
    assert in_own_process(os.getpid) != os.getpid()


def test_our_errors_come_back_as_themselves():
    with pytest.raises(InputError, match="0 or 1"):
        in_own_process(read_labels, [2])


@pytest.mark.parametrize(
    ("call", "message"), [((divmod, 1, 0), "ZeroDivisionError"), ((signal.raise_signal, signal.SIGKILL), "was killed")]
)
def test_any_other_failure_is_a_stage_error(call, message):
    with pytest.raises(StageError, match=message):
        in_own_process(*call)


def test_a_script_needs_no_main_guard_and_may_use_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("def double(number): return 2 * number")
    (tmp_path / "script.py").write_text(
        "import neighbour\nfrom verl_puer.processes import in_own_process\n"
        "print('start', flush=True)\nprint(in_own_process(neighbour.double, 21))"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "start\n42\n"


def test_an_engines_output_goes_to_its_log_and_its_own_error_is_quoted(tmp_path, capfd):
    script = """
import os
print("ValueError: Free memory is too low on", os.environ["CARD"])
raise RuntimeError("Engine core initialization failed. See root cause above.")
"""
    with pytest.raises(StageError, match=r"failed with ValueError: Free memory is too low on 3\n.*engine\.log"):
        in_own_process(exec, script, log=tmp_path / "engine.log", env={"CARD": "3"})
    assert "Traceback" in (tmp_path / "engine.log").read_text() and capfd.readouterr() == ("", "")
