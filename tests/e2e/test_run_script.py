"""scripts/run passes a terminal's signals on to its ranks, and waits for their save."""

import os
import shutil
import signal
import subprocess

import pytest

from program import HANG_SECONDS, PROGRAM, REPOSITORY, STOPPED_EARLY
from shell_scripts import AWKWARD_NAME, assert_saves_on_signal, started_script, write_program
from workspace import Workspace


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_two_ranks_save_when_the_scripts_whole_group_is_signalled(tmp_path, number):
    folder = tmp_path / AWKWARD_NAME
    run = Workspace(folder).run("run", "run.steps=1000000")
    checkout = folder / "checkout"
    shutil.copytree(REPOSITORY / "scripts", checkout / "scripts")
    write_program(checkout / "scripts/setup", "")
    (checkout / "build").mkdir()
    (checkout / "build/megatrain").symlink_to(PROGRAM)
    tools = write_program(tmp_path / "tools/nvidia-smi", "echo GPU 0; echo GPU 1").parent
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1"}
    with started_script([checkout / "scripts/run", *run.arguments], folder, env) as process:
        assert_saves_on_signal(process, run, number)
    assert "2 ranks" in (folder / "out").read_text()


def test_a_script_waits_for_the_save_though_ctrl_c_has_ended_the_reader_of_its_output(tmp_path):
    launcher = write_program(tmp_path / "launcher", 'trap "exit 75" USR1; echo ready >&2; while sleep 0.01; do :; done')
    command = ["bash", "-c", 'source "$0" && run_launcher "$1"', REPOSITORY / "scripts/lib/signals.sh", launcher]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as script:
        assert script.stderr is not None
        script.stderr.readline()
        script.stderr.close()
        script.terminate()
        assert script.wait(HANG_SECONDS) == STOPPED_EARLY
