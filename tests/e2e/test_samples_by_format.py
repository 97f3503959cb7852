"""The samples of each objective, from corpora in any format, alone or blended."""

import json
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from id_files import write_dictionary, write_indexed, write_sparse
from id_runs import CAUSAL, DOCUMENTS, END, IN_ORDER, SEQ2SEQ, causal_run, first, translation_run
from program import PUBLIC_CORPORA, WRONG_INPUT, megatrain
from proteins import ESM, restored
from workspace import NO_VALIDATION, Run

BYTES_END = 256


def public_corpus(name: str) -> Path:
    if not PUBLIC_CORPORA.exists():
        pytest.skip("../shared/corpora, with files from each format's own writer, is not here")
    return PUBLIC_CORPORA / name


def expected_ids(name: str) -> list[list[int]]:
    return json.loads(public_corpus(f"{name}.expected.json").read_text())["ids"]


def windows(documents, length: int) -> list[dict]:
    """The whole windows of the joined documents."""
    stream = [i for document in documents for i in document]
    owners = [number for number, document in enumerate(documents) for _ in document]
    return [
        {
            "input": stream[at : at + length],
            "labels": stream[at + 1 : at + length + 1],
            "segments": [len(list(run)) for _, run in groupby(owners[at : at + length])],
        }
        for at in range(0, len(stream) - length, length)
    ]


@pytest.fixture
def causal(workspace) -> Run:
    return causal_run(workspace)


def test_an_epoch_of_windows_has_each_fixed_cut_of_the_stream_once(causal):
    expected = windows(DOCUMENTS, 16)
    assert first(causal, 2 * len(expected), *IN_ORDER) == 2 * expected
    shuffled = first(causal, 2 * len(expected), NO_VALIDATION)
    epochs = shuffled[: len(expected)], shuffled[len(expected) :]
    assert expected != epochs[0] != epochs[1]
    assert [sorted(epoch, key=str) for epoch in epochs] == 2 * [sorted(expected, key=str)]


def test_windows_can_go_without_isolation_and_without_a_loss_at_document_ends(causal):
    samples = first(causal, 9, *IN_ORDER, "data.isolate_documents=false", "objective.document_ends=false")
    assert samples == [
        {"input": w["input"], "labels": [-100 if i == END else j for i, j in zip(w["input"], w["labels"], strict=True)]}
        for w in windows(DOCUMENTS, 16)[:9]
    ]


