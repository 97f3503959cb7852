"""Which settings may change when a run is started again in its folder."""

import pytest

from agreement import assert_runs_bit_equal
from program import WRONG_INPUT, inspect, started
from random_layouts import MODELS, write_pairs
from workspace import as_first_release


@pytest.fixture
def stopped(run):
    run.train_until(4)
    return run


def test_a_finished_run_exits_0_and_touches_nothing(workspace, run):
    run.train()
    before = workspace.snapshot()
    assert "already finished" in run.train("parallel.tensor=2", "batch.micro_tokens=64", ranks=2)
    assert workspace.snapshot() == before


def test_a_finished_run_refuses_settings_that_it_would_ignore(run):
    run.train()
    message = run.refusal("optimizer.lr=0.002")
    assert "optimizer.lr was 0.001 and is now 0.002" in message
    assert "ignored" in message


def test_a_finished_run_goes_on_when_given_more_steps(run):
    run.train()
    assert "run.steps was 10 and is now 13" in run.train("run.steps=13")
    assert [step for step, _ in run.series("loss")] == list(range(1, 14))


def test_a_run_that_is_at_its_stop_exits_75_again_and_touches_nothing(workspace, stopped):
    before = workspace.snapshot()
    stopped.train_until(4)
    assert workspace.snapshot() == before


def test_precision_batch_and_rates_may_change_and_each_change_is_reported(stopped):
    told = stopped.train("run.precision=bf16", "batch.sequences=5", "optimizer.lr=0.002", "schedule.kind=constant")
    assert {line for line in told.splitlines() if line.startswith("Changed")} == {
        'Changed: run.precision was "fp32" and is now "bf16".',
        "Changed: batch.sequences was 7 and is now 5.",
        "Changed: optimizer.lr was 0.001 and is now 0.002.",
        'Changed: schedule.kind was "linear" and is now "constant".',
    }
    assert stopped.metric("lr")[4:] == [0.002] * 6


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("run.seed=2", "run.seed was 1 and is now 2"),
        ("model.layers=3", "model.layers was 2 and is now 3"),
        ("model.heads=4", "model.heads was 6 and is now 4"),
        ("model.preset=bert-base", 'model.preset was "roberta-base" and is now "bert-base"'),
        ("data.tokenizer=protbert", 'data.tokenizer was "esm" and is now "protbert"'),
    ],
)
def test_another_seed_model_or_alphabet_is_refused_with_both_values_even_if_data_may_change(stopped, setting, change):
    assert change in stopped.refusal(setting, "data.changed_ok=true")


def test_another_model_is_refused_before_memory_is_taken_for_it(stopped):
    assert "model.hidden was 48" in stopped.refusal("model.hidden=60000", "model.heads=600", "model.layers=48")


def test_a_token_table_that_the_checkpoint_lacks_is_another_model_and_no_damage(workspace, run):
    write_pairs(workspace)
    run.train_until(1, *MODELS["bart"])
    message = run.refusal(*MODELS["bart"], "model.source_vocab=300")
    assert "model.source_vocab was not set and is now 300" in message


def test_keys_that_are_newer_than_the_checkpoint_count_as_having_had_their_defaults(stopped):
    as_first_release(stopped.checkpoint(4))
    message = stopped.refusal("model.tied=false", "model.activation=relu", "model.special.mask=31")
    assert "model.tied was true and is now false" in message
    assert 'model.activation was "gelu" and is now "relu"' in message
    assert "model.special.mask was 32 and is now 31" in message

    told = stopped.train("objective.label_smoothing=0.1")
    assert [line for line in told.splitlines() if line.startswith("Changed")] == [
        "Changed: objective.label_smoothing was 0.0 and is now 0.1."
    ]


@pytest.mark.parametrize("setting", ["data.valid_fraction=0.2", "data.seq_len=32", "data.shuffle=false"])
def test_another_split_crop_or_order_counts_as_other_data(stopped, setting):
    assert "data.changed_ok" in stopped.refusal(setting)


def test_one_changed_residue_is_noticed_and_named_until_it_is_allowed(workspace, stopped):
    first, *rest = workspace.proteins
    workspace.use_proteins(["X" + first[1:], *rest])
    message = stopped.refusal("data.cache=other-cache", ranks=2)
    assert message.count("data.changed_ok") == 1
    assert "proteins.fasta" in message

    assert "Changed: the data" in stopped.train("data.changed_ok=true")
    assert inspect(stopped.checkpoint(10))["samples"] == 70


def test_the_same_proteins_in_another_file_are_the_same_data(workspace, stopped, baseline):
    workspace.write("moved/copy.fa", workspace.fasta.read_text().lower())
    workspace.fasta.unlink()
    assert "Changed" not in stopped.train("data.train=moved/copy.fa")
    assert_runs_bit_equal(stopped, baseline())


def test_a_run_folder_can_be_moved_and_go_on(workspace, stopped, baseline):
    moved = workspace.run("moved")
    stopped.folder.rename(moved.folder)
    assert "Resuming after step 4" in moved.train()
    assert_runs_bit_equal(moved, baseline())


def test_a_second_job_is_refused_while_the_first_runs_and_not_once_it_is_dead(run):
    with started(*run.arguments, "run.steps=1000000") as first:
        assert any(line.startswith("step 1/") for line in first.stderr)
        assert "another job is training in this folder" in run.train(status=WRONG_INPUT)
        first.kill()
    run.train()
    assert run.saved_steps() == [10]
