"""What a checkpoint holds, which ones are kept, and what happens to a damaged one."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from agreement import assert_runs_bit_equal, assert_tensors_bit_equal
from program import FAILED, WRONG_INPUT, inspect, megatrain
from proteins import fasta
from workspace import read_tensors


def flip_a_bit(path: Path, tensor: str) -> None:
    with h5py.File(path) as file:
        last_value = file[tensor].id.get_offset() + file[tensor].nbytes - 4
    contents = bytearray(path.read_bytes())
    contents[last_value] ^= 1
    path.write_bytes(contents)


def swap_two_rows(path: Path) -> None:
    with h5py.File(path, "r+") as file:
        tensor = file["model/head/dense/weight"]
        tensor[:2] = tensor[:2][::-1]


DAMAGE = {
    "a bit of a weight": lambda path: flip_a_bit(path, "model/layers/1/attention/key/weight"),
    "a bit of a moment": lambda path: flip_a_bit(path, "optimizer/second_moment/head/output/bias"),
    "rows swapped": swap_two_rows,
    "cut in half": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
}


def test_h5py_reads_whole_fp32_tensors_whatever_the_layout_and_precision(run):
    run.train("parallel.tensor=2", "run.precision=bf16", ranks=4)
    with h5py.File(run.checkpoint(10)) as file:
        for group in ("model", "optimizer/first_moment", "optimizer/second_moment"):
            assert file[f"{group}/embedding/tokens/weight"].shape == (33, 48)
            assert file[f"{group}/layers/1/attention/query/weight"].shape == (48, 48)
            assert file[f"{group}/layers/1/feed_forward/up/weight"].shape == (192, 48)
            assert file[f"{group}/layers/1/feed_forward/down/weight"].shape == (48, 192)
        assert (file.attrs["step"], file.attrs["samples"]) == (10, 70)
    assert {tensor.dtype for tensor in run.tensors(10).values()} == {np.dtype("float32")}


@pytest.mark.parametrize("ranks", [1, 3])
def test_inspect_gives_the_step_and_the_parameter_count(baseline, ranks):
    report = inspect(baseline().checkpoint(10), ranks=ranks)
    parameters = sum(tensor.size for tensor in baseline().tensors(10, "model").values())
    assert (report["step"], report["parameters"], report["format_version"]) == (10, parameters, 1)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("", [10]),
        ("checkpoint.every=2", [6, 8, 10]),
        ("checkpoint.every=3 checkpoint.keep=2", [9, 10]),
        ("checkpoint.every=1 checkpoint.keep=1 checkpoint.keep_every=4", [4, 8, 10]),
        ("checkpoint.keep=1 checkpoint.keep_every=3", [3, 6, 9, 10]),
    ],
)
def test_the_newest_checkpoints_and_the_multiples_of_keep_every_stay(run, settings, kept):
    run.train(*settings.split())
    assert run.saved_steps() == kept


def test_ranks_agree_on_when_a_save_by_the_clock_is_due(run):
    run.train("checkpoint.every=0.000001s", ranks=2)
    assert run.saved_steps() == [8, 9, 10]


def test_best_is_the_step_with_the_lowest_validation_loss_even_across_a_resume(workspace):
    workspace.write("rare.fasta", fasta(["XBZUO" * 10] * 10))  # never trained on, so their loss rises
    run = workspace.run("run", "data.valid=rare.fasta", "eval.every=1", "checkpoint.every=1", "checkpoint.keep=10")
    run.train_until(6)
    run.train()
    step, _ = min(run.series("valid_loss"), key=lambda pair: pair[1])
    assert step <= 6
    assert_tensors_bit_equal(read_tensors(run.folder / "checkpoints/best.h5"), run.tensors(step))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_newest_checkpoint_is_named_and_set_aside_and_the_one_before_is_used(run, baseline, damage):
    run.train_until(6, "checkpoint.every=3", ranks=2)
    DAMAGE[damage](run.checkpoint(6))
    damaged = run.checkpoint(6).read_bytes()

    told = run.train(ranks=2)
    assert told.count(f"{run.checkpoint(6)}: the checkpoint is damaged") == 1
    assert "Resuming after step 3" in told
    assert run.checkpoint(6).with_suffix(".h5.damaged").read_bytes() == damaged
    assert_runs_bit_equal(run, baseline(ranks=2))


def test_a_read_error_ends_the_job_and_sets_nothing_aside(run):
    run.train_until(6, "checkpoint.every=3")
    sound = run.checkpoint(6).rename(run.folder / "sound.h5")
    run.checkpoint(6).symlink_to("/proc/self/mem")  # reading its first page gives EIO
    assert run.train(ranks=2, status=FAILED).count(f"{run.checkpoint(6)}: cannot be read: Input/output error.") == 1
    assert run.saved_steps() == [3, 6]
    sound.replace(run.checkpoint(6))
    assert "Resuming after step 6" in run.train()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace makes a read fail")
def test_a_read_error_within_mpi_io_is_not_called_damage(workspace, baseline):
    path, trace = baseline().checkpoint(10), workspace.folder / "trace"
    strace = ["strace", "-qq", "-o", trace, "-P", path, "-e", "trace=pread64"]
    megatrain("inspect", path, launcher=strace)
    last_fails = f"inject=pread64:error=EIO:when={trace.read_text().count('pread64(')}"
    told = megatrain("inspect", path, launcher=[*strace, "-e", last_fails], status=FAILED).stderr
    assert f"{path}: cannot be read: MPI_File_read" in told


def test_a_checkpoint_that_is_set_aside_never_replaces_an_earlier_one(run):
    for contents in (b"first", b"second"):
        run.train_until(6, "checkpoint.every=3")
        run.checkpoint(6).write_bytes(contents)
    run.train("checkpoint.keep=1")
    assert {path.read_bytes() for path in run.folder.glob("checkpoints/*.damaged*")} == {b"first", b"second"}


def test_when_the_only_checkpoint_is_damaged_nothing_of_it_enters_the_fresh_start(run, baseline):
    run.train_until(6)
    DAMAGE["a bit of a moment"](run.checkpoint(6))
    assert "damaged" in run.train()
    assert_runs_bit_equal(run, baseline())


@pytest.mark.parametrize("damage", DAMAGE)
def test_inspect_refuses_a_damaged_checkpoint_by_name(workspace, baseline, damage):
    copy = workspace.write("copy.h5", baseline().checkpoint(10).read_bytes())
    DAMAGE[damage](copy)
    result = megatrain("inspect", copy, "--json", status=WRONG_INPUT)
    assert str(copy) in result.stderr
    assert result.stdout == ""


def test_eval_passes_over_a_damaged_checkpoint_and_leaves_it_in_place(run):
    run.train_until(6, "checkpoint.every=3")
    DAMAGE["a bit of a weight"](run.checkpoint(6))
    assert run.evaluate()["step"] == 3
    assert run.saved_steps() == [3, 6]


def test_a_step_that_is_also_the_best_is_stored_once(baseline):
    assert baseline().checkpoint(10).samefile(baseline().folder / "checkpoints/best.h5")


def test_a_best_that_shares_a_damaged_file_is_written_again(run):
    run.train("checkpoint.every=5")
    with run.checkpoint(10).open("r+b") as file:
        file.seek(run.checkpoint(10).stat().st_size // 2)
        file.write(b"rubbish" * 1000)
    assert "Resuming after step 5" in run.train("checkpoint.every=5")
    assert inspect(run.folder / "checkpoints/best.h5")["step"] == 10
