"""Ranks, layout and restarts change how fast a run goes, never what it computes."""

import os
import random
import re
from itertools import pairwise

import pytest

from agreement import assert_runs_bit_equal, assert_runs_match, assert_tensors_bit_equal, assert_tensors_match, matching
from program import GUARDED
from proteins import random_proteins
from random_layouts import DROPOUT, MODELS, draw_layout, draw_run, write_pairs
from workspace import NO_VALIDATION

FIRST_DRAW = int(os.environ.get("MEGATRAIN_FIRST_DRAW", "0"))
DRAWS = range(FIRST_DRAW, FIRST_DRAW + int(os.environ.get("MEGATRAIN_DRAWS", "24")))
ONE_A_MICRO_BATCH = "batch.micro_tokens=64"


def parallel(keys: str) -> list[str]:
    return [f"parallel.{key}" for key in keys.split()]


@pytest.fixture
def alike(workspace):
    """Gives a finished run on one rank, and one with the same settings that has not started."""
    write_pairs(workspace)

    def runs(*settings: str):
        one = workspace.run("one", *settings)
        one.train()
        return one, workspace.run("many", *settings)

    return runs


@pytest.mark.parametrize("seed", DRAWS)
def test_a_random_run_that_resumes_on_another_random_layout_matches_one_rank(alike, seed):
    draw = random.Random(seed)
    settings, heads = draw_run(draw)
    before, after = draw_layout(draw, heads), draw_layout(draw, heads)
    print(settings, before, after, sep="\n")
    one, many = alike(*settings)
    many.train_until(draw.randint(2, 8), *before.keys, ranks=before.ranks)
    many.train(*after.keys, ranks=after.ranks)
    assert_runs_match(many, one)


@pytest.mark.parametrize(
    ("settings", "layout"),
    [
        (("model.preset=gpt2", "data.train=synthetic", "model.vocab=2", NO_VALIDATION), "tensor=3"),
        ((*MODELS["bart"], "model.source_vocab=300", "model.tied=false"), "pipeline=3 schedule=zero-bubble"),
        (("model.preset=megatron-11b", "data.samples=windows"), "tensor=3 recompute=full"),
    ],
    ids=["fewer ids than tensor ranks", "three token tables", "sinusoids in isolated windows"],
)
def test_a_model_that_the_draws_leave_out_matches_one_rank(alike, settings, layout):
    one, many = alike(*settings, "run.steps=3")
    many.train(*parallel(layout), ranks=3, env=GUARDED)
    assert_runs_match(many, one)


def test_48_ranks_with_everything_at_once_match_one_rank(alike):
    one, many = alike(*MODELS["bart"], *DROPOUT, "batch.sequences=16", "run.steps=3")
    layout = parallel("tensor=2 pipeline=4 schedule=zero-bubble chunks=2 zero=3 zero_shards=3 recompute=selective")
    told = many.train(*layout, ranks=48)
    assert_runs_match(many, one)
    assert "48 ranks (data 6 x tensor 2 x pipeline 4, ZeRO-3 over 3 shards, selective recompute)" in told


@pytest.mark.parametrize(
    ("ranks", "layout"),
    [(3, ""), (2, "zero=0"), (3, "tensor=3"), (4, "tensor=2 zero=2"), (4, "zero=3 zero_shards=2 recompute=full")],
)
def test_a_layout_matches_one_rank_with_dropout_on(run, baseline, ranks, layout):
    run.train(*parallel(layout), "batch.micro_tokens=90", ranks=ranks)
    assert_runs_match(run, baseline())


@pytest.mark.parametrize(("stages", "layers"), [(2, "3 + 2"), (3, "2 + 2 + 1"), (4, "1 + 1 + 2 + 1")])
def test_five_layers_on_stages_that_do_not_divide_them_match_one_rank(run, baseline, stages, layers):
    told = run.train("model.layers=5", f"parallel.pipeline={stages}", ranks=stages)
    assert_runs_match(run, baseline("model.layers=5"))
    assert f"stages of {layers} layers" in told


@pytest.mark.parametrize("zero", [1, 3])
def test_a_table_that_is_tied_across_stages_has_one_gradient_that_counts_once_in_the_norm(workspace, zero):
    write_pairs(workspace)
    one, many = (workspace.run(name, *MODELS["bart"], NO_VALIDATION) for name in ("one", "many"))
    assert_tensors_match(many.gradient_of(1, *parallel(f"pipeline=3 zero={zero}"), ranks=6), one.gradient_of(1))
    assert many.metric("grad_norm") == matching(one.metric("grad_norm"))


