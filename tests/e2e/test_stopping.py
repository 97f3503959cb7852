"""Signals, the STOP file and the clock end a job at a step boundary, and the run folder says which did."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from agreement import assert_runs_bit_equal
from jobs import ENDLESS, running, status_of
from program import HANG_SECONDS, STOPPED_EARLY, WRONG_INPUT, inspect, started
from workspace import NO_VALIDATION


def assert_stopped_with_a_checkpoint(run, outcome: str) -> int:
    step = run.series("loss")[-1][0]
    assert status_of(run) == (outcome, step)
    assert run.saved_steps()[-1] == step
    return step


@pytest.mark.parametrize(
    ("number", "rank", "ranks"),
    [
        (signal.SIGUSR1, 1, 2),
        (signal.SIGURG, 0, 2),
        (signal.SIGTERM, 2, 3),
        (signal.SIGINT, 0, 1),
        (signal.SIGHUP, 1, 2),
    ],
)
def test_a_signal_at_one_rank_saves_and_stops_them_all(run, number, rank, ranks):
    with running(run, ENDLESS, ranks=ranks) as job:
        job.wait_until_told("step 1/")
        job.signal(rank, number)
        assert job.end(STOPPED_EARLY).count(f"Stopped by {number.name}") == 1
    assert_stopped_with_a_checkpoint(run, "signal")


def test_ctrl_c_saves_though_it_has_ended_the_reader_of_the_output(run):
    with started(*run.arguments, ENDLESS, cwd=run.workspace.folder) as process:
        assert process.stderr is not None
        assert any("step 1/" in line for line in process.stderr)
        process.stderr.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(HANG_SECONDS) == STOPPED_EARLY
    assert_stopped_with_a_checkpoint(run, "signal")
    assert "Stopped by SIGINT" in (run.folder / "log.txt").read_text()


def test_under_nohup_a_hang_up_does_nothing(run):
    with running(run, ENDLESS, launcher=["nohup"]) as job:
        job.wait_until_told("step 1/")
        job.signal(0, signal.SIGHUP)
        metrics = run.folder / "metrics.jsonl"
        lines = metrics.read_text().count("\n")
        job.wait_for(lambda: metrics.read_text().count("\n") > lines + 5)
        job.signal(0, signal.SIGUSR1)
        assert "Stopped by SIGUSR1" in job.end(STOPPED_EARLY)


def test_a_job_whose_output_is_blocked_still_saves_and_stops(run):
    with started(*run.arguments, ENDLESS, cwd=run.workspace.folder) as process:
        assert process.stderr is not None
        assert any("step 1/" in line for line in process.stderr)
        with Path(f"/proc/{process.pid}/fd/2").open("wb", buffering=0) as pipe:
            os.set_blocking(pipe.fileno(), False)
            while pipe.write(b"."):
                pass
        process.send_signal(signal.SIGUSR1)
        assert process.wait(HANG_SECONDS) == STOPPED_EARLY
    assert_stopped_with_a_checkpoint(run, "signal")
    assert "Stopped by SIGUSR1" in (run.folder / "log.txt").read_text()


def test_other_commands_end_quietly_when_their_reader_does(run):
    with started("batches", *run.arguments, "--steps", "1:1000000", cwd=run.workspace.folder) as process:
        assert process.stdout is not None
        process.stdout.close()
        assert process.wait(HANG_SECONDS) == -signal.SIGPIPE


def test_a_signal_amid_saves_and_validations_on_a_pipeline_changes_nothing(workspace):
    settings = (ENDLESS, "checkpoint.every=1", "eval.every=1", "parallel.pipeline=2")
    run, whole = workspace.run("run", *settings), workspace.run("whole", *settings)
    with running(run, ranks=2) as job:
        job.wait_for(lambda: list(run.folder.glob("checkpoints/*.partial")))
        job.signal(1, signal.SIGUSR1)
        job.end(STOPPED_EARLY)
    last = assert_stopped_with_a_checkpoint(run, "signal") + 2
    run.train_until(last, ranks=2)
    whole.train_until(last, "checkpoint.background=false", ranks=2)
    assert_runs_bit_equal(run, whole)


def test_a_signal_while_mpi_starts_is_kept_for_the_first_step(run):
    with running(run, ENDLESS, ranks=2) as job:
        job.wait_until_it_catches_signals(1)
        job.signal(1, signal.SIGTERM)
        job.end(STOPPED_EARLY)
    assert_stopped_with_a_checkpoint(run, "signal")


def test_a_signal_ends_a_start_up_that_goes_on_and_on(run):
    run.train_until(4)
    run.checkpoint(4).rename(run.folder / "kept.h5")
    os.mkfifo(run.checkpoint(4))  # opening it blocks, as on a file server that is down
    with running(run, ranks=2) as job:
        job.wait_until_it_catches_signals(1)
        job.signal(1, signal.SIGUSR1)
        assert job.end(STOPPED_EARLY).count("during start-up") == 1
    assert status_of(run) == ("signal", 4)


def test_a_stop_file_stops_the_run_and_keeps_it_stopped_until_it_is_removed(run):
    with running(run, ENDLESS, ranks=2) as job:
        job.wait_until_told("step 1/")
        (run.folder / "STOP").touch()
        assert "Stopped by the STOP file" in job.end(STOPPED_EARLY)
    step = assert_stopped_with_a_checkpoint(run, "stop_file")

    assert f"{run.folder / 'STOP'} exists. Remove it" in run.train(ENDLESS, status=STOPPED_EARLY)
    assert assert_stopped_with_a_checkpoint(run, "stop_file") == step
    (run.folder / "STOP").unlink()
    run.train_until(step + 1, ENDLESS)
    assert status_of(run) == ("stop_at", step + 1)


def test_the_time_limit_stops_the_run(run):
    assert "ahead of run.time_limit" in run.train(ENDLESS, "run.time_limit=0.5s", ranks=2, status=STOPPED_EARLY)
    step = assert_stopped_with_a_checkpoint(run, "time_limit")
    assert inspect(run.checkpoint(step))["step"] == step


def test_only_a_save_that_was_timed_can_end_a_job_early(run):
    limit = 3  # the guess at the save of these 230 MB leaves none of it
    settings = ("model.vocab=400000", "run.steps=2", "batch.sequences=1", NO_VALIDATION, f"run.time_limit={limit}s")
    begun = time.monotonic()
    with running(run, *settings) as job:
        job.process.wait(HANG_SECONDS)
        saved = re.search(r"step 1  saved in ([\d.]+)s", job.told())
    assert saved
    margin = 1.5 * (2 * run.metric("seconds")[0] + float(saved[1]) + 0.01) + limit / 10
    assert status_of(run) == ("finished", 2) or time.monotonic() - begun + margin > limit


def test_slurm_s_end_time_stops_the_run_unless_it_was_past_before_the_job_began(run):
    run.train_until(5, ENDLESS, env={"SLURM_JOB_END_TIME": str(int(time.time()) - 100)})
    assert status_of(run) == ("stop_at", 5)
    told = run.train(ENDLESS, env={"SLURM_JOB_END_TIME": str(int(time.time()) + 3)}, status=STOPPED_EARLY)
    assert "ahead of the scheduler's time limit" in told
    assert_stopped_with_a_checkpoint(run, "time_limit")


@pytest.mark.parametrize("value", ["7200", "12:00", "0s", "-1h", "2 hours"])
def test_a_time_limit_without_clear_units_is_refused(run, value):
    assert '"1h30m"' in run.refusal(f"run.time_limit={value}")


def test_a_script_learns_every_outcome_and_a_refusal_leaves_the_run_s_own_status(workspace, run):
    copy = workspace.folder / "job's status"
    launch = {"env": {"MEGATRAIN_STATUS": str(copy)}}
    run.train("run.steps=0", status=WRONG_INPUT, **launch)
    assert copy.read_text() == "wrong_input 0 0\n"
    run.train_until(4)
    run.train(**launch)
    assert copy.read_text() == "finished 10 4\n"
    run.train("run.seed=2", status=WRONG_INPUT, **launch)
    assert copy.read_text() == "wrong_input 10 10\n"
    assert status_of(run) == ("finished", 10)
