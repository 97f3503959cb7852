"""`megatrain score`, against Transformers' log-probabilities."""

import json

import pytest

from id_files import END, VOCAB, random_documents, write_indexed
from inference import (
    column,
    log_likelihood,
    pseudo_log_likelihood,
    refusal,
    saved_model,
    saved_protein_model,
    score,
    table_of,
    with_mask,
)
from program import GUARDED, megatrain
from proteins import AMINO_ACIDS, ESM, random_proteins

CONTEXT = 32
SHORT = "MKTAYIAKQRQ"
(LONG,) = random_proteins(1, shortest=80, longest=80)


def close(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-4)


def framed(protein: str) -> list[int]:
    return [ESM.begin, *ESM.encode(protein), ESM.end]


def marginal(model, protein: str, place: int, letter: str) -> float:
    scores = with_mask(model, framed(protein), place + 1)
    return (scores[ESM.encode(letter)] - scores[ESM.encode(protein[place])]).item()


def mutated(protein: str, *places: int) -> str:
    return "".join("W" if place in places else letter for place, letter in enumerate(protein))


def label(protein: str, *places: int) -> str:
    return ":".join(f"{protein[place]}{place + 1}W" for place in places)


@pytest.fixture(scope="module")
def esm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("esm")
    return folder, saved_protein_model(folder, "esm", CONTEXT)


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    return folder, saved_protein_model(folder, "gpt2", CONTEXT)


def test_a_causal_model_predicts_every_residue_and_the_end_once(causal, workspace):
    workspace.use_proteins([SHORT, LONG, "M"])
    result = megatrain("score", causal[0], workspace.fasta, ranks=3)
    table = table_of(result.stdout)
    in_pieces = sum(log_likelihood(causal[1], framed(LONG)[first : first + 28]) for first in (0, 27, 54))
    expected = [log_likelihood(causal[1], framed(SHORT)), in_pieces, log_likelihood(causal[1], framed("M"))]
    assert [row["name"] for row in table] == ["protein0", "protein1", "protein2"]
    assert column(table, "tokens") == [12, 81, 2]
    assert column(table, "log_likelihood") == close(expected)
    assert f"1 sequence is longer than the model's {CONTEXT} tokens" in result.stderr


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 2e-2)])
def test_a_short_job_on_mapped_weights_and_a_long_one_on_loaded_ones_agree(causal, workspace, precision, tolerance):
    expected = log_likelihood(causal[1], framed(SHORT))
    for count in (1, 300):
        workspace.use_proteins([SHORT] * count)
        table = score(causal[0], workspace.fasta, "--precision", precision)
        assert column(table, "log_likelihood") == pytest.approx([expected] * count, rel=tolerance)


def test_a_masked_model_predicts_every_residue_once_from_its_piece(esm, workspace):
    workspace.use_proteins([SHORT, LONG])
    pieces = [pseudo_log_likelihood(esm[1], framed(part)) for part in (SHORT, LONG[:27], LONG[27:54], LONG[54:])]
    for launch in ({"env": GUARDED}, {"ranks": 3}):
        table = score(esm[0], workspace.fasta, **launch)
        assert column(table, "tokens") == [11, 80]
        assert column(table, "pseudo_log_likelihood") == close([pieces[0], sum(pieces[1:])])


def test_a_seq2seq_model_scores_targets_given_sources(tmp_path):
    model = saved_model(tmp_path, "bart")
    sources, targets = (random_documents(6, range(4, VOCAB), END, seed=seed) for seed in (0, 1))
    arguments = (tmp_path, write_indexed(tmp_path / "sources", sources), "--targets", tmp_path / "targets")
    write_indexed(tmp_path / "targets", targets)
    expected = [log_likelihood(model, [END, *target], source) for source, target in zip(sources, targets, strict=True)]
    assert column(score(*arguments, ranks=2), "log_likelihood") == close(expected)
    write_indexed(tmp_path / "targets", targets[:-1])
    assert "has fewer targets" in refusal("score", *arguments)
    assert "with --targets" in refusal("score", *arguments[:2])


