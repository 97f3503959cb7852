"""Training in 16 bits, and fp16's loss scale."""

import numpy as np
import pytest

from agreement import assert_follows, assert_runs_bit_equal, assert_tensors_equal
from program import FAILED
from workspace import NO_VALIDATION

FP16 = "run.precision=fp16"


def scale(key: str, value: float) -> str:
    return f"optimizer.loss_scale.{key}={value}"


@pytest.mark.parametrize("preset", ["roberta-base", "esm2-8m"])
@pytest.mark.parametrize(
    ("settings", "launch"),
    [
        (["run.precision=bf16"], {}),
        (["run.precision=bf16"], {"env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}),
        (["run.precision=bf16", "parallel.tensor=2"], {"ranks": 4}),
        ([FP16, scale("initial", 1024)], {"ranks": 2}),
    ],
    ids=["bf16", "bf16 without the instructions", "bf16 on a grid", "fp16"],
)
def test_16_bits_follow_fp32(run, baseline, preset, settings, launch):
    shared = (f"model.preset={preset}", "run.steps=40")
    run.train(*shared, *settings, **launch)
    fp32 = baseline(*shared)
    assert_follows(run, fp32)
    assert run.metric("grad_norm")[0] == pytest.approx(fp32.metric("grad_norm")[0], rel=0.01)
    assert run.metric("loss")[0] != fp32.metric("loss")[0], "it computed in fp32"


def test_master_weights_keep_updates_too_small_for_16_bits(run):
    run.train("run.precision=bf16", "optimizer.lr=1e-5")
    change = np.abs(run.tensors(10)["model/head/norm/weight"] - 1)
    assert 0 < change.max() < 2**-9


def test_auto_precision_is_fp32_on_a_cpu_without_bf16(run):
    run.train("run.precision=auto", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert 'precision = "fp32"' in (run.folder / "config.toml").read_text()


def test_an_overflow_on_one_rank_makes_every_rank_skip_the_step(run, initial_weights):
    # Only one rank has a sample, so only its gradient overflows.
    run.train_until(3, FP16, scale("initial", 2**40), "batch.sequences=1", "objective.mask_rate=1", ranks=3)
    assert run.metric("grad_norm") == [None] * 3
    assert_tensors_equal(run.tensors(3, "model"), initial_weights)
    assert not any(moment.any() for moment in run.tensors(3, "optimizer").values())


def test_a_skipped_step_uses_up_its_samples_and_its_place_in_the_schedule(run, baseline):
    run.train(FP16, scale("initial", 2**40))
    assert run.metric("grad_norm") == [None] * 10
    assert run.series("tokens") == baseline().series("tokens")
    assert run.series("lr") == baseline().series("lr")


def test_the_scale_halves_from_the_second_overflow_until_training_goes_on(run):
    run.train(FP16, scale("initial", 2**22), "run.steps=20", ranks=2)
    assert run.metric("loss_scale")[:4] == [2**22, 2**22, 2**21, 2**20]
    assert run.metric("grad_norm")[0] is None
    assert run.metric("grad_norm")[-1] > 0


def test_the_scale_doubles_after_each_window_of_clean_steps(run):
    run.train(FP16, scale("initial", 16), scale("window", 4))
    assert run.metric("loss_scale") == [16] * 4 + [32] * 4 + [64] * 2


def test_an_overflow_at_the_minimum_scale_stops_every_rank_with_one_message(run):
    told = run.train(FP16, scale("initial", 2**40), scale("min", 2**39), ranks=2, status=FAILED)
    assert told.count("overflows even at the minimum loss scale") == 1


@pytest.mark.parametrize(("initial", "stop"), [(2**22, 1), (16, 6)], ids=["between overflows", "within a window"])
def test_the_loss_scale_and_its_counts_survive_a_resume(workspace, baseline, initial, stop):
    settings = (FP16, scale("initial", initial), scale("window", 4), NO_VALIDATION)
    run = workspace.run("run", *settings)
    run.train_until(stop)
    run.train()
    assert_runs_bit_equal(run, baseline(*settings))
