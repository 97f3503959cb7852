"""Reading FASTA as people and programs write it."""

import gzip
import json

import pytest

from program import PUBLIC_CORPORA, inspect, megatrain
from proteins import ESM, PROTBERT, fasta, random_proteins, unmasked
from workspace import NO_VALIDATION

CLEAN = b">first protein\nMKTAYIAKQR\nQISFVKSHFS\n>second\nMEEPQSDPSV\n"
PROTEINS = ["MKTAYIAKQRQISFVKSHFS", "MEEPQSDPSV"]
FIRST, SECOND = CLEAN[: CLEAN.index(b">second")], CLEAN[CLEAN.index(b">second") :]
BOM = b"\xef\xbb\xbf"

SPELLINGS = {
    "clean": CLEAN,
    "byte order mark": BOM + CLEAN,
    "joined files with byte order marks": BOM + FIRST + BOM + SECOND,
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "lower case": CLEAN.lower(),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n\n"),
    "spaces and tabs": CLEAN.replace(b"S", b" S\t").replace(b"\n", b" \n"),
    "lower case in short blocks": CLEAN.lower().replace(b"a", b" a").replace(b"q", b" q"),
    "final stars": CLEAN.replace(b"HFS\n", b"HFS*\n").replace(b"PSV\n", b"PSV\n*\n"),
    "comments": b"; made by hand\n" + CLEAN.replace(b"KQR\n", b"KQR\n;a note\n"),
    "no final newline": CLEAN.rstrip(),
    "Latin-1 header": CLEAN.replace(b"protein", b"prot\xe9ine > 5 kDa"),
    "gzip": gzip.compress(CLEAN),
    "joined gzips": gzip.compress(FIRST) + gzip.compress(SECOND),
}

PUBLIC_FILES = PUBLIC_CORPORA / "fasta"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ordinary_spellings_of_fasta_read_as_the_clean_file(workspace, spelling):
    report = inspect(workspace.write("input", SPELLINGS[spelling]), "--ids")
    assert (report["documents"], report["residues"]) == (2, 30)
    assert report["ids"] == [ESM.encode(protein) for protein in PROTEINS]


def test_without_json_inspect_prints_the_same_facts_as_bare_words(workspace):
    lines = megatrain("inspect", workspace.fasta).stdout.splitlines()
    assert [line.split() for line in lines] == [[name, str(value)] for name, value in inspect(workspace.fasta).items()]


def test_prose_that_starts_with_a_quotation_is_not_fasta(workspace):
    assert inspect(workspace.write("input", "> To be\nis the question.\n"))["format"] == "text"


@pytest.mark.parametrize(("name", "ids"), [("esm", [0, 20, 15, 11, 5, 19, 2]), ("protbert", [2, 21, 12, 15, 6, 20, 3])])
def test_mktay_has_its_published_ids(workspace, run, name, ids):
    workspace.use_proteins(["MKTAY"])
    assert run.batches(1, 1, f"data.tokenizer={name}", "objective.mask_rate=1e-12", NO_VALIDATION)[0]["input"] == ids


@pytest.mark.parametrize(("name", "alphabet"), [("esm", ESM), ("protbert", PROTBERT)])
def test_every_letter_has_its_own_id_except_j_which_is_x(workspace, run, name, alphabet):
    workspace.use_proteins([alphabet.letters + "J"])
    sample = run.batches(1, 1, f"data.tokenizer={name}", NO_VALIDATION)[0]
    assert unmasked(sample, alphabet) == alphabet.letters + "X"


def test_a_large_gzip_with_crlf_and_a_very_long_line_reads_whole(workspace):
    proteins = [*random_proteins(10000), "MKTAY" * 200000]
    path = workspace.write("large.gz", gzip.compress(fasta(proteins).replace("\n", "\r\n").encode(), 1))
    report = inspect(path)
    assert (report["documents"], report["residues"]) == (len(proteins), len("".join(proteins)))


def test_a_record_without_residues_is_skipped_with_a_warning_on_every_start(workspace, run):
    workspace.use_proteins(["", *workspace.proteins])
    for told in (run.train_until(1), run.train()):
        assert "records without residues: 1" in told
        assert "45 proteins to train on" in told


@pytest.mark.parametrize("protein", ["A" * 99, "ACGTN" * 19 + "MKWLE"], ids=["99 residues", "95% ACGTN"])
def test_a_protein_just_short_of_looking_like_nucleotides_is_read(workspace, protein):
    workspace.use_proteins([protein])
    assert inspect(workspace.fasta)["residues"] == len(protein)


@pytest.mark.skipif(not PUBLIC_FILES.is_dir(), reason="the public FASTA files are not in ../shared/corpora/fasta")
def test_public_fasta_files_give_the_counts_that_biopython_does():
    expected = {
        path.name.removesuffix(".expected.json"): json.loads(path.read_text())
        for path in PUBLIC_FILES.glob("*.expected.json")
    }
    reports = {name: inspect(PUBLIC_FILES / name) for name in expected}
    counts = {name: {key: report[key] for key in ("documents", "residues")} for name, report in reports.items()}
    assert counts == expected != {}
