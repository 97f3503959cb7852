"""Runs that start from model.from."""

import re
import shutil

import pytest

from agreement import assert_runs_bit_equal, assert_tensors_equal, matching
from id_files import use_ids
from program import WRONG_INPUT, megatrain
from transformers_model import export, random_model, run_from
from workspace import as_first_release


@pytest.fixture
def folder(baseline, workspace):
    return export(baseline().folder, workspace.folder / "pretrained")


@pytest.mark.parametrize("kind", ["run", "first release's checkpoint", "folder"])
def test_a_run_begins_at_the_validation_loss_of_its_model_with_a_low_rate(baseline, workspace, kind):
    first = baseline()
    model = first.folder if kind == "run" else workspace.folder / "model"
    if kind == "folder":
        export(first.folder, model)
    elif kind != "run":
        as_first_release(shutil.copy(first.checkpoint(10), model))
    workspace.config.write_text(workspace.config.read_text().replace("lr = 1e-3", ""))
    run = run_from(workspace, model, "run.steps=3")
    run.train(ranks=2)
    assert run.series("valid_loss")[0] == (0, matching(first.metric("valid_loss")[-1]))
    assert run.metric("lr")[-1] == matching(2e-5)
    assert run.resolved()["model"]["special"] == first.resolved()["model"]["special"]


def test_a_run_resumes_evaluates_and_exports_after_its_folder_has_gone(workspace, folder):
    whole, stopped = (run_from(workspace, folder, name=name) for name in ("whole", "stopped"))
    whole.train()
    stopped.train_until(3)
    shutil.rmtree(folder)
    stopped.train_until(6)
    megatrain(stopped.folder / "config.toml", "run.stop_at=10")
    assert_runs_bit_equal(stopped, whole)
    assert [step for step, _ in stopped.series("valid_loss")] == [0, 10]
    assert stopped.evaluate()["valid_loss"] == matching(whole.metric("valid_loss")[-1])
    assert (export(stopped.folder, workspace.folder / "tuned") / "vocab.txt").exists()
    assert f"model.from: {folder}: does not exist" in run_from(workspace, folder, name="new").refusal()


def test_other_weights_are_a_different_run_but_a_moved_folder_is_not(workspace, folder):
    run = run_from(workspace, folder)
    run.train_until(2)
    other = shutil.copytree(folder, workspace.folder / "other")
    assert f'model.from was "{folder}" and is now "{other}"' in run.refusal(f"model.from={other}")
    shutil.rmtree(folder)
    assert "Resuming after step 2" in run.train(f"model.from={other}")


def test_keys_override_all_but_the_shape(workspace, folder):
    run = run_from(workspace, folder, "run.steps=1")
    message = run.refusal("model.layers=3", "model.vocab=40", "model.context=1024", "model.heads=6")
    assert re.findall(r"model\.(\w+) = (\d+), but the model in .* has (\d+)", message) == [
        ("layers", "3", "2"),
        ("vocab", "40", "33"),
        ("context", "1024", "512"),
    ]
    assert "data.seq_len = 600" in run.refusal("data.seq_len=600")
    run.train("model.dropout=0.3", "model.hidden=48")
    model = run.resolved()["model"]
    assert [model[f"{site}dropout"] for site in ("", "embedding_", "attention_")] == [0.3, 0.3, 0.1]


def test_an_encoder_without_a_head_gets_a_fresh_one_and_cannot_be_exported(workspace):
    model = random_model("bert")
    model.save_pretrained(workspace.folder / "whole")
    model.base_model.save_pretrained(workspace.folder / "bare")
    settings = (use_ids(workspace), "run.steps=1", "optimizer.lr=0")
    whole, bare = (
        run_from(workspace, workspace.folder / name, *settings, name=f"{name}-run") for name in ("whole", "bare")
    )
    assert "fresh" not in whole.train()
    assert "no masked-LM head, so training starts with a fresh one" in bare.train()
    assert_tensors_equal(bare.tensors(1, "model/layers"), whole.tensors(1, "model/layers"))
    assert bare.tensors(1, "model/head")["dense/weight"].std() == pytest.approx(0.02, rel=0.1)
    result = megatrain("export", workspace.folder / "bare", workspace.folder / "again", status=WRONG_INPUT)
    assert "has no masked-LM head" in result.stderr


def test_a_tokenizer_that_is_not_supported_does_not_stop_a_run_on_ids(workspace):
    random_model("llama").save_pretrained(workspace.folder / "llama")
    workspace.write("llama/tokenizer.json", '{"model": {"type": "Unigram"}}')
    run = run_from(workspace, workspace.folder / "llama", "run.steps=1")
    assert "Unigram" in run.refusal()
    run.train(use_ids(workspace))
    assert run.saved_steps() == [1]
