"""Text, JSON lines and TFRecords through `prepare`."""

import gzip
import json
import os
import random
import re
import signal
import time
from pathlib import Path

import h5py
import pytest

from corpus_writers import tfrecord, zstd_frame
from id_files import documents_in
from program import WRONG_INPUT, inspect, megatrain, started
from proteins import ESM, fasta, random_proteins

BYTES = ("--tokenizer", "bytes")
BY_LINE = (*BYTES, "--documents", "line")
BOM = b"\xef\xbb\xbf"
TEXT = "One café,\n  two.\n\n \t\n> Three 🙂 is a quote\nof a kind.\n"
CUTS = {
    "file": [TEXT],
    "paragraph": ["One café,\n  two.", "> Three 🙂 is a quote\nof a kind."],
    "line": ["One café,", "  two.", "> Three 🙂 is a quote", "of a kind."],
}


def prepared(source: Path, *options: str | Path, **launch) -> list[list[int]]:
    megatrain("prepare", source, *options, "--output", source.parent / "out.h5", **launch)
    return documents_in(source.parent / "out.h5")


def refusal(source: Path, *options: str, **launch) -> str:
    """Requires that nothing is left behind, and gives the first line of the message."""
    before = set(source.parent.iterdir())
    result = megatrain("prepare", source, *options, "--output", source.parent / "out.h5", status=WRONG_INPUT, **launch)
    assert set(source.parent.iterdir()) == before
    return result.stderr.splitlines()[0]


def as_bytes(texts: list[str]) -> list[list[int]]:
    return [list(text.encode()) for text in texts]


@pytest.mark.parametrize("unit", CUTS)
def test_text_is_cut_into_the_same_documents_however_it_was_saved(workspace, unit):
    clean = TEXT.encode()
    saved = [clean, BOM + clean.replace(b"\n", b"\r\n"), clean.replace(b"\n", b"\r"), gzip.compress(clean)]
    saved += [zstd_frame(clean[:8]) + zstd_frame(clean[8:]), gzip.compress(clean) + bytes(100)]
    for number, contents in enumerate(saved):
        workspace.write(f"text{number}", contents)
    assert prepared(workspace.folder / "text*", *BYTES, "--documents", unit) == as_bytes(CUTS[unit]) * len(saved)


def test_json_lines_give_their_own_field_and_the_report_counts_what_was_skipped(workspace):
    texts = ['a "b"\\\n\t\0é🙂', "x" * 40, "", "yz"]
    rows = [{"meta": {"body": [1.5, None, {"body": "no"}]}, "body": text, "text": 7} for text in texts]
    lines = [json.dumps(row, ensure_ascii=number == 0) for number, row in enumerate(rows)]
    source, output = workspace.write("data", "\r\n\r\n".join(lines)), workspace.folder / "new/out.h5"
    report = megatrain("prepare", source, *BYTES, "--field", "body", "--output", output).stdout
    assert documents_in(output) == as_bytes([text for text in texts if text])
    assert re.search(r"documents +3\ntokens +57\nlongest +40\nskipped +empty documents: 1\n", report)
    histogram = re.findall(r"(\d+) to (\d+) +([1-9])", report)
    assert histogram == [("2", "3", "1"), ("8", "15", "1"), ("32", "63", "1")]


def test_one_side_of_a_pair_keeps_its_blank_lines(workspace):
    assert prepared(workspace.write("a.de", "\nein\n \nHund\n\n"), *BYTES, "--aligned") == as_bytes(
        ["", "ein", "", "Hund", ""]
    )


def test_proteins_may_come_as_json_lines(workspace):
    source = workspace.write("data", '{"seq": "mk tay*"}\n')
    assert prepared(source, "--tokenizer", "esm", "--field", "seq") == [ESM.encode("MKTAY")]


@pytest.mark.parametrize(("size", "dtype"), [(256, "uint8"), (257, "uint16"), (65536, "uint16"), (65537, "int32")])
def test_the_width_of_an_id_follows_the_vocabulary(workspace, size, dtype):
    dictionary = workspace.write("dict.txt", "".join(f"w{number} 1\n" for number in range(4, size)))
    (ids,) = prepared(workspace.write("text", f"w4 w{size - 1}\n"), "--tokenizer", dictionary)
    with h5py.File(workspace.folder / "out.h5") as file:
        assert (ids, file["tokens"].dtype) == ([4, size - 1], dtype)


def large_input(kind: str) -> tuple[bytes, tuple[str, ...], list[list[int]]]:
    """Several blocks' worth with a record longer than a block, the options that read it, and its documents."""
    if kind == "tfrecord":
        records = [[50256, *random.Random(seed).choices(range(70000), k=300)] for seed in range(7)]
        return b"".join(map(tfrecord, records)) * 300, (), records * 300
    texts = random_proteins(1500, 1, 1000)
    texts.insert(700, "MKW" * 400000)
    if kind == "fasta":
        return fasta(texts).replace("\n", "\r\n").encode(), (), [ESM.encode(text) for text in texts]
    texts = [text.replace("W", "w\nw") if len(text) < 2000 else text for text in texts]
    lines = [json.dumps({"text": text}) if kind == "jsonl" else text + "\n" for text in texts]
    return "\n".join(lines).encode(), BYTES, as_bytes(texts)


