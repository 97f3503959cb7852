"""Stopping, dying and going on."""

import signal
import time

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agreement import assert_runs_bit_equal, assert_runs_match
from program import FAILED, HANG_SECONDS, inspect, started


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, ()),
        (1, ("model.preset=esm2-8m", "run.precision=bf16")),
        (3, ("batch.micro_tokens=64",)),
        (2, ("run.precision=bf16", "parallel.zero=0")),
        (4, ("parallel.tensor=2",)),
    ],
    ids=str,
)
def test_stopping_and_resuming_is_bit_equal_to_one_run(workspace, baseline, ranks, settings):
    run = workspace.run("run", *settings)
    run.train_until(2, ranks=ranks)  # in the warm-up
    run.train_until(6, ranks=ranks)  # just before an epoch ends
    run.train(ranks=ranks)
    assert_runs_bit_equal(run, baseline(*settings, ranks=ranks))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((1, ""), (3, "")),
        ((3, ""), (2, "parallel.zero=0")),
        ((4, "parallel.tensor=2"), (1, "")),
        ((2, "parallel.zero=0"), (3, "parallel.tensor=3")),
    ],
    ids=str,
)
def test_a_resume_on_another_layout_matches_one_run(run, baseline, before, after):
    run.train_until(5, *before[1].split(), ranks=before[0])
    told = run.train(*after[1].split(), ranks=after[0])
    assert f"ranks was {before[0]} and is now {after[0]}" in told
    assert_runs_match(run, baseline())


def test_a_new_batch_size_neither_skips_nor_repeats_a_sample(workspace, run):
    stream = workspace.run("stream").batches(1, 4 * 7 + 6 * 3, "batch.sequences=1")
    run.train_until(4)
    run.train("batch.sequences=3")

    steps = [stream[first : first + 7] for first in range(0, 28, 7)]
    steps += [stream[first : first + 3] for first in range(28, 46, 3)]
    assert run.metric("tokens") == [sum(len(sample["input"]) for sample in step) for step in steps]
    expected = [sample | {"step": number} for number, step in enumerate(steps, 1) for sample in step]
    assert run.batches(1, 10, "batch.sequences=3") == expected


def test_steps_that_are_trained_twice_appear_once_in_the_metrics_and_in_tensorboard(workspace, baseline):
    settings = ("checkpoint.every=4", "eval.every=3")
    run = workspace.run("run", *settings)
    run.train_until(7)
    run.checkpoint(7).unlink()
    (run.folder / "checkpoints/best.h5").unlink()
    with (run.folder / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 8, "lo')
    run.train()

    assert [step for step, _ in run.series("loss")] == list(range(1, 11))
    assert_runs_bit_equal(run, baseline(*settings))
    events = EventAccumulator(str(run.folder)).Reload()
    for name in ("loss", "grad_norm", "lr", "tokens_per_second", "valid_loss"):
        assert [event.step for event in events.Scalars(name)] == [step for step, _ in run.series(name)], name
        assert [event.value for event in events.Scalars(name)] == pytest.approx(run.metric(name), rel=1e-7), name


def test_a_killed_run_goes_on_bit_equal(workspace):
    settings = ("run.steps=100000", "checkpoint.every=1")
    run = workspace.run("run", *settings)
    with started(*run.arguments) as process:
        deadline = time.monotonic() + HANG_SECONDS
        while max(run.saved_steps(), default=0) < 3 and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL

    last = run.saved_steps()[-1] + 3
    assert "damaged" not in run.train_until(last)
    whole = workspace.run("whole", *settings)
    whole.train_until(last, "checkpoint.every=30m")
    assert_runs_bit_equal(run, whole)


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
    assert {path.name for path in run.checkpoint(10).parent.iterdir()} == {"best.h5", "step-000010.h5"}
