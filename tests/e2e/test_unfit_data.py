"""Sound files that do not suit the model, its vocabulary or its tokenizer are refused."""

import re

import pytest

from id_files import write_dictionary, write_indexed, write_sparse
from id_runs import CAUSAL, DOCUMENTS, END, IN_ORDER, SEQ2SEQ, causal_run, first, translation_run
from program import megatrain
from proteins import PROTBERT, restored
from workspace import NO_VALIDATION, Run


@pytest.fixture
def causal(workspace) -> Run:
    return causal_run(workspace)


def test_an_id_past_the_vocabulary_is_found_at_the_start_in_a_small_corpus(workspace, causal):
    write_indexed(workspace.folder / "ids", [*DOCUMENTS[:30], [5, 100, END]])
    message = causal.refusal("model.vocab=100", ranks=2)
    assert len(re.findall(r"ids\S*: document 3[01]: id 100 is outside", message)) == 1


@pytest.mark.parametrize(("offset", "steps_done"), [(2 * 7 * 16 + 40, 2), (2**25 - 9, 10)], ids=["train", "valid"])
@pytest.mark.parametrize("layout", [("parallel.pipeline=2",), ("parallel.tensor=2", "parallel.zero=3")])
def test_an_id_past_the_vocabulary_in_a_large_corpus_ends_all_ranks_when_met(workspace, layout, offset, steps_done):
    prefix = write_sparse(workspace.folder / "large", 0, [2**24, 2**24], {offset: [777]})
    run = workspace.run("run", *CAUSAL, f"data.train={prefix}", "model.vocab=20", "data.shuffle=false")
    message = run.refusal(*layout, "data.valid_fraction=1e-5", ranks=4)
    assert len(re.findall(r"large\S*: document \d: id 777 is outside", message)) == 1
    assert len(run.metric("loss")) == steps_done


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CAUSAL, "holds pairs, which a causal model cannot train on"),
        (("data.train=proteins.fasta",), "a seq2seq model trains on pairs"),
        ((*CAUSAL, "data.train=a.txt"), "a.txt is text, which needs a tokenizer"),
        (("data.tokenizer=bytes",), "data.tokenizer = bytes has the bytes tokenizer.*dict.en.txt has a fairseq dict"),
        (("model.preset=bert-base", "data.train=a.txt", "data.tokenizer=bytes", "data.valid_fraction=0.1"), '= "line"'),
        (("data.test=de-en",), "has no test split"),
        (("data.train=[{path = de-en, weight = 1}, de-en]",), "with every weight above 0"),
    ],
)
def test_data_that_cannot_serve_the_model_is_refused(workspace, settings, message):
    workspace.write("a.txt", "Some words.\n")
    assert re.search(message, translation_run(workspace).refusal(*settings))


@pytest.mark.parametrize(("key", "documents"), [("train", []), ("train", [[], []]), ("valid", [])])
def test_a_corpus_without_tokens_is_refused(workspace, causal, key, documents):
    write_indexed(workspace.folder / "none", documents)
    assert causal.refusal(f"data.{key}=none", NO_VALIDATION).count("none: holds no tokens") == 1


def test_sides_that_were_prepared_without_their_blank_lines_are_refused(workspace):
    def prepare(*options):
        for side, text in (("de", "a\n\nc\nd\n"), ("en", "A\nB\n\nD\n")):
            source = workspace.write(f"a.{side}", text)
            megatrain("prepare", source, "--tokenizer", "bytes", *options, "--output", f"{source}.h5")

    run = workspace.run("run", *SEQ2SEQ, *IN_ORDER, "data.train={source = a.de.h5, target = a.en.h5}")
    prepare("--documents", "line")
    assert "--aligned" in run.refusal()
    prepare("--aligned")
    pairs = [(bytes(pair["source"][:-1]), bytes(pair["labels"][:-1])) for pair in run.batches(1, 4)]
    assert pairs == [(b"a", b"A"), (b"", b"B"), (b"c", b""), (b"d", b"D")]


def test_a_run_goes_on_with_its_tokenizer_wherever_that_lies_and_with_no_other(workspace, causal):
    words = [f"w{i}" for i in range(96)]
    for name, order in (("dict.txt", words), ("moved.txt", words), ("other.txt", words[::-1])):
        write_dictionary(workspace.folder / name, order)
    causal.train_until(1, "data.tokenizer=dict.txt")
    assert "data.tokenizer was" in causal.refusal("data.tokenizer=other.txt", "data.changed_ok=true")
    (workspace.folder / "dict.txt").unlink()
    causal.train_until(2, "data.tokenizer=moved.txt")


def test_a_model_brings_its_tokenizer_and_refuses_data_of_another(workspace, baseline):
    start = baseline("data.tokenizer=protbert", "run.steps=1").folder
    workspace.write("tiny.toml", f'run.steps = 1\nmodel.from = "{start}"\ndata.train = "proteins.fasta"\n')
    run = workspace.run("run", *IN_ORDER)
    assert restored(*first(run, 1, "data.seq_len=100"))[1:-1] == PROTBERT.encode(workspace.proteins[0])

    megatrain("prepare", workspace.fasta, "--tokenizer", "esm", "--output", workspace.folder / "esm.h5")
    for setting, name in (("data.tokenizer=esm", "data.tokenizer = esm"), ("data.train=esm.h5", "esm.h5")):
        assert re.search(f"{start} has the protbert alphabet.*{name} has the esm alphabet", run.refusal(setting))
    assert "is more than model.context = 512" in run.refusal("data.seq_len=513")