@pytest.mark.parametrize(
    ("ranks", "layout"),
    [
        (6, "pipeline=3 zero=3"),
        (4, "pipeline=2 schedule=interleaved zero=2 offload=true"),
        (8, "pipeline=2 schedule=zero-bubble chunks=2 zero_shards=2"),
    ],
)
def test_a_pipeline_finishes_when_all_communication_blocks(run, baseline, ranks, layout):
    run.train("run.steps=2", ONE_A_MICRO_BATCH, *parallel(layout), ranks=ranks, env=GUARDED)
    assert_runs_match(run, baseline("run.steps=2"))


@pytest.mark.parametrize(("precision", "model"), [("bf16", "gpt2"), ("fp16", "bart")])
def test_16_bits_on_a_full_layout_stay_near_one_rank_and_resume_bit_equal(workspace, alike, precision, model):
    settings = (*MODELS[model], f"run.precision={precision}", "run.steps=4")
    layout = parallel("pipeline=2 schedule=zero-bubble zero=3 recompute=full")
    one, whole = alike(*settings)
    whole.train(*layout, ranks=4)
    for name in ("loss", "grad_norm", "valid_loss"):
        assert whole.metric(name) == pytest.approx(one.metric(name), rel=0.01)

    stopped = workspace.run("stopped", *settings, *layout)
    stopped.train_until(2, ranks=4)
    stopped.train(ranks=4)
    assert_runs_bit_equal(stopped, whole)
    assert whole.evaluate(*layout, ranks=4)["valid_loss"] == matching(whole.metric("valid_loss")[-1])


def test_eval_on_any_layout_reads_the_checkpoint_of_another(run, baseline):
    run.train(*parallel("pipeline=2 schedule=interleaved zero=3"), ranks=4)
    expected = matching(baseline().evaluate())
    for ranks, layout in [(1, ""), (7, "zero=3"), (6, "tensor=2 pipeline=3 chunks=2")]:
        assert run.evaluate(ONE_A_MICRO_BATCH, *parallel(layout), ranks=ranks) == expected


def test_planned_memory_falls_with_each_way_of_saving_it(workspace):
    def planned(ranks: int, layout: str) -> dict[str, float]:
        run = workspace.run(f"{ranks} {layout}", "model.layers=12", "model.hidden=96", "run.steps=1", NO_VALIDATION)
        told = run.train("batch.sequences=16", "batch.micro_tokens=256", *parallel(layout), ranks=ranks)
        return {
            name: float(size)
            for name, size in re.findall(r"(most|weights|gradients|optimizer|activations|and) ([\d.]+) MiB", told)
        }

    def falls(item: str, *plans: dict[str, float]) -> bool:
        return all(more[item] > less[item] for more, less in pairwise(plans))

    one = planned(1, "")
    zero = [planned(4, f"zero={stage}") for stage in range(4)]
    assert zero[0] == one
    assert falls("most", *zero)
    assert zero[1]["optimizer"] == pytest.approx(one["optimizer"] / 4, abs=0.1)
    quarter_and_two_layers = pytest.approx(one["weights"] * (1 / 4 + 2 / 12), abs=0.1)
    assert (zero[2]["gradients"], zero[3]["weights"]) == (quarter_and_two_layers, quarter_and_two_layers)

    for key in ("tensor", "pipeline"):
        plans = [planned(size, f"{key}={size}") for size in (2, 3)]
        assert falls("most", one, *plans)
        assert plans[1]["weights"] == pytest.approx(one["weights"] / 3, rel=0.15)
    assert falls("activations", one, planned(1, "recompute=selective"), planned(1, "recompute=full"))
    assert planned(1, "offload=true")["activations"] < one["activations"] / 3


@pytest.mark.parametrize(("ranks", "layout"), [(3, "zero=3"), (8, "tensor=2 pipeline=2")])
def test_initial_weights_are_bit_equal_on_every_layout(run, initial_weights, ranks, layout):
    run.train_until(1, "optimizer.lr=0", *parallel(layout), ranks=ranks)
    assert_tensors_bit_equal(run.tensors(1, "model"), initial_weights)


