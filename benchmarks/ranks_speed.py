"""Measures what a rank costs as their number grows, beside a program that only starts MPI."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

from processes import AS_ROOT, REPOSITORY

# The model is small and each rank has one sample, so whatever grows is overhead.
CONFIG = """\
[run]
dir = "run"
steps = 1000000
device = "cpu"
[model]
preset = "roberta-base"
layers = 2
hidden = 128
heads = 4
[data]
train = "{proteins}"
seq_len = 64
[checkpoint]
every = 3
background = false
"""


def busy_seconds() -> float:
    """Of all this machine's cores."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


class Launch:
    def __init__(self, mpirun: subprocess.Popen[str]):
        self.mpirun = mpirun
        self.begun, self.busy = time.monotonic(), busy_seconds()

    def wait_for(self, pattern: str) -> re.Match[str]:
        assert self.mpirun.stderr is not None
        told = ""
        for line in self.mpirun.stderr:
            if found := re.search(pattern, line):
                return found
            told += line
        raise SystemExit(told)

    def ranks(self) -> list[Path]:
        listings = Path(f"/proc/{self.mpirun.pid}/task").glob("*/children")
        return [Path("/proc", pid) for listing in listings for pid in listing.read_text().split()]

    def start_up(self, pattern: str) -> dict[str, float]:
        self.wait_for(pattern)
        seconds, busy = time.monotonic() - self.begun, busy_seconds() - self.busy
        return {"start s": seconds, "CPU ms": 1000 * busy / len(self.ranks())}

    def holdings(self) -> dict[str, float]:
        """The mean rank's. Private memory leaves out the libraries and MPI's shared buffers."""

        def mebibytes(field: str) -> float:
            statuses = [(rank / "status").read_text() for rank in self.ranks()]
            return mean(int(status.split(f"{field}:")[1].split()[0]) for status in statuses) / 1024

        files = mean(len(os.listdir(rank / "fd")) for rank in self.ranks())
        return {"peak MiB": mebibytes("VmHWM"), "private": mebibytes("RssAnon"), "files": files}


@contextmanager
def launched(ranks: int, *command: str | Path) -> Iterator[Launch]:
    settings = AS_ROOT | {"OMP_NUM_THREADS": "1", "OMPI_MCA_odls_base_sigkill_timeout": "0"}
    arguments = ["mpirun", "--oversubscribe", "-n", str(ranks), *command]
    with subprocess.Popen(arguments, env=os.environ | settings, stderr=subprocess.PIPE, text=True) as mpirun:
        try:
            yield Launch(mpirun)
        finally:
            mpirun.terminate()
            mpirun.communicate()


def measure_bare(ranks: int, options: argparse.Namespace) -> dict[str, float]:
    with launched(ranks, options.build / "bare_mpi") as launch:
        return launch.start_up("^started") | launch.holdings()


def measure_training(ranks: int, options: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        config, program = Path(folder, "ranks.toml"), options.build / "megatrain"
        config.write_text(CONFIG.format(proteins=REPOSITORY / "examples/data/proteins.fasta.gz"))
        subprocess.run([program, "prepare", config], check=True, capture_output=True)
        with launched(ranks, program, config, f"batch.sequences={ranks}", *options.settings) as launch:
            figures = launch.start_up("^saving ")
            saving = float(launch.wait_for(r"saved in ([\d.]+)s")[1])
            figures |= launch.holdings()
        third_step = json.loads(Path(folder, "run/metrics.jsonl").read_text().splitlines()[2])
        return figures | {"step ms": 1000 * third_step["seconds"], "save s": saving}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help="overrides, such as parallel.tensor=2")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 12, 48, 96, 192])
    parser.add_argument("--build", type=Path, default=REPOSITORY / "build")
    options = parser.parse_args()
    for ranks in options.ranks:
        rows = {"MPI alone": measure_bare(ranks, options), "megatrain": measure_training(ranks, options)}
        if ranks == options.ranks[0]:
            print(f"{'ranks':16}" + "".join(f"{name:>10}" for name in rows["megatrain"]))
        for name, figures in rows.items():
            print(f"{ranks:<5} {name:10}" + "".join(f"{value:10.2f}" for value in figures.values()), flush=True)


if __name__ == "__main__":
    main()
