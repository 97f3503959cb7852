"""Starts the shipped shell scripts, among stand-ins for the programs that they call."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jobs import wait_until
from program import HANG_SECONDS, OPEN_MPI_SETTINGS, STOPPED_EARLY
from workspace import Run

AWKWARD_NAME = """it's my "job" $HOME *"""


def write_program(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{text}\n")
    path.chmod(0o755)
    return path


@contextmanager
def started_script(command: list, folder: Path, env: dict) -> Iterator[subprocess.Popen]:
    """It leads a process group, as a terminal's or a scheduler's job does, and writes to `out`."""
    with (
        (folder / "out").open("a") as out,
        subprocess.Popen(
            command,
            cwd=folder,
            env={**OPEN_MPI_SETTINGS, **os.environ, "OMPI_MCA_rmaps_base_oversubscribe": "1", **env},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def assert_saves_on_signal(process: subprocess.Popen, run: Run, number: int) -> None:
    out = run.workspace.folder / "out"
    wait_until(lambda: "step 1/" in out.read_text() or process.poll() is not None)
    os.killpg(process.pid, number)
    assert process.wait(HANG_SECONDS) == STOPPED_EARLY, out.read_text()
    assert "Stopped by SIGUSR1" in out.read_text()
    assert run.saved_steps() == [run.series("loss")[-1][0]]
