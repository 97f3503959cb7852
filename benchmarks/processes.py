"""Runs the programs that a benchmark times."""

import ctypes.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

REPOSITORY = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
TCMALLOC = ctypes.util.find_library("tcmalloc_minimal")  # PyTorch is both faster and smaller on it
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"} if os.geteuid() == 0 else {}

Result = TypeVar("Result")


def with_gpu_memory(work: Callable[[], Result]) -> tuple[Result, int]:
    """Also gives the most bytes that were in use on the first GPU meanwhile, by all processes."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE) as watcher:
        try:
            result = work()
        finally:
            watcher.terminate()
        return result, 2**20 * max(map(int, watcher.communicate()[0].split()))


def run_together(commands: list[list[str]], settings: dict[str, str] | None = None) -> tuple[str, int]:
    """The first command's output, and the sum of all their peak resident memories."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        environment = os.environ | (settings or {})
        processes = [
            subprocess.Popen(
                command, stdout=output if command is commands[0] else errors, stderr=errors, env=environment
            )
            for command in commands
        ]
        peak = 0
        for process in processes:
            _, status, usage = os.wait4(process.pid, 0)
            peak += usage.ru_maxrss * 1024
            if status != 0:
                for other in processes:
                    other.kill()
                errors.seek(0)
                sys.exit(f"{process.args!r} failed:\n{errors.read()}")
        output.seek(0)
        return output.read(), peak