def test_more_ranks_than_samples_match_one_rank_and_bring_a_warning(run, baseline):
    settings = ("batch.sequences=2", "eval.samples=2")
    told = run.train(*settings, "parallel.zero=3", ranks=5)
    assert_runs_match(run, baseline(*settings))
    assert "5 data ranks and only 2 sequences" in told


def test_more_tensor_ranks_than_targets_match_one_rank(workspace):
    workspace.use_proteins("MKTAYIW")
    one, three = (workspace.run(name, "batch.sequences=1", "objective.mask_rate=1") for name in ("one", "three"))
    one.train()
    three.train("parallel.tensor=3", ranks=3)
    assert_runs_match(three, one)


@pytest.fixture
def step_of_512(workspace):
    """Settings for a step of 512 proteins, no two of which fit in 16 tokens."""
    workspace.use_proteins(random_proteins(512, shortest=8, longest=14))
    return "batch.sequences=512", "batch.micro_tokens=16", "objective.mask_rate=0.5", NO_VALIDATION


def test_a_gpus_wide_tiles_of_the_vocabulary_give_the_gradient_of_narrow_ones(workspace):
    settings = ("model.preset=gpt2", "model.vocab=8300", "batch.sequences=70", NO_VALIDATION)  # 4,480 targets
    wide, narrow = (workspace.run(f"run-{size}", *settings, f"batch.micro_tokens={size}") for size in (8192, 2048))
    assert_tensors_match(wide.gradient_of(1), narrow.gradient_of(1))
    assert_runs_match(wide, narrow)


def test_the_gradient_of_512_micro_batches_matches_that_of_one(workspace, step_of_512):
    many = workspace.run("many", *step_of_512).gradient_of(1)
    one = workspace.run("one", *step_of_512).gradient_of(1, "batch.micro_tokens=8192")
    assert_tensors_match(many, one)


@pytest.mark.parametrize("env", [{}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}], ids=["native", "without the instructions"])
def test_bf16_gradients_are_summed_in_fp32(workspace, step_of_512, env):
    # A GEMM on other threads or of another shape may round an activation to its neighbour. Both stay, so that only the
    # order of the sums differs.
    env = env | {"OMP_NUM_THREADS": "1"}
    alone, shared = (workspace.run(name, *step_of_512, "run.precision=bf16") for name in ("alone", "shared"))
    assert_tensors_match(alone.gradient_of(1, env=env), shared.gradient_of(1, env=env, ranks=3))


@pytest.mark.parametrize(
    ("ranks", "layout", "fault", "fitting"),
    [
        (4, "tensor=4", "does not divide the 6 attention heads", "tensor 1 or 2."),
        (3, "tensor=2", "number of ranks, 3", "tensor 1 or 3."),
        (3, "pipeline=2", "parallel.pipeline = 2 does not divide", "fit: tensor 1 x pipeline 3, tensor 1 x pipeline 1"),
        (6, "tensor=2 pipeline=2", "takes 4 ranks", "fit: tensor 2 x pipeline 3, tensor 3 x pipeline 2"),
        (4, "pipeline=2 zero_shards=4", "number of data ranks, 2", "zero_shards 1 or 2."),
    ],
)
def test_a_layout_that_does_not_divide_is_refused_with_the_nearest_that_do(run, ranks, layout, fault, fitting):
    message = run.refusal(*parallel(layout), ranks=ranks)
    assert message.count(fault) == 1
    assert fitting in message


def test_tensor_ranks_must_divide_the_key_and_value_heads(run):
    message = run.refusal("model.kv_heads=3", "parallel.tensor=2", ranks=2)
    assert "does not divide the 3 key and value heads.\nOn 2 ranks these fit: tensor 1." in message


def test_more_stages_than_the_limit_are_refused(run):
    assert "more than 1024 stages" in run.refusal(*parallel("pipeline=64 chunks=17"))


def test_a_device_whose_memory_the_host_cannot_touch_trains_resumes_and_evaluates_alike(run, baseline):
    guarded = {"ranks": 2, "env": GUARDED}
    told = run.train_until(4, **guarded)
    run.train(**guarded)
    assert "guarded" in told
    assert_runs_match(run, baseline())
    assert run.evaluate(**guarded) == matching(baseline().evaluate())
