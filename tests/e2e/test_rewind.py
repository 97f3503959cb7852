"""Going back to an earlier checkpoint, and skipping data."""

import pytest

from agreement import assert_runs_bit_equal
from program import inspect

REWIND = ("run.rewind_to=4", "run.skip_steps=3")


@pytest.fixture
def finished(workspace):
    run = workspace.run("run", "checkpoint.every=2", "checkpoint.keep=4")
    run.train()
    return run


def test_a_rewind_keeps_the_later_files_and_without_a_skip_repeats_the_run(finished, baseline):
    later = {path.name: path.read_bytes() for path in finished.folder.glob("checkpoints/*") if "4" not in path.name}
    metrics = (finished.folder / "metrics.jsonl").read_bytes()
    assert "Resuming after step 4" in finished.train("run.rewind_to=4")
    aside = finished.folder / "rewound-1"
    assert {path.name: path.read_bytes() for path in aside.glob("checkpoints/*")} == later
    assert (aside / "metrics.jsonl").read_bytes() == metrics
    assert_runs_bit_equal(finished, baseline())


def test_skipped_data_is_passed_over_once_however_often_the_job_is_requeued(workspace, finished):
    stream = workspace.run("stream").batches(1, 13)
    expected = [one | {"step": one["step"] - 3 * (one["step"] > 4)} for one in stream if one["step"] not in (5, 6, 7)]
    assert finished.batches(1, 10, *REWIND) == expected

    finished.train_until(5, *REWIND)
    finished.checkpoint(5).unlink()  # as if the job had died before it saved
    finished.train_until(7, *REWIND, ranks=2)
    assert "Resuming after step 7" in finished.train(*REWIND, "checkpoint.keep=1")
    assert "already finished" in finished.train(*REWIND)

    assert [path.name for path in finished.folder.glob("rewound-*")] == ["rewound-1"]
    assert finished.saved_steps() == [4, 10]
    tokens = [sum(len(one["input"]) for one in expected if one["step"] == step) for step in range(1, 11)]
    assert finished.metric("tokens") == tokens
    assert finished.batches(1, 10, *REWIND) == finished.batches(1, 10) == expected


def test_another_skip_is_another_rewind(finished):
    finished.train(*REWIND)
    finished.train("run.rewind_to=4", "run.skip_steps=5")
    paths = [finished.folder / folder / "checkpoints/step-000010.h5" for folder in ("rewound-1", "rewound-2", ".")]
    assert [inspect(path)["samples"] for path in paths] == [70, 91, 105]


def test_a_rewind_to_the_best_needs_no_file_of_its_step(workspace, baseline):
    run = workspace.run("run", "eval.every=4")
    run.train_until(6)
    run.train("run.rewind_to=4")
    assert run.saved_steps() == [4, 10]
    assert_runs_bit_equal(run, baseline("eval.every=4"))


def test_a_rewind_that_cannot_be_made_is_refused(workspace, finished):
    assert "The nearest are 4, 6, 8, 10." in finished.refusal("run.rewind_to=5")
    assert "needs run.rewind_to" in finished.refusal("run.skip_steps=5")
    assert "would be ignored" in finished.refusal("run.rewind_to=10")
    assert "remove run.rewind_to" in workspace.run("new").refusal(*REWIND)
    finished.checkpoint(4).write_bytes(b"cut")
    assert "damaged" in finished.refusal(*REWIND)
