"""A run that stops and goes on is the run that never stopped."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agreement import assert_runs_bit_equal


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
