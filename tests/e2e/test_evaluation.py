"""Validation during training, and the eval command."""

import pytest

from agreement import assert_tensors_bit_equal, matching
from program import WRONG_INPUT, megatrain
from proteins import fasta, random_proteins, unmasked
from workspace import NO_VALIDATION

EVERY_RESIDUE = "objective.mask_rate=1"


def test_every_residue_is_scored_once_on_any_layout_even_in_proteins_longer_than_the_model(workspace):
    held_out = [*random_proteins(10, seed=1), "M" * 62, "K" * 63, "W" * 700]
    workspace.write("held_out.fasta", fasta(held_out))
    run = workspace.run("run", "data.valid=held_out.fasta", EVERY_RESIDUE)
    run.train()
    expected = {"step": 10, "valid_loss": run.metric("valid_loss")[0], "valid_targets": len("".join(held_out))}
    assert run.metric("valid_targets") == [expected["valid_targets"]]
    for ranks, layout in [(1, "batch.micro_tokens=64"), (3, "batch.sequences=1"), (4, "parallel.tensor=2")]:
        assert run.evaluate(layout, ranks=ranks) == matching(expected)


def test_validation_comes_at_its_interval_and_after_the_last_step(baseline):
    assert [step for step, _ in baseline("eval.every=4").series("valid_loss")] == [4, 8, 10]


def test_validating_does_not_disturb_training(baseline):
    assert_tensors_bit_equal(baseline("eval.every=4").tensors(10), baseline().tensors(10))


def test_validation_has_the_same_masks_each_time_and_no_dropout(run):
    run.train("optimizer.lr=0", "eval.every=2")
    first, *later = run.metric("valid_loss")
    assert later == [first] * 4


def test_training_scores_at_most_eval_samples_and_the_command_scores_all(workspace):
    workspace.write("held_out.fasta", fasta(random_proteins(9, shortest=20, longest=20)))
    run = workspace.run("run", "data.valid=held_out.fasta", "eval.samples=4", EVERY_RESIDUE)
    run.train()
    assert run.metric("valid_targets") == [4 * 20]
    assert run.evaluate()["valid_targets"] == 9 * 20


def test_the_three_splits_share_out_the_proteins(workspace):
    workspace.use_proteins(random_proteins(50, shortest=20, longest=20))
    run = workspace.run("run", "data.valid_fraction=0.2", "data.test_fraction=0.1", EVERY_RESIDUE)
    run.train()
    assert len({unmasked(sample) for sample in run.batches(1, 10)}) == 35
    assert run.evaluate()["valid_targets"] == 10 * 20
    test = run.evaluate("--split", "test")
    assert test.keys() == {"step", "test_loss", "test_targets"}
    assert test["test_targets"] == 5 * 20


def test_a_trained_model_can_score_a_file_that_it_has_never_seen(workspace, run):
    run.train()
    workspace.write("new.fasta", fasta(["MKTAY", "MKV"]))
    assert run.evaluate("--split", "test", "data.test=new.fasta", EVERY_RESIDUE)["test_targets"] == 8


def test_without_validation_there_is_no_validation_loss_and_no_best_checkpoint(run):
    run.train(NO_VALIDATION)
    assert run.metric("valid_loss") == []
    assert not (run.folder / "checkpoints/best.h5").exists()


@pytest.mark.parametrize(("split", "cause"), [("valid", "no sound checkpoint"), ("test", "the test split is empty")])
def test_eval_says_once_what_it_lacks(run, split, cause):
    result = megatrain("eval", *run.arguments, "--split", split, ranks=2, status=WRONG_INPUT)
    assert result.stderr.count(cause) == 1
    assert result.stdout == ""
