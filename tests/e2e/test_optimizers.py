"""SGD and LAMB: their rules, their state, and their keys."""

import numpy as np
import pytest
import torch

from agreement import assert_runs_bit_equal, assert_runs_match, assert_tensors_match, matching
from torch_model import TorchModel
from workspace import NO_DROPOUT

DECAY, CLIP = 0.1, 2.0
SHARED = (f"optimizer.weight_decay={DECAY}", f"optimizer.clip_norm={CLIP}")
SGD = ("optimizer.kind=sgd", "optimizer.lr=0.05", *SHARED)
MOMENTUM = (*SGD, "optimizer.momentum=0.9")
LAMB = ("optimizer.kind=lamb", "optimizer.lr=0.002", *SHARED)
each_kind = pytest.mark.parametrize("kind", [SGD, MOMENTUM, LAMB], ids=["sgd", "momentum", "lamb"])


def replay(run, reference, update) -> None:
    """Trains the reference on the run's samples with `update(step, rate)`, and compares all that the run shows."""
    samples = run.batches(1, 10)
    losses, norms = [], []
    for step, rate in run.series("lr"):
        losses.append(reference.backward([sample for sample in samples if sample["step"] == step]))
        norms.append(torch.nn.utils.clip_grad_norm_(reference.parameters.values(), CLIP).item())
        with torch.no_grad():
            update(step, rate)
    assert max(norms) > CLIP, "no step was clipped"
    assert run.metric("loss") == matching(losses)
    assert run.metric("grad_norm") == matching(norms)
    assert_tensors_match(run.tensors(10, "model"), reference.each(lambda parameter: parameter))


@pytest.mark.parametrize(("kind", "momentum"), [(SGD, 0), (MOMENTUM, 0.9)], ids=["plain", "momentum"])
def test_sgd_matches_torch_and_keeps_state_only_for_momentum(baseline, initial_weights, kind, momentum):
    run = baseline(*kind, *NO_DROPOUT)
    reference = TorchModel("roberta-base", initial_weights)
    optimizer = torch.optim.SGD(reference.parameters.values(), momentum=momentum)

    def update(_, rate):
        for parameter in reference.parameters.values():
            parameter *= 1 - rate * DECAY * (parameter.ndim > 1)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()

    replay(run, reference, update)
    if momentum:
        expected = reference.each(lambda parameter: optimizer.state[parameter]["momentum_buffer"])
        assert_tensors_match(run.tensors(10, "optimizer/momentum"), expected)
    assert len(run.tensors(10)) == len(initial_weights) * (2 if momentum else 1)


def test_lamb_matches_the_papers_algorithm_in_numpy(baseline, initial_weights):
    run = baseline(*LAMB, *NO_DROPOUT)
    reference = TorchModel("roberta-base", initial_weights)
    m, v = (dict.fromkeys(initial_weights, 0.0) for _ in range(2))

    def update(t, rate):
        for name, parameter in reference.parameters.items():
            w, g = parameter.detach().numpy(), parameter.grad.numpy()
            m[name] = 0.9 * m[name] + 0.1 * g
            v[name] = 0.98 * v[name] + 0.02 * g**2
            r = m[name] / (1 - 0.9**t) / (np.sqrt(v[name] / (1 - 0.98**t)) + 1e-6)
            if w.ndim > 1:
                r = (r + DECAY * w) * np.linalg.norm(w) / np.linalg.norm(r + DECAY * w)
            w -= rate * r

    replay(run, reference, update)
    assert_tensors_match(run.tensors(10, "optimizer/first_moment"), m)
    assert_tensors_match(run.tensors(10, "optimizer/second_moment"), v)


@each_kind
def test_a_run_that_moves_between_layouts_matches_one_rank(run, baseline, kind):
    run.train_until(3, *kind, "parallel.tensor=2", "parallel.zero=0", ranks=4)
    run.train_until(6, *kind, "parallel.pipeline=2", "parallel.zero=3", ranks=4)
    run.train(*kind, "parallel.zero_shards=2", ranks=4)
    assert_runs_match(run, baseline(*kind))
    assert_tensors_match(run.tensors(10, "model"), baseline(*kind).tensors(10, "model"))


@each_kind
def test_a_resumed_run_is_bit_equal_and_its_resolved_config_runs(workspace, run, baseline, kind):
    run.train_until(4, *kind)
    run.arguments = (workspace.write("resolved.toml", (run.folder / "config.toml").read_text()),)
    run.train("run.stop_at=10")
    assert_runs_bit_equal(run, baseline(*kind))


@pytest.mark.parametrize(
    ("kind", "setting"),
    [("sgd", "betas=[0.9,0.999]"), ("sgd", "eps=1e-8"), ("adamw", "momentum=0.9"), ("lamb", "momentum=0.9")],
)
def test_a_key_that_the_optimizer_would_ignore_is_refused(run, kind, setting):
    told = run.refusal(f"optimizer.kind={kind}", f"optimizer.{setting}")
    assert f"optimizer.{setting.partition('=')[0]} = " in told
    assert f'ignored, as optimizer.kind is "{kind}"' in told


def test_a_misspelt_kind_brings_no_complaint_about_its_keys(run):
    (line,) = run.refusal("optimizer.kind=sdg", "optimizer.momentum=0.9").splitlines()
    assert '"sgd"' in line


def test_a_run_refuses_another_optimizer_and_momentum_that_it_has_no_state_for(run):
    run.train_until(2, *SGD)
    assert 'optimizer.kind was "sgd" and is now "lamb"' in run.refusal(*LAMB)
    assert "optimizer.momentum was 0.0 and is now 0.9" in run.refusal(*MOMENTUM)
