"""The six runs in examples/, each at reduced width and depth, on its own layout and its own kind of data."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from corpus_writers import tfrecord, write_pair
from id_files import random_documents, write_dictionary
from program import REPOSITORY

SEQ_LEN = 96  # longer than a sparse layer's chunk
WORDS = range(4, 12)  # fewer than any vocabulary has, which is something to learn
FAIRSEQ_END, GPT2_END = 2, 50256


def documents(end: int, count: int = 300, seed: int = 0) -> list[list[list[int]]]:
    return [[document] for document in random_documents(count, WORDS, end, longest=60, seed=seed)]


def fairseq_proteins(folder: Path) -> Path:
    for seed, (split, count) in enumerate([("train", 300), ("valid", 10)]):
        write_pair(folder / split, documents(FAIRSEQ_END, count, seed), "i4", megatron=False, lazy=True)
    write_dictionary(folder / "dict.txt", list("LAGVSERTIDPKQNFYMHWC"))
    return folder


def fairseq_pairs(folder: Path) -> Path:
    for seed, (side, size) in enumerate([("src", 21936), ("tgt", 9216)]):
        for split, count in [("train", 300), ("valid", 10)]:
            prefix = folder / f"{split}.src-tgt.{side}"
            write_pair(prefix, documents(FAIRSEQ_END, count, seed), "u2", megatron=False, lazy=False)
        write_dictionary(folder / f"dict.{side}.txt", [f"c{number}" for number in range(size - 4)])
    return folder


def megatron_prefix(folder: Path) -> Path:
    return write_pair(folder / "text_document", documents(GPT2_END, 3500), "u2", megatron=True, lazy=False)


def tfrecords(folder: Path) -> Path:
    stream = [token for (document,) in documents(GPT2_END, 700) for token in document]
    records = [tfrecord(stream[n * (SEQ_LEN + 1) :][: SEQ_LEN + 1]) for n in range(200)]
    folder.mkdir()
    for shard in range(2):
        (folder / f"pile_{shard}_100.tfrecords").write_bytes(b"".join(records[shard::2]))
    return folder / "pile_*.tfrecords"


RUNS = {
    "roberta-protein": (fairseq_proteins, 8, []),
    "megatron-11b": (fairseq_proteins, 16, []),
    "bart-translation": (fairseq_pairs, 8, ["optimizer.lr=0.5"]),
    "gpt-3d-onebit": (megatron_prefix, 16, ["optimizer.freeze_step=3"]),
    "gpt-neo-1.3b": (tfrecords, 2, []),
    "gpt-345m": (megatron_prefix, 4, []),
}
REDUCED = (
    "model.layers=2",
    "model.hidden=32",
    "model.heads=8",
    "batch.sequences=9",
    f"batch.micro_tokens={2 * SEQ_LEN}",
)
BRIEF = ("run.steps=6", "schedule.warmup_steps=1", "optimizer.lr=0.005", "eval.samples=4", "run.device=cpu")


@pytest.mark.parametrize("name", sorted({path.stem for path in REPOSITORY.glob("examples/*.toml")} - {"protein"}))
def test_a_reference_run_learns_on_its_layout_and_starts_as_one_rank_does(workspace, name):
    write_data, ranks, own = RUNS[name]
    workspace.config = REPOSITORY / "examples" / f"{name}.toml"
    data = (f"data.train={write_data(workspace.folder / 'my data')}", f"data.seq_len={SEQ_LEN}")
    run, alone = (workspace.run(folder, *data, *REDUCED, *BRIEF, *own) for folder in ("run", "alone"))
    assert "skipped" not in run.train("optimizer.loss_scale.initial=1024", ranks=ranks)
    alone.train_until(1, "optimizer.loss_scale.initial=1024", "parallel.tensor=1", "parallel.pipeline=1")

    assert run.metric("loss")[-1] < run.metric("loss")[0] - 0.1
    assert np.isfinite(run.metric("valid_loss")[-1])
    for metric in ("tokens", "loss", "grad_norm"):
        assert run.metric(metric)[0] == pytest.approx(alone.metric(metric)[0], rel=0.01)
    example, resolved = (tomllib.loads(path.read_text()) for path in (workspace.config, run.folder / "config.toml"))
    assert example.get("parallel", {}).items() <= resolved["parallel"].items()

    full_size = workspace.run("full size", *data)
    assert len(full_size.batches(1, 1)) == example["batch"]["sequences"]
