"""A job that is under way: its ranks, what it has said, and how it ends."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from program import HANG_SECONDS, PROGRAM, started
from workspace import Run

ENDLESS = "run.steps=1000000"


def wait_until(condition: Callable[[], object], seconds: float = HANG_SECONDS, pause: float = 0.01) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)


def status_of(run: Run) -> tuple[str, int]:
    outcome, step = (run.folder / "status").read_text().split()
    return outcome, int(step)


def descendants(pid: int) -> Iterator[int]:
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                yield from descendants(int(child))


class Job:
    def __init__(self, process: subprocess.Popen, errors: Path):
        self.process = process
        self.errors = errors
        self.pids: dict[int, int] = {}

    def told(self) -> str:
        return self.errors.read_text(errors="replace")

    def wait_for(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + HANG_SECONDS
        while not condition():
            assert (self.process.poll() is None and time.monotonic() < deadline) or condition(), self.told()
            time.sleep(0.001)

    def wait_until_told(self, text: str) -> None:
        self.wait_for(lambda: text in self.told())

    def pid_of(self, rank: int) -> int:
        def find() -> bool:
            for pid in descendants(self.process.pid):
                with suppress(OSError):
                    if Path(f"/proc/{pid}/exe").resolve() == PROGRAM:
                        entries = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                        variables = dict(entry.partition(b"=")[::2] for entry in entries)
                        if b"PATH" in variables:
                            self.pids[int(variables.get(b"OMPI_COMM_WORLD_RANK", b"0"))] = pid
            return rank in self.pids

        self.wait_for(lambda: rank in self.pids or find())
        return self.pids[rank]

    def signal(self, rank: int, number: signal.Signals) -> None:
        os.kill(self.pid_of(rank), number)

    def wait_until_it_catches_signals(self, rank: int) -> None:
        status = Path(f"/proc/{self.pid_of(rank)}/status")
        self.wait_for(lambda: int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1)

    def end(self, status: int) -> str:
        """Waits for the exit status, and gives what the user was told."""
        assert self.process.wait(HANG_SECONDS) == status, self.told()
        return self.told()


@contextmanager
def running(run: Run, *settings: str, **launch) -> Iterator[Job]:
    with (
        tempfile.NamedTemporaryFile() as errors,
        started(*run.arguments, *settings, cwd=run.workspace.folder, stderr=errors.fileno(), **launch) as process,
    ):
        try:
            yield Job(process, Path(errors.name))
        finally:
            if process.poll() is None:
                for pid in list(descendants(process.pid))[1:] or [process.pid]:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
