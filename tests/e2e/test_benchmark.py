"""The README's benchmark, cut short."""

import subprocess
import sys

import pytest

from program import PROGRAM, REPOSITORY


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
