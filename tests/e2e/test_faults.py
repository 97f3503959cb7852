"""Killed ranks, failed saves and numbers that are not finite never cost a run its checkpoints."""

import os
import random
import signal
import subprocess
import time

import numpy as np
import pytest

from agreement import assert_runs_bit_equal, assert_tensors_bit_equal
from jobs import ENDLESS, running, status_of
from program import FAILED, inspect
from workspace import read_tensors


def checkpoint_files(run) -> set[str]:
    return {path.name for path in (run.folder / "checkpoints").iterdir()}


def test_killing_any_rank_at_any_moment_leaves_a_run_that_ends_bit_equal(workspace):
    settings = (ENDLESS, "checkpoint.every=1", "checkpoint.keep=1", "eval.every=3")
    run, whole = workspace.run("run", *settings), workspace.run("whole", *settings)
    draw = random.Random(1)
    for number in range(int(os.environ.get("MEGATRAIN_DRAWS", "4"))):
        with running(run, ranks=2) as job:
            victim = job.pid_of(draw.randrange(2))
            if number % 4 == 3:
                time.sleep(draw.uniform(0, 0.4))  # in start-up, or soon after
            else:
                job.wait_until_told("saving ")
                time.sleep(draw.uniform(0, 0.1))
            if number % 4 == 0:
                job.wait_for(lambda: list(run.folder.glob("checkpoints/*.partial")))
            os.kill(victim, signal.SIGKILL)
            assert job.process.wait(60) != 0
            assert "damaged" not in job.told()

    last = max(run.saved_steps(), default=0) + 3
    assert "damaged" not in run.train_until(last, ranks=2)
    whole.train_until(last, "checkpoint.every=30m", ranks=2)
    assert_runs_bit_equal(run, whole)
    assert_tensors_bit_equal(*(read_tensors(one.folder / "checkpoints/best.h5") for one in (run, whole)))
    assert checkpoint_files(run) == {"best.h5", run.checkpoint(last).name}


@pytest.mark.parametrize("settings", [(), ("parallel.tensor=2",), ("checkpoint.background=false",)], ids=str)
def test_one_rank_that_cannot_write_ends_all_with_one_message_and_the_older_checkpoint_stands(run, settings):
    settings = (*settings, "checkpoint.every=2", "checkpoint.keep=1")
    with running(run, ENDLESS, *settings, ranks=2) as job:
        job.wait_until_told("saved in")
        subprocess.run(["prlimit", f"--pid={job.pid_of(1)}", "--fsize=100000"], check=True)
        told = job.end(FAILED)
    assert told.count("was not saved: rank 1 could not write") == 1
    (step,) = run.saved_steps()
    assert status_of(run) == ("failure", step)
    assert checkpoint_files(run) <= {"best.h5", run.checkpoint(step).name}
    assert inspect(run.checkpoint(step))["step"] == step


@pytest.fixture
def small_disk(tmp_path):
    """Gives a folder, and a function that sets its size."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], capture_output=True, text=True, check=False)
    if mounted.returncode != 0:
        pytest.skip(f"a tmpfs cannot be mounted: {mounted.stderr}")
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_reported_once_and_the_run_goes_on_bit_equal_when_there_is_room(workspace, baseline, small_disk):
    run = workspace.run("disk/run", "checkpoint.every=2", "data.cache=cache")
    run.train_until(2, ranks=2)
    small_disk(run.checkpoint(2).stat().st_size * 5 // 2)
    assert run.train(ranks=2, status=FAILED).count(f"{run.checkpoint(6)} was not saved: it needs") == 1
    assert status_of(run) == ("failure", 4)
    assert checkpoint_files(run) == {run.checkpoint(2).name, run.checkpoint(4).name}
    small_disk("100m")
    run.train(ranks=2)
    assert_runs_bit_equal(run, baseline(ranks=2))


def test_a_disk_that_gives_no_size_is_not_taken_for_a_full_one(workspace, small_disk):
    small_disk(0)
    run = workspace.run("disk/run", "data.cache=cache")
    assert os.statvfs(run.folder.parent).f_blocks == 0
    run.train()
    assert run.saved_steps() == [10]


def test_a_diverged_run_ends_with_one_message_and_saves_nothing_from_its_skipped_steps(run):
    settings = ("run.steps=40", "checkpoint.every=1")
    run.train_until(4, *settings, ranks=2)
    told = run.train(*settings, "optimizer.lr=1e30", "optimizer.weight_decay=0", ranks=2, status=FAILED)
    assert told.count("has diverged") == 1
    assert [step for step, norm in run.series("grad_norm") if norm is None] == list(range(6, 15))
    assert told.count("skipped:") == 9
    assert run.saved_steps() == [3, 4, 5]
    assert status_of(run) == ("failure", 5)


def test_weights_that_are_not_finite_are_never_saved(run):
    run.train_until(4)
    told = run.train("optimizer.lr=1e38", "optimizer.weight_decay=100", "run.stop_at=5", ranks=2, status=FAILED)
    assert told.count("is not finite") == 1
    assert run.saved_steps() == [4]
    assert all(np.isfinite(tensor).all() for tensor in run.tensors(4).values())


def test_a_save_past_a_file_size_limit_leaves_the_only_older_checkpoint_whole(workspace, baseline):
    run = workspace.run("run", "checkpoint.keep=1")
    run.train_until(4)
    half = run.checkpoint(4).stat().st_size // 2
    told = run.train("run.stop_at=8", launcher=["prlimit", f"--fsize={half}"], status=FAILED)
    assert f"{run.checkpoint(8)} was not saved" in told
    assert len(run.metric("loss")) == 8
    assert run.saved_steps() == [4]
    assert inspect(run.checkpoint(4))["step"] == 4

    run.train()
    assert_runs_bit_equal(run, baseline())
    assert checkpoint_files(run) == {"best.h5", "step-000010.h5"}
