"""What training tells the user: the summary, progress, the log, the metrics and the profile."""

import contextlib
import json
import os
import pty
import re
import termios

import pytest

from program import megatrain, started
from proteins import random_proteins
from workspace import NO_VALIDATION, Run

PROGRESS = r"step \d+/10 +loss \d\.\d+ +[\d,]+ tokens/s +\S+ left"
DETAILS = r"  MFU \d+%  compute \d+%  comm \d+%  data \d+%"
SPEED = ("seconds", "tokens_per_second", "mfu")
SPLIT = ("compute_seconds", "communication_seconds", "data_seconds")


def train_on_a_terminal(run: Run, columns: int) -> str:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    shown = b""
    with started(*run.arguments, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.wait() == 0
    return shown.decode()


def test_the_summary_gives_ranks_precision_parameters_data_and_crops_once(workspace, run):
    workspace.use_proteins([*random_proteins(20, longest=61), "M" * 62, "K" * 63, "W" * 500])
    told = run.train(NO_VALIDATION, ranks=3)
    parameters = sum(tensor.size for tensor in run.tensors(10, "model").values())
    facts = ["3 ranks", "fp32", f"{parameters:,} parameters", "23 proteins to train on", "2 proteins longer than 62"]
    assert {fact: told.count(fact) for fact in facts} == dict.fromkeys(facts, 1)


def test_a_batch_log_gets_plain_lines_on_standard_error(run):
    result = megatrain(*run.arguments)
    assert re.search(f"^{PROGRESS}{DETAILS}$", result.stderr, re.MULTILINE)
    assert "\x1b" not in result.stderr
    assert result.stdout == ""


def test_a_terminal_gets_a_bar_with_loss_speed_and_time_left_and_the_log_file_does_not(run):
    shown = train_on_a_terminal(run, columns=120)
    assert re.search(rf"\r\x1b\[K\[=+ +\] {PROGRESS}", shown)
    assert re.search(rf"\r\x1b\[K\[=+\] {PROGRESS}{DETAILS}", shown)
    log = (run.folder / "log.txt").read_bytes().decode()
    assert re.search(PROGRESS, log)
    assert not {"\r", "\x1b"} & set(log)


def test_the_bar_never_wraps_on_a_narrow_terminal(run):
    bars = re.findall(r"\x1b\[K(\[[^\r]*)", train_on_a_terminal(run, columns=40))
    assert 0 < max(map(len, bars)) < 40


def test_the_log_file_keeps_what_each_job_said(run):
    told = run.train_until(4) + run.train()
    logged = (run.folder / "log.txt").read_text().splitlines()
    assert [line.split("  ", 1)[1] for line in logged] == told.splitlines()


def test_metrics_have_a_line_a_step_and_one_a_validation(baseline):
    *steps, validation = map(json.loads, (baseline().folder / "metrics.jsonl").read_text().splitlines())
    assert validation.keys() == {"step", "valid_loss", "valid_targets"}
    assert [step["step"] for step in steps] == list(range(1, 11))
    for step in steps:
        assert step.keys() == {"step", "loss", "grad_norm", "lr", "tokens", *SPEED, *SPLIT}
        assert step["tokens_per_second"] == pytest.approx(step["tokens"] / step["seconds"])


@pytest.mark.parametrize("ranks", [1, 2])
def test_mfu_counts_the_arithmetic_of_each_steps_own_samples_and_the_split_adds_up(workspace, ranks):
    machine = workspace.write("machine.toml", 'like = "cpu"\n[fp32]\npeak_flops = 2e9\n')
    run = workspace.run("run", "run.steps=3", "model.preset=gpt2", "model.vocab=40", f"parallel.machine={machine}")
    run.train(ranks=ranks, env={"OMP_NUM_THREADS": "1"})

    layers, hidden, flops = 2, 48, [0, 0, 0]
    for sample in run.batches(1, 3):
        length = len(sample["input"])
        flops[sample["step"] - 1] += 6 * length * (layers * (12 * hidden**2 + length * hidden) + 40 * hidden)
    seconds = run.metric("seconds")
    assert len(set(flops)) > 1
    assert run.metric("mfu") == pytest.approx([f / (s * ranks * 2e9) for f, s in zip(flops, seconds, strict=True)])
    compute, communication, data = map(run.metric, SPLIT)
    assert [sum(parts) for parts in zip(compute, communication, data, strict=True)] == pytest.approx(seconds)
    assert min(compute + data) > 0
    assert [part > 0 for part in communication] == [ranks > 1] * 3


def test_a_profile_accounts_for_the_time_of_the_steps_after_the_first(workspace):
    run = workspace.run("profiled", "run.profile=true", "run.device=cpu")
    run.train(ranks=2)
    rows = re.findall(
        r"  ([a-z][a-z_ ]+?) +([\d.]+) +([\d.]+)%", (run.folder / "log.txt").read_text().split("profile of")[1]
    )
    assert {"gemm_forward", "gemm_attention", "layer_norm", "adam_update", "communication"} <= {row[0] for row in rows}
    rounding = 0.05 * len(rows)
    assert sum(float(share) for *_, share in rows) == pytest.approx(100, abs=rounding)
    assert sum(float(time) for _, time, _ in rows) <= 1000 * sum(run.metric("seconds")[1:]) / 9 + rounding
