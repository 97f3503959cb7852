"""Wrong input exits 2 with one message for all ranks, says where, and harms nothing."""

import gzip
import os
import re

import pytest

from program import WRONG_INPUT, megatrain
from proteins import fasta, random_proteins
from workspace import TINY_CONFIG

GZIP = gzip.compress(fasta(random_proteins(500)).encode(), mtime=0)

# The contents, a pattern for the line that is named, and the cause.
BAD_FILES = {
    "only blank lines": ("\n \n", "1", "empty"),
    "only headers": (">a\n>b\n", "1", "no record has any residues"),
    "truncated gzip": (GZIP[: len(GZIP) // 2], r"\d+", "truncated"),
    "gzip without its trailer": (GZIP[:-4], r"\d+", "truncated"),
    "gzip with a wrong checksum": (GZIP[:-8] + bytes(4) + GZIP[-4:], r"\d+", "damaged"),
    "a table": ("\nname,sequence\np53,MEEPQSDPSV\n", "2", "not FASTA"),
    "FASTQ": ("@read\nACGT\n+\nIIII\n", "1", "not FASTA"),
    "a binary file": (b"PK\x03\x04\x00\x00\x08", "1", "not FASTA"),
    "UTF-16": (">a\nMKTAY\n".encode("utf-16"), "1", "UTF-16"),
    "a digit": (">a\nMKTAY\n>b\nMKV\nMK7AY\n", "5", "'7' is not a residue"),
    "a stop inside a protein": (">a\nMKT\nAY*\nMKV\n", "3", "'*' stands inside a protein"),
    "DNA": (fasta(["ACGTN" * 10, "acgtt" * 10]), "1", "nucleotides"),
    "RNA, 96% pure": (fasta(["ACGU" * 24 + "RYKM"]), "1", "nucleotides"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_training_file_is_named_once_with_its_line_and_nothing_is_left_behind(workspace, run, kind):
    contents, line, cause = BAD_FILES[kind]
    workspace.write("proteins.fasta", contents)
    message = run.refusal(ranks=3)
    assert len(re.findall(rf"proteins\.fasta:{line}: .*{re.escape(cause)}", message)) == 1, message
    assert workspace.snapshot().keys() == {workspace.config, workspace.fasta}
    assert not run.folder.exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: (path.unlink(), path.mkdir()), "is a folder"),
    ],
    ids=["missing", "empty", "a folder"],
)
def test_a_file_with_nothing_to_read_is_named_once_with_the_config_line_that_asks_for_it(workspace, run, spoil, cause):
    spoil(workspace.fasta)
    line = TINY_CONFIG.splitlines().index('train = "proteins.fasta"') + 1
    message = run.refusal(ranks=3)
    assert len(re.findall(rf"tiny\.toml:{line}: .*proteins\.fasta: .*{cause}", message)) == 1, message


@pytest.mark.parametrize("key", ["data.train", "data.valid", "data.test"])
def test_a_file_that_goes_bad_harms_neither_its_cache_nor_the_run_so_far(workspace, key):
    workspace.write("more.gz", GZIP)
    run = workspace.run("run", f"{key}=more.gz")
    run.train_until(4)
    workspace.write("more.gz", GZIP[:-100])
    assert re.search(r"more\.gz:\d+: .*truncated", run.refusal())


def test_an_impossible_value_is_named_once_with_its_line(workspace, run):
    run.train_until(4)
    workspace.write("tiny.toml", TINY_CONFIG.replace("steps = 10", "steps = -10"))
    assert run.refusal(ranks=3).count("tiny.toml:2: run.steps = -10") == 1


@pytest.mark.parametrize("key", ["run.dir", "data.cache"])
@pytest.mark.parametrize("folder", ["notes.txt", "notes.txt/inside"])
def test_a_folder_that_cannot_be_made_is_named_once(workspace, run, key, folder):
    workspace.write("notes.txt", "months of work")
    message = run.refusal(f"{key}={folder}", ranks=2)
    assert message.count(f"{folder}: cannot be written") == 1
    assert key in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to a read-only folder")
def test_a_read_only_run_folder_is_named_once(run):
    run.folder.mkdir(mode=0o555)
    assert run.refusal(ranks=2).count(f"{run.folder}: cannot be written") == 1


def test_a_config_of_the_users_own_in_the_run_folder_is_not_overwritten(workspace, run):
    own = workspace.write("run/config.toml", TINY_CONFIG)
    assert str(own) in run.refusal()


def test_a_missing_config_is_named_once(workspace):
    message = megatrain("absent.toml", cwd=workspace.folder, ranks=3, status=WRONG_INPUT).stderr
    assert message.count("absent.toml") == 1


def test_a_model_too_large_for_the_machine_is_refused_with_what_it_needs(run):
    message = run.refusal("model.layers=1000", "model.hidden=98304")
    assert "Out of memory" in message
    assert "parallel.tensor" in message
