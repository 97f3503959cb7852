"""A key that is accepted works, or else the user is told why it does not."""

import re

import h5py
import pytest

from agreement import assert_runs_bit_equal
from program import megatrain

GPT2 = "model.preset=gpt2"


def test_keys_that_the_model_has_no_use_for_are_refused_with_the_reason(run):
    reasons = {
        "model.window=64": "model.attention has no local or chunked layer",
        "model.rotary_scaling.original_context=64": "model.rotary_scaling.factor is 1",
        "model.special.decoder_start=2": "gpt2 is not a seq2seq model",
        "objective.mask_rate=0.3": "gpt2 is not a masked model",
    }
    assert run.refusal(GPT2, *reasons).splitlines() == [
        f"command line: {setting.replace('=', ' = ')} would be ignored, as {reason}. Remove it."
        for setting, reason in reasons.items()
    ]


def test_a_default_is_accepted_and_brings_no_note(run):
    told = run.train(GPT2, "run.steps=1", "objective.mask_rate=0.15", "model.window=256", "schedule.kind=constant")
    assert "not used" not in told
    assert "not used" not in megatrain(run.folder / "config.toml", f"run.dir={run.folder}-again").stderr


def test_keys_that_another_job_could_use_are_noted_and_change_nothing(run, baseline):
    used = (GPT2, "schedule.kind=constant", "data.valid_fraction=0")
    idle = [
        "optimizer.loss_scale.window=7",
        "schedule.decay_steps=5",
        "schedule.min_lr=1e-4",
        "parallel.schedule=zero-bubble",
        "parallel.chunks=2",
        "model.special.begin=4",
        "model.special.mask=5",
        "data.isolate_documents=false",
        "data.documents=line",
        "data.field=body",
        "eval.every=2",
    ]
    told = run.train(*used, *idle)
    assert re.findall(r"Note: (\S+) = .* is not used", told) == [setting.partition("=")[0] for setting in idle]
    assert run.metric("loss") == baseline(*used).metric("loss")


@pytest.mark.parametrize("config", ["the user's, mended", "the resolved one"])
def test_a_run_of_a_release_that_took_idle_keys_goes_on(workspace, baseline, config):
    def with_idle_keys(text: str) -> str:
        changed = text.replace("mask_rate = 0.15", "mask_rate = 0.3").replace("\nwindow = 256", "\nwindow = 64")
        assert ("mask_rate = 0.3" in changed, "window = 64" in changed) == (True, True)
        return changed

    run = workspace.run("run", GPT2)
    run.train_until(4)
    resolved = run.folder / "config.toml"
    resolved.write_text(with_idle_keys(resolved.read_text()))
    with h5py.File(run.checkpoint(4), "r+") as file:
        text = with_idle_keys(file.attrs["config"].decode()).encode()
        file.attrs.create("config", text, dtype=h5py.string_dtype(length=len(text)))
    megatrain("export", run.folder, workspace.folder / "exported")

    if config == "the resolved one":
        assert "objective.mask_rate = 0.3 is not used" in megatrain(resolved, "run.stop_at=10").stderr
    else:
        run.train()
    assert_runs_bit_equal(run, baseline(GPT2))
