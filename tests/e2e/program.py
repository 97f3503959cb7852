"""Starts megatrain, alone or under mpirun."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("MEGATRAIN", REPOSITORY / "build/megatrain")).resolve()
PUBLIC_CORPORA = REPOSITORY.parent / "shared/corpora"  # from each format's own writer; tests skip without them
HANG_SECONDS = int(os.environ.get("MEGATRAIN_HANG_SECONDS", "120"))  # a launch that takes longer has hung
DEVICE = "cuda" if os.environ.get("MEGATRAIN_TEST_DEVICE") == "cuda" else "cpu"

FINISHED = 0
FAILED = 1
WRONG_INPUT = 2
STOPPED_EARLY = 75

# Memory that host code cannot touch, as a GPU's. It also makes every collective and exchange block.
GUARDED = {"MEGATRAIN_GUARD_MEMORY": "1"} if DEVICE == "cpu" else {}

OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or mpirun lingers after each status other than 0
}
# Open MPI ends up with this anyway, after a fifth of a second in search of fabrics. The job scripts' tests let it look.
ON_ONE_MACHINE = {"OMPI_MCA_pml": "ob1"}
# NCCL takes each rank for a host of its own, so they can all use one GPU.
SHARING_A_GPU = ["sh", "-c", 'NCCL_HOSTID=$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo exec "$@"', "sh"]


def mpirun(ranks: int, *options: str) -> list[str]:
    return [*shlex.split(os.environ.get("MPIEXEC", "mpirun")), "--oversubscribe", "-n", str(ranks), *options]


@contextmanager
def started(
    *arguments: str | Path,
    ranks: int = 1,
    launcher: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stderr: int = subprocess.PIPE,
) -> Iterator[subprocess.Popen]:
    """The running program, which is ended on leaving. `launcher` replaces the plain mpirun that `ranks` implies."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    if DEVICE == "cpu":
        inherited["CUDA_VISIBLE_DEVICES"] = ""  # or a command's default device and precision would be a GPU's
    elif arguments[:1] in [("generate",), ("embed",), ("score",)] and "--precision" not in str(arguments):
        arguments += ("--precision=fp32",)  # as on a CPU
    launcher = launcher or (mpirun(ranks) if ranks > 1 else [])
    with subprocess.Popen(
        [*launcher, *(SHARING_A_GPU if launcher and DEVICE == "cuda" else []), PROGRAM, *arguments],
        cwd=cwd,
        env={**OPEN_MPI_SETTINGS, **(ON_ONE_MACHINE if launcher else {}), **inherited, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield process
        finally:
            process.terminate()  # mpirun passes this on to its ranks


def megatrain(*arguments: str | Path, status: int = FINISHED, **launch) -> subprocess.CompletedProcess[str]:
    """Runs the program to its end, and requires the exit status."""
    with started(*arguments, **launch) as process:
        stdout, stderr = process.communicate(timeout=HANG_SECONDS)
    assert process.returncode == status, f"{shlex.join(map(str, process.args))}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def inspect(path: Path, *options: str, **launch) -> dict:
    return json.loads(megatrain("inspect", path, "--json", *options, **launch).stdout)