def test_windows_hold_out_the_end_of_the_stream_and_evaluation_scores_all_of_that(causal):
    causal.train("run.steps=1")
    tokens = sum(map(len, DOCUMENTS))
    held = next(n for n in (sum(map(len, DOCUMENTS[-count:])) for count in range(1, 40)) if n >= round(0.1 * tokens))
    assert causal.metric("valid_targets") == [held - 1]
    kept = windows(DOCUMENTS, 16)[: (tokens - held - 1) // 16]
    assert first(causal, 2 * len(kept), "data.shuffle=false", "run.dir=other") == 2 * kept
    assert causal.resolved()["model"]["vocab"] == END + 1


def test_a_causal_model_reads_proteins_one_a_sample_and_is_scored_on_all_of_a_long_one(workspace):
    workspace.use_proteins(["MKTAY", "ACDEFGHIKLMNPQRSTVWY"])
    run = workspace.run("run", *CAUSAL, NO_VALIDATION, "data.valid=proteins.fasta")
    short, long = ([ESM.begin, *ESM.encode(protein), ESM.end] for protein in workspace.proteins)
    samples = {(*sample["input"], sample["labels"][-1]) for sample in run.batches(1, 20)}
    assert samples == {tuple(short), *(tuple(long[start : start + 17]) for start in range(6))}
    assert "1 protein longer than 15 residues" in run.train("run.steps=1")
    assert run.metric("valid_targets") == [6 + 21]


def test_text_gets_an_end_token_after_each_document(workspace):
    texts = ["One line.\nAnd its next.", "Zwei 🙂", "Three is the longest of them all, by far."]
    workspace.write("a.txt", "\n\n".join(texts) + "\n")
    workspace.write("a.jsonl", "".join(json.dumps({"body": text}) + "\n" for text in texts))
    run = workspace.run("run", *CAUSAL, *IN_ORDER, "data.tokenizer=bytes")
    expected = windows([[*text.encode(), BYTES_END] for text in texts], 16)
    assert first(run, 4, "data.train=a.txt") == first(run, 4, "data.train=a.jsonl", "data.field=body") == expected
    lines = first(run, 2, "data.train=a.txt", "data.documents=line", "data.samples=documents")
    assert [sample["labels"] for sample in lines] == [[*b"ne line.", BYTES_END], [*b"nd its next.", BYTES_END]]


@pytest.mark.parametrize("name", ["megatron-mmap/emptydocs_text_document", "megatron-legacy/lazy_text_sentence"])
def test_windows_of_megatrons_own_files_restart_at_its_documents(workspace, name):
    expected = windows(expected_ids(name), 16)
    assert (
        first(workspace.run("run", *CAUSAL, *IN_ORDER), len(expected), f"data.train={public_corpus(name)}") == expected
    )


def test_the_texts_of_an_llmc_shard_start_at_its_delimiter(workspace):
    (stream,) = expected_ids("llmc/llama3_train")
    starts = [at for at, i in enumerate(stream) if i == 128000]
    expected = windows([stream[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)], 16)
    run = workspace.run("run", *CAUSAL, *IN_ORDER, f"data.train={public_corpus('llmc/llama3_train.bin')}")
    assert first(run, len(expected)) == expected


def test_a_tfrecord_is_one_sample(workspace):
    records = [r for name in ("0_0_64", "1_0_64", "2_27") for r in expected_ids(f"gpt-neo-tfrecord/sample_{name}")]
    run = workspace.run("run", *CAUSAL, *IN_ORDER, f"data.train={public_corpus('gpt-neo-tfrecord/*.tfrecords')}")
    samples = first(run, len(records), "data.seq_len=32")
    assert [(s["input"], s["labels"]) for s in samples] == [(record[:-1], record[1:]) for record in records]
    assert [len(s["segments"]) for s in samples] == [1 + record[:-2].count(50256) for record in records]


def test_roberta_on_a_fairseq_folder_adds_s_and_mask_and_draws_only_real_words(workspace):
    documents = expected_ids("fairseq-mmap/train")
    lines = public_corpus("fairseq-mmap/dict.txt").read_text().splitlines()
    words = {4 + i for i, line in enumerate(lines) if not line.startswith("madeupword")}
    run = workspace.run("run", f"data.train={public_corpus('fairseq-mmap')}", "objective.mask_rate=1")
    samples = first(run, len(documents), "data.shuffle=false", "data.seq_len=8000")
    assert list(map(restored, samples)) == [[0, *document] for document in documents]
    assert {i for sample in samples for i in sample["input"][1:-1]} == {*words, 32}
    assert {(s["input"][0], s["input"][-1], len(s["input"])) for s in first(run, 9, "data.seq_len=8")} == {(0, 2, 8)}

    assert "27 documents to train on, 7 to validate" in run.train(
        "run.steps=1", f"data.train={public_corpus('fairseq-lazy')}"
    )
    assert run.resolved()["model"]["vocab"] == 25
    assert run.metric("valid_targets") == [3309 - 7 - 1]  # neither </s> nor the one <unk>


def test_a_masked_model_on_bare_ids_takes_the_last_id_as_its_mask_and_says_so(workspace):
    run = workspace.run("run", f"data.train={write_indexed(workspace.folder / 'ids', DOCUMENTS)}", "model.vocab=120")
    samples = first(run, 40, *IN_ORDER, "objective.mask_rate=1")
    assert list(map(restored, samples)) == DOCUMENTS
    assert Counter(i for sample in samples for i in sample["input"]).most_common(1)[0][0] == 119
    assert {sample["labels"][-1] for sample in samples} == {-100}
    assert "is the mask, so it is the last, 119" in run.train("run.steps=1")


def test_the_decoder_reads_the_labels_behind_the_end_token(workspace):
    sources, targets = (expected_ids(f"fairseq-pairs/train.src-tgt.{side}")[:50] for side in ("src", "tgt"))
    run = workspace.run("run", *SEQ2SEQ, *IN_ORDER, f"data.train={public_corpus('fairseq-pairs')}")
    assert first(run, 50) == [
        {"source": source, "input": [2, *target[:-1]], "labels": target}
        for source, target in zip(sources, targets, strict=True)
    ]


def test_separate_dictionaries_get_separate_tables_and_a_step_counts_both_sides(workspace):
    translation = translation_run(workspace)
    assert "20 pairs to train on, 5 to validate" in translation.train("run.steps=1", ranks=2)
    assert [translation.resolved()["model"][key] for key in ("vocab", "source_vocab")] == [10, 14]
    assert translation.metric("tokens") == [sum(len(s["source"]) + len(s["input"]) for s in translation.batches(1, 1))]

    for language in ("de", "en"):
        write_dictionary(workspace.folder / f"de-en/dict.{language}.txt", "abcdefghij")
    assert "data.tokenizer was" in translation.refusal("run.steps=2")
    shared = workspace.run("shared", *SEQ2SEQ, "data.train=de-en")
    shared.train("run.steps=1")
    assert shared.resolved()["model"].get("source_vocab", 0) == 0


def test_long_pairs_lose_their_ends_and_are_counted(workspace):
    workspace.write("a.de", "eins\nzwei und noch mehr\ndrei\n")
    workspace.write("a.en", "one\ntwo\nthree and more\n")
    pair = "data.train={source = a.de, target = a.en}"
    run = workspace.run("run", *SEQ2SEQ, *IN_ORDER, pair, "data.tokenizer=bytes", "data.seq_len=8")
    assert [(sample["source"], sample["labels"]) for sample in first(run, 3)] == [
        ([*b"eins", BYTES_END], [*b"one", BYTES_END]),
        ([*b"zwei un", BYTES_END], [*b"two", BYTES_END]),
        ([*b"drei", BYTES_END], [*b"three an"]),
    ]
    told = run.train("run.steps=1", "data.valid.source=a.en", "data.valid.target=a.en")
    assert "2 pairs of the train split with a side longer than 8 tokens" in told
    assert "1 pair of the valid split" in told


def test_a_blend_keeps_its_weights_and_each_source_has_its_own_epochs(workspace):
    workspace.write("a.txt", "\n".join(letter * 15 for letter in "xyz"))
    write_indexed(workspace.folder / "ids", DOCUMENTS)
    blend = '[{path = "a.txt", weight = 3}, {path = "ids", weight = 7}]'
    settings = ("data.tokenizer=bytes", "data.documents=line", "data.samples=documents", "data.seq_len=40")
    run = workspace.run("run", *CAUSAL, *settings, NO_VALIDATION, f"data.train={blend}", f"data.valid={blend}")
    samples = [[*sample["input"], sample["labels"][-1]] for sample in first(run, 200)]
    is_text = [sample[-1] == BYTES_END for sample in samples]
    assert all(abs(sum(is_text[a:b]) - 0.3 * (b - a)) < 1 for b in range(201) for a in range(b))
    texts = [chr(sample[0]) for sample in samples if sample[-1] == BYTES_END]
    assert {"".join(sorted(texts[at : at + 3])) for at in range(0, 60, 3)} == {"xyz"}
    ids = [sample for sample in samples if sample[-1] == END]
    assert sorted(ids[:40]) == sorted(ids[40:80]) == sorted(DOCUMENTS)

    told = run.train()
    assert "a.txt: 3 documents, 30% of the samples, 7 epochs" in told
    assert "ids: 40 documents, 70% of the samples, 1.2" in told
    assert run.metric("valid_targets") == [3 * 15 + sum(len(document) - 1 for document in DOCUMENTS)]
    assert "data.changed_ok" in run.refusal("run.steps=11", f"data.train={blend.replace('3', '4')}")

    megatrain(run.folder / "config.toml", "run.dir=again", cwd=workspace.folder)
    assert workspace.run("again").metric("loss") == run.metric("loss")


def test_a_plain_list_is_one_corpus_whose_epoch_has_each_sample_once(workspace):
    write_indexed(workspace.folder / "a", DOCUMENTS[:9])
    write_indexed(workspace.folder / "b", DOCUMENTS[9:])
    run = workspace.run("run", "data.train=[a, b.idx]", NO_VALIDATION)
    assert list(map(restored, first(run, 80, "data.shuffle=false"))) == 2 * DOCUMENTS
    assert sorted(map(restored, first(run, 80)[40:])) == sorted(DOCUMENTS)


@pytest.mark.parametrize("preset", ["roberta-base", "gpt2", "bart-base"])
def test_synthetic_samples_are_all_of_full_length(workspace, preset):
    run = workspace.run("run", f"model.preset={preset}", "data.train=synthetic", "model.vocab=50", NO_VALIDATION)
    run.train("run.steps=2")
    assert run.metric("tokens") == 2 * [7 * 64 * (2 if preset == "bart-base" else 1)]


def test_a_corpus_past_32_bits_with_100_million_documents_needs_no_index_of_samples(workspace):
    lengths, number = [2**30 + 5] * 5, 10**10 + 7 * 10**7
    at = number % ((sum(lengths) - 1) // 16) * 16
    marker = list(range(1, 18))
    prefix = write_sparse(workspace.folder / "huge", 10**8, lengths, {at: marker, 2**32 + 32: marker})
    run = workspace.run("run", *CAUSAL, *IN_ORDER, f"data.train={prefix}", "batch.sequences=10")
    assert "Set model.vocab" in run.train(status=WRONG_INPUT)
    for wanted in (number, 2**28 + 2):
        step = wanted // 10 + 1
        sample = run.batches(step, step, "model.vocab=20")[wanted % 10]
        assert (sample["input"], sample["labels"]) == (marker[:-1], marker[1:])
    run.train("model.vocab=20", "run.steps=1", "data.shuffle=true", "data.valid_fraction=0.01", "eval.samples=3")


def test_empty_documents_at_the_end_are_not_all_that_is_held_out(workspace, causal):
    write_indexed(workspace.folder / "ids", [*DOCUMENTS, [], []])
    causal.train("run.steps=1", "data.samples=documents", "data.valid_fraction=0.01")
    assert causal.metric("valid_targets") == [len(DOCUMENTS[-1]) - 1]
