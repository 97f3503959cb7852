"""Times a whole command, line by line, with the machine's free memory in a known state."""

import mmap
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median


@dataclass
class Timeline:
    lines: list[tuple[float, str]]  # of output and errors, each with the seconds since the start
    seconds: float

    @property
    def text(self) -> str:
        return "".join(line for _, line in self.lines)

    def seconds_to(self, start: str) -> float:
        return next(seconds for seconds, line in self.lines if line.startswith(start))


def used_pages(size: int) -> mmap.mmap:
    """A virtual machine gives its free pages back to its host within seconds, and they are then several times slower to
    fill. Closing this leaves pages as quick as a real machine's, for whichever side is timed next."""
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    pages[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
    return pages


def time_command(
    command: Sequence[str | Path], memory: int, cue: str = "", settings: dict[str, str] | None = None
) -> Timeline:
    """`memory` bytes of used pages are freed as it starts, or else at its first line that starts with `cue`."""
    pages, lines = used_pages(memory), []
    if not cue:
        pages.close()
    start = time.perf_counter()
    environment = os.environ | (settings or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as job:
        for line in job.stdout or ():
            lines.append((time.perf_counter() - start, line))
            if line.startswith(cue):
                pages.close()
    timeline = Timeline(lines, time.perf_counter() - start)
    if job.returncode != 0:
        sys.exit(f"{command!r} failed:\n{timeline.text}")
    return timeline


def memory_for(method: str) -> int:
    """What either side of one of command_speed.py's cases fills."""
    return (2200 if method in ("start", "resume") else 1100 if method == "save" else 600) * 10**6


def median_seconds(measure: Callable[[], float]) -> float:
    """Of three tries, unless the first takes over two seconds."""
    first = measure()
    return first if first > 2 else median([first, measure(), measure()])
