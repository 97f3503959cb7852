"""A stalled job ends with one message that names who is missing, and a slow rank is named."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from agreement import assert_runs_bit_equal
from jobs import ENDLESS, running, status_of
from program import FAILED, FINISHED, STOPPED_EARLY, mpirun
from proteins import fasta, random_proteins

IMPATIENT = "run.stall_limit=1.5s"
HOST = socket.gethostname()


@pytest.mark.parametrize("frozen", [2, 0])
def test_a_frozen_rank_is_named_with_what_the_others_wait_in(run, frozen):
    with running(run, ENDLESS, IMPATIENT, ranks=3) as job:
        job.wait_until_told("step 1/")
        job.signal(frozen, signal.SIGSTOP)
        told = job.end(FAILED)
    assert told.count("has stalled") == 1
    assert f"no answer (stopped, dead or cut off): rank {frozen} on {HOST}\n" in told
    assert re.search(r"Waiting in an? [a-z-]+ of 3 ranks, in step \d+: rank", told)
    assert status_of(run) == ("stalled", 0)
    assert "has stalled" in (run.folder / "log.txt").read_text()


def test_a_rank_that_lives_but_is_stuck_on_a_file_is_named(run):
    (run.folder / "checkpoints").mkdir(parents=True)
    os.mkfifo(run.checkpoint(4))  # opening it blocks, as on a file server that is down
    told = run.train(IMPATIENT, ranks=3, status=FAILED)
    assert f"Did not arrive, still in start-up: rank 0 on {HOST}\n" in told
    assert f"of 3 ranks, in start-up: ranks 1-2 on {HOST}\n" in told


def test_a_validation_far_longer_than_the_limit_is_no_stall(workspace):
    limit = 0.5
    workspace.write("many.fasta", fasta(random_proteins(6000)))
    settings = ("run.steps=1", "data.valid=many.fasta", "model.hidden=192", f"run.stall_limit={limit}s")
    for layers in (2, 8, 32, 128):  # a faster machine needs more
        with running(workspace.run(f"{layers} layers", *settings, f"model.layers={layers}")) as job:
            job.wait_until_told("step 1/")
            begun = time.monotonic()
            job.wait_until_told("validation loss")
            seconds = time.monotonic() - begun
            job.end(FINISHED)
        if seconds > 2 * limit:
            return
    pytest.skip("no validation is slow enough here")


def test_a_job_that_is_suspended_whole_goes_on(run):
    with running(run, ENDLESS, "run.stall_limit=1s", ranks=2) as job:
        job.wait_until_told("step 1/")
        for rank in (0, 1):
            job.signal(rank, signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            job.process.wait(1.5)
        for rank in (0, 1):
            job.signal(rank, signal.SIGCONT)
        with pytest.raises(subprocess.TimeoutExpired):
            job.process.wait(1.5)
        job.signal(0, signal.SIGUSR1)
        job.end(STOPPED_EARLY)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs a core for each of two ranks")
def test_a_rank_that_shares_its_core_is_named(run):
    with running(run, ENDLESS, launcher=mpirun(2, "--bind-to", "hwthread")) as job, ExitStack() as rivals:
        job.wait_until_told("step 1/")
        for _ in range(3):
            rival = rivals.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            rivals.callback(rival.kill)
            os.sched_setaffinity(rival.pid, os.sched_getaffinity(job.pid_of(1)))
        job.wait_until_told("always slow")
        job.signal(0, signal.SIGUSR1)
        assert job.end(STOPPED_EARLY).count(f"rank 1 on {HOST} is always slow") == 1


class TwoHosts:
    """Network namespaces joined by one link and to nothing else, each with its own host name."""

    ADDRESSES = ("192.0.2.1", "192.0.2.2")

    def __init__(self, workspace):
        self.names = [f"megatrain-{os.getpid()}-{side}" for side in "ab"]
        enter = "#!/bin/sh\nexec ip netns exec {} unshare --uts sh -c 'hostname {}; {}' - \"$@\"\n"
        self.on_first = workspace.write("first", enter.format(self.names[0], "alpha", 'exec "$@"'))
        self.like_ssh = workspace.write("second", enter.format(self.names[1], "beta", 'shift; eval "$*"'))
        self.on_first.chmod(0o755)
        self.like_ssh.chmod(0o755)

    def ip(self, side: int, command: str) -> None:
        subprocess.run(["ip", "-n", self.names[side], *command.split()], check=True, capture_output=True)

    def create(self, undo: ExitStack) -> None:
        for name in self.names:
            subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
            undo.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        self.ip(0, f"link add wire type veth peer name wire netns {self.names[1]}")
        for side, address in enumerate(self.ADDRESSES):
            for command in (f"address add {address}/24 dev wire", "link set wire up", "link set lo up"):
                self.ip(side, command)

    def launcher(self) -> list[str]:
        options = ("--host", ",".join(self.ADDRESSES), "--bind-to", "none", "--mca", "plm_rsh_agent", self.like_ssh)
        return [self.on_first, *mpirun(2, *map(str, options), "--mca", "pml", "ob1", "-x", "OMP_NUM_THREADS=1")]


@pytest.fixture
def two_hosts(workspace):
    hosts = TwoHosts(workspace)
    with ExitStack() as undo:
        try:
            hosts.create(undo)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made: {error} {getattr(error, 'stderr', '')}")
        yield hosts


def test_a_job_on_two_hosts_is_bit_equal_to_one_on_one(run, baseline, two_hosts):
    run.train("checkpoint.every=3", launcher=two_hosts.launcher())
    assert_runs_bit_equal(run, baseline(ranks=2))


def test_cutting_the_link_between_two_hosts_ends_the_job_and_names_the_other_host(run, two_hosts):
    with running(run, ENDLESS, IMPATIENT, launcher=two_hosts.launcher()) as job:
        job.wait_until_told("step 1/")
        ranks = [Path(f"/proc/{job.pid_of(rank)}/exe") for rank in (0, 1)]
        two_hosts.ip(1, "link set wire down")
        job.wait_for(lambda: not any(rank.exists() for rank in ranks))
        job.wait_until_told("rank 0 on alpha")
        two_hosts.ip(1, "link set wire up")  # mpirun waits for its daemon on the other host
        told = job.end(FAILED)
    assert status_of(run) == ("stalled", 0)
    assert "no answer (stopped, dead or cut off): rank 1 on beta\n" in told
    assert re.search(r"Waiting in .*: rank 0 on alpha\n", told)
