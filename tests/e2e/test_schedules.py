"""The learning rate of each step, and the length of a run."""

import math

import pytest

from workspace import NO_VALIDATION

PEAK, FLOOR, WARMUP, DECAY = 1e-3, 1e-4, 3, 8


def progress(step: int) -> float:
    return min(1, (step - WARMUP - 1) / (DECAY - WARMUP))


AFTER_WARMUP = {
    "constant": lambda step: PEAK,
    "linear": lambda step: FLOOR + (PEAK - FLOOR) * (1 - progress(step)),
    "cosine": lambda step: FLOOR + (PEAK - FLOOR) * (1 + math.cos(math.pi * progress(step))) / 2,
    "inverse-sqrt": lambda step: PEAK * math.sqrt(WARMUP / step),
}


@pytest.mark.parametrize("kind", AFTER_WARMUP)
def test_the_rate_warms_up_in_a_line_and_then_follows_its_schedule(run, kind):
    run.train(f"schedule.kind={kind}", f"schedule.min_lr={FLOOR}", f"schedule.decay_steps={DECAY}")
    expected = [PEAK * step / WARMUP if step <= WARMUP else AFTER_WARMUP[kind](step) for step in range(1, 11)]
    assert run.metric("lr") == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_warm_up_in_percent_is_a_share_of_the_whole_run_even_if_it_stops_early(run):
    run.train_until(5, "run.steps=200", "schedule.warmup_steps=2%")
    assert run.metric("lr") == pytest.approx([0.25e-3, 0.5e-3, 0.75e-3, 1e-3, 1e-3])


@pytest.mark.parametrize(("epochs", "sequences", "steps"), [(1, 10, 5), (2, 7, 15), (0.5, 5, 5), (1, 64, 1)])
def test_epochs_over_50_proteins_are_rounded_up_to_whole_steps(run, epochs, sequences, steps):
    run.train(f"run.epochs={epochs}", f"batch.sequences={sequences}", NO_VALIDATION)
    assert len(run.metric("loss")) == steps


def test_epochs_stay_right_when_the_batch_size_changes_on_the_way(workspace):
    run = workspace.run("run", "run.epochs=2", "data.seq_len=100", NO_VALIDATION)
    run.train_until(4, "batch.sequences=10")
    run.train("batch.sequences=20")
    assert sum(run.metric("tokens")) == 2 * sum(len(protein) + 2 for protein in workspace.proteins)
