"""`megatrain doctor` on sound and broken launches."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from program import WRONG_INPUT, megatrain, mpirun

NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}
SPEED = r"[\d.]+ [MG]B/s"


def doctor(*arguments, env=None, **launch) -> str:
    return megatrain("doctor", *arguments, env=NO_GPUS | (env or {}), **launch).stdout


def on_hosts(folder: Path, *hosts: str, setup: str) -> list[str]:
    """A launcher whose ssh makes each host a namespace with its own name and mounts. `setup` runs on each."""
    if subprocess.run(["unshare", "--uts", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make namespaces")
    ssh = folder / "to-host"
    ssh.write_text(f'#!/bin/sh\nhost=$1; shift\nexec unshare --uts --mount sh -c "hostname $host; {setup}; $*"\n')
    ssh.chmod(0o755)
    settings = {
        "plm_rsh_agent": ssh,
        "plm_rsh_no_tree_spawn": 1,
        "oob_tcp_if_include": "lo",
        "btl_tcp_if_include": "lo",
    }
    settings |= {"pml": "ob1", "mpi_yield_when_idle": 1, "if_base_do_not_resolve": 1, "rtc": "^hwloc"}
    options = [word for name, value in settings.items() for word in ("--mca", name, str(value))]
    ranks = sum(int(host.split(":")[1]) for host in hosts)
    return mpirun(ranks, "--bind-to", "none", "--host", ",".join(hosts), *options)


def test_one_rank_is_described_and_no_file_is_left(tmp_path):
    told = doctor(cwd=tmp_path, launcher=["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))])
    assert f"1 rank on 1 host, from {socket.gethostname().split('.')[0]}" in told
    assert f"rank 0 may use CPUs {min(os.sched_getaffinity(0))};" in told
    mpi = re.search(r"[\d.]+", subprocess.check_output([mpirun(1)[0], "--version"], text=True))[0]
    assert re.search(rf"Open MPI v{mpi}, HDF5 [\d.]+, oneDNN [\d.]+, Kokkos [\d.]+", told)
    assert re.search(rf"{tmp_path}: [\d.]+ [MG]iB free\n +writes {SPEED} and reads {SPEED}", told)
    assert "Ready to train" in told.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_ranks_that_all_differ_are_told_in_three_kinds_and_a_count(tmp_path):
    each_its_own = 'OMP_NUM_THREADS=$((1000 + OMPI_COMM_WORLD_RANK)) exec "$0" "$@"'
    told = doctor(tmp_path, launcher=mpirun(5, "--bind-to", "none", "sh", "-c", each_its_own))
    assert re.findall(r"1,00(\d) threads a rank.*\(rank (\d)", told) == [("0", "0"), ("1", "1"), ("2", "2")]
    assert "otherwise on 2 ranks" in told
    assert re.search(r"Threads outnumber cores for rank 0 on \S+ and 4 more", told)
    assert re.search(f"within a host: {SPEED}.*slowest.*\n +all-reduce: {SPEED}", told)
    assert len(told.splitlines()) < 25


def test_links_between_hosts_are_measured_and_a_folder_that_one_lacks_is_a_problem(tmp_path):
    folder = tmp_path / "scratch"
    folder.mkdir()
    launcher = on_hosts(tmp_path, "ada:2", "bob:1", setup=f"[ $host = ada ] || mount -t tmpfs none {folder}")
    told = doctor(folder, launcher=launcher, status=WRONG_INPUT)
    assert "3 ranks on 2 hosts" in told
    assert re.search(r"2 ranks a host \(ada\)\n +1 rank a host \(bob\)", told)
    assert re.search(f"within a host: {SPEED}.*\n +between hosts: {SPEED}", told)
    assert f"On bob, {folder} is not the folder that rank 0 sees" in told
    assert list(folder.iterdir()) == []


def test_a_launch_of_many_worlds_of_one_is_described_once(tmp_path):
    launch = {"SLURM_STEP_NUM_TASKS": "4"}
    told = doctor(tmp_path, env=launch | {"SLURM_PROCID": "0"}, status=WRONG_INPUT)
    for words in ("libraries", "srun started 4 processes", "--mpi=pmix", "Not ready to train"):
        assert words in told
    assert doctor(tmp_path, env=launch | {"SLURM_PROCID": "3"}) == ""


def test_a_folder_that_cannot_be_written_is_a_problem():
    assert re.search(r"problem .* /proc .*cannot be", doctor("/proc", status=WRONG_INPUT))


def test_a_missing_folder_is_refused_and_not_made(tmp_path):
    assert "is not a folder" in megatrain("doctor", tmp_path / "typo", status=WRONG_INPUT).stderr
    assert list(tmp_path.iterdir()) == []
