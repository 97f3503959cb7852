"""Corpora of ids as other programs write them: what `inspect` reads from each, and what it refuses."""

import json
import os
import re
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
import pytest

from corpus_writers import llmc_shard, table, tfrecord, write_pair
from program import PUBLIC_CORPORA, REPOSITORY, WRONG_INPUT, inspect, megatrain
from proteins import ESM

public = pytest.mark.skipif(not PUBLIC_CORPORA.is_dir(), reason="the public corpora are not in ../shared/corpora")

FORMAT_1 = REPOSITORY / "tests/data/corpus-format-1.h5"  # megatrain 0.1.0 made it from these
FORMAT_1_PROTEINS = ["MKTAYIAKQR", "", "MEEPQSDPSV", "MKV", "MKTAYIAKQR", "GSHMW"]


def documents_up_to(most: int) -> list[list[list[int]]]:
    return [[[5, 0, most], [7, 2]], [], [[9]], [[4, 4], [6], [8, 2]]]


def refusal(path: Path, *options: str, **launch) -> str:
    return megatrain("inspect", path, *options, status=WRONG_INPUT, **launch).stderr


def patch(path: Path, at: int, contents: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(at)
        file.write(contents)


@public
def test_every_public_corpus_gives_the_ids_of_its_own_programs_reader():
    expected = [path for path in PUBLIC_CORPORA.glob("*/*.expected.json") if path.parent.name != "fasta"]
    assert len(expected) >= 19
    for path in expected:
        name = str(path).removesuffix(".expected.json") + (".tfrecords" if "tfrecord" in path.parent.name else "")
        report, facts = inspect(Path(name), "--ids"), json.loads(path.read_text())
        assert {key: report[key] for key in facts} == facts, name


@public
def test_the_index_that_megatron_let_drift_is_refused():
    assert "drifted.idx: disagrees with" in refusal(PUBLIC_CORPORA / "megatron-mmap/drifted.bin")


@pytest.mark.parametrize(
    ("program", "lazy", "dtype", "most", "name"),
    [
        ("megatron", False, "u2", 65535, "a.b"),
        ("megatron", False, "i4", 200000, "a.b.bin"),
        ("megatron", True, "i4", 70000, "a.b.idx"),
        ("fairseq", False, "u4", 70000, "a.b"),
        ("fairseq", False, "i8", 70000, "a.*"),
        ("fairseq", True, "i4", 70000, "a.b.bin"),
    ],
)
def test_an_index_pair_reads_by_either_file_its_prefix_or_a_glob(tmp_path, program, lazy, dtype, most, name):
    documents = documents_up_to(most)
    write_pair(tmp_path / "a.b", documents, dtype, megatron=program == "megatron", lazy=lazy)
    report = inspect(tmp_path / name, "--ids")
    ids = [list(chain(*document)) for document in documents] if program == "megatron" else list(chain(*documents))
    assert (report["format"], report["ids"]) == (program, ids)
    assert (report["documents"], report["tokens"], report["max_id"]) == (len(ids), 11, most)


def test_more_shards_than_may_be_open_or_mapped_are_one_corpus_in_the_order_of_their_names(tmp_path):
    shards = [[50256, number] for number in range(4200)]
    for number, ids in enumerate(shards):
        (tmp_path / f"shard_{number:04}.bin").write_bytes(llmc_shard(ids))
    report = inspect(tmp_path / "shard_*.bin", "--ids", launcher=["sh", "-c", 'ulimit -n 200 && exec "$0" "$@"'])
    assert (report["format"], report["ids"]) == ("llm.c", shards)


def test_a_fairseq_folder_gives_its_splits_shards_and_languages(tmp_path):
    sides = {"train.zh-CN-en.zh-CN": [[5, 2]], "train.zh-CN-en.en": [[4, 2]], "valid.zh-CN-en.en": [[3, 2]]}
    sides |= {"train1.zh-CN-en.zh-CN": [[4, 4, 2]], "train1.zh-CN-en.en": [[2]], "valid.zh-CN-en.zh-CN": [[2]]}
    for name, sequences in sides.items():
        write_pair(tmp_path / name, [sequences], "u2", megatron=False, lazy=False)
    (tmp_path / "dict.zh-CN.txt").write_text("ni 3\nhao 1\n")
    (tmp_path / "dict.en.txt").write_text("hello 1\n")
    report = inspect(tmp_path, "--ids", ranks=2)
    assert (report["source_ids"], report["ids"], report["valid_ids"]) == ([[5, 2], [4, 4, 2]], [[4, 2], [2]], [[3, 2]])
    assert (report["source_vocabulary"], report["vocabulary"]) == (6, 5)
    (tmp_path / "dict.zh-CN.txt").write_text("ni 3\n")
    assert "train.zh-CN-en.zh-CN.idx: document 0: id 5 is past the vocabulary of 5" in refusal(tmp_path)


# In a Megatron MMIDIDX file of 6 sequences, the lengths start at byte 34, the offsets at 58 and the documents at 106.
DAMAGE = {
    "a cut .bin": (lambda idx, bin: os.truncate(bin, 20), "a.idx: disagrees with"),
    "a longer .bin": (lambda idx, bin: os.truncate(bin, 30), "its last document, 3, ends at byte 22"),
    "a cut .idx": (lambda idx, bin: os.truncate(idx, 100), "a.idx: its 100 bytes do not fit"),
    "no .bin": (lambda idx, bin: bin.unlink(), "a.bin: cannot be read"),
    "no .idx": (lambda idx, bin: idx.unlink(), "a.idx is missing"),
    "floats": (lambda idx, bin: patch(idx, 17, b"\x06"), "does not hold token ids"),
    "a wrong length": (lambda idx, bin: patch(idx, 34 + 4 * 4, table([2], "i4")), "a.idx: document 3: "),
    "a wild offset": (lambda idx, bin: patch(idx, 58 + 8 * 2, table([2**62])), "a.idx: document 0: "),
    "documents out of order": (lambda idx, bin: patch(idx, 106 + 8 * 2, table([1])), "a.idx: document 1: "),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_index_pair_is_named_with_the_document(tmp_path, kind):
    spoil, message = DAMAGE[kind]
    prefix = write_pair(tmp_path / "a", documents_up_to(300), "u2", megatron=True, lazy=False)
    spoil(tmp_path / "a.idx", tmp_path / "a.bin")
    assert message in refusal(prefix)


GOOD = tfrecord([1, 300, 70000])
BAD_FILES = {
    "a cut shard": (llmc_shard([1, 2, 3])[:-2], "data: its header counts 3 tokens, and it holds 2"),
    "an id that GPT-2 lacks": (llmc_shard([1, 60000]), "data: document 0: id 60000 is past the vocabulary of 50257"),
    "a changed id": (GOOD * 2 + GOOD[:-5] + b"\x05" + GOOD[-4:] + GOOD, "data: record 2: it fails its checksum"),
    "a changed length": (GOOD + b"\x05" + GOOD[1:], "data: record 1: its length fails its checksum"),
    "a cut record": (GOOD * 3 + GOOD[:-1], "data: record 3: it is cut short"),
    "another feature": (GOOD + tfrecord([1], "image"), 'data: record 1: it has no feature "text"'),
    "an id past 31 bits": (tfrecord([2**31]), "data: record 0: 2147483648 cannot be a token id"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_shard_or_record_is_named(workspace, kind):
    contents, message = BAD_FILES[kind]
    assert message in refusal(workspace.write("data", contents))


def test_files_of_two_formats_or_two_vocabularies_are_not_one_corpus(workspace):
    workspace.write("a1", llmc_shard([1]))
    workspace.write("a2", llmc_shard([1], llama=True))
    assert "a2: differs in its format or its vocabulary" in refusal(workspace.folder / "a*", ranks=2)
    workspace.write("a2", GOOD)
    assert re.search("a2: is tfrecord.* a list in a config may mix them", refusal(workspace.folder / "a*"))


def test_a_corpus_of_format_1_reads_whole_and_its_fasta_converts_to_the_same_fingerprint_and_order(workspace):
    report = inspect(FORMAT_1, "--ids")
    assert (report["format_version"], report["ids"]) == (1, [ESM.encode(p) for p in FORMAT_1_PROTEINS if p])
    workspace.use_proteins(FORMAT_1_PROTEINS)
    megatrain("prepare", workspace.fasta, "--output", workspace.folder / "new.h5")
    with h5py.File(FORMAT_1) as old, h5py.File(workspace.folder / "new.h5") as new:
        assert all(np.array_equal(old[name], new[name]) for name in old)
        assert all(old.attrs[name] == new.attrs[name] for name in ("fingerprint", "tokenizer", "skipped"))


def test_the_manuals_h5py_script_writes_a_corpus_and_a_compressed_one_is_refused(tmp_path, monkeypatch):
    script = (REPOSITORY / "docs/corpora.md").read_text().split("```python\n")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    names: dict = {}
    exec(script, names)
    assert inspect(tmp_path / "mine.h5", "--ids")["ids"] == names["documents"]
    with h5py.File("mine.h5", "a") as file:
        file.create_dataset("tokens", data=file.pop("tokens")[()], compression="gzip")
    assert "/tokens is not a vector of integers, without chunks or compression" in refusal(tmp_path / "mine.h5")
