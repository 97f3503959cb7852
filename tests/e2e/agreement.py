"""What it means for two runs to match, to be bit-equal, or to follow each other in 16 bits."""

import numpy as np
import pytest

from workspace import Run

Tensors = dict[str, np.ndarray]


def matching(expected):
    """Compares equal to numbers within 1e-5 relative."""
    return pytest.approx(expected, rel=1e-5, abs=0)


def assert_runs_match(run: Run, expected: Run) -> None:
    """Adam hides a wrongly scaled gradient from the loss, so the norm is compared too."""
    for name in ("tokens", "lr", "valid_targets"):
        assert run.series(name) == expected.series(name), name
    for name in ("loss", "grad_norm", "valid_loss"):
        assert run.metric(name) == matching(expected.metric(name)), name


def assert_tensors_match(tensors: Tensors, expected: Tensors) -> None:
    """Each is within 1e-5 of its own largest value plus 1e-7 of the model's."""
    assert _shapes(tensors) == _shapes(expected)
    largest = {name: np.abs(tensor).max() for name, tensor in expected.items()}
    floor = 1e-7 * max(largest.values())
    errors = {name: np.abs(tensors[name] - expected[name]).max() / (1e-5 * largest[name] + floor) for name in expected}
    assert {name: error for name, error in errors.items() if not error <= 1} == {}, "errors, in tolerances"


def assert_tensors_equal(tensors: Tensors, expected: Tensors) -> None:
    """Bit-equal but for the sign of a zero, which an update by nothing may change."""
    assert _shapes(tensors) == _shapes(expected) != {}
    assert [name for name in expected if not np.array_equal(tensors[name], expected[name])] == []


def assert_tensors_bit_equal(tensors: Tensors, expected: Tensors) -> None:
    assert _shapes(tensors) == _shapes(expected) != {}
    assert [name for name in expected if tensors[name].tobytes() != expected[name].tobytes()] == []


def assert_runs_bit_equal(run: Run, expected: Run) -> None:
    for name in ("loss", "grad_norm", "lr", "tokens", "loss_scale", "valid_loss", "valid_targets"):
        assert run.series(name) == expected.series(name), name
    last = expected.saved_steps()[-1]
    assert_tensors_bit_equal(run.tensors(last), expected.tensors(last))


def assert_follows(run: Run, fp32: Run) -> None:
    """The mean loss of each 20 steps is within 1% of fp32's."""
    means, expected = (np.reshape(one.metric("loss"), (-1, 20)).mean(axis=1) for one in (run, fp32))
    assert means == pytest.approx(expected, rel=0.01)


def _shapes(tensors: Tensors) -> dict[str, tuple]:
    return {name: tensor.shape for name, tensor in tensors.items()}