def test_a_scan_gives_every_substitution_its_masked_marginal(esm, workspace):
    proteins = [SHORT[:6], "WC"]
    workspace.use_proteins(proteins)
    expected = {
        (f"protein{number}", f"{wild}{place + 1}{letter}"): marginal(esm[1], protein, place, letter)
        for number, protein in enumerate(proteins)
        for place, wild in enumerate(protein)
        for letter in sorted(set(AMINO_ACIDS) - {wild})
    }
    table = score(esm[0], workspace.fasta, "--scan", ranks=3)
    assert [(row["name"], row["mutation"]) for row in table] == list(expected)
    assert column(table, "score") == close(list(expected.values()))


def test_mutations_of_a_long_protein_are_scored_in_windows_around_them(esm, causal, workspace):
    workspace.use_proteins([LONG])
    variants = workspace.write("variants", "\n".join(label(LONG, *places) for places in ([2], [40], [38, 43], [2, 78])))

    def in_window(place: int) -> float:
        first = min(max(place - 15, 0), 50)
        return marginal(esm[1], LONG[first : first + 30], place - first, "W")

    expected = [in_window(2), in_window(40), in_window(38) + in_window(43), in_window(2) + in_window(78)]
    assert column(score(esm[0], workspace.fasta, "--mutations", variants), "score") == close(expected)

    def ratio(first: int, *places: int) -> float:
        end = 32 if first == 50 else 31  # the end token comes only at the protein's end
        mutant, wild = (framed(protein[first : first + 30])[:end] for protein in (mutated(LONG, *places), LONG))
        return log_likelihood(causal[1], mutant) - log_likelihood(causal[1], wild)

    expected = [ratio(0, 2), ratio(25, 40), ratio(26, 38, 43), ratio(0, 2) + ratio(50, 78)]
    assert column(score(causal[0], workspace.fasta, "--mutations", variants, ranks=2), "score") == close(expected)


@pytest.mark.parametrize(
    "contents",
    [
        "\ufeff# first plate\r\nk2w \r\n\r\nA4G, Y5F\r\nWT\r\n",
        'Plate 1,,\n,,\nid,"Mutant",note\nB1A,K2W,"two\nlines"\n2,"A4G,Y5F",\n3,wt,0.5\n',
        "fitness;aa change\n0,5;K2W\n1,5;A4G,Y5F\n1;WT",
        "K2W\t0.5\nY5F:A4G\t1\nM1M\t\n",
    ],
)
def test_mutations_are_read_as_people_save_them(esm, workspace, contents):
    workspace.use_proteins([SHORT])
    expected = [marginal(esm[1], SHORT, 1, "W"), marginal(esm[1], SHORT, 3, "G") + marginal(esm[1], SHORT, 4, "F"), 0]
    table = score(esm[0], workspace.fasta, "--mutations", workspace.write("variants.csv", contents))
    assert column(table, "score") == close(expected)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("K2W\nA3G\n", "variants:2: A3G does not fit protein0 (proteins.fasta:1): position 3 is T, not A"),
        ("Q12A\n", "no position 12, only 1 to 11"),
        ("K2J\n", "no residue J"),
        ("K2*\nK2W\n", 'variants:1: "K2*" is not a mutation'),
        ("K2W:K2A\n", "changes position 2 twice"),
        ("mutant,fitness\nK2W,1\nK2W,A4G,1\n", "variants:3: commas part the columns"),
        ("K2W\tA4G\n", "several columns"),
        ("mutant\n", "no mutations"),
    ],
)
def test_a_wrong_mutation_is_named(esm, workspace, contents, message):
    workspace.use_proteins([SHORT])
    workspace.write("variants", contents)
    assert message in refusal("score", esm[0], "proteins.fasta", "--mutations", "variants", cwd=workspace.folder)


def test_any_name_stays_one_field(causal, workspace):
    names = ["a\tb", "c\nd\u2028", '"e', "f\\"]
    records = workspace.write("named.jsonl", "\n".join(json.dumps({"id": name, "text": "MK"}) for name in names))
    assert [row["name"] for row in score(causal[0], records)] == ["a\\tb", "c\\nd\\u2028", '"e', "f\\\\"]


def test_a_model_that_cannot_score_is_refused(esm, workspace):
    esm[1].base_model.save_pretrained(workspace.folder / "headless")
    assert "no masked-LM head" in refusal("score", workspace.folder / "headless", workspace.fasta)
    saved_model(workspace.folder / "text", "gpt2")
    assert "cannot score mutations" in refusal("score", workspace.folder / "text", workspace.fasta, "--scan")
    assert "is empty" in refusal("score", esm[0], workspace.write("empty.fasta", ""))
