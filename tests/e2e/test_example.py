"""The README's example, cut short."""

import math

import pytest

from program import REPOSITORY, STOPPED_EARLY, megatrain


def test_the_example_learns_real_proteins(workspace):
    megatrain(REPOSITORY / "examples/protein.toml", "run.stop_at=200", cwd=workspace.folder, status=STOPPED_EARLY)
    run = workspace.run("runs/protein")
    assert run.metric("loss")[0] == pytest.approx(math.log(33), abs=0.1)
    assert run.metric("valid_loss")[-1] < 2.75
