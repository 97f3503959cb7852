"""Ranks, layout and restarts change how fast a run goes, never what it computes."""

import os
import random

import pytest

from agreement import assert_runs_match, assert_tensors_bit_equal, assert_tensors_match, matching
from proteins import random_proteins
from workspace import NO_VALIDATION

ROBERTA = ()
ESM_WITH_DROPOUT = ("model.preset=esm2-8m", "model.dropout=0.1", "model.attention_dropout=0.1")


@pytest.mark.parametrize("model", [ROBERTA, ESM_WITH_DROPOUT], ids=["roberta", "esm"])
@pytest.mark.parametrize(
    ("ranks", "layout"),
    [
        (1, "batch.micro_tokens=64"),
        (2, ""),
        (3, "batch.micro_tokens=77"),
        (2, "parallel.zero=0 batch.micro_tokens=100"),
        (2, "parallel.tensor=2"),
        (3, "parallel.tensor=3 batch.micro_tokens=64"),
        (4, "parallel.tensor=2 batch.micro_tokens=90"),
        (4, "parallel.tensor=2 parallel.zero=0"),
    ],
)
def test_a_layout_matches_one_rank_with_dropout_on(workspace, baseline, model, ranks, layout):
    run = workspace.run("run", *model)
    run.train(*layout.split(), ranks=ranks)
    assert_runs_match(run, baseline(*model))


@pytest.mark.parametrize(("ranks", "tensor"), [(3, 1), (4, 2)])
def test_initial_weights_are_bit_equal_on_every_layout(run, initial_weights, ranks, tensor):
    run.train_until(1, "optimizer.lr=0", f"parallel.tensor={tensor}", ranks=ranks)
    assert_tensors_bit_equal(run.tensors(1, "model"), initial_weights)


def test_more_ranks_than_samples_match_one_rank_and_bring_a_warning(run, baseline):
    settings = ("batch.sequences=2", "eval.samples=2")
    told = run.train(*settings, ranks=5)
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


@pytest.mark.parametrize("seed", range(int(os.environ.get("MEGATRAIN_DRAWS", "4"))))
def test_a_run_that_restarts_on_random_layouts_matches_one_rank(workspace, baseline, seed):
    draw = random.Random(seed)
    settings = (*draw.choice([ROBERTA, ESM_WITH_DROPOUT]), f"batch.sequences={draw.randint(2, 12)}", f"run.seed={seed}")

    def layout():
        ranks = draw.randint(1, 4)
        tensor = draw.choice([size for size in (1, 2, 3) if ranks % size == 0])
        zero, tokens = draw.randint(0, 1), draw.randint(64, 300)
        return ranks, (f"parallel.tensor={tensor}", f"parallel.zero={zero}", f"batch.micro_tokens={tokens}")

    run = workspace.run("run", *settings)
    for stop in sorted(draw.sample(range(1, 10), 2)):
        ranks, keys = layout()
        run.train_until(stop, *keys, ranks=ranks)
    ranks, keys = layout()
    run.train(*keys, ranks=ranks)
    assert_runs_match(run, baseline(*settings))


@pytest.mark.parametrize(
    ("ranks", "tensor", "fault", "fitting"),
    [(4, 4, "does not divide the 6 attention heads", "tensor 1 or 2."), (3, 2, "number of ranks, 3", "tensor 1 or 3.")],
)
def test_a_tensor_size_that_does_not_divide_is_refused_with_those_that_do(run, ranks, tensor, fault, fitting):
    message = run.refusal(f"parallel.tensor={tensor}", ranks=ranks)
    assert message.count(fault) == 1
    assert fitting in message


def test_a_device_whose_memory_the_host_cannot_touch_trains_resumes_and_evaluates_alike(run, baseline):
    guarded = {"ranks": 2, "env": {"MEGATRAIN_GUARD_MEMORY": "1"}}
    told = run.train_until(4, **guarded)
    run.train(**guarded)
    assert "guarded" in told
    assert_runs_match(run, baseline())
    assert run.evaluate(**guarded) == matching(baseline().evaluate())
