"""1-bit Adam: its algorithm, its traffic, and what it does on grids, on overflow and on resume."""

import numpy as np
import pytest

from agreement import assert_runs_bit_equal, assert_tensors_bit_equal
from program import GUARDED
from torch_model import TorchModel
from workspace import NO_DROPOUT

FREEZE = 4
ONEBIT = ("optimizer.kind=onebit-adam", f"optimizer.freeze_step={FREEZE}")
EVERY_STEP = ("checkpoint.every=1", "checkpoint.keep=10")


def compress(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0, -1, 1) * np.sqrt(np.mean(x**2))


class NumpyOnebitAdam:
    """One flat tensor's state on all the ranks."""

    def __init__(self, size: int, ranks: int):
        self.m, self.v = np.zeros(size), np.zeros(size)
        self.ranks = ranks
        self.forget_errors()

    def forget_errors(self) -> None:
        self.worker_errors, self.server_error = np.zeros((self.ranks, self.m.size)), np.zeros(self.m.size)

    def warm_up(self, gradient: np.ndarray) -> np.ndarray:
        self.m = 0.9 * self.m + 0.1 * gradient
        self.v = 0.98 * self.v + 0.02 * gradient**2
        return self.m

    def exchange(self, local_gradients: np.ndarray) -> np.ndarray:
        x = 0.9 * self.m + 0.1 * local_gradients + self.worker_errors
        sent = np.array([compress(row) for row in x])
        self.worker_errors = x - sent
        y = sent.mean(axis=0) + self.server_error
        part = 8 * -(-y.size // (8 * self.ranks))
        self.m = np.concatenate([compress(y[first : first + part]) for first in range(0, y.size, part)])
        self.server_error = y - self.m
        return np.clip(self.m, -np.sqrt(self.v), np.sqrt(self.v))


def local_gradients(weights: dict, samples: list[dict]) -> dict[str, np.ndarray]:
    """[ranks, elements] for each tensor, whose mean is the step's gradient. Rank r has the rth longest sample."""
    reference = TorchModel("roberta-base", weights)
    samples = sorted(samples, key=lambda sample: -len(sample["input"]))
    targets = [sum(label >= 0 for label in sample["labels"]) for sample in samples]
    gradients = []
    for sample, count in zip(samples, targets, strict=True):
        reference.backward([sample])
        mean = reference.each(lambda parameter: parameter.grad)
        gradients.append({name: mean[name].ravel() * count / np.mean(targets) for name in weights})
    return {name: np.array([gradient[name] for gradient in gradients]) for name in weights}


def assert_moves_agree(moves: dict, expected: dict) -> None:
    """Rounding may flip the sign of a value near 0. A key's bias has no true gradient, so its signs are all such."""
    for name in expected:
        if not name.endswith("key/bias"):
            wrong = np.abs(moves[name] - expected[name]) > 2e-3 * np.abs(expected[name]).max()
            assert wrong.sum() <= 0.002 * wrong.size, name


@pytest.mark.parametrize(
    ("ranks", "layout", "stop"),
    [
        (3, ["parallel.zero=0"], None),
        (3, [], 7),
        (4, ["parallel.zero_shards=2"], FREEZE),
        (4, ["parallel.pipeline=2"], None),
    ],
    ids=["whole state", "sharded and resumed", "sharded in groups", "pipeline"],
)
def test_each_step_agrees_with_numpy(workspace, initial_weights, ranks, layout, stop):
    data_ranks = 2 if "parallel.pipeline=2" in layout else ranks
    settings = (f"batch.sequences={data_ranks}", "objective.mask_rate=0.6", "optimizer.weight_decay=0.1")
    run = workspace.run("run", *ONEBIT, *EVERY_STEP, *NO_DROPOUT, "schedule.kind=constant", *settings)
    if stop:
        run.train_until(stop, *layout, ranks=ranks)
    run.train(*layout, ranks=ranks)

    samples = run.batches(1, 10)
    weights = initial_weights
    states = {name: NumpyOnebitAdam(tensor.size, data_ranks) for name, tensor in weights.items()}
    for step, rate in run.series("lr"):
        gradients = local_gradients(weights, [sample for sample in samples if sample["step"] == step])
        norm = np.sqrt(sum(np.sum(gradient.mean(axis=0) ** 2) for gradient in gradients.values()))
        assert run.metric("grad_norm")[step - 1] == (pytest.approx(norm, rel=1e-5) if step <= FREEZE else None)
        expected = {}
        for name, state in states.items():
            local, w = gradients[name], weights[name]
            m = state.warm_up(local.mean(axis=0) * min(1, 1 / norm)) if step <= FREEZE else state.exchange(local)
            expected[name] = -rate * (m.reshape(w.shape) / (np.sqrt(state.v).reshape(w.shape) + 1e-6))
            expected[name] -= rate * 0.1 * w * (w.ndim > 1)
            if step == stop:
                state.m = m
                state.forget_errors()
        before, weights = weights, run.tensors(step, "model")
        assert_moves_agree({name: weights[name] - before[name] for name in weights}, expected)


@pytest.mark.parametrize(("ranks", "zero", "warm_bytes"), [(2, 0, 4), (3, 1, 8 / 3)])
def test_it_sends_ten_times_fewer_gradient_bytes_after_the_warm_up(run, initial_weights, ranks, zero, warm_bytes):
    run.train(*ONEBIT, f"parallel.zero={zero}", ranks=ranks)
    sent = run.metric("gradient_bytes")
    parameters = sum(tensor.size for tensor in initial_weights.values())
    assert sent[:FREEZE] == pytest.approx([warm_bytes * parameters] * FREEZE, rel=0.1)
    first_steady = FREEZE + zero  # sharded momentum is gathered once
    assert all(parameters / 8 <= count < sent[0] / 10 for count in sent[first_steady:])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_copies_on_tensor_ranks_and_stages_stay_bit_equal(workspace, precision):
    """A checkpoint has one value for each element, so a copy that had drifted would score otherwise once loaded."""
    layout = ("parallel.tensor=2", "parallel.pipeline=2", "batch.micro_tokens=128")
    run = workspace.run("run", *ONEBIT, *layout, f"run.precision={precision}")
    assert "skipped" not in run.train(ranks=8)
    assert run.evaluate(ranks=8)["valid_loss"] == run.metric("valid_loss")[-1]


def test_positions_that_no_sample_reaches_only_decay(baseline, initial_weights):
    name = "embedding/positions/weight"
    run = baseline(*ONEBIT, ranks=2)
    decay = np.prod([1 - 0.01 * rate for rate in run.metric("lr")])
    assert run.tensors(10, "model")[name][70:] == pytest.approx(initial_weights[name][70:] * decay, rel=1e-5)


def test_an_overflow_after_the_warm_up_is_skipped_by_all_and_leaves_no_trace(run):
    scale = ("run.precision=fp16", "optimizer.loss_scale.initial=256", "optimizer.loss_scale.window=1")
    # One rank has no sample, so it sees no overflow of its own.
    settings = ("batch.sequences=2", "run.steps=16", "checkpoint.every=1", "checkpoint.keep=16")
    told = run.train(*ONEBIT, *scale, *settings, "optimizer.loss_scale.hysteresis=1", ranks=3)
    skipped = [step for step in range(FREEZE + 2, 16) if f"step {step}  skipped" in told]
    assert skipped
    for step in skipped:
        assert_tensors_bit_equal(run.tensors(step), run.tensors(step - 1))
    before, after = (run.tensors(step, "model") for step in (skipped[0], 16))
    assert all(np.isfinite(tensor).all() for tensor in run.tensors(16).values())
    assert not any(np.array_equal(before[name], after[name]) for name in after if name.endswith("weight"))


def test_the_warm_up_goes_on_until_a_step_has_counted(run):
    run.train(*ONEBIT, "run.precision=fp16", f"optimizer.loss_scale.initial={2**24}", "run.steps=16", ranks=2)
    measured = [step for step, norm in run.series("grad_norm") if norm is not None]
    assert len(measured) == 1
    assert measured[0] > FREEZE


def test_a_resume_in_the_warm_up_is_bit_equal(run, baseline):
    run.train_until(2, *ONEBIT, ranks=2)
    run.train(*ONEBIT, ranks=2)
    assert_runs_bit_equal(run, baseline(*ONEBIT, ranks=2))


def test_it_runs_in_memory_that_the_host_cannot_touch(run, baseline):
    run.train(*ONEBIT, ranks=2, env=GUARDED)
    assert run.metric("loss") == pytest.approx(baseline(*ONEBIT, ranks=2).metric("loss"), rel=1e-4)


@pytest.mark.parametrize(("setting", "steps"), [([], 2), (['optimizer.freeze_step="1%"'], 1)])
def test_a_share_of_the_run_becomes_at_least_one_step(run, setting, steps):
    run.train("optimizer.kind=onebit-adam", *setting)
    assert run.resolved()["optimizer"]["freeze_step"] == steps
    assert run.metric("grad_norm").index(None) == steps


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ([*ONEBIT, "parallel.zero=2"], "parallel.zero = 0 or 1"),
        ([*ONEBIT, "parallel.zero=3"], "parallel.zero = 0 or 1"),
        ([*ONEBIT, "optimizer.freeze_step=0"], "at least one step"),
        (["optimizer.freeze_step=5"], 'ignored, as optimizer.kind is "adamw"'),
    ],
)
def test_settings_that_cannot_work_are_refused(run, settings, advice):
    assert advice in run.refusal(*settings)
