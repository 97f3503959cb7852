"""The shipped job scripts under a real Slurm."""

import os
import signal
from pathlib import Path

import pytest

from agreement import assert_runs_bit_equal
from jobs import wait_until
from private_slurm import CannotStartError, private_slurm
from program import PROGRAM, REPOSITORY
from workspace import Run, Workspace

STEPS = 300


@pytest.fixture(scope="module")
def slurm():
    try:
        with private_slurm() as started:
            started.env |= {"MEGATRAIN": str(PROGRAM), "MEGATRAIN_SCRIPTS": str(REPOSITORY / "scripts")}
            yield started
    except CannotStartError as error:
        pytest.skip(f"Slurm cannot start here: {error}")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / """it's my "job" $HOME""")


def submit_and_wait_for_a_step(slurm, run: Run, minutes: int) -> str:
    options = ["--parsable", "--ntasks-per-node=2", f"--time={minutes}", "--output=out"]
    job = slurm("sbatch", *options, REPOSITORY / "scripts/slurm/train.sbatch", *run.arguments, cwd=run.workspace.folder)
    wait_until(lambda: "step 1/" in output_of(run) or "equeue" in output_of(run))
    assert "step 1/" in output_of(run), output_of(run)
    return job


def output_of(run: Run) -> str:
    path = run.workspace.folder / "out"
    return path.read_text() if path.exists() else ""


def test_a_cancelled_job_saves_and_is_not_requeued(slurm, workspace):
    run = workspace.run("run", "run.steps=1000000")
    job = submit_and_wait_for_a_step(slurm, run, minutes=60)
    slurm("scancel", job)
    assert (slurm.wait_for_end(job), slurm.field(job, "RestartCnt")) == ("CANCELLED", "0")
    assert "Not requeued: the job was cancelled." in output_of(run)
    assert run.saved_steps() == [run.series("loss")[-1][0]]


def test_a_job_that_is_warned_saves_requeues_and_finishes_bit_equal(slurm, workspace, baseline):
    run = workspace.run("run", f"run.steps={STEPS}")
    # The warning is due 10 minutes ahead, and Slurm looks at the clock every 30 s. The ranks sleep until then.
    job = submit_and_wait_for_a_step(slurm, run, minutes=10)
    pids = [int(line.split()[0]) for line in slurm("scontrol", "listpids", f"{job}.0").splitlines()[1:]]
    ranks = [pid for pid in pids if Path(f"/proc/{pid}/exe").resolve() == PROGRAM]
    try:
        for pid in ranks:
            os.kill(pid, signal.SIGSTOP)
        assert len(ranks) == 2
        wait_until(lambda: "Passed the warning on" in output_of(run), pause=0.1)
    finally:
        for pid in ranks:
            os.kill(pid, signal.SIGCONT)

    assert (slurm.wait_for_end(job), slurm.field(job, "RestartCnt")) == ("COMPLETED", "1"), output_of(run)
    for words in ("2 ranks", "Stopped by SIGUSR1", "Requeueing", "Resuming after step", "The run has finished."):
        assert words in output_of(run)
    assert_runs_bit_equal(run, baseline(f"run.steps={STEPS}", ranks=2))
    assert list(workspace.folder.glob(".megatrain*")) == []


def test_a_scaling_study_runs_on_the_jobs_ranks(slurm, workspace):
    run = workspace.run("run", "parallel.machine=cpu", "--study=weak")
    options = ["--parsable", "--ntasks-per-node=2", "--output=out"]
    job = slurm("sbatch", *options, REPOSITORY / "scripts/slurm/scale.sbatch", *run.arguments, cwd=workspace.folder)
    assert slurm.wait_for_end(job) == "COMPLETED", output_of(run)
    lines = (run.folder / "scaling.csv").read_text().splitlines()
    assert [line.split(",")[:3] for line in lines[1:]] == [["weak", "1", "4"], ["weak", "2", "7"]]
