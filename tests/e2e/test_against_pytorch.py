"""The model and the optimizer compute what Transformers and PyTorch do."""

import numpy as np
import pytest
import torch

from agreement import assert_tensors_match, matching
from proteins import random_proteins
from transformers_model import TransformersModel
from workspace import NO_DROPOUT, Run

PRESETS = ["roberta-base", "bert-base", "esm2-8m"]


def assert_step_matches_transformers(run: Run, preset: str, *settings: str, ranks: int = 1) -> None:
    """Compares step 4, after three at a high rate, so that no bias is still 0 and no gain 1."""
    run.train_until(3, "optimizer.lr=0.02")
    gradient = run.gradient_of(4, *settings, ranks=ranks)

    reference = TransformersModel(preset, run.tensors(3, "model"))
    loss = reference.backward(run.batches(4, 4))
    expected = reference.each(lambda parameter: parameter.grad)
    assert run.metric("loss")[3] == matching(loss)
    assert run.metric("grad_norm")[3] == matching(np.sqrt(sum(np.sum(tensor**2) for tensor in expected.values())))
    assert_tensors_match(gradient, expected)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("ranks", "layout"),
    [(1, []), (4, ["parallel.tensor=2", "batch.micro_tokens=64"])],
    ids=["one rank", "small micro-batches on a grid"],
)
def test_the_loss_and_every_gradient_match_transformers(workspace, preset, ranks, layout):
    run = workspace.run("run", f"model.preset={preset}", *NO_DROPOUT)
    assert_step_matches_transformers(run, preset, *layout, ranks=ranks)


@pytest.mark.parametrize("preset", ["roberta-base", "esm2-8m"])
def test_proteins_that_span_many_attention_tiles_match_transformers(workspace, preset):
    workspace.use_proteins(random_proteins(20, shortest=100, longest=600))
    run = workspace.run("run", f"model.preset={preset}", "data.seq_len=512", "batch.sequences=4", *NO_DROPOUT)
    assert_step_matches_transformers(run, preset)


def test_protbert_on_its_own_alphabet_with_spare_tokens_matches_transformers(workspace):
    run = workspace.run("run", "model.preset=protbert", "data.tokenizer=protbert", "model.vocab=45")
    assert_step_matches_transformers(run, "protbert")


def test_micro_batches_without_targets_add_nothing_to_the_step(workspace):
    workspace.use_proteins(random_proteins(50, shortest=40, longest=62))  # one to a micro-batch
    run = workspace.run("run", "objective.mask_rate=0.015", "batch.sequences=16", *NO_DROPOUT)
    assert {max(sample["labels"]) >= 0 for sample in run.batches(4, 4)} == {False, True}
    assert_step_matches_transformers(run, "roberta-base", "batch.micro_tokens=64", ranks=2)


@pytest.mark.parametrize("preset", PRESETS)
def test_ten_steps_match_torch_adamw(workspace, preset):
    settings = (f"model.preset={preset}", "optimizer.weight_decay=0.1", "optimizer.clip_norm=2", *NO_DROPOUT)
    initial = workspace.run("initial", *settings)
    initial.train_until(1, "optimizer.lr=0")
    run = workspace.run("run", *settings)
    run.train()

    reference = TransformersModel(preset, initial.tensors(1, "model"))
    parameters = list(reference.parameters.values())
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim >= 2], "weight_decay": 0.1},
        {"params": [parameter for parameter in parameters if parameter.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6)
    rates = [1e-3 * t / 3 for t in (1, 2, 3)] + [1e-3 * (1 - k / 7) for k in range(7)]
    samples = run.batches(1, 10)
    losses, norms = [], []
    for step, rate in enumerate(rates, 1):
        losses.append(reference.backward([sample for sample in samples if sample["step"] == step]))
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, 2.0).item())
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()

    assert max(norms) > 2, "no step was clipped"
    assert run.metric("loss") == matching(losses)
    assert run.metric("grad_norm") == matching(norms)
    assert_tensors_match(run.tensors(10, "model"), reference.each(lambda parameter: parameter))
    for ours, theirs in [("first_moment", "exp_avg"), ("second_moment", "exp_avg_sq")]:
        expected = reference.each(lambda parameter, key=theirs: optimizer.state[parameter][key])
        assert_tensors_match(run.tensors(10, f"optimizer/{ours}"), expected)
