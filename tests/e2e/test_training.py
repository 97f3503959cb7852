"""Properties of a training step that have a closed form."""

import math
from collections import Counter

import numpy as np
import pytest

from agreement import assert_tensors_equal, matching
from proteins import ESM, random_proteins
from workspace import NO_DROPOUT, NO_VALIDATION


def test_the_loss_on_held_out_proteins_falls_from_chance_to_their_entropy(workspace, run):
    workspace.use_proteins(random_proteins(1000))
    run.train("model.preset=esm2-8m", "run.steps=60", "optimizer.lr=5e-3", "batch.sequences=16")
    shares = np.array(list(Counter("".join(workspace.proteins)).values())) / len("".join(workspace.proteins))
    entropy = -np.sum(shares * np.log(shares))
    assert run.metric("loss")[0] == pytest.approx(math.log(33), abs=0.1)
    assert run.metric("valid_loss")[-1] == pytest.approx(entropy, abs=0.1)


@pytest.mark.parametrize(
    ("setting", "ranks", "tokens"),
    [
        ("data.tokenizer=esm", 1, 33),
        ("data.tokenizer=protbert", 1, 30),
        ("model.vocab=35", 1, 35),
        ("parallel.tensor=2", 2, 33),
    ],
)
def test_zero_logits_give_the_log_of_the_vocabulary_without_its_padding(run, setting, ranks, tokens):
    # The first step's decay takes all of every matrix, and eps leaves Adam nothing to add.
    erase = ("optimizer.lr=1", "optimizer.weight_decay=1", "optimizer.eps=1e30", "schedule.warmup_steps=0")
    run.train("run.steps=2", *erase, setting, ranks=ranks)
    assert run.metric("loss")[1] == matching(math.log(tokens))
    assert run.metric("valid_loss") == matching([math.log(tokens)])


def test_steps_without_targets_have_no_loss_and_move_no_weight(run, initial_weights):
    run.train("objective.mask_rate=1e-12", "optimizer.weight_decay=0", NO_VALIDATION, ranks=2)
    assert run.metric("loss") == run.metric("grad_norm") == [0] * 10
    assert_tensors_equal(run.tensors(10, "model"), initial_weights)


@pytest.mark.parametrize("dropout", [None, "model.dropout", "model.attention_dropout"])
def test_only_dropout_makes_the_same_sample_score_differently_each_time(workspace, dropout):
    workspace.use_proteins(["M"])
    rate = [f"{dropout}=0.5"] if dropout else []
    run = workspace.run("run", "optimizer.lr=0", "batch.sequences=1", "objective.mask_rate=1", NO_VALIDATION)
    run.train(*NO_DROPOUT, *rate)
    steps = zip(run.metric("loss"), run.batches(1, 10), strict=True)
    losses = [loss for loss, sample in steps if sample["input"][1] == ESM.mask]
    assert len(losses) > 1
    assert len(set(losses)) == (len(losses) if dropout else 1)