@pytest.mark.parametrize(
    ("kind", "pack"),
    [("fasta", bytes), ("text", bytes), ("tfrecord", bytes), ("jsonl", zstd_frame), ("fasta", gzip.compress)],
)
def test_the_file_is_the_same_on_any_ranks_and_threads(workspace, kind, pack):
    contents, options, documents = large_input(kind)
    source, output = workspace.write("data", pack(contents)), workspace.folder / "out.h5"
    assert prepared(source, *options, env={"OMP_NUM_THREADS": "3"}) == documents
    alone = output.read_bytes()
    megatrain("prepare", source, *options, "--output", output, ranks=3)
    assert output.read_bytes() == alone


@pytest.mark.parametrize("ranks", [1, 4])
def test_the_first_error_is_named_with_its_place_on_any_ranks(workspace, ranks):
    lines = [json.dumps({"text": "x" * 500})] * 4000
    lines[2345] = lines[3900] = '{"text": "cut'
    assert "data:2346: this is not valid JSON" in refusal(
        workspace.write("data", "\r\n".join(lines)), *BYTES, ranks=ranks
    )
    record = tfrecord(range(500))
    damaged = record * 1500 + b"\1" + record[1:] + record * 1000
    assert "data: record 1500: its length" in refusal(workspace.write("data", damaged), ranks=ranks)


GOOD = b'{"text": "a"}\n\n'
BAD_FILES = {
    "no field": (GOOD + b'{"id": 1, "body": "a"}', r'3: the line has no field "text".* "id" "body"'),
    "not a string": (GOOD + b'{"text": ["a"]}', '3: the field "text" is not a string'),
    "two fields": (GOOD + b'{"text": "a", "text": "b"}', '3: the line has the field "text" twice'),
    "two objects": (GOOD + GOOD.strip() * 2, "3: this is not valid JSON"),
    "an array": (b'[{"text": "a"}]', "1: each line must be a JSON object"),
    "deep nesting": (GOOD + b'{"a": ' + b"[" * 10**6, "3: the JSON is nested deeper than the limit of 100"),
    "Latin-1": (b"one\r\ntwo\r\ncaf\xe9\r\n", "3: byte 0xe9 is not UTF-8"),
    "cut zstd": (zstd_frame(b"one\ntwo\nthree\n")[:-3], "3: the zstd stream is truncated"),
    "bytes after gzip": (gzip.compress(b"one\n") + b"two\n", "2: the gzip stream is damaged"),
    "only blanks": (b" \n\n", "1: every document is empty"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_text_is_named_with_its_line(workspace, kind):
    contents, message = BAD_FILES[kind]
    assert re.search(f"data:{message}", refusal(workspace.write("data", contents), *BYTES))


def test_a_document_past_the_limit_is_refused_without_reading_the_rest(workspace):
    source = workspace.write("data", "word\n" * 1000)
    os.truncate(source, 2**40)
    message = refusal(source, *BYTES, "--documents", "file")
    assert "data:1: the document is longer than the limit of 268,435,456 bytes" in message


def test_prepare_replaces_only_a_prepared_corpus(workspace):
    before = workspace.snapshot()
    result = megatrain("prepare", workspace.fasta, "--output", workspace.fasta, status=WRONG_INPUT)
    assert "will not be replaced" in result.stderr
    assert workspace.snapshot() == before


def test_a_corpus_is_refused_with_another_tokenizer_than_its_own(workspace):
    own, other = workspace.write("a/dict.txt", "one 1\ntwo 1\n"), workspace.write("b/dict.txt", "two 1\none 1\n")
    prepared(workspace.write("text", "one two\n"), "--tokenizer", own)
    output = workspace.folder / "out.h5"
    assert inspect(output, "--tokenizer", str(workspace.write("c/dict.txt", "one 9\r\ntwo 9\r\n")))["tokens"] == 2
    assert "out.h5: was tokenised with" in megatrain("inspect", output, "--tokenizer", other, status=WRONG_INPUT).stderr


def test_a_killed_job_leaves_no_corpus_and_the_next_removes_what_it_did_leave(workspace):
    source, folder = workspace.write("data", "a\n" * 400000), workspace.folder / "out"
    command = ("prepare", source, *BY_LINE, "--output", folder / "a.h5")
    folder.mkdir()
    with started(*command) as process:
        while process.poll() is None and not any(size > 0 for size in sizes_in(folder)):
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    assert [path.suffix for path in folder.iterdir()] == [".partial"]
    source.write_text("b\n")
    megatrain(*command)
    assert os.listdir(folder) == ["a.h5"]


def sizes_in(folder: Path) -> list[int]:
    try:
        return [path.stat().st_size for path in folder.iterdir()]
    except FileNotFoundError:
        return []
