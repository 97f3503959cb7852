"""The README's example and benchmark, cut short."""

import math
import subprocess
import sys

import pytest

from program import PROGRAM, REPOSITORY, STOPPED_EARLY, megatrain
from workspace import Run


def test_the_example_learns_real_proteins(workspace):
    megatrain(REPOSITORY / "examples/protein.toml", "run.stop_at=200", cwd=workspace.folder, status=STOPPED_EARLY)
    run = Run(workspace, workspace.folder / "runs/protein", ())
    assert run.metric("loss")[0] == pytest.approx(math.log(33), abs=0.1)
    assert run.metric("valid_loss")[-1] < 2.75


def test_the_benchmark_reports_both_trainers_and_their_ratio():
    command = [
        sys.executable,
        REPOSITORY / "benchmarks/train_speed.py",
        f"--megatrain={PROGRAM}",
        "--workloads=esm2-8m",
    ]
    command += ["--sequences=2", "--steps=1", "--modes=eager", "--peer-micro-tokens=1024"]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    names, _, cells = (line.replace(",", "").split(" | ") for line in report.splitlines())
    row = dict(zip(names, cells, strict=True))
    assert float(row["Ratio"]) == pytest.approx(float(row["Tokens/s"]) / float(row["PyTorch"]), abs=0.01, rel=0.01)
    assert float(row["Limit"]) > 0
