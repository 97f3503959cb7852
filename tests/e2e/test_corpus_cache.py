"""The cache of converted corpora: what shares an entry, and what renews one."""

import os

from agreement import assert_runs_bit_equal
from id_files import documents_in
from program import inspect, megatrain, started
from proteins import ESM, random_proteins, unmasked
from workspace import NO_VALIDATION


def test_one_cached_corpus_serves_every_seed_batch_and_sequence_length(workspace, run):
    run.batches(1, 1, ranks=2)
    (cached,) = (workspace.folder / "cache").iterdir()
    written = cached.stat().st_mtime_ns
    workspace.run("other").train("run.seed=5", "batch.sequences=3", "data.seq_len=20")
    assert list(cached.parent.iterdir()) == [cached]
    assert cached.stat().st_mtime_ns == written

    report = inspect(cached, "--ids")
    ids = [ESM.encode(protein) for protein in workspace.proteins]
    assert report["ids"] == ids
    assert (report["documents"], report["tokens"], report["max_id"]) == (50, sum(map(len, ids)), max(map(max, ids)))


def test_an_edit_that_keeps_the_size_and_the_date_still_renews_the_cache(workspace, run):
    workspace.use_proteins(["MKTAY"])
    run.batches(1, 1, NO_VALIDATION)
    before = workspace.fasta.stat()
    workspace.use_proteins(["MKTAW"])
    os.utime(workspace.fasta, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert unmasked(run.batches(1, 1, NO_VALIDATION)[0]) == "MKTAW"


def test_a_cut_cache_file_is_made_again(workspace, run):
    samples = run.batches(1, 10)
    (cached,) = (workspace.folder / "cache").iterdir()
    os.truncate(cached, cached.stat().st_size // 2)
    assert run.batches(1, 10) == samples


def test_a_cached_corpus_trains_like_its_fasta_but_only_with_its_own_alphabet(workspace, run, baseline):
    run.batches(1, 1)
    (cached,) = (workspace.folder / "cache").iterdir()
    workspace.fasta.unlink()
    assert "protbert alphabet" in run.refusal(f"data.train={cached}", "data.tokenizer=protbert")
    run.train(f"data.train={cached}")
    assert_runs_bit_equal(run, baseline())


def test_two_jobs_fill_one_cache_at_once_and_training_finds_it_ready(workspace, run):
    workspace.use_proteins(random_proteins(3000, 300, 600))
    with started("prepare", *run.arguments) as first, started("prepare", *run.arguments, ranks=2) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    (cached,) = (workspace.folder / "cache").iterdir()
    written = cached.stat().st_mtime_ns
    run.batches(1, 1)
    assert (list(cached.parent.iterdir()), cached.stat().st_mtime_ns) == ([cached], written)
    assert documents_in(cached) == [ESM.encode(protein) for protein in workspace.proteins]


def test_the_cache_keeps_a_corpus_for_each_setting_and_drops_that_of_an_older_input(workspace, run):
    def cached(*settings: str) -> list[list[list[int]]]:
        megatrain("prepare", *run.arguments, f"data.train={source}", NO_VALIDATION, *settings)
        return sorted(documents_in(path) for path in (workspace.folder / "cache").iterdir())

    source = workspace.write("data", '{"text": "MK", "other": "AY"}\n')
    cached("data.tokenizer=bytes")
    cached("data.tokenizer=esm")
    assert cached("data.tokenizer=bytes", "data.field=other") == [[ESM.encode("MK")], [list(b"AY")], [list(b"MK")]]
    source.write_text('{"text": "WW"}\n')
    assert cached("data.tokenizer=bytes") == [[ESM.encode("MK")], [list(b"AY")], [list(b"WW")]]
