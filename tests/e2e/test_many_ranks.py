"""Launches with more ranks than cores, and batches too large for one deal."""

import os

from agreement import assert_runs_match
from workspace import NO_VALIDATION

RANKS = int(os.environ.get("MEGATRAIN_RANKS", "12"))


def test_many_ranks_train_and_save_and_seven_resume_to_match_one(workspace, baseline):
    # Layers of this width are too large for MPI's own collectives.
    settings = ("run.steps=4", "model.hidden=120", f"batch.sequences={RANKS // 2 + 1}")
    run = workspace.run("run", *settings)
    told = run.train_until(2, "parallel.tensor=2", "parallel.pipeline=2", ranks=RANKS)
    assert f"data {RANKS // 4} x tensor 2 x pipeline 2" in told
    assert run.saved_steps() == [2]
    assert f"the number of ranks was {RANKS} and is now 7" in run.train(ranks=7)
    assert_runs_match(run, baseline(*settings))


def test_a_batch_too_large_for_one_deal_matches_one_rank(workspace, baseline):
    model = ("model.layers=1", "model.hidden=8", "model.heads=1", "data.seq_len=4")
    settings = ("run.steps=1", "batch.sequences=33001", NO_VALIDATION, *model)
    run = workspace.run("run", *settings)
    run.train(ranks=3)
    assert_runs_match(run, baseline(*settings))
